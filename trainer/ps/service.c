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

static pontis_error *check_keys(const pt_ps_service *self, const Pontis__Ps__Rows *rows) {
    if (rows->table >= self->store->plan.table_count)
        return PT_ERROR(PT_EINVAL, "there is no table %u", rows->table);
    for (size_t i = 0; i < rows->n_keys; i++)
        if (pt_slice_of(rows->keys[i]) % self->run.ps_num != self->run.index)
            return PT_ERROR(PT_EINVAL, "the key %" PRIu64 " belongs to another server", rows->keys[i]);
    return NULL;
}

/* The values of its first reads get a buffer each, from which they can be sent. */
static pontis_error *pull(pt_ps_service *self, const Pontis__Ps__Request *request, pt_arena *memory,
                          pt_buffer buffers[PULL_BUFFERS], Pontis__Ps__Reply *reply) {
    pontis_error *err = check_step(self, request, reply);
    if (err || reply->not_yet) return err;
    Pontis__Ps__Rows *answers = pt_arena_alloc(memory, request->n_rows, sizeof *answers);
    reply->rows = pt_arena_alloc(memory, request->n_rows, sizeof(Pontis__Ps__Rows *));
    if (!answers || !reply->rows) return pt_out_of_memory();
    for (size_t r = 0; r < request->n_rows; r++) {
        const Pontis__Ps__Rows *asked = request->rows[r];
        Pontis__Ps__Rows *answer = reply->rows[reply->n_rows++] = &answers[r];
        err = check_keys(self, asked);
        if (err) return err;
        pontis__ps__rows__init(answer);
        answer->n_stamps = asked->n_keys;
        const pt_table_spec *table = &self->store->plan.tables[asked->table];
        const size_t row_bytes = pt_row_value_bytes(table);
        if (r < PULL_BUFFERS) err = pt_buffer_reserve(&buffers[r], asked->n_keys, row_bytes);
        if (err) return err;
        void *values = r < PULL_BUFFERS ? buffers[r].data : pt_arena_alloc(memory, asked->n_keys, row_bytes);
        answer->stamps = pt_arena_alloc(memory, answer->n_stamps, sizeof(uint64_t));
        if (!values || !answer->stamps) return pt_out_of_memory();
        pt_ps_set_values(answer, table, values, asked->n_keys);
        const pt_row_read read = {
            .table = asked->table, .count = asked->n_keys, .keys = asked->keys, .stamps = answer->stamps};
        pt_table_store_read_stored(self->store, &read, values);
    }
    return NULL;
}

