#include "trainer/loop/worker.h"

#include <xxhash.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/cli/program.h"
#include "trainer/checkpoint/saved_model.h"
#include "trainer/export/export.h"
#include "trainer/loop/chief.h"
#include "trainer/loop/scoring.h"
#include "trainer/loop/shared_options.h"
#include "trainer/loop/steps.h"
#include "trainer/loop/versions.h"
#include "trainer/ps/hybrid.h"
#include "trainer/ps/remote.h"

/* Unless told otherwise, train for about so many steps, within these limits. */
#define USUAL_STEPS 1000
#define FEWEST_EPOCHS 5
#define MAX_EPOCHS 200

/* Those beyond the latest checkpoint's position that it has learned, and that an asynchronous run will skip.
 */
static uint64_t batches_ahead(const pt_session *session) {
    const pt_checkpoint *latest = pt_index_latest(&session->index);
    if (!latest || pt_session_in_lockstep(session)) return 0;
    pt_batch_set learned;
    pt_error_free(
        pt_batch_set_read(session->index.folder.text, latest, &learned)); /* the servers report it */
    const uint64_t count = learned.floor - latest->position.batches + pt_batches_above(&learned);
    pt_buffer_free(&learned.above);
    return count;
}

/* With --follow_updates the steps pause at the end of this epoch. One that is resumed between two epochs
 * pauses at once, to look for the newest version. */
static void choose_end(pt_session *session, bool is_resumed) {
    const uint64_t max_steps = session->shape.max_steps;
    const pt_position at = session->position;
    const pt_u128 by_steps =
        at.batches + (is_resumed ? batches_ahead(session) : 0) +
        (pt_u128)(max_steps - PT_MIN(at.steps, max_steps)) * pt_batches_per_step(session);
    const uint64_t by_epochs = pt_epoch_start(session->epochs, session->shape.epochs);
    const uint64_t end = max_steps ? (uint64_t)PT_MIN(by_epochs, by_steps) : by_epochs;
    const uint64_t epoch = pt_epochs_before(session->epochs, at.batches);
    const bool is_between = is_resumed && at.batches && at.batches == pt_epoch_start(session->epochs, epoch);
    session->training.end_batch = session->pause_batch = end;
    if (session->run_options.follow_updates)
        session->pause_batch = PT_MIN(end, pt_epoch_start(session->epochs, epoch + !is_between));
}

static void choose_shape(pt_session *session) {
    const pt_run_options *run_options = &session->run_options;
    const uint64_t usual = pt_ceil_div(USUAL_STEPS, session->epochs.batches);
    uint64_t epochs = session->settings.num_epochs;
    if (!epochs)
        epochs = run_options->max_steps ? INT64_MAX : PT_MAX(FEWEST_EPOCHS, PT_MIN(usual, MAX_EPOCHS));
    session->shape = (pt_run_shape){.worker_num = session->place.worker_num,
                                    .ps_num = session->place.ps_num,
                                    .ps_replicas = session->place.ps_replicas,
                                    .evaluator = session->place.evaluator || session->place.admits_evaluator,
                                    .sync = run_options->sync,
                                    .accumulate_steps = run_options->accumulate_steps,
                                    .epochs = epochs,
                                    .max_steps = run_options->max_steps,
                                    .optimizer = session->settings.optimizer};
    const pt_checkpoint *latest = pt_index_latest(&session->index);
    session->position = latest ? latest->position : (pt_position){0};
    choose_end(session, true);
}

/* Leaves the index empty unless there is something to resume. */
static pontis_error *find_run_to_resume(pt_session *session, bool is_under_way) {
    pt_checkpoint_index *index = &session->index;
    pontis_error *err = session->run_options.overwrite ? NULL : pt_index_read(index);
    if (!err && index->model && !is_under_way && !pt_index_latest(index)->position.steps)
        pt_index_clear(index);
    return err || index->model || session->run_options.overwrite ? err
                                                                 : pt_model_dir_require_unused(&session->dir);
}

