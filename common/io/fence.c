#include "common/io/fence.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io/object_store/object_store.h"

#define MAX_SWEEPS 8 /* a writer that is awake may refill its folder before it is removed */
#define ASIDE_SUFFIX ".revoked"

static struct {
    pthread_mutex_t lock;
    pt_path scope, exempt, staging; /* the first two are beginnings of paths */
} fence = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool begins_with(const char *path, const pt_path *beginning) {
    return !strncmp(path, beginning->text, strlen(beginning->text));
}

void pt_fence_raise(const char *folder, const char *prefix, const char *staging) {
    pthread_mutex_lock(&fence.lock);
    fence.scope = pt_path_join(folder, prefix);
    fence.exempt = pt_path_join(folder, PT_STAGING_PREFIX);
    fence.staging = pt_path_of(staging);
    pthread_mutex_unlock(&fence.lock);
}

void pt_fence_lower(void) {
    pt_fence_raise("", "", "");
}

pt_path pt_fence_staging_of(const char *path) {
    pthread_mutex_lock(&fence.lock);
    const bool is_behind = begins_with(path, &fence.scope) && !begins_with(path, &fence.exempt);
    const pt_path staging = pt_path_of(is_behind ? fence.staging.text : "");
    pthread_mutex_unlock(&fence.lock);
    return staging;
}

pontis_error *pt_staging_make(const char *staging) {
    if (pt_is_url(staging)) return pt_url_write(pt_path_join(staging, PT_STAGING_MARKER).text, "", "", 0);
    return mkdir(staging, 0777) ? PT_OS_ERROR(errno, "make the folder %s", staging) : NULL;
}

pontis_error *pt_staging_check(const char *staging, const char *path) {
    const pt_path sign = pt_is_url(staging) ? pt_path_join(staging, PT_STAGING_MARKER) : pt_path_of(staging);
    pontis_error *err = NULL;
    return pt_path_inspect(sign.text, &err) != PT_PATH_ABSENT || err
               ? err
               : pt_error_prefix(pt_revoked_error(), "%s", path);
}

static pontis_error *remove_staged(void *staging, const char *name) {
    unlink(pt_path_join(staging, name).text);
    return NULL;
}

/* Renaming it would not do: NFS, and a rename that is under way, know a folder by its handle. */
pontis_error *pt_staging_revoke(const char *staging) {
    if (pt_is_url(staging)) return pt_url_revoke(staging);
    for (size_t sweeps = 0; sweeps < MAX_SWEEPS; sweeps++) {
        if (!rmdir(staging) || errno == ENOENT) return NULL;
        pt_error_free(pt_folder_list(staging, remove_staged, (void *)staging));
    }
    /* NFS keeps a removed file for as long as this machine has it open. A later holder tries again. */
    char aside[sizeof(pt_path) + sizeof ASIDE_SUFFIX];
    snprintf(aside, sizeof aside, "%s" ASIDE_SUFFIX, staging);
    return !strstr(strrchr(staging, '/'), ASIDE_SUFFIX) && rename(staging, aside) && errno != ENOENT
               ? PT_OS_ERROR(errno, "remove %s", staging)
               : NULL;
}

static pt_path staged_path(const char *staging, const char *path) {
    return pt_path_join(staging, strrchr(path, '/') + 1);
}

/* No rename reaches a subfolder that is on another file system, so there the check is all that we have. */
pontis_error *pt_staging_publish(const char *staging, const char *draft, const char *path) {
    const pt_path staged = staged_path(staging, draft);
    if (!rename(draft, staged.text) && !rename(staged.text, path)) return NULL;
    const int reason = errno;
    pontis_error *err = pt_staging_check(staging, path);
    if (err || (reason == EXDEV && !rename(draft, path))) return err;
    return PT_OS_ERROR(reason == EXDEV ? errno : reason, "create %s", path);
}

/* Only an empty folder can be removed, so a late removal of one loses nothing. */
pontis_error *pt_staging_remove(const char *staging, const char *path) {
    struct stat status;
    if (lstat(path, &status)) return errno == ENOENT ? NULL : PT_OS_ERROR(errno, "remove %s", path);
    const pt_path staged = staged_path(staging, path);
    const bool is_folder = S_ISDIR(status.st_mode);
    if (!is_folder && !rename(path, staged.text)) return pt_path_remove(staged.text);
    int reason = errno;
    pontis_error *err = pt_staging_check(staging, path);
    if (err) return err;
    if (is_folder || reason == EXDEV) reason = (is_folder ? rmdir(path) : unlink(path)) ? errno : 0;
    return reason && reason != ENOENT ? PT_OS_ERROR(reason, "remove %s", path) : NULL;
}
