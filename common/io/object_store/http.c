#include "common/io/object_store/http.h"

#include <curl/curl.h>
#include <pthread.h>
#include <unistd.h>

#include "common/base/clock.h"

#define CONNECT_SECONDS 10L
#define SILENT_SECONDS 30.0
#define SILENT_SECONDS_IF_SLOW 300.0
#define MAX_IF_SLOW 3600L
#define MAX_DOCUMENT ((size_t)256 << 20)
#define MAX_IDLE 16
#define QUOTED_BYTES 200

static struct {
    pthread_mutex_t lock;
    pid_t owner; /* a child of fork() must not speak on its parent's connections */
    size_t count;
    CURL *handles[MAX_IDLE];
} idle = {.lock = PTHREAD_MUTEX_INITIALIZER};

static CURL *take_handle(void) {
    pthread_mutex_lock(&idle.lock);
    if (!idle.owner) curl_global_init(CURL_GLOBAL_DEFAULT);
    if (idle.owner != getpid()) idle.count = 0;
    idle.owner = getpid();
    CURL *curl = idle.count ? idle.handles[--idle.count] : curl_easy_init();
    pthread_mutex_unlock(&idle.lock);
    return curl;
}

static void return_handle(CURL *curl) {
    curl_easy_reset(curl);
    pthread_mutex_lock(&idle.lock);
    const bool is_kept = idle.count < MAX_IDLE;
    if (is_kept) idle.handles[idle.count++] = curl;
    pthread_mutex_unlock(&idle.lock);
    if (!is_kept) curl_easy_cleanup(curl);
}

typedef struct {
    CURL *curl;
    const pt_http_request *request;
    pt_http_reply *reply;
    pontis_error *err;
    curl_off_t moved;
    double moved_at;
} transfer;

/* libcurl's own limit is on speed, which a reply of a blank every few seconds does not reach. */
static int check_silence(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                         curl_off_t sent) {
    (void)to_receive, (void)to_send;
    transfer *call = context;
    const double most = call->request->is_slow ? SILENT_SECONDS_IF_SLOW : SILENT_SECONDS;
    if (received + sent != call->moved) call->moved = received + sent, call->moved_at = pt_now();
    if (!call->err && pt_now() - call->moved_at > most)
        call->err = PT_ERROR(PT_EUNAVAILABLE, "the service was silent for %g s", most);
    return call->err != NULL;
}

static size_t receive(char *data, size_t one, size_t bytes, void *context) {
    (void)one;
    transfer *call = context;
    pt_http_reply *reply = call->reply;
    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    const bool is_wanted = pt_http_succeeded(reply) && call->request->most_bytes;
    const size_t most = is_wanted ? call->request->most_bytes : MAX_DOCUMENT;
    if (bytes > most - reply->received)
        call->err = PT_ERROR(PT_ELIMIT, "it is larger than %zu bytes", most);
    else if (is_wanted && call->request->into)
        memcpy((char *)call->request->into + reply->received, data, bytes);
    else
        call->err = pt_buffer_append(&reply->body, data, bytes);
    reply->received += bytes;
    return call->err ? 0 : bytes;
}

static void describe(CURL *curl, const pt_http_request *request) {
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "pontis/" PONTIS_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    if (request->is_slow) curl_easy_setopt(curl, CURLOPT_TIMEOUT, MAX_IF_SLOW);
    /* A proxy would read the tokens of a request without TLS. */
    if (!request->may_tunnel || strncmp(request->url, "https:", strlen("https:")) != 0)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!strcmp(request->method, "HEAD"));
    if (*request->method == 'P') {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_bytes);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body ? request->body : "");
    }
    if (request->ca_file) curl_easy_setopt(curl, CURLOPT_CAINFO, request->ca_file);
    if (request->negotiate) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
        curl_easy_setopt(curl, CURLOPT_USERPWD, ":");
    }
    if (request->aws_scope) {
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, request->aws_scope);
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->password);
    }
}

static void copy_header(CURL *curl, const char *name, char *out, size_t room) {
    struct curl_header *header = NULL;
    snprintf(out, room, "%s",
             curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) ? "" : header->value);
}

static pontis_error *note_reply(CURL *curl, pt_http_reply *reply) {
    curl_off_t length = -1;
    const char *location = NULL;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
    reply->length = length;
    snprintf(reply->location, sizeof reply->location, "%s", location ? location : "");
    copy_header(curl, "ETag", reply->etag, sizeof reply->etag);
    copy_header(curl, "x-amz-bucket-region", reply->bucket_region, sizeof reply->bucket_region);
    return pt_buffer_printf(&reply->body, "%s", "");
}

static bool is_transient(CURLcode result) {
    return result != CURLE_URL_MALFORMAT && result != CURLE_UNSUPPORTED_PROTOCOL &&
           result != CURLE_OUT_OF_MEMORY && result != CURLE_PEER_FAILED_VERIFICATION &&
           result != CURLE_SSL_CACERT_BADFILE && result != CURLE_AUTH_ERROR;
}

pontis_error *pt_http_send(const pt_http_request *request, pt_http_reply *reply) {
    reply->status = 0;
    reply->body.size = reply->received = 0;
    transfer call = {.curl = take_handle(), .request = request, .reply = reply, .moved_at = pt_now()};
    if (!call.curl) return pt_out_of_memory();
    struct curl_slist *headers = NULL;
    for (size_t i = 0; !call.err && i < PT_MAX_HEADERS; i++) {
        if (!request->headers[i]) continue;
        struct curl_slist *longer = curl_slist_append(headers, request->headers[i]);
        if (!longer) call.err = pt_out_of_memory();
        if (longer) headers = longer;
    }
    char cause[CURL_ERROR_SIZE] = "";
    describe(call.curl, request);
    curl_easy_setopt(call.curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(call.curl, CURLOPT_ERRORBUFFER, cause);
    curl_easy_setopt(call.curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(call.curl, CURLOPT_WRITEDATA, &call);
    curl_easy_setopt(call.curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(call.curl, CURLOPT_XFERINFOFUNCTION, check_silence);
    curl_easy_setopt(call.curl, CURLOPT_XFERINFODATA, &call);
    const CURLcode result = call.err ? CURLE_OK : curl_easy_perform(call.curl);
    if (!call.err)
        call.err = result ? PT_ERROR(is_transient(result) ? PT_EUNAVAILABLE : PT_EIO, "%s",
                                     *cause ? cause : curl_easy_strerror(result))
                          : note_reply(call.curl, reply);
    return_handle(call.curl);
    curl_slist_free_all(headers);
    return call.err;
}

pt_code pt_http_code(const pt_http_reply *reply) {
    if (reply->status == 408 || reply->status == 429 || (reply->status >= 500 && reply->status != 501))
        return PT_EUNAVAILABLE;
    return reply->status == 404 ? PT_ENOTFOUND : PT_EIO;
}

pontis_error *pt_http_failure(const pt_http_reply *reply) {
    char start[QUOTED_BYTES];
    snprintf(start, sizeof start, "%s", (const char *)reply->body.data);
    for (char *c = start; *c; c++)
        if ((unsigned char)*c < ' ') *c = ' ';
    /* Somebody else's 404 does not say that the file is absent. */
    const pt_code code = pt_http_code(reply) == PT_ENOTFOUND ? PT_EIO : pt_http_code(reply);
    return PT_ERROR(code, "HTTP %ld%s%s", reply->status, *start ? ": " : "", start);
}
