/* Gives sampled nodes local numbers. New nodes are listed in rising order, which makes the next hop and the
 * feature gather read memory almost in sequence, and lets three methods give the same answer. From dense keys
 * to sparse ones, they are a bitmap with a table by key, a bitmap with popcount ranks, and a hash table. */
#pragma once

#include "common/base/buffer.h"

/* The bitmap's scratch is 3 bits a possible key, so this caps it at 96 MiB. */
#define PT_MAX_BITMAP ((uint64_t)1 << 28)
#define PT_MAX_LOCAL_NODES ((size_t)INT32_MAX)

typedef struct {
    pt_buffer table, numbers;
} pt_relabel_scratch;

/* Appends to `listed` (uint64) those of `keys` that it lacks, and writes each key's first position in it to
 * `locals`. All keys are below `bound`. */
pontis_error *pt_relabel(pt_buffer *listed, const uint64_t *keys, size_t count, uint64_t bound,
                         pt_relabel_scratch *scratch, uint32_t *locals);

/* The edges of every listed node. */
typedef struct {
    size_t seed_count;
    const uint64_t *offsets, *targets;
} pt_seeded_hop;

/* The same where each seed has its own copy of a node. `seeds` (uint32) has the seed of each listed node, and
 * grows too. New nodes are listed by seed, and then as they are met. One seed's nodes are few, so their table
 * stays in the cache. */
pontis_error *pt_relabel_per_seed(pt_buffer *listed, pt_buffer *seeds, pt_seeded_hop hop,
                                  pt_relabel_scratch *scratch, uint32_t *locals);
void pt_relabel_scratch_free(pt_relabel_scratch *scratch);
