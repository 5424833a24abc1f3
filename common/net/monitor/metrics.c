#include "common/net/monitor/metrics.h"

#include <stdio.h>

#include "common/base/text.h"
#include "common/base/usage.h"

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

static void counter(pt_exposition *metrics, const char *name, double value, const char *help) {
    begin(metrics, name, "counter", help);
    PRINT(metrics, "%s %s\n", name, pt_double_text(value).text);
}

void pt_exposition_zookeeper(pt_exposition *metrics, bool is_connected) {
    pt_exposition_gauge(metrics, "pontis_zookeeper_connected", "", is_connected,
                        "1 while it is registered in ZooKeeper.");
}

static void write_durations(pt_exposition *metrics, const pt_method_traffic *method) {
    uint64_t calls = 0;
    for (size_t b = 0; b <= PT_DURATION_BUCKETS; b++) {
        calls += method->durations[b];
        PRINT(metrics, "pontis_call_duration_seconds_bucket{method=\"%s\",le=\"%s\"} %" PRIu64 "\n",
              method->name, b < PT_DURATION_BUCKETS ? pt_double_text(pt_duration_bounds[b]).text : "+Inf",
              calls);
    }
    PRINT(metrics, "pontis_call_duration_seconds_sum{method=\"%s\"} %s\n", method->name,
          pt_double_text(method->seconds).text);
    PRINT(metrics, "pontis_call_duration_seconds_count{method=\"%s\"} %" PRIu64 "\n", method->name, calls);
}

static void write_methods(pt_exposition *metrics, const pt_method_traffic *first,
                          const pt_method_traffic *end) {
    begin(metrics, "pontis_calls_total", "counter", "Calls that have ended, by gRPC status.");
    for (const pt_method_traffic *method = first; method < end; method++)
        for (size_t code = 0; code < PT_CALL_CODES; code++)
            if (!code || method->calls[code])
                PRINT(metrics, "pontis_calls_total{method=\"%s\",code=\"%s\"} %" PRIu64 "\n", method->name,
                      pt_call_code_names[code], method->calls[code]);
    begin(metrics, "pontis_call_duration_seconds", "histogram",
          "From a call's arrival until its reply is ready.");
    for (const pt_method_traffic *method = first; method < end; method++) write_durations(metrics, method);
    begin(metrics, "pontis_received_bytes_total", "counter", "Bytes of requests.");
    for (const pt_method_traffic *method = first; method < end; method++)
        PRINT(metrics, "pontis_received_bytes_total{method=\"%s\"} %" PRIu64 "\n", method->name,
              method->received_bytes);
    begin(metrics, "pontis_sent_bytes_total", "counter", "Bytes of replies.");
    for (const pt_method_traffic *method = first; method < end; method++)
        PRINT(metrics, "pontis_sent_bytes_total{method=\"%s\"} %" PRIu64 "\n", method->name,
              method->sent_bytes);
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

void pt_exposition_of_server(pt_exposition *metrics, const pt_traffic *traffic) {
    write_methods(metrics, traffic->methods, traffic->methods + traffic->method_count);
    begin(metrics, "pontis_calls_refused_total", "counter", "Calls that were past a limit.");
    for (pt_limit limit = 0; limit < PT_LIMITS; limit++)
        PRINT(metrics, "pontis_calls_refused_total{limit=\"%s\"} %" PRIu64 "\n", pt_limit_names[limit],
              traffic->refused[limit]);
    counter(metrics, "pontis_calls_dropped_total", (double)traffic->dropped,
            "Calls whose caller left before the reply.");
    pt_exposition_gauge(metrics, "pontis_calls_open", "", (double)traffic->calls_open,
                        "Calls being read, queued, handled or sent.");
    pt_exposition_gauge(metrics, "pontis_memory_in_flight_bytes", "", (double)traffic->memory_in_flight,
                        "What those calls hold.");
    pt_exposition_gauge(metrics, "pontis_ready", "", traffic->state == PT_SERVER_SERVING,
                        "1 unless it is loading or draining.");
    pt_exposition_gauge(metrics, "process_resident_memory_bytes", "", (double)pt_resident_bytes(),
                        "Resident memory.");
    counter(metrics, "process_cpu_seconds_total", pt_cpu_seconds(), "User and system CPU time.");
    pt_exposition_gauge(metrics, "process_start_time_seconds", "", (double)traffic->started_at / 1e6,
                        "When it started, since 1970.");
    write_allocator(metrics);
}
