/* The memory that a received message lives in, until the next one. Zeroed is empty. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/net/rpc/fields.h"

typedef struct {
    /* The number of a repeated field of messages that is not unpacked, or 0. Those stay where gRPC put them,
     * and `parts` gets a pt_rpc_span for each. */
    unsigned in_place_field;
    pt_buffer parts;

    struct grpc_byte_buffer *slices; /* that the parts lie in */
    pt_buffer packed, unpacked;
    pt_arena overflow;
    size_t overflow_left;
} pt_rpc_inbox;

/* Lets go of the parts, and gives back what a message of unusual size has left. */
void pt_rpc_inbox_trim(pt_rpc_inbox *inbox);
void pt_rpc_inbox_free(pt_rpc_inbox *inbox);
