#include "trainer/tasks/triples_graph.h"

#include <string.h>
#include <xxhash.h>

#include "trainer/options/query_options.h"

#define EVERY_SPLIT "train,valid,test"

uint64_t pt_relation_key(const pontis_graph *graph, uint32_t edge_type) {
    const char *name = pontis_type_name(graph, PONTIS_EDGES, edge_type);
    return XXH3_64bits(name, strlen(name));
}

static pontis_error *select_nodes(pt_trainer *trainer, pt_triple_graph *state) {
    const uint32_t types = pontis_type_count(trainer->graph, PONTIS_NODES);
    state->nodes_of_type =
        (pontis_options **)pt_arena_alloc(&trainer->objective.memory, types + 1, sizeof(pontis_options *));
    pontis_error *err = state->nodes_of_type ? NULL : pt_out_of_memory();
    for (; !err && state->node_types < types; state->node_types++)
        err = pt_pair_options(trainer->graph, &(pt_pair){.target_type = state->node_types}, PT_CANDIDATES,
                              (pt_named_value){0}, &state->nodes_of_type[state->node_types]);
    return err;
}

pontis_error *pt_triple_graph_open(pt_trainer *trainer) {
    pt_objective *objective = &trainer->objective;
    pt_triple_graph *state = objective->state;
    const char *types = trainer->settings->target_edge_type;
    const pt_named_value streamed[] = {
        {"edge_types", types}, {"edge_splits", EVERY_SPLIT}, {"shuffle", "false"}, {0}};
    /* Only ranks are measured, so the link task's metrics are replaced. */
    pontis_error *err = pt_trainer_offer_metrics(trainer, 1U << PT_MRR | 1U << PT_HITS, PT_MRR);
    const pt_metrics metrics = objective->metrics;
    if (!err) err = pt_pairs_open(trainer, types);
    objective->metrics = metrics;
    objective->tally_name = NULL;
    if (!err) err = pt_options_from(streamed, &state->known_pass);
    if (!err) err = pt_options_from((pt_named_value[]){{"edge_splits", EVERY_SPLIT}, {0}}, &state->known);
    return err ? err : select_nodes(trainer, state);
}

void pt_triple_graph_close(void *state) {
    pt_triple_graph *graph = state;
    pt_pairs_close(&graph->pairs);
    for (size_t type = 0; type < graph->node_types; type++) pontis_options_free(graph->nodes_of_type[type]);
    pontis_options_free(graph->known);
    pontis_options_free(graph->known_pass);
}

pontis_error *pt_triples_write_relations(pt_trainer *trainer, pt_relation_writer *write, void *context) {
    const pt_triple_graph *state = trainer->objective.state;
    pt_buffer row = {0};
    pontis_error *err = pt_buffer_resize(&row, trainer->settings->dim, sizeof(float));
    for (uint32_t type = 0; !err && type < pontis_type_count(trainer->graph, PONTIS_EDGES); type++) {
        const uint64_t key = pt_relation_key(trainer->graph, type);
        uint64_t updates = 0;
        err = pt_variables_read(trainer->variables, &(pt_row_read){state->table, 1, &key, row.data, &updates},
                                1);
        if (!err && updates)
            err = write(context, pontis_type_name(trainer->graph, PONTIS_EDGES, type), row.data);
    }
    pt_buffer_free(&row);
    return err;
}
