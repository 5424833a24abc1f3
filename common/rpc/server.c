#include "common/rpc/server.h"

#include <grpc/support/alloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/address.h"
#include "common/clock.h"
#include "common/rpc/message.h"

#define GRACE_SECONDS 5.0
#define LONGEST_STATUS 1000 /* gRPC drops a call whose metadata passes 8 KiB, and escaping triples a text */
#define RETRY_SECONDS 0.1

struct pt_rpc_server {
    pt_rpc_service service;
    pt_address address;
    grpc_server *server;
    grpc_completion_queue *queue;
    pt_rpc_inbox *inboxes; /* one for each of the pool's threads, and the last for the network's */
    pthread_t poller;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping, shut_down;
    size_t exchanges; /* the shutdown notice can come while a handler still holds a call */
};

typedef enum { AWAITING_CALL, AWAITING_REQUEST, SENDING } stage;

struct pt_rpc_exchange {
    _Atomic stage stage; /* atomic, so that a thread checker sees the hand-over through gRPC */
    pt_rpc_server *server;
    pt_task task;
    pt_rpc_inbox *inbox;
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array headers;
    grpc_byte_buffer *request, *reply;
    char *method;
    int cancelled;
};

static void end_exchange(pt_rpc_exchange *exchange) {
    pt_rpc_server *server = exchange->server;
    if (exchange->call) grpc_call_unref(exchange->call);
    grpc_call_details_destroy(&exchange->details);
    grpc_metadata_array_destroy(&exchange->headers);
    grpc_byte_buffer_destroy(exchange->request);
    grpc_byte_buffer_destroy(exchange->reply);
    gpr_free(exchange->method);
    free(exchange);
    pthread_mutex_lock(&server->lock);
    server->exchanges--;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
}

/* False if it should be tried again. */
static bool await_call(pt_rpc_server *server) {
    pt_rpc_exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange) return false;
    exchange->server = server;
    grpc_call_details_init(&exchange->details);
    pthread_mutex_lock(&server->lock);
    server->exchanges++;
    const bool stopping = server->stopping;
    const bool posted =
        !stopping &&
        grpc_server_request_call(server->server, &exchange->call, &exchange->details, &exchange->headers,
                                 server->queue, server->queue, exchange) == GRPC_CALL_OK;
    pthread_mutex_unlock(&server->lock);
    if (!posted) end_exchange(exchange);
    return posted || stopping;
}

static void start_steps(pt_rpc_exchange *exchange, stage next, const grpc_op *steps, size_t count) {
    grpc_call *call = exchange->call;
    exchange->stage = next;
    if (grpc_call_start_batch(call, steps, count, exchange, NULL) != GRPC_CALL_OK) end_exchange(exchange);
}

static void respond(pt_rpc_exchange *exchange, pontis_error *err) {
    grpc_slice details =
        err ? grpc_slice_from_copied_buffer(err->message, strnlen(err->message, LONGEST_STATUS))
            : grpc_empty_slice();
    const grpc_op steps[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
         .data.send_status_from_server = {.status = err ? pt_rpc_status_of(err->code) : GRPC_STATUS_OK,
                                          .status_details = &details}},
        {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server = {&exchange->cancelled}},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = exchange->reply},
    };
    start_steps(exchange, SENDING, steps, PT_COUNT(steps) - (err || !exchange->reply));
    grpc_slice_unref(details);
    pt_error_free(err);
}

static void handle(pt_rpc_exchange *exchange, size_t inbox) {
    const pt_rpc_service *service = &exchange->server->service;
    exchange->inbox = &exchange->server->inboxes[inbox];
    respond(exchange, service->handle(service->context, exchange->method, exchange));
}

static void handle_on_pool(void *exchange) {
    handle(exchange, pt_pool_thread_number());
}

static void advance(pt_rpc_exchange *exchange, bool succeeded) {
    const pt_rpc_service *service = &exchange->server->service;
    if (exchange->stage == SENDING || !succeeded) {
        end_exchange(exchange);
    } else if (exchange->stage == AWAITING_CALL) {
        exchange->method = grpc_slice_to_c_string(exchange->details.method);
        const grpc_op step = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&exchange->request}};
        start_steps(exchange, AWAITING_REQUEST, &step, 1);
    } else if (service->quick_method && !strcmp(exchange->method, service->quick_method)) {
        handle(exchange, pt_pool_threads(service->pool));
    } else {
        exchange->task = (pt_task){.run = handle_on_pool, .context = exchange};
        pt_pool_submit(service->pool, &exchange->task);
    }
}

static void *poll_network(void *context) {
    pt_rpc_server *server = context;
    for (bool awaiting = false;;) {
        if (!awaiting) awaiting = await_call(server);
        const gpr_timespec deadline =
            awaiting ? gpr_inf_future(GPR_CLOCK_MONOTONIC) : pt_rpc_after(RETRY_SECONDS);
        const grpc_event event = grpc_completion_queue_next(server->queue, deadline, NULL);
        if (event.type == GRPC_QUEUE_SHUTDOWN) return NULL;
        if (event.type != GRPC_OP_COMPLETE) continue;
        if (event.tag == server) {
            pthread_mutex_lock(&server->lock);
            server->shut_down = true;
            pthread_cond_broadcast(&server->changed);
            pthread_mutex_unlock(&server->lock);
            continue;
        }
        pt_rpc_exchange *exchange = event.tag;
        awaiting &= exchange->stage != AWAITING_CALL;
        advance(exchange, event.success);
    }
}

