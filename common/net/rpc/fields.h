/* A received message, left where gRPC put it: in many slices, at any alignment. Only its top-level fields are
 * found, so that each array can be read once, straight into the place where it belongs. */
#pragma once

#include "common/base/error.h"

#define PT_RPC_FIELDS 32 /* fields with a higher number are skipped */

/* Bytes that are yet to be read. Zeroed is none. */
typedef struct {
    const struct grpc_slice *slice;
    size_t offset, size;
} pt_rpc_span;

/* By field number. A field that is absent is zeroed. */
typedef struct {
    struct grpc_byte_buffer *message;
    uint64_t varints[PT_RPC_FIELDS];
    pt_rpc_span arrays[PT_RPC_FIELDS];
} pt_rpc_fields;

/* Takes `message`, which may be NULL. Free *out even after a failure. An array must come in one piece. */
pontis_error *pt_rpc_fields_find(struct grpc_byte_buffer *message, pt_rpc_fields *out);
void pt_rpc_fields_free(pt_rpc_fields *fields);
/* The same for a message within another. *out needs no freeing, and lasts as long as the span. */
pontis_error *pt_rpc_fields_find_within(pt_rpc_span message, pt_rpc_fields *out);

/* One field, as it lies in a message. A number of fixed size is an array of one. */
typedef struct {
    uint64_t number, varint;
    bool is_varint, has_length;
    pt_rpc_span array;
} pt_rpc_field;

pt_rpc_span pt_rpc_span_of(const struct grpc_byte_buffer *message);
/* False if the next field is malformed. */
bool pt_rpc_span_read_field(pt_rpc_span *span, pt_rpc_field *out);

/* Reads `bytes`, which the span must have. With NULL it skips them. */
void pt_rpc_span_read(pt_rpc_span *span, void *to, size_t bytes);
/* Reads as many whole items as lie side by side, up to *count, and gives their address. The span must have
 * one. An item that lies in two slices is joined in `spare`, and comes alone. */
const char *pt_rpc_span_next(pt_rpc_span *span, size_t item_size, void *spare, size_t *count);
