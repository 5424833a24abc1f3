#include "common/net/monitor/monitor.h"

#include <microhttpd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/address.h"

#define MAX_CONNECTIONS 256
#define IDLE_SECONDS 10

#define PRINT(metrics, ...)                                                                                  \
    ((metrics)->err = (metrics)->err ? (metrics)->err : pt_buffer_printf(&(metrics)->text, __VA_ARGS__))

/* Weak, because a build with sanitizers has no jemalloc. */
int mallctl(const char *name, void *old_value, size_t *old_size, void *new_value, size_t new_size)
    __attribute__((weak));

static void begin(pt_exposition *metrics, const char *name, const char *type, const char *help) {
    PRINT(metrics, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void pt_exposition_gauge(pt_exposition *metrics, const char *name, const char *labels, double value,
                         const char *help) {
    begin(metrics, name, "gauge", help);
    PRINT(metrics, "%s%s %s\n", name, labels, pt_double_text(value).text);
}

void pt_exposition_counter(pt_exposition *metrics, const char *name, double value, const char *help) {
    begin(metrics, name, "counter", help);
    PRINT(metrics, "%s %s\n", name, pt_double_text(value).text);
}

void pt_exposition_zookeeper(pt_exposition *metrics, bool is_connected) {
    pt_exposition_gauge(metrics, "pontis_zookeeper_connected", "", is_connected,
                        "1 while it is registered in ZooKeeper.");
}

/* Of a metric that has a line for each method. */
static pt_shown begin_by_method(pt_exposition *metrics, const pt_traffic *traffic, const char *ending,
                                const char *type, const char *help) {
    pt_shown name;
    snprintf(name.text, sizeof name.text, "%s_%s", traffic->protocol->prefix, ending);
    begin(metrics, name.text, type, help);
    return name;
}

static void write_durations(pt_exposition *metrics, const char *name, const char *label,
                            const pt_method_traffic *method) {
    uint64_t calls = 0;
    for (size_t b = 0; b <= PT_DURATION_BUCKETS; b++) {
        calls += method->durations[b];
        PRINT(metrics, "%s_bucket{%s=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, label, method->name,
              b < PT_DURATION_BUCKETS ? pt_double_text(pt_duration_bounds[b]).text : "+Inf", calls);
    }
    PRINT(metrics, "%s_sum{%s=\"%s\"} %s\n", name, label, method->name, pt_double_text(method->seconds).text);
    PRINT(metrics, "%s_count{%s=\"%s\"} %" PRIu64 "\n", name, label, method->name, calls);
}

static void write_methods(pt_exposition *metrics, const pt_traffic *traffic) {
    const pt_method_traffic *first = traffic->methods, *end = first + traffic->method_count;
    const char *label = traffic->protocol->method_label;
    pt_shown name =
        begin_by_method(metrics, traffic, "calls_total", "counter", "Calls that have ended, by status.");
    for (const pt_method_traffic *method = first; method < end; method++)
        for (size_t code = 0; code < PT_CALL_CODES; code++)
            if (!code || method->calls[code])
                PRINT(metrics, "%s{%s=\"%s\",code=\"%s\"} %" PRIu64 "\n", name.text, label, method->name,
                      traffic->protocol->code_names[code], method->calls[code]);
    name = begin_by_method(metrics, traffic, "call_duration_seconds", "histogram",
                           "From a call's arrival until its reply is ready.");
    for (const pt_method_traffic *method = first; method < end; method++)
        write_durations(metrics, name.text, label, method);
    name = begin_by_method(metrics, traffic, "received_bytes_total", "counter", "Bytes of requests.");
    for (const pt_method_traffic *method = first; method < end; method++)
        PRINT(metrics, "%s{%s=\"%s\"} %" PRIu64 "\n", name.text, label, method->name, method->received_bytes);
    name = begin_by_method(metrics, traffic, "sent_bytes_total", "counter", "Bytes of replies.");
    for (const pt_method_traffic *method = first; method < end; method++)
        PRINT(metrics, "%s{%s=\"%s\"} %" PRIu64 "\n", name.text, label, method->name, method->sent_bytes);
}

static void write_allocator(pt_exposition *metrics) {
    static const struct {
        const char *name, *help;
    } figures[] = {{"allocated", "What the program holds."},
                   {"active", "The pages that hold it."},
                   {"resident", "Those, the allocator's own, and freed ones that it still has."},
                   {"mapped", "Address space in use."},
                   {"retained", "Address space that is kept without memory behind it."}};
    uint64_t epoch = 1; /* writing it refreshes the figures */
    if (!mallctl || mallctl("epoch", NULL, NULL, &epoch, sizeof epoch)) return;
    for (size_t i = 0; i < PT_COUNT(figures); i++) {
        char name[64];
        size_t bytes = 0, size = sizeof bytes;
        snprintf(name, sizeof name, "stats.%s", figures[i].name);
        if (mallctl(name, &bytes, &size, NULL, 0)) continue;
        snprintf(name, sizeof name, "jemalloc_%s_bytes", figures[i].name);
        pt_exposition_gauge(metrics, name, "", (double)bytes, figures[i].help);
    }
}

/* What every server has: its calls, its process and its allocator. */
static void write_server_metrics(pt_exposition *metrics, const pt_traffic *traffic) {
    write_methods(metrics, traffic);
    begin(metrics, "pontis_calls_refused_total", "counter", "Calls that were past a limit.");
    for (pt_limit limit = 0; limit < PT_LIMITS; limit++)
        if (traffic->protocol->has_limit[limit])
            PRINT(metrics, "pontis_calls_refused_total{limit=\"%s\"} %" PRIu64 "\n", pt_limit_names[limit],
                  traffic->refused[limit]);
    pt_exposition_counter(metrics, "pontis_calls_dropped_total", (double)traffic->dropped,
                          "Calls whose caller left before the reply.");
    pt_exposition_gauge(metrics, "pontis_calls_open", "", (double)traffic->calls_open,
                        "Calls being read, queued, handled or sent.");
    pt_exposition_gauge(metrics, "pontis_memory_in_flight_bytes", "", (double)traffic->memory_in_flight,
                        "What those calls hold.");
    pt_exposition_gauge(metrics, "pontis_ready", "", traffic->state == PT_SERVER_SERVING,
                        "1 unless it is loading or draining.");
    pt_exposition_gauge(metrics, "process_resident_memory_bytes", "", (double)pt_resident_bytes(),
                        "Resident memory.");
    pt_exposition_counter(metrics, "process_cpu_seconds_total", pt_seconds_on(CLOCK_PROCESS_CPUTIME_ID),
                          "User and system CPU time.");
    pt_exposition_gauge(metrics, "process_start_time_seconds", "", (double)traffic->started_at / 1e6,
                        "When it started, since 1970.");
    write_allocator(metrics);
}

void pt_exposition_write(pt_exposition *metrics, const pt_monitored *source) {
    pt_traffic traffic;
    source->read_traffic(source->server, &traffic);
    write_server_metrics(metrics, &traffic);
    source->own(source->context, metrics);
}

struct pt_monitor {
    struct MHD_Daemon *daemon;
    pt_monitored source;
};

static unsigned write_page(const pt_monitor *monitor, const char *method, const char *path,
                           pt_exposition *page) {
    const char *line = "there are /metrics, /healthz and /readyz, to GET";
    unsigned status = MHD_HTTP_OK;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
    } else if (!strcmp(path, "/metrics")) {
        pt_exposition_write(page, &monitor->source);
        return status;
    } else if (!strcmp(path, "/healthz")) {
        line = "ok";
    } else if (!strcmp(path, "/readyz") || !strcmp(path, "/ready")) {
        pt_traffic traffic;
        monitor->source.read_traffic(monitor->source.server, &traffic);
        line = pt_server_state_names[traffic.state];
        if (traffic.state != PT_SERVER_SERVING) status = MHD_HTTP_SERVICE_UNAVAILABLE;
    } else {
        status = MHD_HTTP_NOT_FOUND;
    }
    page->err = pt_buffer_printf(&page->text, "%s\n", line);
    return status;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state) {
    (void)version, (void)upload, (void)upload_bytes, (void)state;
    pt_exposition page = {0};
    const unsigned status = write_page(context, method, path, &page);
    struct MHD_Response *response =
        page.err ? NULL
                 : MHD_create_response_from_buffer(page.text.size, page.text.data, MHD_RESPMEM_MUST_COPY);
    pt_error_free(page.err);
    pt_buffer_free(&page.text);
    if (!response) return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, PT_EXPOSITION_TYPE);
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

pontis_error *pt_monitor_start_for(const char *listen, pt_monitored source, pt_monitor **out) {
    *out = NULL;
    if (!listen) return NULL;
    pt_address address;
    int listener = -1;
    pontis_error *err = pt_address_parse("http_listen", listen, strlen(listen), &address);
    if (!err) err = pt_error_prefix(pt_address_listen(&address, &listener), "http_listen");
    if (err) return err;
    pt_monitor *monitor = malloc(sizeof *monitor);
    if (monitor) {
        *monitor = (pt_monitor){.source = source};
        const sigset_t mask = pt_block_signals();
        monitor->daemon =
            MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, monitor,
                             MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                             MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
        pt_restore_signals(&mask);
    }
    if (!monitor || !monitor->daemon) {
        close(listener);
        free(monitor);
        return PT_ERROR(PT_EIO, "cannot start the HTTP server on %s", listen);
    }
    pt_log(PT_LOG_INFO, "monitoring at http://%s:%u", address.host, address.port);
    *out = monitor;
    return NULL;
}

static void read_rpc_traffic(void *server, pt_traffic *out) {
    pt_rpc_server_traffic(server, out);
}

pontis_error *pt_monitor_start(const char *listen, pt_rpc_server *server, pt_own_metrics *own, void *context,
                               pt_monitor **out) {
    return pt_monitor_start_for(listen, (pt_monitored){read_rpc_traffic, server, own, context}, out);
}

void pt_monitor_stop(pt_monitor *monitor) {
    if (monitor) MHD_stop_daemon(monitor->daemon);
    free(monitor);
}
