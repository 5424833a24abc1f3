/* Parallel loops over a matrix. A tile is a run of rows that one thread works on, small enough for its cache.
 *
 * Where a tile starts and ends depends on the shapes alone, never on the threads. A tile writes only its own
 * rows. A sum over all rows, such as a weight's gradient, is made in a copy for each strip (a long tile), and
 * the copies are added in order. So a result is the same to the bit on any number of threads. */
#pragma once

#include "common/base/pool.h"

/* Lets long work be given up: once `check` has failed, no more tiles are begun. It is called between tiles,
 * on the thread that began the loop, and only in work that lasts. Zeroed, it never fails. */
typedef struct {
    pontis_error *(*check)(void *context);
    void *context;
    double next_check;
} pt_watch;

pt_watch pt_watch_from_now(pontis_error *(*check)(void *context), void *context);

/* Rows `first` to `end`, which are the `index`th tile. `lane` is below the pool's number of threads, and
 * tiles that run at the same time have different ones, so it can index scratch memory. */
typedef struct {
    size_t index, first, end, lane;
    struct pt_tile_loop *loop;
} pt_tile;

typedef void pt_tile_body(const void *context, pt_tile tile);

/* A tile height for work that visits each value once or twice: worth waking a thread, and still in cache. */
static inline size_t pt_tile_rows(size_t cols) {
    return pt_ceil_div(32768, PT_MAX(cols, 1));
}

/* The height of a strip. Each has its own copy of a matrix, so they are tall, and there are at most 32. Their
 * number is a power of two, which most numbers of threads share evenly. */
static inline size_t pt_strip_rows(size_t rows) {
    size_t strips = 1;
    while (strips < 32 && strips * 512 < rows) strips *= 2;
    return pt_ceil_div(PT_MAX(rows, 1), strips);
}

/* Calls `body` for each tile of `tile_rows` (the last may be shorter), and waits. */
void pt_for_tiles(pt_pool *pool, size_t rows, size_t tile_rows, pt_tile_body *body, const void *context);
/* The same, unless the watch fails. Some tiles are then left undone. */
pontis_error *pt_for_watched_tiles(pt_pool *pool, pt_watch *watch, size_t rows, size_t tile_rows,
                                   pt_tile_body *body, const void *context) PT_MUST_USE;
/* For a body whose tile is long: whether the rest of it is still wanted. */
bool pt_tile_is_wanted(pt_tile tile);
