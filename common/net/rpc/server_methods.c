/* Which handler a call goes to: the service's own, or one that every server has. */
#include <string.h>

#include "common/base/clock.h"
#include "common/base/usage.h"
#include "common/net/rpc/health.pb-c.h"
#include "common/net/rpc/server_parts.h"
#include "common/net/rpc/status.pb-c.h"

static pontis_error *tell_status(void *context, pt_rpc_exchange *exchange) {
    pt_traffic traffic;
    pt_rpc_server_traffic(context, &traffic);
    Pontis__Server__StatusReply status = PONTIS__SERVER__STATUS_REPLY__INIT;
    status.state = (char *)pt_server_state_names[traffic.state];
    status.calls_open = traffic.calls_open;
    status.calls_per_second = pt_recent_rate_at(traffic.calls, pt_now());
    status.busy = pt_recent_rate_at(traffic.work, pt_now()) / (double)traffic.threads;
    status.resident_bytes = pt_resident_bytes();
    status.uptime_seconds = (double)(pt_wall_micros() - traffic.started_at) / 1e6;
    return pt_rpc_answer(exchange, &status.base);
}

static void add_service(pt_rpc_server *server, pt_rpc_route route) {
    pt_traffic *traffic = &server->traffic;
    const char *quick = server->service.quick_method;
    for (unsigned m = 0; m < route.service->n_methods && traffic->method_count + 1 < PT_MAX_METHODS; m++) {
        pt_rpc_route *added = &server->routes[traffic->method_count];
        *added = route;
        added->method = &route.service->methods[m];
        added->is_quick |= quick && !strcmp(added->method->name, quick);
        added->is_watch = route.handle == pt_health_check && !strcmp(added->method->name, "Watch");
        traffic->methods[traffic->method_count++].name = added->method->name;
    }
}

void pt_server_add_routes(pt_rpc_server *server) {
    const pt_rpc_service *own = &server->service;
    add_service(server, (pt_rpc_route){own->methods, .handle = own->handle, .context = own->context});
    add_service(server, (pt_rpc_route){&grpc__health__v1__health__descriptor, .handle = pt_health_check,
                                       .context = server, .is_quick = true});
    add_service(server, (pt_rpc_route){&pontis__server__server__descriptor, .handle = tell_status,
                                       .context = server, .is_quick = true});
    server->routes[server->traffic.method_count].is_quick = true;
    server->traffic.methods[server->traffic.method_count++].name = "unknown";
}

/* Moves past a slash and `name`. */
static bool skip_name(const char **at, const char *end, const char *name) {
    const size_t length = strlen(name);
    if ((size_t)(end - *at) <= length || **at != '/' || memcmp(*at + 1, name, length) != 0) return false;
    *at += 1 + length;
    return true;
}

const pt_rpc_route *pt_server_find_route(const pt_rpc_server *server, grpc_slice path) {
    const char *begin = (const char *)GRPC_SLICE_START_PTR(path), *end = begin + GRPC_SLICE_LENGTH(path);
    const pt_rpc_route *route = server->routes;
    for (; route->service; route++) {
        const char *at = begin;
        if (skip_name(&at, end, route->service->name) && skip_name(&at, end, route->method->name) &&
            at == end)
            break;
    }
    return route;
}

pontis_error *pt_rpc_route_handle(const pt_rpc_route *route, grpc_byte_buffer *request, pt_rpc_inbox *inbox,
                                  pt_rpc_exchange *exchange) {
    exchange->method = route->method->name;
    pontis_error *err = pt_rpc_unpack_request(request, route->method->input, inbox, &exchange->request);
    if (!err) err = route->handle(route->context, exchange);
    pt_rpc_inbox_trim(inbox);
    return err;
}

pontis_error *pt_rpc_answer(pt_rpc_exchange *exchange, const ProtobufCMessage *reply) {
    return pt_rpc_pack(reply, &exchange->reply);
}

pontis_error *pt_rpc_refuse(pt_rpc_exchange *exchange, pt_limit limit, const char *what, const char *amount) {
    exchange->exceeded = limit;
    return PT_ERROR(limit == PT_MEMORY_LIMIT ? PT_EBUSY : PT_ELIMIT, "%s is over the server's --%s of %s",
                    what, pt_limit_names[limit], amount);
}
