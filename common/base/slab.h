/* Millions of small arrays that grow, and that are read at random. They are cut from huge pages, since with
 * malloc()'s nearly every read would miss the TLB. All are freed together. */
#pragma once

#include "common/base/buffer.h"

#define PT_LARGEST_IN_SLAB 4096 /* bytes; a larger array has an allocation to itself */
#define PT_HUGE_ARRAY (((size_t)2 << 20) - PT_CACHE_LINE) /* it fills one huge page */

/* Zeroed is empty. */
typedef struct {
    size_t bytes; /* all that it holds */
    struct pt_slab_piece *pieces;
    char *next;
    size_t left;
    void *unused[PT_LARGEST_IN_SLAB / sizeof(void *) + 1]; /* the arrays that were outgrown, by size */
} pt_slab;

/* Like realloc(), to a larger size. Aligned to 8 bytes, or to a cache line if it is whole ones. */
void *pt_slab_grow(pt_slab *slab, void *array, size_t bytes, size_t new_bytes);
void pt_slab_free(pt_slab *slab);
