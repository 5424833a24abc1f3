/* A graph as triples: the options that select its edges and entities, and its relations' rows. */
#pragma once

#include "trainer/tasks/pairs.h"
#include "trainer/tasks/triples.h"

/* The task's state. */
typedef struct {
    pt_pair_state pairs;                /* first, since the examples are those of the link task */
    uint32_t table;                     /* of the relations */
    pontis_options *known, *known_pass; /* the edges of all splits: to look up, and to stream */
    uint32_t node_types;
    pontis_options **nodes_of_type;
} pt_triple_graph;

/* Fills in the trainer's objective and the state's options. Close it even after a failure. */
pontis_error *pt_triple_graph_open(pt_model *model);
void pt_triple_graph_close(void *state);
/* In the table of relations. It depends on the name alone, and so holds in another build of the graph. */
uint64_t pt_relation_key(const pontis_graph *graph, uint32_t edge_type);
