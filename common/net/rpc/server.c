#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/signal_mask.h"
#include "common/net/rpc/server_parts.h"

#define TICK_SECONDS 0.05 /* while there are watches to tend, or no call could be asked for */
#define SECONDS_TO_HANG_UP 1.0
#define PING_IDLE_CLIENTS_MS 60000
#define BUFFER_SLACK ((size_t)256 << 20)

static void *poll_network(void *context) {
    pt_rpc_server *server = context;
    for (double next_tick = 0;;) {
        if (!server->is_awaiting_call) pt_server_await_call(server);
        if (server->watches && pt_now() >= next_tick) {
            pt_health_tend_watches(server);
            next_tick = pt_now() + TICK_SECONDS;
        }
        const gpr_timespec deadline = server->is_awaiting_call && !server->watches
                                          ? gpr_inf_future(GPR_CLOCK_MONOTONIC)
                                          : pt_rpc_after(TICK_SECONDS);
        const grpc_event event = grpc_completion_queue_next(server->queue, deadline, NULL);
        if (event.type == GRPC_QUEUE_SHUTDOWN) return NULL;
        if (event.type != GRPC_OP_COMPLETE) continue;
        if (event.tag == server) {
            pthread_mutex_lock(&server->lock);
            server->shut_down = true;
            pthread_cond_broadcast(&server->changed);
            pthread_mutex_unlock(&server->lock);
            continue;
        }
        const pt_batch_tag *tag = event.tag;
        pt_server_call *call = tag->call;
        if (tag->then) tag->then(call, event.success);
        pt_server_call_release(call);
    }
}

static grpc_server_credentials *credentials_for_grpc(const pt_credentials *credentials) {
    if (!credentials->certificate.data) return grpc_insecure_server_credentials_create();
    const grpc_ssl_pem_key_cert_pair identity = {credentials->key.data, credentials->certificate.data};
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config(
            credentials->authorities.data ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                          : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
            grpc_ssl_server_certificate_config_create(credentials->authorities.data, &identity, 1)));
}

static void create_server(pt_rpc_server *server) {
    pt_rpc_start_library();
    /* gRPC takes in a whole message before anyone can see its size. This stops a caller that stated none. */
    grpc_resource_quota *quota = grpc_resource_quota_create(NULL);
    grpc_resource_quota_resize(
        quota,
        2 * (PT_MIN(server->max_memory_in_flight, SIZE_MAX / 8) + server->max_request_bytes) + BUFFER_SLACK);
    grpc_arg arguments[] = {
        pt_rpc_argument("grpc.max_receive_message_length", -1), /* our own refusal names the limit */
        pt_rpc_argument("grpc.so_reuseport", 0), /* else a second server silently shares the port */
        pt_rpc_argument("grpc.http2.min_ping_interval_without_data_ms", PT_RPC_PING_MS / 2),
        pt_rpc_argument("grpc.keepalive_permit_without_calls", 1),
        pt_rpc_argument("grpc.keepalive_time_ms",
                        PING_IDLE_CLIENTS_MS), /* else one that vanished stays for hours */
        pt_rpc_argument("grpc.http2.max_pings_without_data", 0),
        {GRPC_ARG_POINTER, GRPC_ARG_RESOURCE_QUOTA,
         .value.pointer = {quota, grpc_resource_quota_arg_vtable()}},
    };
    server->queue = grpc_completion_queue_create_for_next(NULL);
    server->server = grpc_server_create(&(grpc_channel_args){PT_COUNT(arguments), arguments}, NULL);
    grpc_server_register_completion_queue(server->server, server->queue, NULL);
    grpc_resource_quota_unref(quota);
}

static pontis_error *note_address(pt_rpc_server *server, pt_address bound, const char *advertise) {
    if (!strcmp(bound.host, "0.0.0.0") || !strcmp(bound.host, "[::]"))
        gethostname(bound.host, sizeof bound.host - 1);
    const char *colon = advertise ? strrchr(advertise, ':') : NULL;
    if (colon && !strchr(colon, ']'))
        snprintf(server->address, sizeof server->address, "%s", advertise);
    else
        snprintf(server->address, sizeof server->address, "%s:%u", advertise ? advertise : bound.host,
                 bound.port);
    return pt_address_parse("advertise", server->address, strlen(server->address), &bound);
}

/* gRPC does not say, so it is found by trying. */
static pontis_error *why_not_listen(pt_address address) {
    int listener = -1;
    pontis_error *err = pt_address_listen(&address, &listener);
    if (err) return err;
    close(listener);
    return PT_ERROR(PT_EIO, "gRPC cannot listen on %s; with GRPC_VERBOSITY=ERROR it says why", address.host);
}

