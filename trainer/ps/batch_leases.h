/* Which batches of an asynchronous run are done, and who holds the others. */
#pragma once

#include "trainer/checkpoint/checkpoint.h"

/* Set the first four members and leave the rest zero. */
typedef struct {
    uint64_t next, end; /* batches that nobody has had yet */
    uint64_t
        window; /* no lease is this far beyond the oldest unfinished batch, so nobody races epochs ahead */
    uint64_t steps;
    uint64_t reassigned;
    pt_buffer leases;
} pt_ledger;

/* One step's batches. Unknown ones, which another has finished first, are ignored. */
void pt_ledger_finish(pt_ledger *ledger, const uint64_t *batches, size_t count);
/* Appends up to `wanted` numbers to `batches`: first those that were taken back. */
pontis_error *pt_ledger_lease(pt_ledger *ledger, uint32_t worker, size_t wanted, pt_buffer *batches);
void pt_ledger_take_back(pt_ledger *ledger, uint32_t worker);
pt_position pt_ledger_position(const pt_ledger *ledger);
