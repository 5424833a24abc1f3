#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "common/file.h"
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

typedef struct {
    pt_output *output;
    pt_buffer unwritten;
    uint64_t bytes;
    XXH3_state_t *hash;
} part_writer;

static int by_slice_and_key(const void *left, const void *right) {
    const placed_row *a = left, *b = right;
    if (a->slice != b->slice) return a->slice < b->slice ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static pontis_error *put(part_writer *writer, const void *data, size_t bytes, bool is_last) {
    writer->bytes += bytes;
    pontis_error *err = pt_buffer_append(&writer->unwritten, data, bytes);
    if (err || (!is_last && writer->unwritten.size < WRITE_BYTES)) return err;
    err = pt_output_write(writer->output, writer->unwritten.data, writer->unwritten.size);
    writer->unwritten.size = 0;
    return err;
}

static pontis_error *write_table(part_writer *writer, const pt_row_map *map, pt_slice_entry *entries) {
    placed_row *rows = malloc((map->count + 1) * sizeof *rows);
    if (!rows) return pt_out_of_memory();
    for (size_t i = 0; i < map->count; i++) {
        const pt_keyed_row *row = pt_row_map_at(map, i);
        rows[i] = (placed_row){pt_slice_of(row->key), row->key, row};
    }
    qsort(rows, map->count, sizeof *rows, by_slice_and_key);
    pontis_error *err = NULL;
    for (size_t slice = 0, i = 0; slice < PT_SLICES; slice++) {
        entries[slice].offset = writer->bytes;
        XXH3_64bits_reset(writer->hash);
        for (; !err && i < map->count && rows[i].slice == slice; i++, entries[slice].rows++) {
            XXH3_64bits_update(writer->hash, rows[i].row, map->row_bytes);
            err = put(writer, rows[i].row, map->row_bytes, false);
        }
        entries[slice].checksum = XXH3_64bits_digest(writer->hash);
    }
    free(rows);
    return err;
}

pontis_error *pt_checkpoint_write_part(const char *folder, const pt_checkpoint *checkpoint, size_t part,
                                       const pt_store *store, pt_part_seal *out) {
    const size_t directory_bytes = pt_part_directory_bytes(&store->plan);
    pt_slice_entry *directory = calloc(1, directory_bytes);
    char *path = pt_path_join(folder, pt_checkpoint_part_file(checkpoint, part).text);
    part_writer writer = {.hash = XXH3_createState()};
    pontis_error *err =
        directory && path && writer.hash ? pt_output_create(path, &writer.output) : pt_out_of_memory();
    for (size_t t = 0; !err && t < store->plan.table_count; t++)
        err = write_table(&writer, &store->rows[t], directory + t * PT_SLICES);
    if (!err) err = put(&writer, directory, directory_bytes, true);
    if (!err) err = pt_output_publish(writer.output);
    if (!err) *out = (pt_part_seal){writer.bytes, XXH3_64bits(directory, directory_bytes)};
    pt_output_close(writer.output);
    pt_buffer_free(&writer.unwritten);
    XXH3_freeState(writer.hash);
    free(path);
    free(directory);
    return err;
}
