/* Looking up node columns in a graph's schema, and lists of names. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/cli/options.h"

#define PT_NO_COLUMN SIZE_MAX

/* The feature number of a node type's column, or PT_NO_COLUMN. */
size_t pt_node_column(const pontis_graph *graph, uint32_t type, const char *name);

static inline bool pt_type_has_nodes(const pontis_graph *graph, uint32_t type) {
    return pontis_graph_count(graph, PONTIS_NODES, type, PONTIS_SPLIT_ANY) > 0;
}

/* Whether a sample shows that the texts or int64 values of a feature's name serve as categories: they repeat,
 * and are not all the same. */
pontis_error *pt_column_repeats(pontis_graph *graph, size_t feature, bool *out);

/* Splits "a,b" into texts that live in `arena`. An empty or repeated name is refused, citing `option`. */
pontis_error *pt_names_split(pt_arena *arena, const char *option, const char *text, pt_text_list *out);
