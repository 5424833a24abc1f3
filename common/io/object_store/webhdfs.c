/* HDFS as a store of files, through WebHDFS. */
#include <netdb.h>
#include <netinet/in.h>
#include <pwd.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/environment.h"
#include "common/io/object_store/driver.h"
#include "common/io/object_store/name_nodes.h"

#define MAX_REDIRECTS 4
#define MAX_MESSAGE 600
#define MAX_EXCLUDED 8
#define SECONDS_EXCLUDED 600.0 /* about as long as a name node takes to give one up */
#define USUAL_TRANSFER_PORT 9866

static atomic_size_t active_guess;   /* the name node that answered last */
static atomic_uint kerberos_cluster; /* the hash of the last that asked for a ticket */

/* WebHDFS answers 403 to nearly everything, a name node in safe mode or a data node's absence included. */
static const char *const permanent_exceptions[] = {"AccessControlException",
                                                   "AuthorizationException",
                                                   "SecurityException",
                                                   "InvalidToken",
                                                   "FileAlreadyExistsException",
                                                   "ParentNotDirectoryException",
                                                   "PathIsNotEmptyDirectoryException",
                                                   "InvalidPathException",
                                                   "DSQuotaExceededException",
                                                   "NSQuotaExceededException",
                                                   "PathComponentTooLongException",
                                                   "MaxDirectoryItemsExceededException",
                                                   "SnapshotAccessControlException",
                                                   "UnsupportedOperationException"};

static pt_code code_of(const pt_http_reply *reply, const char *exception) {
    for (size_t i = 0; i < PT_COUNT(permanent_exceptions); i++)
        if (!strcmp(exception, permanent_exceptions[i])) return PT_EIO;
    if (!strcmp(exception, "FileNotFoundException")) return PT_ENOTFOUND;
    return reply->status == 403 ? PT_EUNAVAILABLE : pt_http_code(reply);
}

static pontis_error *error_of(const pt_http_reply *reply) {
    yajl_val tree = NULL;
    pontis_error *unreadable = pt_json_parse(reply->body.data, reply->body.size, &tree);
    yajl_val remote = pt_json_find(tree, "RemoteException");
    const char *exception = pt_json_get_string(remote, "exception", &unreadable);
    const char *message = YAJL_GET_STRING(pt_json_find(remote, "message"));
    if (!message) message = "";
    const int length = (int)PT_MIN(strcspn(message, "\n"), MAX_MESSAGE); /* a stack trace follows */
    pontis_error *err = unreadable
                            ? pt_http_failure(reply)
                            : PT_ERROR(code_of(reply, exception), "%s: %.*s", exception, length, message);
    pt_error_free(unreadable);
    yajl_tree_free(tree);
    if (unreadable && strstr(reply->body.data, "Hadoop IPC port"))
        return pt_error_first(
            PT_ERROR(PT_EIO, "that is the name node's RPC port: write hdfs://, or give its HTTP port"), err);
    return reply->status == 401
               ? pt_error_prefix(err, "the cluster wants a Kerberos ticket (kinit) or PONTIS_WEBHDFS_TOKEN")
               : err;
}

/* A ticket says who we are, and older name nodes refuse a user.name that differs from its principal. */
static const char *identity(pt_arena *memory, bool has_ticket) {
    const char *token = pt_environment("PONTIS_WEBHDFS_TOKEN"), *user = pt_environment("HADOOP_USER_NAME");
    struct passwd entry, *found = NULL;
    char texts[4096];
    if (!user && !getpwuid_r(geteuid(), &entry, texts, sizeof texts, &found) && found) user = found->pw_name;
    if (!token && (!user || has_ticket)) return "";
    const char *encoded = pt_url_encode(memory, token ? token : user, "");
    return encoded ? pt_arena_printf(memory, "&%s=%s", token ? "delegation" : "user.name", encoded) : NULL;
}

static unsigned hash_of(const char *text) {
    unsigned hash = 1;
    for (; *text; text++) hash = 31 * hash + (unsigned char)*text;
    return hash | 1;
}

/* The data nodes that have failed this process lately. A name node sends callers to a dead one for minutes,
 * unless they exclude it. */
