/* Which node columns are inputs, and whether as numbers or as categories. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "trainer/options/settings.h"

#define PT_NO_COLUMN SIZE_MAX

/* The feature number of a node type's column, or PT_NO_COLUMN. */
size_t pt_node_column(const pontis_graph *graph, uint32_t type, const char *name);

static inline bool pt_type_has_nodes(const pontis_graph *graph, uint32_t type) {
    return pontis_graph_count(graph, PONTIS_NODES, type, PONTIS_SPLIT_ANY) > 0;
}

/* The first feature of nodes that has this name, or PT_NO_COLUMN. A name has one kind on all types. */
size_t pt_first_node_column(const pontis_graph *graph, const char *name);

/* Refuses a column that cannot be an input. */
pontis_error *pt_column_check(const pontis_graph *graph, const char *name);
/* Whether a new model reads it as numbers: as the settings say, or else as its values suggest. */
pontis_error *pt_column_is_numeric(pontis_graph *graph, const pt_settings *settings, const char *name,
                                   bool *out);

/* Notes in the settings every column that is fit to be an input, and says what it leaves out. */
pontis_error *pt_features_choose(pontis_graph *graph, pt_settings *settings);
/* Refuses a name in --numerical or --categorical that cannot be read so, or that --features lacks. */
pontis_error *pt_features_check(const pontis_graph *graph, const pt_settings *settings);

/* Splits "a,b" into texts that live in `arena`. An empty or repeated name is refused, citing `option`. */
pontis_error *pt_names_split(pt_arena *arena, const char *option, const char *text, pt_text_list *out);
