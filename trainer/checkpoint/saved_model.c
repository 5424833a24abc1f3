#include "trainer/checkpoint/saved_model.h"

#include <stdlib.h>
#include <string.h>

static bool is_node_table(const pt_table_spec *table) {
    return table->kind == PT_TABLE_LEARNED && !strncmp(table->name, PT_NODE_TABLE, strlen(PT_NODE_TABLE));
}

bool pt_has_node_tables(const pt_weights *weights) {
    const pt_table_spec *tables = weights->tables.data;
    for (size_t t = 0; t < weights->tables.size / sizeof *tables; t++)
        if (is_node_table(&tables[t])) return true;
    return false;
}

/* A run that was killed may have committed a better checkpoint than model.bin is of, so that gives all.
 * Otherwise the description is that of model.bin, which alone has the calibration. */
static pontis_error *open_tables(pt_saved_model *earlier) {
    pt_checkpoint_index *index = &earlier->index;
    pontis_error *err = pt_index_init(index, earlier->dir.folder);
    if (!err) err = pt_index_read(index);
    if (err) return err;
    const pt_checkpoint *best = pt_index_best(index);
    if (!best)
        return PT_ERROR(PT_ENOTFOUND, "this model's embeddings are in its best checkpoint, which %s lacks",
                        index->folder);
    earlier->plan = pt_index_store_plan(index);
    if (earlier->plan.tables->kind != PT_TABLE_LEARNED || earlier->plan.tables->width != PT_DENSE_ROW)
        return PT_ERROR(PT_EDATA, "%s: the first table is not the dense weights", index->path);
    err = pt_checkpoint_map(index->folder, best, &earlier->plan, &earlier->tables);
    for (size_t at = 0; !err && at < earlier->file.weight_count; at += PT_DENSE_ROW) {
        const pt_keyed_row *row = pt_mapped_find(earlier->tables, PT_DENSE_TABLE, at / PT_DENSE_ROW);
        if (!row)
            return PT_ERROR(PT_EDATA, "%s and %s are of different runs", earlier->file.path, index->path);
        const size_t bytes = PT_MIN(earlier->file.weight_count - at, PT_DENSE_ROW) * sizeof(float);
        if (!memcmp(earlier->file.weights + at * sizeof(float), row->values, bytes)) continue;
        memcpy(earlier->file.weights + at * sizeof(float), row->values, bytes);
        earlier->description = index->model;
        earlier->path = index->path;
    }
    return err;
}

pontis_error *pt_saved_model_open(pt_saved_model *earlier, const char *folder) {
    pontis_error *err = pt_model_dir_init(&earlier->dir, folder);
    if (!err) err = pt_model_file_read(&earlier->file, earlier->dir.model_path);
    earlier->description = earlier->file.description;
    earlier->path = earlier->file.path;
    return err || !earlier->file.has_tables ? err : open_tables(earlier);
}

