#include "sampler/relabel.h"

#include "sampler/random.h"

#define UNNUMBERED UINT32_MAX
#define EMPTY UINT64_MAX
#define PREFETCH_AHEAD 16
#define NUMBERS_AHEAD 96
#define KEYS_AT_ONCE 512
#define LISTED_AT_ONCE 8
#define RADIX_BITS 11
#define BITMAP_KEYS_PER_ITEM 512       /* sparser than this, scanning the bitmap costs more than hashing */
#define DIRECT_KEYS_PER_ITEM 8         /* sparser than this, most of a table by key would go unused */
#define MAX_DIRECT ((uint64_t)1 << 21) /* keys; a larger table by key leaves the cache */
#define SPARSE_TABLE ((size_t)1 << 14) /* slots; up to here, a table has room to spare */

typedef struct {
    uint64_t *listed;
    size_t known; /* entries of `listed` on entry */
    const uint64_t *keys;
    size_t count;
    uint32_t *locals;
} job;

PT_INLINE uint64_t bit_of(uint64_t key) {
    return (uint64_t)1 << key % 64;
}

/* Keys are read a few at a time, because some CPUs hold a read back until they know where all earlier writes
 * go. */
PT_INLINE void mark(uint64_t *words, const uint64_t *keys, size_t count) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const uint64_t a = keys[i], b = keys[i + 1], c = keys[i + 2], d = keys[i + 3];
        __builtin_prefetch(&keys[PT_MIN(i + 2 * NUMBERS_AHEAD, count)]);
        words[a / 64] |= bit_of(a);
        words[b / 64] |= bit_of(b);
        words[c / 64] |= bit_of(c);
        words[d / 64] |= bit_of(d);
    }
    for (; i < count; i++) words[keys[i] / 64] |= bit_of(keys[i]);
}

/* Appends the marked keys that are not known, and returns the new length of the list. It writes them
 * `at_once` at a time, spare ones included, since a loop that ends at the last is mispredicted. */
PT_INLINE size_t list_new(job work, uint64_t *words, size_t word_count, int at_once) {
    for (size_t i = 0; i < work.known; i++) words[work.listed[i] / 64] &= ~bit_of(work.listed[i]);
    size_t length = work.known;
    for (size_t w = 0; w < word_count; w++) {
        uint64_t bits = words[w], *out = work.listed + length;
        length += (size_t)__builtin_popcountll(bits);
        while (bits)
            for (int i = 0; i < at_once; i++, bits &= bits - 1)
                *out++ = w * 64 + (uint64_t)__builtin_ctzll(bits | bit_of(63));
    }
    return length;
}

/* `numbers` has room for every key of the words. Returns the new length of the list. */
PT_VECTORIZED static size_t number_by_key(job work, uint64_t *words, size_t word_count, uint32_t *numbers) {
    memset(words, 0, word_count * sizeof *words);
    mark(words, work.keys, work.count);
    const size_t length = list_new(work, words, word_count, LISTED_AT_ONCE);
    /* Only for speed: clearing whole lines puts them in the cache without reading them. */
    memset(numbers, 0, word_count * 64 * sizeof *numbers);
    for (size_t i = length; i--;) numbers[work.listed[i]] = (uint32_t)i; /* a repeated seed gets its first */
    size_t i = 0;
#pragma GCC unroll 8
    for (; i + NUMBERS_AHEAD < work.count; i++) {
        __builtin_prefetch(&numbers[work.keys[i + NUMBERS_AHEAD]], 0, 2);
        work.locals[i] = numbers[work.keys[i]];
    }
    for (; i < work.count; i++) work.locals[i] = numbers[work.keys[i]];
    return length;
}

/* A word and its rank share a cache line, so a look-up is one read. */
typedef struct {
    uint64_t bits, before;
} ranked_word;

PT_INLINE uint32_t rank_of(const ranked_word *words, uint64_t key) {
    const ranked_word word = words[key / 64];
    return (uint32_t)word.before + (uint32_t)__builtin_popcountll(word.bits & (bit_of(key) - 1));
}

