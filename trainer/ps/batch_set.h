/* The batches of an asynchronous run that have been learned. Set `floor` and leave the rest zero. */
#pragma once

#include "trainer/variables/checkpoint.h"

typedef struct {
    uint64_t floor;  /* it has every batch below this, and not this one */
    pt_buffer above; /* of uint64_t, in order */
} pt_batch_set;

static inline size_t pt_batches_above(const pt_batch_set *set) {
    return set->above.size / sizeof(uint64_t);
}

bool pt_batch_set_has(const pt_batch_set *set, uint64_t batch);
pontis_error *pt_batch_set_add(pt_batch_set *set, uint64_t batch);

/* A checkpoint's position says only up to where all batches are learned. A file beside it lists any others.
 */
pontis_error *pt_batch_set_write(const pt_batch_set *set, const char *folder,
                                 const pt_checkpoint *checkpoint);
/* Free `above` even after a failure. */
pontis_error *pt_batch_set_read(const char *folder, const pt_checkpoint *checkpoint, pt_batch_set *out);