static struct {
    pthread_mutex_t lock;
    size_t count;
    struct {
        char names[512];
        double until;
    } nodes[MAX_EXCLUDED];
} failed = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Hadoop's client sends the URL's host and port. But a name node knows a data node by its IPv4 address, and a
 * router by that and its transfer port, so all three are given. */
static void exclude_data_node(const char *url) {
    char host[256], port[6];
    /* Not an IPv6 address: a name node splits at the first colon. */
    if (sscanf(url, "%*[a-z]://%255[A-Za-z0-9._-]:%5[0-9]", host, port) != 2) return;
    char number[INET_ADDRSTRLEN] = "";
    struct addrinfo *found = NULL;
    if (!getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found)) {
        getnameinfo(found->ai_addr, found->ai_addrlen, number, sizeof number, NULL, 0, NI_NUMERICHOST);
        freeaddrinfo(found);
    }
    pthread_mutex_lock(&failed.lock);
    const size_t at = failed.count++ % MAX_EXCLUDED, room = sizeof failed.nodes[at].names;
    if (*number)
        snprintf(failed.nodes[at].names, room, "%s:%s,%s,%s:%d", host, port, number, number,
                 USUAL_TRANSFER_PORT);
    else
        snprintf(failed.nodes[at].names, room, "%s:%s", host, port);
    failed.nodes[at].until = pt_now() + SECONDS_EXCLUDED;
    pthread_mutex_unlock(&failed.lock);
}

/* "&excludedatanodes=...", or "" if there are none. NULL when memory runs out. */
static const char *exclusion_parameter(pt_arena *memory) {
    const char *list = "";
    pthread_mutex_lock(&failed.lock);
    for (size_t i = 0; list && i < PT_MIN(failed.count, MAX_EXCLUDED); i++)
        if (pt_now() < failed.nodes[i].until)
            list = pt_arena_printf(memory, "%s%s%s", list,
                                   *list ? "," : "&excludedatanodes=", failed.nodes[i].names);
    pthread_mutex_unlock(&failed.lock);
    return list;
}

static void clear_exclusions(void) {
    pthread_mutex_lock(&failed.lock);
    failed.count = 0;
    pthread_mutex_unlock(&failed.lock);
}

/* A name node takes no data: it only says where to send it. */
static pontis_error *ask_name_node(pt_object_store_call *call, pt_arena *memory, pt_http_request request) {
    const char *url = request.url;
    const unsigned cluster = hash_of(call->url.authority);
    request.body_bytes = 0;
    for (request.negotiate = kerberos_cluster == cluster;; request.negotiate = true) {
        const char *who = identity(memory, request.negotiate);
        request.url = who ? pt_arena_printf(memory, "%s%s", url, who) : NULL;
        pontis_error *err = request.url ? pt_http_send(&request, &call->reply) : pt_out_of_memory();
        if (err || call->reply.status != 401 || request.negotiate) return err;
        kerberos_cluster = cluster;
    }
}

static pontis_error *send_to(pt_object_store_call *call, pt_arena *memory, pt_http_request request,
                             bool *was_redirected) {
    pt_http_reply *reply = &call->reply;
    pontis_error *err = ask_name_node(call, memory, request);
    size_t redirects = 0;
    for (; !err && reply->status / 100 == 3 && *reply->location && redirects < MAX_REDIRECTS; redirects++) {
        request.url = pt_arena_strdup(memory, reply->location);
        err = request.url ? pt_http_send(&request, reply) : pt_out_of_memory();
    }
    if (!err && !pt_http_succeeded(reply)) err = error_of(reply);
    if (!err && request.body_bytes && !redirects)
        err = PT_ERROR(PT_EIO, "the name node did not say where to send the data");
    if (!err && request.into && reply->received != request.most_bytes)
        err = PT_ERROR(PT_EUNAVAILABLE, "a data node sent less than was asked for");
    if (err && err->code == PT_EUNAVAILABLE && redirects && request.url) exclude_data_node(request.url);
    *was_redirected |= redirects > 0;
    return err;
}

