#include "graph_engine/server/handlers.h"

#include "common/base/clock.h"

/* Of a thread's memory between calls: enough for the usual chunk. */
#define MAX_KEPT ((size_t)24 << 20)
#define MAX_KEPT_FOR_WIRE ((size_t)8 << 20)
#define LAG_SECONDS 0.1      /* then the client had better ask another replica */
#define NEWEST_SECONDS 1.0   /* that takes a question to the log too */
#define BRIEF_WORK (1 << 20) /* about a millisecond */
#define WORK_OF_A_LOOKUP 64

static Pontis__Updates describe_updates(pt_follower *follower, pontis_error *stop) {
    const pt_follower_state state = pt_follower_state_of(follower);
    Pontis__Updates updates = PONTIS__UPDATES__INIT;
    updates.graph_version = state.version;
    updates.log_end = state.log_end;
    updates.lag_seconds = state.lag_seconds;
    updates.log_unreachable = state.is_log_away;
    updates.rejected = state.rejected;
    updates.bytes = state.bytes;
    updates.max_bytes = state.max_bytes;
    updates.compaction_due = state.is_compaction_due;
    updates.log = (char *)state.log;
    if (stop) updates.stop_reason = (char *)stop->message;
    updates.failed = stop && stop->code != PT_ELIMIT;
    return updates;
}

/* It does not wait for the version to be applied. */
static bool has_other_log(pt_follower *follower, const Pontis__DescribeRequest *request) {
    uint64_t version = PT_MIN(request->graph_version, INT64_MAX);
    if (!version || strstr(pt_follower_state_of(follower).log, "://")) return false;
    pontis_error *err = pt_follower_reach(follower, 0, &version);
    const bool is_other =
        err ? err->code == PT_ENOTFOUND
            : request->history && pt_follower_entry(follower, version).hash != request->history;
    pt_error_free(err);
    return is_other;
}