/* The same, where `numbers` has room only for the keys that occur. */
PT_VECTORIZED static size_t number_by_rank(job work, uint64_t *words, size_t word_count, uint32_t *numbers) {
    memset(words, 0, word_count * sizeof *words);
    mark(words, work.listed, work.known);
    mark(words, work.keys, work.count);
    ranked_word *ranked = (ranked_word *)(words + pt_round_up(word_count, 2));
    for (uint64_t w = 0, before = 0; w < word_count; before += (uint64_t)__builtin_popcountll(words[w++]))
        ranked[w] = (ranked_word){words[w], before};
    const size_t length = list_new(work, words, word_count, LISTED_AT_ONCE / 2);
    for (size_t i = length; i--;) numbers[rank_of(ranked, work.listed[i])] = (uint32_t)i;
    /* Apart, each loop is short enough for many of its cache misses to overlap. */
    for (size_t first = 0; first < work.count; first += KEYS_AT_ONCE) {
        const size_t end = PT_MIN(first + KEYS_AT_ONCE, work.count);
        for (size_t i = first; i < end; i++) {
            __builtin_prefetch(&ranked[work.keys[PT_MIN(i + NUMBERS_AHEAD, work.count - 1)] / 64], 0, 2);
            work.locals[i] = rank_of(ranked, work.keys[i]);
            __builtin_prefetch(&numbers[work.locals[i]], 0, 2);
        }
        for (size_t i = first; i < end; i++) work.locals[i] = numbers[work.locals[i]];
    }
    return length;
}

typedef struct {
    uint64_t key, number;
} slot;

typedef struct {
    slot *slots;
    unsigned bits;
} hash_table;

PT_INLINE size_t home_of(hash_table table, uint64_t key) {
    return key * PT_GOLDEN_STEP >> (64 - table.bits);
}

/* The slot that has keys[i], or the empty one where it belongs. */
PT_INLINE slot *probe(hash_table table, const uint64_t *keys, size_t count, size_t i) {
    if (i + PREFETCH_AHEAD < count)
        __builtin_prefetch(&table.slots[home_of(table, keys[i + PREFETCH_AHEAD])]);
    size_t at = home_of(table, keys[i]);
    while (table.slots[at].key != keys[i] && table.slots[at].key != EMPTY)
        at = (at + 1) & (((size_t)1 << table.bits) - 1);
    return &table.slots[at];
}

static void radix_sort(uint64_t *keys, uint64_t *spare, size_t count, uint64_t bound) {
    uint64_t *from = keys, *to = spare;
    for (unsigned shift = 0; shift < 64 && bound >> shift; shift += RADIX_BITS) {
        uint32_t starts[(1 << RADIX_BITS) + 1] = {0};
        const uint64_t mask = (1 << RADIX_BITS) - 1;
        for (size_t i = 0; i < count; i++) starts[(from[i] >> shift & mask) + 1]++;
        for (size_t digit = 0; digit < mask; digit++) starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < count; i++) to[starts[from[i] >> shift & mask]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != keys) memcpy(keys, from, count * sizeof *keys);
}

static size_t number_by_hashing(job work, hash_table table, uint64_t *spare, uint64_t bound) {
    memset(table.slots, 0xff, sizeof(slot) << table.bits);
    for (size_t i = 0; i < work.known; i++) {
        slot *found = probe(table, work.listed, work.known, i);
        if (found->key == EMPTY) *found = (slot){work.listed[i], i};
    }
    size_t length = work.known;
    for (size_t i = 0; i < work.count; i++) {
        slot *found = probe(table, work.keys, work.count, i);
        if (found->key == EMPTY) found->key = work.listed[length++] = work.keys[i];
    }
    radix_sort(work.listed + work.known, spare, length - work.known, bound);
    for (size_t i = work.known; i < length; i++) probe(table, work.listed, length, i)->number = i;
    for (size_t i = 0; i < work.count; i++)
        work.locals[i] = (uint32_t)probe(table, work.keys, work.count, i)->number;
    return length;
}

static pontis_error *too_many_nodes(void) {
    return PT_ERROR(PT_ELIMIT, "a sample may hold at most %zu nodes", PT_MAX_LOCAL_NODES);
}

pontis_error *pt_relabel(pt_buffer *listed, const uint64_t *keys, size_t count, uint64_t bound,
                         pt_relabel_scratch *scratch, uint32_t *locals) {
    const size_t known = listed->size / sizeof(uint64_t), most = known + PT_MIN(count, bound);
    if (most > PT_MAX_LOCAL_NODES) return too_many_nodes();
    pontis_error *err = pt_buffer_reserve(listed, most + LISTED_AT_ONCE, sizeof(uint64_t));
    if (err || !count) return err;
    const job work = {.listed = listed->data, .known = known, .keys = keys, .count = count, .locals = locals};
    size_t length = known;
    scratch->table.size = scratch->numbers.size = 0;
    if (bound <= PT_MAX_BITMAP && bound / BITMAP_KEYS_PER_ITEM <= known + count) {
        const size_t word_count = pt_ceil_div(bound, 64);
        const bool by_key = bound <= PT_MIN(MAX_DIRECT, DIRECT_KEYS_PER_ITEM * (known + count));
        err = pt_buffer_reserve(&scratch->table, word_count + 1, sizeof(uint64_t) + sizeof(ranked_word));
        if (!err)
            err = pt_buffer_reserve(&scratch->numbers, by_key ? word_count * 64 : most, sizeof(uint32_t));
        if (!err)
            length = (by_key ? number_by_key : number_by_rank)(work, scratch->table.data, word_count,
                                                               scratch->numbers.data);
    } else {
        const unsigned bits = 64 - (unsigned)__builtin_clzll(most + most / 2);
        err = pt_buffer_reserve(&scratch->table, (size_t)1 << bits, sizeof(slot));
        if (!err) err = pt_buffer_reserve(&scratch->numbers, count, sizeof(uint64_t));
        if (!err)
            length = number_by_hashing(work, (hash_table){scratch->table.data, bits}, scratch->numbers.data,
                                       bound);
    }
    listed->size = length * sizeof(uint64_t);
    return err;
}

