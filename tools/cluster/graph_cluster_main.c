/* graph_cluster: a whole cluster on this machine, for as long as one job or one user needs it. */
#include <signal.h>
#include <sys/wait.h>

#include "common/base/log.h"
#include "common/cli/program.h"
#include "common/io/file.h"
#include "common/json/json.h"
#include "tools/cluster/programs.h"
#include "tools/cluster/work_dir.h"
#include "tools/cluster/zookeeper.h"

typedef struct {
    pt_cluster cluster;
    pt_cluster_job job;
    const char *log_dir;
    double start_timeout;
    bool json;
    int trainer_status;
} launcher;

#define MEMBER(name) offsetof(launcher, name)

static const pt_option launcher_table[] = {
    {"data_dir", PT_OPTION_TEXT, MEMBER(cluster.data_dir), "DIR",
     .help = "The graph, as graph_partition wrote it."},
    {"shards", PT_OPTION_COUNT, MEMBER(cluster.shards), "N", .initial = "1", .least = 1, .most = 256,
     .help = "Shards, at most as many as the graph has partitions."},
    {"replicas", PT_OPTION_COUNT, MEMBER(cluster.replicas), "N", .initial = "1", .least = 1, .most = 16,
     .help = "Servers for each shard."},
    {"predictors", PT_OPTION_COUNT, MEMBER(cluster.predictors), "N", .initial = "0", .most = 64,
     .help = "Run this many of graph_predictor in place of a trainer, with the options after --."},
    {"threads", PT_OPTION_COUNT, MEMBER(cluster.threads), "N", .initial = "0", .most = 1024,
     .help = "Threads of each server; 0 is one per CPU."},
    {"mmap", PT_OPTION_FLAG, MEMBER(cluster.mmap), .help = "Servers map their files, and so share memory."},
    PT_UPDATE_OPTIONS(MEMBER(cluster.updates)),
    {"log_dir", PT_OPTION_TEXT, MEMBER(log_dir), "DIR",
     .help = "Append each process's log to a file here. Without it they go at the end."},
    {"start_timeout", PT_OPTION_REAL, MEMBER(start_timeout), "SECONDS", .initial = "600", .least = 0.001,
     .most = 1e6, .help = "How long ZooKeeper, and then the servers, may take to start."},
    {"json", PT_OPTION_FLAG, MEMBER(json), .help = "Print how to connect as a line of JSON."},
    {0},
};

static const char usage[] =
    "Usage: graph_cluster --data_dir DIR [OPTIONS] [-- TRAINER OPTIONS]\n\n"
    "Starts a private ZooKeeper and graph servers on free loopback ports, runs graph_trainer on them, and\n"
    "exits with its status. Without trainer options it prints how to connect and serves until "
    "interrupted.\n\n"
    "  $ graph_cluster --data_dir G --shards 2 --replicas 2 -- --model graphsage --model_dir M\n"
    "  $ graph_cluster --data_dir G --shards 2 --ps 2 --workers 2 -- --model scalable_sage --model_dir M\n"
    "  $ graph_cluster --data_dir G --shards 2 --predictors 2 -- --model_dir M --listen 127.0.0.1:8080\n"
    "  $ graph_cluster --ps 2 --ps_replicas 2    # servers of tables, which need no graph\n";

