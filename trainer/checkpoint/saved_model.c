#include "trainer/checkpoint/saved_model.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "trainer/models/relations.h"

bool pt_is_node_table(const pt_table_spec *table) {
    return table->kind == PT_TABLE_LEARNED && !strncmp(table->name, PT_NODE_TABLE, strlen(PT_NODE_TABLE));
}

bool pt_has_node_tables(const pt_weights *weights) {
    const pt_table_spec *tables = weights->tables.data;
    for (size_t t = 0; t < weights->tables.size / sizeof *tables; t++)
        if (pt_is_node_table(&tables[t])) return true;
    return false;
}

/* A run that was killed may have committed a better checkpoint than the one in model.bin. The weights and the
 * description then come from the checkpoint. Otherwise model.bin's is kept, since only it has the
 * calibration. */
static pontis_error *open_tables(pt_saved_model *saved) {
    pt_checkpoint_index *index = &saved->index;
    pt_index_init(index, saved->folder);
    pontis_error *err = pt_index_read(index);
    if (err) return err;
    const pt_checkpoint *best = pt_index_best(index);
    if (!best)
        return PT_ERROR(PT_ENOTFOUND, "this model's embeddings are in its best checkpoint, which %s lacks",
                        index->folder.text);
    saved->plan = pt_index_store_plan(index);
    if (saved->plan.tables->kind != PT_TABLE_LEARNED || saved->plan.tables->width != PT_DENSE_ROW)
        return PT_ERROR(PT_EDATA, "%s: the first table is not the dense weights", index->path.text);
    err = pt_checkpoint_map(index->folder.text, best, &saved->plan, &saved->tables);
    for (size_t at = 0; !err && at < saved->file.weight_count; at += PT_DENSE_ROW) {
        const pt_keyed_row *row = pt_mapped_find(saved->tables, PT_DENSE_TABLE, at / PT_DENSE_ROW);
        if (!row)
            return PT_ERROR(PT_EDATA, "%s and %s are of different runs", saved->file.path.text,
                            index->path.text);
        const size_t bytes = PT_MIN(saved->file.weight_count - at, PT_DENSE_ROW) * sizeof(float);
        if (!memcmp(saved->file.weights + at * sizeof(float), row->values, bytes)) continue;
        memcpy(saved->file.weights + at * sizeof(float), row->values, bytes);
        saved->description = index->model;
        saved->path = index->path.text;
    }
    return err;
}

pontis_error *pt_saved_model_open(pt_saved_model *saved, const char *folder) {
    saved->folder = folder;
    pontis_error *err = pt_model_file_read(&saved->file, folder);
    saved->description = saved->file.description;
    saved->path = saved->file.path.text;
    return err || !saved->file.has_tables ? err : open_tables(saved);
}

/* The saved dense variables on their way into a model that may have gained classes, node types or relations.
 */
typedef struct {
    pt_model *model;
    size_t saved_outputs;
    pt_relation_matches relations;
    size_t copied; /* values */
} copying;

/* The variables of rgcn.c that do. */
static bool has_a_row_a_relation(const copying *copy, const pt_variable *variable) {
    return copy->model->architecture->has_relations &&
           (!strcmp(variable->name, "relations") || !strcmp(variable->name, "mix"));
}

/* If the widths differ, the columns are one or more runs with a column for each class. New classes come last
 * in each run. */
static pontis_error *copy_variable(copying *copy, const pt_variable *from, const char *values) {
    const pt_weights *weights = &copy->model->weights;
    const pt_variable *to = pt_weights_find(weights, from->name, from->layer);
    if (!to) return PT_ERROR(PT_EMISMATCH, "its variable %s has no place in this model", from->name);
    const bool by_relation = has_a_row_a_relation(copy, to), by_class = from->cols != to->cols;
    const size_t from_run = by_class ? copy->saved_outputs : to->cols,
                 to_run = by_class ? copy->model->objective.outputs : to->cols;
    const size_t runs = to_run ? to->cols / to_run : 0;
    if (from->rows != (by_relation ? copy->relations.saved_count : to->rows) || from_run > to_run ||
        from->cols != runs * from_run || to->cols != runs * to_run)
        return PT_ERROR(PT_EMISMATCH, "its variable %s is %zu by %zu, and this graph calls for %zu by %zu",
                        from->name, from->rows, from->cols, to->rows, to->cols);
    for (size_t i = 0; i < to->rows; i++) {
        const size_t row = by_relation ? copy->relations.places[i] : i;
        for (size_t run = 0; row < from->rows && run < runs; run++, copy->copied += from_run)
            memcpy(weights->values + to->offset + i * to->cols + run * to_run,
                   values + (row * from->cols + run * from_run) * sizeof(float), from_run * sizeof(float));
    }
    return NULL;
}

