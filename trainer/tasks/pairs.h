/* A batch of pairs of nodes, and their negatives: other nodes of the target's type, in the target's place.
 * Encoding a node costs far more than scoring a pair, so pairs share their negatives in groups, as in
 * PyTorch-BigGraph (Lerer et al., 2019). */
#pragma once

#include "client/queries/overlaps.h"
#include "sampler/relabel.h"
#include "trainer/tasks/model.h"

typedef struct {
    uint64_t source, target;
    uint32_t target_type;
    uint32_t edge_type; /* that strict negatives avoid; 0 when a dot product trains */
    int64_t time;       /* 0 without --temporal */
    int64_t edge_time;  /* with --recency, in a graph that has times */
    uint64_t edge;      /* its handle */
    float edge_weight;
    size_t position; /* in the order of arrival */
} pt_pair;

/* A task's part of a batch. Zeroed is empty. */
typedef struct {
    pt_buffer pairs; /* pt_pair */
    size_t negatives;
    pt_buffer picks;   /* for pt_pair_scores(): each pair's source, target and negatives, as rows of seeds */
    pt_buffer weights; /* float: of each pair's loss. Empty if they are alike */

    /* Scratch, which whoever makes the pairs may use too. */
    pt_buffer nodes, cutoffs; /* the seeds, before equal ones are merged */
    pt_buffer sources, others, numbers;
    pt_relabel_scratch relabel;
    pontis_options *options; /* see pt_pairs_select() */
} pt_pair_batch;

static inline size_t pt_pair_count(const pt_pair_batch *own) {
    return own->pairs.size / sizeof(pt_pair);
}

static inline bool pt_goes_by_recency(const pt_model *model) {
    return model->settings->recency && pontis_graph_has_edge_times(model->graph);
}

/* Empties it for the next batch. */
void pt_pairs_begin(pt_pair_batch *own);
/* Orders the pairs into runs: of equal types, by time. */
void pt_pairs_order(pt_pair_batch *own);
/* The same, after filling in their target types and positions. */
pontis_error *pt_pairs_sort(const pt_batch *batch);
size_t pt_pairs_run_length(const pt_pair_batch *own, size_t first);
/* How many pairs of a run share their negatives: `most`, or with --temporal so few that they are close in
 * time. Such a group's targets and negatives all have the cut-off of its earliest pair. An earlier one for
 * the negatives alone would give the targets away, as the nodes with the longer past. */
size_t pt_pairs_group_size(const pt_model *model, size_t run_length, size_t most);
/* From the sorted pairs: draws negatives, evenly or `by_degree`, and sets the seeds and their cut-offs. In
 * scoring the negatives are strict: none is linked to the pair's source. */
pontis_error *pt_pairs_choose_seeds(pt_batch *batch, bool by_degree);
void pt_pairs_release(void *context);

/* Sets the batch's own `options` to select the nodes of the target's type, the edges of the pair's type in
 * any split, or both, and to one `more`. */
enum { PT_CANDIDATES = 1, PT_KNOWN_EDGES = 2 };
pontis_error *pt_pairs_select(const pt_batch *batch, const pt_pair *pair, unsigned filters,
                              pt_named_value more);
/* Appends the edge types that are not added reverses: all, or only those that have held-out edges. */
pontis_error *pt_pairs_list_types(const pontis_graph *graph, bool only_held_out, pt_buffer *list);
