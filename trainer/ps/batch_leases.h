/* Which batches of an asynchronous run are done, and which worker has each of the others. A lost worker's
 * batches go to another, and a batch that is finished twice counts once. */
#pragma once

#include "trainer/ps/batch_set.h"

/* Set the first three members and leave the rest zero. */
typedef struct {
    uint64_t next, end; /* the batches that are not in `leases` yet */
    uint64_t window;    /* leases stay this near the oldest unfinished batch, so nobody races epochs ahead */
    uint64_t reassigned;
    pt_buffer leases; /* of pt_batch_lease, in the order of their batches */
} pt_batch_leases;

typedef struct {
    uint64_t batch;
    uint64_t worker;
} pt_batch_lease;

/* The batches whose number is `shard` modulo `shards`. Zeroed is all. */
typedef struct {
    uint32_t shard, shards;
} pt_batch_preference;

/* For a new one whose `next` is the set's floor: it will not lease what the set has. */
pontis_error *pt_batch_leases_skip(pt_batch_leases *self, const pt_batch_set *learned);
/* One step's batches. Unknown ones, which another has finished first, are ignored. */
void pt_batch_leases_finish(pt_batch_leases *self, const uint64_t *batches, size_t count);
/* Appends up to `wanted` numbers to `batches`: first those that were taken back, then those that the worker
 * prefers, unless they are far ahead of one that nobody has had. */
pontis_error *pt_batch_leases_lease(pt_batch_leases *self, uint32_t worker, size_t wanted,
                                    pt_batch_preference preference, pt_buffer *batches);
void pt_batch_leases_take_back(pt_batch_leases *self, uint32_t worker);
bool pt_batch_leases_has_any(const pt_batch_leases *self, uint32_t worker);
/* Every batch below this number is finished. */
uint64_t pt_batch_leases_done(const pt_batch_leases *self);
