/* Removes the files of outdated checkpoints on a thread of its own: removing a gigabyte takes many steps'
 * time. Zeroed is idle. */
#pragma once

#include <pthread.h>

#include "trainer/checkpoint/index.h"

typedef struct {
    pthread_t thread;
    bool is_at_work;
    pt_buffer paths;
    pontis_error *failure;
} pt_sweeper;

/* Begins with those that the index does not list now. It first finishes the last sweep. */
pontis_error *pt_sweeper_start(pt_sweeper *sweeper, const pt_checkpoint_index *index);
/* Waits until it is idle, and gives its failure. */
pontis_error *pt_sweeper_finish(pt_sweeper *sweeper);
