#include "common/net/rpc/routes.h"

#include "common/net/rpc/message.h"

void pt_rpc_routes_add(pt_rpc_routes *routes, pt_rpc_route route, const char *quick_method) {
    for (unsigned m = 0; m < route.service->n_methods && routes->count + 1 < PT_MAX_METHODS; m++) {
        pt_rpc_route *added = &routes->items[routes->count++];
        *added = route;
        added->method = &route.service->methods[m];
        added->is_quick |= quick_method && !strcmp(added->method->name, quick_method);
    }
}

/* Moves past a slash and `name`. */
static bool skip_name(const char **at, const char *end, const char *name) {
    const size_t length = strlen(name);
    if ((size_t)(end - *at) <= length || **at != '/' || memcmp(*at + 1, name, length) != 0) return false;
    *at += 1 + length;
    return true;
}

const pt_rpc_route *pt_rpc_routes_find(const pt_rpc_routes *routes, pt_string_view path) {
    const pt_rpc_route *route = routes->items;
    for (; route->service; route++) {
        const char *at = path.text, *end = at + path.length;
        if (skip_name(&at, end, route->service->name) && skip_name(&at, end, route->method->name) &&
            at == end)
            break;
    }
    return route;
}

pontis_error *pt_rpc_route_handle(const pt_rpc_route *route, grpc_byte_buffer *request, pt_rpc_inbox *inbox,
                                  pt_rpc_exchange *exchange) {
    exchange->method = route->method->name;
    exchange->packed = request;
    inbox->in_place_field = route->in_place_field;
    pontis_error *err = pt_rpc_unpack(request, route->method->input, inbox, &exchange->request);
    exchange->parts = inbox->parts.data;
    exchange->part_count = inbox->parts.size / sizeof *exchange->parts;
    if (err && err->code == PT_EDATA) err->code = PT_EINVAL; /* a malformed request is the caller's fault */
    if (!err) err = route->handle(route->context, exchange);
    pt_rpc_inbox_trim(inbox);
    return err;
}

pontis_error *pt_rpc_answer(pt_rpc_exchange *exchange, const ProtobufCMessage *reply) {
    return pt_rpc_answer_from(exchange, reply, NULL);
}

pontis_error *pt_rpc_answer_from(pt_rpc_exchange *exchange, const ProtobufCMessage *reply,
                                 pt_buffer *const *owners) {
    return pt_rpc_pack(reply, owners, &exchange->reply);
}

pontis_error *pt_rpc_refuse(pt_rpc_exchange *exchange, pt_limit limit, const char *what, const char *amount) {
    exchange->exceeded = limit;
    return PT_ERROR(limit == PT_MEMORY_LIMIT ? PT_EBUSY : PT_ELIMIT, "%s is over the server's --%s of %s",
                    what, pt_limit_names[limit], amount);
}
