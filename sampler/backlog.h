/* Prefetches that are put off. A burst of them waits for memory while the arithmetic units idle, so a kernel
 * that is all arithmetic issues them instead, a few at a time. */
#pragma once

#include "sampler/packed.h"

#define PT_BACKLOG_SIZE 1024
#define PT_BACKLOG_LINES 16 /* the most that are added at once */

typedef struct {
    uint32_t issued, count;
    uintptr_t addresses[PT_BACKLOG_SIZE];
} pt_backlog;

/* Instead of an initializer, which would write all of it. */
PT_INLINE void pt_backlog_clear(pt_backlog *backlog) {
    backlog->issued = backlog->count = 0;
}

PT_INLINE void pt_backlog_issue(pt_backlog *backlog, uint32_t most) {
    const uint32_t end = backlog->issued + PT_MIN(most, backlog->count - backlog->issued);
#pragma GCC unroll 4
    for (uint32_t i = backlog->issued; i < end; i++) pt_prefetch((const void *)backlog->addresses[i]);
    backlog->issued = end;
}

PT_INLINE void pt_backlog_flush(pt_backlog *backlog) {
    pt_backlog_issue(backlog, PT_BACKLOG_SIZE);
    pt_backlog_clear(backlog);
}

/* Adds the lines from `first` to `last`, which are at most PT_BACKLOG_LINES. It writes spare ones too, since
 * a loop that ends at the last is mispredicted. */
PT_INLINE void pt_backlog_add(pt_backlog *backlog, const void *first, const void *last) {
    uintptr_t *out = backlog->addresses + backlog->count;
#pragma GCC unroll 1 /* unrolled, it would no longer be seen as vectors */
    for (size_t i = 0; i < PT_BACKLOG_LINES; i++) out[i] = (uintptr_t)first + i * PT_CACHE_LINE;
    backlog->count += (uint32_t)((uintptr_t)last / PT_CACHE_LINE - (uintptr_t)first / PT_CACHE_LINE + 1);
    if (backlog->count > PT_BACKLOG_SIZE - PT_BACKLOG_LINES) pt_backlog_flush(backlog);
}
