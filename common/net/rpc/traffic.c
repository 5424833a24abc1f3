#include "common/net/rpc/traffic.h"

#include <math.h>
#include <unistd.h>

#define RECENT_SECONDS 5.0

const char *const pt_server_state_names[] = {"loading", "serving", "failed", "draining"};
const char *const pt_limit_names[PT_LIMITS] = {"max_request_bytes",    "max_reply_bytes", "max_work_seconds",
                                               "max_memory_in_flight", "max_queue",       "request_timeout"};
const pt_protocol pt_grpc_protocol = {
    .prefix = "pontis",
    .method_label = "method",
    .code_names = {"OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
                   "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
                   "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS",
                   "UNAUTHENTICATED"},
    .has_limit = {[PT_REQUEST_LIMIT] = true,
                  [PT_REPLY_LIMIT] = true,
                  [PT_WORK_LIMIT] = true,
                  [PT_MEMORY_LIMIT] = true}};
const double pt_duration_bounds[PT_DURATION_BUCKETS] = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};

void pt_method_traffic_add(pt_method_traffic *method, unsigned code, double seconds, size_t received,
                           size_t sent) {
    size_t bucket = 0;
    while (bucket < PT_DURATION_BUCKETS && seconds > pt_duration_bounds[bucket]) bucket++;
    method->calls[code]++;
    method->durations[bucket]++;
    method->seconds += seconds;
    method->received_bytes += received;
    method->sent_bytes += sent;
}

double pt_recent_rate_at(pt_recent_rate rate, double now) {
    return rate.value * exp(PT_MIN(rate.as_of - now, 0) / RECENT_SECONDS);
}

void pt_recent_rate_add(pt_recent_rate *rate, double amount, double now) {
    *rate = (pt_recent_rate){.value = pt_recent_rate_at(*rate, now) + amount / RECENT_SECONDS, .as_of = now};
}

uint64_t pt_resident_bytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    const char *resident = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    if (file) fclose(file);
    return resident ? strtoull(resident, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}
