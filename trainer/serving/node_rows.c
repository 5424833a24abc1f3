#include "trainer/serving/node_rows.h"

/* An overlay cannot add an id that its version has, so only removals and the load can have lost any. */
static bool may_have_lost_nodes(const pt_served_rows *rows) {
    const pontis_graph *then = rows->served->session.graph, *now = rows->view->graph;
    return rows->served->saved.lost_ids ||
           pontis_graph_node_limit(now) -
                   pontis_graph_count(now, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY) >
               pontis_graph_node_limit(then) -
                   pontis_graph_count(then, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
}

static bool is_late(const pt_served_rows *rows, uint64_t key) {
    return key >= pontis_graph_node_limit(rows->served->session.graph) && key != PT_UNKNOWN_KEY;
}

/* Points *keys at those under which these nodes' rows are kept. */
static pontis_error *find_keys(pt_served_rows *rows, const uint64_t **keys, size_t count) {
    const uint64_t *nodes = *keys;
    if (!may_have_lost_nodes(rows)) return NULL;
    pontis_error *err = NULL;
    rows->keys.size = rows->late_nodes.size = 0;
    for (size_t i = 0; !err && i < count; i++)
        if (is_late(rows, nodes[i])) err = pt_buffer_append(&rows->late_nodes, &nodes[i], sizeof *nodes);
    const size_t late = rows->late_nodes.size / sizeof *nodes;
    if (err || !late) return err;
    err = pt_buffer_resize(&rows->ids, late, sizeof(char *));
    if (!err) err = pontis_node_ids(rows->view->graph, rows->late_nodes.data, late, rows->named);
    const char **ids = (const char **)rows->ids.data;
    for (size_t i = 0; !err && i < late; i++)
        ids[i] = (const char *)pontis_result_values(rows->named) + pontis_result_offsets(rows->named)[i];
    if (!err) err = pontis_find_nodes(rows->served->session.graph, ids, late, rows->found);
    if (!err) err = pt_buffer_append(&rows->keys, nodes, count * sizeof *nodes);
    for (size_t i = 0, next = 0; !err && i < count; i++) {
        if (!is_late(rows, nodes[i])) continue;
        const uint64_t earlier = pontis_result_nodes(rows->found)[next];
        ((uint64_t *)rows->keys.data)[i] =
            earlier == PONTIS_NO_HANDLE ? pt_lost_node_key(ids[next]) : earlier;
        next++;
    }
    *keys = rows->keys.data;
    return err;
}

static const pt_table_spec *table_at(const pt_served_rows *rows, uint32_t table) {
    return (const pt_table_spec *)rows->view->weights.tables.data + table;
}

static pontis_error *read_saved(const pt_served_rows *rows, const pt_row_read *read) {
    pt_variables *saved = rows->served->session.context.variables;
    return saved->read(saved, read, 1);
}

static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    pt_served_rows *rows = (pt_served_rows *)variables;
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < count; r++) {
        pt_row_read read = reads[r];
        if (pt_is_node_table(table_at(rows, read.table))) err = find_keys(rows, &read.keys, read.count);
        if (!err) err = read_saved(rows, &read);
    }
    return err;
}

pontis_error *pt_served_rows_open(pt_served_rows *rows, const pt_served_model *served, pt_model *view) {
    *rows = (pt_served_rows){
        .variables = {.weights = &view->weights, .read = read_rows}, .served = served, .view = view};
    return pt_error_first(pontis_result_new(&rows->named), pontis_result_new(&rows->found));
}

void pt_served_rows_close(pt_served_rows *rows) {
    pt_buffer_free(&rows->keys);
    pt_buffer_free(&rows->late_nodes);
    pt_buffer_free(&rows->ids);
    pontis_result_free(rows->named);
    pontis_result_free(rows->found);
}

/* Skip-gram counts no updates, so a row is compared with how it starts. */
pontis_error *pt_can_embed(pt_served_rows *rows, uint64_t node, bool *out) {
    const pt_model *model = rows->view;
    *out = true;
    if (model->layers) return NULL;
    const pt_table_spec *table = table_at(rows, model->inputs.node_table);
    pt_row_read read = {model->inputs.node_table, 1, &node, malloc(2 * pt_row_value_bytes(table)), NULL};
    pontis_error *err = read.values ? find_keys(rows, &read.keys, 1) : pt_out_of_memory();
    if (!err) err = read_saved(rows, &read);
    if (!err) pt_row_start(table, model->weights.seed, *read.keys, read.values + table->width);
    *out = !err && memcmp(read.values, read.values + table->width, pt_row_value_bytes(table)) != 0;
    free(read.values);
    return err;
}
