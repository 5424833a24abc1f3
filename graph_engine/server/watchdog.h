/* A thread that looks after a loaded shard, so that no call has to. It measures the lag, notices when the
 * shard has failed, and sees a compacted build being rolled out. */
#pragma once

#include "common/net/security/credentials.h"
#include "graph_engine/queries/shard.h"

typedef struct pt_watchdog pt_watchdog;

/* What it points to outlives the watchdog, except the two texts. */
typedef struct {
    const pt_shard *shard;
    const char *zk_addr, *zk_path; /* NULL without ZooKeeper */
    const pt_credentials *credentials;
    void (*on_failure)(void *context); /* called once, on its thread */
    void *context;
} pt_watchdog_settings;

/* Stop *out even after a failure. */
pontis_error *pt_watchdog_start(const pt_watchdog_settings *settings, pt_watchdog **out);
void pt_watchdog_stop(pt_watchdog *watchdog);
/* Whether a later build of the shard's lineage is rolled out, as far as ZooKeeper has told. */
bool pt_watchdog_is_replaced(pt_watchdog *watchdog);
