#include "tools/cluster/programs.h"

#include "common/base/pool.h"
#include "common/cli/program.h"
#include "common/io/file.h"
#include "common/json/json.h"

pontis_error *pt_cluster_find_programs(pt_cluster *cluster) {
    if (!realpath("/proc/self/exe", cluster->program_folder))
        return PT_OS_ERROR(errno, "read /proc/self/exe");
    *strrchr(cluster->program_folder, '/') = '\0';
    return NULL;
}

/* Adds a child that runs one of our programs on the private ZooKeeper, and leaves it to be started. */
static pontis_error *add_program(pt_cluster *cluster, pt_stage stage, const char *program, const char *name,
                                 pt_child **out) {
    pontis_error *err = pt_supervisor_add(&cluster->supervisor, stage, name, out);
    if (err) return err;
    pt_arguments *command = &(*out)->process.command;
    pt_arguments_add(command, "%s/%s", cluster->program_folder, program);
    pt_arguments_add(command, "--zk_addr=%s", cluster->zk_addr);
    pt_arguments_add(command, "--zk_path=" PT_CLUSTER_ZK_PATH);
    return NULL;
}

static void add_update_options(const pt_update_settings *updates, pt_arguments *command) {
    if (updates->log) pt_arguments_add(command, "--update_log=%s", updates->log);
    if (updates->kafka_config) pt_arguments_add(command, "--kafka_config=%s", updates->kafka_config);
    if (updates->max_bytes) pt_arguments_add(command, "--update_memory=%zu", updates->max_bytes);
}

/* A server prints the line "serving HOST:PORT" once it has loaded and registered. */
static pontis_error *probe_server(pt_child *child) {
    static const char opening[] = "serving ";
    pt_buffer log = {0};
    pontis_error *err = pt_process_read_log(&child->process, &log);
    for (char *rest = err ? NULL : log.data; rest && !child->ready;) {
        const char *line = strsep(&rest, "\n");
        child->ready = rest && !strncmp(line, opening, strlen(opening));
        if (child->ready) snprintf(child->address, sizeof child->address, "%s", line + strlen(opening));
    }
    pt_buffer_free(&log);
    return err;
}

static pontis_error *start_server(pt_cluster *cluster, size_t shard, size_t replica) {
    pt_child *child = NULL;
    char name[64];
    snprintf(name, sizeof name, "shard-%zu-replica-%zu", shard, replica);
    pontis_error *err = add_program(cluster, PT_STAGE_SERVERS, "graph_server", name, &child);
    if (err) return err;
    child->group = shard;
    child->replica = replica;
    child->probe = probe_server;
    pt_arguments *command = &child->process.command;
    pt_arguments_add(command, "--data_dir=%s", cluster->data_dir);
    pt_arguments_add(command, "--shard_idx=%zu", shard);
    pt_arguments_add(command, "--shard_num=%zu", cluster->shards);
    if (cluster->threads) pt_arguments_add(command, "--threads=%zu", cluster->threads);
    if (cluster->mmap) pt_arguments_add(command, "--mmap");
    add_update_options(&cluster->updates, command);
    return pt_supervisor_start(&cluster->supervisor, child);
}

pontis_error *pt_cluster_start_servers(pt_cluster *cluster) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < cluster->shards * cluster->replicas; i++)
        err = start_server(cluster, i / cluster->replicas, i % cluster->replicas);
    return err;
}

/* Adds a trainer or a predictor with the user's options, and leaves it to be started. */
static pontis_error *add_client(pt_cluster *cluster, pt_stage stage, const char *name, pt_text_list options,
                                pt_child **out) {
    const char *program = stage == PT_STAGE_PREDICTORS ? "graph_predictor" : "graph_trainer";
    pontis_error *err = add_program(cluster, stage, program, name, out);
    if (!err) add_update_options(&cluster->updates, &(*out)->process.command);
    for (size_t i = 0; !err && i < options.count; i++)
        pt_arguments_add(&(*out)->process.command, "%s", options.items[i]);
    return err;
}

typedef struct {
    const char *listen, *http_listen;
} predictor_ports;

/* The predictors take the ports from the given one upwards. */
static pontis_error *add_port(pt_arguments *command, const char *option, const char *first, size_t index) {
    pt_address address;
    pontis_error *err = first ? pt_address_parse(option, first, strlen(first), &address) : NULL;
    if (first && !err)
        pt_arguments_add(command, "--%s=%s:%zu", option, address.host,
                         address.port ? address.port + index : 0);
    return err;
}

/* Its callers know it by its address alone. */
static void keep_address(pt_child *predictor, void *context) {
    (void)context;
    pt_arguments_add(&predictor->process.command, "--listen=%s", predictor->address);
    predictor->before_restart = NULL;
}

static pontis_error *start_predictor(pt_cluster *cluster, pt_text_list options, predictor_ports ports,
                                     size_t index) {
    char name[32];
    snprintf(name, sizeof name, "predictor-%zu", index);
    pt_child *child = NULL;
    pontis_error *err = add_client(cluster, PT_STAGE_PREDICTORS, name, options, &child);
    if (err) return err;
    child->replica = index;
    child->probe = probe_server;
    child->before_restart = keep_address;
    err = add_port(&child->process.command, "listen", ports.listen, index);
    if (!err) err = add_port(&child->process.command, "http_listen", ports.http_listen, index);
    return err ? err : pt_supervisor_start(&cluster->supervisor, child);
}

