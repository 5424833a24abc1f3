#include "trainer/ps/part_writer.h"

#include <stdatomic.h>

struct pt_part_writer {
    pt_table_store *store;
    pthread_rwlock_t *lock;
    const char *folder;
    pt_checkpoint checkpoint;
    size_t part;
    pthread_t thread;
    bool has_started;
    atomic_bool is_cancelled, has_ended;
    pontis_error *failure;
    pt_part_digest digest;
    pt_row_sink file;
    pt_row_snapshot *snapshots[];
};

pontis_error *pt_part_writer_new(pt_table_store *store, pthread_rwlock_t *lock, pt_part_writer **out) {
    pt_part_writer *writer = *out =
        calloc(1, sizeof *writer + store->plan.table_count * sizeof(pt_row_snapshot *));
    if (!writer) return pt_out_of_memory();
    writer->store = store;
    writer->lock = lock;
    pontis_error *err = NULL;
    for (size_t t = 0; !err && t < store->plan.table_count; t++)
        err = pt_row_snapshot_new(&store->rows[t], &writer->snapshots[t]);
    if (!err) store->snapshots = writer->snapshots;
    return err;
}

static pontis_error *put_unless_cancelled(void *context, const pt_keyed_row *row) {
    pt_part_writer *writer = context;
    return writer->is_cancelled ? PT_ERROR(PT_ECANCELLED, "the checkpoint is not wanted")
                                : writer->file.put(writer->file.context, row);
}

static pontis_error *give_rows(const void *context, const pt_table_store_plan *plan, size_t table,
                               pt_row_sink sink) {
    pt_part_writer *writer = (pt_part_writer *)context;
    writer->file = sink;
    return pt_row_snapshot_give(writer->snapshots[table], pt_table_store_row_bytes(plan, table), writer->lock,
                                (pt_row_sink){put_unless_cancelled, writer});
}

static void free_snapshots(pt_part_writer *writer) {
    for (size_t t = 0; t < writer->store->plan.table_count; t++) {
        pt_row_snapshot_free(writer->snapshots[t]);
        writer->snapshots[t] = NULL;
    }
}

static void *write_part(void *context) {
    pt_part_writer *writer = context;
    writer->failure =
        pt_checkpoint_write_rows(writer->folder, &writer->checkpoint, writer->part, &writer->store->plan,
                                 (pt_row_source){give_rows, writer}, &writer->digest);
    pthread_rwlock_wrlock(writer->lock);
    writer->store->snapshots = NULL;
    pthread_rwlock_unlock(writer->lock);
    free_snapshots(writer);
    writer->has_ended = true;
    return NULL;
}

pontis_error *pt_part_writer_poll(pt_part_writer *writer, const char *folder, const pt_checkpoint *checkpoint,
                                  size_t part, pt_part_digest *out) {
    *out = writer->has_ended ? writer->digest : (pt_part_digest){0};
    if (writer->has_started) return writer->has_ended ? pt_error_copy(writer->failure) : NULL;
    writer->folder = folder;
    writer->checkpoint = *checkpoint;
    writer->part = part;
    pontis_error *err = pt_thread_start(&writer->thread, write_part, writer);
    writer->has_started = !err;
    return err;
}

bool pt_part_writer_cancel(pt_part_writer *writer) {
    writer->is_cancelled = true;
    return !writer->has_started || writer->has_ended;
}

void pt_part_writer_free(pt_part_writer *writer) {
    if (!writer) return;
    writer->is_cancelled = true;
    if (writer->has_started) pthread_join(writer->thread, NULL);
    writer->store->snapshots = NULL;
    free_snapshots(writer);
    pt_error_free(writer->failure);
    free(writer);
}
