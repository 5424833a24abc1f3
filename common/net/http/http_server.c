/* One thread runs libmicrohttpd and the clocks, and never waits for a worker. A request is checked when its
 * headers are in, its body is gathered, and it waits in the queue with its connection suspended. */
#include "common/net/http/http_server.h"

#include <math.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/http/access.h"
#include "common/net/http/replies.h"

#define TICK_SECONDS 0.05
#define SECONDS_FOR_LAST_REPLIES 0.2
#define SMALL_BODY (64 << 10) /* a refused one is read to its end, which keeps the connection usable */
#define HEADER_BYTES ((size_t)16 << 10) /* libmicrohttpd clears this much after each request */
#define TLS_VERSIONS "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct pt_http_server {
    const pt_http_settings *settings;
    const pt_http_api *api;
    size_t route_count; /* also the route of every other path */
    char address[PT_ADDRESS_TEXT];
    pt_credentials credentials;
    pt_call_queue queue;
    pt_monitor *monitor;
    struct MHD_Daemon *daemon; /* while the thread runs */
    pthread_t thread;
    pt_connections connections;

    atomic_bool has_been_ready;
    _Atomic pt_server_state state;
    _Atomic double close_at; /* when to stop listening */
    pthread_mutex_t lock;    /* for the rest, and for changing the state */
    char why_not_ready[1000];
    pt_traffic traffic;
};

static void read_traffic(void *context, pt_traffic *out) {
    pt_http_server *server = context;
    pthread_mutex_lock(&server->lock);
    *out = server->traffic;
    pthread_mutex_unlock(&server->lock);
    out->state = server->state;
    out->calls_open = server->queue.open_calls;
    out->memory_in_flight = server->queue.memory;
}

static void add_metrics(void *context, pt_exposition *metrics) {
    const pt_http_server *server = context;
    pt_exposition_gauge(metrics, "pontis_http_queue_length", "", (double)server->queue.length,
                        "Calls that wait for a thread.");
    pt_exposition_gauge(metrics, "pontis_http_connections", "", (double)server->connections.count,
                        "Open connections.");
    if (server->api->metrics) server->api->metrics(server->api->context, metrics);
}

static pt_monitored monitored(pt_http_server *server) {
    return (pt_monitored){read_traffic, server, add_metrics, server};
}

static pt_call_reply refusal(unsigned status, pontis_error *err) {
    return pt_call_refusal(status, PT_LIMITS, err);
}

static pt_call_reply not_ready(pt_http_server *server) {
    pthread_mutex_lock(&server->lock);
    pontis_error *err = PT_ERROR(PT_EUNAVAILABLE, "%s", server->why_not_ready);
    pthread_mutex_unlock(&server->lock);
    return refusal(MHD_HTTP_SERVICE_UNAVAILABLE, err);
}

static bool is_probe(const char *path) {
    return !strcmp(path, "/ready") || !strcmp(path, "/readyz") || !strcmp(path, "/healthz");
}

static pt_call_reply write_page(pt_http_server *server, pt_queued_call *call, const char *path) {
    pt_exposition page = {0};
    if (!is_probe(path)) {
        const pt_monitored source = monitored(server);
        pt_exposition_write(&page, &source);
        call->is_metrics = !page.err;
    } else if (server->state == PT_SERVER_SERVING || !strcmp(path, "/healthz")) {
        page.err = pt_buffer_printf(&page.text, "{\"status\":\"ok\"}\n");
    } else {
        return not_ready(server);
    }
    if (!page.err) return (pt_call_reply){MHD_HTTP_OK, PT_LIMITS, page.text};
    pt_buffer_free(&page.text);
    return refusal(MHD_HTTP_SERVICE_UNAVAILABLE, page.err);
}

static pt_call_reply unknown_path(const pt_http_server *server, const char *path) {
    char routes[500] = "";
    for (size_t r = 0; r < server->route_count; r++)
        snprintf(routes + strlen(routes), sizeof routes - strlen(routes), "%s, ", server->api->routes[r]);
    return refusal(MHD_HTTP_NOT_FOUND,
                   PT_ERROR(PT_ENOTFOUND, "there is no path %s: there are %s/ready, /healthz and /metrics",
                            pt_show(pt_string_view_of(path)).text, routes));
}