/* The request's url is what follows a name node's address. */
static pontis_error *send_to_active(pt_object_store_call *call, pt_arena *memory, const pt_name_nodes *nodes,
                                    pt_http_request request, const char *excluded, bool *was_redirected) {
    const char *rest = request.url;
    pontis_error *err = NULL;
    for (size_t first = active_guess, i = 0; i < nodes->count; i++) {
        const size_t node = (first + i) % nodes->count;
        request.url = pt_arena_printf(memory, "%s%s%s", nodes->addresses[node], rest, excluded);
        pontis_error *outcome =
            request.url ? send_to(call, memory, request, was_redirected) : pt_out_of_memory();
        const bool is_final = !outcome || outcome->code != PT_EUNAVAILABLE;
        /* That a name node is on standby says less than any other failure. */
        if (err && !is_final && strstr(outcome->message, "StandbyException")) {
            pt_error_free(outcome);
            continue;
        }
        pt_error_free(err);
        err = outcome;
        if (is_final) active_guess = node;
        if (is_final) break;
    }
    return err;
}

/* One operation, such as "OPEN&offset=5": at the active name node, and then where that sends us. Set the
 * request's method, and its body or a target that the reply must fill. Any reply but a success is an error
 * with the service's message. */
static pontis_error *send_operation(pt_object_store_call *call, const char *path, const char *operation,
                                    pt_http_request request) {
    pt_arena memory = {0};
    pt_name_nodes nodes = {0};
    const char *encoded = pt_url_encode(&memory, path, "/");
    const char *excluded = request.into || request.body ? exclusion_parameter(&memory) : "";
    request.url =
        encoded && operation ? pt_arena_printf(&memory, "/webhdfs/v1/%s?op=%s", encoded, operation) : NULL;
    pontis_error *err =
        request.url && excluded ? pt_name_nodes_find(&call->url, &memory, &nodes) : pt_out_of_memory();
    if (*request.method == 'P') request.headers[0] = "Content-Type: application/octet-stream";
    request.ca_file = pt_environment("SSL_CERT_FILE");
    call->reply.status = 0;
    bool was_redirected = false;
    if (!err) err = send_to_active(call, &memory, &nodes, request, excluded, &was_redirected);
    /* The name node may have no others to offer, and those that failed may be back. */
    if (err && err->code == PT_EUNAVAILABLE && excluded && *excluded && !was_redirected) {
        pt_error_free(err);
        clear_exclusions();
        err = send_to_active(call, &memory, &nodes, request, "", &was_redirected);
    }
    if (err && nodes.is_guess && !call->reply.status && !was_redirected)
        err = pt_error_prefix(err, "if WebHDFS is not at %s, set HADOOP_CONF_DIR or PONTIS_WEBHDFS=HOST:PORT",
                              nodes.addresses[0]);
    pt_arena_free(&memory);
    return err;
}

/* The same, for an answer in JSON. Release *out with yajl_tree_free(). */
static pontis_error *fetch_json(pt_object_store_call *call, const char *method, const char *path,
                                const char *operation, yajl_val *out) {
    *out = NULL;
    pontis_error *err = send_operation(call, path, operation, (pt_http_request){.method = method});
    return err ? err
               : pt_error_prefix(pt_json_parse(call->reply.body.data, call->reply.body.size, out),
                                 "the answer is not WebHDFS's");
}

static pontis_error *inspect(pt_object_store_call *call, pt_stored_file *out) {
    yajl_val tree = NULL;
    *out = (pt_stored_file){0};
    pontis_error *err = fetch_json(call, "GET", call->url.path, "GETFILESTATUS", &tree);
    if (err) return pt_error_ignore(err, PT_ENOTFOUND);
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
    pontis_error *err = send_operation(call, call->url.path, operation,
                                       (pt_http_request){.method = "GET", .into = into, .most_bytes = bytes});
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
    pontis_error *err = fetch_json(call, method, path, operation, &tree);
    *done = !err && pt_json_get_bool(tree, "boolean", &err);
    yajl_tree_free(tree);
    return err;
}

static pontis_error *delete_path(pt_object_store_call *call, const char *path) {
    return change(call, "DELETE", path, "DELETE&recursive=false", &(bool){false});
}

static pontis_error *remove_draft(pt_object_store_call *call) {
    return delete_path(call, call->progress);
}

/* A path that no other try has had, in the folder whose path is the first `length` bytes of `folder`. */
static char *new_draft(pt_object_store_call *call, const char *folder, size_t length) {
    static atomic_uint drafts;
    return pt_arena_printf(&call->memory, "%.*s%s.draft-%d-%" PRId64 "-%u", (int)length, folder,
                           length ? "/" : "", getpid(), pt_wall_micros(), drafts++);
}

