/* graph_ps: a parameter server. It joins each run of its job in turn, and serves its groups of slices until
 * the run is over. Without a job it serves users' tables. */

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/cli/program.h"
#include "common/net/monitor/monitor.h"
#include "trainer/checkpoint/index.h"
#include "trainer/job/job.h"
#include "trainer/ps/run_state.h"
#include "trainer/ps/service.h"
#include "trainer/tables/table_machine.h"

#define SECONDS_BETWEEN_POLLS 0.03
#define USUAL_SHARE_OF_MEMORY 0.9

typedef struct {
    const char *model_dir, *zk_addr, *zk_path;
    pt_server_settings settings;
    pt_ps_settings own;
    pt_rpc_server *listener;
    pthread_mutex_t monitor_lock;
    pt_registry *registry; /* for the monitor, while there is one */
    pt_ps_status status;   /* likewise */
    pt_job_place place;
    pt_ps_service *service;
    bool joins_again; /* a server of tables that disagreed has kept it from beginning its group */
} server;

static const char usage[] =
    "Usage: graph_ps --zk_addr HOST:PORT --zk_path /PATH --task_index I --ps_num K [--model_dir DIR]\n\n"
    "Holds a share of a training job's variables and runs its optimizer. It learns the model from the "
    "chief's\n"
    "--model_dir, which it must be able to read and write, and exits when the job ends.\n\n"
    "Without --model_dir it serves tables to the C API and to Python, until it is stopped.\n";

static const pt_option option_table[] = {
    {"model_dir", PT_OPTION_TEXT, offsetof(server, model_dir), "DIR",
     .help = "The same folder as the trainers'. Without it, it serves tables."},
    {"zk_addr", PT_OPTION_TEXT, offsetof(server, zk_addr), "HOST:PORT,...", .help = "The job's ZooKeeper."},
    {"zk_path", PT_OPTION_TEXT, offsetof(server, zk_path), "/PATH",
     .help = "The same path as the trainers'."},
    {"memory_limit", PT_OPTION_BYTES, offsetof(server, own.memory_limit), "BYTES", .initial = "0",
     .help = "The most that its rows may take; 0 is nine tenths of what is free when it starts."},
    {"failover_timeout", PT_OPTION_REAL, offsetof(server, own.failover_timeout), "SECONDS", .initial = "2",
     .least = 0.01, .most = 3600,
     .help = "With replicas, how long a server may be silent before the other goes on alone."},
    PT_SERVER_OPTIONS(offsetof(server, settings), "1G", "1G", "4G"),
    {0},
};

static pontis_error *follow_workers(server *self, pt_job *job) {
    const size_t count = job->run.shape.worker_num;
    pt_arena memory = {0};
    Pontis__Ps__Request request = PONTIS__PS__REQUEST__INIT;
    Pontis__Ps__Mark *marks = pt_arena_alloc(&memory, count, sizeof *marks);
    request.marks = pt_arena_alloc(&memory, count, sizeof(Pontis__Ps__Mark *));
    for (size_t worker = 0; marks && request.marks && worker < count; worker++) {
        pt_peer *peer = pt_peers_at(&job->peers, PT_WORKER, worker);
        Pontis__Ps__Mark *mark = request.marks[request.n_marks++] = &marks[worker];
        pontis__ps__mark__init(mark);
        mark->worker = worker;
        mark->incarnation = peer->incarnation;
        mark->age_seconds = pt_peer_absence(peer);
    }
    pontis_error *err =
        request.n_marks ? pt_ps_write(self->service, PT_FOLLOW_WORKERS, &request) : pt_out_of_memory();
    pt_arena_free(&memory);
    return err ? err : pt_job_poll(job);
}

static void show_status(server *self, pt_ps_status status) {
    pt_rpc_server_set_state(self->listener, pt_stop_signal()  ? PT_SERVER_DRAINING
                                            : status.is_ready ? PT_SERVER_SERVING
                                                              : PT_SERVER_LOADING);
    pthread_mutex_lock(&self->monitor_lock);
    self->status = status;
    pthread_mutex_unlock(&self->monitor_lock);
}

