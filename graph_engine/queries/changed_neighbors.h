/* One hop in a version that has updates. A node that they have not touched gets the draws that it has in the
 * build. */
#pragma once

#include "graph_engine/queries/query.h"

/* As a pt_query's `run`. `choice` is uniform where the request's is by weight and the graph has none. */
pontis_error *pt_changed_neighbors(const pt_shard *shard, const pt_request *request, pt_choice choice,
                                   uint64_t enough, pt_reply *reply);
/* The same, faster, for uniform draws without replacement from whole train rows, of at most
 * PT_MAX_LANE_PICKS. */
pontis_error *pt_changed_lanes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                               pt_reply *reply);
