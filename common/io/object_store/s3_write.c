/* Writing an object: a small one in one request, and a large one in parts, going on after a failure from the
 * part that failed. */
#include <stdio.h>
#include <string.h>

#include "common/io/object_store/s3_request.h"
#include "common/io/object_store/xml.h"

#define SMALLEST_PART ((size_t)16 << 20)
#define MAX_PARTS 10000
#define MAX_STARTS 3

typedef struct {
    const char *id; /* encoded; NULL until the upload has begun */
    size_t starts, parts_sent;
    const char **etags;
} upload;

static pontis_error *begin_upload(pt_object_store_call *call, upload *state) {
    char id[1024];
    pontis_error *err = pt_s3_send(call, call->url.path, "uploads=", (pt_http_request){.method = "POST"});
    if (err) return err;
    pt_xml_find(call->reply.body.data, call->reply.body.size, "UploadId", id, sizeof id);
    if (!*id) return PT_ERROR(PT_EIO, "the service began an upload without an UploadId");
    state->id = pt_url_encode(&call->memory, id, "");
    state->starts++;
    state->parts_sent = 0;
    return state->id ? NULL : pt_out_of_memory();
}

static pontis_error *send_part(pt_object_store_call *call, upload *state, const char *data, size_t bytes) {
    const char *query =
        pt_arena_printf(&call->memory, "partNumber=%zu&uploadId=%s", state->parts_sent + 1, state->id);
    pontis_error *err =
        pt_s3_send(call, call->url.path, query, (pt_http_request){"PUT", .body = data, .body_bytes = bytes});
    if (err) return err;
    const char *etag = call->reply.etag;
    if (!*etag || strpbrk(etag, "<&"))
        return PT_ERROR(PT_EIO, "the service took a part without giving an ETag");
    state->etags[state->parts_sent] = pt_arena_text(&call->memory, etag, strlen(etag));
    call->has_progressed = true;
    return state->etags[state->parts_sent++] ? NULL : pt_out_of_memory();
}

static pontis_error *send_to_upload(pt_object_store_call *call, pt_http_request request) {
    const upload *state = call->progress;
    return pt_s3_send(call, call->url.path, pt_arena_printf(&call->memory, "uploadId=%s", state->id),
                      request);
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
            call, (pt_http_request){"POST", .body = list.data, .body_bytes = list.size, .is_slow = true});
    if (!err && !strstr(call->reply.body.data, "CompleteMultipartUploadResult"))
        err = PT_ERROR(PT_EUNAVAILABLE, "the service did not confirm the upload");
    pt_buffer_free(&list);
    return err;
}

pontis_error *pt_s3_write(pt_object_store_call *call, const char *data, size_t bytes) {
    if (bytes <= SMALLEST_PART)
        return pt_s3_send(call, call->url.path, "",
                          (pt_http_request){"PUT", .body = data, .body_bytes = bytes});
    const size_t part_bytes = PT_MAX(SMALLEST_PART, pt_ceil_div(bytes, MAX_PARTS)),
                 parts = pt_ceil_div(bytes, part_bytes);
    if (!call->progress) call->progress = pt_arena_alloc(&call->memory, 1, sizeof(upload));
    upload *state = call->progress;
    if (state && !state->etags) state->etags = pt_arena_alloc(&call->memory, parts, sizeof(char *));
    if (!state || !state->etags) return pt_out_of_memory();
    pontis_error *err = state->id ? NULL : begin_upload(call, state);
    while (!err && state->parts_sent < parts) {
        const size_t at = state->parts_sent * part_bytes;
        err = send_part(call, state, data + at, PT_MIN(part_bytes, bytes - at));
    }
    if (!err) err = complete_upload(call, state);
    /* The service lost it in a restart, or completed it and its answer was lost. Starting again suits both.
     */
    if (err && err->code == PT_EIO && state->starts < MAX_STARTS &&
        (pt_s3_said(call, "NoSuchUpload") || pt_s3_said(call, "InvalidPart"))) {
        pt_error_free(pt_s3_abandon_write(call));
        state->id = NULL;
        err->code = PT_EUNAVAILABLE;
    }
    return err;
}

pontis_error *pt_s3_abandon_write(pt_object_store_call *call) {
    const upload *state = call->progress;
    return state->id ? send_to_upload(call, (pt_http_request){.method = "DELETE"}) : NULL;
}
