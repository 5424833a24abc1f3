#include "trainer/loop/session.h"

#include "client/core/graph.h"
#include "client/queries/lookups.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/loop/device_memory.h"
#include "trainer/loop/shared_options.h"

static void log_plan(const pt_model *model, bool trains) {
    const uint64_t *seeds = model->objective.seeds;
    pt_log(PT_LOG_INFO, "graph: build %016" PRIx64, pontis_graph_fingerprint(model->graph));
    pt_log(PT_LOG_INFO, "inputs: %s%s%s", (const char *)model->inputs.summary.data,
           model->settings->standardize ? ", standardized" : "",
           model->inputs.normalize ? ", each row scaled to an L1 norm of 1" : "");
    if (model->batches.edge_inputs)
        pt_log(PT_LOG_INFO, "messages carry their edge's type and %s", model->settings->edge_features);
    const pt_objective *objective = &model->objective;
    pt_short_text outputs = {""};
    if (objective->label_kind)
        snprintf(outputs.text, sizeof outputs.text, "%zu %s; ", objective->outputs,
                 objective->label_kind == PONTIS_LABEL_VALUE ? "values" : "classes");
    pt_log(PT_LOG_INFO, "%s: %s%s train, %s valid and %s test %s",
           objective->label_kind ? "labels" : "examples", outputs.text,
           pt_count_text(seeds[PONTIS_SPLIT_TRAIN]).text, pt_count_text(seeds[PONTIS_SPLIT_VALID]).text,
           pt_count_text(seeds[PONTIS_SPLIT_TEST]).text, objective->unit);
    if (trains && model->settings->seed_shards > 1)
        pt_log(PT_LOG_INFO, "batches: each takes its seeds from one of %" PRIu64 " shards",
               model->settings->seed_shards);
    if (model->layers)
        pt_log(PT_LOG_INFO, "model: %s, fan-outs %s, %s weights", model->settings->model,
               model->settings->fanouts, pt_count_text(model->weights.size).text);
}

/* With parameter servers, ZooKeeper is named for the job, whether or not the graph is found through it. */
static pontis_error *open_graph(pt_session *session, const char *fingerprint) {
    pontis_conf conf = session->conf;
    if (session->job && !conf.host_shard && (conf.data_dir || conf.servers))
        conf.zk_addr = conf.zk_path = NULL;
    if (conf.host_shard && !pt_options_given(&conf.options, "shard_num"))
        conf.shard_num = session->place.worker_num;
    if (conf.host_shard && !pt_options_given(&conf.options, "shard_idx"))
        conf.shard_idx = session->place.task_index % conf.shard_num;
    if (fingerprint && !conf.fingerprint && !conf.data_dir) conf.fingerprint = fingerprint;
    return pontis_graph_open(&conf, &session->graph);
}

static pontis_error *require_same_state(const pt_session *session, const char *fingerprint) {
    const pt_checkpoint_index *index = &session->index;
    char here[17];
    snprintf(here, sizeof here, "%016" PRIx64, pontis_graph_fingerprint(session->graph));
    if (strcmp(here, fingerprint) != 0)
        return PT_ERROR(
            PT_EMISMATCH,
            "the run in %s is on build %s of the graph, and this is build %s: use that build, start "
            "afresh with --overwrite, or give the folder as --warm_start with another --model_dir",
            session->dir.folder, fingerprint, here);
    if (index->optimizer != session->settings.optimizer.kind && pt_session_is_chief(session))
        return PT_ERROR(PT_EINVAL, "--optimizer is %s, but the run in %s has the state of %s",
                        pt_optimizer_names[session->settings.optimizer.kind], session->dir.folder,
                        pt_optimizer_names[index->optimizer]);
    const pt_float_type history_type = session->model.history.float_type;
    if (pt_index_history_type(index) != history_type)
        return PT_ERROR(PT_EINVAL, "--history_type is %s, but the run in %s has its history in %s",
                        pt_float_type_names[history_type], session->dir.folder,
                        pt_float_type_names[pt_index_history_type(index)]);
    return pt_index_has_tables_of(index, &session->model.weights)
               ? NULL
               : PT_ERROR(PT_EINVAL, "these options need other tables than the run in %s has",
                          session->dir.folder);
}

/* The chief's values go in before the model is set up, and again over the defaults that the model brings. */
static pontis_error *init_model(pt_session *session) {
    const pt_shared_options *chiefs =
        session->job && !pt_session_is_chief(session) ? &session->job->run.shape.options : NULL;
    pontis_error *err =
        chiefs ? pt_shared_options_adopt(&session->settings, &session->run_options, chiefs) : NULL;
    if (!err) pt_model_close(&session->model); /* of a run that ended before its graph was open */
    if (!err)
        err = pt_model_init(&session->model, &session->settings, session->device,
                            session->device_options.precision);
    return err || !chiefs ? err : pt_shared_options_adopt(&session->settings, &session->run_options, chiefs);
}

