/* HDFS as a store of files, through WebHDFS. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/io/object_store/webhdfs_request.h"

static pontis_error *inspect(pt_object_store_call *call, pt_stored_file *out) {
    yajl_val tree = NULL;
    *out = (pt_stored_file){0};
    pontis_error *err = pt_webhdfs_ask(call, "GET", call->url.path, "GETFILESTATUS", &tree);
    if (err && err->code == PT_ENOTFOUND) {
        pt_error_free(err);
        return NULL;
    }
    if (err) return err;
    yajl_val status = pt_json_find(tree, "FileStatus");
    out->kind =
        strcmp(pt_json_get_string(status, "type", &err), "DIRECTORY") != 0 ? PT_PATH_FILE : PT_PATH_FOLDER;
    out->size = pt_json_get_u64(status, "length", INT64_MAX, &err);
    const uint64_t changed = pt_json_get_u64(status, "modificationTime", UINT64_MAX, &err);
    const uint64_t id =
        pt_json_find(status, "fileId") ? pt_json_get_u64(status, "fileId", UINT64_MAX, &err) : 0;
    snprintf(out->version, sizeof out->version, "%" PRIu64 " %" PRIu64 " %" PRIu64, id, changed, out->size);
    yajl_tree_free(tree);
    return err;
}

/* OPEN takes no condition, and a data node may end a failed reply as if it were whole. So the file is looked
 * at again afterwards. */
static pontis_error *read_version(pt_object_store_call *call, const pt_stored_file *file, uint64_t offset,
                                  void *into, size_t bytes) {
    char operation[80];
    pt_stored_file after;
    snprintf(operation, sizeof operation, "OPEN&offset=%" PRIu64 "&length=%zu", offset, bytes);
    pontis_error *err = pt_webhdfs_send(call, call->url.path, operation,
                                        (pt_http_request){"GET", .into = into, .most_bytes = bytes});
    pontis_error *unseen = inspect(call, &after);
    if (!unseen && strcmp(after.version, file->version) != 0)
        return pt_error_first(PT_ERROR(PT_EMISMATCH, "it was replaced while it was being read"), err);
    return pt_error_first(err, unseen);
}

static pontis_error *read_whole(pt_object_store_call *call, size_t most_bytes) {
    pt_stored_file file;
    pt_buffer contents = {0};
    pontis_error *err = inspect(call, &file);
    if (!err && file.kind != PT_PATH_FILE)
        err = file.kind == PT_PATH_FOLDER ? PT_ERROR(PT_EIO, "it is a folder")
                                          : PT_ERROR(PT_ENOTFOUND, "there is no such file");
    if (!err && file.size > most_bytes) err = PT_ERROR(PT_ELIMIT, "it is larger than %zu bytes", most_bytes);
    if (!err) err = pt_buffer_resize(&contents, file.size + 1, 1);
    if (!err && file.size) err = read_version(call, &file, 0, contents.data, file.size);
    if (err && err->code == PT_EMISMATCH) err->code = PT_EUNAVAILABLE; /* the next version will do */
    if (!err) ((char *)contents.data)[--contents.size] = '\0';
    pt_buffer_free(&call->reply.body);
    call->reply.body = contents;
    return err;
}

/* For operations that answer with a boolean. */
static pontis_error *change(pt_object_store_call *call, const char *method, const char *path,
                            const char *operation, bool *done) {
    yajl_val tree = NULL;
    pontis_error *err = pt_webhdfs_ask(call, method, path, operation, &tree);
    *done = !err && pt_json_get_bool(tree, "boolean", &err);
    yajl_tree_free(tree);
    return err;
}

static pontis_error *remove_at(pt_object_store_call *call, const char *path) {
    bool was_there = false;
    return change(call, "DELETE", path, "DELETE&recursive=false", &was_there);
}

static pontis_error *remove_draft(pt_object_store_call *call) {
    return remove_at(call, call->progress);
}

/* A file is visible while it is written, so it gets its name afterwards. Each try has a draft of its own,
 * since a data node may still be writing the last. */
