/* One batch's use of row tables. Reads are queued and then fetched together, since each fetch is a round trip
 * to the parameter servers. As with ops, a failure is kept in the tape, and after it nothing is done. */
#pragma once

#include "trainer/nn/tape.h"
#include "trainer/variables/variables.h"

typedef struct pt_lookup {
    struct pt_lookup *older;
    pt_row_read read;       /* with stamps */
    const void **addresses; /* instead of the read's values */
    bool needs_gradient;    /* in training, those of a learned table do */
    pt_tensor *rows;        /* its values, once they are fetched */
} pt_lookup;

/* Set the first two, and leave the rest zero. */
typedef struct {
    pt_tape *tape;
    pt_variables *variables;
    pt_lookup *newest;
    size_t waiting;
} pt_lookups;

/* Borrows the keys. NULL if the tape has failed. */
pt_lookup *pt_lookups_add(pt_lookups *lookups, uint32_t table, const uint64_t *keys, size_t count);
/* The same for a stored table, whose rows may then be read where they lie: see pt_scattered(). */
pt_lookup *pt_lookups_add_scattered(pt_lookups *lookups, uint32_t table, const uint64_t *keys, size_t count);
/* Fills in all that were added since the last call. */
void pt_lookups_fetch(pt_lookups *lookups);
/* For the next push. */
void pt_lookups_write(pt_lookups *lookups, const pt_row_update *update);
/* After the backward pass: writes the gradients of the learned rows. */
void pt_lookups_write_gradients(pt_lookups *lookups);
