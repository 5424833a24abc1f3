/* The handlers of pontis.proto: from a message to a page of its answer, within the server's limits. */
#pragma once

#include "common/net/rpc/server.h"
#include "graph_engine/server/wire.h"

/* What a thread keeps between calls. Zeroed is empty. */
typedef struct {
    pt_reply reply;
    pt_wire_memory wire;
} pt_handler_memory;

typedef struct {
    const pt_manifest *manifest;
    uint32_t shard_idx, shard_num;
    _Atomic(pt_shard *) shard; /* NULL while loading */
    int64_t started_at;
    size_t max_request_bytes, max_reply_bytes;
    double max_work_seconds;
    pt_handler_memory *memories; /* the network thread's, and one for each of the pool's */
    _Atomic uint64_t queries_served;
    _Atomic double last_query_at;
} pt_handler;

void pt_handler_memory_free(pt_handler_memory *memory);
/* A pt_rpc_service's handler, whose context is a pt_handler. */
pontis_error *pt_handle_call(void *context, pt_rpc_exchange *exchange);
