/* Memory for one step, handed out in order and taken back all at once. It grows to fit the largest step so
 * far, and from then on costs neither an allocation nor a page fault. Zeroed is empty. */
#pragma once

#include "common/base.h"

typedef struct {
    char *block;
    size_t capacity;
    size_t wanted;                    /* by this step, whether or not it fitted */
    struct pt_scratch_spill *spilled; /* what did not */
} pt_scratch;

/* Uninitialised and aligned to a cache line. NULL when memory runs out. */
void *pt_scratch_alloc(pt_scratch *scratch, size_t count, size_t item_size);
void pt_scratch_reset(pt_scratch *scratch);
void pt_scratch_free(pt_scratch *scratch);