static pontis_error *read_updates(const pt_ps_service *self, const Pontis__Ps__Request *request,
                                  pt_row_update *updates) {
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < request->n_rows; r++) {
        const Pontis__Ps__Rows *rows = request->rows[r];
        if ((err = check_keys(self, rows))) break;
        const pt_table_spec *table = &self->store->plan.tables[rows->table];
        updates[r] = (pt_row_update){.table = rows->table,
                                     .kind = (pt_update_kind)rows->kind,
                                     .stamp = rows->stamp,
                                     .count = rows->n_keys,
                                     .keys = rows->keys,
                                     .values = pt_ps_values(rows, table)};
        err = pt_table_store_check(&self->store->plan, &updates[r]);
        const size_t bytes = pt_ps_value_bytes(rows, table);
        if (!err && bytes != rows->n_keys * pt_row_value_bytes(table))
            err = PT_ERROR(PT_EINVAL, "%zu values do not make a row for each of %zu keys",
                           bytes / pt_float_size(table->float_type), rows->n_keys);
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

static pontis_error *push(pt_ps_service *self, const Pontis__Ps__Request *request, pt_arena *memory,
                          Pontis__Ps__Reply *reply) {
    pt_row_update *updates = pt_arena_alloc(memory, request->n_rows, sizeof *updates);
    pontis_error *err = updates ? check_step(self, request, reply) : pt_out_of_memory();
    if (!err) err = read_updates(self, request, updates);
    if (err || reply->not_yet) return err;
    worker_slot *slot = &self->workers[request->worker];
    if (!self->run.sync) {
        /* With the cap, a slow worker's examples count as much as those of workers who take turns. */
        self->store->staleness = PT_MIN(self->step - slot->pushed_at, self->run.worker_num - 1);
        slot->pushed_at = ++self->step;
        err = pt_table_store_update(self->store, updates, request->n_rows);
        return err ? err : pt_table_store_end_step(self->store, request->examples);
    }
    if (slot->has_pushed)
        return PT_ERROR(PT_EINVAL, "this worker has already pushed for step %" PRIu64, self->step);
    pt_updates_clear(&slot->updates);
    for (size_t r = 0; !err && r < request->n_rows; r++)
        err = pt_updates_add(&slot->updates, &updates[r], &self->store->plan.tables[updates[r].table]);
    slot->has_pushed = !err;
    slot->examples = request->examples;
    return err ? err : end_step_if_all_pushed(self);
}

static pontis_error *lease(pt_ps_service *self, const Pontis__Ps__Request *request, pt_arena *memory,
                           Pontis__Ps__Reply *reply) {
    (void)memory; /* the batches must outlast the call, in case it is repeated */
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

static pontis_error *save(pt_ps_service *self, const Pontis__Ps__Request *request, pt_arena *memory,
                          Pontis__Ps__Reply *reply) {
    (void)memory;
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

/* The caller has been admitted. The reply may point into `memory`. */
typedef pontis_error *method(pt_ps_service *self, const Pontis__Ps__Request *request, pt_arena *memory,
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
                                 pt_arena *memory, Pontis__Ps__Reply *reply) {
    note_incarnation(self, request->worker, request->worker_incarnation);
    worker_slot *slot = &self->workers[request->worker];
    if (!request->sequence || request->sequence < slot->sequence)
        return PT_ERROR(PT_EINVAL, "the sequence number %" PRIu64 " is out of date", request->sequence);
    if (request->sequence == slot->sequence) {
        *reply = slot->reply;
        return NULL;
    }
    pontis_error *err = run ? run(self, request, memory, reply) : NULL;
    if (err || reply->not_yet) return err;
    slot->sequence = request->sequence;
    slot->reply = *reply;
    return NULL;
}

static pontis_error *check_pull_size(const pt_ps_service *self, const Pontis__Ps__Request *request,
                                     pt_rpc_exchange *exchange) {
    const pt_table_store_plan *plan = &self->store->plan;
    size_t bytes = 0;
    for (size_t r = 0; r < request->n_rows; r++) {
        const Pontis__Ps__Rows *asked = request->rows[r];
        if (asked->table < plan->table_count)
            bytes += asked->n_keys * (pt_row_value_bytes(&plan->tables[asked->table]) + sizeof(uint64_t));
    }
    if (bytes <= self->max_reply_bytes) return NULL;
    char what[64];
    snprintf(what, sizeof what, "a pull of %s bytes", pt_count_text(bytes).text);
    return pt_rpc_refuse(exchange, PT_REPLY_LIMIT, what, pt_bytes_text(self->max_reply_bytes).text);
}

static pontis_error *respond(pt_ps_service *self, method *run, const Pontis__Ps__Request *request,
                             pt_rpc_exchange *exchange) {
    pt_arena memory = {0};
    Pontis__Ps__Reply reply = PONTIS__PS__REPLY__INIT;
    pt_buffer buffers[PULL_BUFFERS] = {0}, *owners[PULL_BUFFERS + 1] = {0};
    for (size_t b = 0; b < PULL_BUFFERS; b++) owners[b] = &buffers[b];
    const bool only_reads = !strcmp(exchange->method, "Pull");
    (only_reads ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&self->lock);
    reply.not_yet = !self->store;
    pontis_error *err = self->store ? admit(self, request) : NULL;
    if (!err && *exchange->abandoned) err = PT_ERROR(PT_ECANCELLED, "the caller has left");
    if (!err && self->store && only_reads) err = check_pull_size(self, request, exchange);
    if (!err && self->store)
        err = only_reads ? pull(self, request, &memory, buffers, &reply)
                         : mutate_once(self, run, request, &memory, &reply);
    if (!err) err = pt_rpc_answer_from(exchange, &reply.base, owners);
    pthread_rwlock_unlock(&self->lock);
    for (size_t b = 0; b < PULL_BUFFERS; b++) pt_buffer_free(&buffers[b]);
    pt_arena_free(&memory);
    /* These would travel as "unavailable" and be retried, but no other server can stand in for this one. */
    if (err && (err->code == PT_ENOMEM || err->code == PT_EIO)) err->code = PT_ELIMIT;
    return err;
}

pontis_error *pt_ps_handle(void *context, pt_rpc_exchange *exchange) {
    const Pontis__Ps__Request *request = (const Pontis__Ps__Request *)exchange->request;
    if (request->protocol > PT_PS_PROTOCOL)
        return PT_ERROR(PT_EUNSUPPORTED, "the request needs protocol %u, and this server speaks %d",
                        request->protocol, PT_PS_PROTOCOL);
    for (size_t m = 0; m < PT_COUNT(methods); m++)
        if (!strcmp(methods[m].name, exchange->method))
            return respond(context, methods[m].run, request, exchange);
    return PT_ERROR(PT_EUNSUPPORTED, "this server has no method %s", exchange->method);
}
