#include "common/io/object_store/s3_request.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/io/object_store/aws_settings.h"
#include "common/io/object_store/xml.h"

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
    snprintf(region.text, sizeof region.text, "%s", reply->bucket_region);
    if (reply->status != 301 && reply->status != 307 && reply->status != 400) return false;
    if (!*region.text)
        pt_xml_find(reply->body.data, reply->body.size, "Region", region.text, sizeof region.text);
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

/* Whether the reply refuses the request for having its bucket in the path, as those of Alibaba, Tencent and
 * Huawei do. */
static bool learn_addressing(const pt_object_store_call *call, const pt_aws_settings *tried) {
    if (tried->addressing != PT_ADDRESS_AUTO || pt_http_succeeded(&call->reply) ||
        !(pt_s3_said(call, "SecondLevelDomainForbidden") || pt_s3_said(call, "PathStyleDomainForbidden") ||
          pt_s3_said(call, "VirtualHostDomainRequired")))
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

bool pt_s3_said(const pt_object_store_call *call, const char *code) {
    char said[64];
    if (!call->reply.status || !call->reply.body.size) return false;
    pt_xml_find(call->reply.body.data, call->reply.body.size, "Code", said, sizeof said);
    return !strcmp(said, code);
}

static pontis_error *error_of(const pt_object_store_call *call, bool is_anonymous) {
    const pt_http_reply *reply = &call->reply;
    char name[64], message[600];
    pt_xml_find(reply->body.data, reply->body.size, "Code", name, sizeof name);
    pt_xml_find(reply->body.data, reply->body.size, "Message", message, sizeof message);
    if (!*name) return pt_http_failure(reply);
    pt_code code = pt_http_code(reply);
    if (code == PT_ENOTFOUND && strcmp(name, "NoSuchKey") != 0) code = PT_EIO;
    if (pt_http_succeeded(reply) || reply->status == 307 || !strcmp(name, "RequestTimeout") ||
        !strcmp(name, "OperationAborted") || !strcmp(name, "IncompleteBody") ||
        !strcmp(name, "XAmzContentSHA256Mismatch") || !strcmp(name, "BadDigest"))
        code = PT_EUNAVAILABLE;
    if (reply->status == 507) code = PT_EIO; /* it is full */
    return PT_ERROR(code, "%s: %s%s", name, message,
                    is_anonymous && reply->status == 403
                        ? " (there is no AWS_ACCESS_KEY_ID, nor a profile with keys or a credential_process, "
                          "so the request was anonymous)"
                        : "");
}

pontis_error *pt_s3_send(pt_object_store_call *call, const char *key, const char *query,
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