static pontis_error *copy_variables(copying *copy, const pt_saved_model *saved) {
    pontis_error *err = NULL;
    size_t count = 0, offset = 0;
    yajl_val *variables = pt_json_get_array(saved->description, "variables", &count, &err);
    for (size_t i = 0; !err && i < count; i++) {
        pt_variable from = {.name = pt_json_get_string(variables[i], "name", &err)};
        from.layer = pt_json_get_u64(variables[i], "layer", UINT32_MAX, &err);
        from.rows = pt_json_get_u64(variables[i], "rows", UINT32_MAX, &err);
        from.cols = pt_json_get_u64(variables[i], "cols", UINT32_MAX, &err);
        if (!err && from.rows * from.cols > saved->file.weight_count - offset)
            err = PT_ERROR(PT_EDATA, "its variables have more weights than the model's file");
        if (!err) err = copy_variable(copy, &from, saved->file.weights + offset * sizeof(float));
        offset += from.rows * from.cols;
    }
    return err;
}

static void log_warm_start(const copying *copy) {
    const pt_model *model = copy->model;
    size_t relations = 0;
    for (size_t i = 0; i < copy->relations.count; i++)
        relations += copy->relations.places[i] == copy->relations.saved_count;
    pt_log(PT_LOG_INFO,
           "warm start: %s weights are kept and %s start fresh (new classes: %zu, new relations: %zu)",
           pt_count_text(copy->copied).text, pt_count_text(model->weights.size - copy->copied).text,
           model->objective.outputs - copy->saved_outputs, relations);
}

/* Copies each by name. Only for a warm start may the model have more of them, more classes or other
 * relations, which keep their first values. */
static pontis_error *copy_weights(const pt_saved_model *saved, pt_model *model) {
    pontis_error *err = NULL;
    pt_arena memory = {0};
    copying copy = {.model = model,
                    .saved_outputs = pt_json_get_u64(saved->description, "outputs", UINT32_MAX, &err)};
    if (model->architecture->has_relations) {
        yajl_val types = pt_json_find(pt_json_find(saved->description, "options"), "edge_types");
        if (!err)
            err = pt_relations_match(model->settings->edge_types, YAJL_GET_STRING(types), &memory,
                                     &copy.relations);
    }
    if (!err) err = copy_variables(&copy, saved);
    if (!err && !model->is_warm_start && copy.copied != model->weights.size)
        err = PT_ERROR(PT_EMISMATCH, "the model has %zu weights, and this graph calls for %zu", copy.copied,
                       model->weights.size);
    if (!err && model->is_warm_start && model->weights.size) log_warm_start(&copy);
    pt_arena_free(&memory);
    return err;
}

