/* Which handler a call goes to, and what that handler sees. Nothing here touches the network. */
#pragma once

#include "common/base/text.h"
#include "common/net/rpc/inbox.h"
#include "common/net/rpc/traffic.h"

/* A call, as its handler sees it. All of it lives until the handler returns. */
typedef struct {
    const char *method;              /* such as "Describe" */
    const ProtobufCMessage *request; /* of the kind that the method takes */
    const pt_rpc_span *parts;        /* of the request: see pt_rpc_service */
    size_t part_count;
    const struct grpc_byte_buffer *packed; /* the request as it came, to pass on */
    const _Atomic bool *abandoned;         /* becomes true if the caller leaves */
    bool must_be_brief;                    /* see pt_rpc_service */
    struct grpc_byte_buffer *reply;
    pt_limit exceeded; /* PT_LIMITS if none is */
} pt_rpc_exchange;

/* The reply is copied, and sent if the handler succeeds. */
pontis_error *pt_rpc_answer(pt_rpc_exchange *exchange, const ProtobufCMessage *reply);
/* The same, but a large array that fills most of one of `owners` is sent from there. That buffer is left
 * empty, and its memory is freed once it has been sent. The list ends with NULL, and each holds one array at
 * most. */
pontis_error *pt_rpc_answer_from(pt_rpc_exchange *exchange, const ProtobufCMessage *reply,
                                 pt_buffer *const *owners);

/* The error for a call that is past a limit: "WHAT is over the server's LIMIT of AMOUNT". */
pontis_error *pt_rpc_refuse(pt_rpc_exchange *exchange, pt_limit limit, const char *what, const char *amount);

typedef struct {
    const ProtobufCServiceDescriptor *service;
    const ProtobufCMethodDescriptor *method;
    pontis_error *(*handle)(void *context, pt_rpc_exchange *exchange);
    void *context;
    unsigned in_place_field;
    bool is_quick;    /* handled on the network's thread, and outside the memory limit */
    bool is_reserved; /* see pt_rpc_service */
} pt_rpc_route;

/* Zeroed is empty. The route after the last has no service, and stands for all unknown methods. */
typedef struct {
    size_t count;
    pt_rpc_route items[PT_MAX_METHODS];
} pt_rpc_routes;

/* Adds a copy of `route` for each method of its service. `quick_method` may be NULL. */
void pt_rpc_routes_add(pt_rpc_routes *routes, pt_rpc_route route, const char *quick_method);
/* `path` reads "/SERVICE/METHOD". */
const pt_rpc_route *pt_rpc_routes_find(const pt_rpc_routes *routes, pt_string_view path);
/* From a request's bytes to the reply's. */
pontis_error *pt_rpc_route_handle(const pt_rpc_route *route, struct grpc_byte_buffer *request,
                                  pt_rpc_inbox *inbox, pt_rpc_exchange *exchange);
