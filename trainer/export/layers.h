/* A model's results for a set of nodes, a layer at a time over all neighbours, so that each edge is used once
 * in each layer. Workers take equal runs of each layer's nodes, and read one another's rows from files. */
#pragma once

#include "trainer/export/barrier.h"
#include "trainer/export/encoding.h"
#include "trainer/export/node_set.h"

/* A worker's share of `count` begins here. */
static inline uint64_t pt_share_start(uint64_t count, const pt_job_place *place, uint64_t worker) {
    return PT_MIN(count, worker * pt_ceil_div(count, place->worker_num));
}

typedef struct {
    pontis_error *(*take)(void *context, const uint64_t *nodes, size_t count, pt_node_results results);
    void *context;
} pt_result_sink;

/* Gives the sink this worker's share of the nodes. The only worker may do without a barrier: it then logs
 * nothing, and keeps the hidden layers in the temporary folder. */
pontis_error *pt_export_layers(pt_context *context, const pt_node_set *nodes, const pt_job_place *place,
                               pt_export_barrier *barrier, pt_result_sink sink);
