/* The trainer's batches: the task picks each one's seeds, and the graph's threads sample and fetch ahead. A
 * batch depends only on the options, its split and its number. */
#pragma once

#include <pontis/pontis.h>

#include "trainer/inputs/inputs.h"
#include "trainer/nn/cuda/staging.h"

struct pt_trainer;

typedef struct {
    /* Given. */
    const struct pt_trainer *trainer;
    pontis_split split;
    bool training, without_inputs;
    uint64_t number, epoch; /* the number counts through all epochs */
    uint64_t first, count;  /* its examples, as positions in the epoch's pass */
    uint64_t pass_seed;     /* the same for a whole epoch */
    uint64_t key;           /* its own randomness */

    /* From the task. */
    pt_buffer seeds;          /* handles: the model gives a row for each */
    pontis_options *sampling; /* to which it may add excluded edges and cut-offs; they stay until replaced */
    void *own;                /* the task's `batch_bytes`, zero at first and kept from batch to batch */

    /* From pt_batch_fetch(). */
    pontis_blocks *blocks; /* NULL for a shallow model */
    const uint64_t *nodes; /* the seeds, and then all that they reach */
    size_t node_count;
    pt_fetched_inputs inputs; /* of those nodes */
    double sample_seconds, fetch_seconds;

    pt_staging *staging; /* from pt_batch_stage() */
} pt_batch;

static inline size_t pt_batch_seed_count(const pt_batch *batch) {
    return batch->seeds.size / sizeof(uint64_t);
}

/* For a batch of one's own, outside a task's pass. Free it even after a failure. */
pontis_error *pt_batch_init(pt_batch *batch, const struct pt_trainer *trainer, bool training);
/* Samples from the seeds by the key, and fetches the inputs. NULL `fanouts` are the usual ones. */
pontis_error *pt_batch_fetch(pt_batch *batch, const char *fanouts);
/* With a device: readies for upload what every step sends. Call it again whenever the batch has changed. */
pontis_error *pt_batch_stage(pt_batch *batch);
void pt_batch_free(pt_batch *batch);

typedef struct pt_batches pt_batches;

/* Those of the train split are for training. */
pontis_error *pt_batches_open(const struct pt_trainer *trainer, pontis_split split, pt_batches **out);
uint64_t pt_batches_per_epoch(const pt_batches *batches);
/* For a caller that wants only their nodes. Call it first. */
void pt_batches_leave_out_inputs(pt_batches *batches);
/* They are delivered in the order asked for. At most pt_trainer_prefetch() may be waiting. */
pontis_error *pt_batches_request(pt_batches *batches, uint64_t number);
/* Instead: all of [first, end), each asked for when there is room. */
pontis_error *pt_batches_request_range(pt_batches *batches, uint64_t first, uint64_t end);
/* *out is NULL if none is waiting. It is valid until the next call. */
pontis_error *pt_batches_next(pt_batches *batches, const pt_batch **out);
void pt_batches_close(pt_batches *batches);
