#include "trainer/ps/batch_leases.h"

#define NOBODY UINT32_MAX

/* They are kept in the order of their batches. */
typedef struct {
    uint64_t batch;
    uint32_t worker;
} lease;

static size_t lease_count(const pt_batch_leases *self) {
    return self->leases.size / sizeof(lease);
}

void pt_batch_leases_finish(pt_batch_leases *self, const uint64_t *batches, size_t count) {
    lease *leases = self->leases.data;
    bool any_known = false;
    for (size_t b = 0; b < count; b++) {
        size_t at = 0;
        while (at < lease_count(self) && leases[at].batch != batches[b]) at++;
        if (at == lease_count(self)) continue;
        self->leases.size -= sizeof *leases;
        memmove(leases + at, leases + at + 1, (lease_count(self) - at) * sizeof *leases);
        any_known = true;
    }
    self->steps += any_known;
}

pontis_error *pt_batch_leases_lease(pt_batch_leases *self, uint32_t worker, size_t wanted,
                                    pt_buffer *batches) {
    pontis_error *err = NULL;
    for (size_t at = 0; !err && wanted && at < lease_count(self); at++) {
        lease *open = (lease *)self->leases.data + at;
        if (open->worker != NOBODY) continue;
        open->worker = worker;
        self->reassigned++;
        wanted--;
        err = pt_buffer_append(batches, &open->batch, sizeof open->batch);
    }
    const uint64_t limit = PT_MIN(self->end, pt_batch_leases_position(self).batches + self->window);
    for (; !err && wanted && self->next < limit; wanted--) {
        const lease fresh = {.batch = self->next, .worker = worker};
        err = pt_buffer_append(&self->leases, &fresh, sizeof fresh);
        self->next += !err;
        if (!err) err = pt_buffer_append(batches, &fresh.batch, sizeof fresh.batch);
    }
    return err;
}

void pt_batch_leases_take_back(pt_batch_leases *self, uint32_t worker) {
    lease *leases = self->leases.data;
    for (size_t at = 0; at < lease_count(self); at++)
        if (leases[at].worker == worker) leases[at].worker = NOBODY;
}

pt_position pt_batch_leases_position(const pt_batch_leases *self) {
    const lease *oldest = self->leases.data;
    return (pt_position){.steps = self->steps, .batches = lease_count(self) ? oldest->batch : self->next};
}
