#include "trainer/ps/ps_state.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/text.h"

#define LEASED_STEPS_PER_WORKER 8

pontis_error *pt_holding_load(const char *model_dir, const pt_run *run, uint64_t server, pt_holding **out) {
    const pt_run_shape *shape = &run->shape;
    pt_holding *holding = *out = calloc(1, sizeof *holding);
    if (!holding) return pt_out_of_memory();
    *holding =
        (pt_holding){run->id, server, *shape, .workers = calloc(shape->worker_num, sizeof(pt_worker_slot))};
    pt_checkpoint_index *index = &holding->index;
    pontis_error *err = holding->workers ? pt_index_init(index, model_dir) : pt_out_of_memory();
    if (!err) err = pt_index_read(index);
    if (err) return err;
    const pt_checkpoint *latest = pt_index_latest(index);
    if (!latest || index->optimizer != shape->optimizer.kind)
        return PT_ERROR(PT_EDATA, "%s has no checkpoint for this run", index->folder);
    pt_store_plan plan = pt_index_store_plan(index);
    plan.optimizer = shape->optimizer;
    const uint64_t in_flight = LEASED_STEPS_PER_WORKER * shape->worker_num * shape->accumulate_steps;
    holding->step = latest->position.steps;
    holding->ledger = (pt_ledger){latest->position.batches, run->end_batch,
                                  PT_MAX(run->batches_per_epoch, in_flight), .steps = holding->step};
    err = pt_checkpoint_load(index->folder, latest, &plan, server, shape->ps_num, &holding->store);
    if (!err)
        pt_log(PT_LOG_INFO, "ps %" PRIu64 " of %" PRIu64 " has its slices as of step %" PRIu64, server,
               shape->ps_num, holding->step);
    return err;
}

void pt_holding_free(pt_holding *holding) {
    if (!holding) return;
    for (size_t t = 0; holding->store && t < holding->store->plan.table_count; t++)
        pt_log(PT_LOG_INFO, "held %s rows of %s", pt_count_text(holding->store->rows[t].count).text,
               holding->store->plan.tables[t].name);
    for (size_t w = 0; holding->workers && w < holding->shape.worker_num; w++) {
        pt_buffer_free(&holding->workers[w].batches);
        pt_updates_free(&holding->workers[w].updates);
    }
    free(holding->workers);
    pt_buffer_free(&holding->ledger.leases);
    pt_store_free(holding->store);
    pt_index_free(&holding->index);
    free(holding);
}

void pt_holding_meet(pt_holding *holding, uint32_t worker, uint64_t incarnation) {
    pt_worker_slot *slot = &holding->workers[worker];
    if (incarnation <= slot->incarnation) return;
    slot->incarnation = incarnation;
    slot->sequence = 0;
    pt_ledger_take_back(&holding->ledger, worker);
}

/* In a synchronous run a call is for one step, and waits until the server has got there. */
static pontis_error *check_step(const pt_holding *holding, const Pontis__Ps__Request *request,
                                Pontis__Ps__Reply *reply) {
    reply->not_yet = holding->shape.sync && request->step > holding->step;
    if (!holding->shape.sync || request->step >= holding->step) return NULL;
    return PT_ERROR(PT_EINVAL, "the call is for step %" PRIu64 ", and the server is at %" PRIu64,
                    request->step, holding->step);
}

static pontis_error *check_keys(const pt_holding *holding, const Pontis__Ps__Rows *rows) {
    if (rows->table >= holding->store->plan.table_count)
        return PT_ERROR(PT_EINVAL, "there is no table %u", rows->table);
    for (size_t i = 0; i < rows->n_keys; i++)
        if (pt_slice_of(rows->keys[i]) % holding->shape.ps_num != holding->server)
            return PT_ERROR(PT_EINVAL, "the key %" PRIu64 " belongs to another server", rows->keys[i]);
    return NULL;
}

size_t pt_holding_pull_bytes(const pt_holding *holding, const Pontis__Ps__Request *request) {
    const pt_store_plan *plan = &holding->store->plan;
    size_t bytes = 0;
    for (size_t r = 0; r < request->n_rows; r++) {
        const Pontis__Ps__Rows *asked = request->rows[r];
        if (asked->table < plan->table_count)
            bytes += asked->n_keys * (plan->tables[asked->table].width * sizeof(float) + sizeof(uint64_t));
    }
    return bytes;
}

pontis_error *pt_holding_pull(pt_holding *holding, const Pontis__Ps__Request *request, pt_arena *memory,
                              Pontis__Ps__Reply *reply) {
    pontis_error *err = check_step(holding, request, reply);
    if (err || reply->not_yet) return err;
    Pontis__Ps__Rows *answers = pt_arena_alloc(memory, request->n_rows, sizeof *answers);
    reply->rows = pt_arena_alloc(memory, request->n_rows, sizeof(Pontis__Ps__Rows *));
    if (!answers || !reply->rows) return pt_out_of_memory();
    for (size_t r = 0; r < request->n_rows; r++) {
        const Pontis__Ps__Rows *asked = request->rows[r];
        Pontis__Ps__Rows *answer = reply->rows[reply->n_rows++] = &answers[r];
        err = check_keys(holding, asked);
        if (err) return err;
        pontis__ps__rows__init(answer);
        answer->n_stamps = asked->n_keys;
        answer->n_values = asked->n_keys * holding->store->plan.tables[asked->table].width;
        answer->values = pt_arena_alloc(memory, answer->n_values, sizeof(float));
        answer->stamps = pt_arena_alloc(memory, answer->n_stamps, sizeof(uint64_t));
        if (!answer->values || !answer->stamps) return pt_out_of_memory();
        pt_store_read(holding->store, &(pt_row_read){asked->table, asked->n_keys, asked->keys, answer->values,
                                                     answer->stamps});
    }
    return NULL;
}

