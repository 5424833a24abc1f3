/* Who serves what, kept in ZooKeeper. Each process has one ephemeral node under PATH/ROLE, so nothing goes
 * stale for longer than a session. A thread of the registry's own holds the session, and starts a new one
 * whenever it is lost. Threads: any number may share a registry. */
#pragma once

#include "common/buffer.h"

typedef struct pt_registry pt_registry;

/* Does not wait for ZooKeeper. With `watch` it keeps a copy of every entry of the role. */
pontis_error *pt_registry_open(const char *zk_addr, const char *zk_path, const char *role, bool watch,
                               pt_registry **out);
/* Withdraws the entry at once, if ZooKeeper is there. */
void pt_registry_close(pt_registry *registry);

/* Makes `text` this process's entry, now and after every reconnection. Waits until ZooKeeper has it. */
pontis_error *pt_registry_publish(pt_registry *registry, const char *text, double timeout);

/* If the entries have changed since *version (0 at first), updates it and puts them in `texts`, each ended by
 * a NUL. While ZooKeeper is away they stay as last seen. */
pontis_error *pt_registry_read(pt_registry *registry, uint64_t *version, pt_buffer *texts);
/* What keeps the registry from ZooKeeper just now, if anything. */
pontis_error *pt_registry_trouble(pt_registry *registry);