static void describe_stage(const pt_cluster *cluster, pt_stage stage, const char *key, pt_json_writer *json) {
    pt_json_begin_array(json, key);
    for (const pt_child *child = cluster->supervisor.children; child; child = child->next) {
        if (child->stage != stage) continue;
        pt_json_begin_object(json, NULL);
        if (stage == PT_STAGE_SERVERS) pt_json_u64(json, "shard", child->group);
        pt_json_u64(json, stage == PT_STAGE_TABLES ? "index" : "replica", child->replica);
        pt_json_string(json, "address", child->address);
        pt_json_i64(json, "pid", child->process.pid);
        pt_json_string(json, "log", child->process.log_path.text);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static pontis_error *describe_as_json(const launcher *launch, pt_buffer *out) {
    const pt_cluster *cluster = &launch->cluster;
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "zk_addr", cluster->zk_addr);
    pt_json_string(&json, "zk_path", PT_CLUSTER_ZK_PATH);
    describe_stage(cluster, PT_STAGE_SERVERS, "servers", &json);
    if (pt_cluster_job_is_tables(&launch->job)) describe_stage(cluster, PT_STAGE_TABLES, "ps", &json);
    if (cluster->predictors) describe_stage(cluster, PT_STAGE_PREDICTORS, "predictors", &json);
    pt_json_end_object(&json);
    return pt_json_finish(&json, out);
}

static pontis_error *print_how_to_connect(const launcher *launch) {
    pt_buffer line = {0};
    pontis_error *err = launch->json ? describe_as_json(launch, &line)
                                     : pt_buffer_printf(&line, "--zk_addr %s --zk_path %s\n",
                                                        launch->cluster.zk_addr, PT_CLUSTER_ZK_PATH);
    for (const pt_child *child = launch->cluster.supervisor.children; !err && !launch->json && child;
         child = child->next)
        if (child->stage == PT_STAGE_PREDICTORS)
            err = pt_buffer_printf(&line, "serving %s\n", child->address);
    if (!err && (fputs(line.data, stdout) < 0 || fflush(stdout)))
        err = PT_OS_ERROR(errno, "write the output");
    pt_buffer_free(&line);
    return err;
}

static pontis_error *serve(launcher *launch) {
    pt_log(PT_LOG_INFO, "Ctrl-C stops it. Give these options to %s:",
           launch->cluster.data_dir ? "graph_query, graph_trainer or graph_bench" : "a store of tables");
    pontis_error *err = print_how_to_connect(launch);
    if (!err) err = pt_supervisor_watch(&launch->cluster.supervisor);
    return pt_error_ignore(err, PT_ECANCELLED); /* that is how serving is meant to end */
}

/* The chief has the last word: a job can finish without a process that it lost. */
static pontis_error *report_outcome(launcher *launch, const pt_process *chief) {
    const pt_child *first = launch->cluster.supervisor.first_failed;
    if (first && first->stage != PT_STAGE_CHIEF) {
        pontis_error *failure = pt_process_failure(&first->process);
        pt_log(chief->wait_status ? PT_LOG_ERROR : PT_LOG_WARNING, "%s: %s",
               chief->wait_status ? "the first to fail" : "the job finished all the same", failure->message);
        pt_error_free(failure);
    }
    if (!WIFEXITED(chief->wait_status)) return pt_process_failure(chief);
    launch->trainer_status = WEXITSTATUS(chief->wait_status); /* it has said why */
    return NULL;
}

static pontis_error *train(launcher *launch) {
    pt_cluster *cluster = &launch->cluster;
    pt_child *chief = NULL;
    pontis_error *err = launch->json ? print_how_to_connect(launch) : NULL;
    if (!err) err = pt_cluster_job_start(&launch->job, cluster, &chief);
    if (!err) err = pt_supervisor_watch(&cluster->supervisor);
    return err ? err : report_outcome(launch, &chief->process);
}

static pontis_error *start(launcher *launch, const char *work_dir) {
    pt_cluster *cluster = &launch->cluster;
    pt_supervisor *supervisor = &cluster->supervisor;
    supervisor->log_folder = launch->log_dir ? launch->log_dir : work_dir;
    pontis_error *err = pt_folder_make(supervisor->log_folder);
    if (!err) err = pt_cluster_find_programs(cluster);
    if (!err) err = pt_zookeeper_start(supervisor, work_dir, launch->start_timeout, &cluster->zk_addr);
    if (!err && cluster->data_dir && !launch->job.host_shard) err = pt_cluster_start_servers(cluster);
    if (!err && pt_cluster_job_is_tables(&launch->job)) err = pt_cluster_job_start_ps(&launch->job, cluster);
    if (!err) err = pt_supervisor_await_ready(supervisor, launch->start_timeout);
    if (!err && cluster->predictors) err = pt_cluster_start_predictors(cluster, launch->job.trainer_options);
    if (!err && cluster->predictors) err = pt_supervisor_await_ready(supervisor, launch->start_timeout);
    if (!err)
        pt_log(PT_LOG_INFO, "the cluster is up (shards: %zu, replicas: %zu), with logs in %s",
               cluster->data_dir ? cluster->shards : 0,
               cluster->data_dir ? cluster->replicas : launch->job.ps_replicas, supervisor->log_folder);
    return err;
}

static pontis_error *run(pt_program *program, void *context) {
    launcher *launch = context;
    if (program->first_literal)
        return PT_ERROR(PT_EINVAL, "unexpected argument \"%s\": the trainer's options go after --",
                        program->arguments.items[0]);
    if (!launch->cluster.data_dir && (!launch->job.ps || program->arguments.count))
        return PT_ERROR(PT_EINVAL, "give the graph's folder with --data_dir");
    signal(SIGCHLD, SIG_DFL); /* if our parent had it ignored, exit statuses would be lost */
    pt_work_dir work_dir = {0};
    pontis_error *err = pt_cluster_job_plan(&launch->job, &launch->cluster, program->arguments);
    if (!err) err = pt_work_dir_make(&work_dir);
    if (!err) err = start(launch, work_dir.path.text);
    if (!err) err = program->arguments.count && !launch->cluster.predictors ? train(launch) : serve(launch);
    err = pt_error_first(err, pt_supervisor_finish(&launch->cluster.supervisor));
    pt_options_free(&launch->job.peeked);
    return pt_error_first(err, pt_work_dir_remove(&work_dir));
}

int main(int argc, char **argv) {
    launcher launch = {0};
    pt_cluster_job_init(&launch.job);
    pt_options options = {.table = launcher_table, .values = &launch};
    pt_program program = {.name = "graph_cluster",
                          .usage = usage,
                          .tables = {&options, &launch.job.options},
                          .takes_arguments = true,
                          .unknown_option_hint = "the trainer's options go after --",
                          .catches_stop = true};
    const int status = pt_program_main(&program, argc, argv, run, &launch);
    return launch.trainer_status ? launch.trainer_status : status;
}
