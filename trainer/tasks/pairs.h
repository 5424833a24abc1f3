/* What the link and unsupervised tasks share. An example is a pair of nodes, its score is the dot product of
 * their rows, and it is set against negatives: other nodes of the target's type, in the target's place. */
#pragma once

#include "client/queries/overlaps.h"
#include "sampler/relabel.h"
#include "trainer/tasks/model.h"

typedef struct {
    uint64_t source, target;
    uint32_t target_type;
    uint32_t edge_type; /* that strict negatives avoid; 0 in training, which has none */
    int64_t time;       /* 0 without --temporal */
    size_t position;    /* in the order of arrival */
} pt_pair;

/* A task's state. */
typedef struct {
    bool softmax, by_degree;
    pontis_options *edges[PONTIS_SPLIT_TEST + 1]; /* the target edges of each split */
    pontis_options *held_out;                     /* those of valid and test; NULL if there are none */
    pt_buffer overlaps;                           /* see client/queries/overlaps.h */
    pontis_options *starts, *walks;               /* of the unsupervised task */
} pt_pair_state;

/* A task's part of a batch. Zeroed is empty. */
typedef struct {
    pt_buffer pairs; /* pt_pair */
    size_t negatives;
    pt_buffer picks; /* for pt_pair_scores(): each pair's source, target and negatives, as rows of seeds */

    /* Scratch. */
    pt_buffer nodes, cutoffs; /* the seeds, before equal ones are merged */
    pt_buffer sources, others, numbers;
    pt_relabel_scratch relabel;
    pontis_result *read, *asked;
} pt_pair_batch;

static inline size_t pt_pair_count(const pt_pair_batch *own) {
    return own->pairs.size / sizeof(pt_pair);
}

/* pairs.c */

/* Empties it for the next batch. */
pontis_error *pt_pairs_begin(pt_pair_batch *own);
/* Fills in the pairs' target types and positions, and orders them into runs: of equal types, by time. */
pontis_error *pt_pairs_sort(pt_pair_batch *own, pontis_graph *graph);
size_t pt_pairs_run_length(const pt_pair_batch *own, size_t first);
/* How many pairs of a run share their negatives: `most`, or with --temporal so few that they are close in
 * time. Such a group's targets and negatives all have the cut-off of its earliest pair. An earlier one for
 * the negatives alone would give the targets away, as the nodes with the longer past. */
size_t pt_pairs_group_size(const pt_model *model, size_t run_length, size_t most);
/* From the sorted pairs: draws negatives, which are strict in scoring, and sets the seeds and their cut-offs.
 */
pontis_error *pt_pairs_choose_seeds(pt_batch *batch);
void pt_pairs_release(void *context);

/* pairs_edges.c */

/* Appends the edge types that are not added reverses: all, or only those that have held-out edges. */
pontis_error *pt_pairs_list_types(const pontis_graph *graph, bool only_held_out, pt_buffer *list);
/* Opens the task on edges of these types, or if NULL of all but the added reverses. With --temporal those are
 * only the types that have held-out edges, if any has: the others' train edges may lie in their future. */
pontis_error *pt_pairs_open(pt_model *model, const char *edge_types);
void pt_pairs_close(void *context);
/* Sorted pairs from the batch's part of the pass over its split's edges, which it hides from the sampling.
 * Train edges that would give a held-out one away are left out. */
pontis_error *pt_pairs_read_edges(pt_batch *batch);
/* Both that and pt_pairs_choose_seeds(). */
pontis_error *pt_pairs_prepare_edges(pt_batch *batch);
/* Options that select the nodes of the target's type, the edges of the pair's type in any split, or both, and
 * set one `more`. Free *out even after a failure. */
enum { PT_CANDIDATES = 1, PT_KNOWN_EDGES = 2 };
pontis_error *pt_pair_options(const pontis_graph *graph, const pt_pair *pair, unsigned filters,
                              pt_named_value more, pontis_options **out);
/* Excludes the overlaps, and any edges that the scratch lists. It lists none after pt_pairs_begin(). */
pontis_error *pt_pairs_exclude(const pt_pair_state *state, pt_pair_batch *own, pontis_options *options);

/* pairs_judge.c and pairs_rank.c */

/* Unless --eval_negatives is given, ranks among all nodes if that is affordable. */
pontis_error *pt_pairs_choose_ranking(pt_model *model);
pt_tensor *pt_pairs_loss(pt_pass *pass, pt_tensor *rows);
pontis_error *pt_pairs_score(pt_context *context, pontis_split split, pt_scorecard *card);
