#include "client/remote/exchange.h"

#include <math.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "graph_engine/server/wire.h"

#define SECONDS_WITHOUT_REPLICA 0.003 /* until the roster is asked again */
#define SECONDS_WITHOUT_OTHER 0.05

/* As many of the rows left as fit in a message, and as its reply is likely to hold. */
static size_t rows_to_ask(const pt_remote *remote, const pt_part *part, size_t largest) {
    const pt_request *request = &part->request;
    const pt_shape *shape = &part->reply->shape;
    if (part->skip) return 1;
    const size_t for_rows = largest - PT_MIN(largest, request->excluded_count * sizeof(pt_edge_key));
    const size_t room = PT_MIN(remote->chunk_bytes, for_rows / 2) + 1; /* texts may add half as much again */
    size_t asked_bytes = sizeof(uint32_t);
    for (pt_argument a = 0; a < PT_ARGS; a++)
        asked_bytes += request->arguments[a] ? pt_argument_words(a) * sizeof(uint64_t) : 0;
    const size_t answered_bytes = pt_shape_row_bytes(shape) + shape->row_items * pt_shape_item_bytes(shape);
    const size_t first = part->reply->rows;
    size_t rows = PT_MIN(pt_ceil_div(room, asked_bytes), pt_ceil_div(remote->chunk_bytes, answered_bytes));
    rows = PT_MIN(rows, request->rows - first);
    if (part->rows_answered) rows = PT_MIN(rows, 4 * part->rows_answered);
    const uint64_t *text = request->text_offsets;
    while (text && rows > 1 && text[first + rows] - text[first] > room / 2) rows /= 2;
    return rows;
}

static pontis_error *send_page(pt_exchange *exchange, const pt_remote *remote, pt_part *part, size_t place) {
    pt_attempt *attempt = &part->attempts[place];
    const size_t largest = pt_replica_set_largest_request(remote->replica_set);
    *attempt =
        (pt_attempt){part, .rows_asked = rows_to_ask(remote, part, largest), .largest_request = largest};
    const pt_request page = pt_request_slice(&part->request, part->reply->rows, attempt->rows_asked);
    char method[64];
    snprintf(method, sizeof method, PT_SERVICE_PATH "%s", page.query->method);
    pt_arena memory = {0};
    Pontis__Request message;
    pontis_error *err = pt_request_to_wire(&page, &memory, &message);
    message.protocol = PT_PROTOCOL;
    message.sampler_version = PT_SAMPLER_VERSION;
    message.fingerprint = remote->manifest->fingerprint;
    message.shard_idx = part->shard;
    message.shard_num = pt_replica_set_shards(remote->replica_set);
    message.reply_bytes = remote->chunk_bytes;
    message.skip_items = part->skip;
    if (!err)
        err = pt_rpc_call_start(exchange->queue, part->turns[place].channel, method, &message.base,
                                remote->call_timeout, attempt, &attempt->call);
    pt_arena_free(&memory);
    if (err) return pt_replica_set_end_turn(remote->replica_set, &part->turns[place], err);

    exchange->open_calls++;
    return NULL;
}

static bool has_open_attempt(const pt_part *part) {
    bool any = false;
    for (size_t i = 0; i < PT_MAX_ATTEMPTS; i++) any |= part->attempts[i].call != NULL;
    return any;
}

/* Sends the part's next page, for the first time or once more, if a replica can take it. */
static pontis_error *attempt_page(pt_exchange *exchange, const pt_remote *remote, pt_part *part) {
    const bool is_hedge = has_open_attempt(part);
    size_t place = 0;
    while (place < PT_MAX_ATTEMPTS && part->attempts[place].call) place++;
    pt_turn turn = {0};
    pontis_error *err = NULL;
    if (place < PT_MAX_ATTEMPTS && is_hedge)
        turn = pt_replica_set_take_other_turn(remote->replica_set, part->shard, part->turns, PT_MAX_ATTEMPTS);
    else if (place < PT_MAX_ATTEMPTS)
        err = pt_replica_set_take_turn(remote->replica_set, part->shard, &part->wait, &turn);
    if (!turn.replica) {
        part->next_attempt_at = pt_now() + (is_hedge ? SECONDS_WITHOUT_OTHER : SECONDS_WITHOUT_REPLICA);
        return err;
    }
    part->turns[place] = turn;
    part->next_attempt_at = turn.overdue_at;
    return send_page(exchange, remote, part, place);
}

static void abandon_attempts(pt_exchange *exchange, const pt_remote *remote, pt_part *part) {
    for (size_t i = 0; i < PT_MAX_ATTEMPTS; i++) {
        if (!part->attempts[i].call) continue;
        pt_rpc_call_abandon(exchange->queue, part->attempts[i].call);
        part->attempts[i].call = NULL;
        exchange->open_calls--;
        pt_error_free(pt_replica_set_end_turn(remote->replica_set, &part->turns[i],
                                              PT_ERROR(PT_ECANCELLED, "not needed")));
    }
}

