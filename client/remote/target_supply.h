/* Brings a shard the members of a request's targets that it lacks. A client holds only what one request can.
 */
#pragma once

#include "graph_engine/queries/query.h"

typedef struct pt_target_source {
    /* Gives the rows of ListMatches for these keys. */
    pontis_error *(*list)(const struct pt_target_source *source, const uint64_t *keys, size_t count,
                          pt_reply *out);
} pt_target_source;

/* For one request and shard. Zeroed is before the first. */
typedef struct {
    size_t rounds;
    pt_reply members;
} pt_target_supply;

/* Sets the request's members, from the partition that is `lacking` on, to about `max_bytes`. */
pontis_error *pt_target_supply_fill(pt_target_supply *supply, uint32_t lacking, size_t max_bytes,
                                    pt_request *request);

/* pt_shard_answer() for all rows, in a shard of this process. */
pontis_error *pt_answer_here(const pt_shard *shard, const pt_request *request, pt_shape shape,
                             pt_reply *reply);
