#include "trainer/loop/chief.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "trainer/loop/scoring.h"
#include "trainer/ps/remote.h"

#define SECONDS_BETWEEN_QUESTIONS 0.02 /* about a checkpoint that is being written */
#define MAX_AWAITED_SCORES 4 /* beyond this the chief waits for the evaluator, or the disk would fill */

pontis_error *pt_chief_commit(pt_session *session) {
    session->index.epochs = session->epochs;
    /* What an earlier run left goes first: it must never stand beside another model. */
    pontis_error *err = pt_path_remove(session->dir.result_path.text);
    if (!err && !session->index.best) err = pt_path_remove(session->dir.model_path.text);
    if (!err && !session->job)
        err = pt_path_remove(session->dir.run_path.text); /* of a job that these checkpoints outdate */
    if (!err) err = pt_index_commit(&session->index, &session->model, session->run_options.keep_checkpoints);
    return err || session->unsaved.id ? err : pt_sweeper_start(&session->sweeper, &session->index);
}

static void note_rewind(const pt_session *session, uint64_t steps, pt_restart *restart) {
    restart->rewound = true;
    restart->rewound_to = pt_index_latest(&session->index)->position.steps;
    restart->steps_lost = steps == PT_UNKNOWN_STEPS ? steps : steps - PT_MIN(restart->rewound_to, steps);
}

/* The restart of a server with replicas may have been noted before its rows were known to be lost. */
static pontis_error *blame_server(pt_session *session, size_t server, uint64_t steps) {
    pt_restart fresh = {0}, *restarts = session->index.restarts.data;
    snprintf(fresh.process, sizeof fresh.process, "%s", pt_peer_named(PT_PARAMETER_SERVER, server).text);
    size_t end =
        session->job->peers.servers[server].present ? session->index.restarts.size / sizeof fresh : 0;
    while (end && strcmp(restarts[end - 1].process, fresh.process) != 0) end--;
    const bool is_noted = end && !restarts[end - 1].rewound;
    note_rewind(session, steps, is_noted ? &restarts[end - 1] : &fresh);
    return is_noted ? NULL : pt_buffer_append(&session->index.restarts, &fresh, sizeof fresh);
}

pontis_error *pt_chief_note_restarts(pt_session *session, pt_run *run, uint64_t steps, bool rewinds,
                                     bool *changed) {
    size_t holder = 0;
    const bool has_lost_copies =
        rewinds && run->shape.ps_replicas > 1 && pt_job_has_lost_rows(session->job, run, &holder);
    bool is_recorded = has_lost_copies;
    pontis_error *err = NULL;
    *changed = false;
    for (size_t member = 0; !err && member < pt_run_member_count(&run->shape); member++) {
        uint64_t index = 0;
        const pt_job_role role = pt_member_role(&run->shape, member, &index);
        const pt_peer *peer = pt_peers_at(&session->job->peers, role, index);
        const uint64_t before = run->members[member], now = peer->incarnation;
        const bool ends_run =
            role == PT_PARAMETER_SERVER ? run->shape.ps_replicas == 1 : role == PT_WORKER && run->shape.sync;
        if (now <= before || (ends_run && !rewinds)) continue;
        run->members[member] = now;
        *changed = true;
        /* ZooKeeper may still have listed a dead process when the run began. */
        if (!before || (peer->earlier_incarnation == before && peer->earlier_run != run->id)) continue;
        pt_restart restart = {0};
        if (ends_run) note_rewind(session, steps, &restart);
        snprintf(restart.process, sizeof restart.process, "%s", pt_peer_named(role, index).text);
        pt_log(PT_LOG_WARNING, "%s was restarted%s", restart.process,
               restart.rewound ? ", so the job learns again what it had since the last checkpoint" : "");
        err = pt_buffer_append(&session->index.restarts, &restart, sizeof restart);
        is_recorded = true;
    }
    if (!err && has_lost_copies) err = blame_server(session, holder, steps);
    return err || !is_recorded ? err : pt_chief_commit(session);
}

static pontis_error *follow_restarts(pt_chief *chief) {
    pt_session *session = chief->session;
    bool changed = false;
    if (!session->job) return NULL;
    pt_run *run = &session->job->run;
    pontis_error *err = pt_chief_note_restarts(session, run, chief->last_step, false, &changed);
    return err || !changed ? err : pt_job_publish(session->job, run);
}