static pontis_error *refuse_finished_run(const pt_session *session) {
    pontis_error *err = NULL;
    if (pt_path_inspect(session->dir.result_path.text, &err) == PT_PATH_ABSENT) return err;
    if (pt_chief_has_waited_enough(session, session->position))
        return PT_ERROR(PT_EINVAL,
                        "the run in %s has stopped early: raise --patience to train on, choose another "
                        "--model_dir, or add --overwrite",
                        session->dir.folder);
    if (session->position.batches < session->training.end_batch) return NULL;
    return PT_ERROR(PT_EINVAL,
                    "the run in %s has finished: raise --num_epochs to train on, choose another --model_dir, "
                    "or add --overwrite",
                    session->dir.folder);
}

static pontis_error *require_another_folder(const pt_run_options *run_options) {
    const pt_path from = pt_path_resolve(run_options->warm_start),
                  to = pt_path_resolve(run_options->model_dir);
    const bool same = *from.text && !strcmp(from.text, to.text);
    return same ? PT_ERROR(PT_EINVAL, "--warm_start begins a new run: give it another --model_dir") : NULL;
}

static void log_ids(const pt_saved_model *origin) {
    if (!origin->kept_ids && !origin->new_ids) return;
    pt_log(origin->kept_ids ? PT_LOG_INFO : PT_LOG_WARNING,
           "warm start: %s ids keep their rows, %s are new and start fresh, and %s are gone",
           pt_count_text(origin->kept_ids).text, pt_count_text(origin->new_ids).text,
           pt_count_text(origin->lost_ids).text);
}

/* Unless there is a run to resume, it opens `origin`, and gives the model its options and dense weights. Its
 * rows are then the run's first. */
static pontis_error *open_warm(pt_session *session, bool pin_build, pt_saved_model *origin) {
    const char *folder = session->run_options.warm_start;
    pontis_error *err = require_another_folder(&session->run_options);
    if (err) return err;
    if (session->index.model) {
        pt_log(PT_LOG_INFO, "%s has a run of its own, so %s is not read", session->dir.folder, folder);
        return pt_session_open(session, NULL, pin_build);
    }
    err = pt_error_prefix(pt_saved_model_open(origin, folder), "--warm_start");
    if (!err) err = pt_model_restore_settings(origin->description, origin->path, &session->settings, true);
    if (!err) err = pt_session_open(session, origin->description, pin_build);
    if (!err) err = pt_saved_model_adopt(origin, &session->model);
    if (!err) log_ids(origin);
    return err;
}

/* A run that is under way has other processes, and so keeps its build of the graph. */
static pontis_error *plan_run(pt_session *session, bool is_under_way, pt_saved_model *origin) {
    pontis_error *err = find_run_to_resume(session, is_under_way);
    if (!err)
        err = session->run_options.warm_start ? open_warm(session, is_under_way, origin)
                                              : pt_session_open(session, NULL, is_under_way);
    pt_batches *trial = NULL; /* so that a wrong call is refused before any file is touched */
    if (!err) err = pt_model_batches(&session->model, PONTIS_SPLIT_TRAIN, &trial);
    pt_batches_close(trial);
    if (err) return err;
    choose_shape(session);
    if (!session->index.model) session->log.replaces_files = true;
    if (!is_under_way) err = refuse_finished_run(session);
    if (!err && session->position.steps)
        pt_log(PT_LOG_INFO, "resuming from the checkpoint of step %" PRIu64, session->position.steps);
    return err;
}

static pontis_error *save_node_ids(pt_session *session) {
    return pt_has_node_tables(&session->model.weights)
               ? pt_node_ids_write(session->index.folder.text, session->graph, !session->index.model)
               : NULL;
}

