#include "client/remote/exchange.h"

#include <math.h>

#include "client/remote/replica_set.h"
#include "client/remote/target_supply.h"
#include "common/base/clock.h"

#define MAX_ATTEMPTS 4      /* at one page, at the same time */
#define RETRY_SECONDS 0.003 /* when no replica could take a page */
#define HEDGE_RETRY_SECONDS 0.05

/* One call for a page. */
typedef struct {
    struct transfer *part;
    pt_rpc_call *call; /* NULL if the slot is free */
    size_t rows_asked;
    size_t largest_request; /* as it was known when the page was cut */
} page_call;

/* How far one pt_shard_request has got. */
typedef struct transfer {
    pt_exchange *exchange;
    const pontis_graph *graph;
    uint32_t shard;
    const pt_request *request;
    pt_reply *reply;
    pt_page_sink sink;
    page_call attempts[MAX_ATTEMPTS];
    pt_pick picks[MAX_ATTEMPTS]; /* of each attempt */
    double next_attempt_at;      /* INFINITY if none is planned */
    size_t rows_answered;        /* by the last page */
    uint64_t skip;               /* the items already received of a row that takes several pages */
    pt_shard_wait wait;
    double refused_since; /* 0 unless its servers are busy */
    size_t supplies;      /* of targets */
} transfer;

static size_t shared_bytes(const pt_request *request) {
    return request->excluded_count * sizeof(pt_edge_key) +
           (request->condition.count + request->targets.digests.count) * sizeof(uint64_t);
}

/* As many of the rows left as fit in a message, and as its reply is likely to hold. */
static size_t rows_to_ask(const transfer *part, size_t largest) {
    const pt_request *request = part->request;
    const pt_shape *shape = &part->reply->shape;
    const size_t chunk_bytes = part->graph->chunk_bytes;
    if (part->skip) return 1;
    const size_t for_rows = largest - PT_MIN(largest, shared_bytes(request));
    const size_t room = PT_MIN(chunk_bytes, for_rows / 2) + 1; /* texts may add half as much again */
    size_t asked_bytes = sizeof(uint32_t);
    for (pt_argument a = 0; a < PT_ARGS; a++)
        asked_bytes += request->arguments[a] ? pt_argument_words(a) * sizeof(uint64_t) : 0;
    const size_t answered_bytes = pt_shape_row_bytes(shape) + shape->row_items * pt_shape_item_bytes(shape);
    const size_t first = part->reply->rows;
    size_t rows = PT_MIN(pt_ceil_div(room, asked_bytes), pt_ceil_div(chunk_bytes, answered_bytes));
    rows = PT_MIN(rows, request->rows - first);
    if (part->rows_answered) rows = PT_MIN(rows, 4 * part->rows_answered);
    const uint64_t *text = request->text_offsets;
    while (text && rows > 1 && text[first + rows] - text[first] > room / 2) rows /= 2;
    return rows;
}

/* With the targets from the partition that the server is `lacking` on, unless that is 0. */
static pontis_error *send_page(transfer *part, size_t slot, uint32_t lacking) {
    page_call *attempt = &part->attempts[slot];
    const size_t largest = pt_replica_set_largest_request(part->graph->replica_set);
    const size_t for_targets = lacking ? (largest - PT_MIN(largest, shared_bytes(part->request))) / 2 : 0;
    *attempt = (page_call){
        .part = part, .rows_asked = rows_to_ask(part, largest - for_targets), .largest_request = largest};
    pt_request page = pt_request_slice(part->request, part->reply->rows, attempt->rows_asked);
    pt_target_supply supply = {.rounds = part->supplies};
    pontis_error *err = lacking ? pt_target_supply_fill(&supply, lacking, for_targets, &page) : NULL;
    part->supplies = supply.rounds;
    if (err) { /* which is not this replica's fault */
        pt_reply_free(&supply.members);
        pt_error_free(pt_replica_set_release(part->graph->replica_set, &part->picks[slot], NULL));
        return err;
    }
    char method[64];
    snprintf(method, sizeof method, PT_SERVICE_PATH "%s", page.query->method);
    Pontis__Request message;
    err = pt_request_to_wire(&page, &part->exchange->wire, &message);
    message.protocol = PT_PROTOCOL;
    message.sampler_version = PT_SAMPLER_VERSION;
    message.fingerprint = part->graph->manifest->fingerprint;
    if (pt_has_updates(part->graph->manifest)) {
        message.graph_version = part->graph->manifest->version;
        message.history = part->graph->manifest->history;
    }
    message.even_without_log = part->picks[slot].is_without_log;
    message.shard_idx = part->shard;
    message.shard_num = part->graph->shard_count;
    message.reply_bytes = part->graph->chunk_bytes;
    message.skip_items = part->skip;
    if (!err)
        err = pt_rpc_call_start(part->exchange->queue, part->picks[slot].channel, method, &message.base,
                                part->graph->call_timeout, attempt, &attempt->call);
    pt_wire_memory_trim(&part->exchange->wire, SIZE_MAX);
    pt_reply_free(&supply.members);
    if (err) return pt_replica_set_release(part->graph->replica_set, &part->picks[slot], err);
    part->exchange->open_calls++;
    return NULL;
}

