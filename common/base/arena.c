#include "common/base/arena.h"

#include <stdarg.h>

#define BLOCK_BYTES 4000

struct pt_arena_block {
    struct pt_arena_block *next;
    size_t used, capacity;
    max_align_t data[];
};

void *pt_arena_alloc(pt_arena *arena, size_t count, size_t item_size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > SIZE_MAX / 2) return NULL;
    bytes = pt_round_up(bytes, _Alignof(max_align_t));
    struct pt_arena_block *block = arena->blocks;
    if (!block || bytes > block->capacity - block->used) {
        const size_t capacity = PT_MAX(bytes, BLOCK_BYTES);
        block = calloc(1, sizeof *block + capacity);
        if (!block) return NULL;
        block->next = arena->blocks;
        block->capacity = capacity;
        arena->blocks = block;
    }
    block->used += bytes;
    return (char *)block->data + block->used - bytes;
}

char *pt_arena_text(pt_arena *arena, const char *text, size_t length) {
    char *copy = pt_arena_alloc(arena, length + 1, 1);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

char *pt_arena_strdup(pt_arena *arena, const char *text) {
    return pt_arena_text(arena, text, strlen(text));
}

char *pt_arena_printf(pt_arena *arena, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) return NULL;
    char *copy = pt_arena_text(arena, text, (size_t)length);
    free(text);
    return copy;
}

void pt_arena_free(pt_arena *arena) {
    while (arena->blocks) {
        struct pt_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