/* Scores always come from the checkpoint, so they are those of the model that the user is left with. */
static pontis_error *write_result(pt_session *session) {
    const pt_checkpoint *best = pt_index_best(&session->index);
    pt_inputs_forget_unseen(&session->context.reader);
    pontis_error *err = pt_report(session, best, pt_session_epoch_of(session, best->position), true);
    if (!err) pt_inputs_warn_of_unseen(&session->context.reader);
    if (!err) err = pt_write_model(session, best);
    if (!err) err = pt_node_ids_prune(&session->index);
    if (!err) pt_export_warn_if_stale(session->dir.folder);
    return err ? err
               : pt_file_write(session->dir.result_path.text, session->result.data, session->result.size);
}

static pontis_error *make_first_store(pt_session *session, const pt_saved_model *origin,
                                      pt_table_store **out) {
    const pt_weights *weights = &session->model.weights;
    const pt_table_store_plan plan = pt_weights_store_plan(weights, &session->settings.optimizer);
    return origin->weights ? pt_table_store_from_rows(&plan, pt_saved_model_rows(origin), out)
                           : pt_table_store_from_weights(weights, &plan.optimizer, out);
}

static pontis_error *load_own_store(pt_session *session) {
    const pt_table_store_plan plan =
        pt_weights_store_plan(&session->model.weights, &session->settings.optimizer);
    pt_table_store_free(session->store);
    return pt_checkpoint_load(session->index.folder.text, pt_index_latest(&session->index), &plan, 0, 1,
                              &session->store);
}

static pontis_error *use_own_store(pt_session *session) {
    pt_weights *weights = &session->model.weights;
    pt_variables **variables = &session->context.variables;
    session->store->plan.tables = weights->tables.data; /* the model may have been opened anew */
    return session->collective
               ? pt_collective_variables_new(session->collective, weights, session->store, variables)
               : pt_local_variables_new(weights, session->store, variables);
}

static pontis_error *drop_own_variables(pt_session *session) {
    pontis_error *err = pt_session_catch_up(session);
    if (!err) err = pt_variables_save(session->context.variables);
    pt_variables_free(session->context.variables);
    session->context.variables = NULL;
    return err;
}

/* With `follows`, to the newest version. Otherwise only from where the index has the run. */
static pontis_error *move_own_run(pt_session *session, bool follows) {
    bool moved_rows = false;
    pontis_error *err = drop_own_variables(session);
    if (!err && follows) err = pt_session_follow(session);
    if (!err && follows) choose_end(session, false);
    if (!err && pt_session_is_chief(session)) err = pt_session_carry_over(session, &moved_rows);
    if (!err && moved_rows) err = load_own_store(session);
    return err ? err : use_own_store(session);
}

static pontis_error *make_own_variables(pt_session *session, const pt_saved_model *origin) {
    const pt_weights *weights = &session->model.weights;
    const pt_checkpoint *latest = pt_index_latest(&session->index);
    pontis_error *err = latest ? load_own_store(session) : make_first_store(session, origin, &session->store);
    if (err) return err;
    if (!session->collective) return use_own_store(session);
    err = pt_shared_options_agree(&session->settings, &session->run_options, session->collective);
    if (!err) err = use_own_store(session);
    if (!err)
        err = pt_collective_agree(session->collective, latest ? latest->id : 0,
                                  "the checkpoint in --model_dir, which every rank must see");
    const uint64_t first_weights = XXH3_64bits(weights->values, weights->size * sizeof(float));
    return err || latest ? err : pt_collective_agree(session->collective, first_weights, "--warm_start");
}

static pontis_error *train_on_own_variables(pt_session *session) {
    const bool is_chief = pt_session_is_chief(session);
    /* A run that is under way here must not be taken for one to resume. */
    pontis_error *err = is_chief ? pt_model_dir_claim(&session->dir, false) : NULL;
    pt_saved_model origin = {0};
    if (!err) err = plan_run(session, false, &origin);
    if (!err) err = make_own_variables(session, &origin);
    pt_saved_model_close(&origin);
    if (!err && is_chief) err = pt_model_dir_claim(&session->dir, true);
    if (!err && is_chief) err = save_node_ids(session);
    if (!err && session->index.model && !pt_same_graph(session->index.graph, pt_graph_id_of(session->graph)))
        err = move_own_run(session, false);
    if (!err) pt_catch_stop_signals();
    if (!err) err = pt_take_steps(session);
    while (!err && pt_session_goes_on(session)) {
        err = move_own_run(session, true);
        if (!err) err = pt_take_steps(session);
    }
    if (!err && is_chief) err = write_result(session);
    pt_variables_free(session->context.variables);
    pt_table_store_free(session->store);
    return err;
}

