#include "trainer/nn/scratch.h"

#include <stdlib.h>

#include "common/buffer.h"

/* Otherwise AddressSanitizer sees one allocation, and misses a kernel that runs past its tensor. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

#define LARGEST_PIECE ((size_t)1 << 46)

struct pt_scratch_spill {
    struct pt_scratch_spill *next;
    _Alignas(PT_CACHE_LINE) char data[];
};

static void *spill(pt_scratch *scratch, size_t bytes) {
    struct pt_scratch_spill *piece = pt_bulk_alloc(sizeof *piece + bytes);
    if (!piece) return NULL;
    piece->next = scratch->spilled;
    scratch->spilled = piece;
    return piece->data;
}

void *pt_scratch_alloc(pt_scratch *scratch, size_t count, size_t item_size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > LARGEST_PIECE) return NULL;
    const size_t at = scratch->wanted;
    scratch->wanted += pt_round_up(bytes + 1, PT_CACHE_LINE);
    if (scratch->wanted > scratch->capacity) return spill(scratch, bytes);
    ASAN_UNPOISON_MEMORY_REGION(scratch->block + at, bytes);
    return scratch->block + at;
}

void pt_scratch_reset(pt_scratch *scratch) {
    if (scratch->wanted > scratch->capacity) {
        /* Batches vary in size. The slack costs nothing until it is touched. */
        const size_t capacity = scratch->wanted + scratch->wanted / 2;
        pt_scratch_free(scratch);
        scratch->block = pt_bulk_alloc(capacity);
        scratch->capacity = scratch->block ? capacity : 0;
    }
    scratch->wanted = 0;
    ASAN_POISON_MEMORY_REGION(scratch->block, scratch->capacity);
}

void pt_scratch_free(pt_scratch *scratch) {
    while (scratch->spilled) {
        struct pt_scratch_spill *next = scratch->spilled->next;
        free(scratch->spilled);
        scratch->spilled = next;
    }
    free(scratch->block);
    *scratch = (pt_scratch){0};
}
