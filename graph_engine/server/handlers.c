#include "graph_engine/server/handlers.h"

#include "graph_engine/server/wire.h"

#define MAX_KEPT ((size_t)24 << 20) /* of a thread's memory between calls: enough for the usual chunk */

static pontis_error *describe(const pt_handler *server, pt_rpc_exchange *exchange) {
    const pt_manifest *manifest = server->manifest;
    Pontis__Description description = PONTIS__DESCRIPTION__INIT;
    description.protocol = PT_PROTOCOL;
    description.sampler_version = PT_SAMPLER_VERSION;
    description.fingerprint = manifest->fingerprint;
    description.built_at = manifest->built_at;
    description.shard_idx = server->shard_idx;
    description.shard_num = server->shard_num;
    description.ready = server->shard != NULL;
    description.queries_served = server->queries_served;
    description.started_at = server->started_at;
    description.max_request_bytes = server->max_request_bytes;
    if (((const Pontis__DescribeRequest *)exchange->request)->with_manifest)
        description.manifest = (ProtobufCBinaryData){manifest->text.size, manifest->text.data};
    return pt_rpc_answer(exchange, &description.base);
}

static pontis_error *check_expectations(const pt_handler *server, const Pontis__Request *message) {
    if (message->protocol > PT_PROTOCOL)
        return PT_ERROR(PT_EMISMATCH, "the request needs protocol %u, and this server speaks %d",
                        message->protocol, PT_PROTOCOL);
    if (message->sampler_version && message->sampler_version != PT_SAMPLER_VERSION)
        return PT_ERROR(PT_EMISMATCH, "the request needs sampler version %u, and this server has %d",
                        message->sampler_version, PT_SAMPLER_VERSION);
    if (message->fingerprint && message->fingerprint != server->manifest->fingerprint)
        return PT_ERROR(PT_EMISMATCH,
                        "the request is for build %016" PRIx64 ", and this server has %016" PRIx64,
                        message->fingerprint, server->manifest->fingerprint);
    if (message->shard_num &&
        (message->shard_num != server->shard_num || message->shard_idx != server->shard_idx))
        return PT_ERROR(PT_EMISMATCH, "the request is for shard %u of %u, and this is shard %u of %u",
                        message->shard_idx, message->shard_num, server->shard_idx, server->shard_num);
    return server->shard ? NULL : PT_ERROR(PT_EUNAVAILABLE, "the server is still loading");
}

static pontis_error *check_ownership(const pt_shard *shard, const pt_request *request) {
    for (size_t row = 0; row < request->rows; row++) {
        const uint32_t partition = pt_request_partition(shard->manifest, request, row);
        if (!pt_partition_is_loaded(&shard->partitions[partition]))
            return PT_ERROR(PT_ERANGE, "position %zu belongs to shard %u, and this is shard %u", row,
                            partition % shard->count, shard->index);
    }
    return NULL;
}

/* Leaves in the request the rows that a page has room for, and gives the items that it has room for. */
static uint64_t fit_page(const pt_handler *server, const Pontis__Request *message, const pt_shape *shape,
                         pt_request *request) {
    const size_t row_bytes = pt_shape_row_bytes(shape), item_bytes = pt_shape_item_bytes(shape);
    const size_t room = server->max_reply_bytes;
    /* A row that is being paged is all that matters until it is finished. */
    request->rows = PT_MIN(request->rows, message->skip_items ? 1 : room / 2 / row_bytes);
    const uint64_t most = (room - request->rows * row_bytes) / item_bytes;
    return message->reply_bytes ? PT_MIN(most, pt_ceil_div(message->reply_bytes, item_bytes)) : most;
}

static pontis_error *answer_page(const pt_handler *server, pt_rpc_exchange *exchange, pt_reply *reply,
                                 pt_arena *memory, Pontis__Reply *page) {
    const Pontis__Request *message = (const Pontis__Request *)exchange->request;
    pt_budget budget = pt_budget_start(server->max_work_seconds, exchange->abandoned);
    pt_request request = {0};
    pt_shape shape = {0};
    pontis_error *err = check_expectations(server, message);
    if (!err) err = pt_request_from_wire(message, pt_query_find(exchange->method), memory, &request);
    if (!err) err = pt_request_check(server->manifest, &request, &shape);
    if (!err) err = check_ownership(server->shard, &request);
    if (err) return err;
    const uint64_t most = fit_page(server, message, &shape, &request);
    request.budget = &budget;
    /* Each page of a row computes it again, so one that time may cut short must fit in the first. */
    if (message->reply_bytes && !message->skip_items) request.most_steps = PT_MAX(most, 2) - 1;
    err = pt_shard_answer(server->shard, &request, shape, most, reply);
    if (err) return err;
    if (*exchange->abandoned) return PT_ERROR(PT_ECANCELLED, "the caller has left");
    /* A caller that sets reply_bytes expects pages, so a short one does. */
    if (budget.is_spent && (!message->reply_bytes || message->skip_items || !reply->rows))
        return pt_rpc_refuse(exchange, PT_WORK_LIMIT,
                             reply->rows ? "the work for the request" : "the work for one row",
                             pt_double_text(server->max_work_seconds).text);
    return pt_reply_to_wire(reply, message->skip_items, most, memory, page);
}

pontis_error *pt_handle_call(void *context, pt_rpc_exchange *exchange) {
    pt_handler *server = context;
    if (!strcmp(exchange->method, "Describe")) return describe(server, exchange);
    pt_reply *reply = &server->replies[pt_pool_thread_number()];
    pt_arena memory = {0};
    Pontis__Reply page;
    pontis_error *err = answer_page(server, exchange, reply, &memory, &page);
    if (!err) err = pt_rpc_answer(exchange, &page.base);
    if (!err) server->queries_served++;
    if (pt_reply_capacity(reply) > MAX_KEPT) pt_reply_free(reply);
    pt_arena_free(&memory);
    return err;
}