pontis_error *pt_saved_model_adopt(pt_saved_model *earlier, pt_trainer *trainer) {
    pontis_error *err = pt_saved_model_copy_weights(earlier, trainer);
    const uint64_t build = pt_json_get_hex(earlier->description, "graph", &err);
    earlier->weights = &trainer->weights;
    if (err || !pt_has_node_tables(&trainer->weights)) return pt_error_prefix(err, "%s", earlier->path);
    const uint64_t nodes =
        pontis_graph_count(trainer->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    bool had_rows = false;
    for (size_t t = 0; t < earlier->plan.table_count; t++)
        had_rows |= is_node_table(&earlier->plan.tables[t]);
    if (had_rows && build == pontis_graph_fingerprint(trainer->graph)) {
        earlier->kept_ids = nodes;
    } else if (had_rows) {
        err = pt_node_matches_find(&earlier->matches, earlier->index.folder, build, trainer->graph,
                                   PT_UNKNOWN_KEY);
        earlier->kept_ids = earlier->matches.survivors;
        earlier->lost_ids = earlier->matches.earlier_nodes - earlier->kept_ids;
    }
    earlier->new_ids = nodes - earlier->kept_ids;
    return err;
}

/* One table on its way from the earlier checkpoint. */
typedef struct {
    const pt_saved_model *earlier;
    size_t table, kept_bytes;
    bool keeps_state;
    pt_keyed_row *row;
    pt_row_sink sink;
} carriage;

/* Another optimizer's state starts at zero, and so must its count of steps, short of "never trained". */
static pontis_error *carry_row(const carriage *carry, uint64_t key, const pt_keyed_row *row) {
    memcpy(carry->row, row, carry->kept_bytes);
    carry->row->key = key;
    if (!carry->keeps_state) carry->row->stamp = PT_MIN(row->stamp, 1);
    return carry->sink.put(carry->sink.context, carry->row);
}

static pontis_error *carry_node(void *context, uint64_t handle, uint64_t earlier_handle) {
    const carriage *carry = context;
    const pt_keyed_row *row = pt_mapped_find(carry->earlier->tables, carry->table, earlier_handle);
    return row ? carry_row(carry, handle, row) : NULL;
}

static pontis_error *carry_unmoved(const carriage *carry) {
    const size_t row_bytes = pt_table_store_row_bytes(&carry->earlier->plan, carry->table);
    pontis_error *err = NULL;
    for (size_t slice = 0; !err && slice < PT_SLICES; slice++) {
        uint64_t count = 0;
        const char *rows = pt_mapped_slice(carry->earlier->tables, carry->table, slice, &count);
        for (uint64_t i = 0; !err && i < count; i++) {
            const pt_keyed_row *row = (const pt_keyed_row *)(rows + i * row_bytes);
            err = carry_row(carry, row->key, row);
        }
    }
    return err;
}

static pontis_error *give_dense(const pt_saved_model *earlier, const pt_table_store_plan *plan,
                                pt_row_sink sink) {
    pt_table_store *store = NULL;
    pontis_error *err = pt_table_store_from_weights(earlier->weights, &plan->optimizer, &store);
    if (!err) err = pt_table_store_rows(store).give(store, plan, PT_DENSE_TABLE, sink);
    pt_table_store_free(store);
    return err;
}

static pontis_error *give_table(const void *context, const pt_table_store_plan *plan, size_t table,
                                pt_row_sink sink) {
    const pt_saved_model *earlier = context;
    const pt_table_store_plan *theirs = &earlier->plan;
    const pt_table_spec *spec = &plan->tables[table];
    if (table == PT_DENSE_TABLE) return give_dense(earlier, plan, sink);
    carriage carry = {earlier, .keeps_state = theirs->optimizer.kind == plan->optimizer.kind, .sink = sink};
    while (carry.table < theirs->table_count && strcmp(theirs->tables[carry.table].name, spec->name) != 0)
        carry.table++;
    if (spec->kind != PT_TABLE_LEARNED || carry.table == theirs->table_count) return NULL;
    if (theirs->tables[carry.table].kind != spec->kind || theirs->tables[carry.table].width != spec->width)
        return PT_ERROR(PT_EMISMATCH, "%s: the table %s has another shape than these options need",
                        earlier->path, spec->name);
    const size_t row_bytes = pt_table_store_row_bytes(plan, table);
    carry.kept_bytes = carry.keeps_state ? row_bytes : sizeof(pt_keyed_row) + spec->width * sizeof(float);
    carry.row = calloc(1, row_bytes);
    if (!carry.row) return pt_out_of_memory();
    pontis_error *err = earlier->matches.pairs && is_node_table(spec)
                            ? pt_node_matches_scan(&earlier->matches, (pt_match_visitor){carry_node, &carry})
                            : carry_unmoved(&carry);
    free(carry.row);
    return err;
}

pt_row_source pt_saved_model_rows(const pt_saved_model *earlier) {
    return (pt_row_source){give_table, earlier};
}

void pt_saved_model_close(pt_saved_model *earlier) {
    pt_node_matches_free(&earlier->matches);
    pt_mapped_close(earlier->tables);
    pt_index_free(&earlier->index);
    pt_model_file_free(&earlier->file);
    pt_model_dir_free(&earlier->dir);
    *earlier = (pt_saved_model){0};
}
