/* Distinct nodes in a fixed order, which every worker sees alike. */
#pragma once

#include "trainer/inputs/live_nodes.h"

/* With neither a list nor a pass, it is every node of the graph, by handle. */
typedef struct {
    uint64_t count;
    pt_buffer listed;
    pontis_options *pass;
    pt_live_nodes all;
} pt_node_set;

/* Free *out even after a failure. */
pontis_error *pt_every_node(pontis_graph *graph, pt_node_set *out);
pontis_error *pt_nodes_of_types(const pontis_graph *graph, const char *types, pt_node_set *out);
/* In the order in which the file first names them. */
pontis_error *pt_nodes_of_id_file(pontis_graph *graph, const char *path, pt_node_set *out);
void pt_node_set_free(pt_node_set *set);

/* Replaces `out` with the handles at these positions. */
pontis_error *pt_node_set_read(const pt_node_set *set, pontis_graph *graph, uint64_t first, size_t count,
                               pontis_result *scratch, pt_buffer *out);
/* Where a member is in the set of every node, or in a sorted list. */
uint64_t pt_node_set_position(const pt_node_set *set, uint64_t node);
/* Sorts the list, drops its repeats and sets the count. */
pontis_error *pt_node_set_sort(pt_node_set *set, const pontis_graph *graph);