/* Under hashing a seed's neighbours are elsewhere in any case. An asynchronous step would be of one shard
 * alone, and learn far less. Only a new run chooses. The choice is saved with it, so that every worker, and
 * any job that resumes it, makes the same batches. */
static pontis_error *choose_seed_shards(pt_session *session) {
    pt_settings *settings = &session->settings;
    if (!session->graph->hosted || session->graph->shard_count < 2 || session->index.model ||
        (session->job && !session->run_options.sync) || settings->seed_shards || settings->balanced_batches ||
        !pt_name_is_listed(session->model.task->options, "seed_shards"))
        return NULL;
    bool by_hash = true;
    pontis_error *err = pt_is_placed_by_hash(session->graph, &by_hash);
    if (!by_hash) settings->seed_shards = session->graph->shard_count;
    return err;
}

static pontis_error *open_model(pt_session *session, yajl_val saved) {
    const bool trains = session->run_options.mode == PT_MODE_TRAIN;
    pontis_error *err = trains ? choose_seed_shards(session) : NULL;
    if (!err)
        err = pt_model_open(&session->model, session->graph, saved ? saved : session->index.model,
                            saved && trains, session->conf.threads);
    if (!err) err = pt_context_open(&session->context, &session->model, session->conf.threads);
    if (err) return err;
    session->training.context = &session->context;
    log_plan(&session->model, trains);
    return trains ? pt_plan_device_memory(&session->model, &session->context,
                                          session->device_options.cache_bytes)
                  : NULL;
}

/* Its scalars are under a name such as "worker-1". Under MPI only rank 0 writes any. */
static void init_log(pt_session *session) {
    pt_short_text writer = {""};
    if (!session->collective || pt_session_is_chief(session))
        snprintf(writer.text, sizeof writer.text, "%.31s",
                 pt_peer_named(session->place.role, session->place.task_index).text);
    char *space = strchr(writer.text, ' ');
    if (space) *space = '-';
    session->log = (pt_train_log){
        .objective = &session->model.objective, .model_dir = session->dir.folder, .writer = writer};
}

pontis_error *pt_session_open(pt_session *session, yajl_val saved, bool pin_build) {
    const pt_checkpoint_index *index = &session->index;
    if (!session->log.objective) init_log(session);
    pontis_error *err = NULL;
    const char *fingerprint = index->model ? pt_json_get_string(index->model, "graph", &err) : NULL;
    if (!err && fingerprint)
        err = pt_model_restore_settings(index->model, index->path.text, &session->settings, false);
    if (!err && !session->model.graph) err = init_model(session);
    if (!err && !session->graph) err = open_graph(session, pin_build ? fingerprint : NULL);
    if (!err && !session->model.graph) err = open_model(session, saved);
    if (err) return err;
    session->batches_per_epoch = PT_MAX(
        pt_ceil_div(session->model.objective.seeds[PONTIS_SPLIT_TRAIN], session->settings.batch_size), 1);
    return fingerprint ? require_same_state(session, fingerprint) : NULL;
}

pontis_error *pt_session_join(pt_session *session) {
    pontis_error *err = pt_job_join(session->job);
    if (!err)
        err = pt_shared_options_check(&session->settings, &session->run_options,
                                      &session->job->run.shape.options, session->model.graph != NULL);
    if (!err) err = pt_index_read(&session->index);
    return err ? err : pt_session_open(session, NULL, true);
}

pontis_error *pt_session_host_shard(pt_session *session) {
    return session->conf.host_shard ? open_graph(session, NULL) : NULL;
}

pontis_error *pt_session_catch_up(pt_session *session) {
    const double started = pt_now();
    pt_time_spent late = {0};
    pontis_error *err = pt_training_catch_up(&session->training, &late.tally);
    if (!err && session->device) err = pt_device_finish(session->device);
    late.seconds = pt_now() - started;
    pt_train_log_add(&session->log, &late);
    return pt_error_prefix(err, "step %" PRIu64, session->position.steps);
}

void pt_session_close(pt_session *session) {
    pt_scalars_close(session->log.scalars);
    pt_context_close(&session->context);
    pt_model_close(&session->model);
    pt_device_close(session->device);
    pontis_graph_close(session->graph);
    pt_index_free(&session->index);
    pt_model_dir_free(&session->dir);
    pt_buffer_free(&session->result);
}
