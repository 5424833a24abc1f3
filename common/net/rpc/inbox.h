/* The memory that a received message lives in, until the next one. Zeroed is empty. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"

typedef struct {
    pt_buffer packed, unpacked;
    pt_arena overflow;
    size_t overflow_left;
} pt_rpc_inbox;

/* Gives back what a message of unusual size has left. */
void pt_rpc_inbox_trim(pt_rpc_inbox *inbox);
void pt_rpc_inbox_free(pt_rpc_inbox *inbox);
