/* --numpy: a folder of arrays as PyG has them. A node's id is its row. Arrays go to the builder without
 * becoming a table; only labels are written as cells, so that they mean the same as in one. */
#include <math.h>

#include "common/cli/program.h"
#include "common/sort/sorter.h"
#include "tools/partition/importers/importers.h"
#include "tools/partition/schema/cell.h"
#include "tools/partition/schema/inference.h"
#include "tools/partition/sources/npy.h"
#include "tools/partition/sources/paste.h"

#define NODE_RANGES 256

/* The splits are in the order of pt_split. Each is a list of nodes, or a mask, whose `kind` is 'b'. */
enum { EDGE_INDEX, EDGE_WEIGHT, NODE_X, NODE_Y, FIRST_SPLIT, ARRAYS = FIRST_SPLIT + 3 };

typedef struct {
    pt_buffer rows[NODE_Y + 1], text, scratch, packed;
    pt_table_stats stats;
    uint64_t nodes_needed;
    char padding[PT_CACHE_LINE];
} numpy_lane;

typedef struct {
    const pt_partition_settings *settings;
    pt_builder *builder;
    pt_npy arrays[ARRAYS];
    uint64_t node_count, range_size;
    pt_inferred inferred;
    pt_origin y_origin, edge_origin;
    pt_sorter *splits; /* by node and split, with a bucket for each range of nodes */
    size_t scanned;    /* the array of indexes that is being read */
    numpy_lane *lanes;
    pt_progress progress;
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

static size_t piece_rows(const pt_npy *array, size_t piece, uint64_t *first) {
    *first = piece * pt_npy_rows_at_once(array);
    return PT_MIN(array->rows - *first, pt_npy_rows_at_once(array));
}

static pontis_error *for_each_piece(numpy_import *job, size_t array,
                                    pontis_error *(*step)(void *context, size_t piece, size_t lane)) {
    job->scanned = array;
    return pt_try_each(pt_builder_pool(job->builder),
                       pt_ceil_div(job->arrays[array].rows, pt_npy_rows_at_once(&job->arrays[array])), step,
                       job);
}

static pontis_error *no_such_node(const pt_npy *array, uint64_t position, uint64_t node, uint64_t count) {
    return PT_ERROR(PT_EDATA, "%s, position %" PRIu64 ": the node %" PRId64 " is not one of 0 to %" PRIu64,
                    array->path.text, position, (int64_t)node, count - 1);
}

/* Negative numbers are refused later, with their place. */
static pontis_error *find_last_node(void *context, size_t piece, size_t lane) {
    numpy_import *job = context;
    numpy_lane *local = &job->lanes[lane];
    uint64_t first = 0;
    const size_t count = piece_rows(&job->arrays[job->scanned], piece, &first);
    pontis_error *err = pt_npy_read(&job->arrays[job->scanned], first, count, PT_AS_INT64, &local->scratch);
    const int64_t *nodes = local->scratch.data;
    for (size_t i = 0; !err && i < local->scratch.size / sizeof *nodes; i++)
        local->nodes_needed = PT_MAX(local->nodes_needed, (uint64_t)PT_MAX(nodes[i], 0) + 1);
    return err;
}

static pontis_error *count_nodes_by_indexes(numpy_import *job, size_t lanes) {
    uint64_t mentions = 0;
    pontis_error *err = NULL;
    for (size_t a = EDGE_INDEX; !err && a < ARRAYS; a = PT_MAX(a + 1, FIRST_SPLIT)) {
        mentions += job->arrays[a].rows * job->arrays[a].columns;
        err = for_each_piece(job, a, find_last_node);
    }
    for (size_t i = 0; i < lanes; i++) job->node_count = PT_MAX(job->node_count, job->lanes[i].nodes_needed);
    if (!err && !pt_node_count_is_plausible(job->node_count, mentions))
        err = PT_ERROR(PT_EDATA,
                       "%s: node numbers go up to %" PRIu64 ", so they seem to be ids rather than rows: give "
                       "them as a table, with --edges",
                       job->settings->numpy, job->node_count - 1);
    return err;
}

static pontis_error *read_y(const numpy_import *job, numpy_lane *local, uint64_t first, size_t count) {
    const pt_npy *y = &job->arrays[NODE_Y];
    return pt_npy_read(y, first, count, y->kind == 'f' ? PT_AS_FLOAT32 : PT_AS_INT64, &local->rows[NODE_Y]);
}

static size_t write_label(const pt_npy *y, const pt_buffer *values, size_t i, char *text) {
    static const int64_t exact_in_float = 1 << 24;
    if (y->kind == 'f') {
        const float value = ((const float *)values->data)[i] + 0.0F;
        if (isfinite(value)) return pt_write_float(value, text);
        return (size_t)(stpcpy(text, isnan(value) ? "nan" : "inf") - text);
    }
    const int64_t value = ((const int64_t *)values->data)[i];
    if (value > -exact_in_float && value < exact_in_float) return pt_write_float((float)value, text);
    return (size_t)snprintf(text, sizeof(pt_short_text), "%" PRId64, value);
}

/* A row of y as a table would have it, so that labels mean the same in both. */
static pontis_error *label_cell(const numpy_import *job, numpy_lane *local, size_t row,
                                pt_string_view *cell) {
    const pt_npy *y = &job->arrays[NODE_Y];
    pontis_error *err = pt_buffer_reserve(&local->text, y->columns, sizeof(pt_short_text));
    if (err) return err;
    char *text = local->text.data;
    size_t length = 0;
    for (size_t i = row * y->columns; i < (row + 1) * y->columns; i++) {
        length += write_label(y, &local->rows[NODE_Y], i, text + length);
        text[length++] = ' ';
    }
    *cell = (pt_string_view){text, length - 1};
    return NULL;
}

static pontis_error *in_row(pontis_error *err, const pt_npy *array, uint64_t row) {
    return err ? pt_error_prefix(err, "%s, row %" PRIu64, array->path.text, row) : NULL;
}

static pontis_error *add_label_stats(void *context, size_t piece, size_t lane) {
    numpy_import *job = context;
    numpy_lane *local = &job->lanes[lane];
    uint64_t first = 0;
    uint32_t type = 0;
    const size_t count = piece_rows(&job->arrays[NODE_Y], piece, &first);
    pontis_error *err = read_y(job, local, first, count);
    if (!err)
        err = pt_table_stats_add_type(&local->stats, pt_string_view_of(pt_entity_names[PT_NODES]), &type);
    for (size_t i = 0; !err && i < count; i++) {
        pt_string_view cell;
        err = label_cell(job, local, i, &cell);
        if (!err) err = pt_table_stats_add_cell(&local->stats, type, 0, cell, job->y_origin + first + i);
        err = in_row(err, &job->arrays[NODE_Y], first + i);
    }
    return err;
}

static pontis_error *infer_label(numpy_import *job, size_t lanes, pt_schema *schema) {
    const pt_npy *y = &job->arrays[NODE_Y];
    const pt_feature label = {.name = PT_LABEL_COLUMN,
                              .kind = PT_INFER_KIND,
                              .is_label = true,
                              .label_kind = job->settings->label_kind};
    pt_table_stats stats = {.builder = job->builder,
                            .settings = job->settings,
                            .entity = PT_NODES,
                            .features = &label,
                            .feature_count = y->input != NULL};
    for (size_t i = 0; i < lanes; i++) job->lanes[i].stats = stats;
    uint32_t type = 0;
    pontis_error *err = pt_table_stats_add_type(&stats, pt_string_view_of(pt_entity_names[PT_NODES]), &type);
    if (!err && y->input)
        err = pt_builder_add_source(job->builder, (pt_source){.path = y->path.text, .unit = "row"},
                                    &job->y_origin);
    if (!err) err = for_each_piece(job, NODE_Y, add_label_stats);
    for (size_t i = 0; !err && i < lanes; i++) err = pt_table_stats_merge(&stats, &job->lanes[i].stats);
    if (!err) err = pt_infer_schema(&stats, schema, &job->inferred);
    pt_table_stats_free(&stats);
    return err;
}

static pontis_error *begin_graph(numpy_import *job, size_t lanes) {
    pt_type edge_type = {.name = pt_entity_names[PT_EDGES]};
    pt_schema schema = {.weighted[PT_EDGES] = job->arrays[EDGE_WEIGHT].input != NULL,
                        .type_count[PT_EDGES] = 1,
                        .types[PT_EDGES] = &edge_type};
    const pt_source edges = {.path = job->arrays[EDGE_INDEX].path.text, .unit = "position"};
    pontis_error *err = pt_builder_add_source(job->builder, edges, &job->edge_origin);
    if (!err) err = infer_label(job, lanes, &schema);
    if (err) return err;
    pt_column columns[2] = {0};
    if (schema.column_count) columns[0] = schema.columns[0];
    if (job->arrays[NODE_X].input)
        columns[schema.column_count++] =
            (pt_column){.name = "x", .width = (uint32_t)job->arrays[NODE_X].columns};
    schema.columns = columns;
    return pt_builder_begin(job->builder, &schema, &(bool){true});
}

static pontis_error *sort_splits(void *context, size_t piece, size_t lane) {
    numpy_import *job = context;
    pt_buffer *indexes = &job->lanes[lane].scratch;
    const pt_npy *split = &job->arrays[job->scanned];
    uint64_t first = 0;
    const size_t count = piece_rows(split, piece, &first);
    pontis_error *err = pt_npy_read(split, first, count, PT_AS_INT64, indexes);
    for (size_t i = 0; !err && i < count; i++) {
        const uint64_t value = ((const uint64_t *)indexes->data)[i];
        if (split->kind == 'b' && value > 1)
            return in_row(PT_ERROR(PT_EDATA, "a mask holds 0 and 1, and this is %" PRIu64, value), split,
                          first + i);
        if (split->kind == 'b' && !value) continue;
        const pt_sort_key key = {split->kind == 'b' ? first + i : value,
                                 PT_TRAIN + job->scanned - FIRST_SPLIT};
        if (key.high >= job->node_count) return no_such_node(split, first + i, value, job->node_count);
        char *nothing = NULL;
        err = pt_sorter_add(job->splits, lane, key.high / job->range_size, key, 0, &nothing);
    }
    return err;
}

/* A row of nothing but NaN is a missing one. */
static pontis_error *pack_x(const float *row, size_t width, pt_buffer *packed) {
    uint32_t not_finite = 0, nans = 0;
    for (size_t i = 0; i < width; i++) not_finite += !isfinite(row[i]);
    for (size_t i = 0; not_finite && i < width; i++) nans += isnan(row[i]) != 0;
    for (size_t i = 0; not_finite && nans < width; i++)
        if (!isfinite(row[i])) return PT_ERROR(PT_EDATA, "column %zu is %g, not a finite float32", i, row[i]);
    return pt_pack_values(packed, PT_DENSE, not_finite ? NULL : row, width);
}

/* Walks through a range of nodes, beside the sorted list of those that are in a split. */
typedef struct {
    numpy_import *job;
    size_t lane;
    uint64_t next, end, loaded_first, loaded_end;
    pt_split last_split;
} node_walk;

static pontis_error *load_rows(node_walk *walk) {
    const pt_npy *arrays = walk->job->arrays;
    numpy_lane *local = &walk->job->lanes[walk->lane];
    const size_t x_rows = pt_npy_rows_at_once(&arrays[NODE_X]), y_rows = pt_npy_rows_at_once(&arrays[NODE_Y]);
    const size_t count = PT_MIN(walk->end - walk->next, PT_MIN(x_rows, y_rows));
    walk->loaded_first = walk->next;
    walk->loaded_end = walk->next + count;
    pt_progress_add(&walk->job->progress, count, NULL);
    pontis_error *err = pt_check_stop();
    if (!err && arrays[NODE_X].input)
        err = pt_npy_read(&arrays[NODE_X], walk->next, count, PT_AS_FLOAT32, &local->rows[NODE_X]);
    return err || !arrays[NODE_Y].input ? err : read_y(walk->job, local, walk->next, count);
}

static pontis_error *add_next_node(node_walk *walk, pt_split split) {
    numpy_import *job = walk->job;
    numpy_lane *local = &job->lanes[walk->lane];
    const pt_npy *x = &job->arrays[NODE_X];
    pontis_error *err = walk->next < walk->loaded_end ? NULL : load_rows(walk);
    const uint64_t number = walk->next++, row = number - walk->loaded_first;
    size_t labelled = 0;
    const pt_encoder *label = pt_encoders_of(&job->inferred, 0, &labelled);
    pt_string_view cell = {0};
    local->packed.size = 0;
    if (!err && labelled) err = label_cell(job, local, row, &cell);
    if (!err && labelled)
        err = in_row(pt_encode_cell(label, cell, job->y_origin + number, &local->scratch, &local->packed),
                     &job->arrays[NODE_Y], number);
    if (!err && x->input)
        err = in_row(
            pack_x((const float *)local->rows[NODE_X].data + row * x->columns, x->columns, &local->packed), x,
            number);
    const pt_node_record node = {
        .id.number = number, .split = split, .weight = 1, .values = {local->packed.data, local->packed.size}};
    walk->last_split = split;
    return err ? err : pt_builder_add_node(job->builder, walk->lane, &node, 0);
}

static pontis_error *add_plain_nodes(node_walk *walk, uint64_t end) {
    pontis_error *err = NULL;
    while (!err && walk->next < end) err = add_next_node(walk, PT_NO_SPLIT);
    return err;
}

static pontis_error *add_nodes_through(void *context, const pt_record *record) {
    node_walk *walk = context;
    const pt_npy *lists = &walk->job->arrays[FIRST_SPLIT - PT_TRAIN];
    if (record->key.high < walk->next)
        return PT_ERROR(PT_EDATA, "the node %" PRIu64 " is in both %s and %s", record->key.high,
                        lists[walk->last_split].path.text, lists[record->key.low].path.text);
    pontis_error *err = add_plain_nodes(walk, record->key.high);
    return err ? err : add_next_node(walk, (pt_split)record->key.low);
}

static pontis_error *add_node_range(void *context, size_t range, size_t lane) {
    numpy_import *job = context;
    node_walk walk = {.job = job,
                      .lane = lane,
                      .next = range * job->range_size,
                      .end = PT_MIN((range + 1) * job->range_size, job->node_count)};
    pontis_error *err = pt_sorter_scan(job->splits, range, add_nodes_through, &walk);
    return err ? err : add_plain_nodes(&walk, walk.end);
}

static pontis_error *add_nodes(numpy_import *job, size_t lanes) {
    pt_pool *pool = pt_builder_pool(job->builder);
    pt_sorter_settings sorting = {.buckets = NODE_RANGES, .lanes = lanes, .unique = true};
    sorting.scratch = pt_builder_scratch(job->builder, &sorting.lane_bytes);
    job->range_size = pt_ceil_div(job->node_count, NODE_RANGES);
    pontis_error *err = pt_sorter_new(sorting, &job->splits);
    for (size_t a = FIRST_SPLIT; !err && a < ARRAYS; a++) err = for_each_piece(job, a, sort_splits);
    if (!err) err = pt_sorter_finish(job->splits, pool);
    pt_progress_start(&job->progress, "reading", "nodes", job->node_count);
    if (!err) err = pt_try_each(pool, NODE_RANGES, add_node_range, job);
    pt_progress_finish(&job->progress);
    return err ? err : pt_builder_end_nodes(job->builder);
}

static pontis_error *check_edge(const numpy_import *job, const pt_input_edge *edge) {
    const uint64_t position = edge->origin - job->edge_origin;
    for (size_t end = 0; end < 2; end++)
        if (edge->ends[end].number >= job->node_count)
            return no_such_node(&job->arrays[EDGE_INDEX], position, edge->ends[end].number, job->node_count);
    const pt_npy *weights = &job->arrays[EDGE_WEIGHT];
    return weights->input ? in_row(pt_check_weight(edge->weight), weights, position) : NULL;
}

static pontis_error *add_edges(void *context, size_t piece, size_t lane) {
    numpy_import *job = context;
    pt_buffer *rows = job->lanes[lane].rows;
    const pt_npy *weights = &job->arrays[EDGE_WEIGHT];
    uint64_t first = 0;
    const size_t count = piece_rows(&job->arrays[EDGE_INDEX], piece, &first);
    pontis_error *err = pt_npy_read(&job->arrays[EDGE_INDEX], first, count, PT_AS_INT64, &rows[EDGE_INDEX]);
    if (!err && weights->input) err = pt_npy_read(weights, first, count, PT_AS_FLOAT32, &rows[EDGE_WEIGHT]);
    const uint64_t *ends = rows[EDGE_INDEX].data;
    const bool flipped = pt_flips_edges(job->settings);
    pt_input_edge batch[PT_EDGE_BATCH] = {0};
    for (size_t i = 0, filled = 0; !err && i < count; i++) {
        pt_input_edge *edge = &batch[filled];
        edge->ends[flipped].number = ends[2 * i];
        edge->ends[!flipped].number = ends[2 * i + 1];
        edge->weight = weights->input ? ((const float *)rows[EDGE_WEIGHT].data)[i] + 0.0F : 1;
        edge->origin = job->edge_origin + first + i;
        err = check_edge(job, edge);
        filled += !err;
        if (err && job->settings->build.skip_bad_rows)
            err = pt_builder_bad_row(job->builder, edge->origin, err);
        if (err || !filled || (filled < PT_EDGE_BATCH && i + 1 < count)) continue;
        err = pt_builder_add_edges(job->builder, lane, batch, filled);
        filled = 0;
    }
    pt_progress_add(&job->progress, count, NULL);
    return err;
}

static pontis_error *import(numpy_import *job, size_t lanes) {
    const pt_npy *arrays = job->arrays, *per_node = NULL;
    pontis_error *err = open_folder(job, &per_node);
    if (per_node) job->node_count = per_node->rows;
    if (!err && !per_node) err = count_nodes_by_indexes(job, lanes);
    if (!err && !job->node_count) err = PT_ERROR(PT_EDATA, "%s has no nodes", job->settings->numpy);
    if (!err && pt_flips_edges(job->settings))
        err = pt_builder_note(job->builder, PT_FLIPPED_NOTE, job->settings->numpy);
    if (!err) err = begin_graph(job, lanes);
    if (err || job->settings->build.dry_run) return err;
    err = add_nodes(job, lanes);
    pt_progress_start(&job->progress, "reading", "edges", arrays[EDGE_INDEX].rows);
    if (!err) err = for_each_piece(job, EDGE_INDEX, add_edges);
    pt_progress_finish(&job->progress);
    return err;
}

pontis_error *pt_import_numpy(const pt_partition_settings *settings, pt_builder *builder) {
    const size_t lanes = pt_pool_threads(pt_builder_pool(builder));
    numpy_import job = {.settings = settings, .builder = builder, .lanes = calloc(lanes, sizeof(numpy_lane))};
    if (!job.lanes) return pt_out_of_memory();
    pontis_error *err = import(&job, lanes);
    for (numpy_lane *lane = job.lanes; lane < job.lanes + lanes; lane++) {
        for (size_t i = 0; i < PT_COUNT(lane->rows); i++) pt_buffer_free(&lane->rows[i]);
        pt_buffer_free(&lane->text);
        pt_buffer_free(&lane->scratch);
        pt_buffer_free(&lane->packed);
        pt_table_stats_free(&lane->stats);
    }
    free(job.lanes);
    for (size_t a = 0; a < ARRAYS; a++) pt_npy_close(&job.arrays[a]);
    pt_inferred_free(&job.inferred);
    pt_sorter_free(job.splits);
    return err;
}
