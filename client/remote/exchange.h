/* Sends the parts of a request to their shards, all at the same time, and each in pages of about chunk_bytes.
 * A page that fails goes to another replica. So does one that is overdue, and then the first answer wins. */
#pragma once

#include "client/core/graph.h"
#include "common/net/rpc/client.h"
#include "graph_engine/server/wire.h"

/* The rows of a request that one shard owns. The reply has been begun, and grows. */
typedef struct {
    uint32_t shard;
    pt_request request;
    pt_reply *reply;
    pt_page_sink sink; /* zeroed, unless it takes the values */
} pt_shard_request;

/* Zeroed is ready. It keeps its memory between requests. */
typedef struct {
    pt_rpc_queue *queue;
    pt_wire_memory wire;
    pt_buffer transfers;
    size_t open_calls;
    uint64_t movable_up_to; /* as in pt_call_needs */
} pt_exchange;

/* Work of the caller's own, which is done in short steps whenever no page has arrived. Zeroed is none. */
typedef struct {
    pontis_error *(*step)(void *context, bool *is_done);
    void *context;
} pt_idle_work;

/* Fills the reply of every part that has rows, and finishes the idle work. */
pontis_error *pt_exchange_run(pt_exchange *exchange, const pontis_graph *graph, const pt_shard_request *parts,
                              size_t count, pt_idle_work idle);
void pt_exchange_free(pt_exchange *exchange);
