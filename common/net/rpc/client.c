#include "common/net/rpc/client.h"

#include <grpc/support/alloc.h>

#include "common/base/pool.h"
#include "common/net/rpc/message.h"

#define SECONDS_TO_CANCEL 0.01

struct pt_rpc_queue {
    grpc_completion_queue *events;
    size_t abandoned;
};

struct pt_rpc_call {
    _Atomic(void *) tag; /* atomic, so that a thread checker sees the hand-over through gRPC */
    grpc_call *call;
    grpc_byte_buffer *request, *reply;
    grpc_metadata size;
    grpc_metadata_array headers, trailers;
    grpc_status_code status;
    grpc_slice details;
};

static grpc_channel_credentials *credentials_for_grpc(const pt_credentials *credentials) {
    if (!credentials->authorities.data) return grpc_insecure_credentials_create();
    grpc_ssl_pem_key_cert_pair identity = {credentials->key.data, credentials->certificate.data};
    return grpc_ssl_credentials_create_ex(credentials->authorities.data,
                                          identity.private_key ? &identity : NULL, NULL, NULL);
}

pt_rpc_channel *pt_rpc_channel_open(const char *address, const pt_credentials *credentials,
                                    size_t largest_reply, double connect_seconds) {
    pt_rpc_start_library();
    grpc_arg arguments[] = {
        pt_rpc_argument("grpc.max_receive_message_length", (int)largest_reply),
        pt_rpc_argument("grpc.enable_http_proxy", 0), /* else $http_proxy captures even loopback */
        pt_rpc_argument("grpc.use_local_subchannel_pool", 1),
        pt_rpc_argument("grpc.enable_retries", 0), /* callers retry, on another replica */
        pt_rpc_argument("grpc.initial_reconnect_backoff_ms", 100),
        pt_rpc_argument("grpc.max_reconnect_backoff_ms", 500),
        pt_rpc_argument("grpc.min_reconnect_backoff_ms",
                        (int)(connect_seconds * 1000)), /* despite its name */
        pt_rpc_argument("grpc.dns_min_time_between_resolutions_ms", 1000),
        pt_rpc_argument("grpc.keepalive_time_ms", PT_RPC_PING_MS),
        pt_rpc_argument("grpc.keepalive_timeout_ms", PT_RPC_PING_MS),
        pt_rpc_argument("grpc.http2.ping_timeout_ms", PT_RPC_PING_MS),
        pt_rpc_argument("grpc.http2.max_pings_without_data", 0),
        {GRPC_ARG_STRING, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, .value.string = credentials->server_name.data},
    };
    const size_t count = PT_COUNT(arguments) - !credentials->server_name.data;
    /* Without the scheme, a host named "unix" or "dns" would be taken for one. */
    char target[320];
    snprintf(target, sizeof target, "dns:///%s", address);
    grpc_channel_credentials *own = credentials_for_grpc(credentials);
    const sigset_t mask = pt_block_signals();
    grpc_channel *channel = grpc_channel_create(target, own, &(grpc_channel_args){count, arguments});
    pt_restore_signals(&mask);
    grpc_channel_credentials_release(own);
    return (pt_rpc_channel *)channel;
}

void pt_rpc_channel_close(pt_rpc_channel *channel) {
    if (channel) grpc_channel_destroy((grpc_channel *)channel);
}

bool pt_rpc_channel_is_connected(pt_rpc_channel *channel) {
    return grpc_channel_check_connectivity_state((grpc_channel *)channel, false) == GRPC_CHANNEL_READY;
}

/* gRPC reports every failure of TLS as it does a dead server, and tells the cause only to that server's
 * log. */
