#include "common/net/rpc/fields.h"

#include <grpc/byte_buffer.h>
#include <protobuf-c/protobuf-c.h>

/* The bytes from here to the end of the slice, of a span that is not empty. */
static size_t bytes_at_hand(pt_rpc_span *span) {
    for (; span->offset == GRPC_SLICE_LENGTH(*span->slice); span->slice++) span->offset = 0;
    return PT_MIN(GRPC_SLICE_LENGTH(*span->slice) - span->offset, span->size);
}

static const char *advance(pt_rpc_span *span, size_t bytes) {
    const char *start = (const char *)GRPC_SLICE_START_PTR(*span->slice) + span->offset;
    span->offset += bytes;
    span->size -= bytes;
    return start;
}

void pt_rpc_span_read(pt_rpc_span *span, void *to, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const size_t at_hand = bytes_at_hand(span), piece = PT_MIN(at_hand, bytes - done);
        const char *from = advance(span, piece);
        if (to) memcpy((char *)to + done, from, piece);
        done += piece;
    }
}

const char *pt_rpc_span_next(pt_rpc_span *span, size_t item_size, void *spare, size_t *count) {
    const size_t at_hand = bytes_at_hand(span) / item_size;
    *count = PT_MIN(*count, at_hand);
    if (*count) return advance(span, *count * item_size);
    *count = 1;
    pt_rpc_span_read(span, spare, item_size);
    return spare;
}

static bool read_varint(pt_rpc_span *span, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; shift < 64 && span->size; shift += 7) {
        uint8_t byte = 0;
        pt_rpc_span_read(span, &byte, 1);
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return true;
    }
    return false;
}

pt_rpc_span pt_rpc_span_of(const grpc_byte_buffer *message) {
    const grpc_slice_buffer *slices = &message->data.raw.slice_buffer;
    return (pt_rpc_span){.slice = slices->slices, .size = slices->length};
}

bool pt_rpc_span_read_field(pt_rpc_span *span, pt_rpc_field *out) {
    uint64_t tag = 0, size = 0;
    if (!read_varint(span, &tag)) return false;
    const uint64_t type = tag & 7;
    *out = (pt_rpc_field){.number = tag >> 3,
                          .is_varint = type == PROTOBUF_C_WIRE_TYPE_VARINT,
                          .has_length = type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED};
    if (out->is_varint) return read_varint(span, &out->varint);
    if (type == PROTOBUF_C_WIRE_TYPE_64BIT || type == PROTOBUF_C_WIRE_TYPE_32BIT)
        size = type == PROTOBUF_C_WIRE_TYPE_64BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    else if (!out->has_length || !read_varint(span, &size))
        return false;
    if (size > span->size) return false;
    out->array = (pt_rpc_span){span->slice, span->offset, size};
    pt_rpc_span_read(span, NULL, size);
    return true;
}

static bool keep_field(pt_rpc_span *rest, pt_rpc_fields *fields) {
    pt_rpc_field field;
    if (!pt_rpc_span_read_field(rest, &field)) return false;
    if (field.number >= PT_RPC_FIELDS) return true;
    if (field.is_varint)
        fields->varints[field.number] = field.varint;
    else if (fields->arrays[field.number].size)
        return false;
    else
        fields->arrays[field.number] = field.array;
    return true;
}

pontis_error *pt_rpc_fields_find_within(pt_rpc_span message, pt_rpc_fields *out) {
    *out = (pt_rpc_fields){0};
    while (message.size)
        if (!keep_field(&message, out)) return PT_ERROR(PT_EDATA, "the message is malformed");
    return NULL;
}

pontis_error *pt_rpc_fields_find(grpc_byte_buffer *message, pt_rpc_fields *out) {
    pontis_error *err = message ? pt_rpc_fields_find_within(pt_rpc_span_of(message), out)
                                : PT_ERROR(PT_EDATA, "no message arrived");
    out->message = message;
    return err;
}

void pt_rpc_fields_free(pt_rpc_fields *fields) {
    grpc_byte_buffer_destroy(fields->message);
    fields->message = NULL;
}