pontis_error *pt_cluster_start_predictors(pt_cluster *cluster, pt_text_list options) {
    static const pt_option table[] = {
        {"listen", PT_OPTION_TEXT, .offset = offsetof(predictor_ports, listen)},
        {"http_listen", PT_OPTION_TEXT, .offset = offsetof(predictor_ports, http_listen)},
        {0},
    };
    predictor_ports ports = {.listen = "127.0.0.1:0"};
    pt_options peeked = {.table = table, .values = &ports};
    pontis_error *err = pt_program_peek(&peeked, options);
    for (size_t i = 0; !err && i < cluster->predictors; i++)
        err = start_predictor(cluster, options, ports, i);
    pt_options_free(&peeked);
    return err;
}

#define MEMBER(name) offsetof(pt_cluster_job, name)

static const pt_option job_table[] = {
    {"ps", PT_OPTION_COUNT, MEMBER(ps), "K", .initial = "0", .most = 256,
     .help = "Parameter servers. Without trainer options they serve tables."},
    {"ps_replicas", PT_OPTION_COUNT, MEMBER(ps_replicas), "1|2", .initial = "1", .least = 1, .most = 2,
     .help = "On how many of them each row is."},
    {"workers", PT_OPTION_COUNT, MEMBER(workers), "N", .initial = "1", .least = 1, .most = 256,
     .help = "Workers, the first of which is the chief."},
    {"evaluator", PT_OPTION_FLAG, MEMBER(evaluator), .help = "Add a process that scores each checkpoint."},
    {"host_shard", PT_OPTION_FLAG, MEMBER(host_shard),
     .help = "The workers serve the shards themselves, and no graph_server runs."},
    {"max_restarts", PT_OPTION_COUNT, MEMBER(max_restarts), "R", .initial = "3",
     .help = "How often each process of the job, predictor or graph server is started again after a signal "
             "has ended it."},
    {0},
};

/* As texts, since the trainer checks them. */
static const pt_option peeked_table[] = {
    {"model_dir", PT_OPTION_TEXT, .offset = MEMBER(model_dir)},
    {"peer_timeout", PT_OPTION_TEXT, .offset = MEMBER(peer_timeout)},
    {"threads", PT_OPTION_TEXT, .offset = MEMBER(threads)},
    {"mode", PT_OPTION_TEXT, .offset = MEMBER(mode)},
    {0},
};

void pt_cluster_job_init(pt_cluster_job *job) {
    *job = (pt_cluster_job){.options = {.title = "A distributed job", .table = job_table, .values = job},
                            .peeked = {.table = peeked_table, .values = job}};
}

bool pt_cluster_job_is_tables(const pt_cluster_job *job) {
    return job->ps && !job->trainer_options.count && job->workers == 1 && !job->evaluator && !job->host_shard;
}

static bool exports(const pt_cluster_job *job) {
    return job->mode && !strcmp(job->mode, "export");
}

static pontis_error *check_shape(const pt_cluster_job *job, const pt_cluster *cluster) {
    if (cluster->predictors && (job->ps || job->workers > 1 || job->evaluator || job->host_shard))
        return PT_ERROR(PT_EINVAL, "--predictors serves a model that is trained: it takes no --ps, "
                                   "--workers, --evaluator or --host_shard");
    if (cluster->predictors && !job->model_dir)
        return PT_ERROR(PT_EINVAL, "--predictors needs graph_predictor's options after --, with --model_dir");
    if (exports(job) && (job->ps || job->evaluator))
        return PT_ERROR(PT_EINVAL, "an export has only workers: it takes no --ps or --evaluator");
    if (!exports(job) && !job->ps && (job->workers > 1 || job->evaluator))
        return PT_ERROR(PT_EINVAL, "several workers, or an evaluator, need parameter servers: give --ps");
    if (job->ps_replicas > PT_MAX(job->ps, 1))
        return PT_ERROR(PT_EINVAL, "--ps_replicas 2 needs --ps 2 or more");
    if (job->host_shard && cluster->shards > job->workers)
        return PT_ERROR(PT_EINVAL,
                        "with --host_shard each shard needs a worker: there are %zu shards and %zu workers",
                        cluster->shards, job->workers);
    if (job->host_shard && cluster->replicas > 1)
        return PT_ERROR(PT_EINVAL,
                        "--host_shard takes no --replicas: the workers beyond the shards are the replicas");
    if (job->model_dir || pt_cluster_job_is_tables(job)) return NULL;
    return PT_ERROR(PT_EINVAL, "a job needs the trainer's options after --, with --model_dir");
}

