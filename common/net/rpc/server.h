/* A server of unary gRPC calls, with limits, TLS and the health service. One thread does the network's work
 * and runs only brief handlers, so pings and probes are answered however busy the pool is. */
#pragma once

#include "common/base/pool.h"
#include "common/net/rpc/routes.h"
#include "common/net/security/credentials.h"

typedef struct pt_rpc_server pt_rpc_server;

typedef struct {
    const char *listen, *advertise, *http_listen;
    size_t threads;
    size_t max_request_bytes, max_reply_bytes, max_memory_in_flight;
    double drain_timeout;
    pt_security security;
} pt_server_settings;

/* The rows of an option table for a pt_server_settings that is `base` bytes into its struct. */
#define PT_SERVER_OPTION(base, name, kind, ...)                                                              \
    { #name, kind, (base) + offsetof(pt_server_settings, name), __VA_ARGS__ }
#define PT_SERVER_OPTIONS(base, request_bytes, reply_bytes, memory_in_flight)                                \
    PT_SERVER_OPTION(base, listen, PT_OPTION_TEXT, "HOST:PORT", "127.0.0.1:0",                               \
                     .help = "Port 0 is a free one. Use 0.0.0.0 to let other machines in."),                 \
        PT_SERVER_OPTION(base, advertise, PT_OPTION_TEXT, "HOST[:PORT]",                                     \
                         .help = "What others dial. Without it, the address listened on, or this machine's " \
                                 "name for 0.0.0.0."),                                                       \
        PT_SERVER_OPTION(base, http_listen, PT_OPTION_TEXT, "HOST:PORT",                                     \
                         .help = "Serve /metrics, /healthz and /readyz here."),                              \
        PT_SERVER_OPTION(base, threads, PT_OPTION_COUNT, "N", "0", .most = 1024,                             \
                         .help = "Calls answered at once; 0 is one per CPU."),                               \
        PT_SERVER_OPTION(base, max_request_bytes, PT_OPTION_BYTES, "BYTES", request_bytes, .least = 1024,    \
                         .most = 1 << 30, .help = "A larger request is refused."),                           \
        PT_SERVER_OPTION(base, max_reply_bytes, PT_OPTION_BYTES, "BYTES", reply_bytes, .least = 1024,        \
                         .most = 1 << 30, .help = "No reply holds more data."),                              \
        PT_SERVER_OPTION(base, max_memory_in_flight, PT_OPTION_BYTES, "BYTES", memory_in_flight,             \
                         .least = 1024,                                                                      \
                         .help = "While requests and replies take more, callers are told to come back."),    \
        PT_SERVER_OPTION(base, drain_timeout, PT_OPTION_REAL, "SECONDS", "5", .most = 1e6,                   \
                         .help = "How long open calls may take once it is told to stop."),                   \
        PT_SECURITY_OPTIONS((base) + offsetof(pt_server_settings, security))

typedef struct {
    const ProtobufCServiceDescriptor *methods;
    /* Answers, or returns the error that the caller gets. */
    pontis_error *(*handle)(void *context, pt_rpc_exchange *exchange);
    void *context;
    pt_pool *pool;            /* runs the handler, and outlives the server */
    const char *quick_method; /* handled at once on the network's thread, however much is in flight */
    /* A call that is alone, and whose request is smaller than this, is first tried on the network's thread,
     * which saves waking another. A handler that cannot be brief returns without a reply, and is run again.
     */
    size_t brief_request_bytes;
    unsigned in_place_field; /* a repeated one of its requests, which the handler gets as parts; or 0 */
    /* What handlers of another server wait for. It has a pool of its own and no memory limit, or two full
     * servers would wait for each other. Both may be NULL. */
    const char *reserved_method;
    pt_pool *reserved_pool;
} pt_rpc_service;

/* It starts as PT_SERVER_LOADING. Neither the settings nor the credentials are kept. */
pontis_error *pt_rpc_server_start(const pt_server_settings *settings, const pt_credentials *credentials,
                                  const pt_rpc_service *service, pt_rpc_server **out);
/* What others dial: `advertise` if given, with the real port unless it has its own. */
const char *pt_rpc_server_address(const pt_rpc_server *server);
/* With them a test can call a handler without the network. */
const pt_rpc_routes *pt_rpc_server_routes(const pt_rpc_server *server);
/* For health checks. Handlers are called in every state. */
void pt_rpc_server_set_state(pt_rpc_server *server, pt_server_state state);
void pt_rpc_server_traffic(pt_rpc_server *server, pt_traffic *out);
/* Refuses new calls, and gives those under way drain_timeout. It may be called again. */
void pt_rpc_server_drain(pt_rpc_server *server);
/* Drains it first. */
void pt_rpc_server_free(pt_rpc_server *server);
