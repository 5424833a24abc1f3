#include "trainer/ps/run_state.h"

#include "common/base/log.h"
#include "trainer/ps/batch_leases.h"
#include "trainer/ps/part_writer.h"

#define LEASED_STEPS_PER_WORKER 8
#define SECONDS_TO_BE_MISSED 1.0 /* our copy of ZooKeeper's list may be behind a new worker's first call */
#define UPDATES 0                /* the buffer in which a push's check leaves them */

typedef struct {
    uint64_t incarnation;
    uint64_t pushed_at;  /* in an asynchronous run, the step that its last push ended */
    uint64_t has_pushed; /* in a synchronous run, for the step under way */
    uint64_t examples;
    pt_updates updates;
} worker_slot;

typedef struct {
    pt_ps_run run;
    pt_ps_group group;
    const char *folder;
    pt_table_store *store;
    uint64_t step;
    pt_batch_set learned;
    pt_batch_leases leases; /* only group 0 gives any */
    uint64_t checkpoint;    /* that the writer has */
    pt_part_writer *writer;
    worker_slot workers[];
} run_state;

static pontis_error *new_state(const pt_run_plan *plan, pt_ps_group group, run_state **out) {
    const pt_ps_run *run = &plan->run;
    run_state *self = *out = calloc(1, sizeof *self + run->worker_num * sizeof(worker_slot));
    if (!self) return pt_out_of_memory();
    const uint64_t in_flight = LEASED_STEPS_PER_WORKER * run->worker_num * run->accumulate_steps;
    self->run = *run;
    self->group = group;
    self->folder = plan->folder;
    self->leases =
        (pt_batch_leases){.end = run->end_batch, .window = PT_MAX(run->batches_per_epoch, in_flight)};
    return NULL;
}

static pontis_error *open_state(void *context, pt_ps_group group, void **state) {
    const pt_run_plan *plan = context;
    pontis_error *err = new_state(plan, group, (run_state **)state);
    if (err) return err;
    run_state *self = *state;
    if (!plan->start) return pt_table_store_new(&plan->plan, &self->store);
    self->step = plan->start->position.steps;
    err = pt_batch_set_read(plan->folder, plan->start, &self->learned);
    self->leases.next = self->learned.floor;
    if (!err) err = pt_batch_leases_skip(&self->leases, &self->learned);
    if (!err)
        err = pt_checkpoint_load(plan->folder, plan->start, &plan->plan, group.index, group.count,
                                 &self->store);
    if (!err)
        pt_log(PT_LOG_INFO, "group %zu of %zu has its slices as of step %" PRIu64, group.index, group.count,
               self->step);
    return err;
}

static void close_state(void *state) {
    run_state *self = state;
    pt_part_writer_free(self->writer);
    for (size_t t = 0; self->store && t < self->store->plan.table_count; t++)
        pt_log(PT_LOG_INFO, "held %s rows of %s", pt_count_text(self->store->rows[t].count).text,
               self->store->plan.tables[t].name);
    pt_table_store_free(self->store);
    for (size_t w = 0; w < self->run.worker_num; w++) pt_updates_free(&self->workers[w].updates);
    pt_buffer_free(&self->learned.above);
    pt_buffer_free(&self->leases.leases);
    free(self);
}

static pt_row_map *find_table(void *state, uint64_t *table) { /* NOLINT(readability-non-const-parameter) */
    pt_table_store *store = ((run_state *)state)->store;
    return store && *table < store->plan.table_count ? &store->rows[*table] : NULL;
}

