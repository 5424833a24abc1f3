/* One HTTP request, through libcurl. Connections are kept for the next. Threads: any number at once. */
#pragma once

#include "common/base/buffer.h"

#define PT_MAX_HEADERS 6

typedef struct {
    const char *method, *url;
    const char *headers[PT_MAX_HEADERS]; /* "Name: value", or NULL */
    const void *body;                    /* of a PUT or POST */
    size_t body_bytes;
    void *into;        /* takes the body of a success, if not NULL; else the reply does */
    size_t most_bytes; /* of that body; 0 for a document of ordinary size */

    const char *aws_scope, *user, *password; /* for signing */
    bool negotiate;                          /* with the user's Kerberos ticket */
    const char *ca_file;
    bool may_tunnel; /* through $https_proxy: the service may be outside the cluster */
    bool is_slow;    /* the service may work on it for minutes */
} pt_http_request;

/* Zeroed is empty. A header that is absent is "". */
typedef struct {
    long status;
    pt_buffer body;  /* followed by a NUL */
    size_t received; /* into either place */
    int64_t length;  /* as stated, or -1 */
    char etag[128], bucket_region[64], location[8192];
} pt_http_reply;

/* Any status is a success here. PT_EUNAVAILABLE is a transient failure, and PT_ELIMIT too long a body. */
pontis_error *pt_http_send(const pt_http_request *request, pt_http_reply *reply);

static inline bool pt_http_succeeded(const pt_http_reply *reply) {
    return reply->status / 100 == 2;
}

/* For a reply that is no success and has no message in the service's own form. */
pontis_error *pt_http_failure(const pt_http_reply *reply);
/* PT_EUNAVAILABLE where HTTP says that asking again may help, PT_ENOTFOUND for 404, else PT_EIO. */
pt_code pt_http_code(const pt_http_reply *reply);
