/* S3 as a store of files. A folder is a prefix of some key. One that we make gets an empty object "PATH/", as
 * Hadoop's and the console's do, which also shows early whether we may write.
 *
 * S3 cannot rename, but it cannot complete an upload that has been aborted. So a write that has a staging
 * folder goes in parts, whatever its size, and leaves a record of its upload there before it looks for the
 * folder's marker. Revoking removes the marker before it looks for records. One of the two sees the other.
 * If-Match would be weaker: it lets a late write through until the successor has changed that very file. */
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/io/object_store/aws_settings.h"
#include "common/io/object_store/driver.h"
#include "common/io/object_store/xml.h"

#define KEYS_A_PAGE 1000
#define SMALLEST_PART ((size_t)16 << 20)
#define MAX_PARTS 10000
#define MAX_STARTS 3
#define MAX_RECORD 8192

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define REMEMBERED_BUCKETS 8

typedef struct {
    char text[64];
} short_name;

/* Buckets that turned out to be in another region than the settings say. */
static struct {
    pthread_mutex_t lock;
    size_t count;
    short_name buckets[REMEMBERED_BUCKETS], regions[REMEMBERED_BUCKETS];
} moved = {.lock = PTHREAD_MUTEX_INITIALIZER};

static atomic_bool wants_virtual_hosts;

static short_name region_of(const char *bucket, const char *otherwise) {
    short_name region;
    pthread_mutex_lock(&moved.lock);
    for (size_t i = moved.count - PT_MIN(moved.count, REMEMBERED_BUCKETS); i < moved.count; i++)
        if (!strcmp(moved.buckets[i % REMEMBERED_BUCKETS].text, bucket))
            otherwise = moved.regions[i % REMEMBERED_BUCKETS].text;
    snprintf(region.text, sizeof region.text, "%s", otherwise);
    pthread_mutex_unlock(&moved.lock);
    return region;
}

/* Whether the reply refuses the request for its region, and names a better one. */
static bool learn_region(const pt_object_store_call *call, short_name tried) {
    const pt_http_reply *reply = &call->reply;
    short_name region;
    if (reply->status != 301 && reply->status != 307 && reply->status != 400) return false;
    snprintf(region.text, sizeof region.text, "%.63s",
             *reply->bucket_region ? reply->bucket_region : pt_xml_find(&reply->body, "Region").text);
    if (!*region.text || region.text[strspn(region.text, HOST_CHARACTERS)] ||
        !strcmp(region.text, tried.text))
        return false;
    pthread_mutex_lock(&moved.lock);
    const size_t at = moved.count++ % REMEMBERED_BUCKETS;
    snprintf(moved.buckets[at].text, sizeof(short_name), "%s", call->url.authority);
    moved.regions[at] = region;
    pthread_mutex_unlock(&moved.lock);
    return true;
}

/* Whether the call's last reply was this error. */
static bool replied_with(const pt_object_store_call *call, const char *code) {
    return call->reply.status && !strcmp(pt_xml_find(&call->reply.body, "Code").text, code);
}

/* Whether the reply refuses the request for having its bucket in the path, as those of Alibaba, Tencent and
 * Huawei do. */
static bool learn_addressing(const pt_object_store_call *call, const pt_aws_settings *tried) {
    if (tried->addressing != PT_ADDRESS_AUTO || pt_http_succeeded(&call->reply) ||
        !(replied_with(call, "SecondLevelDomainForbidden") ||
          replied_with(call, "PathStyleDomainForbidden") || replied_with(call, "VirtualHostDomainRequired")))
        return false;
    wants_virtual_hosts = true;
    return true;
}

/* Unless told otherwise, Amazon gets the bucket in the host, and others in the path. It cannot go before an
 * IP address, nor with a dot under a certificate. */
