#include "trainer/tasks/triples_graph.h"

#include <string.h>
#include <xxhash.h>

#include "trainer/options/query_options.h"

#define EVERY_SPLIT "train,valid,test"

uint64_t pt_relation_key(const pontis_graph *graph, uint32_t edge_type) {
    const char *name = pontis_type_name(graph, PONTIS_EDGES, edge_type);
    return XXH3_64bits(name, strlen(name));
}

static pontis_error *select_nodes(pt_model *model, pt_triple_graph *state) {
    const uint32_t types = pontis_type_count(model->graph, PONTIS_NODES);
    state->nodes_of_type =
        (pontis_options **)pt_arena_alloc(&model->objective.memory, types + 1, sizeof(pontis_options *));
    pontis_error *err = state->nodes_of_type ? NULL : pt_out_of_memory();
    for (; !err && state->node_types < types; state->node_types++)
        err = pt_pair_options(model->graph, &(pt_pair){.target_type = state->node_types}, PT_CANDIDATES,
                              (pt_named_value){0}, &state->nodes_of_type[state->node_types]);
    return err;
}

pontis_error *pt_triple_graph_open(pt_model *model) {
    pt_objective *objective = &model->objective;
    pt_triple_graph *state = objective->state;
    const char *types = model->settings->target_edge_type;
    const pt_named_value streamed[] = {
        {"edge_types", types}, {"edge_splits", EVERY_SPLIT}, {"shuffle", "false"}, {0}};
    /* Only ranks are measured, so the link task's metrics are replaced. */
    pontis_error *err = pt_model_offer_metrics(model, 1U << PT_MRR | 1U << PT_HITS, PT_MRR);
    const pt_metrics metrics = objective->metrics;
    if (!err) err = pt_pairs_open(model, types);
    objective->metrics = metrics;
    objective->tally_name = NULL;
    if (!err) err = pt_options_from(streamed, &state->known_pass);
    if (!err) err = pt_options_from((pt_named_value[]){{"edge_splits", EVERY_SPLIT}, {0}}, &state->known);
    return err ? err : select_nodes(model, state);
}

void pt_triple_graph_close(void *state) {
    pt_triple_graph *graph = state;
    pt_pairs_close(&graph->pairs);
    for (size_t type = 0; type < graph->node_types; type++) pontis_options_free(graph->nodes_of_type[type]);
    pontis_options_free(graph->known);
    pontis_options_free(graph->known_pass);
}

pontis_error *pt_triples_write_relations(const pt_context *reader, pt_relation_writer *write, void *context) {
    const pt_model *model = reader->model;
    const pt_triple_graph *state = model->objective.state;
    pt_buffer row = {0};
    pontis_error *err = pt_buffer_resize(&row, model->settings->dim, sizeof(float));
    for (uint32_t type = 0; !err && type < pontis_type_count(model->graph, PONTIS_EDGES); type++) {
        const uint64_t key = pt_relation_key(model->graph, type);
        uint64_t updates = 0;
        err = pt_variables_read(reader->variables, &(pt_row_read){state->table, 1, &key, row.data, &updates},
                                1);
        if (!err && updates)
            err = write(context, pontis_type_name(model->graph, PONTIS_EDGES, type), row.data);
    }
    pt_buffer_free(&row);
    return err;
}
