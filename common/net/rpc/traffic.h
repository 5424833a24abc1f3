/* What a server has done and is doing, for its metrics and its status. */
#pragma once

#include "common/base/base.h"

#define PT_MAX_METHODS 40
#define PT_CALL_CODES 17
#define PT_DURATION_BUCKETS 16

typedef enum { PT_SERVER_LOADING, PT_SERVER_SERVING, PT_SERVER_FAILED, PT_SERVER_DRAINING } pt_server_state;
typedef enum {
    PT_REQUEST_LIMIT,
    PT_REPLY_LIMIT,
    PT_WORK_LIMIT,
    PT_MEMORY_LIMIT,
    PT_QUEUE_LIMIT,
    PT_TIME_LIMIT,
    PT_LIMITS
} pt_limit;

/* What the metrics of gRPC and of HTTP differ in. */
typedef struct {
    const char *prefix, *method_label;
    const char *code_names[PT_CALL_CODES]; /* success is the first */
    bool has_limit[PT_LIMITS];
} pt_protocol;

extern const char *const pt_server_state_names[];
extern const char *const pt_limit_names[PT_LIMITS]; /* their options */
extern const pt_protocol pt_grpc_protocol;
extern const double pt_duration_bounds[PT_DURATION_BUCKETS];

typedef struct {
    const char *name;
    uint64_t calls[PT_CALL_CODES];
    uint64_t durations[PT_DURATION_BUCKETS + 1]; /* each up to its bound, and then the rest */
    double seconds;
    uint64_t received_bytes, sent_bytes;
} pt_method_traffic;

/* A sum per second, in which the last few seconds weigh most. */
typedef struct {
    double value, as_of;
} pt_recent_rate;

typedef struct {
    const pt_protocol *protocol;
    pt_server_state state;
    int64_t started_at; /* microseconds since 1970 */
    size_t threads;
    size_t calls_open, memory_in_flight;
    uint64_t refused[PT_LIMITS], dropped;
    pt_recent_rate calls, work;
    size_t method_count;
    pt_method_traffic methods[PT_MAX_METHODS];
} pt_traffic;

void pt_method_traffic_add(pt_method_traffic *method, unsigned code, double seconds, size_t received,
                           size_t sent);
void pt_recent_rate_add(pt_recent_rate *rate, double amount, double now);
double pt_recent_rate_at(pt_recent_rate rate, double now);
/* Of this process; 0 if the system does not say. */
uint64_t pt_resident_bytes(void);
