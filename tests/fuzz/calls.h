/* Gives a server's handler the bytes of a request, as if they had come over the network. */
#pragma once

#include <stdatomic.h>
#include <stdlib.h>

#include "common/net/rpc/message.h"
#include "common/net/rpc/server.h"
#include "tests/fuzz/import.h"

/* `method` counts the service's own in the order of its .proto, then Check, Watch and Status. A reply must be
 * a message of the method's kind. Returns its size. */
static inline size_t pt_fuzz_call(pt_rpc_server *server, uint8_t method, const uint8_t *data, size_t size) {
    const pt_rpc_routes *routes = pt_rpc_server_routes(server);
    const pt_rpc_route *route = &routes->items[method % routes->count];
    grpc_slice bytes = grpc_slice_from_copied_buffer((const char *)data, size);
    grpc_byte_buffer *request = grpc_raw_byte_buffer_create(&bytes, 1);
    const atomic_bool abandoned = false;
    pt_rpc_exchange exchange = {.abandoned = &abandoned, .exceeded = PT_LIMITS};
    pt_rpc_inbox inbox = {0};
    const ProtobufCMessage *reply = NULL;
    pontis_error *refusal = pt_rpc_route_handle(route, request, &inbox, &exchange);
    if (!refusal) pt_fuzz_must(pt_rpc_unpack(exchange.reply, route->method->output, &inbox, &reply));
    const size_t reply_bytes = refusal ? 0 : inbox.packed.size;
    pt_error_free(refusal);
    pt_rpc_inbox_free(&inbox);
    grpc_byte_buffer_destroy(exchange.reply);
    grpc_byte_buffer_destroy(request);
    grpc_slice_unref(bytes);
    return reply_bytes;
}