pontis_error *pt_rpc_suspect_tls(pontis_error *err, const pt_credentials *credentials) {
    if (!err || err->code != PT_EUNAVAILABLE) return err;
    const bool hung_up = strcasestr(err->message, "closed") || strstr(err->message, "reset") ||
                         strstr(err->message, "Broken pipe") || strstr(err->message, "Endpoint read failed");
    const char *hint = NULL;
    if (strstr(err->message, "Peer name"))
        hint = "dial a name that its certificate has, or give one as tls_server_name";
    else if (strcasestr(err->message, "handshake") && credentials->authorities.data)
        hint = "it may not speak TLS, or its certificate may have expired or be from an authority that "
               "tls_ca lacks";
    else if (hung_up)
        hint = !credentials->authorities.data ? "if it speaks TLS, give tls_ca"
               : !credentials->certificate.data
                   ? "if it demands a client certificate, give tls_cert and tls_key"
                   : "it may not trust the authority of tls_cert";
    return hint ? pt_error_first(PT_ERROR(err->code, "%s (%s)", err->message, hint), err) : err;
}

static void free_call(pt_rpc_call *call) {
    if (call->call) grpc_call_unref(call->call);
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->reply);
    grpc_metadata_array_destroy(&call->headers);
    grpc_metadata_array_destroy(&call->trailers);
    grpc_slice_unref(call->details);
    grpc_slice_unref(call->size.value);
    free(call);
}

pt_rpc_queue *pt_rpc_queue_new(void) {
    pt_rpc_start_library();
    pt_rpc_queue *queue = gpr_zalloc(sizeof *queue); /* like gRPC's own part, which cannot fail either */
    queue->events = grpc_completion_queue_create_for_next(NULL);
    return queue;
}

void pt_rpc_queue_shut(pt_rpc_queue *queue) {
    grpc_completion_queue_shutdown(queue->events);
}

void *pt_rpc_queue_next(pt_rpc_queue *queue, double seconds) {
    /* gRPC rounds a deadline up to a millisecond, even one that is now. */
    const gpr_timespec deadline = seconds > 0 ? pt_rpc_after(seconds) : gpr_inf_past(GPR_CLOCK_MONOTONIC);
    const grpc_event event = grpc_completion_queue_next(queue->events, deadline, NULL);
    if (event.type != GRPC_OP_COMPLETE) return NULL;
    pt_rpc_call *call = event.tag;
    if (call->tag) return call->tag;
    free_call(call);
    queue->abandoned--;
    return NULL;
}

static void *free_when_empty(void *context) {
    pt_rpc_queue *queue = context;
    while (queue->abandoned) pt_rpc_queue_next(queue, PT_RPC_PING_MS / 1e3);
    grpc_completion_queue_destroy(queue->events);
    gpr_free(queue);
    return NULL;
}

void pt_rpc_queue_free(pt_rpc_queue *queue) {
    if (!queue) return;
    for (size_t tries = queue->abandoned; tries; tries--) pt_rpc_queue_next(queue, SECONDS_TO_CANCEL);
    pthread_t thread = 0;
    pontis_error *err = queue->abandoned ? pt_thread_start(&thread, free_when_empty, queue) : NULL;
    if (thread && !err)
        pthread_detach(thread);
    else
        free_when_empty(queue);
    pt_error_free(err);
}

pontis_error *pt_rpc_packed_new(const ProtobufCMessage *fields, pt_buffer *const *owners,
                                pt_rpc_packed **out) {
    return pt_rpc_pack(fields, owners, out);
}

void pt_rpc_packed_free(pt_rpc_packed *packed) {
    grpc_byte_buffer_destroy(packed);
}

static pontis_error *start_call(pt_rpc_queue *queue, pt_rpc_channel *channel, const char *method,
                                const ProtobufCMessage *request, const pt_rpc_packed *more, double timeout,
                                uint32_t flags, void *tag, pt_rpc_call **out) {
    *out = NULL;
    pt_rpc_call *call = calloc(1, sizeof *call);
    if (!call) return pt_out_of_memory();
    pontis_error *err = pt_rpc_pack(request, NULL, &call->request);
    if (err) {
        free_call(call);
        return err;
    }
    /* Two messages in a row read as one, with the fields of both. */
    for (size_t i = 0; more && i < more->data.raw.slice_buffer.count; i++)
        grpc_slice_buffer_add(&call->request->data.raw.slice_buffer,
                              grpc_slice_ref(more->data.raw.slice_buffer.slices[i]));
    const grpc_slice path = grpc_slice_from_copied_string(method);
    call->call = grpc_channel_create_call((grpc_channel *)channel, NULL, GRPC_PROPAGATE_DEFAULTS,
                                          queue->events, path, NULL, pt_rpc_after(timeout), NULL);
    grpc_slice_unref(path);
    char size[24];
    snprintf(size, sizeof size, "%zu", grpc_byte_buffer_length(call->request));
    call->size.key = grpc_slice_from_static_string(PT_RPC_REQUEST_BYTES);
    call->size.value = grpc_slice_from_copied_string(size);
    const grpc_op steps[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA, .flags = flags, .data.send_initial_metadata = {1, &call->size}},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->request},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&call->headers}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->reply}},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&call->trailers, &call->status, &call->details, NULL}},
    };
    call->tag = tag;
    if (!call->call ||
        grpc_call_start_batch(call->call, steps, PT_COUNT(steps), call, NULL) != GRPC_CALL_OK) {
        free_call(call);
        return PT_ERROR(PT_EIO, "gRPC cannot start the call %s", method);
    }
    *out = call;
    return NULL;
}

