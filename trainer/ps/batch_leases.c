#include "trainer/ps/batch_leases.h"

#define NOBODY UINT32_MAX            /* has it any more */
#define PASSED_OVER (UINT32_MAX - 1) /* nobody has had it yet */
/* How many of its own batches a worker may get ahead, beyond those that it asks for. A shard may be one
 * community, so a model that learned from the fast workers' first would forget the others. */
#define ROUNDS_AHEAD 3

typedef pt_batch_lease lease;

static size_t lease_count(const pt_batch_leases *self) {
    return self->leases.size / sizeof(lease);
}

pontis_error *pt_batch_leases_skip(pt_batch_leases *self, const pt_batch_set *learned) {
    const uint64_t *above = learned->above.data;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < pt_batches_above(learned) && above[i] < self->end; self->next++)
        if (self->next == above[i])
            i++;
        else
            err = pt_buffer_append(&self->leases, &(lease){self->next, PASSED_OVER}, sizeof(lease));
    return err;
}

void pt_batch_leases_finish(pt_batch_leases *self, const uint64_t *batches, size_t count) {
    lease *leases = self->leases.data;
    for (size_t b = 0; b < count; b++) {
        size_t at = 0;
        while (at < lease_count(self) && leases[at].batch != batches[b]) at++;
        if (at == lease_count(self)) continue;
        self->leases.size -= sizeof *leases;
        memmove(leases + at, leases + at + 1, (lease_count(self) - at) * sizeof *leases);
    }
}

/* The first batch that nobody has had, and that is `shard` modulo `shards`. */
static uint64_t first_fresh(const pt_batch_leases *self, uint64_t shard, uint64_t shards) {
    const lease *leases = self->leases.data;
    for (size_t at = 0; at < lease_count(self); at++)
        if (leases[at].worker == PASSED_OVER && leases[at].batch % shards == shard) return leases[at].batch;
    return self->next + (shard + shards - self->next % shards) % shards;
}

static pontis_error *lease_fresh(pt_batch_leases *self, uint32_t worker, uint64_t batch) {
    for (; self->next <= batch; self->next++) {
        const lease fresh = {.batch = self->next, .worker = PASSED_OVER};
        pontis_error *err = pt_buffer_append(&self->leases, &fresh, sizeof fresh);
        if (err) return err;
    }
    lease *found = (lease *)self->leases.data + lease_count(self) - 1;
    while (found->batch != batch) found--;
    found->worker = worker;
    return NULL;
}

pontis_error *pt_batch_leases_lease(pt_batch_leases *self, uint32_t worker, size_t wanted,
                                    pt_batch_preference preference, pt_buffer *batches) {
    const uint64_t shards = PT_MAX(preference.shards, 1), reach = (ROUNDS_AHEAD + (uint64_t)wanted) * shards;
    pontis_error *err = NULL;
    for (size_t at = 0; !err && wanted && at < lease_count(self); at++) {
        lease *open = (lease *)self->leases.data + at;
        if (open->worker != NOBODY) continue;
        open->worker = worker;
        self->reassigned++;
        wanted--;
        err = pt_buffer_append(batches, &open->batch, sizeof open->batch);
    }
    const uint64_t limit = PT_MIN(self->end, pt_batch_leases_done(self) + self->window);
    for (uint64_t oldest = 0; !err && wanted && (oldest = first_fresh(self, 0, 1)) < limit; wanted--) {
        const uint64_t own = first_fresh(self, preference.shard % shards, shards);
        const uint64_t batch = own < limit && own - oldest < reach ? own : oldest;
        err = lease_fresh(self, worker, batch);
        if (!err) err = pt_buffer_append(batches, &batch, sizeof batch);
    }
    return err;
}

void pt_batch_leases_take_back(pt_batch_leases *self, uint32_t worker) {
    lease *leases = self->leases.data;
    for (size_t at = 0; at < lease_count(self); at++)
        if (leases[at].worker == worker) leases[at].worker = NOBODY;
}

bool pt_batch_leases_has_any(const pt_batch_leases *self, uint32_t worker) {
    const lease *leases = self->leases.data;
    for (size_t at = 0; at < lease_count(self); at++)
        if (leases[at].worker == worker) return true;
    return false;
}

uint64_t pt_batch_leases_done(const pt_batch_leases *self) {
    const lease *oldest = self->leases.data;
    return lease_count(self) ? oldest->batch : self->next;
}
