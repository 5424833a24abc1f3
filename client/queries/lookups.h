/* The lookups that are not in the public API. */
#pragma once

#include "client/core/graph.h"

#define PT_NO_ID_SPACE UINT64_MAX

/* Takes "type:" off the front of an id, where each type has its own, and gives the id's space. */
uint64_t pt_take_id_space(const pt_schema *schema, const char **id);
/* Whether nodes lie in the partitions that their ids hash to. It looks at some from all over the graph, and
 * so gives every process the same answer, whichever shard it hosts. */
pontis_error *pt_is_placed_by_hash(pontis_graph *graph, bool *out);
