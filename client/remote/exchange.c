#include "client/remote/exchange.h"

#include <stdio.h>

#include "common/clock.h"
#include "graph_engine/wire.h"

/* As many of the rows left as fit in a message, and as its reply is likely to hold. */
static size_t rows_to_ask(const pt_remote *remote, const pt_part *part) {
    const pt_request *request = &part->request;
    const pt_shape *shape = &part->reply->shape;
    if (part->skip) return 1;
    size_t asked_bytes = sizeof(uint32_t),
           answered_bytes = sizeof(uint32_t) + shape->row_items * pt_shape_item_bytes(shape);
    for (pt_argument a = 0; a < PT_ARGS; a++)
        asked_bytes += request->arguments[a] ? pt_argument_words(a) * sizeof(uint64_t) : 0;
    for (pt_array a = 0; a < PT_FIRST_ITEM_ARRAY; a++) answered_bytes += pt_array_item_size(shape, a);
    const size_t first = part->reply->rows;
    size_t rows =
        PT_MIN(request->rows - first, pt_ceil_div(remote->chunk_bytes, PT_MAX(asked_bytes, answered_bytes)));
    if (part->rows_answered) rows = PT_MIN(rows, 4 * part->rows_answered);
    const uint64_t *text = request->text_offsets;
    while (text && rows > 1 && text[first + rows] - text[first] > remote->chunk_bytes / 2) rows /= 2;
    return rows;
}

static pontis_error *send_page(pt_exchange *exchange, const pt_remote *remote, pt_part *part) {
    part->rows_asked = rows_to_ask(remote, part);
    const pt_request page = pt_request_slice(&part->request, part->reply->rows, part->rows_asked);
    char method[64];
    snprintf(method, sizeof method, PT_SERVICE_PATH "%s", page.query->method);
    pt_arena memory = {0};
    Pontis__Request message;
    pontis_error *err = pt_request_to_wire(&page, &memory, &message);
    message.protocol = PT_PROTOCOL;
    message.sampler_version = PT_SAMPLER_VERSION;
    message.fingerprint = remote->manifest->fingerprint;
    message.shard_idx = part->shard;
    message.shard_num = pt_roster_shards(remote->roster);
    message.reply_bytes = remote->chunk_bytes;
    message.skip_items = part->skip;
    if (!err)
        err = pt_roster_acquire(remote->roster, part->shard,
                                part->failing_since ? part->failing_since : pt_now(), &part->replica);
    if (!err) {
        err = pt_rpc_call_start(exchange->queue, pt_replica_channel(part->replica), method, &message.base,
                                remote->call_timeout, part, &part->call);
        if (err) pt_error_free(pt_roster_release(remote->roster, part->replica, NULL));
    }
    pt_arena_free(&memory);
    return err;
}

/* Succeeds also where the page has to be asked for again. */
static pontis_error *receive_page(pt_exchange *exchange, const pt_remote *remote, pt_part *part,
                                  bool abandoned) {
    const ProtobufCMessage *message = NULL;
    const size_t rows_before = part->reply->rows;
    pontis_error *err =
        pt_rpc_call_finish(part->call, &pontis__reply__descriptor, &exchange->inbox, &message);
    part->call = NULL;
    if (abandoned) {
        pt_error_free(err);
        return pt_roster_release(remote->roster, part->replica, NULL);
    }
    if (!err)
        err = pt_reply_from_wire((const Pontis__Reply *)message, remote->manifest, part->rows_asked,
                                 &part->skip, part->reply);
    if (!err) {
        part->rows_answered = PT_MAX(part->reply->rows - rows_before, 1);
        part->failing_since = 0;
    } else if (!part->failing_since) {
        part->failing_since = pt_now();
    }
    return pt_roster_release(remote->roster, part->replica, err);
}

pontis_error *pt_exchange_run(pt_exchange *exchange, const pt_remote *remote, pt_part *parts, size_t count) {
    if (!exchange->queue) exchange->queue = pt_rpc_queue_new();
    pontis_error *err = NULL;
    size_t open = 0;
    const pt_part *own = NULL;
    for (size_t p = 0; !err && p < count; p++) {
        if (!parts[p].request.rows) continue;
        if (remote->hosted && parts[p].shard == remote->hosted->index)
            own = &parts[p];
        else
            err = send_page(exchange, remote, &parts[p]);
        open += parts[p].call != NULL;
    }
    /* Last, so that the other shards work meanwhile. */
    if (!err && own)
        err = pt_shard_answer(remote->hosted, &own->request, own->reply->shape, PT_ALL, own->reply);
    while (open) {
        for (size_t p = 0; err && p < count; p++)
            if (parts[p].call) pt_rpc_call_cancel(parts[p].call);
        pt_part *part = pt_rpc_queue_next(exchange->queue, remote->call_timeout);
        if (!part) continue; /* every call has a deadline of its own */
        err = pt_error_first(err, receive_page(exchange, remote, part, err != NULL));
        if (!err && part->reply->rows < part->request.rows) err = send_page(exchange, remote, part);
        open -= part->call == NULL;
    }
    return err;
}

void pt_exchange_free(pt_exchange *exchange) {
    pt_rpc_queue_free(exchange->queue);
    pt_rpc_inbox_free(&exchange->inbox);
}