static pontis_error *summarize(void *state, pt_buffer *summary) {
    run_state *self = state;
    const pt_table_spec *tables = self->store->plan.tables;
    pontis_error *err = NULL;
    const uint64_t counts[] = {self->step, self->store->staleness, self->learned.floor, self->leases.next,
                               self->leases.reassigned};
    pt_summary_put(summary, counts, sizeof counts, &err);
    pt_summary_put(summary, self->learned.above.data, self->learned.above.size, &err);
    pt_summary_put(summary, self->leases.leases.data, self->leases.leases.size, &err);
    for (worker_slot *slot = self->workers; slot < self->workers + self->run.worker_num; slot++) {
        const size_t count = slot->has_pushed ? slot->updates.count : 0;
        pt_summary_put(summary, slot, offsetof(worker_slot, updates), &err);
        pt_summary_put(summary, &count, sizeof count, &err);
        const pt_row_update *updates = pt_updates_list(&slot->updates, tables);
        for (const pt_row_update *update = updates; count && update < updates + count; update++) {
            const uint64_t head[] = {update->table, update->kind, update->stamp};
            pt_summary_put(summary, head, sizeof head, &err);
            pt_summary_put(summary, update->keys, update->count * sizeof *update->keys, &err);
            pt_summary_put(summary, update->values,
                           update->count * pt_row_value_bytes(&tables[update->table]), &err);
        }
    }
    return err;
}

static pontis_error *restore_update(const pt_table_store_plan *plan, pt_string_view *summary,
                                    pt_updates *updates) {
    pontis_error *err = NULL;
    uint64_t head[3] = {0};
    pt_buffer keys = {0}, values = {0};
    pt_summary_take(summary, head, sizeof head, &err);
    pt_summary_take_items(summary, sizeof(uint64_t), &keys, &err);
    pt_row_update update = {(uint32_t)head[0], (pt_update_kind)PT_MIN(head[1], PT_UPDATE_KINDS), head[2],
                            keys.size / sizeof(uint64_t), .keys = keys.data};
    if (!err) err = pt_table_store_check(plan, &update);
    if (!err) err = pt_buffer_resize(&values, update.count, pt_row_value_bytes(&plan->tables[update.table]));
    pt_summary_take(summary, values.data, values.size, &err);
    update.values = values.data;
    if (!err) err = pt_updates_add(updates, &update, &plan->tables[update.table]);
    pt_buffer_free(&keys);
    pt_buffer_free(&values);
    return err;
}

static pontis_error *restore(void *context, pt_ps_group group, pt_string_view summary, void **state) {
    const pt_run_plan *plan = context;
    pontis_error *err = new_state(plan, group, (run_state **)state);
    if (err) return err;
    run_state *self = *state;
    err = pt_table_store_new(&plan->plan, &self->store);
    uint64_t counts[5] = {0};
    pt_summary_take(&summary, counts, sizeof counts, &err);
    if (err) return err;
    self->step = counts[0];
    self->store->staleness = counts[1];
    self->learned.floor = counts[2];
    self->leases.next = counts[3];
    self->leases.reassigned = counts[4];
    pt_summary_take_items(&summary, sizeof(uint64_t), &self->learned.above, &err);
    pt_summary_take_items(&summary, sizeof(pt_batch_lease), &self->leases.leases, &err);
    for (worker_slot *slot = self->workers; slot < self->workers + self->run.worker_num; slot++) {
        size_t count = 0;
        pt_summary_take(&summary, slot, offsetof(worker_slot, updates), &err);
        pt_summary_take(&summary, &count, sizeof count, &err);
        while (!err && count--) err = restore_update(&plan->plan, &summary, &slot->updates);
    }
    return err;
}

static pontis_error *admit(const void *state, const Pontis__Ps__Request *request) {
    const run_state *self = state;
    if (request->worker >= self->run.worker_num)
        return PT_ERROR(PT_EINVAL, "the run has no worker %" PRIu64, request->worker);
    if (request->worker_incarnation < self->workers[request->worker].incarnation)
        return PT_ERROR(PT_EMISMATCH, "another process has taken this one's place as worker %" PRIu64,
                        request->worker);
    return NULL;
}

/* Any earlier incarnation is refused from now on, and loses its leases. */
static worker_slot *note_incarnation(run_state *self, uint64_t worker, uint64_t incarnation) {
    worker_slot *slot = &self->workers[worker];
    if (incarnation > slot->incarnation) pt_batch_leases_take_back(&self->leases, (uint32_t)worker);
    slot->incarnation = PT_MAX(slot->incarnation, incarnation);
    return slot;
}

