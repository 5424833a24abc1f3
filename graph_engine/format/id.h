/* A node's id, and the hash that places it in the directory. Stored graphs depend on that hash, so it must
 * never change. */
#pragma once

#include <xxhash.h>

#include "common/base/text.h"
#include "sampler/random.h"

typedef struct {
    uint32_t space;   /* the node type, where each has its own ids; else 0 */
    uint32_t length;  /* 0 for a number */
    uint64_t number;  /* 0 for a text */
    const char *text; /* UTF-8 without NUL; not owned */
} pt_id;

/* Only the canonical spelling is a number: "007" and "+7" stay text, and so differ from 7. `length` is not
 * 0. */
static inline pt_id pt_id_from_text(uint32_t space, const char *text, uint32_t length) {
    uint64_t number = 0;
    if ((text[0] != '0' || length == 1) && pt_parse_u64(text, length, &number))
        return (pt_id){.space = space, .number = number};
    return (pt_id){.space = space, .length = length, .text = text};
}

/* Within a space no two numbers share a hash, so the directory need not store them. */
static inline uint64_t pt_id_hash(pt_id id) {
    const uint64_t salt = ((uint64_t)id.space + 1) * PT_GOLDEN_STEP;
    return id.length ? XXH3_64bits_withSeed(id.text, id.length, salt) : pt_mix(id.number + salt);
}

/* The partition whose directory lists the hash. It never falls as the hash rises. */
static inline uint32_t pt_directory_partition(uint64_t hash, size_t partition_count) {
    return (uint32_t)pt_scale(hash, partition_count);
}
