/* The lookups that are not in the public API. */
#pragma once

#include "client/core/graph.h"

/* Whether nodes lie in the partitions that their ids hash to. It looks at some from all over the graph, and
 * so gives every process the same answer, whichever shard it hosts. */
pontis_error *pt_is_placed_by_hash(pontis_graph *graph, bool *out);
