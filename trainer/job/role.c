#include "trainer/job/role.h"

#include "common/json/json.h"
#include "trainer/variables/rows.h"

#define MEMBER(name) offsetof(pt_job_place, name)

const char *const pt_job_role_names[PT_JOB_ROLES] = {"worker", "ps", "evaluator"};

static const pt_option place_table[] = {
    {"job_name", PT_OPTION_TEXT, MEMBER(job_name), "chief|worker|ps|evaluator",
     .help = "This process's role; the chief is worker 0. What these options leave open is read from "
             "TF_CONFIG, or else from the rank and size that MPI or Slurm gave."},
    {"task_index", PT_OPTION_COUNT, MEMBER(task_index), "I", .initial = "0",
     .help = "Its number among the processes of its role, from 0."},
    {"worker_num", PT_OPTION_COUNT, MEMBER(worker_num), "N", .initial = "1", .least = 1,
     .most = PT_MAX_WORKERS, .help = "How many workers the job has, with the chief."},
    {"ps_num", PT_OPTION_COUNT, MEMBER(ps_num), "K", .initial = "0", .most = PT_SLICES,
     .help = "How many parameter servers the job has."},
    {"ps_replicas", PT_OPTION_COUNT, MEMBER(ps_replicas), "1|2", .initial = "1", .least = 1, .most = 2,
     .help = "On how many of them each row is. With 2, the loss of any one loses nothing."},
    {"evaluator", PT_OPTION_FLAG, MEMBER(evaluator), .help = "The job has an evaluator."},
    {"peer_timeout", PT_OPTION_REAL, MEMBER(peer_timeout), "SECONDS", .initial = "60", .least = 0.001,
     .most = 1e6, .help = "How long a process that the job needs may be absent."},
    {"step_timeout", PT_OPTION_REAL, MEMBER(step_timeout), "SECONDS", .initial = "3600", .least = 0.001,
     .most = 1e9,
     .help = "How long one that is there may keep the others waiting, as while it loads or validates."},
    {0},
};

void pt_job_place_init(pt_job_place *place) {
    *place = (pt_job_place){.options = {.title = "The job", .table = place_table, .values = place}};
}

static bool is_unset(const pt_job_place *place, const char *name) {
    return !pt_options_given(&place->options, name);
}

/* The environment sets options too, so that it meets the same ranges, and never one that is set already. */
static pontis_error *set_if_unset(pt_job_place *place, const char *name, const char *value) {
    return is_unset(place, name) ? pt_options_set(&place->options, name, value) : NULL;
}

static pontis_error *set_number_if_unset(pt_job_place *place, const char *name, uint64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    return set_if_unset(place, name, text);
}

static bool is_named(const pt_job_place *place, const char *name) {
    return place->job_name && !strcmp(place->job_name, name);
}

/* A job is a list of addresses, or an object of them by index. If that leaves some out, only the option
 * `count_option` can say how many there are. */
static size_t tasks_of(const pt_job_place *place, yajl_val cluster, const char *type,
                       const char *count_option, pontis_error **err) {
    yajl_val tasks = pt_json_find(cluster, type);
    size_t count = 0;
    if (tasks && !YAJL_IS_OBJECT(tasks)) pt_json_get_array(cluster, type, &count, err);
    if (!YAJL_IS_OBJECT(tasks)) return count;
    count = tasks->u.object.len;
    for (size_t i = 0; !*err && i < count; i++) {
        const char *key = tasks->u.object.keys[i];
        uint64_t index = 0;
        if (!pt_parse_u64(key, strlen(key), &index))
            *err = PT_ERROR(PT_EINVAL, "\"%s\" has the key \"%s\", which is no index", type, key);
        else if (index >= count && count_option && is_unset(place, count_option))
            *err = PT_ERROR(PT_EINVAL, "\"%s\" lists only some of its tasks: give --%s", type, count_option);
    }
    return count;
}

static pontis_error *read_task(pt_job_place *place, yajl_val task, size_t chiefs) {
    pontis_error *err = NULL;
    const char *type = pt_json_get_string(task, "type", &err);
    const uint64_t index =
        pt_json_find(task, "index") ? pt_json_get_u64(task, "index", PT_MAX_WORKERS, &err) : 0;
    if (err) return err;
    if (!strcmp(type, "master")) type = "chief";
    err = set_if_unset(place, "job_name", type);
    if (err || !is_named(place, type)) return err; /* the index is one among another role's processes */
    return set_number_if_unset(place, "task_index", index + (is_named(place, "worker") ? chiefs : 0));
}

static pontis_error *read_cluster(pt_job_place *place, bool is_server, yajl_val config) {
    yajl_val cluster = pt_json_find(config, "cluster"), task = pt_json_find(config, "task");
    if (!YAJL_IS_OBJECT(config) || (cluster && !YAJL_IS_OBJECT(cluster)))
        return PT_ERROR(PT_EINVAL, "it must be an object, and so must its \"cluster\"");
    pontis_error *err = NULL;
    const size_t chiefs =
        tasks_of(place, cluster, "chief", NULL, &err) + tasks_of(place, cluster, "master", NULL, &err);
    const size_t workers = chiefs + tasks_of(place, cluster, "worker", is_server ? NULL : "worker_num", &err);
    const size_t servers = tasks_of(place, cluster, "ps", "ps_num", &err);
    const size_t evaluators = tasks_of(place, cluster, "evaluator", NULL, &err);
    if (!err && (chiefs > 1 || evaluators > 1))
        err = PT_ERROR(PT_EINVAL, "a job has at most one chief and one evaluator");
    if (!err && workers) err = set_number_if_unset(place, "worker_num", workers);
    if (!err && servers) err = set_number_if_unset(place, "ps_num", servers);
    if (!err && evaluators) err = set_if_unset(place, "evaluator", "true");
    place->admits_evaluator = place->ps_num && is_unset(place, "evaluator");
    return err || !task ? err : read_task(place, task, chiefs);
}

