/* S3 as a store of files. A folder is a prefix of some key. One that we make gets an empty object "PATH/", as
 * Hadoop's and the console's do, which also shows early whether we may write. */
#include <stdio.h>
#include <string.h>

#include "common/io/object_store/s3_request.h"
#include "common/io/object_store/xml.h"

#define KEYS_A_PAGE 1000

typedef struct {
    pt_object_store_call *call;
    const char *prefix;
    pt_buffer *names;
    bool is_listing, is_encoded, is_truncated, has_marker;
    const char *token;
} listing;

static const char *prefix_of(pt_object_store_call *call) {
    return pt_arena_printf(&call->memory, "%s%s", call->url.path, *call->url.path ? "/" : "");
}

/* How keys are encoded may be said after them, so this goes first. */
static pontis_error *note_page(void *context, const char *parent, const char *name, char *text) {
    listing *page = context;
    if (strcmp(parent, "ListBucketResult") != 0) return NULL;
    page->is_listing = true;
    if (!strcmp(name, "EncodingType")) page->is_encoded = true;
    if (!strcmp(name, "IsTruncated")) page->is_truncated = !strcmp(text, "true");
    if (strcmp(name, "NextContinuationToken") != 0 || !*text) return NULL;
    page->token = pt_url_encode(&page->call->memory, text, "");
    return page->token ? NULL : pt_out_of_memory();
}

static pontis_error *note_name(void *context, const char *parent, const char *name, char *text) {
    listing *page = context;
    const bool is_file = !strcmp(parent, "Contents") && !strcmp(name, "Key");
    if (!is_file && (strcmp(parent, "CommonPrefixes") != 0 || strcmp(name, "Prefix") != 0)) return NULL;
    if (page->is_encoded) pt_url_decode(text);
    if (strncmp(text, page->prefix, strlen(page->prefix)) != 0)
        return PT_ERROR(PT_EDATA, "the service listed a key of another folder");
    text += strlen(page->prefix);
    text[strcspn(text, "/")] = '\0';
    page->has_marker |= !*text;
    return *text ? pt_buffer_append(page->names, text, strlen(text) + 1) : NULL;
}

/* Reads the page that page->token names, and leaves the next one's there. */
static pontis_error *list_page(listing *page, unsigned most_keys) {
    pt_object_store_call *call = page->call;
    const char *prefix = pt_url_encode(&call->memory, page->prefix, ""), *token = page->token;
    const char *query =
        prefix ? pt_arena_printf(&call->memory,
                                 "%s%s%sdelimiter=%%2F&encoding-type=url&list-type=2&max-keys=%u&prefix=%s",
                                 token ? "continuation-token=" : "", token ? token : "", token ? "&" : "",
                                 most_keys, prefix)
               : NULL;
    page->token = NULL;
    page->is_listing = page->is_truncated = false;
    pontis_error *err = pt_s3_send(call, "", query, (pt_http_request){.method = "GET"});
    if (err) return err;
    pt_error_free(pt_xml_visit(call->reply.body.data, call->reply.body.size, note_page, page));
    if (!page->is_listing)
        return PT_ERROR(PT_EIO, "the answer is not S3's: is AWS_ENDPOINT_URL that of the API?");
    if (page->is_truncated && (!page->token || (token && !strcmp(token, page->token))))
        return PT_ERROR(PT_EDATA, "the service cut the listing short, and did not say how to go on");
    return pt_xml_visit(call->reply.body.data, call->reply.body.size, note_name, page);
}

static pontis_error *list(pt_object_store_call *call, pt_buffer *names) {
    listing page = {call, prefix_of(call), .names = names};
    pontis_error *err = NULL;
    do err = list_page(&page, KEYS_A_PAGE);
    while (!err && page.is_truncated);
    return err;
}

static pontis_error *peek_into_folder(pt_object_store_call *call, bool *has_marker, bool *has_names) {
    pt_buffer names = {0};
    listing page = {call, prefix_of(call), .names = &names};
    pontis_error *err = NULL;
    do err = list_page(&page, 2);
    while (!err && page.is_truncated && !names.size); /* a page of deleted keys is empty */
    *has_marker = page.has_marker;
    *has_names = names.size > 0;
    pt_buffer_free(&names);
    return err;
}

