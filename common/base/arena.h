/* Many small allocations that are freed together, and never move. Zeroed is empty. Each function gives NULL
 * when memory runs out. */
#pragma once

#include "common/base/base.h"

typedef struct {
    struct pt_arena_block *blocks;
} pt_arena;

/* Zeroed and aligned for any type. */
void *pt_arena_alloc(pt_arena *arena, size_t count, size_t item_size);
/* A NUL-terminated copy of `length` bytes. */
char *pt_arena_text(pt_arena *arena, const char *text, size_t length);
char *pt_arena_strdup(pt_arena *arena, const char *text);
char *pt_arena_printf(pt_arena *arena, const char *format, ...) PT_PRINTF(2, 3);
void pt_arena_free(pt_arena *arena);
