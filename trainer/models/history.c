/* The history's tables: what a step reads from them and writes to them. */
#include "trainer/models/history.h"

#include "trainer/models/history_edges.h"

static uint32_t value_table(const pt_history_plan *plan, size_t layer) {
    return (uint32_t)(plan->clock_table + 1 + layer);
}

static uint32_t gradient_table(const pt_history_plan *plan, size_t layer) {
    return value_table(plan, plan->hidden_layers + layer);
}

static pontis_error *declare_layers(pt_weights *weights, const char *name, size_t layers, size_t dim,
                                    pt_float_type type) {
    pontis_error *err = NULL;
    for (size_t layer = 0; !err && layer < layers; layer++) {
        pt_table_spec table = {.kind = PT_TABLE_STORED, .width = (uint32_t)dim, .float_type = type};
        uint32_t number = 0;
        snprintf(table.name, sizeof table.name, "%s/%zu", name, layer);
        err = pt_weights_table(weights, &table, &number);
    }
    return err;
}

pontis_error *pt_history_declare(pt_history_plan *plan, pt_weights *weights, size_t dim) {
    static const pt_table_spec clock = {.name = "history_clock", .kind = PT_TABLE_STORED, .width = 1};
    pontis_error *err = pt_weights_table(weights, &clock, &plan->clock_table);
    if (!err) err = declare_layers(weights, "history", plan->hidden_layers, dim, plan->float_type);
    if (!err && plan->keeps_gradients)
        err = declare_layers(weights, "history_gradient", plan->hidden_layers, dim, PT_F32);
    return err;
}

void pt_history_choose_stale(pt_history *history) {
    const pt_subgraph *batch = &history->batch;
    pt_tape *tape = history->lookups->tape;
    const size_t seeds = batch->edges.rows, nodes = batch->edges.sources;
    const pt_lookup *clock =
        pt_lookups_add_scattered(history->lookups, history->plan->clock_table, batch->nodes, nodes);
    pt_lookups_fetch(history->lookups);
    const size_t count = PT_MIN(history->plan->refresh, nodes - seeds);
    uint64_t *stale = pt_tape_alloc(tape, count, sizeof *stale);
    if (!stale) return;
    history->written = clock->read.stamps;
    history->origins = pt_order_by_stamp(tape, history->written, seeds, nodes);
    if (!history->origins) return;
    for (size_t i = 0; i < count; i++) stale[i] = batch->nodes[history->origins[seeds + i]];
    history->stale = stale;
    history->stale_count = count;
}

/* Only the seeds have an output, and they reach only the nodes of the batch. */
static pt_adjacency edges_of_layer(const pt_history *history, size_t layer) {
    pt_adjacency edges = history->merged.edges;
    if (layer == history->plan->hidden_layers) {
        edges.rows = history->batch.edges.rows;
        edges.sources = history->batch.edges.sources;
    }
    return edges;
}

void pt_history_merge(pt_history *history, const pt_subgraph *stale) {
    const pt_history_plan *plan = history->plan;
    pt_lookups *lookups = history->lookups;
    history->merged = pt_hops_merge(lookups->tape, &history->batch, history->origins, stale);
    history->layers = pt_tape_alloc(lookups->tape, plan->hidden_layers, sizeof *history->layers);
    const uint64_t *nodes = history->merged.nodes;
    const size_t computed = history->merged.edges.rows;
    for (size_t layer = 0; history->layers && layer < plan->hidden_layers; layer++) {
        const size_t others = edges_of_layer(history, layer + 1).sources - computed;
        pt_history_layer *own = &history->layers[layer];
        *own = (pt_history_layer){
            .stored = pt_lookups_add_scattered(lookups, value_table(plan, layer), nodes + computed, others)};
        if (!own->stored || !plan->keeps_gradients) continue;
        own->stored->needs_gradient = true;
        own->gradients = pt_lookups_add(lookups, gradient_table(plan, layer), nodes, computed);
    }
}

