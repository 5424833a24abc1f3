/* Writes a part of a checkpoint on a thread of its own, from a snapshot of a store that goes on learning.
 * Each call but the last is made with the store's lock. */
#pragma once

#include "trainer/variables/checkpoint.h"

typedef struct pt_part_writer pt_part_writer;

/* Takes the snapshot. The store has no other. Free *out even after a failure. */
pontis_error *pt_part_writer_new(pt_table_store *store, pthread_rwlock_t *lock, pt_part_writer **out);
/* The first call starts the writing. *out stays zero until that has ended. The folder is borrowed. */
pontis_error *pt_part_writer_poll(pt_part_writer *writer, const char *folder, const pt_checkpoint *checkpoint,
                                  size_t part, pt_part_digest *out);
/* Tells it to give up. True once it has, and can be freed with the lock. */
bool pt_part_writer_cancel(pt_part_writer *writer);
/* Otherwise without the lock, and when nobody else uses the store. */
void pt_part_writer_free(pt_part_writer *writer);