static pontis_error *hello(void *state, pt_ps_call *call) {
    note_incarnation(state, call->request->worker, call->request->worker_incarnation);
    return NULL;
}

static bool is_missed(const Pontis__Ps__Mark *mark) {
    return mark->age_seconds > SECONDS_TO_BE_MISSED;
}

static pontis_error *check_workers(void *state, pt_ps_call *call) {
    const run_state *self = state;
    call->reply.not_yet = true;
    for (size_t i = 0; i < call->request->n_marks; i++) {
        const Pontis__Ps__Mark *mark = call->request->marks[i];
        if (mark->worker >= self->run.worker_num)
            return PT_ERROR(PT_EINVAL, "the run has no worker %" PRIu64, mark->worker);
        if (mark->incarnation > self->workers[mark->worker].incarnation ||
            (is_missed(mark) && pt_batch_leases_has_any(&self->leases, (uint32_t)mark->worker)))
            call->reply.not_yet = false;
    }
    return NULL;
}

static pontis_error *follow_workers(void *state, pt_ps_call *call) {
    run_state *self = state;
    for (size_t i = 0; i < call->request->n_marks; i++) {
        const Pontis__Ps__Mark *mark = call->request->marks[i];
        if (is_missed(mark)) pt_batch_leases_take_back(&self->leases, (uint32_t)mark->worker);
        note_incarnation(self, mark->worker, mark->incarnation);
    }
    return NULL;
}

/* In a synchronous run a call is for one step, and waits until the server has got there. */
static pontis_error *check_step(const run_state *self, const Pontis__Ps__Request *request,
                                Pontis__Ps__Reply *reply) {
    reply->not_yet = self->run.sync && request->step > self->step;
    if (!self->run.sync || request->step >= self->step) return NULL;
    return PT_ERROR(PT_EINVAL, "the call is for step %" PRIu64 ", and the server is at %" PRIu64,
                    request->step, self->step);
}

/* One of a request's rows. Its keys are copied, and its values are left in gRPC's slices. */
static pontis_error *read_rows(const run_state *self, pt_rpc_span part, pt_arena *memory, pt_row_update *out,
                               pt_rpc_span *values) {
    pt_rpc_fields fields;
    pontis_error *err = pt_rpc_fields_find_within(part, &fields);
    if (err) {
        err->code = PT_EINVAL;
        return err;
    }
    const uint64_t table = fields.varints[PT_ROWS_TABLE];
    if (table >= self->store->plan.table_count)
        return PT_ERROR(PT_EINVAL, "there is no table %" PRIu64, table);
    pt_rpc_span *key_bytes = &fields.arrays[PT_ROWS_KEYS];
    if (key_bytes->size % sizeof(uint64_t)) return PT_ERROR(PT_EINVAL, "the keys are not of 8 bytes each");
    uint64_t *keys = pt_arena_alloc(memory, key_bytes->size, 1);
    if (!keys) return pt_out_of_memory();
    *out = (pt_row_update){.table = (uint32_t)table,
                           .kind = (pt_update_kind)PT_MIN(fields.varints[PT_ROWS_KIND], PT_UPDATE_KINDS),
                           .stamp = fields.varints[PT_ROWS_STAMP],
                           .count = key_bytes->size / sizeof *keys,
                           .keys = keys};
    *values = pt_ps_values(&fields, &self->store->plan.tables[table]);
    pt_rpc_span_read(key_bytes, keys, key_bytes->size);
    for (size_t i = 0; i < out->count; i++)
        if (pt_slice_of(keys[i]) % self->group.count != self->group.index)
            return PT_ERROR(PT_EINVAL, "the key %" PRIu64 " belongs to another group", keys[i]);
    return NULL;
}

