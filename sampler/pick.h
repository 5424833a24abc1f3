/* Samples some of a row's edges: uniformly, by weight, or the top ones. The result depends only on the row
 * and the random stream. Each kernel writes indexes within the row, or positions where it says so, to
 * `out`. */
#pragma once

#include "sampler/random.h"
#include "sampler/row.h"

/* Up to here, searching the picks for a repeat beats keeping a set of them. */
#define PT_FEW_PICKS 48
/* How long a draw by weight goes on rejecting. */
#define PT_TRIES_PER_PICK 8
#define PT_SPARE_TRIES 24

PT_INLINE bool pt_among(const uint64_t *picks, size_t count, uint64_t value) {
    bool found = false;
    for (size_t i = 0; i < count; i++) found |= picks[i] == value;
    return found;
}

/* `count` distinct numbers below `size`, every subset equally likely, by Floyd's algorithm: one draw a pick,
 * and no branch that the draw decides. `count` is at most `size` and PT_FEW_PICKS. */
PT_INLINE void pt_pick_few(pt_random *random, uint64_t size, size_t count, uint64_t *out) {
    uint64_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t last = size - count + i, drawn = pt_random_below(random, last + 1);
        const bool repeat = size <= 64 ? taken >> drawn & 1 : pt_among(out, i, drawn);
        out[i] = repeat ? last : drawn;
        taken |= (uint64_t)1 << (out[i] & 63);
    }
}

/* The picks so far: a bitmap of the row, or a hash table where that is smaller. */
typedef struct {
    uint64_t *slots;
    unsigned bits; /* of a hash; 0 for a bitmap */
} pt_pick_set;

/* An empty set in `scratch`, with room for `count` numbers below `size`. */
pontis_error *pt_pick_set_begin(pt_buffer *scratch, uint64_t size, size_t count, pt_pick_set *out);

/* False if it was there already. */
PT_INLINE bool pt_pick_set_add(pt_pick_set set, uint64_t pick) {
    if (!set.bits) {
        const bool is_new = !(set.slots[pick / 64] >> pick % 64 & 1);
        set.slots[pick / 64] |= (uint64_t)1 << pick % 64;
        return is_new;
    }
    size_t at = pick * PT_GOLDEN_STEP >> (64 - set.bits);
    for (; set.slots[at]; at = (at + 1) & (((size_t)1 << set.bits) - 1))
        if (set.slots[at] == pick + 1) return false;
    set.slots[at] = pick + 1;
    return true;
}

/* The same picks as pt_pick_few(), for any count up to `size`. */
pontis_error *pt_pick_many(pt_random *random, uint64_t size, size_t count, pt_buffer *scratch, uint64_t *out);

/* The positions of the `count` heaviest edges (or latest, by `times`), best first; ties keep their order. */
void pt_pick_best(const pt_row *row, const pt_packed_weights *weights, const int64_t *times, size_t count,
                  uint64_t *out);

double pt_row_weight(const pt_row *row, const pt_weight_tree *tree);

/* `count` independent draws by weight. Returns how many it wrote: 0 if nothing has any weight. A draw takes
 * at most 16 numbers from the stream. */
size_t pt_pick_weighted(pt_random *random, const pt_row *row, const pt_weight_tree *tree, size_t count,
                        uint64_t *out);

/* Up to *count draws by weight, each among the edges that are left; *count becomes how many. An edge of
 * weight zero is never drawn. */
pontis_error *pt_pick_weighted_distinct(pt_random *random, const pt_row *row, const pt_weight_tree *tree,
                                        pt_buffer *scratch, size_t *count, uint64_t *out);
