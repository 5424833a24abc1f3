/* What the chief does between its steps: validation, checkpoints, and keeping account of restarts. A lone
 * process is its own chief. */
#pragma once

#include "trainer/loop/session.h"

typedef struct {
    pt_session *session;
    uint64_t validated_epoch, checkpointed_step;
    uint64_t last_step; /* when it last found no restart */
    double checkpointed_at, asked_at;
    size_t stopping; /* processes that were last seen to be leaving on a signal */
} pt_chief;

/* Also does what a run that was stopped had left undone at its last checkpoint. */
pontis_error *pt_chief_begin(pt_chief *chief, pt_session *session);
/* Does whatever is due at the session's position. At the end of the run or at a pause, that is everything. */
pontis_error *pt_chief_after_step(pt_chief *chief);
/* For a stop: takes a checkpoint, unless the latest is of this step. If a validation is due, the checkpoint
 * awaits it. */
pontis_error *pt_chief_checkpoint(pt_chief *chief);

/* Writes the index as the session has it, and removes what that outdates. */
pontis_error *pt_chief_commit(pt_session *session);
uint64_t pt_chief_checkpoint_id(const pt_session *session);

/* Whether a model that is no better than the best, at this position, ends the run by --patience. */
bool pt_chief_has_waited_enough(const pt_session *session, pt_position scored);

/* For before a run with parameter servers: the model's first rows as a checkpoint. */
pontis_error *pt_chief_write_first_checkpoint(pt_session *session, pt_row_source rows);
/* Compares the run's members with the processes that are there now, and updates them. Each that was replaced
 * is written to the index. `steps` is how far the run had got, or PT_UNKNOWN_STEPS. With `rewinds` the job is
 * going back to its last checkpoint. Without it, the restarts that will make it do so are left for then. */
pontis_error *pt_chief_note_restarts(pt_session *session, pt_run *run, uint64_t steps, bool rewinds,
                                     bool *changed);
/* True once for each process that is leaving on a signal, and without which the run will go back to its last
 * checkpoint. */
bool pt_chief_has_last_chance(pt_chief *chief);