/* PT_ENOTFOUND if the file is not there, or the folder that it would go to. */
static pontis_error *rename_over(pt_object_store_call *call, const char *from, const char *to) {
    const char *destination = to ? pt_url_encode(&call->memory, to, "/") : NULL;
    if (!destination) return pt_out_of_memory();
    pontis_error *err = send_operation(
        call, from,
        pt_arena_printf(&call->memory, "RENAME&destination=/%s&renameoptions=OVERWRITE", destination),
        (pt_http_request){.method = "PUT"});
    /* A gateway that ignores the option answers like a plain rename, which fails without an error. */
    return !err && strstr(call->reply.body.data, "false")
               ? PT_ERROR(PT_EIO, "the service cannot rename over a file, as HttpFS cannot")
               : err;
}

static pontis_error *check_staging(pt_object_store_call *call) {
    pontis_error *err =
        send_operation(call, call->staging, "GETFILESTATUS", (pt_http_request){.method = "GET"});
    return err && err->code == PT_ENOTFOUND ? pt_error_first(pt_revoked_error(), err) : err;
}

/* A file is visible while it is written, so it gets its name afterwards. Each try has a draft of its own,
 * since a data node may still be writing the last. It is not created in the staging folder, because CREATE
 * would make that again. */
static pontis_error *write_whole(pt_object_store_call *call, const char *data, size_t bytes) {
    const char *path = call->url.path, *slash = strrchr(path, '/');
    pontis_error *err = call->progress ? remove_draft(call) : NULL;
    if (err) return err;
    call->progress = new_draft(call, path, slash ? (size_t)(slash - path) : 0);
    if (!call->progress) return pt_out_of_memory();
    err = send_operation(call, call->progress, "CREATE&overwrite=true",
                         (pt_http_request){.method = "PUT", .body = bytes ? data : "", .body_bytes = bytes});
    const char *ready =
        call->staging ? new_draft(call, call->staging, strlen(call->staging)) : call->progress;
    if (!err && call->staging) err = rename_over(call, call->progress, ready);
    if (!err) err = rename_over(call, ready, path);
    if (!err || err->code != PT_ENOTFOUND) return err;
    err->code = PT_EUNAVAILABLE; /* a restart lost the draft */
    return pt_error_first(call->staging ? check_staging(call) : NULL, err);
}

/* Only an empty folder can be removed, so a late removal of one loses nothing. */
static pontis_error *remove_path(pt_object_store_call *call) {
    if (!call->staging) return delete_path(call, call->url.path);
    pt_stored_file file;
    pontis_error *err = inspect(call, &file);
    if (err || file.kind == PT_PATH_ABSENT) return err;
    const char *doomed =
        file.kind == PT_PATH_FILE ? new_draft(call, call->staging, strlen(call->staging)) : call->url.path;
    err = file.kind == PT_PATH_FILE ? rename_over(call, call->url.path, doomed) : check_staging(call);
    if (!err || err->code != PT_ENOTFOUND) return err ? err : delete_path(call, doomed);
    pt_error_free(err);
    return check_staging(call);
}

static pontis_error *revoke_staging(pt_object_store_call *call) {
    return change(call, "DELETE", call->url.path, "DELETE&recursive=true", &(bool){false});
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
    pontis_error *err = fetch_json(call, "GET", call->url.path, "LISTSTATUS", &tree);
    if (!err) err = take_names(tree, names, &(const char *){NULL});
    yajl_tree_free(tree);
    return err;
}

/* Leaves in *after the last name, encoded, if more follow; else NULL. */
static pontis_error *list_batch(pt_object_store_call *call, const char **after, pt_buffer *names) {
    yajl_val tree = NULL;
    const char *operation = *after ? pt_arena_printf(&call->memory, "LISTSTATUS_BATCH&startAfter=%s", *after)
                                   : "LISTSTATUS_BATCH";
    pontis_error *err = fetch_json(call, "GET", call->url.path, operation, &tree);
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

const pt_object_store_driver pt_webhdfs_driver = {.inspect = inspect,
                                                  .read_whole = read_whole,
                                                  .read = read_version,
                                                  .write = write_whole,
                                                  .abandon_write = remove_draft,
                                                  .remove = remove_path,
                                                  .revoke = revoke_staging,
                                                  .make_folder = make_folder,
                                                  .list = list};
