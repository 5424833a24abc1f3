#include "trainer/ps/ps_state.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/text.h"

#define LEASED_STEPS_PER_WORKER 8

pontis_error *pt_ps_state_load(const char *model_dir, const pt_run *run, uint64_t server, pt_ps_state **out) {
    const pt_run_shape *shape = &run->shape;
    pt_ps_state *ps_state = *out = calloc(1, sizeof *ps_state);
    if (!ps_state) return pt_out_of_memory();
    *ps_state =
        (pt_ps_state){run->id, server, *shape, .workers = calloc(shape->worker_num, sizeof(pt_worker_slot))};
    pt_checkpoint_index *index = &ps_state->index;
    pontis_error *err = ps_state->workers ? pt_index_init(index, model_dir) : pt_out_of_memory();
    if (!err) err = pt_index_read(index);
    if (err) return err;
    const pt_checkpoint *latest = pt_index_latest(index);
    if (!latest || index->optimizer != shape->optimizer.kind)
        return PT_ERROR(PT_EDATA, "%s has no checkpoint for this run", index->folder);
    pt_table_store_plan plan = pt_index_store_plan(index);
    plan.optimizer = shape->optimizer;
    const uint64_t in_flight = LEASED_STEPS_PER_WORKER * shape->worker_num * shape->accumulate_steps;
    ps_state->step = latest->position.steps;
    ps_state->batch_leases =
        (pt_batch_leases){latest->position.batches, run->end_batch, PT_MAX(run->batches_per_epoch, in_flight),
                          .steps = ps_state->step};
    err = pt_checkpoint_load(index->folder, latest, &plan, server, shape->ps_num, &ps_state->store);
    if (!err)
        pt_log(PT_LOG_INFO, "ps %" PRIu64 " of %" PRIu64 " has its slices as of step %" PRIu64, server,
               shape->ps_num, ps_state->step);
    return err;
}

void pt_ps_state_free(pt_ps_state *ps_state) {
    if (!ps_state) return;
    for (size_t t = 0; ps_state->store && t < ps_state->store->plan.table_count; t++)
        pt_log(PT_LOG_INFO, "held %s rows of %s", pt_count_text(ps_state->store->rows[t].count).text,
               ps_state->store->plan.tables[t].name);
    for (size_t w = 0; ps_state->workers && w < ps_state->shape.worker_num; w++) {
        pt_buffer_free(&ps_state->workers[w].batches);
        pt_updates_free(&ps_state->workers[w].updates);
    }
    free(ps_state->workers);
    pt_buffer_free(&ps_state->batch_leases.leases);
    pt_table_store_free(ps_state->store);
    pt_index_free(&ps_state->index);
    free(ps_state);
}

void pt_ps_state_meet(pt_ps_state *ps_state, uint32_t worker, uint64_t incarnation) {
    pt_worker_slot *slot = &ps_state->workers[worker];
    if (incarnation <= slot->incarnation) return;
    slot->incarnation = incarnation;
    slot->sequence = 0;
    pt_batch_leases_take_back(&ps_state->batch_leases, worker);
}

/* In a synchronous run a call is for one step, and waits until the server has got there. */
static pontis_error *check_step(const pt_ps_state *ps_state, const Pontis__Ps__Request *request,
                                Pontis__Ps__Reply *reply) {
    reply->not_yet = ps_state->shape.sync && request->step > ps_state->step;
    if (!ps_state->shape.sync || request->step >= ps_state->step) return NULL;
    return PT_ERROR(PT_EINVAL, "the call is for step %" PRIu64 ", and the server is at %" PRIu64,
                    request->step, ps_state->step);
}

static pontis_error *check_keys(const pt_ps_state *ps_state, const Pontis__Ps__Rows *rows) {
    if (rows->table >= ps_state->store->plan.table_count)
        return PT_ERROR(PT_EINVAL, "there is no table %u", rows->table);
    for (size_t i = 0; i < rows->n_keys; i++)
        if (pt_slice_of(rows->keys[i]) % ps_state->shape.ps_num != ps_state->server)
            return PT_ERROR(PT_EINVAL, "the key %" PRIu64 " belongs to another server", rows->keys[i]);
    return NULL;
}

size_t pt_ps_state_pull_bytes(const pt_ps_state *ps_state, const Pontis__Ps__Request *request) {
    const pt_table_store_plan *plan = &ps_state->store->plan;
    size_t bytes = 0;
    for (size_t r = 0; r < request->n_rows; r++) {
        const Pontis__Ps__Rows *asked = request->rows[r];
        if (asked->table < plan->table_count)
            bytes += asked->n_keys * (plan->tables[asked->table].width * sizeof(float) + sizeof(uint64_t));
    }
    return bytes;
}

pontis_error *pt_ps_state_pull(pt_ps_state *ps_state, const Pontis__Ps__Request *request, pt_arena *memory,
                               Pontis__Ps__Reply *reply) {
    pontis_error *err = check_step(ps_state, request, reply);
    if (err || reply->not_yet) return err;
    Pontis__Ps__Rows *answers = pt_arena_alloc(memory, request->n_rows, sizeof *answers);
    reply->rows = pt_arena_alloc(memory, request->n_rows, sizeof(Pontis__Ps__Rows *));
    if (!answers || !reply->rows) return pt_out_of_memory();
    for (size_t r = 0; r < request->n_rows; r++) {
        const Pontis__Ps__Rows *asked = request->rows[r];
        Pontis__Ps__Rows *answer = reply->rows[reply->n_rows++] = &answers[r];
        err = check_keys(ps_state, asked);
        if (err) return err;
        pontis__ps__rows__init(answer);
        answer->n_stamps = asked->n_keys;
        answer->n_values = asked->n_keys * ps_state->store->plan.tables[asked->table].width;
        answer->values = pt_arena_alloc(memory, answer->n_values, sizeof(float));
        answer->stamps = pt_arena_alloc(memory, answer->n_stamps, sizeof(uint64_t));
        if (!answer->values || !answer->stamps) return pt_out_of_memory();
        pt_table_store_read(ps_state->store, &(pt_row_read){asked->table, asked->n_keys, asked->keys,
                                                            answer->values, answer->stamps});
    }
    return NULL;
}