/* The values of its first reads get a buffer each, from which they can be sent. */
static pontis_error *pull(void *state, pt_ps_call *call) {
    run_state *self = state;
    Pontis__Ps__Reply *reply = &call->reply;
    pontis_error *err = check_step(self, call->request, reply);
    if (err || reply->not_yet) return err;
    pt_arena *memory = &call->memory;
    const size_t count = call->exchange->part_count;
    pt_row_update *reads = pt_arena_alloc(memory, count, sizeof *reads);
    Pontis__Ps__Rows *answers = pt_arena_alloc(memory, count, sizeof *answers);
    reply->rows = pt_arena_alloc(memory, count, sizeof(Pontis__Ps__Rows *));
    if (!reads || !answers || !reply->rows) return pt_out_of_memory();
    size_t bytes = 0;
    for (size_t r = 0; !err && r < count; r++) {
        err = read_rows(self, call->exchange->parts[r], memory, &reads[r], &(pt_rpc_span){0});
        bytes += reads[r].count *
                 (pt_row_value_bytes(&self->store->plan.tables[reads[r].table]) + sizeof(uint64_t));
    }
    if (!err) err = pt_ps_check_reply_size(call, bytes);
    if (err) return err;
    for (size_t r = 0; r < count; r++) {
        const pt_row_update *asked = &reads[r];
        Pontis__Ps__Rows *answer = reply->rows[reply->n_rows++] = &answers[r];
        pontis__ps__rows__init(answer);
        answer->n_stamps = asked->count;
        const pt_table_spec *table = &self->store->plan.tables[asked->table];
        const size_t row_bytes = pt_row_value_bytes(table);
        if (r < PT_PS_BUFFERS) err = pt_buffer_reserve(&call->buffers[r], asked->count, row_bytes);
        if (err) return err;
        void *values =
            r < PT_PS_BUFFERS ? call->buffers[r].data : pt_arena_alloc(memory, asked->count, row_bytes);
        answer->stamps = pt_arena_alloc(memory, answer->n_stamps, sizeof(uint64_t));
        if (!values || !answer->stamps) return pt_out_of_memory();
        pt_ps_set_values(answer, table, values, asked->count);
        const pt_row_read read = {
            .table = asked->table, .count = asked->count, .keys = asked->keys, .stamps = answer->stamps};
        pt_table_store_read_stored(self->store, &read, values);
    }
    return NULL;
}

/* Appends an update for each run of rows that lie side by side. Only a row in two slices is copied. */
static pontis_error *cut_update(pt_row_update rest, pt_rpc_span values, size_t row_bytes, pt_ps_call *own) {
    pontis_error *err = NULL;
    for (void *spare = NULL; !err && rest.count;) {
        if (!spare) spare = pt_arena_alloc(&own->memory, row_bytes, 1);
        if (!spare) return pt_out_of_memory();
        pt_row_update run = rest;
        run.values = pt_rpc_span_next(&values, row_bytes, spare, &run.count);
        if (run.values == spare) spare = NULL;
        rest.keys += run.count;
        rest.count -= run.count;
        err = pt_buffer_append(&own->buffers[UPDATES], &run, sizeof run);
    }
    return err;
}

static pontis_error *read_updates(const run_state *self, pt_ps_call *own) {
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < own->exchange->part_count; r++) {
        pt_row_update update = {0};
        pt_rpc_span values = {0};
        err = read_rows(self, own->exchange->parts[r], &own->memory, &update, &values);
        if (!err) err = pt_table_store_check(&self->store->plan, &update);
        if (err) break;
        const pt_table_spec *table = &self->store->plan.tables[update.table];
        err = values.size == update.count * pt_row_value_bytes(table)
                  ? cut_update(update, values, pt_row_value_bytes(table), own)
                  : PT_ERROR(PT_EINVAL, "%zu values do not make a row for each of %zu keys",
                             values.size / pt_float_size(table->float_type), update.count);
    }
    return err;
}

/* In the workers' order, not that of arrival, so that a run gives the same sums every time. The last worker's
 * updates are still in its call. */
static pontis_error *end_step(run_state *self, const worker_slot *last, const pt_buffer *updates) {
    uint64_t examples = 0;
    pontis_error *err = NULL;
    for (worker_slot *slot = self->workers; !err && slot < self->workers + self->run.worker_num; slot++) {
        err = slot == last
                  ? pt_table_store_update(self->store, updates->data, updates->size / sizeof(pt_row_update))
                  : pt_table_store_update(self->store,
                                          pt_updates_list(&slot->updates, self->store->plan.tables),
                                          slot->updates.count);
        examples += slot->examples;
        slot->has_pushed = false;
    }
    self->step++;
    return err ? err : pt_table_store_end_step(self->store, examples);
}

