/* A message as it may come off the network. */
#pragma once

#include "common/net/rpc/message.h"

/* Each slice has `slice_bytes` in an allocation of just that size, so ASan sees a read past its end. */
static inline grpc_byte_buffer *pt_test_slices(const void *bytes, size_t size, size_t slice_bytes) {
    grpc_byte_buffer *message = grpc_raw_byte_buffer_create(NULL, 0);
    for (size_t at = 0; at < size; at += slice_bytes) {
        const size_t length = PT_MIN(slice_bytes, size - at);
        void *copy = malloc(length);
        if (!copy) abort();
        memcpy(copy, (const char *)bytes + at, length);
        grpc_slice_buffer_add(&message->data.raw.slice_buffer, grpc_slice_new(copy, length, free));
    }
    return message;
}
