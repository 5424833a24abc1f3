/* --numpy: a folder of arrays as PyG has them, read as a typed table of nodes and one of edges. A node's id
 * is its row. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/partition/importers/importers.h"
#include "tools/partition/sources/npy.h"
#include "tools/partition/sources/paste.h"
#include "tools/partition/tables/typed_table.h"

/* The splits are in the order of pt_split. Each is a list of nodes, or a mask, whose `kind` is 'b'. */
enum { EDGE_INDEX, EDGE_WEIGHT, NODE_X, NODE_Y, FIRST_SPLIT, ARRAYS = FIRST_SPLIT + 3 };
#define MAX_COLUMNS 4

typedef struct pt_numpy_import {
    const pt_partition_settings *settings;
    pt_builder *builder;
    pt_input_file folder;
    pt_npy arrays[ARRAYS];
    uint64_t node_count;
    uint8_t *splits; /* of each node, in a mapped temporary file */
    pt_buffer piece;
} numpy_import;

/* The first is required. */
static const struct {
    size_t array;
    const char *name;
} files[] = {
    {EDGE_INDEX, "edge_index.npy"},
    {EDGE_WEIGHT, "edge_weight.npy"},
    {NODE_X, "x.npy"},
    {NODE_Y, "y.npy"},
    {FIRST_SPLIT, "train_idx.npy"},
    {FIRST_SPLIT, "train_mask.npy"},
    {FIRST_SPLIT + 1, "valid_idx.npy"},
    {FIRST_SPLIT + 1, "valid_mask.npy"},
    {FIRST_SPLIT + 1, "val_idx.npy"},
    {FIRST_SPLIT + 1, "val_mask.npy"},
    {FIRST_SPLIT + 2, "test_idx.npy"},
    {FIRST_SPLIT + 2, "test_mask.npy"},
};

static pontis_error *check_shape(pt_npy *array, size_t role, const char *name) {
    const bool edges = role == EDGE_INDEX, split = role >= FIRST_SPLIT;
    if (edges && array->dimensions == 2 && array->rows == 2) pt_npy_transpose(array);
    if (strstr(name, "_mask")) {
        if (array->kind == 'f') return PT_ERROR(PT_EDATA, "it must hold booleans, and has floats");
        array->kind = 'b';
    }
    if ((edges && array->kind == 'b') || ((edges || split) && array->kind == 'f' && array->rows))
        return PT_ERROR(PT_EDATA, "it must hold the numbers of nodes, and has %s",
                        array->kind == 'b' ? "booleans" : "floats");
    if (edges && array->columns != 2) return PT_ERROR(PT_EDATA, "its shape must be (2, edges)");
    if ((split || role == EDGE_WEIGHT) && array->columns != 1)
        return PT_ERROR(PT_EDATA, "it must have one dimension%s",
                        array->kind == 'b' ? ": of several splits save one, such as mask[:, 0]" : "");
    if (!array->columns || array->columns > PT_MAX_COLUMN_WIDTH)
        return PT_ERROR(PT_EDATA, "a row cannot have %" PRIu64 " values", array->columns);
    return NULL;
}

static pontis_error *check_rows(const pt_npy *arrays, size_t role, const pt_npy **per_node) {
    const pt_npy *array = &arrays[role];
    const bool of_nodes = role == NODE_X || role == NODE_Y || (role >= FIRST_SPLIT && array->kind == 'b');
    if (of_nodes && !*per_node) *per_node = array;
    const pt_npy *peer = of_nodes ? *per_node : role == EDGE_WEIGHT ? &arrays[EDGE_INDEX] : array;
    if (array->rows == peer->rows) return NULL;
    return PT_ERROR(PT_EDATA, "it has %" PRIu64 " rows, and %s has %" PRIu64, array->rows, peer->path.text,
                    peer->rows);
}

/* Leaves `array` as it is if there is no such file. */
static pontis_error *open_file(const char *folder, size_t file, pt_npy *array, bool *found) {
    pt_npy opened;
    pontis_error *err = pt_npy_open(folder, files[file].name, !file, &opened);
    if (!err && opened.input && array->input)
        err = PT_ERROR(PT_EMISMATCH, "%s and %s are for the same split: remove one", array->path.text,
                       opened.path.text);
    *found = !err && opened.input;
    if (*found)
        *array = opened;
    else
        pt_npy_close(&opened);
    return err;
}