pontis_error *pt_saved_model_adopt(pt_saved_model *saved, pt_model *model) {
    pontis_error *err = copy_weights(saved, model);
    saved->weights = &model->weights;
    if (err || !pt_has_node_tables(&model->weights)) return pt_error_prefix(err, "%s", saved->path);
    const uint64_t nodes = pontis_graph_count(model->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    bool had_rows = false;
    for (size_t t = 0; t < saved->plan.table_count; t++) had_rows |= pt_is_node_table(&saved->plan.tables[t]);
    const uint64_t key = had_rows ? pt_index_best(&saved->index)->graph_key : 0;
    if (had_rows && key == pt_graph_key(pt_graph_id_of(model->graph))) {
        saved->kept_ids = nodes;
    } else if (had_rows) {
        err = pt_node_matches_find(&saved->matches, saved->index.folder.text, key, model->graph,
                                   PT_UNKNOWN_KEY);
        saved->kept_ids = saved->matches.survivors;
        saved->lost_ids = saved->matches.saved_nodes - saved->kept_ids;
    }
    saved->new_ids = nodes - saved->kept_ids;
    return err;
}

/* One table on its way from the saved model's checkpoint. */
typedef struct {
    const pt_saved_model *saved;
    size_t table, kept_bytes;
    bool keeps_state;
    pt_keyed_row *row;
    pt_row_sink sink;
} table_copy;

/* With another optimizer the state starts at zero. So the row's count of steps restarts too, at 1, since 0
 * would mean "never trained". */
static pontis_error *copy_row(const table_copy *copy, uint64_t key, const pt_keyed_row *row) {
    memcpy(copy->row, row, copy->kept_bytes);
    copy->row->key = key;
    if (!copy->keeps_state) copy->row->stamp = PT_MIN(row->stamp, 1);
    return copy->sink.put(copy->sink.context, copy->row);
}

static pontis_error *copy_node(void *context, const pt_record *match) {
    const table_copy *copy = context;
    uint64_t saved_handle = 0;
    memcpy(&saved_handle, match->data, sizeof saved_handle);
    const pt_keyed_row *row = pt_mapped_find(copy->saved->tables, copy->table, saved_handle);
    return row ? copy_row(copy, match->key.low, row) : NULL;
}

static pontis_error *copy_unmoved(const table_copy *copy) {
    const size_t row_bytes = pt_table_store_row_bytes(&copy->saved->plan, copy->table);
    pontis_error *err = NULL;
    for (size_t slice = 0; !err && slice < PT_SLICES; slice++) {
        uint64_t count = 0;
        const char *rows = pt_mapped_slice(copy->saved->tables, copy->table, slice, &count);
        for (uint64_t i = 0; !err && i < count; i++) {
            const pt_keyed_row *row = (const pt_keyed_row *)(rows + i * row_bytes);
            err = copy_row(copy, row->key, row);
        }
    }
    return err;
}

static pontis_error *give_dense(const pt_saved_model *saved, const pt_table_store_plan *plan,
                                pt_row_sink sink) {
    pt_table_store *store = NULL;
    pontis_error *err = pt_table_store_from_weights(saved->weights, &plan->optimizer, &store);
    if (!err) err = pt_table_store_rows(store).give(store, plan, PT_DENSE_TABLE, sink);
    pt_table_store_free(store);
    return err;
}

static pontis_error *give_table(const void *context, const pt_table_store_plan *plan, size_t table,
                                pt_row_sink sink) {
    const pt_saved_model *saved = context;
    const pt_table_store_plan *theirs = &saved->plan;
    const pt_table_spec *spec = &plan->tables[table];
    if (table == PT_DENSE_TABLE && saved->weights) return give_dense(saved, plan, sink);
    table_copy copy = {
        .saved = saved, .keeps_state = theirs->optimizer.kind == plan->optimizer.kind, .sink = sink};
    while (copy.table < theirs->table_count && strcmp(theirs->tables[copy.table].name, spec->name) != 0)
        copy.table++;
    if (spec->kind != PT_TABLE_LEARNED || copy.table == theirs->table_count) return NULL;
    if (theirs->tables[copy.table].kind != spec->kind || theirs->tables[copy.table].width != spec->width)
        return PT_ERROR(PT_EMISMATCH, "%s: the table %s has another shape than these options need",
                        saved->path, spec->name);
    const size_t row_bytes = pt_table_store_row_bytes(plan, table);
    copy.kept_bytes = copy.keeps_state ? row_bytes : sizeof(pt_keyed_row) + spec->width * sizeof(float);
    copy.row = calloc(1, row_bytes);
    if (!copy.row) return pt_out_of_memory();
    pontis_error *err = saved->matches.pairs && pt_is_node_table(spec)
                            ? pt_sorter_scan(saved->matches.pairs, 0, copy_node, &copy)
                            : copy_unmoved(&copy);
    free(copy.row);
    return err;
}

pt_row_source pt_saved_model_rows(const pt_saved_model *saved) {
    return (pt_row_source){give_table, saved};
}

pontis_error *pt_checkpoint_move_rows(const char *folder, const pt_checkpoint *from, const pt_model *model,
                                      pt_checkpoint *to) {
    pt_saved_model saved = {.path = folder,
                            .plan = pt_weights_store_plan(&model->weights, &model->settings->optimizer)};
    pontis_error *err = pt_checkpoint_map(folder, from, &saved.plan, &saved.tables);
    if (!err && pt_has_node_tables(&model->weights))
        err = pt_node_matches_find(&saved.matches, folder, from->graph_key, model->graph, PT_UNKNOWN_KEY);
    to->part_count = 1;
    if (!err)
        err = pt_checkpoint_write_rows(folder, to, 0, &saved.plan, pt_saved_model_rows(&saved), to->parts);
    pt_saved_model_close(&saved);
    return err;
}

void pt_saved_model_close(pt_saved_model *saved) {
    pt_node_matches_free(&saved->matches);
    pt_mapped_close(saved->tables);
    pt_index_free(&saved->index);
    pt_model_file_free(&saved->file);
    *saved = (pt_saved_model){0};
}

/* A model with learned tables is its best checkpoint, whose id is unique. */
uint64_t pt_model_fingerprint(const pt_model_file *file, const pt_checkpoint_index *index) {
    return (file->has_tables ? index->best : XXH3_64bits(file->weights, file->weight_count * sizeof(float))) |
           1;
}

pontis_error *pt_model_fingerprint_read(const char *folder, uint64_t *out, uint64_t *epoch) {
    pt_model_file file = {0};
    pt_checkpoint_index index = {0};
    pt_index_init(&index, folder);
    pontis_error *err = pt_model_file_read(&file, folder);
    if (!err && file.has_tables) err = pt_index_read(&index);
    *out = err || (file.has_tables && !index.best) ? 0 : pt_model_fingerprint(&file, &index);
    *epoch = file.epoch;
    pt_index_free(&index);
    pt_model_file_free(&file);
    return pt_error_ignore(err, PT_ENOTFOUND);
}
