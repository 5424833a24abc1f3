/* When a split's examples happen, from a sample of them.
 *
 * Updates can *overtake* a split by time: they add train examples from after the held-out ones. The graph
 * then no longer looks split by time. It still needs cut-offs, and a score on it would be one of a model that
 * knows the future.
 *
 * Edges that updates add without a time may be as late, and no cut-off hides them. Those that came with the
 * import are taken to be old, and so are all of a type that has no times. */
#pragma once

#include <pontis/pontis.h>

#include "graph_engine/format/import_settings.h"

typedef struct {
    int64_t first, last;             /* the first is the greater if there are no times */
    int64_t usual_first, usual_last; /* without the strays at either end */
    int64_t likely_last;             /* the latest that is no further past the usual ones than those span */
} pt_period;

/* Of the edges of these types. For test, it falls back on valid if that finds no times. */
pontis_error *pt_edge_period(pontis_graph *graph, const char *types, pontis_split split, pt_period *out);
/* `types` are those of the examples, or NULL for all. A graph that was never updated is never overtaken. */
pontis_error *pt_is_overtaken(pontis_graph *graph, pontis_entity entity, const char *types, bool *out);
/* The name of a type that has such edges, or NULL. */
pontis_error *pt_find_untimed_updates(pontis_graph *graph, const char **type_name);
/* Of edges. */
pontis_error *pt_type_has_times(pontis_graph *graph, uint32_t type, bool *out);
/* Adds the types that are split by time in this graph. New arrays come from `memory`. */
pontis_error *pt_note_time_splits(pontis_graph *graph, pt_arena *memory, pt_split_notes *notes);
