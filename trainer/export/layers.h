/* A model's results for a set of nodes, a layer at a time over all neighbours, so that each edge is used once
 * in each layer. Workers take equal runs of each layer's nodes, and read one another's rows from files. */
#pragma once

#include "trainer/export/barrier.h"
#include "trainer/export/node_set.h"
#include "trainer/export/writer.h"

/* A worker's share of `count` begins here. */
static inline uint64_t pt_share_start(uint64_t count, const pt_job_place *place, uint64_t worker) {
    return PT_MIN(count, worker * pt_ceil_div(count, place->worker_num));
}

/* The width of the embeddings. */
pontis_error *pt_export_dim(pt_context *context, size_t *out);
/* Gives the writer this worker's share of the nodes. */
pontis_error *pt_export_layers(pt_context *context, const pt_node_set *nodes, const pt_job_place *place,
                               pt_export_barrier *barrier, pt_export_writer *writer);
