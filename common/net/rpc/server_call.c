/* A call's life on a server: it arrives, is admitted, is read, waits for a thread, is handled and is
 * answered. All the while a second batch waits to hear that the caller has left. */
#include <grpc/support/alloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/net/rpc/server_parts.h"

#define BYTES_OF_A_CALL (32 << 10) /* gRPC's own, whatever the request */
#define LONGEST_STATUS 1000 /* gRPC drops a call whose metadata passes 8 KiB, and escaping triples a text */
#define PUSHBACK_MS "10"

void pt_server_call_release(pt_server_call *call) {
    if (--call->holds) return;
    pt_rpc_server *server = call->server;
    if (call->call) grpc_call_unref(call->call);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->headers);
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->exchange.reply);
    grpc_slice_unref(call->trailer.value);
    pthread_mutex_lock(&server->lock);
    server->traffic.calls_open -= call->is_admitted;
    server->traffic.memory_in_flight -= call->memory;
    if (!--server->calls) pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
    free(call);
}

static void start_batch(pt_server_call *call, pt_batch_tag *tag, const grpc_op *steps, size_t count,
                        void (*then)(pt_server_call *call, bool succeeded)) {
    call->holds++;
    tag->then = then;
    tag->call = call;
    if (grpc_call_start_batch(call->call, steps, count, tag, NULL) == GRPC_CALL_OK) return;
    grpc_call_cancel(call->call, NULL);
    call->holds--; /* never the last: our caller has one */
}

void pt_server_call_continue(pt_server_call *call, const grpc_op *steps, size_t count,
                             void (*then)(pt_server_call *call, bool succeeded)) {
    start_batch(call, &call->step, steps, count, then);
}

static void count_answer(pt_server_call *call, grpc_status_code status, size_t reply_bytes) {
    pt_rpc_server *server = call->server;
    pt_traffic *traffic = &server->traffic;
    const double now = pt_now();
    const bool dropped = call->abandoned && call->is_admitted;
    pthread_mutex_lock(&server->lock);
    pt_method_traffic_add(&traffic->methods[call->route - server->routes],
                          dropped ? GRPC_STATUS_CANCELLED : status, now - call->arrived, call->request_bytes,
                          dropped ? 0 : reply_bytes);
    traffic->dropped += dropped;
    if (call->exchange.exceeded < PT_LIMITS) traffic->refused[call->exchange.exceeded]++;
    if (call->is_admitted) {
        pt_recent_rate_add(&traffic->calls, 1, now);
        pt_recent_rate_add(&traffic->work, call->worked, now);
        traffic->memory_in_flight += BYTES_OF_A_CALL + reply_bytes - call->memory;
        call->memory = BYTES_OF_A_CALL + reply_bytes;
    }
    pthread_mutex_unlock(&server->lock);
}

void pt_server_call_respond(pt_server_call *call, pontis_error *err) {
    grpc_byte_buffer *reply = err ? NULL : call->exchange.reply;
    const grpc_status_code status = err ? pt_rpc_status_of(err->code) : GRPC_STATUS_OK;
    grpc_byte_buffer_destroy(call->request);
    call->request = NULL;
    count_answer(call, status, reply ? grpc_byte_buffer_length(reply) : 0);

    grpc_slice details =
        err ? grpc_slice_from_copied_buffer(err->message, strnlen(err->message, LONGEST_STATUS))
            : grpc_empty_slice();
    const bool is_too_large = call->exchange.exceeded == PT_REQUEST_LIMIT;
    char value[24] = PUSHBACK_MS;
    if (is_too_large) snprintf(value, sizeof value, "%zu", call->server->max_request_bytes);
    call->trailer.key = grpc_slice_from_static_string(is_too_large ? PT_RPC_REQUEST_LIMIT : PT_RPC_PUSHBACK);
    call->trailer.value = grpc_slice_from_copied_string(value);
    grpc_op steps[3] = {{.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                         .data.send_status_from_server = {is_too_large || (err && err->code == PT_EBUSY),
                                                          &call->trailer, status, &details}}};
    size_t count = 1;
    if (!call->has_sent_headers) steps[count++].op = GRPC_OP_SEND_INITIAL_METADATA;
    if (reply)
        steps[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = reply};
    pt_server_call_continue(call, steps, count, NULL);
    grpc_slice_unref(details);
    pt_error_free(err);
}

/* Counts a request of this size as in flight. A lone call is let in whatever its size, so that all can get
 * on. */