/* Opens the arrays and checks their shapes. *per_node becomes one with a row for each node, if any. */
static pontis_error *open_folder(numpy_import *job, const pt_npy **per_node) {
    const char *folder = job->settings->numpy;
    pt_npy *arrays = job->arrays;
    pt_buffer names = {0};
    pontis_error *err = NULL;
    if (pt_path_inspect(folder, &err) == PT_PATH_FILE)
        return PT_ERROR(
            PT_EDATA,
            "%s is a file, and --numpy takes the folder that has edge_index.npy; to make one of a "
            ".npz file, run unzip FILE.npz -d FOLDER",
            folder);
    for (size_t i = 0; !err && i < PT_COUNT(files); i++) {
        pt_npy *array = &arrays[files[i].array];
        bool found = false;
        err = open_file(folder, i, array, &found);
        if (!found) continue;
        err = check_shape(array, files[i].array, files[i].name);
        err =
            pt_error_prefix(err ? err : check_rows(arrays, files[i].array, per_node), "%s", array->path.text);
        if (!err) err = pt_buffer_printf(&names, "%s%s", i ? ", " : "", files[i].name);
    }
    if (!err) err = pt_builder_note(job->builder, "%s: %s", folder, (const char *)names.data);
    pt_buffer_free(&names);
    return err;
}

static pontis_error *no_such_node(const pt_npy *array, uint64_t position, uint64_t node, uint64_t count) {
    return PT_ERROR(PT_EDATA, "%s, position %" PRIu64 ": the node %" PRId64 " is not one of 0 to %" PRIu64,
                    array->path.text, position, (int64_t)node, count - 1);
}

typedef pontis_error *number_visitor(numpy_import *job, size_t array, uint64_t position, int64_t number);

static pontis_error *each_number(numpy_import *job, size_t a, number_visitor *visit) {
    const pt_npy *array = &job->arrays[a];
    pontis_error *err = NULL;
    for (uint64_t first = 0, rows = pt_npy_rows_at_once(array); !err && first < array->rows; first += rows) {
        err = pt_npy_read(array, first, PT_MIN(rows, array->rows - first), false, &job->piece);
        for (size_t i = 0; !err && i < job->piece.size / sizeof(int64_t); i++)
            err = visit(job, a, first + i, ((const int64_t *)job->piece.data)[i]);
    }
    return err;
}

/* Negative numbers are refused later, with their place. */
static pontis_error *count_node(numpy_import *job, size_t array, uint64_t position, int64_t node) {
    (void)array, (void)position;
    job->node_count = PT_MAX(job->node_count, (uint64_t)PT_MAX(node, 0) + 1);
    return NULL;
}

static pontis_error *count_nodes_by_indexes(numpy_import *job) {
    uint64_t mentions = 0;
    pontis_error *err = NULL;
    for (size_t a = EDGE_INDEX; !err && a < ARRAYS; a = PT_MAX(a + 1, FIRST_SPLIT)) {
        mentions += job->arrays[a].rows * job->arrays[a].columns;
        err = each_number(job, a, count_node);
    }
    if (!err && !pt_node_count_is_plausible(job->node_count, mentions))
        err = PT_ERROR(PT_EDATA,
                       "%s: node numbers go up to %" PRIu64 ", so they seem to be ids rather than rows: give "
                       "them as a table, with --edges",
                       job->settings->numpy, job->node_count - 1);
    return err;
}

static pontis_error *mark_split(numpy_import *job, size_t a, uint64_t position, int64_t number) {
    const pt_npy *list = &job->arrays[a], *lists = &job->arrays[FIRST_SPLIT - PT_TRAIN];
    const uint64_t node = list->kind == 'b' ? position : (uint64_t)number;
    if (list->kind == 'b' && number != 1)
        return number ? PT_ERROR(PT_EDATA, "%s, row %" PRIu64 ": a mask holds 0 and 1, and this is %" PRId64,
                                 list->path.text, position, number)
                      : NULL;
    if (node >= job->node_count) return no_such_node(list, position, node, job->node_count);
    if (job->splits[node] && &lists[job->splits[node]] != list)
        return PT_ERROR(PT_EDATA, "the node %" PRIu64 " is in both %s and %s", node,
                        lists[job->splits[node]].path.text, list->path.text);
    job->splits[node] = (uint8_t)(list - lists);
    return NULL;
}

