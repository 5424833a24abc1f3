/* A run of nodes as batches with their neighbourhoods, each made while the one before it is used. A batch
 * ends where its nodes' degrees use up a budget, so that hubs cannot make it large. What is drawn for a node
 * does not depend on its batch. */
#pragma once

#include "trainer/export/node_set.h"
#include "trainer/tasks/model.h"

/* The most neighbours of one group that a node may take. A larger hub gets a sample of so many. */
#define PT_SWEEP_MAX_NEIGHBORS 65536

typedef struct {
    const pt_model *model;
    const pt_node_set *nodes;
    uint64_t first, end;
    pt_text_list hops; /* the entries of the fan-outs */
    size_t budget;     /* of nodes and edges in the last hop; a single seed may exceed it */
    size_t first_hop;  /* the number of the first of them, among the model's */
    bool with_inputs;
    bool takes_all;     /* of every hop, as far as it may */
    bool at_node_times; /* this or the next is needed for more than one hop */
    bool counts_seeds;  /* for the budget, and not their edges */
} pt_sweep;

pontis_error *pt_sweep_run(const pt_sweep *sweep,
                           pontis_error *(*visit)(void *context, const pt_batch *batch), void *context);
