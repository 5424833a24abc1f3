#include "trainer/tasks/cold_rows.h"

#include <math.h>
#include <xxhash.h>

#include "trainer/tasks/pairs.h"

#define COLD_ONE_IN 64
/* Of the cold row, for a new node with edges. All of it would drown a few neighbours, and with none a node
 * whose neighbours are new too would have no list. */
#define SHARE_BESIDE_EDGES (1.0 / 64)

pontis_error *pt_cold_rows_open(pt_model *model) {
    const uint32_t dim = (uint32_t)model->settings->dim;
    const pt_table_spec own = {.kind = PT_TABLE_LEARNED, .width = dim, .scale = 1 / sqrtf((float)dim)},
                        cold = {.name = "cold", .kind = PT_TABLE_LEARNED, .width = dim};
    pontis_error *err = pt_inputs_choose_ids(&model->inputs, model->graph, own, &model->weights);
    return err ? err : pt_weights_table(&model->weights, &cold, &model->cold_table);
}

/* A row for each node type, by its name. */
static pt_lookup *look_up_types(pt_forward *forward) {
    const pt_model *model = forward->batch->model;
    const uint32_t count = pontis_type_count(model->graph, PONTIS_NODES);
    uint64_t *keys = pt_tape_alloc(forward->net.tape, count, sizeof *keys);
    for (uint32_t type = 0; keys && type < count; type++) {
        const char *name = pontis_type_name(model->graph, PONTIS_NODES, type);
        keys[type] = XXH3_64bits(name, strlen(name));
    }
    return pt_lookups_add(&forward->lookups, model->cold_table, keys, count);
}

/* `picks` number the nodes' own rows, then the types', and then the types' for nodes with edges. */
static pontis_error *pick_cold_rows(const pt_batch *batch, const uint64_t *stamps, uint64_t *cold,
                                    int64_t *cutoffs, uint32_t *picks) {
    pontis_graph *graph = batch->model->graph;
    const uint32_t *seeds = pontis_blocks_node_seeds(batch->blocks),
                   types = pontis_type_count(graph, PONTIS_NODES);
    size_t count = 0;
    for (size_t i = 0; i < batch->node_count; i++) {
        if (!stamps[i] && seeds) cutoffs[count] = pt_batch_cutoff(batch, seeds[i]);
        if (!stamps[i]) cold[count++] = batch->nodes[i];
    }
    pontis_result *described = NULL, *counted = NULL;
    pontis_options *followed = NULL;
    pontis_error *err = pt_error_first(pontis_result_new(&described), pontis_result_new(&counted));
    if (!err)
        err = pt_options_from((pt_named_value[]){{"edge_types", batch->sampling->edge_types},
                                                 {"edge_where", batch->sampling->edge_where},
                                                 {0}},
                              &followed);
    if (!err && seeds) err = pontis_options_set_cutoffs(followed, cutoffs, count);
    if (!err && count) err = pontis_describe_nodes(graph, cold, count, described);
    if (!err && count) err = pontis_degrees(graph, cold, count, followed, counted);
    for (size_t i = 0, next = 0; !err && i < batch->node_count; next += !stamps[i++])
        picks[i] = (uint32_t)(stamps[i] ? i
                                        : batch->node_count + pontis_result_types(described)[next] +
                                              (pontis_result_degrees(counted)[next] ? types : 0));
    pontis_options_free(followed);
    pontis_result_free(described);
    pontis_result_free(counted);
    return err;
}

pt_tensor *pt_cold_rows_read(pt_forward *forward) {
    const pt_batch *batch = forward->batch;
    pt_tape *tape = forward->net.tape;
    const pt_lookup *own = pt_lookups_add(&forward->lookups, batch->model->inputs.node_table, batch->nodes,
                                          batch->node_count),
                    *types = tape->training ? NULL : look_up_types(forward);
    pt_lookups_fetch(&forward->lookups);
    if (tape->error || !types) return tape->error ? &tape->empty : own->rows;
    uint64_t *cold = pt_tape_alloc(tape, batch->node_count, sizeof *cold);
    int64_t *cutoffs = pt_tape_alloc(tape, batch->node_count, sizeof *cutoffs);
    uint32_t *picks = pt_tape_alloc(tape, batch->node_count, sizeof *picks);
    if (picks) pt_tape_fail(tape, pick_cold_rows(batch, own->read.stamps, cold, cutoffs, picks));
    pt_tensor *faint =
        pt_slice(tape, types->rows, types->rows->rows, 0, types->rows->cols, SHARE_BESIDE_EDGES);
    pt_tensor *all = pt_concatenate(tape, (pt_tensor *[]){own->rows, types->rows, faint}, 3, PT_DOWN);
    const pt_adjacency picker = pt_row_picker(tape, picks, batch->node_count, all->rows);
    return pt_aggregate(tape, all, &picker);
}

pontis_error *pt_cold_rows_pick(pt_batch *batch) {
    pt_pair_batch *own = batch->own;
    const pt_pair *pairs = own->pairs.data;
    const size_t first = batch->number % COLD_ONE_IN;
    pontis_error *err = NULL;
    own->sources.size = 0;
    for (size_t i = first; !err && i < pt_pair_count(own); i += COLD_ONE_IN)
        err = pt_buffer_append(&own->sources, &pairs[i].source, sizeof(uint64_t));
    if (!err)
        err = pontis_describe_nodes(batch->model->graph, own->sources.data,
                                    own->sources.size / sizeof(uint64_t), batch->scratch);
    for (size_t i = first; !err && i < pt_pair_count(own); i += COLD_ONE_IN)
        ((uint32_t *)own->picks.data)[i * (2 + own->negatives)] =
            (uint32_t)pt_batch_seed_count(batch) + pontis_result_types(batch->scratch)[i / COLD_ONE_IN];
    return err;
}

/* A node without edges keeps only its own share of the layers' mean. */
pt_tensor *pt_cold_rows_append(pt_forward *forward, pt_tensor *rows) {
    pt_tape *tape = forward->net.tape;
    const pt_lookup *types = look_up_types(forward);
    pt_lookups_fetch(&forward->lookups);
    if (tape->error) return &tape->empty;
    pt_tensor *cold =
        pt_slice(tape, types->rows, types->rows->rows, 0, rows->cols, 1 / (double)(forward->net.layers + 1));
    return pt_concatenate(tape, (pt_tensor *[]){rows, cold}, 2, PT_DOWN);
}