static pontis_error *bind_port(pt_rpc_server *server, const pt_server_settings *settings,
                               const pt_credentials *credentials) {
    pt_address address;
    pontis_error *err = pt_address_parse("listen", settings->listen, strlen(settings->listen), &address);
    if (err) return err;
    create_server(server);
    grpc_server_credentials *own = credentials_for_grpc(credentials);
    const int port = grpc_server_add_http2_port(server->server, settings->listen, own);
    grpc_server_credentials_release(own);
    if (port <= 0) return why_not_listen(address);
    address.port = (unsigned)port;
    if (!credentials->certificate.data && !pt_address_is_loopback(&address))
        pt_log(PT_LOG_WARNING,
               "listening on %s:%u without TLS, so anyone who can reach it is served: see --tls_cert and "
               "--tls_ca",
               address.host, address.port);
    return note_address(server, address, settings->advertise);
}

pontis_error *pt_rpc_server_start(const pt_server_settings *settings, const pt_credentials *credentials,
                                  const pt_rpc_service *service, pt_rpc_server **out) {
    *out = NULL;
    pt_rpc_server *server = calloc(1, sizeof *server);
    if (!server) return pt_out_of_memory();
    server->service = *service;
    server->max_request_bytes = settings->max_request_bytes;
    server->max_memory_in_flight = settings->max_memory_in_flight;
    server->drain_timeout = settings->drain_timeout;
    server->traffic.started_at = pt_wall_micros();
    server->traffic.threads = pt_pool_threads(service->pool);
    pt_server_add_routes(server);
    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->changed, NULL);
    server->inboxes = calloc(server->traffic.threads + 1, sizeof *server->inboxes);
    const sigset_t mask = pt_block_signals();
    pontis_error *err = server->inboxes ? bind_port(server, settings, credentials) : pt_out_of_memory();
    if (!err) grpc_server_start(server->server);
    pt_restore_signals(&mask);
    if (!err) err = pt_thread_start(&server->poller, poll_network, server);
    server->is_polling = !err;
    if (err)
        pt_rpc_server_free(server);
    else
        *out = server;
    return err;
}

const char *pt_rpc_server_address(const pt_rpc_server *server) {
    return server->address;
}

void pt_rpc_server_set_state(pt_rpc_server *server, pt_server_state state) {
    if (server) server->state = state;
}

void pt_rpc_server_traffic(pt_rpc_server *server, pt_traffic *out) {
    pthread_mutex_lock(&server->lock);
    *out = server->traffic;
    pthread_mutex_unlock(&server->lock);
    out->state = server->state;
}

/* Whether the calls have ended, and with `and_connections` those too. */
static bool wait_until_idle(pt_rpc_server *server, bool and_connections, double seconds) {
    const double deadline = pt_now() + seconds;
    bool idle = false;
    pthread_mutex_lock(&server->lock);
    do idle = !server->calls && (server->shut_down || !and_connections);
    while (!idle && pt_wait_until(&server->changed, &server->lock, deadline));
    pthread_mutex_unlock(&server->lock);
    return idle;
}

/* A client that is idle or frozen does not acknowledge the goodbye, so it only gets time to take its replies.
 * After a cancel just running handlers are left, and each has a bounded task. */
static void await_end(pt_rpc_server *server) {
    if (!wait_until_idle(server, false, server->drain_timeout)) grpc_server_cancel_all_calls(server->server);
    while (!wait_until_idle(server, true, SECONDS_TO_HANG_UP)) grpc_server_cancel_all_calls(server->server);
}

void pt_rpc_server_drain(pt_rpc_server *server) {
    if (!server || !server->server) return;
    server->state = PT_SERVER_DRAINING;
    pthread_mutex_lock(&server->lock);
    server->stopping = true;
    pthread_mutex_unlock(&server->lock);
    grpc_server_shutdown_and_notify(server->server, server->queue, server);
    if (server->is_polling)
        await_end(server);
    else
        grpc_completion_queue_next(server->queue, pt_rpc_after(SECONDS_TO_HANG_UP), NULL);
    grpc_server_destroy(server->server);
    grpc_completion_queue_shutdown(server->queue);
    if (server->is_polling) pthread_join(server->poller, NULL);
    grpc_completion_queue_destroy(server->queue);
    server->server = NULL;
}

void pt_rpc_server_free(pt_rpc_server *server) {
    if (!server) return;
    pt_rpc_server_drain(server);
    for (size_t i = 0; server->inboxes && i <= server->traffic.threads; i++)
        pt_rpc_inbox_free(&server->inboxes[i]);
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->lock);
    free(server->inboxes);
    free(server);
}