/* Rows are looked up only near the limit. */
static pontis_error *check_room(const run_state *self, pt_ps_call *call) {
    const pt_table_store *store = self->store;
    const pt_row_update *updates = call->buffers[UPDATES].data;
    const size_t count = call->buffers[UPDATES].size / sizeof *updates;
    size_t written = 0, added = 0, kept = 0;
    for (size_t u = 0; u < count; u++)
        written += updates[u].count * (store->rows[updates[u].table].row_bytes + PT_MAX_ROW_MAP_OVERHEAD);
    for (const pt_row_update *update = updates; written > call->room && update < updates + count; update++)
        for (size_t i = 0; i < update->count; i++)
            if (!pt_row_map_find_next(&store->rows[update->table], update->keys + i, update->count - i))
                added += store->rows[update->table].row_bytes + PT_MAX_ROW_MAP_OVERHEAD;
    for (size_t t = 0; store->snapshots && t < store->plan.table_count; t++)
        kept += pt_row_snapshot_bytes(store->snapshots[t]);
    return pt_ps_check_room(call, added, store->snapshots ? kept + written : 0);
}

static pontis_error *check_push(void *state, pt_ps_call *call) {
    const run_state *self = state;
    const Pontis__Ps__Request *request = call->request;
    pontis_error *err = check_step(self, request, &call->reply);
    if (err || call->reply.not_yet) return err;
    if (self->workers[request->worker].has_pushed)
        return PT_ERROR(PT_EINVAL, "this worker has already pushed for step %" PRIu64, self->step);
    for (size_t b = 0; b < request->n_batches; b++)
        if (request->batches[b] >= PT_MIN(self->run.end_batch, self->learned.floor + self->leases.window))
            return PT_ERROR(PT_EINVAL, "nobody can have leased the batch %" PRIu64, request->batches[b]);
    err = read_updates(self, call);
    return err ? err : check_room(self, call);
}

/* A worker that is lost may have pushed to some groups, or to all, before another gets its batches. */
static pontis_error *push_at_once(run_state *self, worker_slot *slot, pt_ps_call *call) {
    const Pontis__Ps__Request *request = call->request;
    size_t known = 0;
    for (size_t b = 0; b < request->n_batches; b++)
        known += pt_batch_set_has(&self->learned, request->batches[b]);
    call->reply.overlaps = known && known < request->n_batches;
    if (known) return NULL;
    pontis_error *err = NULL;
    for (size_t b = 0; !err && b < request->n_batches; b++)
        err = pt_batch_set_add(&self->learned, request->batches[b]);
    /* With the cap, a slow worker's examples count as much as those of workers who take turns. */
    self->store->staleness = PT_MIN(self->step - slot->pushed_at, self->run.worker_num - 1);
    slot->pushed_at = ++self->step;
    const pt_buffer *updates = &call->buffers[UPDATES];
    if (!err) err = pt_table_store_update(self->store, updates->data, updates->size / sizeof(pt_row_update));
    return err ? err : pt_table_store_end_step(self->store, request->examples);
}

static pontis_error *push(void *state, pt_ps_call *call) {
    run_state *self = state;
    worker_slot *slot = note_incarnation(self, call->request->worker, call->request->worker_incarnation);
    if (!self->run.sync) return push_at_once(self, slot, call);
    slot->examples = call->request->examples;
    size_t pushed = 1;
    for (size_t w = 0; w < self->run.worker_num; w++) pushed += self->workers[w].has_pushed;
    if (pushed == self->run.worker_num) return end_step(self, slot, &call->buffers[UPDATES]);
    const pt_row_update *updates = call->buffers[UPDATES].data;
    pontis_error *err = NULL;
    pt_updates_clear(&slot->updates);
    for (size_t u = 0; !err && u < call->buffers[UPDATES].size / sizeof *updates; u++)
        err = pt_updates_add(&slot->updates, &updates[u], &self->store->plan.tables[updates[u].table]);
    slot->has_pushed = !err;
    return err;
}

