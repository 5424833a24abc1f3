/* The inside of a server, shared by its life (server.c), a call's life (server_call.c), the methods
 * (server_methods.c) and the health service (server_health.c). */
#pragma once

#include <stdatomic.h>

#include "common/net/address.h"
#include "common/net/rpc/message.h"
#include "common/net/rpc/server.h"

typedef struct pt_server_call pt_server_call;

typedef struct {
    const ProtobufCServiceDescriptor *service; /* NULL in the last route, which is for all unknown methods */
    const ProtobufCMethodDescriptor *method;
    pontis_error *(*handle)(void *context, pt_rpc_exchange *exchange);
    void *context;
    bool is_quick, is_watch;
} pt_rpc_route;

struct pt_rpc_server {
    pt_rpc_service service;
    size_t max_request_bytes, max_memory_in_flight;
    double drain_timeout;
    pt_rpc_route routes[PT_MAX_METHODS]; /* as traffic.methods */
    char address[PT_ADDRESS_TEXT];
    grpc_server *server;
    grpc_completion_queue *queue;
    pt_rpc_inbox *inboxes; /* one for each of the pool's threads, and the last for the network's */
    pthread_t poller;
    bool is_polling;

    /* The network thread's own. */
    bool is_awaiting_call;
    pt_server_call *watches;
    size_t watch_count;

    _Atomic pt_server_state state;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping, shut_down;
    size_t calls; /* the shutdown notice can come while a handler still holds one */
    pt_traffic traffic;
};

/* The tag of a batch: what to do when it ends. */
typedef struct {
    _Atomic(pt_server_call *) call; /* atomic, so that a thread checker sees the hand-over through gRPC */
    void (*then)(pt_server_call *call, bool succeeded);
} pt_batch_tag;

struct pt_server_call {
    pt_rpc_server *server;
    atomic_uint holds; /* one for each open batch, and one for the pool or the list of watches */
    pt_batch_tag step, closing;
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array headers;
    grpc_metadata trailer;
    grpc_byte_buffer *request;
    int cancelled;
    atomic_bool abandoned;

    const pt_rpc_route *route;
    pt_rpc_exchange exchange;
    pt_task task;
    double arrived, worked;
    bool is_admitted, has_sent_headers;
    size_t memory, request_bytes;

    /* Of a watch. */
    pt_server_call *next_watch;
    bool is_ours, is_sending;
    int reported;
};

/* Has gRPC hand over the next call. If that fails, is_awaiting_call stays false. */
void pt_server_await_call(pt_rpc_server *server);
void pt_server_call_continue(pt_server_call *call, const grpc_op *steps, size_t count,
                             void (*then)(pt_server_call *call, bool succeeded));
/* Ends the call with its reply, or with `err`, which it takes. */
void pt_server_call_respond(pt_server_call *call, pontis_error *err);
void pt_server_call_release(pt_server_call *call);

void pt_server_add_routes(pt_rpc_server *server);
const pt_rpc_route *pt_server_find_route(const pt_rpc_server *server, grpc_slice path);
/* From a request's bytes to the reply's. */
pontis_error *pt_rpc_route_handle(const pt_rpc_route *route, grpc_byte_buffer *request, pt_rpc_inbox *inbox,
                                  pt_rpc_exchange *exchange);

/* A `context` is the server. */
pontis_error *pt_health_check(void *context, pt_rpc_exchange *exchange);
pontis_error *pt_health_begin_watch(pt_server_call *call, pt_rpc_inbox *inbox);
/* Tells each watch what is new, and ends those that are over. */
void pt_health_tend_watches(pt_rpc_server *server);