static pontis_error *read_updates(const pt_ps_state *ps_state, const Pontis__Ps__Request *request,
                                  pt_row_update *updates) {
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < request->n_rows; r++) {
        const Pontis__Ps__Rows *rows = request->rows[r];
        updates[r] = (pt_row_update){
            rows->table, (pt_update_kind)rows->kind, rows->stamp, rows->n_keys, rows->keys, rows->values};
        err = check_keys(ps_state, rows);
        if (!err) err = pt_object_store_check(&ps_state->store->plan, &updates[r]);
        if (!err && rows->n_values != rows->n_keys * ps_state->store->plan.tables[rows->table].width)
            err = PT_ERROR(PT_EINVAL, "%zu values do not make a row for each of %zu keys", rows->n_values,
                           rows->n_keys);
    }
    return err;
}

/* In the workers' order, not that of arrival, so that a run gives the same sums every time. */
static pontis_error *end_step_if_all_pushed(pt_ps_state *ps_state) {
    pt_worker_slot *slots = ps_state->workers, *end = slots + ps_state->shape.worker_num;
    for (const pt_worker_slot *slot = slots; slot < end; slot++)
        if (!slot->has_pushed) return NULL;
    uint64_t examples = 0;
    pontis_error *err = NULL;
    for (pt_worker_slot *slot = slots; !err && slot < end; slot++) {
        err = pt_table_store_update(ps_state->store,
                                    pt_updates_list(&slot->updates, ps_state->store->plan.tables),
                                    slot->updates.count);
        examples += slot->examples;
        slot->has_pushed = false;
    }
    ps_state->step++;
    return err ? err : pt_table_store_end_step(ps_state->store, examples);
}

pontis_error *pt_ps_state_push(pt_ps_state *ps_state, const Pontis__Ps__Request *request, pt_arena *memory,
                               Pontis__Ps__Reply *reply) {
    pt_row_update *updates = pt_arena_alloc(memory, request->n_rows, sizeof *updates);
    pontis_error *err = updates ? check_step(ps_state, request, reply) : pt_out_of_memory();
    if (!err) err = read_updates(ps_state, request, updates);
    if (err || reply->not_yet) return err;
    if (!ps_state->shape.sync) {
        err = pt_table_store_update(ps_state->store, updates, request->n_rows);
        return err ? err : pt_table_store_end_step(ps_state->store, request->examples);
    }
    pt_worker_slot *slot = &ps_state->workers[request->worker];
    if (slot->has_pushed)
        return PT_ERROR(PT_EINVAL, "this worker has already pushed for step %" PRIu64, ps_state->step);
    pt_updates_clear(&slot->updates);
    for (size_t r = 0; !err && r < request->n_rows; r++)
        err =
            pt_updates_add(&slot->updates, &updates[r], ps_state->store->plan.tables[updates[r].table].width);
    slot->has_pushed = !err;
    slot->examples = request->examples;
    return err ? err : end_step_if_all_pushed(ps_state);
}

pontis_error *pt_ps_state_lease(pt_ps_state *ps_state, const Pontis__Ps__Request *request, pt_arena *memory,
                                Pontis__Ps__Reply *reply) {
    (void)memory; /* the batches must outlast the call, in case it is repeated */
    if (ps_state->server || ps_state->shape.sync)
        return PT_ERROR(PT_EINVAL, "only server 0 of an asynchronous run leases batches");
    pt_buffer *batches = &ps_state->workers[request->worker].batches;
    batches->size = 0;
    pt_batch_leases_finish(&ps_state->batch_leases, request->finished, request->n_finished);
    pontis_error *err =
        pt_batch_leases_lease(&ps_state->batch_leases, request->worker, request->wanted, batches);
    const pt_position position = pt_batch_leases_position(&ps_state->batch_leases);
    reply->n_batches = batches->size / sizeof(uint64_t);
    reply->batches = batches->data;
    reply->steps = position.steps;
    reply->batches_done = position.batches;
    reply->batches_reassigned = ps_state->batch_leases.reassigned;
    return err;
}

pontis_error *pt_ps_state_save(pt_ps_state *ps_state, const Pontis__Ps__Request *request, pt_arena *memory,
                               Pontis__Ps__Reply *reply) {
    (void)memory;
    pontis_error *err =
        request->worker ? PT_ERROR(PT_EINVAL, "only the chief saves") : check_step(ps_state, request, reply);
    if (err || reply->not_yet) return err;
    const pt_checkpoint checkpoint = {.id = request->checkpoint, .position.steps = request->step};
    pt_part_seal seal = {0};
    err = pt_checkpoint_write_part(ps_state->index.folder, &checkpoint, ps_state->server, ps_state->store,
                                   &seal);
    reply->part_bytes = seal.bytes;
    reply->part_checksum = seal.checksum;
    return err;
}