static pontis_error *describe(const pt_handler *server, pt_rpc_exchange *exchange) {
    const Pontis__DescribeRequest *request = (const Pontis__DescribeRequest *)exchange->request;
    const pt_shard *shard = server->shard;
    pontis_error *stop = shard ? pt_follower_stop_reason(shard->follower) : NULL;
    Pontis__Updates updates = PONTIS__UPDATES__INIT;
    if (shard) updates = describe_updates(shard->follower, stop);
    if (updates.failed && !request->even_if_failed) return stop;
    const pt_manifest *manifest = server->manifest;
    updates.lineage = manifest->origin.lineage;
    updates.has_other_log = shard && has_other_log(shard->follower, request);
    Pontis__Description description = PONTIS__DESCRIPTION__INIT;
    description.protocol = PT_PROTOCOL;
    description.sampler_version = PT_SAMPLER_VERSION;
    description.fingerprint = manifest->fingerprint;
    description.built_at = manifest->built_at;
    description.shard_idx = server->shard_idx;
    description.shard_num = server->shard_num;
    description.ready = shard && !updates.failed;
    description.updates = shard ? &updates : NULL;
    description.queries_served = server->queries_served;
    description.started_at = server->started_at;
    description.max_request_bytes = server->max_request_bytes;
    if (request->with_manifest)
        description.manifest = (ProtobufCBinaryData){manifest->text.size, manifest->text.data};
    pontis_error *err = pt_rpc_answer(exchange, &description.base);
    pt_error_free(stop);
    return err;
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

/* A narrow request is held to the limit of its plain form, since that is the memory that it comes to take. */
static pontis_error *check_size(const pt_handler *server, pt_rpc_exchange *exchange) {
    const size_t bytes = pt_request_widened_bytes((const Pontis__Request *)exchange->request);
    if (bytes <= server->max_request_bytes) return NULL;
    char what[80];
    snprintf(what, sizeof what, "a request that widens to %s bytes", pt_count_text(bytes).text);
    return pt_rpc_refuse(exchange, PT_REQUEST_LIMIT, what, pt_bytes_text(server->max_request_bytes).text);
}

/* One that is cut off from the log does not wait for it, and leaves the answer to a replica that is not. */
static pontis_error *find_newest(const pt_shard *built, const Pontis__Request *message, uint64_t *version) {
    const pt_follower_state state = pt_follower_state_of(built->follower);
    *version = state.is_log_away ? state.version : PT_NEWEST;
    pontis_error *err = state.is_log_away ? pt_follower_stop_reason(built->follower)
                                          : pt_shard_reach(built, NEWEST_SECONDS, version);
    if (err || message->even_without_log || !pt_follower_state_of(built->follower).is_log_away) return err;
    return PT_ERROR(PT_EBUSY, "it may lag, since it cannot reach the update log %s", state.log);
}

static pontis_error *find_version(const pt_shard *built, const Pontis__Request *message,
                                  const pt_query *query, pt_shard *out) {
    uint64_t version =
        message->graph_version ? PT_MIN(message->graph_version, INT64_MAX) : built->manifest->version;
    pontis_error *err = query == &pt_newest_query ? find_newest(built, message, &version)
                                                  : pt_shard_reach(built, LAG_SECONDS, &version);
    if (err && err->code == PT_ELIMIT) err->code = PT_EBUSY; /* another replica may have more memory */
    if (err) return err;
    *out = pt_shard_at(built, version);
    if (!message->history || pt_follower_entry(built->follower, version).hash == message->history)
        return NULL;
    return PT_ERROR(PT_EMISMATCH,
                    "its version %" PRIu64 " is not that of the other servers: it has read another log, %s",
                    version, pt_follower_state_of(built->follower).log);
}

static pontis_error *check_ownership(const pt_shard *shard, const pt_request *request) {
    for (size_t row = 0; row < request->rows;) {
        const pt_partition_run run = pt_request_run(shard->manifest, request, row);
        if (!pt_partition_is_loaded(&shard->partitions[run.partition]))
            return PT_ERROR(PT_ERANGE, "position %zu belongs to shard %u, and this is shard %u", row,
                            run.partition % shard->count, shard->index);
        row += run.rows;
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

/* The work for each row, as bytes to copy. It is 0 unless the request alone bounds it. */
static uint64_t work_of_row(const pt_manifest *manifest, const pt_request *request) {
    const pt_query *query = request->query;
    if (pt_request_has_filter(request) || request->has_start) return 0;
    if (query == &pt_find_nodes_query) return WORK_OF_A_LOOKUP;
    if (query == &pt_counts_query)
        return manifest->schema.type_count[PT_EDGES] * PT_SPLITS * WORK_OF_A_LOOKUP;
    if (query == &pt_node_features_query) {
        pt_shape shape = {0};
        pt_error_free(query->shape(manifest, request, &shape));
        return shape.row_items * pt_shape_item_bytes(&shape);
    }
    const bool draws = query == &pt_neighbors_query && request->choice <= PT_DRAW_BY_WEIGHT &&
                       !request->excluded_count && !request->arguments[PT_ARG_CUTOFFS];
    uint64_t work = 0;
    for (size_t g = 0; draws && g < request->group_count; g++)
        work += PT_MIN(request->groups[g].fanout, BRIEF_WORK) * WORK_OF_A_LOOKUP;
    return work;
}

static bool is_brief(const pt_shard *built, const Pontis__Request *message, const pt_request *request) {
    const uint64_t work = work_of_row(built->manifest, request);
    return work && request->rows <= BRIEF_WORK / work &&
           message->graph_version <= pt_follower_state_of(built->follower).version;
}

/* PT_ETIMEOUT if it must be brief, and is not. */
static pontis_error *answer_page(const pt_handler *server, pt_rpc_exchange *exchange, pt_reply *reply,
                                 pt_wire_memory *memory, Pontis__Reply *page) {
    const Pontis__Request *message = (const Pontis__Request *)exchange->request;
    pt_budget budget = pt_budget_start(server->max_work_seconds, exchange->abandoned);
    pt_request request = {0};
    pt_shape shape = {0};
    pontis_error *err = check_expectations(server, message);
    if (!err) err = check_size(server, exchange);
    if (!err) err = pt_request_from_wire(message, pt_query_find(exchange->method), memory, &request);
    if (!err && exchange->must_be_brief && !is_brief(server->shard, message, &request))
        err = PT_ERROR(PT_ETIMEOUT, "the call is not brief");
    pt_shard shard;
    if (!err) err = find_version(server->shard, message, request.query, &shard);
    if (err) return err;
    const pt_manifest manifest = pt_shard_manifest(&shard);
    err = pt_request_check(&manifest, &request, &shape);
    if (!err) err = check_ownership(&shard, &request);
    if (err) return err;
    const uint64_t most = fit_page(server, message, &shape, &request);
    request.budget = &budget;
    /* Each page of a row computes it again, so one that time may cut short must fit in the first. */
    if (message->reply_bytes && !message->skip_items) request.most_steps = PT_MAX(most, 2) - 1;
    err = pt_shard_answer(&shard, &request, shape, most, reply);
    if (err) return err;
    if (*exchange->abandoned) return PT_ERROR(PT_ECANCELLED, "the caller has left");
    if (reply->lacking) {
        pontis__reply__init(page);
        page->lacking = reply->lacking;
        return NULL;
    }
    /* A caller that sets reply_bytes expects pages, so a short one does. */
    if (budget.is_spent && (!message->reply_bytes || message->skip_items || !reply->rows))
        return pt_rpc_refuse(exchange, PT_WORK_LIMIT,
                             reply->rows ? "the work for the request" : "the work for one row",
                             pt_double_text(server->max_work_seconds).text);
    const pt_page_cut cut = {message->skip_items, most, .is_narrow = message->protocol >= PT_NARROW_PROTOCOL};
    return pt_reply_to_wire(reply, &manifest, cut, memory, page);
}

/* Each array is sent from the buffer that has it in its final form. */
static pontis_error *send_page(pt_rpc_exchange *exchange, const Pontis__Reply *page, pt_handler_memory *own) {
    pt_buffer *owners[PT_ARRAYS + 2] = {[PT_ARRAYS] = &own->wire.narrow_counts};
    for (pt_array a = 0; a < PT_ARRAYS; a++)
        owners[a] = own->wire.narrow[a].size ? &own->wire.narrow[a] : &own->reply.arrays[a];
    return pt_rpc_answer_from(exchange, &page->base, owners);
}

void pt_handler_memory_free(pt_handler_memory *memory) {
    pt_reply_free(&memory->reply);
    pt_wire_memory_trim(&memory->wire, 0);
}

pontis_error *pt_handle_call(void *context, pt_rpc_exchange *exchange) {
    pt_handler *server = context;
    if (!strcmp(exchange->method, "Describe")) return describe(server, exchange);
    pt_handler_memory *own = &server->memories[exchange->must_be_brief ? 0 : 1 + pt_pool_thread_number()];
    Pontis__Reply page;
    pontis_error *err = answer_page(server, exchange, &own->reply, &own->wire, &page);
    if (!err) err = send_page(exchange, &page, own);
    if (!err && pt_query_find(exchange->method) != &pt_newest_query)
        server->queries_served++; /* part of opening */
    if (!err) server->last_query_at = pt_now();
    if (pt_reply_capacity(&own->reply) > MAX_KEPT) pt_reply_free(&own->reply);
    pt_wire_memory_trim(&own->wire, MAX_KEPT_FOR_WIRE);
    return exchange->must_be_brief ? pt_error_ignore(err, PT_ETIMEOUT) : err;
}
