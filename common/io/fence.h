/* Lets one process take away another's right to change a folder's files, wherever that other is frozen.
 *
 * A writer has a staging folder, and behind its fence every write and removal of file.h passes through that.
 * Once the staging folder is revoked, the store itself refuses them, so no check can come too early. They
 * then fail with PT_EMISMATCH. Each driver says how its store does this. A process has one fence at a time.
 */
#pragma once

#include "common/io/file.h"

/* What the name of a staging folder begins with. Such folders are not behind any fence. */
#define PT_STAGING_PREFIX ".staging-"

/* Make it only once: a second time would undo its revocation. */
pontis_error *pt_staging_make(const char *staging);
/* Removes it with all that is in it. One that is absent is no error. */
pontis_error *pt_staging_revoke(const char *staging);

/* From now on, the paths in `folder` that begin with `prefix` are changed only through `staging`. */
void pt_fence_raise(const char *folder, const char *prefix, const char *staging);
void pt_fence_lower(void);

/* For file.c. The staging folder that `path` is changed through, or "" if it is behind no fence. */
pt_path pt_fence_staging_of(const char *path);
/* Fails if it has been revoked, which may happen a moment later. `path` is for the error. */
pontis_error *pt_staging_check(const char *staging, const char *path);
/* For local files. `draft` has a name that no other file has had. */
pontis_error *pt_staging_publish(const char *staging, const char *draft, const char *path);
pontis_error *pt_staging_remove(const char *staging, const char *path);