static bool has_open_attempt(const transfer *part) {
    bool any = false;
    for (size_t i = 0; i < MAX_ATTEMPTS; i++) any |= part->attempts[i].call != NULL;
    return any;
}

/* Sends the part's next page, for the first time or once more, if a replica can take it. */
static pontis_error *attempt_page(transfer *part) {
    const bool is_hedge = has_open_attempt(part);
    size_t slot = 0;
    while (slot < MAX_ATTEMPTS && part->attempts[slot].call) slot++;
    const pt_manifest *manifest = part->graph->manifest;
    pt_call_needs needs = {pt_has_updates(manifest) ? manifest->version : 0, part->exchange->movable_up_to};
    if (part->request->query == &pt_newest_query) needs.version = PT_NEWEST;
    pt_pick pick = {0};
    pontis_error *err = NULL;
    if (slot < MAX_ATTEMPTS && is_hedge)
        pick = pt_replica_set_pick_other(part->graph->replica_set, part->shard, needs.version, part->picks,
                                         MAX_ATTEMPTS);
    else if (slot < MAX_ATTEMPTS)
        err = pt_replica_set_pick(part->graph->replica_set, part->shard, needs, &part->wait, &pick);
    if (!pick.replica) {
        part->next_attempt_at = pt_now() + (is_hedge ? HEDGE_RETRY_SECONDS : RETRY_SECONDS);
        return err;
    }
    part->picks[slot] = pick;
    part->next_attempt_at = pick.overdue_at;
    return send_page(part, slot, 0);
}

static void abandon_attempts(transfer *part) {
    for (size_t i = 0; i < MAX_ATTEMPTS; i++) {
        if (!part->attempts[i].call) continue;
        pt_rpc_call_abandon(part->exchange->queue, part->attempts[i].call);
        part->attempts[i].call = NULL;
        part->exchange->open_calls--;
        pt_error_free(pt_replica_set_release(part->graph->replica_set, &part->picks[i],
                                             PT_ERROR(PT_ECANCELLED, "not needed")));
    }
}

/* Frees the refusal of a busy server, unless refusals have gone on for too long. */
static pontis_error *note_busy(transfer *part, pontis_error *refusal) {
    const double now = pt_now();
    part->wait = (pt_shard_wait){0};
    if (!part->refused_since) part->refused_since = now;
    if (now - part->refused_since > part->graph->call_timeout)
        return pt_error_prefix(refusal, "gave up on shard %u after %g s (call_timeout)", part->shard,
                               part->graph->call_timeout);
    pt_error_free(refusal);
    return NULL;
}

