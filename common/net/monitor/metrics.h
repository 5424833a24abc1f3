/* Figures in Prometheus's text format. */
#pragma once

#include "common/base/buffer.h"
#include "common/net/rpc/traffic.h"

/* Zeroed is empty. The first failure stays in `err`. */
typedef struct {
    pt_buffer text;
    pontis_error *err;
} pt_metrics;

/* `labels` is "" or such as {a="b"}, and holds no text of a user's. */
void pt_metrics_gauge(pt_metrics *metrics, const char *name, const char *labels, double value,
                      const char *help);
void pt_metrics_zookeeper(pt_metrics *metrics, bool is_connected);
/* What every server has: its calls, its process and its allocator. */
void pt_metrics_of_server(pt_metrics *metrics, const pt_traffic *traffic);
