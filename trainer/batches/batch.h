/* A batch: seed nodes that a task picks, the blocks that are sampled from them, and the inputs of all their
 * nodes. */
#pragma once

#include "client/core/selection.h"
#include "trainer/inputs/edge_inputs.h"
#include "trainer/nn/cuda/staging.h"

typedef struct pt_batch pt_batch;

typedef struct {
    pt_fanouts fanouts;
    pt_named_value options[16]; /* of pontis_sample_blocks() */
} pt_sampling;

/* How a model's batches are made. Threads: it is only read, by any number. */
typedef struct {
    const pt_settings *settings;
    const pt_inputs *inputs;
    const pt_edge_inputs *edge_inputs; /* NULL if messages have none */
    pt_sampling sampling[2];           /* for scoring, and for training. A shallow model's have no hops */
    pt_staging_pool *staging;          /* NULL without a device */
    size_t prefetch;
    uint64_t time_window;  /* in the graph's unit, or 0 */
    const pt_clock *clock; /* where that ends for a seed without a time, */
    bool sees_only_train;  /* and for a later one, if the edges in between are held out */

    /* The task's part: see task.h. */
    const struct pt_model *model; /* only handed on */
    size_t own_bytes;
    pontis_error *(*prepare)(pt_batch *batch);
    pontis_error *(*find_members)(pt_batch *batch);
    void (*release)(void *own);
} pt_batch_source;

/* The labels of some nodes or edges: see labels.h. Zeroed is empty. */
typedef struct {
    pontis_result *values;
    pontis_result *types; /* if there are several, since each numbers its own classes */
} pt_labels;

struct pt_batch {
    /* Given. */
    const pt_batch_source *source;
    const struct pt_model *model;
    pontis_split split;
    bool training, without_inputs;
    uint64_t number, epoch; /* the number counts through all epochs */
    uint64_t first, count;  /* its examples, as positions in the epoch's pass */
    uint64_t pass_seed;     /* the same for a whole epoch */
    uint64_t key;           /* its own randomness */
    size_t max_rows;        /* if not 0: more nodes and edges with inputs than this are PT_ELIMIT */

    /* From the task. */
    pt_buffer seeds;          /* handles: the model gives a row for each */
    pontis_options *sampling; /* to which it may add excluded edges and cut-offs; they stay until replaced */
    void *own;                /* the task's `batch_bytes`, zero at first and kept from batch to batch */
    pontis_result *read, *scratch; /* for its queries: the examples, and all else */
    pt_labels labels;              /* of the examples, if they have any */

    /* From pt_batch_fetch(). */
    pontis_blocks *blocks; /* NULL for a shallow model */
    const uint64_t *nodes; /* the seeds or their members, and then all that those reach */
    size_t node_count;
    pt_fetched_inputs inputs; /* of those nodes */
    pt_edge_list *edges;      /* of each hop, if the source has inputs for them */
    double sample_seconds, fetch_seconds;
    pt_short_text window_start;

    pt_staging *staging; /* from pt_batch_stage() */
};

static inline size_t pt_batch_seed_count(const pt_batch *batch) {
    return batch->seeds.size / sizeof(uint64_t);
}

/* For a batch of one's own, outside a task's pass. Free it even after a failure. */
pontis_error *pt_batch_init(pt_batch *batch, const pt_batch_source *source, bool training);
/* Samples from the seeds by the key, and fetches the inputs. NULL `fanouts` are the usual ones. */
pontis_error *pt_batch_fetch(pt_batch *batch, const char *fanouts);
/* With a device: readies for upload what every step sends. Call it again whenever the batch has changed. */
pontis_error *pt_batch_stage(pt_batch *batch);
void pt_batch_free(pt_batch *batch);

/* INT64_MAX if there are none. */
int64_t pt_batch_cutoff(const pt_batch *batch, size_t seed);

/* One hop of the blocks, as the ops take it. */
pt_adjacency pt_blocks_edges(const pontis_blocks *blocks, size_t hop);