static pontis_error *mark_splits(numpy_import *job) {
    const char *folder =
        job->settings->build.temp_dir ? job->settings->build.temp_dir : pt_temporary_folder();
    int fd = -1;
    pontis_error *err = pt_temporary_file_open(folder, &fd);
    if (err) return err;
    const int failure = posix_fallocate(fd, 0, (off_t)job->node_count);
    void *mapped =
        failure ? MAP_FAILED : mmap(NULL, job->node_count, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        err = PT_OS_ERROR(failure ? failure : errno, "make a temporary file in %s", folder);
    else
        job->splits = mapped;
    close(fd);
    for (size_t a = FIRST_SPLIT; !err && a < ARRAYS; a++) err = each_number(job, a, mark_split);
    return err;
}

typedef struct {
    pt_batches source;
    const numpy_import *job;
    pt_typed_heading headings[MAX_COLUMNS];
    uint64_t rows; /* so far */
} array_reader;

typedef struct {
    size_t count;
    pt_typed_column columns[MAX_COLUMNS];
    pt_buffer values[MAX_COLUMNS], other;
} array_batch;

static void release(pt_typed_batch *batch) {
    array_batch *arrays = batch->owner;
    for (size_t i = 0; arrays && i < MAX_COLUMNS; i++) pt_buffer_free(&arrays->values[i]);
    if (arrays) pt_buffer_free(&arrays->other);
    free(arrays);
}

/* Takes the next rows, and makes room for a number in each of their columns. */
static pontis_error *begin_batch(array_reader *self, uint64_t total, size_t most, pt_typed_batch *batch) {
    array_batch *arrays = batch->owner ? batch->owner : calloc(1, sizeof *arrays);
    if (!arrays) return pt_out_of_memory();
    *batch = (pt_typed_batch){
        .rows = PT_MIN(most, total - self->rows), .columns = arrays->columns, .owner = arrays};
    self->rows += batch->rows;
    arrays->count = 0;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < MAX_COLUMNS; i++)
        err = pt_buffer_reserve(&arrays->values[i], batch->rows, sizeof(int64_t));
    return err;
}

/* Gives where its values go. */
static void *add_column(array_batch *arrays, pt_value_type type, size_t item_bytes) {
    void *values = arrays->values[arrays->count].data;
    arrays->columns[arrays->count++] =
        (pt_typed_column){.type = type, .values = values, .item_bytes = item_bytes};
    return values;
}

static pontis_error *add_array(const pt_npy *array, bool floats, uint64_t first, pt_typed_batch *batch) {
    array_batch *arrays = batch->owner;
    if (!array->input) return NULL;
    pontis_error *err = pt_npy_read(array, first, batch->rows, floats, &arrays->values[arrays->count]);
    add_column(arrays, floats ? PT_VALUE_FLOAT : PT_VALUE_INT64,
               array->columns * (floats ? sizeof(float) : sizeof(int64_t)));
    return err;
}

static pontis_error *next_nodes(pt_batches *source, const bool *wanted, pt_typed_batch *batch) {
    (void)wanted;
    array_reader *self = (array_reader *)source;
    const pt_npy *x = &self->job->arrays[NODE_X], *y = &self->job->arrays[NODE_Y];
    const uint64_t first = self->rows;
    pontis_error *err = begin_batch(self, self->job->node_count,
                                    PT_MIN(pt_npy_rows_at_once(x), pt_npy_rows_at_once(y)), batch);
    array_batch *arrays = batch->owner;
    if (err || (err = pt_buffer_reserve(&arrays->other, batch->rows + 1, sizeof(int64_t)))) return err;
    uint64_t *ids = add_column(arrays, PT_VALUE_UINT64, sizeof *ids);
    char *splits = add_column(arrays, PT_VALUE_TEXT, 1), *at = splits;
    int64_t *offsets = arrays->other.data;
    arrays->columns[1].offsets = offsets;
    offsets[0] = 0;
    for (size_t i = 0; i < batch->rows; i++) {
        ids[i] = first + i;
        if (self->job->splits[ids[i]]) at = stpcpy(at, pt_split_names[self->job->splits[ids[i]]]);
        offsets[i + 1] = at - splits;
    }
    err = add_array(x, true, first, batch);
    return err ? err : add_array(y, y->kind == 'f', first, batch);
}

