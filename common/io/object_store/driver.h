/* What a kind of store must do. Each function is one try, which object_store.c repeats while it fails with
 * PT_EUNAVAILABLE, so all must be safe to repeat. An absent file is PT_ENOTFOUND. */
#pragma once

#include "common/io/file.h"
#include "common/io/object_store/http.h"
#include "common/io/object_store/url.h"

/* The file that is in a staging folder of fence.h until that is revoked. */
#define PT_STAGING_MARKER "open"

static inline pontis_error *pt_revoked_error(void) {
    return PT_ERROR(PT_EMISMATCH,
                    "another process has taken this one's place, or its folder has been removed");
}

/* One operation, through all its tries. */
typedef struct {
    pt_url url;
    const char *staging; /* in the same store: the path that a write or a removal passes through, or NULL */
    pt_arena memory;
    pt_http_reply reply;
    bool has_progressed; /* set by a try that did part of the work: the timeout starts afresh */
    void *progress;      /* the driver's own, in `memory` */
} pt_object_store_call;

typedef struct {
    pt_path_kind kind;
    uint64_t size;
    char version[128]; /* differs once the file has been replaced */
} pt_stored_file;

typedef struct {
    /* What is absent is no error here. */
    pontis_error *(*inspect)(pt_object_store_call *call, pt_stored_file *out);
    /* Leaves one version of the file, whole, in the call's reply. */
    pontis_error *(*read_whole)(pt_object_store_call *call, size_t most_bytes);
    /* `bytes` is not 0. PT_EMISMATCH if the file is no longer that version. */
    pontis_error *(*read)(pt_object_store_call *call, const pt_stored_file *file, uint64_t offset, void *into,
                          size_t bytes);
    /* All of it appears at once, replacing what was there. */
    pontis_error *(*write)(pt_object_store_call *call, const char *data, size_t bytes);
    /* One try at clearing up after a write that has failed for good. */
    pontis_error *(*abandon_write)(pt_object_store_call *call);
    pontis_error *(*remove)(pt_object_store_call *call);
    /* Removes a staging folder, so that no write or removal which has it can still succeed. */
    pontis_error *(*revoke)(pt_object_store_call *call);
    pontis_error *(*make_folder)(pt_object_store_call *call);
    /* Appends the names in a folder, each with its NUL, in any order. */
    pontis_error *(*list)(pt_object_store_call *call, pt_buffer *names);
} pt_object_store_driver;

extern const pt_object_store_driver pt_s3_driver, pt_webhdfs_driver;