static pontis_error *read_updates(const pt_holding *holding, const Pontis__Ps__Request *request,
                                  pt_row_update *updates) {
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < request->n_rows; r++) {
        const Pontis__Ps__Rows *rows = request->rows[r];
        updates[r] = (pt_row_update){
            rows->table, (pt_update_kind)rows->kind, rows->stamp, rows->n_keys, rows->keys, rows->values};
        err = check_keys(holding, rows);
        if (!err) err = pt_store_check(&holding->store->plan, &updates[r]);
        if (!err && rows->n_values != rows->n_keys * holding->store->plan.tables[rows->table].width)
            err = PT_ERROR(PT_EINVAL, "%zu values do not make a row for each of %zu keys", rows->n_values,
                           rows->n_keys);
    }
    return err;
}

/* In the workers' order, not that of arrival, so that a run gives the same sums every time. */
static pontis_error *end_step_if_all_pushed(pt_holding *holding) {
    pt_worker_slot *slots = holding->workers, *end = slots + holding->shape.worker_num;
    for (const pt_worker_slot *slot = slots; slot < end; slot++)
        if (!slot->has_pushed) return NULL;
    uint64_t examples = 0;
    pontis_error *err = NULL;
    for (pt_worker_slot *slot = slots; !err && slot < end; slot++) {
        err = pt_store_update(holding->store, pt_updates_list(&slot->updates, holding->store->plan.tables),
                              slot->updates.count);
        examples += slot->examples;
        slot->has_pushed = false;
    }
    holding->step++;
    return err ? err : pt_store_end_step(holding->store, examples);
}

pontis_error *pt_holding_push(pt_holding *holding, const Pontis__Ps__Request *request, pt_arena *memory,
                              Pontis__Ps__Reply *reply) {
    pt_row_update *updates = pt_arena_alloc(memory, request->n_rows, sizeof *updates);
    pontis_error *err = updates ? check_step(holding, request, reply) : pt_out_of_memory();
    if (!err) err = read_updates(holding, request, updates);
    if (err || reply->not_yet) return err;
    if (!holding->shape.sync) {
        err = pt_store_update(holding->store, updates, request->n_rows);
        return err ? err : pt_store_end_step(holding->store, request->examples);
    }
    pt_worker_slot *slot = &holding->workers[request->worker];
    if (slot->has_pushed)
        return PT_ERROR(PT_EINVAL, "this worker has already pushed for step %" PRIu64, holding->step);
    pt_updates_clear(&slot->updates);
    for (size_t r = 0; !err && r < request->n_rows; r++)
        err =
            pt_updates_add(&slot->updates, &updates[r], holding->store->plan.tables[updates[r].table].width);
    slot->has_pushed = !err;
    slot->examples = request->examples;
    return err ? err : end_step_if_all_pushed(holding);
}

pontis_error *pt_holding_lease(pt_holding *holding, const Pontis__Ps__Request *request, pt_arena *memory,
                               Pontis__Ps__Reply *reply) {
    (void)memory; /* the batches must outlast the call, in case it is repeated */
    if (holding->server || holding->shape.sync)
        return PT_ERROR(PT_EINVAL, "only server 0 of an asynchronous run leases batches");
    pt_buffer *batches = &holding->workers[request->worker].batches;
    batches->size = 0;
    pt_ledger_finish(&holding->ledger, request->finished, request->n_finished);
    pontis_error *err = pt_ledger_lease(&holding->ledger, request->worker, request->wanted, batches);
    const pt_position position = pt_ledger_position(&holding->ledger);
    reply->n_batches = batches->size / sizeof(uint64_t);
    reply->batches = batches->data;
    reply->steps = position.steps;
    reply->batches_done = position.batches;
    reply->batches_reassigned = holding->ledger.reassigned;
    return err;
}

pontis_error *pt_holding_save(pt_holding *holding, const Pontis__Ps__Request *request, pt_arena *memory,
                              Pontis__Ps__Reply *reply) {
    (void)memory;
    pontis_error *err =
        request->worker ? PT_ERROR(PT_EINVAL, "only the chief saves") : check_step(holding, request, reply);
    if (err || reply->not_yet) return err;
    const pt_checkpoint checkpoint = {.id = request->checkpoint, .position.steps = request->step};
    pt_part_seal seal = {0};
    err =
        pt_checkpoint_write_part(holding->index.folder, &checkpoint, holding->server, holding->store, &seal);
    reply->part_bytes = seal.bytes;
    reply->part_checksum = seal.checksum;
    return err;
}
