/* The edges that lead to some nodes. A graph stores only out-edges, and an index of the others would double
 * it for the sake of removals. So this reads all of a shard's edges, once for any number of nodes. */
#pragma once

#include "graph_engine/updates/changes.h"

/* Appends their handles, also of those that have been removed. The nodes are the keys of a list of
 * pt_stamped. */
pontis_error *pt_find_in_edges(const pt_changes *changes, const pt_stamped_list *nodes, pt_buffer *handles);
