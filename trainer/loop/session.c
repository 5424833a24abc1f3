#include "trainer/loop/session.h"

#include "client/core/graph.h"
#include "client/queries/lookups.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/loop/device_memory.h"
#include "trainer/loop/shared_options.h"
#include "trainer/loop/versions.h"
#include "trainer/tasks/learned_examples.h"

static void log_plan(const pt_model *model, bool trains) {
    const uint64_t *seeds = model->objective.seeds;
    pt_log(PT_LOG_INFO, "graph: build %016" PRIx64 ", version %" PRIu64,
           pontis_graph_fingerprint(model->graph), pontis_graph_version(model->graph));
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
pontis_error *pt_session_open_graph(pt_session *session, const uint64_t *build, bool newest) {
    pontis_conf conf = session->conf;
    char fingerprint[17];
    snprintf(fingerprint, sizeof fingerprint, "%016" PRIx64, build ? *build : 0);
    if (newest) conf.graph_version = PONTIS_NEWEST;
    if (session->job && !conf.host_shard && (conf.data_dir || conf.servers))
        conf.zk_addr = conf.zk_path = NULL;
    if (conf.host_shard && !pt_options_given(&conf.options, "shard_num"))
        conf.shard_num = session->place.worker_num;
    if (conf.host_shard && !pt_options_given(&conf.options, "shard_idx"))
        conf.shard_idx = session->place.task_index % conf.shard_num;
    if (build && !conf.fingerprint && !conf.data_dir) conf.fingerprint = fingerprint;
    return pontis_graph_open(&conf, &session->graph);
}

static pontis_error *require_same_state(const pt_session *session) {
    const pt_checkpoint_index *index = &session->index;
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

/* A model that learns from after the held-out examples is not scored on them. */
static void withhold_scores(pt_session *session) {
    uint64_t *seeds = session->model.objective.seeds;
    seeds[PONTIS_SPLIT_VALID] = seeds[PONTIS_SPLIT_TEST] = 0;
    if (!session->has_withheld_scores && session->model.untimed_type)
        pt_log(PT_LOG_WARNING,
               "updates have added \"%s\" edges without a time, which no cut-off hides: scores would be too "
               "good, so there are none until those are removed, or replaced by edges with times",
               session->model.untimed_type);
    else if (!session->has_withheld_scores)
        pt_log(PT_LOG_WARNING,
               "the graph was split by time, and updates have added train examples from after the held-out "
               "ones: "
               "scores would be too good, so there are none until later examples are held out");
    session->has_withheld_scores = true;
}

/* `saved` is a description or NULL. */
static pontis_error *open_model(pt_session *session, yajl_val saved, bool is_warm_start, bool is_first) {
    const bool trains = session->run_options.mode == PT_MODE_TRAIN;
    pt_model *model = &session->model;
    pontis_error *err = NULL;
    model->may_move = session->run_options.follow_updates;
    const pt_graph_id here = pt_graph_id_of(session->graph),
                      own = saved ? pt_graph_id_read(saved, &err) : here;
    model->is_of_other_version = own.lineage == here.lineage && !pt_same_version(own, here);
    model->has_moved = model->is_of_other_version && trains && !is_warm_start;
    if (!err && trains && is_first) err = choose_seed_shards(session);
    if (!err) err = pt_model_open(model, session->graph, saved, is_warm_start, session->conf.threads);
    if (!err && trains) err = pt_learned_examples_check(model);
    if (!err) err = pt_context_open(&session->context, model, session->conf.threads);
    if (err) return err;
    session->training.context = &session->context;
    if (is_first) log_plan(model, trains);
    if (trains && model->is_overtaken) withhold_scores(session);
    return trains ? pt_plan_device_memory(model, &session->context, session->device_options.cache_bytes)
                  : NULL;
}

/* What it chose for itself is not the user's, and so must not be refused when it opens again. */
static void close_model(pt_session *session) {
    pt_context_close(&session->context);
    pt_model_close(&session->model);
    session->context = (pt_context){0};
    session->model = (pt_model){0};
    session->training.uncounted = (pt_outcome){0};
    session->settings.restored = UINT64_MAX;
}

/* On another version, an epoch that was under way starts over. */
static void place_epochs(pt_session *session, pt_epochs before, bool has_moved, uint64_t batch) {
    const uint64_t batches = PT_MAX(
        pt_ceil_div(session->model.objective.seeds[PONTIS_SPLIT_TRAIN], session->settings.batch_size), 1);
    if (!before.batches) before.batches = batches;
    session->epochs = has_moved ? (pt_epochs){pt_epochs_before(before, batch), .first_batch = batch} : before;
    session->epochs.batches = batches;
}

pontis_error *pt_session_reopen(pt_session *session, pontis_graph *graph, yajl_val description) {
    close_model(session);
    pontis_graph_close(session->graph);
    session->graph = pt_graph_share(graph);
    pontis_error *err = pt_model_restore_settings(description, "the model", &session->settings, false);
    if (!err) err = init_model(session);
    if (!err) err = open_model(session, description, false, false);
    if (err) return err;
    const pt_objective *objective = &session->model.objective;
    place_epochs(session, session->epochs, session->model.has_moved, session->position.batches);
    pt_log(PT_LOG_INFO, "epoch %" PRIu64 " is on version %" PRIu64 " of the graph, with %s train %s",
           pt_epochs_before(session->epochs, session->position.batches) + 1, pontis_graph_version(graph),
           pt_count_text(objective->seeds[PONTIS_SPLIT_TRAIN]).text, objective->unit);
    pt_batches *trial = NULL; /* so that a run never moves to where it cannot go on */
    err = pt_model_batches(&session->model, PONTIS_SPLIT_TRAIN, &trial);
    pt_batches_close(trial);
    return err;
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
    const bool is_first = !session->context.model;
    if (session->model.graph && index->model && !pt_same_graph(pt_graph_id_of(session->graph), index->graph))
        close_model(session);
    pontis_error *err =
        index->model ? pt_model_restore_settings(index->model, index->path.text, &session->settings, false)
                     : NULL;
    if (!err && !session->model.graph) {
        err = init_model(session);
        if (!err) err = pt_session_choose_graph(session, pin_build);
        if (!err)
            err = open_model(session, saved ? saved : index->model,
                             saved && session->run_options.mode == PT_MODE_TRAIN, is_first);
    }
    if (err) return err;
    const bool has_moved = index->model && !pt_same_version(pt_graph_id_of(session->graph), index->graph);
    place_epochs(session, index->epochs, has_moved, has_moved ? pt_index_latest(index)->position.batches : 0);
    return index->model ? require_same_state(session) : NULL;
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
    return session->conf.host_shard ? pt_session_open_graph(session, NULL, true) : NULL;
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