static const char *address_of(pt_arena *memory, const pt_aws_settings *aws, const char *region,
                              const char *bucket) {
    const char *endpoint = aws->endpoint ? aws->endpoint
                                         : pt_arena_printf(memory, "https://s3.%s.amazonaws.com%s", region,
                                                           strncmp(region, "cn-", 3) ? "" : ".cn");
    if (!endpoint) return NULL;
    const char *host = strstr(endpoint, "://") + 3;
    const int scheme = (int)(host - endpoint),
              rest = (int)strlen(host) - (*host && host[strlen(host) - 1] == '/');
    const bool is_number = *host == '[' || strspn(host, "0123456789.") == strcspn(host, ":/");
    const bool fits =
        !is_number && !bucket[strspn(bucket, endpoint[4] == 's' ? HOST_CHARACTERS : HOST_CHARACTERS ".")];
    return fits && (aws->addressing == PT_ADDRESS_AUTO ? !aws->endpoint
                                                       : aws->addressing == PT_ADDRESS_VIRTUAL)
               ? pt_arena_printf(memory, "%.*s%s.%.*s", scheme, endpoint, bucket, rest, host)
               : pt_arena_printf(memory, "%.*s/%s", scheme + rest, endpoint, bucket);
}

/* A bucket with Object Lock takes no upload without it. Where OpenSSL has no MD5, curl leaves the empty
 * header out. */
static const char *md5_header(pt_arena *memory, const pt_http_request *request) {
    unsigned char digest[EVP_MAX_MD_SIZE], text[2 * EVP_MAX_MD_SIZE] = "";
    unsigned size = 0;
    if (EVP_Digest(request->body ? request->body : "", request->body_bytes, digest, &size, EVP_md5(), NULL))
        EVP_EncodeBlock(text, digest, (int)size);
    return pt_arena_printf(memory, "Content-MD5:%s%s", *text ? " " : "", (const char *)text);
}

/* The service checks the body against it, so a damaged upload is refused. */
static const char *digest_header(pt_arena *memory, const pt_http_request *request) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char digits[2 * sizeof digest + 1];
    SHA256(request->body ? request->body : "", request->body_bytes, digest);
    for (size_t i = 0; i < sizeof digest; i++) snprintf(digits + 2 * i, 3, "%02x", digest[i]);
    return pt_arena_printf(memory, "x-amz-content-sha256: %s", digits);
}

static pontis_error *send_once(pt_object_store_call *call, pt_arena *memory, const pt_aws_settings *aws,
                               const char *region, const char *key, const char *query,
                               pt_http_request request) {
    const char *address = address_of(memory, aws, region, call->url.authority),
               *path = pt_url_encode(memory, key, "/");
    request.url = address && path
                      ? pt_arena_printf(memory, "%s/%s%s%s", address, path, *query ? "?" : "", query)
                      : NULL;
    request.ca_file = aws->ca_file;
    request.may_tunnel = true;
    const bool is_upload = !strcmp(request.method, "PUT");
    if (is_upload) request.headers[5] = md5_header(memory, &request);
    if (*request.method == 'P') request.headers[2] = "Content-Type: application/octet-stream";
    request.headers[3] = digest_header(memory, &request);
    if (aws->keys.token)
        request.headers[4] = pt_arena_printf(memory, "x-amz-security-token: %s", aws->keys.token);
    if (aws->keys.id) request.aws_scope = pt_arena_printf(memory, "aws:amz:%s:s3", region);
    request.user = aws->keys.id;
    request.password = aws->keys.secret;
    if (!request.url || !request.headers[3] || is_upload != !!request.headers[5] ||
        !aws->keys.token != !request.headers[4] || !aws->keys.id != !request.aws_scope)
        return pt_out_of_memory();
    return pt_http_send(&request, &call->reply);
}

