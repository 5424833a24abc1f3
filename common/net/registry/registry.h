/* Who serves what, kept in ZooKeeper. Each process has one ephemeral node under PATH/ROLE, so nothing goes
 * stale for longer than a session. A thread of the registry's own holds the session, and starts a new one
 * whenever it is lost. Threads: any number may share a registry. */
#pragma once

#include "common/net/security/credentials.h"

#define PT_MAX_ENTRY 4096
#define PT_SESSION_SECONDS 10

typedef struct pt_registry pt_registry;

/* A role has one note: a text that all of its processes share, and that outlives them. It is "" at first. */
typedef struct {
    char text[4 * PT_MAX_ENTRY];
} pt_registry_note;

/* Joining happens once, and publishing again after every reconnection. A crash gives no call. */
typedef enum { PT_BEFORE_JOINING, PT_AFTER_PUBLISHING, PT_AFTER_LEAVING } pt_note_occasion;

/* May change the note, given this process's entry and all that are listed. It runs on the registry's thread,
 * and again if another process changed the note meanwhile. */
typedef pontis_error *pt_note_editor(pt_note_occasion occasion, const char *own, const pt_buffer *entries,
                                     pt_registry_note *note);

/* Does not wait for ZooKeeper. With `watch` it keeps a copy of every entry of the role. With a user in the
 * credentials, which outlive it, publishing makes zk_path and its roles that user's alone. With an `editor`,
 * publishing also waits for the note. */
pontis_error *pt_registry_open(const char *zk_addr, const char *zk_path, const pt_credentials *credentials,
                               const char *role, bool watch, pt_note_editor *editor, pt_registry **out);
/* Withdraws the entry at once, if ZooKeeper is there, and for good. */
void pt_registry_leave(pt_registry *registry);
/* Leaves first. */
void pt_registry_close(pt_registry *registry);

/* Makes `text` this process's entry, now and after every reconnection. Waits until ZooKeeper has it. */
pontis_error *pt_registry_publish(pt_registry *registry, const char *text, double timeout);

/* If the entries have changed since *version (0 at first), updates it and puts them in `texts`, each ended by
 * a NUL, and gives the note too. While ZooKeeper is away they stay as last seen. */
pontis_error *pt_registry_read(pt_registry *registry, uint64_t *version, pt_buffer *texts,
                               pt_registry_note *note);
/* What keeps the registry from ZooKeeper just now, if anything. PT_EMISMATCH is a lack of rights, which
 * waiting will not mend. */
pontis_error *pt_registry_error(pt_registry *registry);
bool pt_registry_is_connected(pt_registry *registry);
/* Waits until the entries have been read once. */
pontis_error *pt_registry_await_entries(pt_registry *registry, double timeout);