/* The run that the chief writes to job.json when it begins; 0 if there is none that can be read. */
static uint64_t recorded_run(const pt_cluster_job *job) {
    yajl_val record = NULL;
    pontis_error *err = pt_json_file_read(pt_path_join(job->model_dir, "job.json").text, &record);
    const uint64_t run = pt_json_get_u64(record, "run", UINT64_MAX, &err);
    pt_error_free(err);
    yajl_tree_free(record);
    return run;
}

pontis_error *pt_cluster_job_plan(pt_cluster_job *job, pt_cluster *cluster, pt_text_list trainer_options) {
    job->trainer_options = trainer_options;
    if (!job->options.given && !cluster->predictors) return NULL;
    cluster->supervisor.distributed = true;
    cluster->supervisor.max_restarts = job->max_restarts;
    pontis_error *err = pt_program_peek(&job->peeked, trainer_options);
    if (!err) err = check_shape(job, cluster);
    if (!err && job->model_dir) job->run_before = recorded_run(job);
    return err;
}

/* Once the run has begun, the user's --overwrite has done its work, and would now discard this run's. */
static void cancel_overwrite(pt_child *trainer, void *context) {
    const pt_cluster_job *job = context;
    const uint64_t run = recorded_run(job);
    if (!run || run == job->run_before) return;
    pt_arguments_add(&trainer->process.command, "--overwrite=false");
    trainer->before_restart = NULL;
}

static pontis_error *start_ps(const pt_cluster_job *job, pt_cluster *cluster, size_t index) {
    char name[32];
    snprintf(name, sizeof name, "ps-%zu", index);
    pt_child *child = NULL;
    pontis_error *err =
        add_program(cluster, job->model_dir ? PT_STAGE_JOB : PT_STAGE_TABLES, "graph_ps", name, &child);
    if (err) return err;
    pt_arguments *command = &child->process.command;
    pt_arguments_add(command, "--task_index=%zu", index);
    pt_arguments_add(command, "--ps_num=%zu", job->ps);
    if (job->peer_timeout) pt_arguments_add(command, "--peer_timeout=%s", job->peer_timeout);
    if (job->model_dir) {
        pt_arguments_add(command, "--model_dir=%s", job->model_dir);
    } else {
        pt_arguments_add(command, "--ps_replicas=%zu", job->ps_replicas);
        if (cluster->threads) pt_arguments_add(command, "--threads=%zu", cluster->threads);
        child->group = job->ps_replicas > 1 ? 0 : index;
        child->replica = index;
        child->probe = probe_server;
    }
    return pt_supervisor_start(&cluster->supervisor, child);
}

pontis_error *pt_cluster_job_start_ps(const pt_cluster_job *job, pt_cluster *cluster) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < job->ps; i++) err = start_ps(job, cluster, i);
    return err;
}

/* All of its place is spelled out, and last, so that no option file or environment can say otherwise. */
static pontis_error *start_trainer(pt_cluster_job *job, pt_cluster *cluster, bool evaluates, size_t index,
                                   pt_child **out) {
    char name[32] = "evaluator";
    if (!evaluates) snprintf(name, sizeof name, "worker-%zu", index);
    const pt_stage stage = evaluates || index ? PT_STAGE_JOB : PT_STAGE_CHIEF;
    pontis_error *err = add_client(cluster, stage, name, job->trainer_options, out);
    if (err) return err;
    (*out)->before_restart = cancel_overwrite;
    (*out)->context = job;
    (*out)->runs_once = exports(job);
    pt_arguments *command = &(*out)->process.command;
    pt_arguments_add(command, "--job_name=%s", evaluates ? "evaluator" : "worker");
    pt_arguments_add(command, "--task_index=%zu", index);
    pt_arguments_add(command, "--ps_num=%zu", job->ps);
    if (job->ps_replicas > 1) pt_arguments_add(command, "--ps_replicas=%zu", job->ps_replicas);
    pt_arguments_add(command, "--worker_num=%zu", job->workers);
    pt_arguments_add(command, "--evaluator=%s", job->evaluator ? "true" : "false");
    if (!job->threads) pt_arguments_add(command, "--threads=%zu", PT_MAX(pt_cpu_count() / job->workers, 1));
    if (job->host_shard) {
        pt_arguments_add(command, "--host_shard");
        pt_arguments_add(command, "--data_dir=%s", cluster->data_dir);
        pt_arguments_add(command, "--shard_num=%zu", cluster->shards);
        if (cluster->mmap) pt_arguments_add(command, "--mmap");
    }
    return pt_supervisor_start(&cluster->supervisor, *out);
}

pontis_error *pt_cluster_job_start(pt_cluster_job *job, pt_cluster *cluster, pt_child **chief) {
    if (!cluster->supervisor.distributed) {
        pontis_error *err = add_client(cluster, PT_STAGE_CHIEF, "graph_trainer", job->trainer_options, chief);
        return err ? err : pt_supervisor_start(&cluster->supervisor, *chief);
    }
    pontis_error *err = pt_cluster_job_start_ps(job, cluster);
    pt_child *other = NULL;
    for (size_t i = 0; !err && i < job->workers; i++)
        err = start_trainer(job, cluster, false, i, i ? &other : chief);
    return err || !job->evaluator ? err : start_trainer(job, cluster, true, 0, &other);
}
