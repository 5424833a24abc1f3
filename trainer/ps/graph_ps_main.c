#include <stdlib.h>

#include "common/clock.h"
#include "common/program.h"
#include "trainer/job/job.h"
#include "trainer/ps/service.h"

#define SECONDS_BETWEEN_POLLS 0.03

typedef struct {
    const char *model_dir, *zk_addr, *zk_path, *listen, *advertise;
    size_t threads;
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
    {"listen", PT_OPTION_TEXT, offsetof(server, listen), "HOST:PORT", "127.0.0.1:0",
     .help = "Port 0 is a free one. Use 0.0.0.0 to let other machines in."},
    {"advertise", PT_OPTION_TEXT, offsetof(server, advertise), "HOST[:PORT]",
     .help = "What workers dial, if not that."},
    {"threads", PT_OPTION_COUNT, offsetof(server, threads), "N", "0", 0, 1024,
     "Calls answered at once; 0 is one per CPU."},
    {0},
};

static pontis_error *serve_run(server *self, pt_job *job) {
    pt_holding *holding = NULL;
    pontis_error *err = pt_job_join(job);
    if (!err) err = pt_holding_load(self->model_dir, &job->run, self->place.task_index, &holding);
    if (err) {
        pt_holding_free(holding);
        return err;
    }
    pt_ps_hold(&self->service, job->peers.incarnation, holding);
    for (; !err; err = pt_job_poll(job)) {
        pt_ps_follow(&self->service, &job->peers);
        pt_sleep(SECONDS_BETWEEN_POLLS);
    }
    pt_ps_hold(&self->service, 0, NULL);
    return err;
}

static pontis_error *serve(pt_program *program, void *context) {
    (void)program;
    server *self = context;
    if (!self->model_dir) return PT_ERROR(PT_EINVAL, "--model_dir is required");
    pt_pool *pool = NULL;
    pt_rpc_server *listener = NULL;
    pt_job *job = NULL;
    char *address = NULL;
    pontis_error *err = pt_job_place_resolve(&self->place, true);
    if (!err) err = pt_pool_new(self->threads, &pool);
    const pt_rpc_service methods = {pt_ps_handle, &self->service, pool,
                                    .largest_request = PT_LARGEST_PS_MESSAGE};
    if (!err) err = pt_rpc_server_start(self->listen, &methods, &listener);
    if (!err) err = pt_rpc_server_address(listener, self->advertise, &address);
    if (!err) err = pt_job_open(&self->place, self->zk_addr, self->zk_path, self->model_dir, address, &job);
    if (!err && (printf("serving %s\n", address) < 0 || fflush(stdout)))
        err = PT_ERROR(PT_EIO, "cannot write the output");
    while (job && (!err || pt_job_restarts(job, &err))) err = serve_run(self, job);
    err = pt_job_close(job, err);
    pt_rpc_server_stop(listener);
    pt_pool_free(pool);
    free(address);
    return err;
}

int main(int argc, char **argv) {
    /* Pulls never stop coming, so a push that waited for a gap between them might wait for ever. */
    server self = {.service.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    pt_options options = {.table = option_table, .values = &self};
    pt_job_place_init(&self.place);
    pt_program program = {
        .name = "graph_ps", .usage = usage, .tables = {&options, &self.place.options}, .catches_stop = true};
    return pt_program_main(&program, argc, argv, serve, &self);
}