uint64_t pt_chief_checkpoint_id(const pt_session *session) {
    return pt_subkey((uint64_t)pt_wall_micros(), session->job ? session->job->peers.incarnation : 0) | 1;
}

static pontis_error *name_checkpoint(pt_session *session, pt_score_state state, pt_checkpoint *out) {
    *out = (pt_checkpoint){.id = pt_chief_checkpoint_id(session),
                           .position = session->position,
                           .graph_key = pt_graph_key(pt_graph_id_of(session->graph)),
                           .state = state,
                           .part_count = 1};
    return pt_folder_make(session->index.folder.text);
}

/* Writes a checkpoint's file and lists it in the index, which is then to be committed. */
static pontis_error *write_checkpoint(pt_session *session, pt_row_source rows, pt_score_state state) {
    const pt_table_store_plan plan =
        pt_weights_store_plan(&session->model.weights, &session->settings.optimizer);
    pt_checkpoint checkpoint;
    pontis_error *err = name_checkpoint(session, state, &checkpoint);
    if (!err)
        err = pt_checkpoint_write_rows(session->index.folder.text, &checkpoint, 0, &plan, rows,
                                       checkpoint.parts);
    return err ? err : pt_buffer_append(&session->index.checkpoints, &checkpoint, sizeof checkpoint);
}

/* Parameter servers only begin to write it, and list_when_saved() does the rest. */
static pontis_error *begin_checkpoint(pt_chief *chief, pt_score_state state) {
    pt_session *session = chief->session;
    pt_checkpoint checkpoint;
    pontis_error *err = pt_session_catch_up(session);
    if (!err) err = pt_variables_save(session->context.variables);
    if (!err)
        err = session->job ? name_checkpoint(session, state, &checkpoint)
                           : write_checkpoint(session, pt_table_store_rows(session->store), state);
    if (!err && session->job)
        err = pt_remote_snapshot(session->ps_client, session->index.folder.text, &checkpoint);
    if (err) return err;
    if (session->job) session->unsaved = checkpoint;
    chief->checkpointed_step = session->position.steps;
    chief->checkpointed_at = pt_now();
    chief->asked_at = 0;
    return NULL;
}

static pontis_error *list_when_saved(pt_chief *chief, bool waits) {
    pt_session *session = chief->session;
    if (!waits && pt_now() - chief->asked_at < SECONDS_BETWEEN_QUESTIONS) return NULL;
    while (session->unsaved.id) {
        pt_save_state state = PT_BEING_SAVED;
        chief->asked_at = pt_now();
        pontis_error *err = pt_remote_save(session->ps_client, &session->unsaved, &state);
        if (!err && state == PT_SAVED) {
            err = pt_buffer_append(&session->index.checkpoints, &session->unsaved, sizeof session->unsaved);
            session->unsaved.id = 0;
        }
        if (!err && state == PT_SAVE_LOST) err = begin_checkpoint(chief, session->unsaved.state);
        if (!err && state == PT_BEING_SAVED && waits) err = pt_job_pause(session->job);
        if (err || (state == PT_BEING_SAVED && !waits)) return err;
    }
    return NULL;
}

static pontis_error *commit_when_saved(pt_chief *chief, bool waits) {
    if (!chief->session->unsaved.id) return NULL;
    pontis_error *err = list_when_saved(chief, waits);
    return err || chief->session->unsaved.id ? err : pt_chief_commit(chief->session);
}

pontis_error *pt_chief_write_first_checkpoint(pt_session *session, pt_row_source rows) {
    pontis_error *err = write_checkpoint(session, rows, PT_NEEDS_NO_SCORE);
    return err ? err : pt_chief_commit(session);
}

/* Scores on a few hundred nodes often tie. Without validation nodes, the latest is the best. */
static bool is_better(const pt_session *session, pt_validation valid) {
    const pt_checkpoint *best = pt_index_best(&session->index);
    if (!best || !best->validation.examples) return true;
    if (valid.score == best->validation.score) return valid.loss < best->validation.loss;
    return (valid.score < best->validation.score) ==
           pt_metric_prefers_less(&session->model.objective.metrics.items[0]);
}

bool pt_chief_has_waited_enough(const pt_session *session, pt_position scored) {
    const pt_checkpoint *best = pt_index_best(&session->index);
    return session->run_options.patience && best && best->validation.examples &&
           pt_session_epoch_of(session, scored) >=
               pt_session_epoch_of(session, best->position) + session->run_options.patience;
}

