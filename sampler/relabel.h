/* Gives sampled nodes local numbers. New nodes are listed in rising order, which makes the next hop and the
 * feature gather read memory almost in sequence, and lets two methods give the same answer: a bitmap with
 * popcount ranks where the keys are dense, and a hash table where they are not. */
#pragma once

#include "common/base/buffer.h"

/* The bitmap's scratch is 2 bits a possible key, so this caps it at 64 MiB. */
#define PT_MAX_BITMAP ((uint64_t)1 << 28)
#define PT_MAX_LOCAL_NODES ((size_t)INT32_MAX)

typedef struct {
    pt_buffer table, numbers;
} pt_relabel_scratch;

/* Appends to `listed` (uint64) those of `keys` that it lacks, and writes each key's first position in it to
 * `locals`. All keys are below `bound`. */
pontis_error *pt_relabel(pt_buffer *listed, const uint64_t *keys, size_t count, uint64_t bound,
                         pt_relabel_scratch *scratch, uint32_t *locals);
void pt_relabel_scratch_free(pt_relabel_scratch *scratch);
