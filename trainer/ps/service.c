#include "trainer/ps/service.h"

#include "trainer/ps/batch_leases.h"

#define PULL_BUFFERS 16
#define LEASED_STEPS_PER_WORKER 8
#define SECONDS_TO_BE_MISSED 1.0 /* our copy of ZooKeeper's list may be behind a new worker's first call */

typedef struct {
    uint64_t incarnation, sequence;
    Pontis__Ps__Reply reply; /* to that sequence number */
    pt_buffer batches;       /* of that reply */
    uint64_t pushed_at;      /* in an asynchronous run, the step that its last push ended */
    bool has_pushed;         /* in a synchronous run, for the step under way */
    uint64_t examples;
    pt_updates updates;
} worker_slot;

/* Lasts until the reply is packed. */
typedef struct {
    pt_rpc_exchange *exchange; /* its parts are the request's rows */
    pt_arena memory;
    pt_buffer updates; /* of a push */
} call;

struct pt_ps_service {
    size_t max_reply_bytes;
    pthread_rwlock_t lock; /* pulls share it, and all else has it alone */
    pt_ps_run run;
    const char *folder;    /* of the checkpoints */
    pt_table_store *store; /* NULL outside a run */
    uint64_t step;
    pt_batch_leases leases;
    worker_slot *workers;
};

