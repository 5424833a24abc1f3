/* Sorts entries without moving them. The bits in which their buckets and keys really differ are packed, as
 * many as fit, above each entry's number in one word, and those words are radix sorted. Entries that tie are
 * packed again, now by the bits that did not fit. */
#include <stdlib.h>

#include "common/sort/sorter_run.h"

#define MAX_DIGIT_BITS 11U
#define FEW_WORDS 24
#define FIELDS 3 /* the bucket, then the two words of the key */

typedef struct {
    const char *lane;
    const pt_sort_entry *entries;
    unsigned number_bits;
    uint64_t number_mask;
} sorting;

/* Neighbouring bits of a field. */
typedef struct {
    unsigned field, shift, width;
} bit_range;

static unsigned bit_length(uint64_t value) {
    return value ? 64U - (unsigned)__builtin_clzll(value) : 0;
}

static void insertion_sort(uint64_t *words, size_t count) {
    for (size_t i = 1; i < count; i++) {
        const uint64_t moving = words[i];
        size_t at = i;
        for (; at && moving < words[at - 1]; at--) words[at] = words[at - 1];
        words[at] = moving;
    }
}

/* Most significant digit first. The words differ, but only in their lowest `bits`. Bins of a few words are
 * left unsorted. Each level takes at least 5 bits, which bounds the depth. */
static void sort_words(uint64_t *words, uint64_t *spare, size_t count, unsigned bits) {
    const unsigned digit_bits = PT_MIN(PT_MIN(bit_length(count), MAX_DIGIT_BITS), bits),
                   shift = bits - digit_bits;
    const size_t bins = (size_t)1 << digit_bits;
    uint32_t ends[(1U << MAX_DIGIT_BITS) + 1];
    memset(ends, 0, (bins + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++) ends[(words[i] >> shift & (bins - 1)) + 1]++;
    for (size_t bin = 1; bin < bins; bin++) ends[bin] += ends[bin - 1];
    for (size_t i = 0; i < count; i++) spare[ends[words[i] >> shift & (bins - 1)]++] = words[i];
    memcpy(words, spare, count * sizeof *words);
    for (size_t bin = 0, begin = 0; bin < bins; begin = ends[bin++])
        if (ends[bin] - begin > FEW_WORDS) sort_words(words + begin, spare, ends[bin] - begin, shift);
}

PT_INLINE void read_fields(const sorting *job, uint64_t word, uint64_t fields[FIELDS]) {
    const pt_sort_entry *entry = &job->entries[word & job->number_mask];
    fields[0] = entry->bucket;
    fields[1] = entry->words[0];
    fields[2] = entry->words[1];
}

/* Lists the bits that vary, highest first, until `room` of them are listed. Returns how many ranges. */
static size_t find_ranges(const sorting *job, const uint64_t *words, size_t count, unsigned room,
                          bit_range *ranges) {
    uint64_t first[FIELDS], fields[FIELDS], varying[FIELDS] = {0};
    read_fields(job, words[0], first);
    for (size_t i = 1; i < count; i++) {
        read_fields(job, words[i], fields);
        for (size_t field = 0; field < FIELDS; field++) varying[field] |= fields[field] ^ first[field];
    }
    size_t listed = 0;
    for (unsigned field = 0; field < FIELDS; field++)
        for (uint64_t rest = varying[field]; rest && room; listed++) {
            const unsigned top = bit_length(rest), ones = 64 - bit_length(~(rest << (64 - top)));
            const unsigned width = PT_MIN(PT_MIN(ones, room), 63); /* a shift by 64 is undefined */
            ranges[listed] = (bit_range){field, top - width, width};
            rest &= (UINT64_C(1) << (top - width)) - 1;
            room -= width;
        }
    return listed;
}

/* Returns how many bits it put above the numbers. */
static unsigned pack_keys(const sorting *job, uint64_t *words, size_t count) {
    bit_range ranges[64];
    const size_t range_count = find_ranges(job, words, count, 64 - job->number_bits, ranges);
    for (size_t i = 0; i < count; i++) {
        uint64_t fields[FIELDS], key = 0;
        read_fields(job, words[i], fields);
        for (const bit_range *range = ranges; range < ranges + range_count; range++)
            key = key << range->width |
                  (fields[range->field] >> range->shift & ((UINT64_C(1) << range->width) - 1));
        words[i] = key << job->number_bits | (words[i] & job->number_mask);
    }
    unsigned bits = 0;
    for (size_t r = 0; r < range_count; r++) bits += ranges[r].width;
    return bits;
}

static int by_bytes(const void *left, const void *right, void *context) {
    const sorting *job = context;
    const pt_record a = pt_entry_record(&job->entries[*(const uint64_t *)left & job->number_mask], job->lane);
    const pt_record b =
        pt_entry_record(&job->entries[*(const uint64_t *)right & job->number_mask], job->lane);
    return pt_compare_bytes(a.data, a.size, b.data, b.size);
}

static void sort_entries(const sorting *job, uint64_t *words, uint64_t *spare, size_t count) {
    const unsigned bits = pack_keys(job, words, count);
    if (!bits) {
        qsort_r(words, count, sizeof *words, by_bytes, (void *)job);
        return;
    }
    if (count > FEW_WORDS) sort_words(words, spare, count, bits + job->number_bits);
    insertion_sort(words, count); /* no word is more than FEW_WORDS from its place */
    for (size_t begin = 0, end = 1; begin < count; begin = end++) {
        while (end < count && (words[end] ^ words[begin]) <= job->number_mask) end++;
        if (end - begin > 1) sort_entries(job, words + begin, spare, end - begin);
    }
}

void pt_sort_entries(const char *lane, size_t count, uint64_t *order) {
    const unsigned number_bits = bit_length(count);
    const sorting job = {lane, (const void *)lane, number_bits, (UINT64_C(1) << number_bits) - 1};
    for (size_t i = 0; i < count; i++) order[i] = i;
    if (count) sort_entries(&job, order, order + count, count);
    for (size_t i = 0; i < count; i++) order[i] &= job.number_mask;
}