/* A stretch of the list in which seeds rise: what one hop added. [begin, next) are the current seed's. */
typedef struct {
    size_t begin, next, end;
} stretch;

static pontis_error *find_stretches(const uint32_t *seeds, size_t count, pt_buffer *out) {
    pontis_error *err = NULL;
    out->size = 0;
    for (size_t begin = 0, end = 1; !err && begin < count; begin = end++) {
        while (end < count && seeds[end - 1] <= seeds[end]) end++;
        err = pt_buffer_append(out, &(stretch){.next = begin, .end = end}, sizeof(stretch));
    }
    return err;
}

/* The slot that has the number of `key`, or the empty one where it belongs. */
PT_INLINE uint32_t *number_slot(uint32_t *table, unsigned bits, const uint64_t *listed, uint64_t key) {
    size_t at = key * PT_GOLDEN_STEP >> (64 - bits);
    while (table[at] != UNNUMBERED && listed[table[at]] != key) at = (at + 1) & (((size_t)1 << bits) - 1);
    return &table[at];
}

/* Numbers the targets of one seed's nodes, and returns the new length of the list. */
static size_t number_seed(const stretch *stretches, size_t count, pt_seeded_hop hop, uint32_t *restrict table,
                          unsigned bits, uint64_t *restrict listed, size_t length,
                          uint32_t *restrict locals) {
    memset(table, 0xff, sizeof *table << bits);
    for (const stretch *part = stretches; part < stretches + count; part++)
        for (size_t i = part->begin; i < part->next; i++)
            *number_slot(table, bits, listed, listed[i]) = (uint32_t)i;
    for (const stretch *part = stretches; part < stretches + count; part++)
        for (uint64_t i = hop.offsets[part->begin], end = hop.offsets[part->next]; i < end; i++) {
            uint32_t *number = number_slot(table, bits, listed, hop.targets[i]);
            if (*number == UNNUMBERED) {
                listed[length] = hop.targets[i];
                *number = (uint32_t)length++;
            }
            locals[i] = *number;
        }
    return length;
}

pontis_error *pt_relabel_per_seed(pt_buffer *listed, pt_buffer *seeds, pt_seeded_hop hop,
                                  pt_relabel_scratch *scratch, uint32_t *locals) {
    size_t length = listed->size / sizeof(uint64_t);
    const size_t most = length + hop.offsets[length];
    if (most > PT_MAX_LOCAL_NODES) return too_many_nodes();
    pontis_error *err = pt_buffer_reserve(listed, most, sizeof(uint64_t));
    if (!err) err = pt_buffer_reserve(seeds, most, sizeof(uint32_t));
    if (!err) err = find_stretches(seeds->data, length, &scratch->numbers);
    stretch *stretches = scratch->numbers.data;
    const size_t count = scratch->numbers.size / sizeof *stretches;
    uint32_t *seed_of = seeds->data;
    scratch->table.size = 0;
    for (uint32_t seed = 0; !err && seed < hop.seed_count; seed++) {
        size_t keys = 0;
        for (stretch *part = stretches; part < stretches + count; part++) {
            part->begin = part->next;
            while (part->next < part->end && seed_of[part->next] == seed) part->next++;
            keys += part->next - part->begin + hop.offsets[part->next] - hop.offsets[part->begin];
        }
        /* A collision is a branch that cannot be predicted, which costs more than clearing many slots. */
        const size_t slots = PT_MAX(PT_MIN(8 * keys, SPARSE_TABLE - 1), keys + keys / 2);
        const unsigned bits = 64 - (unsigned)__builtin_clzll(slots + 1);
        err = pt_buffer_reserve(&scratch->table, (size_t)1 << bits, sizeof(uint32_t));
        if (err) break;
        const size_t end =
            number_seed(stretches, count, hop, scratch->table.data, bits, listed->data, length, locals);
        while (length < end) seed_of[length++] = seed;
    }
    listed->size = length * sizeof(uint64_t);
    seeds->size = length * sizeof(uint32_t);
    return err;
}

void pt_relabel_scratch_free(pt_relabel_scratch *scratch) {
    pt_buffer_free(&scratch->table);
    pt_buffer_free(&scratch->numbers);
}
