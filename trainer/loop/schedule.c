#include "trainer/loop/schedule.h"

#include "client/core/graph.h"
#include "trainer/ps/remote.h"

static size_t queued(const pt_schedule *schedule) {
    return schedule->queue.size / sizeof(uint64_t);
}

static void feed_loader(pt_schedule *schedule) {
    const uint64_t *numbers = schedule->queue.data;
    while (schedule->requested < queued(schedule) &&
           pt_batches_request(schedule->loader, numbers[schedule->requested]))
        schedule->requested++;
}

/* Those whose seeds are in the shard that this worker hosts, or else all. */
static pt_batch_preference preferred_batches(const pt_session *session) {
    const pt_shard *hosted = session->graph->hosted;
    if (!hosted || hosted->count != session->settings.seed_shards) return (pt_batch_preference){0};
    return (pt_batch_preference){.shard = hosted->index, .shards = hosted->count};
}

/* Drops the batches that were taken, and gets enough for the next step and those made ahead. */
static pontis_error *refill(pt_schedule *schedule) {
    pt_session *session = schedule->session;
    const size_t dropped = schedule->taken, finished = schedule->repeats_step ? 0 : dropped,
                 left = queued(schedule) - dropped;
    const size_t wanted = session->shape.accumulate_steps + session->model.batches.prefetch - left;
    pontis_error *err = NULL;
    if (pt_session_in_lockstep(session)) {
        for (size_t i = 0; !err && i < wanted && schedule->next < session->pause_batch;
             i++, schedule->next += session->shape.worker_num)
            err = pt_buffer_append(&schedule->queue, &schedule->next, sizeof schedule->next);
    } else {
        pt_lease_reply news = {0};
        err = pt_remote_lease(session->ps_client, schedule->queue.data, finished, wanted,
                              preferred_batches(session), &schedule->queue, &news);
        if (err) return err;
        session->position = news.position;
        session->batches_reassigned = PT_MAX(session->batches_reassigned, news.reassigned);
    }
    schedule->queue.size -= dropped * sizeof(uint64_t);
    if (dropped)
        memmove(schedule->queue.data, (uint64_t *)schedule->queue.data + dropped, schedule->queue.size);
    schedule->requested -= dropped;
    schedule->singles -= PT_MIN(schedule->singles, dropped);
    schedule->taken = 0;
    schedule->repeats_step = false;
    if (!err) feed_loader(schedule);
    return err;
}

pontis_error *pt_schedule_open(pt_schedule *schedule) {
    const pt_session *session = schedule->session;
    const uint64_t first = session->position.batches, workers = session->shape.worker_num;
    schedule->next = first + (session->place.task_index + workers - first % workers) % workers;
    pontis_error *err = pt_model_batches(&session->model, PONTIS_SPLIT_TRAIN, &schedule->loader);
    if (!err) pt_batches_set_epochs(schedule->loader, session->epochs);
    return err ? err : refill(schedule);
}

size_t pt_schedule_step_size(const pt_schedule *schedule) {
    return PT_MIN(queued(schedule), schedule->singles ? 1 : schedule->session->shape.accumulate_steps);
}

pontis_error *pt_schedule_take(pt_schedule *schedule, const pt_batch **out) {
    pontis_error *err = pt_batches_next(schedule->loader, out);
    schedule->taken++;
    if (!err) feed_loader(schedule);
    return err;
}

/* The servers cannot learn a part of a push. So if another worker has taught them some of its batches, this
 * one sends them again one by one. */
pontis_error *pt_schedule_push(pt_schedule *schedule, uint64_t examples) {
    pt_variables *variables = schedule->session->context.variables;
    variables->batches = schedule->queue.data;
    variables->batch_count = pt_session_in_lockstep(schedule->session) ? 0 : schedule->taken;
    pontis_error *err = pt_variables_push(variables, examples);
    variables->batch_count = 0;
    schedule->repeats_step = !err && variables->overlaps;
    for (size_t i = 0; !err && schedule->repeats_step && i < schedule->taken; i++) {
        const uint64_t batch = ((const uint64_t *)schedule->queue.data)[i];
        err = pt_buffer_append(&schedule->queue, &batch, sizeof batch);
        schedule->singles = queued(schedule);
    }
    return err;
}

pontis_error *pt_schedule_advance(pt_schedule *schedule) {
    pt_session *session = schedule->session;
    if (pt_session_in_lockstep(session)) {
        session->position.steps++;
        session->position.batches =
            PT_MIN(session->position.batches + pt_batches_per_step(session), session->pause_batch);
    }
    return refill(schedule);
}

void pt_schedule_close(pt_schedule *schedule) {
    pt_batches_close(schedule->loader);
    pt_buffer_free(&schedule->queue);
}
