#include "common/io/object_store/webhdfs_request.h"

#include <pwd.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "common/base/environment.h"
#include "common/io/object_store/data_nodes.h"
#include "common/io/object_store/name_nodes.h"

#define MAX_REDIRECTS 4
#define LONGEST_MESSAGE 600

static atomic_size_t active_guess;   /* the name node that answered last */
static atomic_uint kerberos_cluster; /* the hash of the last that asked for a ticket */

/* WebHDFS answers 403 to nearly everything, a name node in safe mode or a data node's absence included. */
static const char *const lasting_exceptions[] = {"AccessControlException",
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
    for (size_t i = 0; i < PT_COUNT(lasting_exceptions); i++)
        if (!strcmp(exception, lasting_exceptions[i])) return PT_EIO;
    if (!strcmp(exception, "FileNotFoundException")) return PT_ENOTFOUND;
    return reply->status == 403 ? PT_EUNAVAILABLE : pt_http_code(reply);
}

static pontis_error *error_of(const pt_http_reply *reply) {
    yajl_val tree = NULL;
    pontis_error *unreadable = pt_json_parse(reply->body.data, reply->body.size, &tree);
    yajl_val remote = pt_json_find(tree, "RemoteException");
    const char *exception = pt_json_get_string(remote, "exception", &unreadable);
    const char *message = YAJL_IS_STRING(pt_json_find(remote, "message"))
                              ? pt_json_get_string(remote, "message", &unreadable)
                              : "";
    const int length = (int)PT_MIN(strcspn(message, "\n"), LONGEST_MESSAGE); /* a stack trace follows */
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
        request.url = pt_arena_text(memory, reply->location, strlen(reply->location));
        err = request.url ? pt_http_send(&request, reply) : pt_out_of_memory();
    }
    if (!err && !pt_http_succeeded(reply)) err = error_of(reply);
    if (!err && request.body_bytes && !redirects)
        err = PT_ERROR(PT_EIO, "the name node did not say where to send the data");
    if (!err && request.into && reply->received != request.most_bytes)
        err = PT_ERROR(PT_EUNAVAILABLE, "a data node sent less than was asked for");
    if (err && err->code == PT_EUNAVAILABLE && redirects && request.url) pt_data_node_exclude(request.url);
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

pontis_error *pt_webhdfs_send(pt_object_store_call *call, const char *path, const char *operation,
                              pt_http_request request) {
    pt_arena memory = {0};
    pt_name_nodes nodes = {0};
    const char *encoded = pt_url_encode(&memory, path, "/");
    const char *excluded = request.into || request.body ? pt_data_nodes_excluded(&memory) : "";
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
        pt_data_nodes_readmit();
        err = send_to_active(call, &memory, &nodes, request, "", &was_redirected);
    }
    if (err && nodes.is_guess && !call->reply.status && !was_redirected)
        err = pt_error_prefix(err, "if WebHDFS is not at %s, set HADOOP_CONF_DIR or PONTIS_WEBHDFS=HOST:PORT",
                              nodes.addresses[0]);
    pt_arena_free(&memory);
    return err;
}

pontis_error *pt_webhdfs_ask(pt_object_store_call *call, const char *method, const char *path,
                             const char *operation, yajl_val *out) {
    *out = NULL;
    pontis_error *err = pt_webhdfs_send(call, path, operation, (pt_http_request){.method = method});
    return err ? err
               : pt_error_prefix(pt_json_parse(call->reply.body.data, call->reply.body.size, out),
                                 "the answer is not WebHDFS's");
}
