#include "trainer/ps/batch_leases.h"

#include <string.h>

#define NOBODY UINT32_MAX

/* They are kept in the order of their batches. */
typedef struct {
    uint64_t batch;
    uint32_t worker;
} lease;

static size_t lease_count(const pt_batch_leases *batch_leases) {
    return batch_leases->leases.size / sizeof(lease);
}

void pt_batch_leases_finish(pt_batch_leases *batch_leases, const uint64_t *batches, size_t count) {
    lease *leases = batch_leases->leases.data;
    bool any_known = false;
    for (size_t b = 0; b < count; b++) {
        size_t at = 0;
        while (at < lease_count(batch_leases) && leases[at].batch != batches[b]) at++;
        if (at == lease_count(batch_leases)) continue;
        batch_leases->leases.size -= sizeof *leases;
        memmove(leases + at, leases + at + 1, (lease_count(batch_leases) - at) * sizeof *leases);
        any_known = true;
    }
    batch_leases->steps += any_known;
}

pontis_error *pt_batch_leases_lease(pt_batch_leases *batch_leases, uint32_t worker, size_t wanted,
                                    pt_buffer *batches) {
    pontis_error *err = NULL;
    for (size_t at = 0; !err && wanted && at < lease_count(batch_leases); at++) {
        lease *open = (lease *)batch_leases->leases.data + at;
        if (open->worker != NOBODY) continue;
        open->worker = worker;
        batch_leases->reassigned++;
        wanted--;
        err = pt_buffer_append(batches, &open->batch, sizeof open->batch);
    }
    const uint64_t limit =
        PT_MIN(batch_leases->end, pt_batch_leases_position(batch_leases).batches + batch_leases->window);
    for (; !err && wanted && batch_leases->next < limit; wanted--) {
        const lease fresh = {batch_leases->next, worker};
        err = pt_buffer_append(&batch_leases->leases, &fresh, sizeof fresh);
        batch_leases->next += !err;
        if (!err) err = pt_buffer_append(batches, &fresh.batch, sizeof fresh.batch);
    }
    return err;
}

void pt_batch_leases_take_back(pt_batch_leases *batch_leases, uint32_t worker) {
    lease *leases = batch_leases->leases.data;
    for (size_t at = 0; at < lease_count(batch_leases); at++)
        if (leases[at].worker == worker) leases[at].worker = NOBODY;
}

pt_position pt_batch_leases_position(const pt_batch_leases *batch_leases) {
    return (pt_position){batch_leases->steps, lease_count(batch_leases)
                                                  ? ((const lease *)batch_leases->leases.data)->batch
                                                  : batch_leases->next};
}
