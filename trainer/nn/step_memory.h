/* An arena for one step: memory is handed out in order from one block, and taken back all at once.
 *
 * A step's needs are not known in advance, and the block cannot move while it is in use. So what does not fit
 * is allocated piece by piece ("spilled"), and the next reset replaces block and pieces by one larger block.
 * After a few steps it fits them all, and a step costs neither an allocation nor a page fault. Zeroed is
 * empty. */
#pragma once

#include "common/base/base.h"

/* Where memory other than the host's ordinary kind comes from. `release` takes NULL too. */
typedef struct {
    void *(*allocate)(void *context, size_t bytes, bool pinned);
    void (*release)(void *context, void *memory, bool pinned);
    void *context;
    bool pinned;
    size_t alignment;
} pt_allocator;

typedef struct {
    const pt_allocator *allocator; /* or NULL */
    char *block;
    size_t capacity;
    size_t wanted;                        /* by this step, whether or not it fitted */
    struct pt_step_memory_spill *spilled; /* what did not */
} pt_step_memory;

/* Uninitialised and aligned to a cache line, or as the allocator says. NULL when memory runs out. */
void *pt_step_memory_alloc(pt_step_memory *memory, size_t count, size_t item_size);
void pt_step_memory_reset(pt_step_memory *memory);
/* It stays usable, with the same allocator. */
void pt_step_memory_free(pt_step_memory *memory);
