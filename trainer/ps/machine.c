#include "trainer/ps/machine.h"

void pt_ps_call_free(pt_ps_call *call) {
    for (size_t b = 0; b < PT_PS_BUFFERS; b++) pt_buffer_free(&call->buffers[b]);
    pt_arena_free(&call->memory);
}

pontis_error *pt_ps_check_room(pt_ps_call *call, size_t new_bytes, size_t snapshot_bytes) {
    if (new_bytes > call->room)
        return PT_ERROR(
            PT_ELIMIT,
            "the memory limit is reached: new rows need %s bytes, and --memory_limit leaves %s. Raise it, or "
            "use more parameter servers",
            pt_count_text(new_bytes).text, pt_count_text(call->room).text);
    call->reply.not_yet = snapshot_bytes > call->room - new_bytes;
    return NULL;
}

pontis_error *pt_ps_check_reply_size(pt_ps_call *call, size_t bytes) {
    if (bytes <= call->max_reply_bytes) return NULL;
    char what[64];
    snprintf(what, sizeof what, "a pull of %s bytes", pt_count_text(bytes).text);
    return pt_rpc_refuse(call->exchange, PT_REPLY_LIMIT, what, pt_bytes_text(call->max_reply_bytes).text);
}

void pt_summary_put(pt_buffer *summary, const void *data, size_t bytes, pontis_error **err) {
    if (!*err) *err = pt_buffer_append(summary, &bytes, sizeof bytes);
    if (!*err) *err = pt_buffer_append(summary, data, bytes);
}

static pontis_error *malformed(void) {
    return PT_ERROR(PT_EINVAL, "the primary's summary is malformed");
}

static pt_string_view take_piece(pt_string_view *summary, pontis_error **err) {
    size_t bytes = 0;
    if (!*err && summary->length >= sizeof bytes) memcpy(&bytes, summary->text, sizeof bytes);
    if (!*err && (summary->length < sizeof bytes || bytes > summary->length - sizeof bytes))
        *err = malformed();
    if (*err) return (pt_string_view){0};
    const pt_string_view piece = {summary->text + sizeof bytes, bytes};
    *summary = (pt_string_view){piece.text + bytes, summary->length - sizeof bytes - bytes};
    return piece;
}

void pt_summary_take(pt_string_view *summary, void *data, size_t bytes, pontis_error **err) {
    const pt_string_view piece = take_piece(summary, err);
    if (!*err && piece.length != bytes) *err = malformed();
    if (!*err) memcpy(data, piece.text, bytes);
}

void pt_summary_take_items(pt_string_view *summary, size_t item_size, pt_buffer *items, pontis_error **err) {
    const pt_string_view piece = take_piece(summary, err);
    if (!*err)
        *err = piece.length % item_size ? malformed() : pt_buffer_append(items, piece.text, piece.length);
}
