/* Figures in Prometheus's text format. */
#pragma once

#include "common/base/buffer.h"
#include "common/net/rpc/traffic.h"

/* Zeroed is empty. The first failure stays in `err`. */
typedef struct {
    pt_buffer text;
    pontis_error *err;
} pt_exposition;

/* `labels` is "" or such as {a="b"}, and holds no text of a user's. */
void pt_exposition_gauge(pt_exposition *metrics, const char *name, const char *labels, double value,
                         const char *help);
void pt_exposition_zookeeper(pt_exposition *metrics, bool is_connected);
/* What every server has: its calls, its process and its allocator. */
void pt_exposition_of_server(pt_exposition *metrics, const pt_traffic *traffic);
