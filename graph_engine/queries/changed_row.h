/* The edges of a node that updates have touched, as a request sees them in one version: those of the build
 * less the removed ones, and then the added ones. Selecting them costs the row's changes, and never its
 * degree. */
#pragma once

#include "graph_engine/queries/request.h"
#include "graph_engine/updates/changes.h"

/* Zeroed is empty. It keeps its memory between uses. */
typedef struct {
    pt_snapshot at;
    const pt_partition *partition;
    bool is_by_time; /* then `built` counts slots of the time order */
    pt_row built;
    pt_buffer added; /* of pt_edge */
    uint64_t size;   /* an edge's index counts through both */

    pt_buffer spans, hidden, holes, kept, recent, sums, weights, scratch, indexes;
    pt_buffer chosen; /* of pt_edge */
} pt_changed_row;

/* The way of choosing decides the order of the build's edges. */
pontis_error *pt_changed_row_select(pt_snapshot at, uint64_t node, const pt_row_filter *filter,
                                    pt_choice choice, pt_changed_row *row);
/* The same in the build's own version, for the size and the weight alone. */
pontis_error *pt_built_row_select(const pt_partition *partition, uint64_t node, const pt_row_filter *filter,
                                  pt_changed_row *row);
pontis_error *pt_changed_row_weight(pt_changed_row *row, double *out);
/* Fills `chosen`. */
pontis_error *pt_changed_row_choose(pt_changed_row *row, pt_choice choice, bool replace, uint64_t fanout,
                                    pt_random *random);
void pt_changed_row_free(pt_changed_row *row);

/* By the filter's types, times and exclusions. */
bool pt_is_visible(const pt_row_filter *filter, uint64_t source, const pt_edge *edge);
/* For qsort_r(): two pt_edge of a row, in the order that the pt_choice at `context` takes them. */
int pt_compare_edges(const void *left, const void *right, void *context);

/* A uniform draw from the node's train edges that needs no selecting. It gives up if it keeps meeting removed
 * ones. */
bool pt_changed_row_try(pt_snapshot at, uint64_t node, pt_random *random, uint64_t *target);
