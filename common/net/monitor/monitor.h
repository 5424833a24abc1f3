/* A server's HTTP side, for programs: /metrics, /healthz and /readyz. */
#pragma once

#include "common/net/monitor/metrics.h"
#include "common/net/rpc/server.h"

typedef struct pt_monitor pt_monitor;

/* Adds what is particular to the program. It is called on the monitor's thread. */
typedef void pt_own_metrics(void *context, pt_exposition *metrics);

/* Without an address there is no monitor. The server and the context outlive it. */
pontis_error *pt_monitor_start(const char *listen, pt_rpc_server *server, pt_own_metrics *own, void *context,
                               pt_monitor **out);
void pt_monitor_stop(pt_monitor *monitor);
