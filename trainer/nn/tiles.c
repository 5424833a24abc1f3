#include "trainer/nn/tiles.h"

#include <stdatomic.h>

#include "common/base/clock.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#define SECONDS_BETWEEN_CHECKS 0.05

typedef struct pt_tile_loop {
    size_t rows, tile_rows;
    pt_tile_body *body;
    const void *context;
    pt_watch *watch;
    pthread_t caller;
    pontis_error *error; /* the caller's alone */
    atomic_bool is_abandoned;
} tile_loop;

pt_watch pt_watch_from_now(pontis_error *(*check)(void *context), void *context) {
    return (pt_watch){check, context, pt_now() + SECONDS_BETWEEN_CHECKS};
}

bool pt_tile_is_wanted(pt_tile tile) {
    tile_loop *loop = tile.loop;
    pt_watch *watch = loop->watch;
    if (watch->check && pthread_equal(pthread_self(), loop->caller) && !loop->error &&
        pt_now() >= watch->next_check) {
        loop->error = watch->check(watch->context);
        loop->is_abandoned = loop->error != NULL;
        watch->next_check = pt_now() + SECONDS_BETWEEN_CHECKS;
    }
    return !loop->is_abandoned;
}

static void run_tile(void *context, size_t index, size_t lane) {
    tile_loop *loop = context;
    const size_t first = index * loop->tile_rows;
    const pt_tile tile = {.index = index,
                          .first = first,
                          .end = PT_MIN(first + loop->tile_rows, loop->rows),
                          .lane = lane,
                          .loop = loop};
    if (!pt_tile_is_wanted(tile)) return;
#ifdef __x86_64__
    /* Decayed weights and saturated losses give subnormal numbers, on which many CPUs are 100 times slower.
     */
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    loop->body(loop->context, tile);
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
}

pontis_error *pt_for_watched_tiles(pt_pool *pool, pt_watch *watch, size_t rows, size_t tile_rows,
                                   pt_tile_body *body, const void *context) {
    tile_loop loop = {.rows = rows,
                      .tile_rows = tile_rows,
                      .body = body,
                      .context = context,
                      .watch = watch,
                      .caller = pthread_self()};
    if (rows) pt_parallel_for(pool, pt_ceil_div(rows, tile_rows), run_tile, &loop);
    return loop.error;
}

void pt_for_tiles(pt_pool *pool, size_t rows, size_t tile_rows, pt_tile_body *body, const void *context) {
    pt_error_free(pt_for_watched_tiles(pool, &(pt_watch){0}, rows, tile_rows, body, context));
}
