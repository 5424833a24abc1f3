/* Finds an added edge among many between the same two nodes, such as a chat's messages, by its time. In a
 * graph without times it goes by the weight. Pairs with few edges are not indexed, and take no memory here.
 */
#pragma once

#include "graph_engine/updates/changes.h"

/* Call it with each edge that a row gains. */
pontis_error *pt_pair_index_add(pt_changes *changes, pt_partition_changes *partition, pt_edge_place place);
/* Appends a pt_edge for each added edge of a row that has the target and time of `like`, and perhaps for
 * others to that target. */
pontis_error *pt_pair_index_find(pt_snapshot at, const pt_partition_changes *partition, uint32_t row,
                                 const pt_edge *like, pt_buffer *found);
