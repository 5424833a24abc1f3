#include "common/net/http/replies.h"

#include <gnutls/gnutls.h>

#include "common/net/http/connections.h"

#define MAX_HEADERS 3

const pt_protocol pt_http_protocol = {.prefix = "pontis_http",
                                      .method_label = "route",
                                      .code_names = {"200", "400", "401", "403", "404", "405", "408", "409",
                                                     "413", "415", "422", "429", "500", "501", "503", "504",
                                                     "other"},
                                      .has_limit = {[PT_REQUEST_LIMIT] = true,
                                                    [PT_MEMORY_LIMIT] = true,
                                                    [PT_QUEUE_LIMIT] = true,
                                                    [PT_TIME_LIMIT] = true}};

unsigned pt_http_code_of(unsigned status) {
    unsigned code = 0;
    while (code < PT_CALL_CODES - 1 && strtoul(pt_http_protocol.code_names[code], NULL, 10) != status) code++;
    return code;
}

typedef struct {
    const char *name, *value;
} header;

static size_t list_headers(const pt_queued_call *call, const char *allowed_methods, bool closes,
                           header *out) {
    const unsigned status = call->reply.status;
    size_t count = 0;
    out[count++] =
        (header){MHD_HTTP_HEADER_CONTENT_TYPE, call->is_metrics ? PT_EXPOSITION_TYPE : "application/json"};
    if (closes) out[count++] = (header){MHD_HTTP_HEADER_CONNECTION, "close"};
    if (status == MHD_HTTP_UNAUTHORIZED)
        out[count++] = (header){MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer"};
    else if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        out[count++] = (header){MHD_HTTP_HEADER_ALLOW, allowed_methods};
    else if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        out[count++] = (header){MHD_HTTP_HEADER_RETRY_AFTER, "1"};
    return count;
}

bool pt_reply_send(const pt_queued_call *call, const char *allowed_methods, bool closes) {
    /* The call lives until the reply has been sent. */
    struct MHD_Response *response =
        MHD_create_response_from_buffer(call->reply.text.size, call->reply.text.data, MHD_RESPMEM_PERSISTENT);
    if (!response) return false;
    header headers[MAX_HEADERS];
    const size_t count = list_headers(call, allowed_methods, closes, headers);
    for (size_t h = 0; h < count; h++) MHD_add_response_header(response, headers[h].name, headers[h].value);
    const bool is_queued = MHD_queue_response(call->connection, call->reply.status, response) == MHD_YES;
    MHD_destroy_response(response);
    return is_queued;
}

/* libmicrohttpd has no call for this. Its refusal before the body closes the socket at once, and the reset
 * that follows can wipe out the reply before a client that is still sending has read it. */
bool pt_reply_interrupt(const pt_queued_call *call, const char *allowed_methods) {
    const pt_call_reply *reply = &call->reply;
    header headers[MAX_HEADERS];
    const size_t count = list_headers(call, allowed_methods, true, headers);
    pt_buffer text = {0};
    pontis_error *err = pt_buffer_printf(&text, "HTTP/1.1 %u %s\r\n", reply->status,
                                         MHD_get_reason_phrase_for(reply->status));
    for (size_t h = 0; !err && h < count; h++)
        err = pt_buffer_printf(&text, "%s: %s\r\n", headers[h].name, headers[h].value);
    if (!err) err = pt_buffer_printf(&text, "Content-Length: %zu\r\n\r\n", reply->text.size);
    if (!err) err = pt_buffer_append(&text, reply->text.data, reply->text.size);
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    ssize_t sent = -1;
    if (!err)
        sent = tls ? gnutls_record_send(tls->tls_session, text.data, text.size)
                   : send(pt_connection_of(call->connection)->socket, text.data, text.size, MSG_NOSIGNAL);
    const bool is_whole = sent == (ssize_t)text.size;
    pt_error_free(err);
    pt_buffer_free(&text);
    return is_whole;
}