/* Without members. */
static pt_run plan_of(const pt_session *session) {
    const pt_job *job = session->job;
    return (pt_run){.id = PT_MAX((uint64_t)pt_wall_micros(), job->seen.id + 1),
                    .shape = session->shape,
                    .graph = pt_graph_id_of(session->graph),
                    .batches_per_epoch = session->epochs.batches,
                    .end_batch = session->training.end_batch,
                    .pause_batch = session->pause_batch};
}

/* `previous` is the run that this one follows in the same job, if any, and `steps` how far that had got. */
static pontis_error *begin_run(pt_session *session, pt_job *job, pt_run *previous, uint64_t steps) {
    bool changed = false;
    pontis_error *err = pt_job_gather(job, &session->shape);
    const bool goes_on = !err && previous && !session->shape.sync && !pt_job_has_lost_rows(job, previous);
    if (!err && previous) err = pt_chief_note_restarts(session, previous, steps, !goes_on, &changed);
    if (err) return err;
    if (goes_on) return pt_job_publish(job, previous); /* its servers hold all that it had learned */
    pt_run run = plan_of(session);
    if (previous) {
        run.end_batch = previous->end_batch;
        run.pause_batch = previous->pause_batch;
    }
    for (size_t member = 0; member < pt_run_member_count(&run.shape); member++) {
        uint64_t index = 0;
        const pt_job_role role = pt_member_role(&run.shape, member, &index);
        run.members[member] = pt_peers_at(&job->peers, role, index)->incarnation;
    }
    return pt_job_publish(job, &run);
}

/* The rows of a warm start go straight to the file, for the servers to load. */
static pontis_error *write_first_checkpoint(pt_session *session, const pt_saved_model *origin) {
    pt_table_store *store = NULL;
    pontis_error *err = origin->weights ? NULL : make_first_store(session, origin, &store);
    if (!err)
        err = pt_chief_write_first_checkpoint(session, store ? pt_table_store_rows(store)
                                                             : pt_saved_model_rows(origin));
    pt_table_store_free(store);
    return err;
}

static pontis_error *begin_first_run(pt_session *session, pt_job *job) {
    pt_saved_model origin = {0};
    bool is_under_way = false;
    pontis_error *err = pt_model_dir_claim(&session->dir, false);
    if (!err && !session->run_options.overwrite) err = pt_job_look(job, &is_under_way);
    if (!err) err = plan_run(session, is_under_way, &origin);
    if (!err)
        err = pt_shared_options_write(&session->settings, &session->run_options, &session->shape.options);
    is_under_way = is_under_way && !err && session->index.model &&
                   pt_same_graph(job->seen.graph, pt_graph_id_of(session->graph)) &&
                   pt_same_graph(job->seen.graph, session->index.graph) &&
                   job->seen.batches_per_epoch == session->epochs.batches &&
                   pt_run_shapes_agree(&job->seen.shape, &session->shape);
    if (!err) err = pt_job_gather(job, &session->shape); /* before anything of an earlier run is replaced */
    if (!err) err = pt_model_dir_claim(&session->dir, true);
    /* So that nobody takes the file's run for one of the checkpoints to come. */
    if (!err && !is_under_way) err = pt_path_remove(job->path.text);
    if (!err) err = save_node_ids(session);
    if (!err) err = pt_session_carry_over(session, &(bool){false});
    if (!err && !session->index.model) err = write_first_checkpoint(session, &origin);
    pt_saved_model_close(&origin);
    if (!err) err = pt_train_log_open_files(&session->log);
    if (!err && is_under_way) job->run = job->seen;
    return err ? err : begin_run(session, job, is_under_way ? &job->run : NULL, PT_UNKNOWN_STEPS);
}

