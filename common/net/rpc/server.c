/* A call arrives, is admitted, is read, waits for a thread of the pool, is handled and is answered. All the
 * while a second batch waits to hear that the caller has left. Whoever drops its last reference frees it. */
#include "common/net/rpc/server.h"

#include <stdatomic.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/address.h"
#include "common/net/rpc/health.pb-c.h"
#include "common/net/rpc/message.h"
#include "common/net/rpc/status.pb-c.h"

#define TICK_SECONDS 0.05 /* while there are health watches, or no call could be asked for */
#define SECONDS_TO_HANG_UP 1.0
#define PING_IDLE_CLIENTS_MS 60000
#define BUFFER_SLACK ((size_t)256 << 20)
#define BYTES_OF_A_CALL (32 << 10) /* gRPC's own, whatever the request */
#define MAX_STATUS 1000 /* gRPC drops a call whose metadata passes 8 KiB, and escaping triples a text */
#define PUSHBACK_MS "10"
#define RESERVED_SLACK ((size_t)4 << 20) /* such a request may carry another */
#define MAX_WATCHES 4096
#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

typedef struct server_call server_call;

struct pt_rpc_server {
    pt_rpc_service service;
    size_t max_request_bytes, max_memory_in_flight;
    double drain_timeout;
    pt_rpc_routes routes; /* as traffic.methods */
    char address[PT_ADDRESS_TEXT];
    grpc_server *server;
    grpc_completion_queue *queue;
    pt_rpc_inbox *inboxes; /* one for each of the pool's threads, the network's, and the reserved pool's */
    pthread_t poller;
    bool is_polling;

    /* The network thread's own. */
    bool is_awaiting_call;
    server_call *watches;
    size_t watch_count;

    _Atomic pt_server_state state;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping, shut_down;
    size_t calls; /* the shutdown notice can come while a handler still holds one */
    pt_traffic traffic;
};

/* The tag of a batch: what to do when it ends. */
typedef struct {
    _Atomic(server_call *) call; /* atomic, so that a thread checker sees the hand-over through gRPC */
    void (*then)(server_call *call, bool succeeded);
} batch_tag;

struct server_call {
    pt_rpc_server *server;
    atomic_uint references; /* one for each open batch, and one for the pool or the list of watches */
    batch_tag step, closing;
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array headers;
    grpc_metadata trailer;
    grpc_byte_buffer *request;
    int cancelled;
    atomic_bool abandoned;

    const pt_rpc_route *route;
    pt_rpc_exchange exchange;
    pt_pool_job task;
    double arrived, worked;
    bool is_admitted, has_sent_headers;
    size_t memory, request_bytes;

    /* Of a watch. */
    server_call *next_watch;
    bool is_ours, is_sending;
    int reported;
};

static void release_call(server_call *call) {
    if (--call->references) return;
    pt_rpc_server *server = call->server;
    if (call->call) grpc_call_unref(call->call);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->headers);
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->exchange.reply);
    grpc_slice_unref(call->trailer.value);
    pthread_mutex_lock(&server->lock);
    server->traffic.calls_open -= call->is_admitted;
    server->traffic.memory_in_flight -= call->memory;
    if (!--server->calls) pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
    free(call);
}

static void start_batch(server_call *call, batch_tag *tag, const grpc_op *steps, size_t count,
                        void (*then)(server_call *call, bool succeeded)) {
    call->references++;
    tag->then = then;
    tag->call = call;
    if (grpc_call_start_batch(call->call, steps, count, tag, NULL) == GRPC_CALL_OK) return;
    grpc_call_cancel(call->call, NULL);
    call->references--; /* never the last: our caller has one */
}

static void count_answer(server_call *call, grpc_status_code status, size_t reply_bytes) {
    pt_rpc_server *server = call->server;
    pt_traffic *traffic = &server->traffic;
    const double now = pt_now();
    const bool dropped = call->abandoned && call->is_admitted;
    pthread_mutex_lock(&server->lock);
    pt_method_traffic_add(&traffic->methods[call->route - server->routes.items],
                          dropped ? GRPC_STATUS_CANCELLED : status, now - call->arrived, call->request_bytes,
                          dropped ? 0 : reply_bytes);
    traffic->dropped += dropped;
    if (call->exchange.exceeded < PT_LIMITS) traffic->refused[call->exchange.exceeded]++;
    if (call->is_admitted) {
        pt_recent_rate_add(&traffic->calls, 1, now);
        pt_recent_rate_add(&traffic->work, call->worked, now);
        traffic->memory_in_flight += BYTES_OF_A_CALL + reply_bytes - call->memory;
        call->memory = BYTES_OF_A_CALL + reply_bytes;
    }
    pthread_mutex_unlock(&server->lock);
}

