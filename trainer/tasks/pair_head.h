/* A perceptron that scores a pair of nodes. Unlike a dot product it tells the source from the target. It
 * reads their rows, the pair's type and --example_features, and with --pair_past what the two have to do with
 * each other: their earlier edges either way round, their degrees, and their common neighbours. */
#pragma once

#include "trainer/tasks/context.h"
#include "trainer/tasks/pairs.h"

typedef enum { PT_FORWARD, PT_BACKWARD, PT_WAYS } pt_way;

/* The earlier edges of each candidate, one way round. */
typedef struct {
    pt_buffer meetings; /* how many, and the latest time */
    pt_buffer offsets;  /* into the list, which has the latest few, latest first */
    pt_edge_list edges;
} pt_pair_past;

/* A task's part of a batch. Zeroed is empty. */
typedef struct {
    pt_pair_batch pairs;  /* first, so that the batch's part is that too */
    pt_buffer candidates; /* the pairs to score: see pt_pair_head_add() */
    pt_edge_list shown;   /* what each shows of itself */
    pt_pair_past past[PT_WAYS];
    pt_buffer found;
} pt_head_batch;

/* For a task's `prepare`, once pt_target_edges_read() has given the pairs. It begins by making each a
 * candidate, in their order. */
pontis_error *pt_pair_head_begin(pt_batch *batch);
/* Adds a candidate that is like the pair, but for its target. *row is its place among the head's outputs. */
pontis_error *pt_pair_head_add(pt_batch *batch, size_t pair, uint64_t target, uint32_t *row);
/* With --temporal: makes the node at this end of a pair, 0 for the source, stand for one without any edge. */
void pt_pair_head_hide_past(pt_batch *batch, size_t pair, size_t end, uint64_t stand_in);
/* Sets the cut-offs, and fetches what the head reads. */
pontis_error *pt_pair_head_fetch(pt_batch *batch);
void pt_pair_head_release(void *own);

/* [candidates, outputs], from the seeds' rows. */
pt_tensor *pt_pair_head_forward(pt_forward *forward, pt_tensor *rows);
/* For pt_net_initialize(). */
void pt_pair_head_declare(pt_net *net);