const pt_adjacency *pt_history_edges(pt_history *history) {
    pt_tape *tape = history->lookups->tape;
    pt_adjacency *edges = pt_tape_alloc(tape, history->plan->hidden_layers + 1, sizeof *edges);
    for (size_t layer = 0; edges && layer <= history->plan->hidden_layers; layer++) {
        edges[layer] = edges_of_layer(history, layer);
        if (layer)
            pt_leave_out_unwritten(tape, &edges[layer], history->merged.edges.rows,
                                   history->layers[layer - 1].stored->read.stamps);
    }
    return edges;
}

pt_tensor *pt_history_complete(pt_history *history, size_t layer, pt_tensor *computed) {
    history->layers[layer].computed = computed;
    return pt_stack(history->lookups->tape, computed, history->layers[layer].stored->rows);
}

/* A node's sum was emptied when its row was written, so no part of the sum is older than the row. */
static void add_stored_gradients(const pt_history *history, const pt_history_layer *layer) {
    const size_t rows = layer->computed->rows, cols = layer->computed->cols;
    float *sums = layer->gradients->read.values;
    for (size_t i = 0; i < rows; i++) {
        const uint64_t written = history->written[history->origins[i]];
        if (written < history->stamp && history->stamp - written > history->plan->gradient_max_age)
            memset(sums + i * cols, 0, cols * sizeof *sums);
    }
    pt_add_gradient(history->lookups->tape, layer->computed, sums);
}

/* Assigns to the computed nodes' rows; zeros if `values` is NULL. */
static void assign(const pt_history *history, uint32_t table, const float *values, size_t width) {
    const size_t count = history->merged.edges.rows;
    if (!values) values = pt_tape_zeros(history->lookups->tape, count, width * sizeof *values);
    pt_lookups_write(history->lookups, &(pt_row_update){.table = table,
                                                        .kind = PT_ASSIGN,
                                                        .stamp = history->stamp,
                                                        .count = count,
                                                        .keys = history->merged.nodes,
                                                        .values = values});
}

/* A never-written row was left out, and so has no gradient. */
static void store_gradients(const pt_history *history, uint32_t table, const pt_lookup *stored) {
    const pt_tensor *rows = stored->rows;
    float *gradient = pt_download_gradient(history->lookups->tape, rows);
    uint64_t *keys = pt_tape_alloc(history->lookups->tape, rows->gradient_rows, sizeof *keys);
    size_t count = 0;
    for (size_t i = 0; keys && i < rows->gradient_rows; i++) {
        if (!stored->read.stamps[i]) continue;
        memmove(gradient + count * rows->cols, gradient + i * rows->cols, rows->cols * sizeof(float));
        keys[count++] = stored->read.keys[i];
    }
    pt_lookups_write(history->lookups, &(pt_row_update){.table = table,
                                                        .kind = PT_ADD,
                                                        .stamp = history->stamp,
                                                        .count = count,
                                                        .keys = keys,
                                                        .values = gradient});
}

void pt_history_backward(pt_history *history, pt_tensor *loss) {
    const pt_history_plan *plan = history->plan;
    pt_tape *tape = history->lookups->tape;
    for (size_t layer = 0; !tape->error && plan->keeps_gradients && layer < plan->hidden_layers; layer++)
        add_stored_gradients(history, &history->layers[layer]);
    pt_tape_backward(tape, loss);
    assign(history, plan->clock_table, NULL, 1);
    for (size_t layer = 0; !tape->error && layer < plan->hidden_layers; layer++) {
        const pt_history_layer *own = &history->layers[layer];
        assign(history, value_table(plan, layer), pt_download(tape, own->computed), own->computed->cols);
        if (!plan->keeps_gradients) continue;
        assign(history, gradient_table(plan, layer), NULL, own->computed->cols);
        store_gradients(history, gradient_table(plan, layer), own->stored);
    }
}