/* Ends the call with its reply, or with `err`, which it takes. */
static void respond(server_call *call, pontis_error *err) {
    grpc_byte_buffer *reply = err ? NULL : call->exchange.reply;
    const grpc_status_code status = err ? pt_rpc_status_of(err->code) : GRPC_STATUS_OK;
    grpc_byte_buffer_destroy(call->request);
    call->request = NULL;
    count_answer(call, status, reply ? grpc_byte_buffer_length(reply) : 0);

    grpc_slice details = err ? grpc_slice_from_copied_buffer(err->message, strnlen(err->message, MAX_STATUS))
                             : grpc_empty_slice();
    const bool is_too_large = call->exchange.exceeded == PT_REQUEST_LIMIT;
    char value[24] = PUSHBACK_MS;
    if (is_too_large) snprintf(value, sizeof value, "%zu", call->server->max_request_bytes);
    call->trailer.key = grpc_slice_from_static_string(is_too_large ? PT_RPC_REQUEST_LIMIT : PT_RPC_PUSHBACK);
    call->trailer.value = grpc_slice_from_copied_string(value);
    grpc_op steps[3] = {{.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                         .data.send_status_from_server = {.trailing_metadata_count =
                                                              is_too_large || (err && err->code == PT_EBUSY),
                                                          .trailing_metadata = &call->trailer,
                                                          .status = status,
                                                          .status_details = &details}}};
    size_t count = 1;
    if (!call->has_sent_headers) steps[count++].op = GRPC_OP_SEND_INITIAL_METADATA;
    if (reply)
        steps[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = reply};
    start_batch(call, &call->step, steps, count, NULL);
    grpc_slice_unref(details);
    pt_error_free(err);
}

/* Counts a request of this size as in flight. A call that is alone is let in whatever its size, so that none
 * is refused for ever. */
static pontis_error *admit(server_call *call, size_t request_bytes) {
    pt_rpc_server *server = call->server;
    if (request_bytes > server->max_request_bytes + (call->route->is_reserved ? RESERVED_SLACK : 0)) {
        char what[64];
        snprintf(what, sizeof what, "a request of %s bytes", pt_count_text(request_bytes).text);
        return pt_rpc_refuse(&call->exchange, PT_REQUEST_LIMIT, what,
                             pt_bytes_text(server->max_request_bytes).text);
    }
    if (call->route->is_quick) return NULL;
    const size_t memory = BYTES_OF_A_CALL + request_bytes;
    pthread_mutex_lock(&server->lock);
    const size_t others = server->traffic.memory_in_flight - call->memory;
    const bool fits = !others || call->route->is_reserved || others + memory <= server->max_memory_in_flight;
    if (fits) {
        server->traffic.calls_open += !call->is_admitted;
        server->traffic.memory_in_flight = others + memory;
        call->is_admitted = true;
        call->memory = memory;
    }
    pthread_mutex_unlock(&server->lock);
    return fits ? NULL
                : pt_rpc_refuse(&call->exchange, PT_MEMORY_LIMIT, "the memory of the calls under way",
                                pt_bytes_text(server->max_memory_in_flight).text);
}

static pontis_error *caller_left(void) {
    return PT_ERROR(PT_ECANCELLED, "the caller has left");
}

static pt_pool *pool_of(const server_call *call) {
    return call->route->is_reserved ? call->server->service.reserved_pool : call->server->service.pool;
}

static size_t inbox_count(const pt_rpc_server *server) {
    return server->traffic.threads + 1 + pt_pool_threads(server->service.reserved_pool);
}

static void handle_on_pool(void *context) {
    server_call *call = context;
    const double started = pt_now();
    /* Replies that slow readers have not taken may have filled the memory since it was queued. */
    pontis_error *err = call->abandoned ? caller_left() : admit(call, call->request_bytes);
    pt_rpc_inbox *inboxes =
        call->server->inboxes + (call->route->is_reserved ? call->server->traffic.threads + 1 : 0);
    if (!err)
        err = pt_rpc_route_handle(call->route, call->request, &inboxes[pt_pool_thread_number()],
                                  &call->exchange);
    call->worked += pt_now() - started;
    respond(call, err);
    release_call(call);
}

/* gRPC's health service. A watch is the one call that streams, so the network's thread keeps a list of
 * them. */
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