static pontis_error *error_of(const pt_object_store_call *call, bool is_anonymous) {
    const pt_http_reply *reply = &call->reply;
    const pt_xml_text said = pt_xml_find(&reply->body, "Code");
    const char *name = said.text;
    if (!*name) return pt_http_failure(reply);
    pt_code code = pt_http_code(reply);
    if (code == PT_ENOTFOUND && strcmp(name, "NoSuchKey") != 0) code = PT_EIO;
    if (pt_http_succeeded(reply) || reply->status == 307 || !strcmp(name, "RequestTimeout") ||
        !strcmp(name, "OperationAborted") || !strcmp(name, "IncompleteBody") ||
        !strcmp(name, "XAmzContentSHA256Mismatch") || !strcmp(name, "BadDigest"))
        code = PT_EUNAVAILABLE;
    if (reply->status == 507) code = PT_EIO; /* it is full */
    return PT_ERROR(code, "%.63s: %.599s%s", name, pt_xml_find(&reply->body, "Message").text,
                    is_anonymous && reply->status == 403
                        ? " (there is no AWS_ACCESS_KEY_ID, nor a profile with keys or a credential_process, "
                          "so the request was anonymous)"
                        : "");
}

/* One signed request to the call's bucket. Set its method, body, target and at most two headers, from the
 * first on. `query` is encoded and in the order of its names, as signing needs. Any reply but a success is an
 * error with the service's message. */
static pontis_error *s3_send(pt_object_store_call *call, const char *key, const char *query,
                             pt_http_request request) {
    if (!key || !query) return pt_out_of_memory();
    if (!*call->url.authority) return PT_ERROR(PT_EINVAL, "it has no bucket: write s3://BUCKET/PATH");
    pt_arena memory = {0};
    pt_aws_settings aws;
    call->reply.status = 0;
    pontis_error *err = pt_aws_settings_read(&memory, &aws);
    for (size_t tries = 0; !err && tries < 3; tries++) {
        if (aws.addressing == PT_ADDRESS_AUTO && wants_virtual_hosts) aws.addressing = PT_ADDRESS_VIRTUAL;
        const short_name region = region_of(call->url.authority, aws.region);
        err = send_once(call, &memory, &aws, region.text, key, query, request);
        if (err || !(learn_addressing(call, &aws) || learn_region(call, region))) break;
    }
    /* A POST can fail after its status has been sent. */
    const bool has_late_error =
        !err && !strcmp(request.method, "POST") && strstr(call->reply.body.data, "<Error>");
    if (!err && (!pt_http_succeeded(&call->reply) || has_late_error)) err = error_of(call, !aws.keys.id);
    pt_arena_free(&memory);
    return err;
}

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
    pontis_error *err = s3_send(call, "", query, (pt_http_request){.method = "GET"});
    if (err) return err;
    pt_error_free(pt_xml_visit(call->reply.body.data, call->reply.body.size, note_page, page));
    if (!page->is_listing)
        return PT_ERROR(PT_EIO, "the answer is not S3's: is AWS_ENDPOINT_URL that of the API?");
    if (page->is_truncated && (!page->token || (token && !strcmp(token, page->token))))
        return PT_ERROR(PT_EDATA, "the service cut the listing short, and did not say how to go on");
    return pt_xml_visit(call->reply.body.data, call->reply.body.size, note_name, page);
}

static pontis_error *list(pt_object_store_call *call, pt_buffer *names) {
    listing page = {.call = call, .prefix = prefix_of(call), .names = names};
    pontis_error *err = NULL;
    do err = list_page(&page, KEYS_A_PAGE);
    while (!err && page.is_truncated);
    return err;
}

static pontis_error *peek_into_folder(pt_object_store_call *call, bool *has_marker, bool *has_names) {
    pt_buffer names = {0};
    listing page = {.call = call, .prefix = prefix_of(call), .names = &names};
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
    pontis_error *err = s3_send(call, call->url.path, "", (pt_http_request){.method = "HEAD"});
    if (!err && reply->length < 0) return PT_ERROR(PT_EIO, "the service does not give its size");
    if (!err) {
        *out = (pt_stored_file){.kind = PT_PATH_FILE, .size = (uint64_t)reply->length};
        snprintf(out->version, sizeof out->version, "%s", reply->etag);
    }
    if (!err || err->code != PT_EIO || !reply->status) return err;
    if (reply->status == 404) return pt_error_ignore(err, PT_EIO);
    /* The answer to HEAD has no room for the reason. */
    pontis_error *reason =
        s3_send(call, call->url.path, "",
                (pt_http_request){.method = "GET", .headers = {"Range: bytes=0-0"}, .most_bytes = 1});
    if (!reason || reason->code == PT_ENOTFOUND || reply->status == 416)
        err->code = PT_EUNAVAILABLE; /* it was the region */
    if (err->code != PT_EUNAVAILABLE) return pt_error_first(reason, err);
    return pt_error_first(err, reason);
}

