#include "common/base/try_each.h"

#include <stdatomic.h>

#include "common/base/stop.h"

typedef struct {
    pontis_error *(*step)(void *context, size_t index, size_t lane);
    void *context;
    pthread_mutex_t lock;
    atomic_size_t failed_index;
    pontis_error *failure;
} attempt;

static void try_one(void *context, size_t index, size_t lane) {
    attempt *loop = context;
    if (index > loop->failed_index) return;
    pontis_error *err = pt_check_stop();
    if (!err) err = loop->step(loop->context, index, lane);
    if (!err) return;
    pthread_mutex_lock(&loop->lock);
    if (index < loop->failed_index) {
        loop->failed_index = index;
        loop->failure = pt_error_first(err, loop->failure);
    } else {
        pt_error_free(err);
    }
    pthread_mutex_unlock(&loop->lock);
}

pontis_error *pt_try_each(pt_pool *pool, size_t count,
                          pontis_error *(*step)(void *context, size_t index, size_t lane), void *context) {
    attempt loop = {step, context, PTHREAD_MUTEX_INITIALIZER, SIZE_MAX, NULL};
    pt_parallel_for(pool, count, try_one, &loop);
    return loop.failure;
}