static pontis_error *check_lease(void *state, pt_ps_call *call) {
    (void)call;
    const run_state *self = state;
    return self->group.index || self->run.sync
               ? PT_ERROR(PT_EINVAL, "only group 0 of an asynchronous run leases batches")
               : NULL;
}

static pontis_error *lease(void *state, pt_ps_call *call) {
    run_state *self = state;
    const Pontis__Ps__Request *request = call->request;
    Pontis__Ps__Reply *reply = &call->reply;
    note_incarnation(self, request->worker, request->worker_incarnation);
    pt_batch_leases_finish(&self->leases, request->finished, request->n_finished);
    pontis_error *err =
        pt_batch_leases_lease(&self->leases, (uint32_t)request->worker, request->wanted,
                              (pt_batch_preference){request->shard, request->shards}, call->buffers);
    reply->n_batches = call->buffers->size / sizeof(uint64_t);
    reply->batches = call->buffers->data;
    reply->steps = self->step;
    reply->batches_done = pt_batch_leases_done(&self->leases);
    reply->batches_reassigned = self->leases.reassigned;
    return err;
}

static pontis_error *require_chief(const pt_ps_call *call) {
    return call->request->worker ? PT_ERROR(PT_EINVAL, "only the chief saves") : NULL;
}

static pontis_error *snapshot(void *state, pt_ps_call *call) {
    run_state *self = state;
    Pontis__Ps__Reply *reply = &call->reply;
    pontis_error *err = require_chief(call);
    if (!err) err = check_step(self, call->request, reply);
    if (err || reply->not_yet) return err;
    /* A cut does not wait for the writer of a checkpoint that was given up. */
    const bool is_busy = self->writer && !pt_part_writer_cancel(self->writer);
    reply->is_gone = reply->has_straggler = is_busy && call->request->cut;
    reply->not_yet = is_busy && !call->request->cut;
    if (is_busy) return NULL;
    pt_part_writer_free(self->writer);
    err = pt_part_writer_new(self->store, self->group.lock, &self->writer);
    self->checkpoint = err ? 0 : call->request->checkpoint;
    reply->steps = self->step;
    reply->batches_done = self->learned.floor;
    reply->batches = self->learned.above.data;
    reply->n_batches = pt_batches_above(&self->learned);
    return err;
}

static pontis_error *save(void *state, pt_ps_call *call) {
    run_state *self = state;
    pontis_error *err = require_chief(call);
    call->reply.is_gone = !self->checkpoint || self->checkpoint != call->request->checkpoint;
    if (err || call->reply.is_gone) return err;
    const pt_checkpoint checkpoint = {.id = self->checkpoint, .position.steps = call->request->step};
    pt_part_digest digest = {0};
    err = pt_part_writer_poll(self->writer, self->folder, &checkpoint, self->group.index, &digest);
    call->reply.part_bytes = digest.bytes;
    call->reply.part_checksum = digest.checksum;
    return err;
}

static const pt_ps_method methods[] = {
    {"Hello", PT_PS_WRITE, NULL, hello},
    {"Pull", PT_PS_READ, NULL, pull},
    {"Push", PT_PS_PUSH, check_push, push},
    {"Lease", PT_PS_WRITE, check_lease, lease},
    {"Snapshot", PT_PS_LOCAL, NULL, snapshot},
    {"Save", PT_PS_LOCAL, NULL, save},
    {PT_FOLLOW_WORKERS, PT_PS_OWN, check_workers, follow_workers},
    {0},
};

pt_ps_machine pt_run_machine(pt_run_plan *plan) {
    return (pt_ps_machine){.context = plan,
                           .methods = methods,
                           .open = open_state,
                           .restore = restore,
                           .summarize = summarize,
                           .close = close_state,
                           .admit = admit,
                           .find_table = find_table};
}