static pontis_error *bind_port(pt_rpc_server *server, const char *listen) {
    grpc_arg arguments[] = {
        pt_rpc_argument("grpc.max_receive_message_length", (int)server->service.largest_request),
        pt_rpc_argument("grpc.so_reuseport", 0), /* else a second server silently shares the port */
        pt_rpc_argument("grpc.http2.min_ping_interval_without_data_ms", PT_RPC_PING_MS / 2),
        pt_rpc_argument("grpc.keepalive_permit_without_calls", 1),
    };
    pt_rpc_start_library();
    server->queue = grpc_completion_queue_create_for_next(NULL);
    server->server = grpc_server_create(&(grpc_channel_args){PT_COUNT(arguments), arguments}, NULL);
    grpc_server_register_completion_queue(server->server, server->queue, NULL);
    grpc_server_credentials *credentials = grpc_insecure_server_credentials_create();
    const int port = grpc_server_add_http2_port(server->server, listen, credentials);
    grpc_server_credentials_release(credentials);
    if (port <= 0) return pt_address_why_not_listen(&server->address);
    server->address.port = (unsigned)port;
    return NULL;
}

static void free_server(pt_rpc_server *server) {
    if (server->queue) grpc_completion_queue_destroy(server->queue);
    for (size_t i = 0; server->inboxes && i <= pt_pool_threads(server->service.pool); i++)
        pt_rpc_inbox_free(&server->inboxes[i]);
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->lock);
    free(server->inboxes);
    free(server);
}

pontis_error *pt_rpc_server_start(const char *listen, const pt_rpc_service *service, pt_rpc_server **out) {
    *out = NULL;
    pt_rpc_server *server = calloc(1, sizeof *server);
    if (!server) return pt_out_of_memory();
    server->service = *service;
    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->changed, NULL);
    server->inboxes = calloc(pt_pool_threads(service->pool) + 1, sizeof *server->inboxes);
    pontis_error *err = server->inboxes ? pt_address_parse("listen", listen, strlen(listen), &server->address)
                                        : pt_out_of_memory();
    if (!err) err = bind_port(server, listen);
    if (!err) {
        grpc_server_start(server->server);
        err = pt_thread_start(&server->poller, poll_network, server);
    }
    if (!err) {
        *out = server;
        return NULL;
    }
    if (server->server) {
        grpc_server_shutdown_and_notify(server->server, server->queue, server);
        grpc_completion_queue_next(server->queue, pt_rpc_after(GRACE_SECONDS), NULL);
        grpc_server_destroy(server->server);
    }
    free_server(server);
    return err;
}

pontis_error *pt_rpc_server_address(const pt_rpc_server *server, const char *advertise, char **out) {
    pt_address address = server->address;
    if (!advertise && (!strcmp(address.host, "0.0.0.0") || !strcmp(address.host, "[::]")))
        gethostname(address.host, sizeof address.host - 1);
    const char *colon = advertise ? strrchr(advertise, ':') : NULL;
    const int length = colon && !strchr(colon, ']')
                           ? asprintf(out, "%s", advertise)
                           : asprintf(out, "%s:%u", advertise ? advertise : address.host, address.port);
    if (length >= 0) return pt_address_parse("advertise", *out, (size_t)length, &address);
    *out = NULL;
    return pt_out_of_memory();
}

static bool wait_until_idle(pt_rpc_server *server, double seconds) {
    const double deadline = pt_now() + seconds;
    pthread_mutex_lock(&server->lock);
    while ((!server->shut_down || server->exchanges) &&
           pt_wait_until(&server->changed, &server->lock, deadline))
        continue;
    const bool idle = server->shut_down && !server->exchanges;
    pthread_mutex_unlock(&server->lock);
    return idle;
}

void pt_rpc_server_stop(pt_rpc_server *server) {
    if (!server) return;
    pthread_mutex_lock(&server->lock);
    server->stopping = true;
    pthread_mutex_unlock(&server->lock);
    grpc_server_shutdown_and_notify(server->server, server->queue, server);
    /* After the first round only running handlers are left, and each has a bounded task. */
    while (!wait_until_idle(server, GRACE_SECONDS)) grpc_server_cancel_all_calls(server->server);
    grpc_server_destroy(server->server);
    grpc_completion_queue_shutdown(server->queue);
    pthread_join(server->poller, NULL);
    free_server(server);
}

pontis_error *pt_rpc_read(pt_rpc_exchange *exchange, const ProtobufCMessageDescriptor *kind,
                          const ProtobufCMessage **out) {
    pontis_error *err = pt_rpc_unpack(exchange->request, kind, exchange->inbox, out);
    if (err && err->code == PT_EDATA) err->code = PT_EINVAL; /* the caller's fault, not ours */
    return err;
}

pontis_error *pt_rpc_answer(pt_rpc_exchange *exchange, const ProtobufCMessage *reply) {
    return pt_rpc_pack(reply, &exchange->reply);
}