pontis_error *pt_rpc_call_start(pt_rpc_queue *queue, pt_rpc_channel *channel, const char *method,
                                const ProtobufCMessage *request, double timeout, void *tag,
                                pt_rpc_call **out) {
    return start_call(queue, channel, method, request, NULL, timeout, 0, tag, out);
}

pontis_error *pt_rpc_call_start_with(pt_rpc_queue *queue, pt_rpc_channel *channel, const char *method,
                                     const ProtobufCMessage *request, const pt_rpc_packed *more,
                                     double timeout, void *tag, pt_rpc_call **out) {
    return start_call(queue, channel, method, request, more, timeout, 0, tag, out);
}

pontis_error *pt_rpc_call_start_when_connected(pt_rpc_queue *queue, pt_rpc_channel *channel,
                                               const char *method, const ProtobufCMessage *request,
                                               double timeout, void *tag, pt_rpc_call **out) {
    return start_call(queue, channel, method, request, NULL, timeout, GRPC_INITIAL_METADATA_WAIT_FOR_READY,
                      tag, out);
}

void pt_rpc_call_cancel(pt_rpc_call *call) {
    grpc_call_cancel(call->call, NULL);
}

void pt_rpc_call_abandon(pt_rpc_queue *queue, pt_rpc_call *call) {
    call->tag = NULL;
    queue->abandoned++;
    pt_rpc_call_cancel(call);
}

static pontis_error *error_of(const pt_rpc_call *call) {
    if (call->status == GRPC_STATUS_DEADLINE_EXCEEDED)
        return PT_ERROR(PT_ETIMEOUT, "it did not answer in time");
    char *details = grpc_slice_to_c_string(call->details);
    /* gRPC wraps the one useful clause of a connection failure in several others. */
    const char *last = strstr(details, "last error: "),
               *cause = last ? strstr(last + strlen("last error: "), ": ") : NULL;
    const pt_code code =
        pt_rpc_find_metadata(&call->trailers, PT_RPC_PUSHBACK) ? PT_EBUSY : pt_rpc_code_of(call->status);
    pontis_error *err = PT_ERROR(code, "%s", cause ? cause + 2 : details);
    gpr_free(details);
    return err;
}

size_t pt_rpc_call_exceeded_limit(const pt_rpc_call *call) {
    return pt_rpc_find_number(&call->trailers, PT_RPC_REQUEST_LIMIT);
}

pontis_error *pt_rpc_call_finish(pt_rpc_call *call, const ProtobufCMessageDescriptor *kind,
                                 pt_rpc_inbox *inbox, const ProtobufCMessage **reply) {
    *reply = NULL;
    pontis_error *err =
        call->status == GRPC_STATUS_OK ? pt_rpc_unpack(call->reply, kind, inbox, reply) : error_of(call);
    free_call(call);
    return err;
}

pontis_error *pt_rpc_call_finish_in_place(pt_rpc_call *call, pt_rpc_fields *reply) {
    reply->message = NULL;
    pontis_error *err =
        call->status == GRPC_STATUS_OK ? pt_rpc_fields_find(call->reply, reply) : error_of(call);
    if (reply->message) call->reply = NULL;
    free_call(call);
    return err;
}
