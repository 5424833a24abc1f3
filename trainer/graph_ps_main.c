#include <stdio.h>

#include "common/base/clock.h"
#include "common/cli/program.h"
#include "common/net/monitor/monitor.h"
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
    pt_ps_service service;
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

static pontis_error *serve_run(server *self, pt_job *job) {
    pt_ps_state *ps_state = NULL;
    pontis_error *err = pt_job_join(job);
    if (!err) err = pt_ps_state_load(self->model_dir, &job->run, self->place.task_index, &ps_state);
    if (err) {
        pt_ps_state_free(ps_state);
        return err;
    }
    pt_ps_hold(&self->service, job->peers.incarnation, ps_state);
    pt_rpc_server_set_state(self->listener, PT_SERVER_SERVING);
    for (; !err; err = pt_job_poll(job)) {
        if (pt_stop_signal()) pt_rpc_server_set_state(self->listener, PT_SERVER_DRAINING);
        pt_ps_follow(&self->service, &job->peers);
        pt_sleep(SECONDS_BETWEEN_POLLS);
    }
    if (!pt_stop_signal()) pt_rpc_server_set_state(self->listener, PT_SERVER_LOADING);
    pt_ps_hold(&self->service, 0, NULL);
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
    if (!err) show_registry(self, job->peers.registry);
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
    self->service.max_reply_bytes = self->settings.max_reply_bytes;
    pt_credentials credentials = {0};
    pt_pool *pool = NULL;
    pontis_error *err = pt_job_place_resolve(&self->place, true);
    if (!err) err = pt_credentials_load(&self->settings.security, PT_AS_SERVER, &credentials);
    if (!err) err = pt_pool_new(self->settings.threads, &pool);
    const pt_rpc_service methods = {&pontis__ps__variables__descriptor, pt_ps_handle, &self->service,
                                    .pool = pool};
    if (!err) err = pt_rpc_server_start(&self->settings, &credentials, &methods, &self->listener);
    pt_monitor *monitor = NULL;
    if (!err) err = pt_monitor_start(self->settings.http_listen, self->listener, add_metrics, self, &monitor);
    if (!err) err = serve_job(self);
    pt_rpc_server_drain(self->listener);
    pt_monitor_stop(monitor);
    pt_rpc_server_free(self->listener);
    pt_pool_free(pool);
    pt_credentials_free(&credentials);
    return err;
}

int main(int argc, char **argv) {
    /* Pulls never stop coming, so a push that waited for a gap between them might wait for ever. */
    server self = {.monitor_lock = PTHREAD_MUTEX_INITIALIZER,
                   .service.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    pt_options options = {.table = option_table, .values = &self};
    pt_job_place_init(&self.place);
    pt_program program = {
        .name = "graph_ps", .usage = usage, .tables = {&options, &self.place.options}, .catches_stop = true};
    return pt_program_main(&program, argc, argv, serve, &self);
}