/* Succeeds also where the page has to be asked for again. */
static pontis_error *accept_page(page_call *attempt, pt_rpc_fields *page) {
    transfer *part = attempt->part;
    pt_pick *pick = &part->picks[attempt - part->attempts];
    const page_call ended = *attempt;
    const size_t rows_before = part->reply->rows;
    const size_t limit = pt_rpc_call_exceeded_limit(ended.call);
    pontis_error *err = pt_rpc_call_finish_in_place(ended.call, page);
    *attempt = (page_call){0};
    part->exchange->open_calls--;
    const uint64_t lacking = err ? 0 : page->varints[PT_LACKING_FIELD];
    if (lacking) return send_page(part, (size_t)(pick - part->picks), (uint32_t)PT_MIN(lacking, UINT32_MAX));
    if (!err)
        err = pt_reply_from_wire(page, part->graph->manifest, ended.rows_asked, part->sink.take != NULL,
                                 &part->skip, part->reply);
    /* Another has told of this version, so its view of a shared folder is out of date. */
    if (err && err->code == PT_ENOTFOUND && pick->version &&
        pick->version <= part->graph->built->state.newest_seen) {
        err = pt_error_prefix(err, "it lags");
        err->code = PT_EBUSY;
    }
    if (err && !part->wait.since) part->wait.since = pt_now();
    if (!err) {
        part->rows_answered = PT_MAX(part->reply->rows - rows_before, 1);
        part->wait = (pt_shard_wait){0};
        part->refused_since = 0;
        part->supplies = 0;
        abandon_attempts(part);
    }
    err = pt_replica_set_release(part->graph->replica_set, pick, err);
    /* A server that was restarted while we were idle may have a lower limit than it told us. */
    if (limit && limit < ended.largest_request) {
        pt_replica_set_limit_requests(part->graph->replica_set, limit);
        pt_error_free(err);
        err = NULL;
    }
    if (err && err->code == PT_EBUSY) err = note_busy(part, err);
    if (err || has_open_attempt(part)) return err;
    part->next_attempt_at = INFINITY;
    return part->reply->rows < part->request->rows ? attempt_page(part) : NULL;
}

/* A sink comes last, so that the server works on the next page meanwhile. */
static pontis_error *receive_page(page_call *attempt) {
    const transfer *part = attempt->part;
    const size_t rows_before = part->reply->rows;
    pt_rpc_fields page;
    pontis_error *err = accept_page(attempt, &page);
    if (!err && part->sink.take && part->reply->rows > rows_before)
        err = pt_page_pour(&page, rows_before, part->reply, part->sink);
    pt_rpc_fields_free(&page);
    return err;
}

static pontis_error *make_due_attempts(transfer *parts, size_t count) {
    const double now = pt_now();
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < count; p++)
        if (parts[p].next_attempt_at <= now) err = attempt_page(&parts[p]);
    return err;
}

static pontis_error *answer_here(const pt_shard *shard, const pt_shard_request *part) {
    pt_reply *reply = part->reply;
    pontis_error *err = pt_answer_here(shard, &part->request, reply->shape, reply);
    return err || !part->sink.take ? err : pt_page_pour(NULL, 0, reply, part->sink);
}

pontis_error *pt_exchange_run(pt_exchange *exchange, const pontis_graph *graph, const pt_shard_request *parts,
                              size_t count, pt_idle_work idle) {
    if (!exchange->queue) exchange->queue = pt_rpc_queue_new();
    pontis_error *err = pt_buffer_resize(&exchange->transfers, count, sizeof(transfer));
    if (err) return err;
    transfer *transfers = exchange->transfers.data;
    const pt_shard_request *own = NULL;
    for (const pt_shard_request *part = parts; part < parts + count; part++) {
        if (part->request.rows && graph->hosted && part->shard == graph->hosted->index) own = part;
        transfers[part - parts] =
            (transfer){.exchange = exchange,
                       .graph = graph,
                       .shard = part->shard,
                       .request = &part->request,
                       .reply = part->reply,
                       .sink = part->sink,
                       .next_attempt_at = part->request.rows && part != own ? 0 : INFINITY};
    }
    err = make_due_attempts(transfers, count);
    /* Last, so that the other shards work meanwhile. */
    if (!err && own) err = answer_here(graph->hosted, own);
    for (bool is_idle = !idle.step; !err;) {
        double next = INFINITY;
        for (size_t p = 0; p < count; p++) next = PT_MIN(next, transfers[p].next_attempt_at);
        const bool is_answered = !exchange->open_calls && isinf(next);
        if (is_answered && is_idle) return NULL;
        /* Answers come first: a call may look overdue only because this thread was away. */
        page_call *ended =
            is_answered
                ? NULL
                : pt_rpc_queue_next(exchange->queue, is_idle ? PT_MAX(next - pt_now(), RETRY_SECONDS) : 0);
        err = ended ? receive_page(ended) : make_due_attempts(transfers, count);
        if (!err && !ended && !is_idle) err = idle.step(idle.context, &is_idle);
    }
    for (size_t p = 0; p < count; p++) abandon_attempts(&transfers[p]);
    return err;
}

void pt_exchange_free(pt_exchange *exchange) {
    pt_rpc_queue_free(exchange->queue);
    pt_wire_memory_trim(&exchange->wire, 0);
    pt_buffer_free(&exchange->transfers);
}
