/* Where the epochs lie among a run's batches, which are numbered through. They have one length for as long as
 * the run stays on one version of the graph. */
#pragma once

#include "common/base/base.h"
#include "sampler/random.h"

typedef struct {
    uint64_t first, first_batch; /* the first epoch on this version, and where it begins */
    uint64_t batches;            /* in each from then on */
} pt_epochs;

/* How many are complete before this batch. */
static inline uint64_t pt_epochs_before(pt_epochs epochs, uint64_t batch) {
    return epochs.first + (batch - PT_MIN(batch, epochs.first_batch)) / epochs.batches;
}

/* The batch that an epoch begins with. */
static inline uint64_t pt_epoch_start(pt_epochs epochs, uint64_t epoch) {
    const pt_u128 start =
        epochs.first_batch + (pt_u128)(epoch - PT_MIN(epoch, epochs.first)) * epochs.batches;
    return (uint64_t)PT_MIN(start, INT64_MAX);
}
