#include "trainer/nn/step_memory.h"

#include "common/base/buffer.h"
#include "common/base/poison.h"

#define MAX_PIECE ((size_t)1 << 46)

struct pt_step_memory_spill {
    struct pt_step_memory_spill *next;
    size_t bytes;
    void *data;
};

static void *allocate(const pt_allocator *from, size_t bytes) {
    return from ? from->allocate(from->context, bytes, from->pinned) : pt_bulk_alloc(bytes);
}

static void release(const pt_allocator *from, void *memory, size_t bytes) {
    if (from)
        from->release(from->context, memory, from->pinned);
    else
        pt_bulk_free(memory, bytes);
}

static void *spill(pt_step_memory *memory, size_t bytes) {
    struct pt_step_memory_spill *piece = malloc(sizeof *piece);
    void *data = piece ? allocate(memory->allocator, PT_MAX(bytes, 1)) : NULL;
    if (!data) {
        free(piece);
        return NULL;
    }
    *piece = (struct pt_step_memory_spill){.next = memory->spilled, .bytes = bytes, .data = data};
    memory->spilled = piece;
    return data;
}

void *pt_step_memory_alloc(pt_step_memory *memory, size_t count, size_t item_size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > MAX_PIECE) return NULL;
    const size_t at = memory->wanted;
    /* The extra byte leaves a poisoned gap after each piece, in which ASan sees an overrun. */
    memory->wanted +=
        pt_round_up(bytes + 1, memory->allocator ? memory->allocator->alignment : PT_CACHE_LINE);
    if (memory->wanted > memory->capacity) return spill(memory, bytes);
    ASAN_UNPOISON_MEMORY_REGION(memory->block + at, bytes);
    return memory->block + at;
}

void pt_step_memory_reset(pt_step_memory *memory) {
    if (memory->wanted > memory->capacity) {
        /* Batches vary in size. On the host, the slack costs nothing until it is touched. */
        const size_t sizes[] = {memory->wanted + memory->wanted / 2, memory->wanted};
        pt_step_memory_free(memory);
        for (size_t i = 0; !memory->block && i < PT_COUNT(sizes); i++) {
            memory->block = allocate(memory->allocator, sizes[i]);
            memory->capacity = memory->block ? sizes[i] : 0;
        }
    }
    memory->wanted = 0;
    /* A device may still be at work in its block. */
    if (!memory->allocator) ASAN_POISON_MEMORY_REGION(memory->block, memory->capacity);
}

void pt_step_memory_free(pt_step_memory *memory) {
    while (memory->spilled) {
        struct pt_step_memory_spill *next = memory->spilled->next;
        release(memory->allocator, memory->spilled->data, memory->spilled->bytes);
        free(memory->spilled);
        memory->spilled = next;
    }
    release(memory->allocator, memory->block, memory->capacity);
    *memory = (pt_step_memory){.allocator = memory->allocator};
}