pontis_error *pt_ps_service_new(size_t max_reply_bytes, pt_ps_service **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    /* Pulls never stop coming, so a push that waited for a gap between them might wait for ever. */
    **out = (pt_ps_service){.max_reply_bytes = max_reply_bytes,
                            .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    return NULL;
}

void pt_ps_service_free(pt_ps_service *self) {
    if (self) pthread_rwlock_destroy(&self->lock);
    free(self);
}

pontis_error *pt_ps_begin_run(pt_ps_service *self, const pt_ps_run *run, pt_position start,
                              const char *folder, pt_table_store *store) {
    worker_slot *workers = calloc(run->worker_num, sizeof *workers);
    if (!workers) return pt_out_of_memory();
    const uint64_t in_flight = LEASED_STEPS_PER_WORKER * run->worker_num * run->accumulate_steps;
    pthread_rwlock_wrlock(&self->lock);
    self->run = *run;
    self->folder = folder;
    self->store = store;
    self->step = start.steps;
    self->leases = (pt_batch_leases){.next = start.batches,
                                     .end = run->end_batch,
                                     .window = PT_MAX(run->batches_per_epoch, in_flight),
                                     .steps = start.steps};
    self->workers = workers;
    pthread_rwlock_unlock(&self->lock);
    return NULL;
}

void pt_ps_end_run(pt_ps_service *self) {
    pthread_rwlock_wrlock(&self->lock);
    self->store = NULL;
    pthread_rwlock_unlock(&self->lock);
    for (size_t w = 0; w < self->run.worker_num; w++) {
        pt_buffer_free(&self->workers[w].batches);
        pt_updates_free(&self->workers[w].updates);
    }
    free(self->workers);
    pt_buffer_free(&self->leases.leases);
}

/* Any earlier incarnation is refused from now on, and loses its leases. */
static void note_incarnation(pt_ps_service *self, uint32_t worker, uint64_t incarnation) {
    worker_slot *slot = &self->workers[worker];
    if (incarnation <= slot->incarnation) return;
    slot->incarnation = incarnation;
    slot->sequence = 0;
    pt_batch_leases_take_back(&self->leases, worker);
}

void pt_ps_follow_workers(pt_ps_service *self,
                          double (*absence)(void *context, uint32_t worker, uint64_t *incarnation),
                          void *context) {
    pthread_rwlock_wrlock(&self->lock);
    for (uint32_t worker = 0; worker < self->run.worker_num; worker++) {
        uint64_t incarnation = 0;
        if (absence(context, worker, &incarnation) > SECONDS_TO_BE_MISSED)
            pt_batch_leases_take_back(&self->leases, worker);
        note_incarnation(self, worker, incarnation);
    }
    pthread_rwlock_unlock(&self->lock);
}

/* In a synchronous run a call is for one step, and waits until the server has got there. */
static pontis_error *check_step(const pt_ps_service *self, const Pontis__Ps__Request *request,
                                Pontis__Ps__Reply *reply) {
    reply->not_yet = self->run.sync && request->step > self->step;
    if (!self->run.sync || request->step >= self->step) return NULL;
    return PT_ERROR(PT_EINVAL, "the call is for step %" PRIu64 ", and the server is at %" PRIu64,
                    request->step, self->step);
}

/* One of a request's rows. Its keys are copied, and its values are left in gRPC's slices. */
static pontis_error *read_rows(const pt_ps_service *self, pt_rpc_span part, pt_arena *memory,
                               pt_row_update *out, pt_rpc_span *values) {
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
        if (pt_slice_of(keys[i]) % self->run.ps_num != self->run.index)
            return PT_ERROR(PT_EINVAL, "the key %" PRIu64 " belongs to another server", keys[i]);
    return NULL;
}

static pontis_error *check_pull_size(const pt_ps_service *self, const pt_row_update *reads, call *own) {
    size_t bytes = 0;
    for (const pt_row_update *read = reads; read < reads + own->exchange->part_count; read++)
        bytes +=
            read->count * (pt_row_value_bytes(&self->store->plan.tables[read->table]) + sizeof(uint64_t));
    if (bytes <= self->max_reply_bytes) return NULL;
    char what[64];
    snprintf(what, sizeof what, "a pull of %s bytes", pt_count_text(bytes).text);
    return pt_rpc_refuse(own->exchange, PT_REPLY_LIMIT, what, pt_bytes_text(self->max_reply_bytes).text);
}

/* The values of its first reads get a buffer each, from which they can be sent. */
static pontis_error *pull(pt_ps_service *self, const Pontis__Ps__Request *request, call *own,
                          pt_buffer buffers[PULL_BUFFERS], Pontis__Ps__Reply *reply) {
    pontis_error *err = check_step(self, request, reply);
    if (err || reply->not_yet) return err;
    pt_arena *memory = &own->memory;
    const size_t count = own->exchange->part_count;
    pt_row_update *reads = pt_arena_alloc(memory, count, sizeof *reads);
    Pontis__Ps__Rows *answers = pt_arena_alloc(memory, count, sizeof *answers);
    reply->rows = pt_arena_alloc(memory, count, sizeof(Pontis__Ps__Rows *));
    if (!reads || !answers || !reply->rows) return pt_out_of_memory();
    for (size_t r = 0; !err && r < count; r++)
        err = read_rows(self, own->exchange->parts[r], memory, &reads[r], &(pt_rpc_span){0});
    if (!err) err = check_pull_size(self, reads, own);
    if (err) return err;
    for (size_t r = 0; r < count; r++) {
        const pt_row_update *asked = &reads[r];
        Pontis__Ps__Rows *answer = reply->rows[reply->n_rows++] = &answers[r];
        pontis__ps__rows__init(answer);
        answer->n_stamps = asked->count;
        const pt_table_spec *table = &self->store->plan.tables[asked->table];
        const size_t row_bytes = pt_row_value_bytes(table);
        if (r < PULL_BUFFERS) err = pt_buffer_reserve(&buffers[r], asked->count, row_bytes);
        if (err) return err;
        void *values = r < PULL_BUFFERS ? buffers[r].data : pt_arena_alloc(memory, asked->count, row_bytes);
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
static pontis_error *cut_update(pt_row_update rest, pt_rpc_span values, size_t row_bytes, call *own) {
    pontis_error *err = NULL;
    for (void *spare = NULL; !err && rest.count;) {
        if (!spare) spare = pt_arena_alloc(&own->memory, row_bytes, 1);
        if (!spare) return pt_out_of_memory();
        pt_row_update run = rest;
        run.values = pt_rpc_span_next(&values, row_bytes, spare, &run.count);
        if (run.values == spare) spare = NULL;
        rest.keys += run.count;
        rest.count -= run.count;
        err = pt_buffer_append(&own->updates, &run, sizeof run);
    }
    return err;
}

static pontis_error *read_updates(const pt_ps_service *self, call *own) {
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

/* In the workers' order, not that of arrival, so that a run gives the same sums every time. */
static pontis_error *end_step_if_all_pushed(pt_ps_service *self) {
    worker_slot *slots = self->workers, *end = slots + self->run.worker_num;
    for (const worker_slot *slot = slots; slot < end; slot++)
        if (!slot->has_pushed) return NULL;
    uint64_t examples = 0;
    pontis_error *err = NULL;
    for (worker_slot *slot = slots; !err && slot < end; slot++) {
        err = pt_table_store_update(self->store, pt_updates_list(&slot->updates, self->store->plan.tables),
                                    slot->updates.count);
        examples += slot->examples;
        slot->has_pushed = false;
    }
    self->step++;
    return err ? err : pt_table_store_end_step(self->store, examples);
}

static pontis_error *push(pt_ps_service *self, const Pontis__Ps__Request *request, call *own,
                          Pontis__Ps__Reply *reply) {
    pontis_error *err = check_step(self, request, reply);
    if (!err && !reply->not_yet) err = read_updates(self, own);
    if (err || reply->not_yet) return err;
    const pt_row_update *updates = own->updates.data;
    const size_t count = own->updates.size / sizeof *updates;
    worker_slot *slot = &self->workers[request->worker];
    if (!self->run.sync) {
        /* With the cap, a slow worker's examples count as much as those of workers who take turns. */
        self->store->staleness = PT_MIN(self->step - slot->pushed_at, self->run.worker_num - 1);
        slot->pushed_at = ++self->step;
        err = pt_table_store_update(self->store, updates, count);
        return err ? err : pt_table_store_end_step(self->store, request->examples);
    }
    if (slot->has_pushed)
        return PT_ERROR(PT_EINVAL, "this worker has already pushed for step %" PRIu64, self->step);
    pt_updates_clear(&slot->updates);
    for (size_t r = 0; !err && r < count; r++)
        err = pt_updates_add(&slot->updates, &updates[r], &self->store->plan.tables[updates[r].table]);
    slot->has_pushed = !err;
    slot->examples = request->examples;
    return err ? err : end_step_if_all_pushed(self);
}

static pontis_error *lease(pt_ps_service *self, const Pontis__Ps__Request *request, call *own,
                           Pontis__Ps__Reply *reply) {
    (void)own; /* the batches must outlast the call, in case it is repeated */
    if (self->run.index || self->run.sync)
        return PT_ERROR(PT_EINVAL, "only server 0 of an asynchronous run leases batches");
    pt_buffer *batches = &self->workers[request->worker].batches;
    batches->size = 0;
    pt_batch_leases_finish(&self->leases, request->finished, request->n_finished);
    pontis_error *err =
        pt_batch_leases_lease(&self->leases, request->worker, request->wanted,
                              (pt_batch_preference){request->shard, request->shards}, batches);
    const pt_position position = pt_batch_leases_position(&self->leases);
    reply->n_batches = batches->size / sizeof(uint64_t);
    reply->batches = batches->data;
    reply->steps = position.steps;
    reply->batches_done = position.batches;
    reply->batches_reassigned = self->leases.reassigned;
    return err;
}

static pontis_error *save(pt_ps_service *self, const Pontis__Ps__Request *request, call *own,
                          Pontis__Ps__Reply *reply) {
    (void)own;
    pontis_error *err =
        request->worker ? PT_ERROR(PT_EINVAL, "only the chief saves") : check_step(self, request, reply);
    if (err || reply->not_yet) return err;
    const pt_checkpoint checkpoint = {.id = request->checkpoint, .position.steps = request->step};
    pt_part_digest seal = {0};
    err = pt_checkpoint_write_rows(self->folder, &checkpoint, self->run.index, &self->store->plan,
                                   pt_table_store_rows(self->store), &seal);
    reply->part_bytes = seal.bytes;
    reply->part_checksum = seal.checksum;
    return err;
}

/* The caller has been admitted. */
typedef pontis_error *method(pt_ps_service *self, const Pontis__Ps__Request *request, call *own,
                             Pontis__Ps__Reply *reply);

static const struct {
    const char *name;
    method *run; /* NULL if it changes no table or lease */
} methods[] = {{"Hello", NULL}, {"Pull", NULL}, {"Push", push}, {"Lease", lease}, {"Save", save}};

static pontis_error *admit(const pt_ps_service *self, const Pontis__Ps__Request *request) {
    if (request->run != self->run.id || request->server_incarnation != self->run.incarnation)
        return PT_ERROR(PT_EUNAVAILABLE,
                        "the call is for another run, or for an earlier process at this address");
    if (request->worker >= self->run.worker_num)
        return PT_ERROR(PT_EINVAL, "the run has no worker %u", request->worker);
    if (request->worker_incarnation < self->workers[request->worker].incarnation)
        return PT_ERROR(PT_EMISMATCH, "another process has taken this one's place as worker %u",
                        request->worker);
    return NULL;
}

/* A worker has one call open at a time, so remembering its last reply is enough. */
static pontis_error *mutate_once(pt_ps_service *self, method *run, const Pontis__Ps__Request *request,
                                 call *own, Pontis__Ps__Reply *reply) {
    note_incarnation(self, request->worker, request->worker_incarnation);
    worker_slot *slot = &self->workers[request->worker];
    if (!request->sequence || request->sequence < slot->sequence)
        return PT_ERROR(PT_EINVAL, "the sequence number %" PRIu64 " is out of date", request->sequence);
    if (request->sequence == slot->sequence) {
        *reply = slot->reply;
        return NULL;
    }
    pontis_error *err = run ? run(self, request, own, reply) : NULL;
    if (err || reply->not_yet) return err;
    slot->sequence = request->sequence;
    slot->reply = *reply;
    return NULL;
}

static pontis_error *respond(pt_ps_service *self, method *run, const Pontis__Ps__Request *request,
                             pt_rpc_exchange *exchange) {
    call own = {.exchange = exchange};
    Pontis__Ps__Reply reply = PONTIS__PS__REPLY__INIT;
    pt_buffer buffers[PULL_BUFFERS] = {0}, *owners[PULL_BUFFERS + 1] = {0};
    for (size_t b = 0; b < PULL_BUFFERS; b++) owners[b] = &buffers[b];
    const bool only_reads = !strcmp(exchange->method, "Pull");
    (only_reads ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&self->lock);
    reply.not_yet = !self->store;
    pontis_error *err = self->store ? admit(self, request) : NULL;
    if (!err && *exchange->abandoned) err = PT_ERROR(PT_ECANCELLED, "the caller has left");
    if (!err && self->store)
        err = only_reads ? pull(self, request, &own, buffers, &reply)
                         : mutate_once(self, run, request, &own, &reply);
    if (!err) err = pt_rpc_answer_from(exchange, &reply.base, owners);
    pthread_rwlock_unlock(&self->lock);
    for (size_t b = 0; b < PULL_BUFFERS; b++) pt_buffer_free(&buffers[b]);
    pt_buffer_free(&own.updates);
    pt_arena_free(&own.memory);
    /* These would travel as "unavailable" and be retried, but no other server can stand in for this one. */
    if (err && (err->code == PT_ENOMEM || err->code == PT_EIO)) err->code = PT_ELIMIT;
    return err;
}

static pontis_error *handle(void *context, pt_rpc_exchange *exchange) {
    const Pontis__Ps__Request *request = (const Pontis__Ps__Request *)exchange->request;
    if (request->protocol > PT_PS_PROTOCOL)
        return PT_ERROR(PT_EUNSUPPORTED, "the request needs protocol %u, and this server speaks %d",
                        request->protocol, PT_PS_PROTOCOL);
    for (size_t m = 0; m < PT_COUNT(methods); m++)
        if (!strcmp(methods[m].name, exchange->method))
            return respond(context, methods[m].run, request, exchange);
    return PT_ERROR(PT_EUNSUPPORTED, "this server has no method %s", exchange->method);
}

pt_rpc_service pt_ps_methods(pt_ps_service *self, pt_pool *pool) {
    return (pt_rpc_service){.methods = &pontis__ps__variables__descriptor,
                            .handle = handle,
                            .context = self,
                            .pool = pool,
                            .in_place_field = PT_PS_REQUEST_ROWS};
}
