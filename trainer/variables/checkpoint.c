/* A part's file is its sections and then their directory. There is a section for each table and slice, and it
 * has rows in key order. The index has the directory's checksum, and the directory has each section's. */
#include "trainer/variables/checkpoint.h"

#include <xxhash.h>

#include "common/base/stop.h"
#include "common/io/file.h"
#include "sampler/index.h"

#define WRITE_BYTES ((size_t)1 << 20)
#define BYTES_UNDER_LOCK ((size_t)1 << 20)

typedef struct {
    uint64_t offset, rows, checksum;
} directory_entry;

static size_t directory_size(const pt_table_store_plan *plan) {
    return plan->table_count * PT_SLICES * sizeof(directory_entry);
}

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
    uint64_t key, index;
} sort_item;

/* An item starts with its key, so it compares as one. */
static void sort_by_slice_and_key(const pt_row_snapshot *rows, sort_item *items) {
    size_t ends[PT_SLICES + 1] = {0};
    const size_t count = pt_row_snapshot_count(rows);
    for (size_t i = 0; i < count; i++) ends[pt_slice_of(pt_row_snapshot_key(rows, i)) + 1]++;
    for (size_t slice = 1; slice < PT_SLICES; slice++) ends[slice] += ends[slice - 1];
    for (size_t i = 0; i < count; i++) {
        const uint64_t key = pt_row_snapshot_key(rows, i);
        items[ends[pt_slice_of(key)]++] = (sort_item){key, i};
    }
    for (size_t slice = 0, start = 0; slice < PT_SLICES; start = ends[slice++])
        qsort(items + start, ends[slice] - start, sizeof *items, pt_compare_handles);
}

pontis_error *pt_row_snapshot_give(pt_row_snapshot *rows, size_t row_bytes, pthread_rwlock_t *lock,
                                   pt_row_sink sink) {
    const size_t count = pt_row_snapshot_count(rows), at_once = pt_ceil_div(BYTES_UNDER_LOCK, row_bytes);
    sort_item *items = malloc((count + 1) * sizeof *items);
    char *copies = malloc(at_once * row_bytes);
    pontis_error *err = items && copies ? NULL : pt_out_of_memory();
    if (!err) sort_by_slice_and_key(rows, items);
    for (size_t first = 0; !err && first < count; first += at_once) {
        const size_t taken = PT_MIN(at_once, count - first);
        if (lock) pthread_rwlock_wrlock(lock); /* steady pushes would starve a reader */
        for (size_t i = 0; i < taken; i++) {
            memcpy(copies + i * row_bytes, pt_row_snapshot_at(rows, items[first + i].index), row_bytes);
            pt_row_snapshot_release(rows, items[first + i].index);
        }
        if (lock) pthread_rwlock_unlock(lock);
        for (size_t i = 0; !err && i < taken; i++)
            err = sink.put(sink.context, (const pt_keyed_row *)(copies + i * row_bytes));
    }
    free(items);
    free(copies);
    return err;
}

static pontis_error *give_in_order(const void *store, const pt_table_store_plan *plan, size_t table,
                                   pt_row_sink sink) {
    (void)plan;
    const pt_row_map *map = &((const pt_table_store *)store)->rows[table];
    pt_row_snapshot *rows = NULL;
    pontis_error *err = pt_row_snapshot_new(map, &rows);
    if (!err) err = pt_row_snapshot_give(rows, map->row_bytes, NULL, sink);
    pt_row_snapshot_free(rows);
    return err;
}

pt_row_source pt_table_store_rows(const pt_table_store *store) {
    return (pt_row_source){.give = give_in_order, .context = store};
}

