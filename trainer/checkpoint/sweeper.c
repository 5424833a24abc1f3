#include "trainer/checkpoint/sweeper.h"

#include "common/base/pool.h"

static void *sweep(void *context) {
    pt_sweeper *self = context;
    const char *paths = self->paths.data;
    for (size_t at = 0; !self->failure && at < self->paths.size; at += strlen(paths + at) + 1)
        self->failure = pt_path_remove(paths + at);
    return NULL;
}

pontis_error *pt_sweeper_start(pt_sweeper *sweeper, const pt_checkpoint_index *index) {
    pontis_error *err = pt_sweeper_finish(sweeper);
    if (!err) err = pt_index_list_outdated(index, &sweeper->paths);
    if (err || !sweeper->paths.size) return err;
    err = pt_thread_start(&sweeper->thread, sweep, sweeper);
    sweeper->is_at_work = !err;
    return err;
}

pontis_error *pt_sweeper_finish(pt_sweeper *sweeper) {
    if (sweeper->is_at_work) pthread_join(sweeper->thread, NULL);
    pontis_error *err = sweeper->failure;
    pt_buffer_free(&sweeper->paths);
    *sweeper = (pt_sweeper){0};
    return err;
}
