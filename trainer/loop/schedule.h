/* Which batches this worker learns from, and in which steps. In lockstep that is arithmetic: a step is the
 * next workers x accumulate_steps numbers, and a worker takes those that equal its own modulo the workers.
 * Otherwise they are leased from the servers of group 0. Either way a worker that hosts a shard gets that
 * shard's batches, if --seed_shards gives it any. */
#pragma once

#include "trainer/loop/session.h"

/* Set `session` and leave the rest zero. */
typedef struct {
    pt_session *session;
    pt_batches *loader;
    pt_buffer queue;   /* of numbers that are this worker's and not yet finished, in order */
    size_t requested;  /* of those, how many the loader has been asked for, */
    size_t taken;      /* and has delivered for the step under way */
    size_t singles;    /* how many of those are to take a step each */
    bool repeats_step; /* the batches that were taken are at the end of the queue again */
    uint64_t next;     /* in lockstep, this worker's first that is not in the queue */
} pt_schedule;

pontis_error *pt_schedule_open(pt_schedule *schedule);
/* How many batches this worker has for the next step. In lockstep a step with none must still be taken. */
size_t pt_schedule_step_size(const pt_schedule *schedule);
pontis_error *pt_schedule_take(pt_schedule *schedule, const pt_batch **out);
/* Pushes what the step's batches have taught. */
pontis_error *pt_schedule_push(pt_schedule *schedule, uint64_t examples);
/* Ends a step, or when leasing perhaps only asks again, and brings the session's position up to date. */
pontis_error *pt_schedule_advance(pt_schedule *schedule);
void pt_schedule_close(pt_schedule *schedule);
