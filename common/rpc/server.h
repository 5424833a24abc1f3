/* A server of unary gRPC calls. One thread does the network's work and never waits for a handler, so pings
 * are answered however busy the pool is. */
#pragma once

#include "common/pool.h"
#include "common/rpc/inbox.h"

typedef struct pt_rpc_server pt_rpc_server;
typedef struct pt_rpc_exchange pt_rpc_exchange;

typedef struct {
    /* Reads the request and answers it, or returns the error that the caller gets. */
    pontis_error *(*handle)(void *context, const char *method, pt_rpc_exchange *exchange);
    void *context;
    pt_pool *pool;            /* runs the handler, and outlives the server */
    const char *quick_method; /* handled at once on the network's thread */
    size_t largest_request;
} pt_rpc_service;

pontis_error *pt_rpc_server_start(const char *listen, const pt_rpc_service *service, pt_rpc_server **out);
/* What others dial, to be freed: `advertise` if given, with the real port unless it has its own. */
pontis_error *pt_rpc_server_address(const pt_rpc_server *server, const char *advertise, char **out);
/* Refuses new calls, gives those under way a few seconds, and frees the server. */
void pt_rpc_server_stop(pt_rpc_server *server);

/* The request lives until the handler returns. */
pontis_error *pt_rpc_read(pt_rpc_exchange *exchange, const ProtobufCMessageDescriptor *kind,
                          const ProtobufCMessage **out);
/* The reply is copied, and sent if the handler succeeds. */
pontis_error *pt_rpc_answer(pt_rpc_exchange *exchange, const ProtobufCMessage *reply);
