/* Keeps a shard up with the update log. It applies the records in order, and judges each as every other shard
 * does. A server's has a thread of its own. Without one it reads only as far as it is asked to reach.
 * Threads: any. */
#pragma once

#include "common/cli/options.h"
#include "graph_engine/updates/changes.h"
#include "graph_engine/updates/history.h"

#define PT_NEWEST UINT64_MAX

typedef struct pt_follower pt_follower;

typedef struct {
    const char *log, *kafka_config;
    size_t max_bytes; /* 0: half of the memory that is free */
} pt_update_settings;

/* Rows of an option table, for a pt_update_settings at this offset. */
#define PT_UPDATE_OPTIONS(at)                                                                                \
    {"update_log", PT_OPTION_TEXT, (at) + offsetof(pt_update_settings, log), "DIR|kafka://HOST:PORT/TOPIC",  \
     .help = "Where the graph's updates are, if not where it was imported to have them."},                   \
        {"kafka_config", PT_OPTION_TEXT, (at) + offsetof(pt_update_settings, kafka_config), "FILE",          \
         .help = "librdkafka's properties, such as those for TLS and SASL."},                                \
    {                                                                                                        \
        "update_memory", PT_OPTION_BYTES, (at) + offsetof(pt_update_settings, max_bytes), "BYTES",           \
            .initial = "0",                                                                                  \
            .help =                                                                                          \
                "The most memory for the updates since the build; 0 is half of what is free at the start."   \
    }

/* The manifest and the partitions outlive it. Close *out even after a failure. */
pontis_error *pt_follower_open(const char *folder, const pt_manifest *manifest,
                               const pt_partition *partitions, const pt_update_settings *settings,
                               pt_follower **out);
/* From now on it applies each record as it comes. */
pontis_error *pt_follower_start(pt_follower *self);
void pt_follower_close(pt_follower *self);

/* Waits until *version can be read, and replaces PT_NEWEST with a number. PT_ENOTFOUND if the version is gone
 * or is yet to be written, PT_ELIMIT if there was no memory for it, and PT_EBUSY if the wait was too short.
 * The timeout does not count while the calling thread itself is applying records. */
pontis_error *pt_follower_reach(pt_follower *self, double timeout, uint64_t *version);
/* These take a version that has been reached. Read a snapshot under its changes' lock. */
pt_snapshot pt_follower_snapshot(const pt_follower *self, uint64_t version);
pt_log_history_entry pt_follower_entry(pt_follower *self, uint64_t version);
/* What would become of a record that came next. A rejection's reason lives in `memory`. */
pontis_error *pt_follower_try(pt_follower *self, uint64_t version, pt_string_view record, pt_arena *memory,
                              pt_verdict *out);
/* As pt_log_history_save(). */
pontis_error *pt_follower_save_batches(pt_follower *self, uint64_t version, pt_buffer *out);

typedef struct {
    const char *log; /* where it is */
    uint64_t version, rejected;
    size_t bytes, max_bytes;
    bool is_compaction_due;
    uint64_t log_end;   /* the newest version that it has heard of */
    bool is_log_away;   /* so there may be newer ones */
    double lag_seconds; /* since it last knew that it had the newest; 0 if it has */
} pt_follower_state;

/* Asks the log for its end, which the lag is measured from. It takes up to a second. */
void pt_follower_measure_lag(pt_follower *self);
/* This and the next two wait for nothing. */
pt_follower_state pt_follower_state_of(pt_follower *self);
/* Why it answers for no version any more, such as a gap in the log; or NULL. */
pontis_error *pt_follower_failure(pt_follower *self);
/* Why it applies no more: that failure, or PT_ELIMIT, with which it still has its versions; or NULL. */
pontis_error *pt_follower_stop_reason(pt_follower *self);
