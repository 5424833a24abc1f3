/* Which log is a graph's. A log that nobody has written to is empty, so one that is missing or mistaken would
 * read as "no updates". Hence a folder log gets its first file before anything names it: the manifest, or a
 * note beside that, which is written before the first record. A Kafka topic is named only by a manifest. */
#pragma once

#include "graph_engine/format/manifest.h"
#include "graph_engine/updates/update_log.h"

#define PT_LOG_NOTE_FILE "updates.json"

/* In all of these `folder` is the graph's, and both it and `log` are resolved. */

/* `given` if it is not NULL, or else the log that the graph names, or else the default. */
pontis_error *pt_log_choose(const char *folder, const pt_update_origin *origin, const char *given,
                            pt_path *out);
/* Refuses a log that is not the graph's, or has gone. */
pontis_error *pt_log_check(const char *folder, const pt_update_origin *origin, const char *log);
/* Refuses a folder that has come to hold another import. */
pontis_error *pt_log_check_lineage(const char *folder, uint64_t lineage);
/* Notes a log that has been begun, unless the graph names one. It fails only if readers would miss the log.
 */
pontis_error *pt_log_note(const char *folder, const pt_update_origin *origin, const char *log);
/* The graph whose default log this is. Empty if there is none. */
pt_path pt_log_owner(const char *log);

/* Whether they are seen to be two logs. That cannot be told of folders that are not on this machine, and two
 * that have no file yet do not differ. */
bool pt_logs_differ(const char *one, const char *other, uint64_t lineage);
/* Takes an error about damage, and adds how to go on from a version that can be read. */
pontis_error *pt_log_advise(pontis_error *err, uint64_t version);
