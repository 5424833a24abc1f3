/* The memory that a received message lives in, until the next one. Zeroed is empty. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/arena.h"
#include "common/buffer.h"

typedef struct {
    pt_buffer packed, unpacked;
    pt_arena overflow;
} pt_rpc_inbox;

void pt_rpc_inbox_free(pt_rpc_inbox *inbox);