static pontis_error *note_validation(pt_session *session, pt_position position, pt_validation valid) {
    const pt_objective *objective = &session->model.objective;
    const uint64_t epoch = pt_session_epoch_of(session, position),
                   epochs =
                       pt_session_epoch_of(session, (pt_position){.batches = session->training.end_batch});
    if (!is_better(session, valid) && pt_chief_has_waited_enough(session, position) &&
        position.batches < session->training.end_batch && !session->out_of_patience) {
        pt_log(PT_LOG_INFO, "stopping early: the best model is %" PRIu64 " epochs old (--patience)",
               session->run_options.patience);
        session->out_of_patience = true;
    }
    pt_train_log_print_epoch(&session->log, epoch, epochs, position.batches >= session->training.end_batch,
                             valid);
    if (!valid.examples && !session->index.best && !session->model.is_overtaken &&
        (objective->label_kind || session->run_options.patience))
        pt_log(PT_LOG_WARNING, "%s in the valid split, so the last epoch's model is kept",
               session->model.task->labels_seeds ? "no labelled node is" : "nothing is");
    return pt_train_log_write_validation(&session->log, position.steps, valid);
}

/* Commits a checkpoint's score, and if it is the best, its model too. */
static pontis_error *accept_score(pt_session *session, pt_checkpoint *checkpoint, pt_validation valid) {
    const bool is_best = is_better(session, valid);
    checkpoint->state = PT_SCORED;
    checkpoint->validation = valid;
    if (is_best) session->index.best = checkpoint->id;
    pontis_error *err = pt_chief_commit(session);
    return err || !is_best ? err : pt_write_model(session, pt_index_best(&session->index));
}

static pt_checkpoint *first_awaited(const pt_checkpoint_index *index, size_t *count) {
    pt_checkpoint *first = NULL;
    *count = 0;
    for (size_t i = 0; i < pt_index_count(index); i++)
        if (pt_checkpoint_at(index, i)->state == PT_AWAITS_SCORE && !(*count)++)
            first = pt_checkpoint_at(index, i);
    return first;
}

/* An evaluator that the job only admits, and does not wait for, counts once it has shown up. */
static bool expects_evaluator(const pt_session *session) {
    return session->job && session->shape.evaluator &&
           (session->place.evaluator || session->job->peers.evaluator.incarnation);
}

static bool has_evaluator(pt_session *session) {
    return expects_evaluator(session) &&
           pt_peer_absence(&session->job->peers.evaluator) <= session->place.peer_timeout;
}

/* Takes in the evaluator's scores, in order, waiting while more than `most_left` are missing. Without an
 * evaluator, the chief does its work. */
static pontis_error *settle_scores(pt_chief *chief, size_t most_left) {
    pt_session *session = chief->session;
    pontis_error *err = NULL;
    size_t left = 0;
    double since = pt_now();
    for (pt_checkpoint *checkpoint = NULL; !err && (checkpoint = first_awaited(&session->index, &left));) {
        pt_validation valid = {0};
        bool found = !has_evaluator(session) || pt_now() - since > session->place.step_timeout;
        err = found ? pt_validate(session, checkpoint, &valid)
                    : pt_score_file_read(&session->index, checkpoint, &valid, &found);
        if (err || (!found && left <= most_left)) break;
        if (!found) {
            err = pt_check_stop();
            if (!err) err = pt_job_pause(session->job);
            if (!err) err = follow_restarts(chief); /* a restarted evaluator waits to be let in */
            continue;
        }
        err = note_validation(session, checkpoint->position, valid);
        if (!err) err = accept_score(session, checkpoint, valid);
        since = pt_now();
    }
    return err;
}

/* Where the variables stand still, scoring comes first, and a model that is no better need not be written. */
static pontis_error *validate_in_place(pt_chief *chief, bool checkpoint_due) {
    pt_session *session = chief->session;
    pt_validation valid = {0};
    pontis_error *err = pt_session_catch_up(session);
    if (!err) err = pt_validate(session, NULL, &valid);
    if (!err) err = note_validation(session, session->position, valid);
    if (!err) chief->validated_epoch = pt_epochs_before(session->epochs, session->position.batches);
    if (err || (!checkpoint_due && !session->out_of_patience && !is_better(session, valid))) return err;
    err = begin_checkpoint(chief, PT_NEEDS_NO_SCORE);
    if (!err) err = list_when_saved(chief, true);
    return err ? err : accept_score(session, pt_index_latest(&session->index), valid);
}