static pontis_error *admit(pt_server_call *call, size_t request_bytes) {
    pt_rpc_server *server = call->server;
    if (request_bytes > server->max_request_bytes) {
        char what[64];
        snprintf(what, sizeof what, "a request of %s bytes", pt_count_text(request_bytes).text);
        return pt_rpc_refuse(&call->exchange, PT_REQUEST_LIMIT, what,
                             pt_bytes_text(server->max_request_bytes).text);
    }
    if (call->route->is_quick) return NULL;
    const size_t memory = BYTES_OF_A_CALL + request_bytes;
    pthread_mutex_lock(&server->lock);
    const size_t others = server->traffic.memory_in_flight - call->memory;
    const bool fits = !others || others + memory <= server->max_memory_in_flight;
    if (fits) {
        server->traffic.calls_open += !call->is_admitted;
        server->traffic.memory_in_flight = others + memory;
        call->is_admitted = true;
        call->memory = memory;
    }
    pthread_mutex_unlock(&server->lock);
    return fits ? NULL
                : pt_rpc_refuse(&call->exchange, PT_MEMORY_LIMIT, "the memory of the calls under way",
                                pt_bytes_text(server->max_memory_in_flight).text);
}

static pontis_error *caller_left(void) {
    return PT_ERROR(PT_ECANCELLED, "the caller has left");
}

static void handle_on_pool(void *context) {
    pt_server_call *call = context;
    const double started = pt_now();
    /* Replies that slow readers have not taken may have filled the memory since it was queued. */
    pontis_error *err = call->abandoned ? caller_left() : admit(call, call->request_bytes);
    if (!err)
        err = pt_rpc_route_handle(call->route, call->request, &call->server->inboxes[pt_pool_thread_number()],
                                  &call->exchange);
    call->worked = pt_now() - started;
    pt_server_call_respond(call, err);
    pt_server_call_release(call);
}

static void on_request(pt_server_call *call, bool succeeded) {
    pt_pool *pool = call->server->service.pool;
    pt_rpc_inbox *inbox = &call->server->inboxes[pt_pool_threads(pool)];
    call->request_bytes = call->request ? grpc_byte_buffer_length(call->request) : 0;
    if (!succeeded) call->abandoned = true;
    pontis_error *err = call->abandoned ? caller_left() : admit(call, call->request_bytes);
    if (!err && !call->route->is_quick) {
        call->holds++;
        call->task = (pt_task){.run = handle_on_pool, .context = call};
        pt_pool_submit(pool, &call->task);
        return;
    }
    if (!err)
        err = call->route->is_watch ? pt_health_begin_watch(call, inbox)
                                    : pt_rpc_route_handle(call->route, call->request, inbox, &call->exchange);
    if (err || !call->route->is_watch) pt_server_call_respond(call, err);
}

static void on_closed(pt_server_call *call, bool succeeded) {
    if (succeeded && !call->cancelled) return;
    call->abandoned = true;
    if (!pt_pool_withdraw(call->server->service.pool, &call->task)) return;
    pt_server_call_respond(call, caller_left());
    call->holds--; /* the pool's; this batch still has one */
}

static pontis_error *unknown_method(grpc_slice path) {
    char *text = grpc_slice_to_c_string(path);
    pontis_error *err = PT_ERROR(PT_EUNSUPPORTED, "this server has no method %s", text);
    gpr_free(text);
    return err;
}

static void on_arrival(pt_server_call *call, bool succeeded) {
    call->server->is_awaiting_call = false;
    if (!succeeded) return;
    call->arrived = pt_now();
    call->route = pt_server_find_route(call->server, call->details.method);
    const grpc_op await_close = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                                 .data.recv_close_on_server = {&call->cancelled}},
                  receive = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->request}};
    start_batch(call, &call->closing, &await_close, 1, on_closed);
    /* Our clients say beforehand how large the request is, so that one can be refused before it is sent. */
    const uint64_t stated_bytes = pt_rpc_find_number(&call->headers, PT_RPC_REQUEST_BYTES);
    pontis_error *err =
        call->route->service ? admit(call, stated_bytes) : unknown_method(call->details.method);
    if (err)
        pt_server_call_respond(call, err);
    else
        pt_server_call_continue(call, &receive, 1, on_request);
}

void pt_server_await_call(pt_rpc_server *server) {
    pt_server_call *call = calloc(1, sizeof *call);
    if (!call) return;
    call->server = server;
    call->holds = 1;
    call->exchange = (pt_rpc_exchange){.abandoned = &call->abandoned, .exceeded = PT_LIMITS};
    call->step.then = on_arrival;
    call->step.call = call;
    grpc_call_details_init(&call->details);
    pthread_mutex_lock(&server->lock);
    server->calls++;
    server->is_awaiting_call =
        !server->stopping &&
        grpc_server_request_call(server->server, &call->call, &call->details, &call->headers, server->queue,
                                 server->queue, &call->step) == GRPC_CALL_OK;
    pthread_mutex_unlock(&server->lock);
    if (!server->is_awaiting_call) pt_server_call_release(call);
}