static pontis_error *check_health(void *context, pt_rpc_exchange *exchange) {
    const pt_rpc_server *server = context;
    if (!is_ours(server, exchange->request))
        return PT_ERROR(PT_ENOTFOUND, "this server's service is %s", server->service.methods->name);
    const health now = health_of(server, true);
    return pt_rpc_answer(exchange, &now.base);
}

static pontis_error *begin_watch(server_call *call, pt_rpc_inbox *inbox) {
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
    call->references++;
    call->next_watch = server->watches;
    server->watches = call;
    server->watch_count++;
    return NULL;
}

static void on_reported(server_call *call, bool succeeded) {
    grpc_byte_buffer_destroy(call->exchange.reply);
    call->exchange.reply = NULL;
    call->is_sending = false;
    if (!succeeded) call->abandoned = true;
}

static pontis_error *send_health(server_call *call, const health *now) {
    pontis_error *err = pt_rpc_answer(&call->exchange, &now->base);
    if (err) return err;
    const grpc_op steps[] = {
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->exchange.reply},
        {.op = GRPC_OP_SEND_INITIAL_METADATA}};
    const size_t count = PT_COUNT(steps) - call->has_sent_headers;
    call->reported = (int)now->status;
    call->is_sending = call->has_sent_headers = true;
    start_batch(call, &call->step, steps, count, on_reported);
    return NULL;
}

/* Fails once the watch is over. */
static pontis_error *update_watch(server_call *call, bool stopping) {
    const health now = health_of(call->server, call->is_ours);
    if (call->is_sending) return NULL;
    if (!call->abandoned && (int)now.status != call->reported) return send_health(call, &now);
    return call->abandoned || stopping ? PT_ERROR(PT_EUNAVAILABLE, "the server is stopping") : NULL;
}

static void update_watches(pt_rpc_server *server) {
    pthread_mutex_lock(&server->lock);
    const bool stopping = server->stopping;
    pthread_mutex_unlock(&server->lock);
    for (server_call **link = &server->watches; *link;) {
        server_call *call = *link;
        pontis_error *end = update_watch(call, stopping);
        if (!end) {
            link = &call->next_watch;
            continue;
        }
        *link = call->next_watch;
        server->watch_count--;
        respond(call, end);
        release_call(call);
    }
}

static pontis_error *report_status(void *context, pt_rpc_exchange *exchange) {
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

static pontis_error *try_briefly(server_call *call, pt_rpc_inbox *inbox) {
    pt_rpc_server *server = call->server;
    if (call->request_bytes >= server->service.brief_request_bytes) return NULL;
    pthread_mutex_lock(&server->lock);
    call->exchange.must_be_brief = server->traffic.calls_open == 1;
    pthread_mutex_unlock(&server->lock);
    if (!call->exchange.must_be_brief) return NULL;
    const double started = pt_now();
    pontis_error *err = pt_rpc_route_handle(call->route, call->request, inbox, &call->exchange);
    call->worked = pt_now() - started;
    call->exchange.must_be_brief = false;
    return err;
}

static void on_request(server_call *call, bool succeeded) {
    pt_rpc_inbox *inbox = &call->server->inboxes[call->server->traffic.threads];
    call->request_bytes = call->request ? grpc_byte_buffer_length(call->request) : 0;
    if (!succeeded) call->abandoned = true;
    pontis_error *err = call->abandoned ? caller_left() : admit(call, call->request_bytes);
    if (!err && !call->route->is_quick) {
        if ((err = try_briefly(call, inbox)) || call->exchange.reply) {
            respond(call, err);
            return;
        }
        call->references++;
        call->task = (pt_pool_job){.run = handle_on_pool, .context = call};
        pt_pool_submit(pool_of(call), &call->task);
        return;
    }
    const bool is_watch = call->route->handle == check_health && !strcmp(call->route->method->name, "Watch");
    if (!err)
        err = is_watch ? begin_watch(call, inbox)
                       : pt_rpc_route_handle(call->route, call->request, inbox, &call->exchange);
    if (err || !is_watch) respond(call, err);
}

static void on_closed(server_call *call, bool succeeded) {
    if (succeeded && !call->cancelled) return;
    call->abandoned = true;
    if (!pt_pool_withdraw(pool_of(call), &call->task)) return;
    respond(call, caller_left());
    call->references--; /* the pool's; this batch still has one */
}

static void on_arrival(server_call *call, bool succeeded) {
    call->server->is_awaiting_call = false;
    if (!succeeded) return;
    call->arrived = pt_now();
    const pt_string_view path = {(const char *)GRPC_SLICE_START_PTR(call->details.method),
                                 GRPC_SLICE_LENGTH(call->details.method)};
    call->route = pt_rpc_routes_find(&call->server->routes, path);
    const grpc_op await_close = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                                 .data.recv_close_on_server = {&call->cancelled}},
                  receive = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->request}};
    start_batch(call, &call->closing, &await_close, 1, on_closed);
    /* Our clients say beforehand how large the request is, so that one can be refused before it is sent. */
    const uint64_t stated_bytes = pt_rpc_find_number(&call->headers, PT_RPC_REQUEST_BYTES);
    pontis_error *err = call->route->service ? admit(call, stated_bytes)
                                             : PT_ERROR(PT_EUNSUPPORTED, "this server has no method %.*s",
                                                        (int)path.length, path.text);
    if (err)
        respond(call, err);
    else
        start_batch(call, &call->step, &receive, 1, on_request);
}

