/* Updates can *overtake* a split by time: they add train examples from after the held-out ones. The graph
 * then no longer looks split by time, though a score on it would be one of a model that knows the future. */
#pragma once

#include <pontis/pontis.h>
#include <stdbool.h>

/* `types` are those of the examples, or NULL for all. A graph that was never updated is never overtaken. */
pontis_error *pt_is_overtaken(pontis_graph *graph, pontis_entity entity, const char *types, bool *out);