/* Every batch of the last epoch is in the latest checkpoint. The members stay, so nobody is waited for. */
static pontis_error *begin_next_epoch(pt_session *session, pt_job *job) {
    pontis_error *err = pt_session_follow(session);
    job->next_read_at = 0;
    if (!err) err = pt_job_poll(job); /* a job that has failed meanwhile must not be brought back */
    if (!err) err = pt_session_carry_over(session, &(bool){false});
    if (err) return err;
    choose_end(session, false);
    pt_run run = plan_of(session);
    memcpy(run.members, job->run.members, sizeof run.members);
    return pt_job_publish(job, &run);
}

/* The model goes back to the index's version, if the run was cut short while it moved. */
static pontis_error *begin_run_again(pt_session *session, pt_job *job) {
    pontis_error *err = pt_index_read(&session->index); /* without any checkpoint that was cut short */
    if (!err && session->run_options.follow_updates) err = pt_session_open(session, NULL, true);
    if (!err) err = pt_session_carry_over(session, &(bool){false});
    if (err || pt_same_graph(job->run.graph, pt_graph_id_of(session->graph)))
        return err ? err : begin_run(session, job, &job->run, session->position.steps);
    choose_end(session, true);
    return begin_run(session, job, NULL, session->position.steps);
}

static pontis_error *work_in_run(pt_session *session) {
    const pt_run *run = &session->job->run;
    const pt_checkpoint *latest = pt_index_latest(&session->index);
    if (!latest)
        return PT_ERROR(PT_ENOTFOUND, "%s has no checkpoint for the chief's run", session->index.folder.text);
    session->shape = run->shape;
    session->training.end_batch = run->end_batch;
    session->pause_batch = run->pause_batch;
    session->position = latest->position;
    pontis_error *err = pt_job_open_ps_client(session->job, session->position.steps, &session->ps_client);
    if (!err)
        err =
            pt_remote_variables_new(session->ps_client, &session->model.weights, &session->context.variables);
    if (!err && session->collective)
        err = pt_hybrid_variables_new(session->collective, session->index.folder.text, latest,
                                      &run->shape.optimizer, pt_session_is_chief(session),
                                      &session->context.variables);
    if (!err) err = pt_remote_fence_out_earlier(session->ps_client);
    if (!err) err = pt_take_steps(session);
    /* The others stay until the job is over: they may host shards, and their exit status is the job's. */
    if (!err && !pt_session_is_chief(session)) err = pt_job_await_end(session->job);
    if (!err && !pt_session_goes_on(session)) err = write_result(session);
    pt_variables_free(session->context.variables);
    pt_ps_client_close(session->ps_client);
    session->context.variables = NULL;
    session->ps_client = NULL;
    session->unsaved.id = 0;
    return err;
}

static pontis_error *train_on_servers(pt_session *session, pt_job *job) {
    const bool is_chief = pt_session_is_chief(session);
    session->dir.incarnation = job->peers.incarnation;
    session->dir.predecessor = job->peers.predecessor;
    pontis_error *err = pt_session_host_shard(session);
    for (bool first = true; !err || pt_job_restarts(job, &err); first = false) {
        session->result.size = 0;
        if (!is_chief) {
            err = pt_session_join(session);
        } else if (first) {
            err = begin_first_run(session, job);
        } else {
            err = begin_run_again(session, job);
        }
        if (!err) pt_catch_stop_signals();
        if (!err) err = work_in_run(session);
        while (!err && pt_session_goes_on(session)) {
            err = begin_next_epoch(session, job);
            if (!err) err = work_in_run(session);
        }
        if (!err) break;
    }
    return err;
}

pontis_error *pt_worker_run(pt_session *session) {
    pontis_error *err =
        session->job ? train_on_servers(session, session->job) : train_on_own_variables(session);
    return pt_error_first(err, pt_sweeper_finish(&session->sweeper));
}