/* Has gRPC hand over the next call. If that fails, is_awaiting_call stays false. */
static void await_call(pt_rpc_server *server) {
    server_call *call = calloc(1, sizeof *call);
    if (!call) return;
    call->server = server;
    call->references = 1;
    call->exchange = (pt_rpc_exchange){.abandoned = &call->abandoned, .exceeded = PT_LIMITS};
    call->step.then = on_arrival;
    call->step.call = call;
    grpc_call_details_init(&call->details);
    pthread_mutex_lock(&server->lock);
    server->calls++;
    server->is_awaiting_call =
        !server->stopping &&
        grpc_server_request_call(server->server, &call->call, &call->details, &call->headers, server->queue,
                                 server->queue, &call->step) == GRPC_CALL_OK;
    pthread_mutex_unlock(&server->lock);
    if (!server->is_awaiting_call) release_call(call);
}

static void *poll_network(void *context) {
    pt_rpc_server *server = context;
    for (double next_tick = 0;;) {
        if (!server->is_awaiting_call) await_call(server);
        if (server->watches && pt_now() >= next_tick) {
            update_watches(server);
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
        const batch_tag *tag = event.tag;
        server_call *call = tag->call;
        if (tag->then) tag->then(call, event.success);
        release_call(call);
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

static pontis_error *set_address(pt_rpc_server *server, pt_address bound, const char *advertise) {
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
    return set_address(server, address, settings->advertise);
}

static void add_routes(pt_rpc_server *server) {
    const pt_rpc_service *own = &server->service;
    pt_rpc_routes *routes = &server->routes;
    pt_rpc_routes_add(routes,
                      (pt_rpc_route){.service = own->methods,
                                     .handle = own->handle,
                                     .context = own->context,
                                     .in_place_field = own->in_place_field},
                      own->quick_method);
    for (size_t m = 0; own->reserved_method && m < routes->count; m++)
        routes->items[m].is_reserved = !strcmp(routes->items[m].method->name, own->reserved_method);
    pt_rpc_route standard = {.service = &grpc__health__v1__health__descriptor,
                             .handle = check_health,
                             .context = server,
                             .is_quick = true};
    pt_rpc_routes_add(routes, standard, NULL);
    standard.service = &pontis__server__server__descriptor;
    standard.handle = report_status;
    pt_rpc_routes_add(routes, standard, NULL);
    server->traffic.method_count = routes->count + 1;
    for (size_t m = 0; m <= routes->count; m++)
        server->traffic.methods[m].name = m < routes->count ? routes->items[m].method->name : "unknown";
}

pontis_error *pt_rpc_server_start(const pt_server_settings *settings, const pt_credentials *credentials,
                                  const pt_rpc_service *service, pt_rpc_server **out) {
    *out = NULL;
    pt_rpc_server *server = calloc(1, sizeof *server);
    if (!server) return pt_out_of_memory();
    *server = (pt_rpc_server){.service = *service,
                              .max_request_bytes = settings->max_request_bytes,
                              .max_memory_in_flight = settings->max_memory_in_flight,
                              .drain_timeout = settings->drain_timeout,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .traffic = {.protocol = &pt_grpc_protocol,
                                          .started_at = pt_wall_micros(),
                                          .threads = pt_pool_threads(service->pool)}};
    add_routes(server);
    server->inboxes = calloc(inbox_count(server), sizeof *server->inboxes);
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

const pt_rpc_routes *pt_rpc_server_routes(const pt_rpc_server *server) {
    return &server->routes;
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
    for (size_t i = 0; server->inboxes && i < inbox_count(server); i++)
        pt_rpc_inbox_free(&server->inboxes[i]);
    free(server->inboxes);
    free(server);
}