static pontis_error *write_whole(pt_object_store_call *call, const char *data, size_t bytes) {
    static atomic_uint drafts;
    const char *path = call->url.path, *slash = strrchr(path, '/');
    pontis_error *err = call->progress ? remove_draft(call) : NULL;
    if (err) return err;
    call->progress =
        pt_arena_printf(&call->memory, "%.*s.draft-%d-%" PRId64 "-%u", slash ? (int)(slash + 1 - path) : 0,
                        path, getpid(), pt_wall_micros(), drafts++);
    const char *destination = pt_url_encode(&call->memory, path, "/");
    if (!call->progress || !destination) return pt_out_of_memory();
    err = pt_webhdfs_send(call, call->progress, "CREATE&overwrite=true",
                          (pt_http_request){"PUT", .body = bytes ? data : "", .body_bytes = bytes});
    if (!err)
        err = pt_webhdfs_send(
            call, call->progress,
            pt_arena_printf(&call->memory, "RENAME&destination=/%s&renameoptions=OVERWRITE", destination),
            (pt_http_request){.method = "PUT"});
    /* A gateway that ignores the option answers like a plain rename, which fails without an error. */
    if (!err && strstr(call->reply.body.data, "false"))
        return PT_ERROR(PT_EIO, "the service cannot rename over a file, as HttpFS cannot");
    if (err && err->code == PT_ENOTFOUND) err->code = PT_EUNAVAILABLE; /* a restart lost the draft */
    return err;
}

static pontis_error *remove_path(pt_object_store_call *call) {
    return remove_at(call, call->url.path);
}

static pontis_error *make_folder(pt_object_store_call *call) {
    bool is_there = false;
    pontis_error *err = change(call, "PUT", call->url.path, "MKDIRS", &is_there);
    return err || is_there ? err : PT_ERROR(PT_EIO, "the name node did not make it");
}

/* Leaves in *last the last name, which is the listing's. */
static pontis_error *take_names(yajl_val listing, pt_buffer *names, const char **last) {
    pontis_error *err = NULL;
    size_t count = 0;
    yajl_val *entries = pt_json_get_array(pt_json_find(listing, "FileStatuses"), "FileStatus", &count, &err);
    for (size_t i = 0; !err && i < count; i++) {
        *last = pt_json_get_string(entries[i], "pathSuffix", &err);
        if (!err)
            err = **last ? pt_buffer_append(names, *last, strlen(*last) + 1)
                         : PT_ERROR(PT_EIO, "it is not a folder");
    }
    return err;
}

static pontis_error *list_at_once(pt_object_store_call *call, pt_buffer *names) {
    yajl_val tree = NULL;
    pontis_error *err = pt_webhdfs_ask(call, "GET", call->url.path, "LISTSTATUS", &tree);
    if (!err) err = take_names(tree, names, &(const char *){NULL});
    yajl_tree_free(tree);
    return err;
}

/* Leaves in *after the last name, encoded, if more follow; else NULL. */
static pontis_error *list_batch(pt_object_store_call *call, const char **after, pt_buffer *names) {
    yajl_val tree = NULL;
    const char *operation = *after ? pt_arena_printf(&call->memory, "LISTSTATUS_BATCH&startAfter=%s", *after)
                                   : "LISTSTATUS_BATCH";
    pontis_error *err = pt_webhdfs_ask(call, "GET", call->url.path, operation, &tree);
    if (err && !*after && call->reply.status == 400) { /* a federation's router has no batches */
        pt_error_free(err);
        return list_at_once(call, names);
    }
    if (err) return err;
    yajl_val listing = pt_json_find(tree, "DirectoryListing");
    const char *name = "", *before = *after;
    err = take_names(pt_json_find(listing, "partialListing"), names, &name);
    const bool has_more = pt_json_get_u64(listing, "remainingEntries", UINT64_MAX, &err) > 0;
    *after = !err && has_more ? pt_url_encode(&call->memory, name, "") : NULL;
    if (!err && has_more && (!*after || !**after || (before && !strcmp(before, *after))))
        err = PT_ERROR(PT_EDATA, "the name node cut the listing short");
    yajl_tree_free(tree);
    return err;
}

static pontis_error *list(pt_object_store_call *call, pt_buffer *names) {
    const char *after = NULL;
    pontis_error *err = NULL;
    do err = list_batch(call, &after, names);
    while (!err && after);
    return err;
}

const pt_object_store_driver pt_webhdfs_driver = {inspect,      read_whole,  read_version, write_whole,
                                                  remove_draft, remove_path, make_folder,  list};
