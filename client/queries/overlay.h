/* A graph with more nodes and edges, which only its opener sees. No server and no log learns of them. */
#pragma once

#include "client/core/graph.h"
#include "graph_engine/updates/batch.h"

/* Opens `graph` as it would be after a batch that removes nothing, and refuses what an update would, in the
 * same words. New nodes get the handles from pontis_graph_node_limit() on. The batch's rows get their handles
 * and types, and it must outlive *out, which pontis_graph_close() closes. *out may be overlaid in turn.
 *
 * It answers for ids, nodes, edges, features, degrees, neighbours and blocks. A node that has gained no edge
 * gets the draws that it has in `graph`. The handles of its own edges have gaps. Other queries give
 * PT_EUNSUPPORTED. */
pontis_error *pt_overlay_open(pontis_graph *graph, pt_update_batch *batch, pontis_graph **out);
/* The handle of the edge that a row of the batch's edges made, or was the same as. */
uint64_t pt_overlay_edge(const pontis_graph *overlay, size_t row);

/* The latest time of an edge that updates since the build, or overlays, have added to a split and not
 * removed, which may be PONTIS_SPLIT_ANY; or else PT_NO_TIME. An edge counts even if it was there already, or
 * is gone again. It asks no server. */
int64_t pt_latest_added_time(const pontis_graph *graph, pontis_split split);