static const char *header_of(const pt_queued_call *call, const char *name) {
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

/* Whether the header is there, with another value than this. */
static bool header_differs(const pt_queued_call *call, const char *name, const char *usual) {
    const char *value = header_of(call, name);
    return value && !pt_string_view_is(pt_string_view_of(value), usual);
}

static size_t stated_bytes(const pt_queued_call *call) {
    const char *length = header_of(call, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoull(length, NULL, 10) : 0;
}

static const char *allowed_methods(const pt_http_server *server, const pt_queued_call *call) {
    return call->call.route < server->route_count ? "POST" : "GET, HEAD";
}

/* The reply, if the headers alone decide it. */
static pt_call_reply examine(pt_http_server *server, pt_queued_call *call, const char *method,
                             const char *path) {
    const bool is_route = call->call.route < server->route_count, is_open = !is_route && is_probe(path);
    pontis_error *err = is_open ? NULL : pt_access_check(&server->credentials, call->connection);
    if (err) return refusal(MHD_HTTP_UNAUTHORIZED, err);
    if (!is_route && !is_open && strcmp(path, "/metrics") != 0) return unknown_path(server, path);
    if (is_route ? strcmp(method, "POST") != 0 : strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refusal(MHD_HTTP_METHOD_NOT_ALLOWED,
                       PT_ERROR(PT_EINVAL, "%s takes %s, not %s", path, is_route ? "POST" : "GET",
                                pt_show(pt_string_view_of(method)).text));
    if (!is_route) return write_page(server, call, path);
    if (header_differs(call, MHD_HTTP_HEADER_CONTENT_ENCODING, "identity") ||
        header_differs(call, MHD_HTTP_HEADER_TRANSFER_ENCODING, "chunked"))
        return refusal(MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                       PT_ERROR(PT_EUNSUPPORTED, "the body must not be compressed"));
    return server->has_been_ready ? pt_queued_call_check(call, stated_bytes(call)) : not_ready(server);
}

/* Probes and scrapes are not counted. */
static void count_reply(pt_http_server *server, const pt_queued_call *call, const char *path) {
    if (call->call.route == server->route_count && (call->is_metrics || is_probe(path))) return;
    const pt_call_reply *reply = &call->reply;
    const double seconds = pt_now() - call->arrived;
    pthread_mutex_lock(&server->lock);
    pt_method_traffic_add(&server->traffic.methods[call->call.route], pt_http_code_of(reply->status), seconds,
                          call->received, reply->text.size);
    if (reply->exceeded < PT_LIMITS) server->traffic.refused[reply->exceeded]++;
    pthread_mutex_unlock(&server->lock);
}

static bool send_reply(pt_http_server *server, pt_queued_call *call, const char *path, bool interrupts) {
    call->has_replied = true;
    count_reply(server, call, path);
    pt_connections_enter(&server->connections, call->connection, PT_CONNECTION_TRANSFERRING);
    const bool closes = server->state == PT_SERVER_DRAINING || pt_connections_are_full(&server->connections);
    return interrupts ? pt_reply_interrupt(call, allowed_methods(server, call))
                      : pt_reply_send(call, allowed_methods(server, call), closes);
}

static bool on_headers(pt_http_server *server, pt_queued_call *call, const char *method, const char *path) {
    size_t *route = &call->call.route;
    while (*route < server->route_count && strcmp(path, server->api->routes[*route]) != 0) ++*route;
    pt_connections_enter(&server->connections, call->connection, PT_CONNECTION_TRANSFERRING);
    call->reply = examine(server, call, method, path);
    if (!call->reply.status) return true;
    if (header_of(call, MHD_HTTP_HEADER_EXPECT))
        return send_reply(server, call, path, false); /* no body comes */
    const bool is_long =
        stated_bytes(call) > SMALL_BODY || header_of(call, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    return !is_long || call->reply.status == MHD_HTTP_OK || send_reply(server, call, path, true);
}

static bool on_body(pt_http_server *server, pt_queued_call *call, const char *path, const char *data,
                    size_t bytes) {
    call->received += bytes;
    if (call->reply.status) return true;
    call->reply = pt_queued_call_append(call, data, bytes);
    return !call->reply.status || send_reply(server, call, path, true);
}

/* When the body is in, and again when the call comes back from the queue. */
static bool on_request(pt_http_server *server, pt_queued_call *call, const char *path) {
    if (call->has_replied) return false;
    if (!call->reply.status && server->queue.is_closed) call->reply = not_ready(server);
    if (!call->reply.status) call->reply = pt_queued_call_append(call, "", 0);
    if (call->reply.status) return send_reply(server, call, path, false);
    pt_connections_enter(&server->connections, call->connection, PT_CONNECTION_WAITING);
    pt_call_queue_add(call);
    return true;
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state) {
    (void)version;
    pt_http_server *server = context;
    const size_t bytes = *upload_bytes;
    *upload_bytes = 0;
    bool goes_on = false;
    if (*state)
        goes_on = bytes ? on_body(server, *state, path, upload, bytes) : on_request(server, *state, path);
    else if (pt_connection_of(connection) && (*state = pt_queued_call_new(&server->queue, connection)))
        goes_on = on_headers(server, *state, method, path);
    return goes_on ? MHD_YES : MHD_NO;
}

static void on_end(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode how) {
    pt_http_server *server = context;
    pt_queued_call *call = *state;
    if (!call) return;
    if (how != MHD_REQUEST_TERMINATED_COMPLETED_OK && call->reply.status < MHD_HTTP_BAD_REQUEST) {
        pthread_mutex_lock(&server->lock);
        server->traffic.dropped++;
        pthread_mutex_unlock(&server->lock);
    }
    pt_connections_enter(&server->connections, connection, PT_CONNECTION_IDLE);
    pt_queued_call_release(call);
    *state = NULL;
}

static void run_once(pt_http_server *server, double seconds) {
    MHD_UNSIGNED_LONG_LONG milliseconds = 0;
    const bool has_work = MHD_get_timeout(server->daemon, &milliseconds) == MHD_YES && !milliseconds;
    pt_call_queue_resume(&server->queue,
                         MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                         has_work ? 0 : seconds);
    MHD_run(server->daemon);
    pt_call_queue_flush(&server->queue);
}

static void stop_listening(pt_http_server *server) {
    const int listener = MHD_quiesce_daemon(server->daemon);
    /* Closing it would reset those that have connected and are not yet accepted. */
    while (!pt_connections_are_full(&server->connections)) {
        struct sockaddr_storage peer;
        socklen_t size = sizeof peer;
        const int socket = accept4(listener, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket < 0) break;
        MHD_add_connection(server->daemon, socket, (struct sockaddr *)&peer, size);
    }
    close(listener);
}

/* Returns at *end, or once it has stopped listening and no connection is left. */
static void serve(pt_http_server *server, const _Atomic double *end, double closed_at) {
    double next_tick = 0;
    while (isinf(closed_at) || server->connections.count) {
        const double now = pt_now();
        if (now >= *end) return;
        if (now >= next_tick) {
            pt_call_queue_expire(&server->queue, now);
            pt_connections_sweep(&server->connections, now, closed_at);
            next_tick = now + TICK_SECONDS;
        }
        run_once(server, next_tick - now);
    }
}

static void *run_network(void *context) {
    pt_http_server *server = context;
    serve(server, &server->close_at, INFINITY);
    stop_listening(server);
    const double closed_at = pt_now();
    _Atomic double end = closed_at + server->settings->drain_timeout;
    serve(server, &end, closed_at);
    pt_call_queue_close(&server->queue);
    MHD_run(server->daemon);
    end = pt_now() + SECONDS_FOR_LAST_REPLIES;
    serve(server, &end, closed_at);
    MHD_stop_daemon(server->daemon);
    return NULL;
}

static struct MHD_Daemon *start_daemon(pt_http_server *server, int listener) {
    const pt_credentials *credentials = &server->credentials;
    struct MHD_OptionItem tls[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, credentials->certificate.data},
                                   {MHD_OPTION_HTTPS_MEM_KEY, 0, credentials->key.data},
                                   {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
                                   {MHD_OPTION_HTTPS_MEM_TRUST, 0, credentials->authorities.data},
                                   {MHD_OPTION_END, 0, NULL}};
    const bool has_tls = credentials->certificate.data;
    return MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (has_tls ? MHD_USE_TLS : 0), 0, NULL,
                            NULL, handle, server, MHD_OPTION_LISTEN_SOCKET, listener,
                            MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->connections.limit,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEADER_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
                            pt_connections_notify, &server->connections, MHD_OPTION_NOTIFY_COMPLETED, on_end,
                            server, MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, /* the thread receives no signals */
                            MHD_OPTION_ARRAY, has_tls ? tls : &tls[PT_COUNT(tls) - 1], MHD_OPTION_END);
}

static pontis_error *start_listening(pt_http_server *server) {
    const char *listen = server->settings->listen;
    pt_address address;
    int listener = -1;
    pontis_error *err = pt_address_parse("listen", listen, strlen(listen), &address);
    if (!err) err = pt_address_listen(&address, &listener);
    if (err) return err;
    snprintf(server->address, sizeof server->address, "%s:%u", address.host, address.port);
    pt_access_warn(&server->credentials, &address);
    server->daemon = start_daemon(server, listener);
    if (!server->daemon) {
        close(listener);
        return PT_ERROR(PT_EIO, "cannot start the HTTP server on %s", server->address);
    }
    err = pt_thread_start(&server->thread, run_network, server);
    if (err) {
        MHD_stop_daemon(server->daemon);
        server->daemon = NULL;
    }
    return err;
}

pontis_error *pt_http_server_start(const pt_http_settings *settings, const pt_http_api *api,
                                   pt_http_server **out) {
    *out = NULL;
    pt_http_server *server = malloc(sizeof *server);
    if (!server) return pt_out_of_memory();
    *server = (pt_http_server){.settings = settings,
                               .api = api,
                               .close_at = INFINITY,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .why_not_ready = "the server is loading",
                               .traffic = {.protocol = &pt_http_protocol, .started_at = pt_wall_micros()}};
    for (; api->routes[server->route_count]; server->route_count++)
        server->traffic.methods[server->route_count].name = api->routes[server->route_count];
    server->traffic.methods[server->route_count].name = "unknown";
    server->traffic.method_count = server->route_count + 1;
    pt_connections_init(&server->connections, settings);
    pontis_error *err = pt_call_queue_init(&server->queue, settings);
    if (!err) err = pt_credentials_load_listener(&settings->security, api->security, &server->credentials);
    if (!err) err = start_listening(server);
    if (!err) err = pt_monitor_start_for(settings->http_listen, monitored(server), &server->monitor);
    if (err)
        pt_http_server_free(server);
    else
        *out = server;
    return err;
}

const char *pt_http_server_address(const pt_http_server *server) {
    return server->address;
}

/* Draining is final. */
static void set_state(pt_http_server *server, pt_server_state state, const char *why_not) {
    pthread_mutex_lock(&server->lock);
    if (server->state != PT_SERVER_DRAINING) {
        if (why_not) snprintf(server->why_not_ready, sizeof server->why_not_ready, "%s", why_not);
        if (state == PT_SERVER_SERVING) server->has_been_ready = true;
        server->state = state;
    }
    pthread_mutex_unlock(&server->lock);
}

void pt_http_server_set_ready(pt_http_server *server, const char *why_not) {
    const pt_server_state otherwise = server->has_been_ready ? PT_SERVER_FAILED : PT_SERVER_LOADING;
    set_state(server, why_not ? otherwise : PT_SERVER_SERVING, why_not);
}

void pt_http_server_drain(pt_http_server *server) {
    if (!server || !server->daemon) return;
    set_state(server, PT_SERVER_DRAINING, "the server is draining");
    server->close_at = pt_now() + (server->has_been_ready ? server->settings->drain_delay : 0);
    pthread_join(server->thread, NULL);
    server->daemon = NULL;
}

void pt_http_server_free(pt_http_server *server) {
    if (!server) return;
    pt_http_server_drain(server);
    pt_monitor_stop(server->monitor);
    pt_call_queue_free(&server->queue);
    pt_credentials_free(&server->credentials);
    free(server);
}

pt_http_call *pt_http_take(pt_http_server *server, bool wait) {
    return pt_call_queue_take(&server->queue, wait);
}
