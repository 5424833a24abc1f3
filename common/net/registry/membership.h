/* One thread's copy of who is registered in a role, such as the graph servers or the processes of a job. It
 * changes only when it is refreshed, and while ZooKeeper is away it stays as last seen. Zeroed is closed. */
#pragma once

#include "common/net/registry/registry.h"

typedef struct {
    pt_registry *registry; /* through which the process may also publish its own entry */
    uint64_t version;      /* set it to 0 to have the next refresh report a change */
    pt_buffer entries;
    pt_registry_note note;
} pt_membership;

/* Does not wait. The credentials must outlive it. */
pontis_error *pt_membership_open(pt_membership *membership, const char *zk_addr, const char *zk_path,
                                 const pt_credentials *credentials, const char *role);
/* Waits for the first list. */
pontis_error *pt_membership_await(pt_membership *membership, double timeout);
/* Takes in the latest list without waiting, and says whether it has changed. */
bool pt_membership_refresh(pt_membership *membership);
/* The entry after `entry`, or the first if that is NULL. NULL after the last. */
const char *pt_membership_next(const pt_membership *membership, const char *entry);
void pt_membership_close(pt_membership *membership);
