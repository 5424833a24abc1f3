/* The shard seam's remote side: the parts of a request, each sent to its shard at the same time, in pages,
 * and sent again to another replica from the page that failed. */
#pragma once

#include "client/remote/roster.h"
#include "graph_engine/query.h"

typedef struct {
    pt_roster *roster;
    const pt_manifest *manifest;
    double call_timeout;
    size_t chunk_bytes;
    const pt_shard *hosted; /* NULL, or a shard in this process, which is asked without gRPC */
} pt_remote;

/* One shard's share of a request. The caller sets the first three; a reply that was begun grows. */
typedef struct {
    uint32_t shard;
    pt_request request;
    pt_reply *reply;

    pt_replica *replica;
    pt_rpc_call *call;
    size_t rows_asked, rows_answered;
    uint64_t skip;
    double failing_since; /* 0 while all is well */
} pt_part;

/* Zeroed is ready. It keeps its memory between requests. */
typedef struct {
    pt_rpc_queue *queue;
    pt_rpc_inbox inbox;
} pt_exchange;

/* Fills the reply of every part that has rows. */
pontis_error *pt_exchange_run(pt_exchange *exchange, const pt_remote *remote, pt_part *parts, size_t count);
void pt_exchange_free(pt_exchange *exchange);
