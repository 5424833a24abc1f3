#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/stop.h"
#include "common/io/file.h"
#include "trainer/checkpoint/part.h"

struct pt_mapped_checkpoint {
    pt_variables seam;
    pt_table_store_plan plan;
    pt_checkpoint checkpoint;
    pt_input *inputs[PT_SLICES];
    const char *files[PT_SLICES]; /* each is mapped when one of its slices is first checked */
};

static const pt_slice_entry *directory_of(const pt_mapped_checkpoint *view, size_t part) {
    return (const pt_slice_entry *)(view->files[part] + view->checkpoint.parts[part].bytes -
                                    pt_part_directory_bytes(&view->plan));
}

static pontis_error *map_part(pt_mapped_checkpoint *view, const char *path, size_t part) {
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

const char *pt_mapped_slice(const pt_mapped_checkpoint *view, size_t table, size_t slice, uint64_t *count) {
    const size_t part = slice % view->checkpoint.part_count;
    const pt_slice_entry *entry = &directory_of(view, part)[table * PT_SLICES + slice];
    *count = entry->rows;
    return view->files[part] + entry->offset;
}

static pontis_error *check_slice(pt_mapped_checkpoint *view, const char *folder, size_t table, size_t slice) {
    const size_t part = slice % view->checkpoint.part_count,
                 row_bytes = pt_table_store_row_bytes(&view->plan, table);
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
        pt_input_close(((pt_mapped_checkpoint *)variables)->inputs[part]);
}

static pontis_error *put_in_map(void *context, const pt_keyed_row *row) {
    pt_row_map *map = context;
    bool is_new = false;
    pt_keyed_row *copy = pt_row_map_get(map, row->key, &is_new);
    if (!copy) return pt_out_of_memory();
    memcpy(copy, row, map->row_bytes);
    return NULL;
}

pontis_error *pt_table_store_from_rows(const pt_table_store_plan *plan, pt_row_source rows,
                                       pt_table_store **out) {
    pontis_error *err = pt_table_store_new(plan, out);
    for (size_t table = 0; !err && table < plan->table_count; table++)
        err = rows.give(rows.context, plan, table, (pt_row_sink){put_in_map, &(*out)->rows[table]});
    if (!err) return NULL;
    pt_table_store_free(*out);
    *out = NULL;
    return err;
}

/* Every `step`th slice from the first. */
typedef struct {
    pt_mapped_checkpoint *view;
    const char *folder;
    size_t first, step;
} some_slices;

static pontis_error *give_slices(const void *context, const pt_table_store_plan *plan, size_t table,
                                 pt_row_sink sink) {
    const some_slices *some = context;
    const size_t row_bytes = pt_table_store_row_bytes(plan, table);
    pontis_error *err = NULL;
    for (size_t slice = some->first; !err && slice < PT_SLICES; slice += some->step) {
        uint64_t count = 0;
        err = pt_check_stop();
        if (!err) err = check_slice(some->view, some->folder, table, slice);
        const char *rows = err ? NULL : pt_mapped_slice(some->view, table, slice, &count);
        for (uint64_t i = 0; !err && i < count; i++)
            err = sink.put(sink.context, (const pt_keyed_row *)(rows + i * row_bytes));
    }
    return err;
}

pontis_error *pt_checkpoint_load(const char *folder, const pt_checkpoint *checkpoint,
                                 const pt_table_store_plan *plan, size_t index, size_t count,
                                 pt_table_store **out) {
    pt_mapped_checkpoint view = {.plan = *plan, .checkpoint = *checkpoint};
    pontis_error *err = pt_table_store_from_rows(
        plan, (pt_row_source){give_slices, &(some_slices){&view, folder, index, count}}, out);
    unmap(&view.seam);
    return err;
}

static int compare_with_row(const void *key, const void *row) {
    const uint64_t a = *(const uint64_t *)key, b = ((const pt_keyed_row *)row)->key;
    return (a > b) - (a < b);
}

const pt_keyed_row *pt_mapped_find(const pt_mapped_checkpoint *view, size_t table, uint64_t key) {
    uint64_t count = 0;
    const char *rows = pt_mapped_slice(view, table, pt_slice_of(key), &count);
    return bsearch(&key, rows, count, pt_table_store_row_bytes(&view->plan, table), compare_with_row);
}

static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    const pt_mapped_checkpoint *view = (const pt_mapped_checkpoint *)variables;
    for (const pt_row_read *read = reads; read < reads + count; read++) {
        const pt_table_spec *table = &view->plan.tables[read->table];
        if (table->kind != PT_TABLE_LEARNED)
            return PT_ERROR(PT_EINVAL, "scoring must not read the table %s", table->name);
        for (size_t i = 0; i < read->count; i++)
            pt_row_read_answer(&view->plan, read, i, pt_mapped_find(view, read->table, read->keys[i]));
    }
    return NULL;
}

pontis_error *pt_checkpoint_map(const char *folder, const pt_checkpoint *checkpoint,
                                const pt_table_store_plan *plan, pt_mapped_checkpoint **out) {
    *out = NULL;
    pt_mapped_checkpoint *view = malloc(sizeof *view);
    if (!view) return pt_out_of_memory();
    *view = (pt_mapped_checkpoint){{.read = read_rows, .release = unmap}, *plan, .checkpoint = *checkpoint};
    pontis_error *err = NULL;
    for (size_t table = 0; table < plan->table_count; table++)
        for (size_t slice = 0; !err && plan->tables[table].kind == PT_TABLE_LEARNED && slice < PT_SLICES;
             slice++)
            err = check_slice(view, folder, table, slice);
    if (err)
        pt_mapped_close(view);
    else
        *out = view;
    return err;
}

void pt_mapped_close(pt_mapped_checkpoint *view) {
    if (view) pt_variables_free(&view->seam);
}

pontis_error *pt_checkpoint_variables_new(const char *folder, const pt_checkpoint *checkpoint,
                                          pt_weights *weights, const pt_optimizer *optimizer,
                                          pt_variables **out) {
    const pt_table_store_plan plan = pt_weights_store_plan(weights, optimizer);
    pt_mapped_checkpoint *view = NULL;
    pontis_error *err = pt_checkpoint_map(folder, checkpoint, &plan, &view);
    if (view) view->seam.weights = weights;
    *out = (pt_variables *)view;
    return err;
}