static void note_answer(pt_part *part, size_t rows) {
    part->rows_answered = PT_MAX(rows, 1);
    part->wait = (pt_shard_wait){0};
    part->refused_since = 0;
}

/* Takes a refusal, and gives it back once they have gone on too long. */
static pontis_error *note_busy(const pt_remote *remote, pt_part *part, pontis_error *refusal) {
    const double now = pt_now();
    part->wait = (pt_shard_wait){0};
    if (!part->refused_since) part->refused_since = now;
    if (now - part->refused_since > remote->call_timeout)
        return pt_error_prefix(refusal, "gave up on shard %u after %g s (call_timeout)", part->shard,
                               remote->call_timeout);
    pt_error_free(refusal);
    return NULL;
}

/* Succeeds also where the page has to be asked for again. */
static pontis_error *receive_page(pt_exchange *exchange, const pt_remote *remote, pt_attempt *attempt) {
    pt_part *part = attempt->part;
    pt_turn *turn = &part->turns[attempt - part->attempts];
    const pt_attempt ended = *attempt;
    const size_t rows_before = part->reply->rows;
    const size_t limit = pt_rpc_call_exceeded_limit(ended.call);
    const ProtobufCMessage *message = NULL;
    pontis_error *err =
        pt_rpc_call_finish(ended.call, &pontis__reply__descriptor, &exchange->inbox, &message);
    *attempt = (pt_attempt){0};
    exchange->open_calls--;
    if (!err)
        err = pt_reply_from_wire((const Pontis__Reply *)message, remote->manifest, ended.rows_asked,
                                 &part->skip, part->reply);
    if (!err) note_answer(part, part->reply->rows - rows_before);
    if (!err) abandon_attempts(exchange, remote, part);
    if (err && !part->wait.since) part->wait.since = pt_now();
    err = pt_replica_set_end_turn(remote->replica_set, turn, err);
    /* A server that was restarted while we were idle may have a lower limit than it told us. */
    if (limit && limit < ended.largest_request) {
        pt_replica_set_limit_requests(remote->replica_set, limit);
        pt_error_free(err);
        err = NULL;
    }
    if (err && err->code == PT_EBUSY) err = note_busy(remote, part, err);
    if (err || has_open_attempt(part)) return err;
    part->next_attempt_at = INFINITY;
    return part->reply->rows < part->request.rows ? attempt_page(exchange, remote, part) : NULL;
}

static double earliest_attempt(const pt_part *parts, size_t count) {
    double earliest = INFINITY;
    for (size_t p = 0; p < count; p++) earliest = PT_MIN(earliest, parts[p].next_attempt_at);
    return earliest;
}

static pontis_error *make_due_attempts(pt_exchange *exchange, const pt_remote *remote, pt_part *parts,
                                       size_t count) {
    const double now = pt_now();
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < count; p++)
        if (parts[p].next_attempt_at <= now) err = attempt_page(exchange, remote, &parts[p]);
    return err;
}

pontis_error *pt_exchange_run(pt_exchange *exchange, const pt_remote *remote, pt_part *parts, size_t count) {
    if (!exchange->queue) exchange->queue = pt_rpc_queue_new();
    const pt_part *own = NULL;
    for (pt_part *part = parts; part < parts + count; part++) {
        if (part->request.rows && remote->hosted && part->shard == remote->hosted->index) own = part;
        part->next_attempt_at = part->request.rows && part != own ? 0 : INFINITY;
    }
    pontis_error *err = make_due_attempts(exchange, remote, parts, count);
    /* Last, so that the other shards work meanwhile. */
    if (!err && own)
        err = pt_shard_answer(remote->hosted, &own->request, own->reply->shape, PT_ALL, own->reply);
    while (!err) {
        const double next = earliest_attempt(parts, count);
        if (!exchange->open_calls && isinf(next)) return NULL;
        /* Answers come first: a call may look overdue only because this thread was away. */
        pt_attempt *ended =
            pt_rpc_queue_next(exchange->queue, PT_MAX(next - pt_now(), SECONDS_WITHOUT_REPLICA));
        err =
            ended ? receive_page(exchange, remote, ended) : make_due_attempts(exchange, remote, parts, count);
    }
    for (size_t p = 0; p < count; p++) abandon_attempts(exchange, remote, &parts[p]);
    return err;
}

void pt_exchange_free(pt_exchange *exchange) {
    pt_rpc_queue_free(exchange->queue);
    pt_rpc_inbox_free(&exchange->inbox);
}