typedef struct {
    pt_output *output;
    pt_buffer unwritten;
    uint64_t bytes;
    directory_entry *directory;
    size_t section;     /* the one being written */
    XXH3_state_t *hash; /* of that section */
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

static void end_sections_before(part_writer *writer, size_t section) {
    for (; writer->section < section; writer->section++) {
        directory_entry *entry = &writer->directory[writer->section];
        entry->offset = writer->bytes - entry->rows * writer->row_bytes;
        entry->checksum = XXH3_64bits_digest(writer->hash);
        XXH3_64bits_reset(writer->hash);
    }
}

static pontis_error *put_row(void *context, const pt_keyed_row *row) {
    part_writer *writer = context;
    end_sections_before(writer, writer->table * PT_SLICES + pt_slice_of(row->key));
    writer->directory[writer->section].rows++;
    XXH3_64bits_update(writer->hash, row, writer->row_bytes);
    return put(writer, row, writer->row_bytes, false);
}

pontis_error *pt_checkpoint_write_rows(const char *folder, const pt_checkpoint *checkpoint, size_t part,
                                       const pt_table_store_plan *plan, pt_row_source rows,
                                       pt_part_digest *out) {
    const size_t directory_bytes = directory_size(plan);
    const pt_path path = pt_path_join(folder, pt_checkpoint_part_file(checkpoint, part).text);
    part_writer writer = {.hash = XXH3_createState(), .directory = calloc(1, directory_bytes)};
    pontis_error *err =
        writer.directory && writer.hash ? pt_output_create(path.text, &writer.output) : pt_out_of_memory();
    if (!err) XXH3_64bits_reset(writer.hash);
    for (; !err && writer.table < plan->table_count; writer.table++) {
        writer.row_bytes = pt_table_store_row_bytes(plan, writer.table);
        err = rows.give(rows.context, plan, writer.table, (pt_row_sink){.put = put_row, .context = &writer});
        end_sections_before(&writer, (writer.table + 1) * PT_SLICES);
    }
    if (!err) err = put(&writer, writer.directory, directory_bytes, true);
    if (!err) err = pt_output_publish(writer.output);
    if (!err)
        *out = (pt_part_digest){.bytes = writer.bytes,
                                .checksum = XXH3_64bits(writer.directory, directory_bytes)};
    pt_output_close(writer.output);
    pt_buffer_free(&writer.unwritten);
    XXH3_freeState(writer.hash);
    free(writer.directory);
    return err;
}

struct pt_mapped_checkpoint {
    pt_variables base;
    pt_table_store_plan plan;
    pt_checkpoint checkpoint;
    pt_input *inputs[PT_SLICES];
    const char *files[PT_SLICES]; /* each is mapped when one of its slices is first checked */
};

static const directory_entry *directory_of(const pt_mapped_checkpoint *view, size_t part) {
    return (const directory_entry *)(view->files[part] + view->checkpoint.parts[part].bytes -
                                     directory_size(&view->plan));
}

static pontis_error *map_part(pt_mapped_checkpoint *view, const char *path, size_t part) {
    const pt_part_digest seal = view->checkpoint.parts[part];
    const size_t directory_bytes = directory_size(&view->plan);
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
    const directory_entry *entry = &directory_of(view, part)[table * PT_SLICES + slice];
    *count = entry->rows;
    return view->files[part] + entry->offset;
}

static pontis_error *check_slice(pt_mapped_checkpoint *view, const char *folder, size_t table, size_t slice) {
    const size_t part = slice % view->checkpoint.part_count,
                 row_bytes = pt_table_store_row_bytes(&view->plan, table);
    const pt_path path = pt_path_join(folder, pt_checkpoint_part_file(&view->checkpoint, part).text);
    pontis_error *err = view->files[part] ? NULL : map_part(view, path.text, part);
    if (!err) {
        const directory_entry *entry = &directory_of(view, part)[table * PT_SLICES + slice];
        const uint64_t size = view->checkpoint.parts[part].bytes;
        if (entry->offset > size || entry->offset % sizeof(uint64_t) ||
            entry->rows > (size - entry->offset) / row_bytes ||
            XXH3_64bits(view->files[part] + entry->offset, entry->rows * row_bytes) != entry->checksum)
            err = PT_ERROR(PT_EDATA, "%s is damaged: the table %s fails its checksum", path.text,
                           view->plan.tables[table].name);
    }
    return err;
}

static void unmap(pt_variables *variables) {
    for (size_t part = 0; part < PT_SLICES; part++)
        pt_input_close(((pt_mapped_checkpoint *)variables)->inputs[part]);
}

static pontis_error *put_in_map(void *map, const pt_keyed_row *row) {
    return pt_row_map_put(map, row);
}

pontis_error *pt_table_store_from_rows(const pt_table_store_plan *plan, pt_row_source rows,
                                       pt_table_store **out) {
    pontis_error *err = pt_table_store_new(plan, out);
    for (size_t table = 0; !err && table < plan->table_count; table++)
        err = rows.give(rows.context, plan, table,
                        (pt_row_sink){.put = put_in_map, .context = &(*out)->rows[table]});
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
} slice_range;

static pontis_error *give_slices(const void *context, const pt_table_store_plan *plan, size_t table,
                                 pt_row_sink sink) {
    const slice_range *range = context;
    const size_t row_bytes = pt_table_store_row_bytes(plan, table);
    pontis_error *err = NULL;
    for (size_t slice = range->first; !err && slice < PT_SLICES; slice += range->step) {
        uint64_t count = 0;
        err = pt_check_stop();
        if (!err) err = check_slice(range->view, range->folder, table, slice);
        const char *rows = err ? NULL : pt_mapped_slice(range->view, table, slice, &count);
        for (uint64_t i = 0; !err && i < count; i++)
            err = sink.put(sink.context, (const pt_keyed_row *)(rows + i * row_bytes));
    }
    return err;
}

static pontis_error *load_tables(slice_range range, const pt_checkpoint *checkpoint, pt_table_store_plan plan,
                                 size_t table_count, pt_table_store **out) {
    pt_mapped_checkpoint view = {.plan = plan, .checkpoint = *checkpoint};
    range.view = &view;
    plan.table_count = table_count;
    pontis_error *err =
        pt_table_store_from_rows(&plan, (pt_row_source){.give = give_slices, .context = &range}, out);
    unmap(&view.base);
    return err;
}

pontis_error *pt_checkpoint_load(const char *folder, const pt_checkpoint *checkpoint,
                                 const pt_table_store_plan *plan, size_t index, size_t count,
                                 pt_table_store **out) {
    return load_tables((slice_range){.folder = folder, .first = index, .step = count}, checkpoint, *plan,
                       plan->table_count, out);
}

pontis_error *pt_checkpoint_load_dense(const char *folder, const pt_checkpoint *checkpoint,
                                       const pt_table_store_plan *plan, pt_table_store **out) {
    return load_tables((slice_range){.folder = folder, .step = 1}, checkpoint, *plan, PT_DENSE_TABLE + 1,
                       out);
}

/* A row starts with its key, so it compares as one. */
const pt_keyed_row *pt_mapped_find(const pt_mapped_checkpoint *view, size_t table, uint64_t key) {
    uint64_t count = 0;
    const char *rows = pt_mapped_slice(view, table, pt_slice_of(key), &count);
    return bsearch(&key, rows, count, pt_table_store_row_bytes(&view->plan, table), pt_compare_handles);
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
    *view = (pt_mapped_checkpoint){
        .base = {.read = read_rows, .release = unmap}, .plan = *plan, .checkpoint = *checkpoint};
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
    if (view) pt_variables_free(&view->base);
}

pontis_error *pt_checkpoint_variables_new(const char *folder, const pt_checkpoint *checkpoint,
                                          pt_weights *weights, const pt_optimizer *optimizer,
                                          pt_variables **out) {
    const pt_table_store_plan plan = pt_weights_store_plan(weights, optimizer);
    pt_mapped_checkpoint *view = NULL;
    pontis_error *err = pt_checkpoint_map(folder, checkpoint, &plan, &view);
    if (view) view->base.weights = weights;
    *out = (pt_variables *)view;
    return err;
}