static bool is_denied(const pt_object_store_call *call, const pontis_error *err) {
    return err && replied_with(call, "AccessDenied");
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
    return s3_send(call, call->url.path, "", (pt_http_request){.method = "GET", .most_bytes = most_bytes});
}

static pontis_error *read_range(pt_object_store_call *call, const pt_stored_file *file, uint64_t offset,
                                void *into, size_t bytes) {
    char range[64], match[sizeof file->version + 16];
    snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + bytes - 1);
    snprintf(match, sizeof match, "If-Match: %s", file->version);
    pontis_error *err = s3_send(call, call->url.path, "",
                                (pt_http_request){.method = "GET",
                                                  .headers = {range, *file->version ? match : NULL},
                                                  .into = into,
                                                  .most_bytes = bytes});
    if (call->reply.status == 412)
        return pt_error_first(PT_ERROR(PT_EMISMATCH, "it was replaced while it was being read"), err);
    if (call->reply.status == 200 && bytes != file->size)
        return pt_error_first(PT_ERROR(PT_EIO, "the service ignores ranges"), err);
    return err || call->reply.received == bytes
               ? err
               : PT_ERROR(PT_EUNAVAILABLE, "the service sent less than was asked for");
}

static const char *key_in(pt_object_store_call *call, const char *folder, const char *name) {
    return pt_arena_printf(&call->memory, "%s/%s", folder, name);
}

static pontis_error *delete_key(pt_object_store_call *call, const char *key) {
    return pt_error_ignore(s3_send(call, key, "", (pt_http_request){.method = "DELETE"}), PT_ENOTFOUND);
}

static pontis_error *check_staging(pt_object_store_call *call) {
    pontis_error *err =
        s3_send(call, key_in(call, call->staging, PT_STAGING_MARKER), "", (pt_http_request){.method = "GET"});
    return err && err->code == PT_ENOTFOUND ? pt_error_first(pt_revoked_error(), err) : err;
}

/* A removal cannot be aborted. But the version was seen before the check, and so is not a successor's. */
static pontis_error *delete_version(pt_object_store_call *call, const pt_stored_file *file) {
    char match[sizeof file->version + 16];
    snprintf(match, sizeof match, "If-Match: %s", file->version);
    pontis_error *err =
        s3_send(call, call->url.path, "", (pt_http_request){.method = "DELETE", .headers = {match}});
    const long status = call->reply.status;
    if (!err || (status != 409 && status != 412 && status != 501)) return pt_error_ignore(err, PT_ENOTFOUND);
    err->code = PT_EUNAVAILABLE;
    pontis_error *revoked = check_staging(call);
    if (revoked || status != 501) return pt_error_first(revoked, err);
    pt_error_free(err); /* the store has no conditional removals */
    return delete_key(call, call->url.path);
}

static pontis_error *remove_path(pt_object_store_call *call) {
    pt_stored_file file = {0};
    bool has_marker = false, has_names = false;
    pontis_error *err = *call->url.path ? inspect_object(call, &file) : PT_ERROR(PT_EIO, "it is a bucket");
    if (!err && file.kind == PT_PATH_ABSENT) err = peek_into_folder(call, &has_marker, &has_names);
    if (!err && has_names) err = PT_ERROR(PT_EIO, "the folder is not empty");
    if (err || (file.kind == PT_PATH_ABSENT && !has_marker)) return err;
    if (call->staging) err = check_staging(call);
    if (err) return err;
    return call->staging && *file.version ? delete_version(call, &file)
                                          : delete_key(call, has_marker ? prefix_of(call) : call->url.path);
}

