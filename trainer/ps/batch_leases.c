#include "trainer/ps/batch_leases.h"

#include <string.h>

#define NOBODY UINT32_MAX

/* They are kept in the order of their batches. */
typedef struct {
    uint64_t batch;
    uint32_t worker;
} lease;

static size_t lease_count(const pt_ledger *ledger) {
    return ledger->leases.size / sizeof(lease);
}

void pt_ledger_finish(pt_ledger *ledger, const uint64_t *batches, size_t count) {
    lease *leases = ledger->leases.data;
    bool any_known = false;
    for (size_t b = 0; b < count; b++) {
        size_t at = 0;
        while (at < lease_count(ledger) && leases[at].batch != batches[b]) at++;
        if (at == lease_count(ledger)) continue;
        ledger->leases.size -= sizeof *leases;
        memmove(leases + at, leases + at + 1, (lease_count(ledger) - at) * sizeof *leases);
        any_known = true;
    }
    ledger->steps += any_known;
}

pontis_error *pt_ledger_lease(pt_ledger *ledger, uint32_t worker, size_t wanted, pt_buffer *batches) {
    pontis_error *err = NULL;
    for (size_t at = 0; !err && wanted && at < lease_count(ledger); at++) {
        lease *open = (lease *)ledger->leases.data + at;
        if (open->worker != NOBODY) continue;
        open->worker = worker;
        ledger->reassigned++;
        wanted--;
        err = pt_buffer_append(batches, &open->batch, sizeof open->batch);
    }
    const uint64_t limit = PT_MIN(ledger->end, pt_ledger_position(ledger).batches + ledger->window);
    for (; !err && wanted && ledger->next < limit; wanted--) {
        const lease fresh = {ledger->next, worker};
        err = pt_buffer_append(&ledger->leases, &fresh, sizeof fresh);
        ledger->next += !err;
        if (!err) err = pt_buffer_append(batches, &fresh.batch, sizeof fresh.batch);
    }
    return err;
}

void pt_ledger_take_back(pt_ledger *ledger, uint32_t worker) {
    lease *leases = ledger->leases.data;
    for (size_t at = 0; at < lease_count(ledger); at++)
        if (leases[at].worker == worker) leases[at].worker = NOBODY;
}

pt_position pt_ledger_position(const pt_ledger *ledger) {
    return (pt_position){ledger->steps,
                         lease_count(ledger) ? ((const lease *)ledger->leases.data)->batch : ledger->next};
}
