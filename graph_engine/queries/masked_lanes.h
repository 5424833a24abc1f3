/* The usual hop under a condition: uniform draws without replacement from whole train rows, of at most
 * PT_MAX_LANE_PICKS. It draws what the general way does, but counts a row's bits where that lists its spans.
 */
#pragma once

#include "graph_engine/queries/query.h"

/* As a pt_query's `run`, in a build's own version, for a request with masks. */
pontis_error *pt_masked_lanes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                              pt_reply *reply);