static pontis_error *make_folder(pt_object_store_call *call) {
    pt_stored_file file = {0};
    if (!*call->url.path) return inspect(call, &file);
    pontis_error *err = inspect_object(call, &file);
    if (err && !is_denied(call, err)) return err;
    pt_error_free(err);
    return file.kind == PT_PATH_FILE ? PT_ERROR(PT_EIO, "it exists and is not a folder")
                                     : s3_send(call, prefix_of(call), "", (pt_http_request){.method = "PUT"});
}

typedef struct {
    const char *id; /* encoded; NULL until the upload has begun */
    size_t starts, parts_sent;
    const char **etags;
    bool is_recorded;
} upload;

static pontis_error *begin_upload(pt_object_store_call *call, upload *state) {
    pontis_error *err = s3_send(call, call->url.path, "uploads=", (pt_http_request){.method = "POST"});
    if (err) return err;
    const pt_xml_text id = pt_xml_find(&call->reply.body, "UploadId");
    if (!*id.text) return PT_ERROR(PT_EIO, "the service began an upload without an UploadId");
    state->id = pt_url_encode(&call->memory, id.text, "");
    state->starts++;
    state->parts_sent = 0;
    state->is_recorded = false;
    return state->id ? NULL : pt_out_of_memory();
}

/* A record is the upload's id, a blank and its key. A thread has one upload at a time, and so one record. */
static pontis_error *record_upload(pt_object_store_call *call, upload *state) {
    const char *key = pt_arena_printf(&call->memory, "%s/upload-%d", call->staging, gettid());
    const char *record = pt_arena_printf(&call->memory, "%s %s", state->id, call->url.path);
    pontis_error *err =
        record ? s3_send(call, key, "",
                         (pt_http_request){.method = "PUT", .body = record, .body_bytes = strlen(record)})
               : pt_out_of_memory();
    if (!err) err = check_staging(call);
    if (err && err->code == PT_EMISMATCH) pt_error_free(delete_key(call, key));
    state->is_recorded = !err;
    return err;
}

static pontis_error *abort_recorded(pt_object_store_call *call, const char *record) {
    pontis_error *err =
        s3_send(call, record, "", (pt_http_request){.method = "GET", .most_bytes = MAX_RECORD});
    if (err) return pt_error_ignore(err, PT_ENOTFOUND);
    const char *id = call->reply.body.data, *blank = strchr(id, ' ');
    if (!blank) return NULL;
    err = s3_send(call, pt_arena_strdup(&call->memory, blank + 1),
                  pt_arena_printf(&call->memory, "uploadId=%.*s", (int)(blank - id), id),
                  (pt_http_request){.method = "DELETE"});
    if (is_denied(call, err))
        pt_log(PT_LOG_WARNING, "the keys lack the right s3:AbortMultipartUpload, so a trainer that has been "
                               "replaced could still finish writing a file");
    else if (call->reply.status != 404) /* most were completed long ago */
        return err;
    pt_error_free(err);
    return NULL;
}

static pontis_error *revoke_staging(pt_object_store_call *call) {
    pt_buffer names = {0};
    pontis_error *err = delete_key(call, key_in(call, call->url.path, PT_STAGING_MARKER));
    if (!err) err = list(call, &names);
    for (size_t at = 0; !err && at < names.size; at += strlen((char *)names.data + at) + 1) {
        const char *record = key_in(call, call->url.path, (char *)names.data + at);
        err = abort_recorded(call, record);
        if (!err) err = delete_key(call, record);
    }
    pt_buffer_free(&names);
    return err;
}

