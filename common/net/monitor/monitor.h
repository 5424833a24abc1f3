/* A server's HTTP side, for programs: /metrics, /healthz and /readyz. */
#pragma once

#include "common/net/rpc/server.h"

#define PT_EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* A page in Prometheus's text format. Zeroed is empty. The first failure stays in `err`. */
typedef struct {
    pt_buffer text;
    pontis_error *err;
} pt_exposition;

/* `labels` is "" or such as {a="b"}, and holds no text of a user's. */
void pt_exposition_gauge(pt_exposition *metrics, const char *name, const char *labels, double value,
                         const char *help);
void pt_exposition_counter(pt_exposition *metrics, const char *name, double value, const char *help);
void pt_exposition_zookeeper(pt_exposition *metrics, bool is_connected);

typedef struct pt_monitor pt_monitor;

/* Adds what is particular to the program. It is called on the monitor's thread. */
typedef void pt_own_metrics(void *context, pt_exposition *metrics);

typedef struct {
    void (*read_traffic)(void *server, pt_traffic *out);
    void *server;
    pt_own_metrics *own;
    void *context;
} pt_monitored;

/* The whole of /metrics. */
void pt_exposition_write(pt_exposition *metrics, const pt_monitored *source);

/* Without an address there is no monitor. The server and the context outlive it. */
pontis_error *pt_monitor_start_for(const char *listen, pt_monitored source, pt_monitor **out);
pontis_error *pt_monitor_start(const char *listen, pt_rpc_server *server, pt_own_metrics *own, void *context,
                               pt_monitor **out);
void pt_monitor_stop(pt_monitor *monitor);
