#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/file.h"
#include "trainer/checkpoint/part.h"

typedef struct {
    pt_variables seam;
    pt_store_plan plan;
    pt_checkpoint checkpoint;
    pt_input *inputs[PT_SLICES];
    const char *files[PT_SLICES]; /* each is mapped when one of its slices is first checked */
} mapped_checkpoint;

static const pt_slice_entry *directory_of(const mapped_checkpoint *view, size_t part) {
    return (const pt_slice_entry *)(view->files[part] + view->checkpoint.parts[part].bytes -
                                    pt_part_directory_bytes(&view->plan));
}

static pontis_error *map_part(mapped_checkpoint *view, const char *path, size_t part) {
    const pt_part_seal seal = view->checkpoint.parts[part];
    const size_t directory_bytes = pt_part_directory_bytes(&view->plan);
    pontis_error *err = pt_input_open(path, &view->inputs[part]);
    if (err) return err;
    if (pt_input_size(view->inputs[part]) != seal.bytes || seal.bytes < directory_bytes ||
        seal.bytes % sizeof(uint64_t))
        return PT_ERROR(PT_EDATA, "%s is truncated or damaged: its size is not the index's", path);
    err = pt_input_map(view->inputs[part], (const void **)&view->files[part]);
    if (!err && XXH3_64bits(directory_of(view, part), directory_bytes) != seal.checksum)
        err = PT_ERROR(PT_EDATA, "%s is damaged: its directory fails its checksum", path);
    return err;
}

static const char *rows_of(const mapped_checkpoint *view, size_t table, size_t slice, uint64_t *count) {
    const size_t part = slice % view->checkpoint.part_count;
    const pt_slice_entry *entry = &directory_of(view, part)[table * PT_SLICES + slice];
    *count = entry->rows;
    return view->files[part] + entry->offset;
}

static pontis_error *check_slice(mapped_checkpoint *view, const char *folder, size_t table, size_t slice) {
    const size_t part = slice % view->checkpoint.part_count,
                 row_bytes = pt_store_row_bytes(&view->plan, table);
    char *path = pt_path_join(folder, pt_checkpoint_part_file(&view->checkpoint, part).text);
    if (!path) return pt_out_of_memory();
    pontis_error *err = view->files[part] ? NULL : map_part(view, path, part);
    if (!err) {
        const pt_slice_entry *entry = &directory_of(view, part)[table * PT_SLICES + slice];
        const uint64_t size = view->checkpoint.parts[part].bytes;
        if (entry->offset > size || entry->offset % sizeof(uint64_t) ||
            entry->rows > (size - entry->offset) / row_bytes ||
            XXH3_64bits(view->files[part] + entry->offset, entry->rows * row_bytes) != entry->checksum)
            err = PT_ERROR(PT_EDATA, "%s is damaged: the table %s fails its checksum", path,
                           view->plan.tables[table].name);
    }
    free(path);
    return err;
}

static void unmap(pt_variables *variables) {
    for (size_t part = 0; part < PT_SLICES; part++)
        pt_input_close(((mapped_checkpoint *)variables)->inputs[part]);
}

static pontis_error *copy_slice(const mapped_checkpoint *view, size_t table, size_t slice, pt_row_map *map) {
    uint64_t count = 0;
    const char *rows = rows_of(view, table, slice, &count);
    for (uint64_t i = 0; i < count; i++, rows += map->row_bytes) {
        bool is_new = false;
        pt_keyed_row *row = pt_row_map_get(map, ((const pt_keyed_row *)rows)->key, &is_new);
        if (!row) return pt_out_of_memory();
        memcpy(row, rows, map->row_bytes);
    }
    return NULL;
}

pontis_error *pt_checkpoint_load(const char *folder, const pt_checkpoint *checkpoint,
                                 const pt_store_plan *plan, size_t index, size_t count, pt_store **out) {
    mapped_checkpoint view = {.plan = *plan, .checkpoint = *checkpoint};
    pontis_error *err = pt_store_new(plan, out);
    for (size_t table = 0; !err && table < plan->table_count; table++)
        for (size_t slice = index; !err && slice < PT_SLICES; slice += count) {
            err = check_slice(&view, folder, table, slice);
            if (!err) err = copy_slice(&view, table, slice, &(*out)->rows[table]);
        }
    unmap(&view.seam);
    if (!err) return NULL;
    pt_store_free(*out);
    *out = NULL;
    return err;
}

static int compare_with_row(const void *key, const void *row) {
    const uint64_t a = *(const uint64_t *)key, b = ((const pt_keyed_row *)row)->key;
    return (a > b) - (a < b);
}

static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    const mapped_checkpoint *view = (const mapped_checkpoint *)variables;
    for (const pt_row_read *read = reads; read < reads + count; read++) {
        const pt_table_spec *table = &view->plan.tables[read->table];
        if (table->kind != PT_TABLE_LEARNED)
            return PT_ERROR(PT_EINVAL, "scoring must not read the table %s", table->name);
        for (size_t i = 0; i < read->count; i++) {
            uint64_t rows = 0;
            const char *slice = rows_of(view, read->table, pt_slice_of(read->keys[i]), &rows);
            const pt_keyed_row *row = bsearch(&read->keys[i], slice, rows,
                                              pt_store_row_bytes(&view->plan, read->table), compare_with_row);
            pt_row_read_answer(&view->plan, read, i, row);
        }
    }
    return NULL;
}

pontis_error *pt_checkpoint_variables_new(const char *folder, const pt_checkpoint *checkpoint,
                                          pt_weights *weights, const pt_optimizer *optimizer,
                                          pt_variables **out) {
    *out = NULL;
    mapped_checkpoint *view = malloc(sizeof *view);
    if (!view) return pt_out_of_memory();
    *view = (mapped_checkpoint){{weights, read_rows, .release = unmap},
                                pt_weights_store_plan(weights, optimizer),
                                .checkpoint = *checkpoint};
    pontis_error *err = NULL;
    for (size_t table = 0; table < view->plan.table_count; table++)
        for (size_t slice = 0; !err && view->plan.tables[table].kind == PT_TABLE_LEARNED && slice < PT_SLICES;
             slice++)
            err = check_slice(view, folder, table, slice);
    if (err)
        pt_variables_free(&view->seam);
    else
        *out = &view->seam;
    return err;
}