static pontis_error *take_checkpoint(pt_chief *chief, bool to_be_scored, bool waits) {
    pt_session *session = chief->session;
    const pt_score_state state =
        to_be_scored || expects_evaluator(session) ? PT_AWAITS_SCORE : PT_NEEDS_NO_SCORE;
    pontis_error *err = begin_checkpoint(chief, state);
    if (!err && to_be_scored)
        chief->validated_epoch = pt_epochs_before(session->epochs, session->position.batches);
    if (err) return err;
    return session->job ? commit_when_saved(chief, waits) : pt_chief_commit(session);
}

static bool is_validation_due(const pt_chief *chief) {
    const pt_session *session = chief->session;
    const pt_position at = session->position;
    const pt_checkpoint *latest = pt_index_latest(&session->index);
    if (at.batches < session->pause_batch)
        return pt_epochs_before(session->epochs, at.batches) > chief->validated_epoch;
    /* A run that was stopped in its final report has been here before. */
    return !latest || latest->state == PT_NEEDS_NO_SCORE || latest->position.steps != at.steps ||
           latest->position.batches != at.batches;
}

pontis_error *pt_chief_checkpoint(pt_chief *chief) {
    pontis_error *err = commit_when_saved(chief, true);
    return err || chief->session->position.steps == chief->checkpointed_step
               ? err
               : take_checkpoint(chief, is_validation_due(chief), true);
}

bool pt_chief_has_last_chance(pt_chief *chief) {
    const size_t before = chief->stopping;
    chief->stopping = chief->session->job ? pt_job_count_stopping(chief->session->job) : 0;
    return chief->stopping > before;
}

pontis_error *pt_chief_begin(pt_chief *chief, pt_session *session) {
    const pt_position at = session->position;
    *chief = (pt_chief){.session = session,
                        .validated_epoch = pt_epochs_before(session->epochs, at.batches),
                        .checkpointed_step = at.steps,
                        .last_step = at.steps,
                        .checkpointed_at = pt_now()};
    for (size_t i = 0; at.batches < session->training.end_batch && i < pt_index_count(&session->index); i++) {
        const pt_checkpoint *checkpoint = pt_checkpoint_at(&session->index, i);
        session->out_of_patience |=
            checkpoint->state == PT_SCORED && pt_chief_has_waited_enough(session, checkpoint->position);
    }
    pontis_error *err = settle_scores(chief, MAX_AWAITED_SCORES);
    return err || !session->out_of_patience ? err : settle_scores(chief, 0);
}

pontis_error *pt_chief_after_step(pt_chief *chief) {
    pt_session *session = chief->session;
    const pt_run_options *run_options = &session->run_options;
    const pt_position at = session->position;
    pontis_error *err = follow_restarts(chief);
    if (err) return err;
    chief->last_step = at.steps;

    const bool at_end = at.batches >= session->pause_batch, is_last_chance = pt_chief_has_last_chance(chief);
    /* Only a checkpoint that is due by the clock or the steps can be put off until the last one is written.
     */
    err = commit_when_saved(chief, at_end || is_last_chance || is_validation_due(chief));
    if (err) return err;
    const bool validation_due = is_validation_due(chief);
    const bool enough_steps =
        run_options->checkpoint_steps &&
        at.steps / run_options->checkpoint_steps > chief->checkpointed_step / run_options->checkpoint_steps;
    const bool checkpoint_due =
        (at_end && validation_due) || enough_steps ||
        (at.steps != chief->checkpointed_step &&
         (is_last_chance || pt_now() - chief->checkpointed_at >= run_options->checkpoint_secs));
    if (validation_due && !is_last_chance && pt_session_in_lockstep(session) && !expects_evaluator(session))
        err = validate_in_place(chief, checkpoint_due);
    else if (validation_due || (checkpoint_due && !session->unsaved.id))
        err = take_checkpoint(chief, validation_due, at_end || is_last_chance);
    if (!err) err = settle_scores(chief, at_end ? 0 : MAX_AWAITED_SCORES);
    if (!err && session->out_of_patience) err = commit_when_saved(chief, true);
    return err || !session->out_of_patience ? err : settle_scores(chief, 0);
}
