/* Who may do what to a registry's nodes. For registry/ only. Each function gives ZooKeeper's status. */
#pragma once

#include <zookeeper/zookeeper.h>

#include "common/base/base.h"

/* A folder, or with an `entry` an ephemeral node. It is the session's user's alone if `has_user`, except that
 * others may have paths of their own under a `shared` folder. */
int pt_acl_create_node(zhandle_t *session, bool has_user, const char *path, const char *entry, bool shared);
/* Gives the session's user what everyone could change of a role's folder, its parent, the other roles'
 * folders, and their entries. Other applications' nodes below the parent stay as they are. */
int pt_acl_close_folders(zhandle_t *session, const char *folder, bool with_parent);

#define PT_ENTRY_PREFIX "session-"