/* Until `poll` fails. */
static pontis_error *serve_groups(server *self, pt_job *job, uint64_t run, uint64_t replicas,
                                  const pt_ps_machine *machine,
                                  pontis_error *(*poll)(server *self, pt_job *job)) {
    pt_ps_server own = {
        run, self->place.ps_num, replicas, job->peers.index, job->peers.incarnation, .is_present = true};
    snprintf(own.address, sizeof own.address, "%s", pt_rpc_server_address(self->listener));
    if (replicas > 1 && self->own.credentials->certificate.data && !self->own.credentials->authorities.data)
        return PT_ERROR(PT_EINVAL,
                        "with --ps_replicas 2 the servers call each other, so under TLS each needs --tls_ca");
    pontis_error *err = pt_slice_map_join(job->slice_map, &own, self->place.peer_timeout);
    if (!err) err = pt_ps_begin_run(self->service, &own, job->slice_map, machine);
    for (pt_ps_status status; !err; pt_sleep(err ? 0 : SECONDS_BETWEEN_POLLS)) {
        err = pt_ps_poll(self->service, &status);
        show_status(self, status);
        if (!err) err = poll(self, job);
    }
    show_status(self, (pt_ps_status){0});
    pt_ps_end_run(self->service);
    return err;
}

static pontis_error *serve_run(server *self, pt_job *job) {
    const pt_run_shape *shape = &job->run.shape;
    pt_checkpoint_index index;
    pt_index_init(&index, self->model_dir);
    pontis_error *err = pt_job_join(job);
    if (!err) err = pt_index_read(&index);
    if (!err && (!pt_index_latest(&index) || index.optimizer != shape->optimizer.kind))
        err = PT_ERROR(PT_EDATA, "%s has no checkpoint for this run", index.folder.text);
    pt_run_plan plan = {pt_job_ps_run(job), pt_index_store_plan(&index), index.folder.text,
                        pt_index_latest(&index)};
    plan.plan.optimizer = shape->optimizer;
    const pt_ps_machine machine = pt_run_machine(&plan);
    if (!err) err = serve_groups(self, job, job->run.id, shape->ps_replicas, &machine, follow_workers);
    pt_index_free(&index);
    return err;
}

/* The earliest listed server that does not serve the same tables, if any. */
static pt_ps_server find_rival(const server *self, const pt_job *job) {
    pt_ps_server rival = {0};
    for (size_t index = 0; index < PT_SLICES; index++) {
        const pt_ps_server other = pt_slice_map_server(job->slice_map, index);
        const bool agrees = other.run == PT_TABLES_RUN && other.ps_num == self->place.ps_num &&
                            other.replicas == self->place.ps_replicas;
        if (other.is_present && !agrees && (!rival.is_present || other.incarnation < rival.incarnation))
            rival = other;
    }
    return rival;
}

static pontis_error *refuse_rival(const server *self, const pt_ps_server *rival) {
    if (rival->run != PT_TABLES_RUN)
        return PT_ERROR(
            PT_EINVAL,
            "ps %" PRIu64
            " at %s serves a job under this --zk_path: give its --model_dir, or another --zk_path for tables",
            rival->index, rival->address);
    const bool is_count = rival->ps_num != self->place.ps_num;
    return PT_ERROR(PT_EINVAL, "%s is %" PRIu64 ", and that of ps %" PRIu64 " at %s is %" PRIu64,
                    is_count ? "--ps_num" : "--ps_replicas",
                    is_count ? self->place.ps_num : self->place.ps_replicas, rival->index, rival->address,
                    is_count ? rival->ps_num : rival->replicas);
}

/* One that stays listed for so long is alive. Of two that started together, the later gives way. */
static pontis_error *await_agreement(const server *self, pt_job *job) {
    const double deadline = pt_now() + PT_SECONDS_TO_EXPIRE;
    pontis_error *err = pt_slice_map_await(job->slice_map, self->place.peer_timeout);
    for (bool logged = false; !err; pt_sleep(SECONDS_BETWEEN_POLLS)) {
        const pt_ps_server rival = find_rival(self, job);
        if (!rival.is_present) break;
        if (pt_now() > deadline) return refuse_rival(self, &rival);
        if (!logged)
            pt_log(PT_LOG_INFO, "waiting to see whether ps %" PRIu64 ", which has other options, has ended",
                   rival.index);
        logged = true;
        err = pt_job_keep_place(job);
    }
    return err;
}

static pontis_error *watch_rivals(server *self, pt_job *job) {
    const pt_ps_server rival = find_rival(self, job);
    const bool is_earlier = rival.incarnation < job->peers.incarnation;
    /* Its claims count for nothing while the slice map is the other's. */
    self->joins_again = rival.is_present && !is_earlier && !self->status.primaries && !self->status.backups;
    return self->joins_again || (rival.is_present && is_earlier) ? refuse_rival(self, &rival)
                                                                 : pt_job_keep_place(job);
}