static pontis_error *next_edges(pt_batches *source, const bool *wanted, pt_typed_batch *batch) {
    (void)wanted;
    array_reader *self = (array_reader *)source;
    const numpy_import *job = self->job;
    const pt_npy *index = &job->arrays[EDGE_INDEX];
    const uint64_t first = self->rows;
    pontis_error *err = begin_batch(self, index->rows, pt_npy_rows_at_once(index), batch);
    array_batch *arrays = batch->owner;
    if (err || (err = pt_npy_read(index, first, batch->rows, false, &arrays->other))) return err;
    uint64_t *ends[2];
    for (size_t end = 0; end < 2; end++)
        ends[end != pt_flips_edges(job->settings)] = add_column(arrays, PT_VALUE_INT64, sizeof(int64_t));
    for (size_t i = 0; i < 2 * batch->rows; i++) {
        const uint64_t node = ends[i % 2][i / 2] = ((const uint64_t *)arrays->other.data)[i];
        if (node >= job->node_count && !job->settings->build.skip_bad_rows)
            return no_such_node(index, first + i / 2, node, job->node_count);
    }
    return add_array(&job->arrays[EDGE_WEIGHT], true, first, batch);
}

static pontis_error *open_table(const numpy_import *job, pt_entity entity, pt_batches **out) {
    const pt_npy *arrays = job->arrays;
    const char *const names[PT_ENTITIES][MAX_COLUMNS] = {
        {"id", "split", arrays[NODE_X].input ? "x" : NULL, arrays[NODE_Y].input ? PT_LABEL_COLUMN : NULL},
        {"src", "dst", arrays[EDGE_WEIGHT].input ? "weight" : NULL}};
    array_reader *self = calloc(1, sizeof *self);
    if (!(*out = (pt_batches *)self)) return pt_out_of_memory();
    self->source = (pt_batches){.schema.headings = self->headings,
                                .next = entity == PT_NODES ? next_nodes : next_edges,
                                .release = release};
    self->job = job;
    for (size_t c = 0; c < MAX_COLUMNS; c++)
        if (names[entity][c]) self->headings[self->source.schema.count++].name = names[entity][c];
    return NULL;
}

static pontis_error *open_nodes(const void *job, pt_batches **out) {
    return open_table(job, PT_NODES, out);
}

static pontis_error *open_edges(const void *job, pt_batches **out) {
    return open_table(job, PT_EDGES, out);
}

pontis_error *pt_add_numpy_tables(pt_table_set *set, numpy_import **out) {
    const char *folder = set->settings->numpy;
    numpy_import *job = *out = pt_arena_alloc(&set->memory, 1, sizeof *job);
    if (!job) return pt_out_of_memory();
    *job = (numpy_import){.settings = set->settings, .builder = set->builder, .folder.name = folder};
    const pt_npy *per_node = NULL;
    pontis_error *err = open_folder(job, &per_node);
    if (per_node) job->node_count = per_node->rows;
    if (!err && !per_node) err = count_nodes_by_indexes(job);
    if (!err && !job->node_count) err = PT_ERROR(PT_EDATA, "%s has no nodes", folder);
    if (!err && pt_flips_edges(job->settings)) err = pt_builder_note(job->builder, PT_FLIPPED_NOTE, folder);
    if (!err) err = mark_splits(job);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        pt_table *table = NULL;
        if ((err = pt_table_set_new_table(set, (pt_table_plan){.entity = entity}, &table))) break;
        table->file = &job->folder;
        table->batches = job;
        err = pt_name_typed_table(table, entity == PT_NODES ? open_nodes : open_edges);
        if (!err) err = pt_table_list_add(&set->tables[entity], table);
    }
    return err;
}

void pt_close_numpy(numpy_import *job) {
    if (!job) return;
    for (size_t a = 0; a < ARRAYS; a++) pt_npy_close(&job->arrays[a]);
    if (job->splits) munmap(job->splits, job->node_count);
    pt_buffer_free(&job->piece);
}
