/* What becomes of the update log when a build is committed. A compaction goes on with the old build's. An
 * import starts without updates, so it drops those of a graph that it replaces. */
#pragma once

#include "graph_engine/updates/update_log.h"
#include "tools/partition/schema/settings.h"

#define PT_LOG_TIMEOUT 30.0

typedef struct {
    const pt_partition_settings *settings;
    pt_path own;           /* the default log of the output */
    pt_path source;        /* the log that a compaction reads; empty for an import */
    uint64_t lineage;      /* of the new build */
    pt_manifest *replaced; /* the graph that was in the output, if it could be read */
    bool drops_updates;
    bool is_moved; /* the old build could not keep the log */
} pt_log_handover;

/* Once the output is claimed. Close *out in any case, before the builder. */
pontis_error *pt_log_handover_open(const pt_partition_settings *settings, pt_log_handover *out);
/* For a compaction, as early as it knows its log. Refuses an output that could not share it. */
pontis_error *pt_log_handover_expect(pt_log_handover *self, const char *source);
/* The writer's `before_commit`. */
pontis_error *pt_log_handover_commit(void *handover, const pt_manifest *manifest);
/* Removes what no build needs any more. `committed` is NULL after a failure. */
void pt_log_handover_close(pt_log_handover *self, const pt_manifest *committed);

/* For --verify: checks the file of recent batches, and reads the log to its end, which it gives. A Kafka
 * topic is read only if the settings name it. */
pontis_error *pt_verify_updates(const pt_partition_settings *settings, const pt_manifest *manifest,
                                uint64_t *newest);
