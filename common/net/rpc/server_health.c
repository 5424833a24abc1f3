/* gRPC's health service. A watch is the one call that streams, so the network's thread keeps a list of them.
 */
#include <string.h>

#include "common/net/rpc/health.pb-c.h"
#include "common/net/rpc/server_parts.h"

#define MAX_WATCHES 4096
#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

typedef Grpc__Health__V1__HealthCheckResponse health;

static bool is_ours(const pt_rpc_server *server, const ProtobufCMessage *request) {
    const char *name = ((const Grpc__Health__V1__HealthCheckRequest *)request)->service;
    return !*name || !strcmp(name, server->service.methods->name);
}

static health health_of(const pt_rpc_server *server, bool ours) {
    health now = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    now.status = !ours                                ? STATUS(SERVICE_UNKNOWN)
                 : server->state == PT_SERVER_SERVING ? STATUS(SERVING)
                                                      : STATUS(NOT_SERVING);
    return now;
}

pontis_error *pt_health_check(void *context, pt_rpc_exchange *exchange) {
    const pt_rpc_server *server = context;
    if (!is_ours(server, exchange->request))
        return PT_ERROR(PT_ENOTFOUND, "this server's service is %s", server->service.methods->name);
    const health now = health_of(server, true);
    return pt_rpc_answer(exchange, &now.base);
}

pontis_error *pt_health_begin_watch(pt_server_call *call, pt_rpc_inbox *inbox) {
    pt_rpc_server *server = call->server;
    if (server->watch_count == MAX_WATCHES)
        return PT_ERROR(PT_EBUSY, "the server has %d health watches, which is its limit", MAX_WATCHES);
    /* The request is the same as for a check, but an unknown service is an answer here. */
    pontis_error *err = pt_rpc_route_handle(call->route, call->request, inbox, &call->exchange);
    if (err && err->code != PT_ENOTFOUND) return err;
    call->is_ours = !err;
    pt_error_free(err);
    grpc_byte_buffer_destroy(call->exchange.reply);
    call->exchange.reply = NULL;
    call->holds++;
    call->next_watch = server->watches;
    server->watches = call;
    server->watch_count++;
    return NULL;
}

static void on_reported(pt_server_call *call, bool succeeded) {
    grpc_byte_buffer_destroy(call->exchange.reply);
    call->exchange.reply = NULL;
    call->is_sending = false;
    if (!succeeded) call->abandoned = true;
}

static pontis_error *report(pt_server_call *call, const health *now) {
    pontis_error *err = pt_rpc_answer(&call->exchange, &now->base);
    if (err) return err;
    const grpc_op steps[] = {
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->exchange.reply},
        {.op = GRPC_OP_SEND_INITIAL_METADATA}};
    const size_t count = PT_COUNT(steps) - call->has_sent_headers;
    call->reported = (int)now->status;
    call->is_sending = call->has_sent_headers = true;
    pt_server_call_continue(call, steps, count, on_reported);
    return NULL;
}

/* Fails once the watch is over. */
static pontis_error *tend(pt_server_call *call, bool stopping) {
    const health now = health_of(call->server, call->is_ours);
    if (call->is_sending) return NULL;
    if (!call->abandoned && (int)now.status != call->reported) return report(call, &now);
    return call->abandoned || stopping ? PT_ERROR(PT_EUNAVAILABLE, "the server is stopping") : NULL;
}

void pt_health_tend_watches(pt_rpc_server *server) {
    pthread_mutex_lock(&server->lock);
    const bool stopping = server->stopping;
    pthread_mutex_unlock(&server->lock);
    for (pt_server_call **link = &server->watches; *link;) {
        pt_server_call *call = *link;
        pontis_error *end = tend(call, stopping);
        if (!end) {
            link = &call->next_watch;
            continue;
        }
        *link = call->next_watch;
        server->watch_count--;
        pt_server_call_respond(call, end);
        pt_server_call_release(call);
    }
}
