/* Which columns are inputs, and whether as numbers or as categories. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "trainer/options/settings.h"

#define PT_NO_COLUMN SIZE_MAX

/* The feature number of a type's column, or PT_NO_COLUMN. */
size_t pt_type_column(const pontis_graph *graph, pontis_entity entity, uint32_t type, const char *name);

static inline bool pt_type_is_used(const pontis_graph *graph, pontis_entity entity, uint32_t type) {
    return pontis_graph_count(graph, entity, type, PONTIS_SPLIT_ANY) > 0;
}

/* The first feature that has this name, or PT_NO_COLUMN. A name has one kind on all types. */
size_t pt_first_column(const pontis_graph *graph, pontis_entity entity, const char *name);

/* Refuses a column that cannot be an input. */
pontis_error *pt_column_check(const pontis_graph *graph, pontis_entity entity, const char *name);
/* Whether a new model reads it as numbers: as the settings say, or else as its values suggest. */
pontis_error *pt_column_is_numeric(pontis_graph *graph, pontis_entity entity, const pt_settings *settings,
                                   const char *name, bool *out);

/* Appends to "a,b" every column that is fit to be an input, and says what it leaves out. */
pontis_error *pt_columns_list_usable(pontis_graph *graph, pontis_entity entity, const pt_settings *settings,
                                     pt_buffer *list);
/* Notes in the settings such column of nodes. */
pontis_error *pt_features_choose(pontis_graph *graph, pt_settings *settings);
/* Refuses a name in --numerical or --categorical that cannot be read so, or that --features lacks. */
pontis_error *pt_features_check(const pontis_graph *graph, const pt_settings *settings);

/* The `nodes` or the `edges` of a result. */
static inline const uint64_t *pt_result_handles(const pontis_result *result, pontis_entity entity) {
    return entity == PONTIS_NODES ? pontis_result_nodes(result) : pontis_result_edges(result);
}

/* "node" or "edge" */
static inline const char *pt_entity_word(pontis_entity entity) {
    return entity == PONTIS_NODES ? "node" : "edge";
}

/* Splits "a,b" into texts that live in `arena`. An empty or repeated name is refused, citing `option`. */
pontis_error *pt_names_split(pt_arena *arena, const char *option, const char *text, pt_text_list *out);
