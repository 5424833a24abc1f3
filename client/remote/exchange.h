/* The shard seam's remote side: the parts of a request, each sent to its shard at the same time, in pages. A
 * page that fails goes to another replica, and so does one that is overdue: the first answer wins. */
#pragma once

#include "client/remote/replica_set.h"
#include "graph_engine/queries/query.h"

#define PT_MAX_ATTEMPTS 4 /* at one page, at the same time */

typedef struct {
    pt_replica_set *replica_set;
    const pt_manifest *manifest;
    double call_timeout;
    size_t chunk_bytes;
    const pt_shard *hosted; /* NULL, or a shard in this process, which is asked without gRPC */
} pt_remote;

typedef struct {
    struct pt_part *part;
    pt_rpc_call *call; /* NULL if the place is free */
    size_t rows_asked;
    size_t largest_request; /* as it was known when the page was cut */
} pt_attempt;

/* One shard's share of a request. The caller sets the first three; a reply that was begun grows. */
typedef struct pt_part {
    uint32_t shard;
    pt_request request;
    pt_reply *reply;

    pt_attempt attempts[PT_MAX_ATTEMPTS];
    pt_turn turns[PT_MAX_ATTEMPTS]; /* of each attempt */
    double next_attempt_at;
    size_t rows_answered;
    uint64_t skip;
    pt_shard_wait wait;
    double refused_since; /* 0 unless its servers are busy */
} pt_part;

/* Zeroed is ready. It keeps its memory between requests. */
typedef struct {
    pt_rpc_queue *queue;
    pt_rpc_inbox inbox;
    size_t open_calls;
} pt_exchange;

/* Fills the reply of every part that has rows. */
pontis_error *pt_exchange_run(pt_exchange *exchange, const pt_remote *remote, pt_part *parts, size_t count);
void pt_exchange_free(pt_exchange *exchange);
