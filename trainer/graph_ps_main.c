/* graph_ps: a parameter server. It joins each run of its job in turn, loads its slices from the latest
 * checkpoint, and serves them until the run is over. */

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/program.h"
#include "common/net/monitor/monitor.h"
#include "trainer/checkpoint/index.h"
#include "trainer/job/job.h"
#include "trainer/ps/service.h"

#define SECONDS_BETWEEN_POLLS 0.03

typedef struct {
    const char *model_dir, *zk_addr, *zk_path;
    pt_server_settings settings;
    pt_rpc_server *listener;
    pthread_mutex_t monitor_lock;
    pt_registry *registry; /* for the monitor, while there is one */
    pt_job_place place;
    pt_ps_service *service;
} server;

static const char usage[] =
    "Usage: graph_ps --zk_addr HOST:PORT --zk_path /PATH --model_dir DIR --task_index I --ps_num K\n\n"
    "Holds a share of a training job's variables and runs its optimizer. It learns the model from the "
    "chief's\n"
    "--model_dir, which it must be able to read and write, and exits when the job ends.\n";

static const pt_option option_table[] = {
    {"model_dir", PT_OPTION_TEXT, offsetof(server, model_dir), "DIR",
     .help = "The same folder as the trainers'."},
    {"zk_addr", PT_OPTION_TEXT, offsetof(server, zk_addr), "HOST:PORT,...", .help = "The job's ZooKeeper."},
    {"zk_path", PT_OPTION_TEXT, offsetof(server, zk_path), "/PATH",
     .help = "The same path as the trainers'."},
    PT_SERVER_OPTIONS(offsetof(server, settings), "1G", "1G", "4G"),
    {0},
};

static pontis_error *load_slices(const pt_job *job, pt_checkpoint_index *index, pt_table_store **store) {
    const pt_run_shape *shape = &job->run.shape;
    pontis_error *err = pt_index_read(index);
    if (err) return err;
    const pt_checkpoint *latest = pt_index_latest(index);
    if (!latest || index->optimizer != shape->optimizer.kind)
        return PT_ERROR(PT_EDATA, "%s has no checkpoint for this run", index->folder.text);
    pt_table_store_plan plan = pt_index_store_plan(index);
    plan.optimizer = shape->optimizer;
    err = pt_checkpoint_load(index->folder.text, latest, &plan, job->peers.index, shape->ps_num, store);
    if (!err)
        pt_log(PT_LOG_INFO, "ps %" PRIu64 " of %" PRIu64 " has its slices as of step %" PRIu64,
               job->peers.index, shape->ps_num, latest->position.steps);
    return err;
}

static double worker_absence(void *peers, uint32_t worker, uint64_t *incarnation) {
    pt_peer *peer = pt_peers_at(peers, PT_WORKER, worker);
    *incarnation = peer->incarnation;
    return pt_peer_absence(peer);
}

static pontis_error *serve_slices(server *self, pt_job *job, const pt_checkpoint_index *index,
                                  pt_table_store *store) {
    const pt_ps_run run = pt_job_ps_run(job);
    pontis_error *err =
        pt_ps_begin_run(self->service, &run, pt_index_latest(index)->position, index->folder.text, store);
    if (err) return err;
    pt_rpc_server_set_state(self->listener, PT_SERVER_SERVING);
    for (; !err; err = pt_job_poll(job)) {
        if (pt_stop_signal()) pt_rpc_server_set_state(self->listener, PT_SERVER_DRAINING);
        pt_ps_follow_workers(self->service, worker_absence, &job->peers);
        pt_sleep(SECONDS_BETWEEN_POLLS);
    }
    if (!pt_stop_signal()) pt_rpc_server_set_state(self->listener, PT_SERVER_LOADING);
    pt_ps_end_run(self->service);
    return err;
}

static pontis_error *serve_run(server *self, pt_job *job) {
    pt_checkpoint_index index;
    pt_table_store *store = NULL;
    pt_index_init(&index, self->model_dir);
    pontis_error *err = pt_job_join(job);
    if (!err) err = load_slices(job, &index, &store);
    if (!err) err = serve_slices(self, job, &index, store);
    for (size_t t = 0; store && t < store->plan.table_count; t++)
        pt_log(PT_LOG_INFO, "held %s rows of %s", pt_count_text(store->rows[t].count).text,
               store->plan.tables[t].name);
    pt_table_store_free(store);
    pt_index_free(&index);
    return err;
}

static void add_metrics(void *context, pt_exposition *metrics) {
    server *self = context;
    pthread_mutex_lock(&self->monitor_lock);
    pt_exposition_zookeeper(metrics, self->registry && pt_registry_is_connected(self->registry));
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
                                    self->model_dir, address, &job);
    if (!err) show_registry(self, job->peers.membership.registry);
    if (!err && (printf("serving %s\n", address) < 0 || fflush(stdout)))
        err = PT_ERROR(PT_EIO, "cannot write the output");
    while (job && (!err || pt_job_restarts(job, &err))) err = serve_run(self, job);
    pt_rpc_server_set_state(self->listener, PT_SERVER_DRAINING);
    show_registry(self, NULL);
    return pt_stop_as_success(pt_job_close(job, err));
}

static pontis_error *serve(pt_program *program, void *context) {
    (void)program;
    server *self = context;
    if (!self->model_dir) return PT_ERROR(PT_EINVAL, "--model_dir is required");
    pt_credentials credentials = {0};
    pt_pool *pool = NULL;
    pontis_error *err = pt_job_place_resolve(&self->place, true);
    if (!err) err = pt_credentials_load(&self->settings.security, PT_AS_SERVER, &credentials);
    if (!err) err = pt_pool_new(self->settings.threads, &pool);
    if (!err) err = pt_ps_service_new(self->settings.max_reply_bytes, &self->service);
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
