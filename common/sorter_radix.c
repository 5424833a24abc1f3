/* A most-significant-digit radix sort that takes each digit from the range that the values really span, so
 * that it costs nothing for a key to have unused bits. */
#include <stdlib.h>

#include "common/sorter_run.h"

#define MOST_DIGIT_BITS 11U
#define FEW_ENTRIES 24
#define FIELDS 3 /* the bucket, then the two words of the key */

PT_INLINE uint64_t field_of(const pt_sort_entry *entry, size_t field) {
    return field ? entry->words[field - 1] : entry->bucket;
}

static int by_bytes(const void *left, const void *right, void *data) {
    const pt_record a = pt_entry_record(left, data), b = pt_entry_record(right, data);
    return pt_compare_bytes(a.data, a.size, b.data, b.size);
}

PT_INLINE bool precedes(const pt_sort_entry *a, const pt_sort_entry *b, const char *data) {
    for (size_t field = 0; field < FIELDS; field++)
        if (field_of(a, field) != field_of(b, field)) return field_of(a, field) < field_of(b, field);
    return by_bytes(a, b, (void *)data) < 0;
}

static void insertion_sort(pt_sort_entry *entries, size_t count, const char *data) {
    for (size_t i = 1; i < count; i++) {
        const pt_sort_entry moving = entries[i];
        size_t at = i;
        for (; at && precedes(&moving, &entries[at - 1], data); at--) entries[at] = entries[at - 1];
        entries[at] = moving;
    }
}

static unsigned bit_length(uint64_t value) {
    return value ? 64U - (unsigned)__builtin_clzll(value) : 0;
}

/* Returns the spread of the field's values, from *least. */
static uint64_t measure(const pt_sort_entry *entries, size_t count, size_t field, uint64_t *least) {
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = PT_MIN(low, field_of(&entries[i], field));
        high = PT_MAX(high, field_of(&entries[i], field));
    }
    *least = low;
    return high - low;
}

/* The entries agree in all earlier fields. Each level takes at least 5 bits, which bounds the depth. */
static void sort_from(pt_sort_entry *entries, pt_sort_entry *spare, size_t count, size_t field,
                      const char *data) {
    if (count <= FEW_ENTRIES) {
        insertion_sort(entries, count, data);
        return;
    }
    uint64_t least = 0, spread = 0;
    while (field < FIELDS && !(spread = measure(entries, count, field, &least))) field++;
    if (!spread) {
        qsort_r(entries, count, sizeof *entries, by_bytes, (void *)data);
        return;
    }
    const unsigned bits = PT_MIN(bit_length(count), MOST_DIGIT_BITS);
    const unsigned shift = PT_MAX(bit_length(spread), bits) - bits;
    const size_t bins = (spread >> shift) + 1;
    uint32_t ends[(1U << MOST_DIGIT_BITS) + 1];
    memset(ends, 0, (bins + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++) ends[((field_of(&entries[i], field) - least) >> shift) + 1]++;
    for (size_t bin = 1; bin < bins; bin++) ends[bin] += ends[bin - 1];
    for (size_t i = 0; i < count; i++)
        spare[ends[(field_of(&entries[i], field) - least) >> shift]++] = entries[i];
    memcpy(entries, spare, count * sizeof *entries);
    for (size_t bin = 0, begin = 0; bin < bins; begin = ends[bin++])
        if (ends[bin] - begin > 1) sort_from(entries + begin, spare, ends[bin] - begin, field + !shift, data);
}

void pt_sort_entries(pt_sort_entry *entries, pt_sort_entry *spare, size_t count, const char *data) {
    sort_from(entries, spare, count, 0, data);
}