static pontis_error *read_tf_config(pt_job_place *place, bool is_server, const char *text) {
    yajl_val config = NULL;
    pontis_error *fault = pt_json_parse(text, strlen(text), &config);
    if (!fault) fault = read_cluster(place, is_server, config);
    /* It is part of the call, like the options that it stands for. */
    pontis_error *err = fault ? PT_ERROR(PT_EINVAL, "TF_CONFIG: %s", fault->message) : NULL;
    pt_error_free(fault);
    yajl_tree_free(config);
    return err;
}

static pontis_error *take_rank(pt_job_place *place, bool is_server, uint64_t rank, uint64_t size) {
    if (is_server) return set_number_if_unset(place, "task_index", rank);
    if (place->job_name && !is_named(place, "worker"))
        return NULL; /* it was started apart from the workers */
    const bool last_evaluates = place->evaluator && !place->job_name && is_unset(place, "task_index");
    if (last_evaluates && size < 2)
        return PT_ERROR(PT_EINVAL, "with --evaluator the last rank evaluates, which leaves no worker");
    pontis_error *err = set_number_if_unset(place, "worker_num", size - last_evaluates);
    if (err) return err;
    return last_evaluates && rank == size - 1 ? set_if_unset(place, "job_name", "evaluator")
                                              : set_number_if_unset(place, "task_index", rank);
}

static pontis_error *read_rank(pt_job_place *place, bool is_server) {
    /* mpirun comes first: under Slurm, its ranks inherit the numbers of the task that started them. */
    static const struct {
        const char *rank, *size;
    } launchers[] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                     {"PMI_RANK", "PMI_SIZE"},
                     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                     {"SLURM_PROCID", "SLURM_NTASKS"}};
    for (size_t i = 0; i < PT_COUNT(launchers); i++) {
        const char *rank_text = getenv(launchers[i].rank), *size_text = getenv(launchers[i].size);
        if (!rank_text || !size_text) continue;
        uint64_t rank = 0, size = 0;
        const bool is_valid = pt_parse_u64(rank_text, strlen(rank_text), &rank) &&
                              pt_parse_u64(size_text, strlen(size_text), &size) && rank < size;
        return pt_error_prefix(is_valid ? take_rank(place, is_server, rank, size)
                                        : PT_ERROR(PT_EINVAL, "that is not a rank below a size"),
                               "%s=%s and %s=%s", launchers[i].rank, rank_text, launchers[i].size, size_text);
    }
    return NULL;
}

static pontis_error *resolve_role(pt_job_place *place, bool is_server) {
    if (!place->job_name) place->job_name = pt_job_role_names[is_server ? PT_PARAMETER_SERVER : PT_WORKER];
    pt_job_role role = PT_WORKER;
    while (role < PT_JOB_ROLES && !is_named(place, pt_job_role_names[role]) && !is_named(place, "chief"))
        role++;
    if (role == PT_JOB_ROLES)
        return PT_ERROR(PT_EINVAL, "job_name takes chief, worker, ps or evaluator, not \"%s\"",
                        place->job_name);
    if (is_server != (role == PT_PARAMETER_SERVER))
        return PT_ERROR(PT_EINVAL, "the role %s is played by %s", place->job_name,
                        is_server ? "graph_trainer" : "graph_ps");
    place->role = role;
    place->evaluator |= role == PT_EVALUATOR;
    return NULL;
}

pontis_error *pt_job_place_check_replicas(const pt_job_place *place) {
    return place->ps_replicas > PT_MAX(place->ps_num, 1)
               ? PT_ERROR(PT_EINVAL, "--ps_replicas 2 needs at least two parameter servers")
               : NULL;
}

static pontis_error *check_shape(const pt_job_place *place, bool is_server) {
    if (!place->ps_num && is_server)
        return PT_ERROR(PT_EINVAL, "--ps_num must say how many parameter servers the job has");
    if (!place->ps_num && (place->worker_num > 1 || place->evaluator))
        return PT_ERROR(PT_EINVAL,
                        "a job with %s needs parameter servers: give --ps_num, or train without them by "
                        "mpirun and --collective",
                        place->evaluator ? "an evaluator" : "several workers");
    const uint64_t count = is_server ? place->ps_num : is_named(place, "worker") ? place->worker_num : 1;
    if (count > 1 && is_unset(place, "task_index"))
        return PT_ERROR(PT_EINVAL, "--task_index must say which %s of %" PRIu64 " this is", place->job_name,
                        count);
    if (place->task_index >= count)
        return PT_ERROR(PT_EINVAL, "there is no %s %" PRIu64 ": the job has %" PRIu64 ", numbered from 0",
                        place->job_name, place->task_index, count);
    return pt_job_place_check_replicas(place);
}

pontis_error *pt_job_place_resolve(pt_job_place *place, bool is_server) {
    const char *tf_config = getenv("TF_CONFIG");
    pontis_error *err = NULL;
    if (tf_config && *tf_config)
        err = read_tf_config(place, is_server, tf_config);
    else if (place->ps_num) /* a lone trainer inside a Slurm job stays lone */
        err = read_rank(place, is_server);
    if (!err) err = resolve_role(place, is_server);
    return err ? err : check_shape(place, is_server);
}
