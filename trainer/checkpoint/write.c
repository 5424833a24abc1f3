#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "common/io/file.h"
#include "trainer/checkpoint/part.h"

#define WRITE_BYTES ((size_t)1 << 20)

pt_checkpoint_name pt_checkpoint_file(const pt_checkpoint *checkpoint, const char *suffix) {
    pt_checkpoint_name name;
    snprintf(name.text, sizeof name.text, "step-%" PRIu64 "-%016" PRIx64 "%s", checkpoint->position.steps,
             checkpoint->id, suffix);
    return name;
}

pt_checkpoint_name pt_checkpoint_part_file(const pt_checkpoint *checkpoint, size_t part) {
    char suffix[24];
    snprintf(suffix, sizeof suffix, "-%u.rows", (unsigned)part);
    return pt_checkpoint_file(checkpoint, suffix);
}

typedef struct {
    uint64_t slice, key;
    const pt_keyed_row *row;
} placed_row;

static int by_slice_and_key(const void *left, const void *right) {
    const placed_row *a = left, *b = right;
    if (a->slice != b->slice) return a->slice < b->slice ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static pontis_error *give_in_order(const void *store, const pt_table_store_plan *plan, size_t table,
                                   pt_row_sink sink) {
    (void)plan;
    const pt_row_map *map = &((const pt_table_store *)store)->rows[table];
    placed_row *rows = malloc((map->count + 1) * sizeof *rows);
    if (!rows) return pt_out_of_memory();
    for (size_t i = 0; i < map->count; i++) {
        const pt_keyed_row *row = pt_row_map_at(map, i);
        rows[i] = (placed_row){pt_slice_of(row->key), row->key, row};
    }
    qsort(rows, map->count, sizeof *rows, by_slice_and_key);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < map->count; i++) err = sink.put(sink.context, rows[i].row);
    free(rows);
    return err;
}

pt_row_source pt_table_store_rows(const pt_table_store *store) {
    return (pt_row_source){give_in_order, store};
}

typedef struct {
    pt_output *output;
    pt_buffer unwritten;
    uint64_t bytes;
    XXH3_state_t *hash; /* of the section under way, */
    pt_slice_entry *directory;
    size_t section; /* which has this place there */
    size_t table, row_bytes;
} part_writer;

static pontis_error *put(part_writer *writer, const void *data, size_t bytes, bool is_last) {
    writer->bytes += bytes;
    pontis_error *err = pt_buffer_append(&writer->unwritten, data, bytes);
    if (err || (!is_last && writer->unwritten.size < WRITE_BYTES)) return err;
    err = pt_output_write(writer->output, writer->unwritten.data, writer->unwritten.size);
    writer->unwritten.size = 0;
    return err;
}

/* Ends every section before that one. */
static void skip_to(part_writer *writer, size_t section) {
    for (; writer->section < section; writer->section++) {
        pt_slice_entry *entry = &writer->directory[writer->section];
        entry->offset = writer->bytes - entry->rows * writer->row_bytes;
        entry->checksum = XXH3_64bits_digest(writer->hash);
        XXH3_64bits_reset(writer->hash);
    }
}

static pontis_error *put_row(void *context, const pt_keyed_row *row) {
    part_writer *writer = context;
    skip_to(writer, writer->table * PT_SLICES + pt_slice_of(row->key));
    writer->directory[writer->section].rows++;
    XXH3_64bits_update(writer->hash, row, writer->row_bytes);
    return put(writer, row, writer->row_bytes, false);
}

pontis_error *pt_checkpoint_write_rows(const char *folder, const pt_checkpoint *checkpoint, size_t part,
                                       const pt_table_store_plan *plan, pt_row_source rows,
                                       pt_part_seal *out) {
    const size_t directory_bytes = pt_part_directory_bytes(plan);
    char *path = pt_path_join(folder, pt_checkpoint_part_file(checkpoint, part).text);
    part_writer writer = {.hash = XXH3_createState(), .directory = calloc(1, directory_bytes)};
    pontis_error *err =
        writer.directory && path && writer.hash ? pt_output_create(path, &writer.output) : pt_out_of_memory();
    if (!err) XXH3_64bits_reset(writer.hash);
    for (; !err && writer.table < plan->table_count; writer.table++) {
        writer.row_bytes = pt_table_store_row_bytes(plan, writer.table);
        err = rows.give(rows.context, plan, writer.table, (pt_row_sink){put_row, &writer});
        skip_to(&writer, (writer.table + 1) * PT_SLICES);
    }
    if (!err) err = put(&writer, writer.directory, directory_bytes, true);
    if (!err) err = pt_output_publish(writer.output);
    if (!err) *out = (pt_part_seal){writer.bytes, XXH3_64bits(writer.directory, directory_bytes)};
    pt_output_close(writer.output);
    pt_buffer_free(&writer.unwritten);
    XXH3_freeState(writer.hash);
    free(writer.directory);
    free(path);
    return err;
}

pontis_error *pt_checkpoint_write_part(const char *folder, const pt_checkpoint *checkpoint, size_t part,
                                       const pt_table_store *store, pt_part_seal *out) {
    return pt_checkpoint_write_rows(folder, checkpoint, part, &store->plan, pt_table_store_rows(store), out);
}