static pontis_error *send_part(pt_object_store_call *call, upload *state, const char *data, size_t bytes) {
    const char *query =
        pt_arena_printf(&call->memory, "partNumber=%zu&uploadId=%s", state->parts_sent + 1, state->id);
    pontis_error *err = s3_send(call, call->url.path, query,
                                (pt_http_request){.method = "PUT", .body = data, .body_bytes = bytes});
    if (err) return err;
    const char *etag = call->reply.etag;
    if (!*etag || strpbrk(etag, "<&"))
        return PT_ERROR(PT_EIO, "the service took a part without giving an ETag");
    state->etags[state->parts_sent] = pt_arena_strdup(&call->memory, etag);
    call->has_progressed = true;
    return state->etags[state->parts_sent++] ? NULL : pt_out_of_memory();
}

static pontis_error *send_to_upload(pt_object_store_call *call, pt_http_request request) {
    const upload *state = call->progress;
    return s3_send(call, call->url.path, pt_arena_printf(&call->memory, "uploadId=%s", state->id), request);
}

static pontis_error *complete_upload(pt_object_store_call *call, const upload *state) {
    pt_buffer list = {0};
    pontis_error *err = pt_buffer_printf(
        &list, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t part = 0; !err && part < state->parts_sent; part++)
        err = pt_buffer_printf(&list, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", part + 1,
                               state->etags[part]);
    if (!err) err = pt_buffer_printf(&list, "</CompleteMultipartUpload>");
    if (!err)
        err = send_to_upload(
            call,
            (pt_http_request){.method = "POST", .body = list.data, .body_bytes = list.size, .is_slow = true});
    if (!err && !strstr(call->reply.body.data, "CompleteMultipartUploadResult"))
        err = PT_ERROR(PT_EUNAVAILABLE, "the service did not confirm the upload");
    pt_buffer_free(&list);
    return err;
}

static pontis_error *abandon_upload(pt_object_store_call *call) {
    const upload *state = call->progress;
    return state->id ? send_to_upload(call, (pt_http_request){.method = "DELETE"}) : NULL;
}

/* A small object takes one request. A large one goes in parts, and a retry goes on from the part that
 * failed. */
static pontis_error *write_object(pt_object_store_call *call, const char *data, size_t bytes) {
    if (bytes <= SMALLEST_PART && !call->staging)
        return s3_send(call, call->url.path, "",
                       (pt_http_request){.method = "PUT", .body = data, .body_bytes = bytes});
    const size_t part_bytes = PT_MAX(SMALLEST_PART, pt_ceil_div(bytes, MAX_PARTS)),
                 parts = PT_MAX(1, pt_ceil_div(bytes, part_bytes));
    if (!call->progress) call->progress = pt_arena_alloc(&call->memory, 1, sizeof(upload));
    upload *state = call->progress;
    if (state && !state->etags) state->etags = pt_arena_alloc(&call->memory, parts, sizeof(char *));
    if (!state || !state->etags) return pt_out_of_memory();
    pontis_error *err = state->id ? NULL : begin_upload(call, state);
    if (!err && call->staging && !state->is_recorded) err = record_upload(call, state);
    while (!err && state->parts_sent < parts) {
        const size_t at = state->parts_sent * part_bytes;
        err = send_part(call, state, data + at, PT_MIN(part_bytes, bytes - at));
    }
    if (!err) err = complete_upload(call, state);
    /* The service lost it in a restart, or completed it and its answer was lost. Starting again suits
     * both. */
    if (err && err->code == PT_EIO && state->starts < MAX_STARTS &&
        (replied_with(call, "NoSuchUpload") || replied_with(call, "InvalidPart"))) {
        pt_error_free(abandon_upload(call));
        state->id = NULL;
        err->code = PT_EUNAVAILABLE;
        if (call->staging) err = pt_error_first(check_staging(call), err); /* or it was aborted */
    }
    return err;
}

const pt_object_store_driver pt_s3_driver = {.inspect = inspect,
                                             .read_whole = read_whole,
                                             .read = read_range,
                                             .write = write_object,
                                             .abandon_write = abandon_upload,
                                             .remove = remove_path,
                                             .revoke = revoke_staging,
                                             .make_folder = make_folder,
                                             .list = list};