static pontis_error *serve_tables(server *self, pt_job *job) {
    pontis_error *err = NULL;
    while (!err) {
        self->joins_again = false;
        err =
            serve_groups(self, job, PT_TABLES_RUN, self->place.ps_replicas, &pt_table_machine, watch_rivals);
        if (!self->joins_again) break;
        pt_error_free(err);
        err = await_agreement(self, job);
    }
    return err;
}

static void add_metrics(void *context, pt_exposition *metrics) {
    server *self = context;
    pthread_mutex_lock(&self->monitor_lock);
    pt_exposition_zookeeper(metrics, self->registry && pt_registry_is_connected(self->registry));
    const pt_ps_status *status = &self->status;
    pt_exposition_gauge(metrics, "pontis_ps_primary_groups", "", (double)status->primaries,
                        "Groups of slices that it leads.");
    pt_exposition_gauge(metrics, "pontis_ps_backup_groups", "", (double)status->backups,
                        "Those of which it is the backup.");
    pt_exposition_gauge(metrics, "pontis_ps_groups_without_backup", "", (double)status->unprotected,
                        "Those that it leads, and that lack the backup that they should have.");
    pt_exposition_gauge(metrics, "pontis_ps_row_bytes", "", (double)status->row_bytes, "What its rows take.");
    pt_exposition_gauge(metrics, "pontis_ps_memory_limit_bytes", "", (double)self->own.memory_limit,
                        "The most that they may take.");
    pthread_mutex_unlock(&self->monitor_lock);
}

static void show_registry(server *self, pt_registry *registry) {
    pthread_mutex_lock(&self->monitor_lock);
    self->registry = registry;
    pthread_mutex_unlock(&self->monitor_lock);
}

static pontis_error *serve_job(server *self) {
    const char *address = pt_rpc_server_address(self->listener);
    pt_job *job = NULL;
    pontis_error *err = pt_job_open(&self->place, self->zk_addr, self->zk_path, &self->settings.security,
                                    self->model_dir ? self->model_dir : "", address, &job);
    if (!err) show_registry(self, job->peers.membership.registry);
    if (!err && !self->model_dir) err = await_agreement(self, job);
    if (!err && (printf("serving %s\n", address) < 0 || fflush(stdout)))
        err = PT_ERROR(PT_EIO, "cannot write the output");
    if (!err && !self->model_dir) err = serve_tables(self, job);
    while (job && self->model_dir && (!err || pt_job_restarts(job, &err))) err = serve_run(self, job);
    pt_rpc_server_set_state(self->listener, PT_SERVER_DRAINING);
    show_registry(self, NULL);
    return pt_stop_as_success(pt_job_close(job, err));
}

static pontis_error *serve(pt_program *program, void *context) {
    (void)program;
    server *self = context;
    pt_credentials credentials = {0};
    pt_pool *pool = NULL;
    pontis_error *err = pt_job_place_resolve(&self->place, true);
    if (!err) err = pt_credentials_load(&self->settings.security, PT_AS_SERVER, &credentials);
    if (!err) err = pt_pool_new(self->settings.threads, &pool);
    self->own.max_reply_bytes = self->settings.max_reply_bytes;
    self->own.credentials = &credentials;
    if (!self->own.memory_limit)
        self->own.memory_limit = (size_t)(USUAL_SHARE_OF_MEMORY * (double)pt_free_memory());
    if (!err) err = pt_ps_service_new(&self->own, &self->service);
    const pt_rpc_service methods = pt_ps_methods(self->service, pool);
    if (!err) err = pt_rpc_server_start(&self->settings, &credentials, &methods, &self->listener);
    pt_monitor *monitor = NULL;
    if (!err) err = pt_monitor_start(self->settings.http_listen, self->listener, add_metrics, self, &monitor);
    if (!err) err = serve_job(self);
    pt_rpc_server_drain(self->listener);
    pt_monitor_stop(monitor);
    pt_rpc_server_free(self->listener);
    pt_pool_free(pool);
    pt_ps_service_free(self->service);
    pt_credentials_free(&credentials);
    return err;
}

int main(int argc, char **argv) {
    server self = {.monitor_lock = PTHREAD_MUTEX_INITIALIZER};
    pt_options options = {.table = option_table, .values = &self};
    pt_job_place_init(&self.place);
    pt_program program = {
        .name = "graph_ps", .usage = usage, .tables = {&options, &self.place.options}, .catches_stop = true};
    return pt_program_main(&program, argc, argv, serve, &self);
}
