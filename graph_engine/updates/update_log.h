/* The ordered log of a graph's updates: a folder, or a Kafka topic of one partition. It holds records of
 * bytes and knows nothing of what they say. A record's version is its position, from 1.
 *
 * PT_EUNAVAILABLE and PT_ETIMEOUT are worth another try. PT_EDATA is a gap or damage, which no try mends. */
#pragma once

#include "common/io/file.h"

#define PT_UPDATE_FOLDER "updates" /* the default log, inside a graph's folder */
#define PT_MAX_RECORD ((size_t)256 << 20)

typedef struct pt_update_log pt_update_log;

typedef struct {
    const char *location;     /* a folder, or kafka://HOST:PORT[,HOST:PORT...]/TOPIC */
    const char *kafka_config; /* a file of librdkafka's properties, or NULL */
    uint64_t lineage;         /* the fingerprint of the import that the graph descends from */
    uint64_t build_version;   /* the build already includes the records up to this one */
} pt_update_log_settings;

typedef struct {
    uint64_t version;    /* 0 if there is no record yet */
    pt_string_view text; /* lasts until the next read. NULL for a position that holds no record */
} pt_update_record;

/* A location as any process can use it: a folder's path is made absolute. */
pt_path pt_update_log_locate(const char *given);

/* Waits for nothing, and creates nothing. A log that nobody has written to is empty. The settings are copied.
 */
pontis_error *pt_update_log_open(const pt_update_log_settings *settings, pt_update_log **out);
void pt_update_log_close(pt_update_log *log);

/* The next record after the build's version, or after the last one read. Waits up to `seconds` for it.
 * Versions rise, but may skip a position that holds no record. Threads: one reader at a time. */
pontis_error *pt_update_log_read(pt_update_log *log, double seconds, pt_update_record *out);
/* A version that is no earlier than any acknowledged so far, and that reading will reach. Threads: any. */
pontis_error *pt_update_log_end(pt_update_log *log, double timeout, uint64_t *version);
/* Returns once the record is durable. After PT_ETIMEOUT it may be in the log or not; after any other error it
 * is not. Threads: any, and any number of processes. */
pontis_error *pt_update_log_append(pt_update_log *log, pt_string_view record, double timeout,
                                   uint64_t *version);

/* The rest is for whoever makes builds. Each call does nothing for a Kafka topic. */

/* Lets a new build, which includes the records up to `version`, follow the same log from the folder `to`.
 * Call it last before its manifest is published. `from` is the old build's log; where the two builds have the
 * same location, as with --update_log or in place, pass that as `to`.
 *
 * Both builds then read and write one log, and either may be removed. If `to` is on another file system it
 * gets a copy instead, *is_moved is set, and the old build refuses writes and "newest" from then on. */
pontis_error *pt_update_log_share(const pt_update_log_settings *from, const char *to, uint64_t version,
                                  double timeout, bool *is_moved);
/* Frees what it can of the records up to `version`. For a log that no older build will be opened with: call
 * it once a compaction in place has published its manifest. */
pontis_error *pt_update_log_trim(const char *location, uint64_t lineage, uint64_t version);
/* Removes a lineage's files, or with 0 those of all lineages, and the folder if it is empty then. A build
 * that shares the log keeps it. Servers that are still running stay at its last version. */
pontis_error *pt_update_log_remove(const char *location, uint64_t lineage);
