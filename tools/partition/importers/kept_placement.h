/* Where a compaction puts the nodes of a graph that was placed by locality or by a file. */
#pragma once

#include "graph_engine/updates/changes.h"

/* Whether every node of a build is in the partition that its id's hash names. All partitions are loaded. */
bool pt_has_hashed_placement(const pt_manifest *manifest, const pt_partition *partitions);

/* A partition for each node that the updates have added, in the order of their handles: that of most of its
 * neighbours in train, while that has room, and else its hash's. The caller frees *out. */
pontis_error *pt_place_added_nodes(pt_snapshot at, uint32_t **out);