static pontis_error *inspect_object(pt_object_store_call *call, pt_stored_file *out) {
    const pt_http_reply *reply = &call->reply;
    pontis_error *err = pt_s3_send(call, call->url.path, "", (pt_http_request){.method = "HEAD"});
    if (!err && reply->length < 0) return PT_ERROR(PT_EIO, "the service does not give its size");
    if (!err) {
        *out = (pt_stored_file){.kind = PT_PATH_FILE, .size = (uint64_t)reply->length};
        snprintf(out->version, sizeof out->version, "%s", reply->etag);
    }
    if (!err || err->code != PT_EIO || !reply->status) return err;
    if (reply->status == 404) {
        pt_error_free(err);
        return NULL;
    }
    /* The answer to HEAD has no room for the reason. */
    pontis_error *reason = pt_s3_send(
        call, call->url.path, "", (pt_http_request){"GET", .headers = {"Range: bytes=0-0"}, .most_bytes = 1});
    if (!reason || reason->code == PT_ENOTFOUND || reply->status == 416)
        err->code = PT_EUNAVAILABLE; /* it was the region */
    if (err->code != PT_EUNAVAILABLE) return pt_error_first(reason, err);
    return pt_error_first(err, reason);
}

static bool is_denied(const pt_object_store_call *call, const pontis_error *err) {
    return err && pt_s3_said(call, "AccessDenied");
}

/* A policy that grants all keys under "team/" covers neither the key "team" nor the bucket's top, which are
 * folders all the same. */
static pontis_error *inspect(pt_object_store_call *call, pt_stored_file *out) {
    const bool is_top = !*call->url.path, ends_in_slash = call->url.text[strlen(call->url.text) - 1] == '/';
    pontis_error *as_file = is_top ? NULL : inspect_object(call, out);
    if (as_file ? !is_denied(call, as_file) : out->kind == PT_PATH_FILE) return as_file;
    bool has_marker = false, has_names = false;
    pontis_error *err = peek_into_folder(call, &has_marker, &has_names);
    if (is_top ? !err || is_denied(call, err) : !err && (has_marker || has_names)) out->kind = PT_PATH_FOLDER;
    if (out->kind != PT_PATH_FOLDER && err) return pt_error_first(err, as_file);
    if (out->kind != PT_PATH_FOLDER && !ends_in_slash) return as_file;
    pt_error_free(pt_error_first(err, as_file));
    return NULL;
}

static pontis_error *read_whole(pt_object_store_call *call, size_t most_bytes) {
    if (!*call->url.path) return PT_ERROR(PT_EIO, "it is a bucket");
    return pt_s3_send(call, call->url.path, "", (pt_http_request){"GET", .most_bytes = most_bytes});
}

static pontis_error *read_range(pt_object_store_call *call, const pt_stored_file *file, uint64_t offset,
                                void *into, size_t bytes) {
    char range[64], match[sizeof file->version + 16];
    snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + bytes - 1);
    snprintf(match, sizeof match, "If-Match: %s", file->version);
    pontis_error *err = pt_s3_send(call, call->url.path, "",
                                   (pt_http_request){"GET", .headers = {range, *file->version ? match : NULL},
                                                     .into = into, .most_bytes = bytes});
    if (call->reply.status == 412)
        return pt_error_first(PT_ERROR(PT_EMISMATCH, "it was replaced while it was being read"), err);
    if (call->reply.status == 200 && bytes != file->size)
        return pt_error_first(PT_ERROR(PT_EIO, "the service ignores ranges"), err);
    return err || call->reply.received == bytes
               ? err
               : PT_ERROR(PT_EUNAVAILABLE, "the service sent less than was asked for");
}

static pontis_error *remove_path(pt_object_store_call *call) {
    pt_stored_file file = {0};
    bool has_marker = false, has_names = false;
    pontis_error *err = *call->url.path ? inspect_object(call, &file) : PT_ERROR(PT_EIO, "it is a bucket");
    if (!err && file.kind == PT_PATH_ABSENT) err = peek_into_folder(call, &has_marker, &has_names);
    if (!err && has_names) err = PT_ERROR(PT_EIO, "the folder is not empty");
    if (err || (file.kind == PT_PATH_ABSENT && !has_marker)) return err;
    return pt_s3_send(call, has_marker ? prefix_of(call) : call->url.path, "",
                      (pt_http_request){.method = "DELETE"});
}

static pontis_error *make_folder(pt_object_store_call *call) {
    pt_stored_file file = {0};
    if (!*call->url.path) return inspect(call, &file);
    pontis_error *err = inspect_object(call, &file);
    if (err && !is_denied(call, err)) return err;
    pt_error_free(err);
    return file.kind == PT_PATH_FILE
               ? PT_ERROR(PT_EIO, "it exists and is not a folder")
               : pt_s3_send(call, prefix_of(call), "", (pt_http_request){.method = "PUT"});
}

const pt_object_store_driver pt_s3_driver = {
    inspect, read_whole, read_range, pt_s3_write, pt_s3_abandon_write, remove_path, make_folder, list};
