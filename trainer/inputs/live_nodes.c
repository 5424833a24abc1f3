#include "trainer/inputs/live_nodes.h"

#include "trainer/options/query_options.h"

#define NODES_AT_ONCE 65536

static pontis_error *mark_live(pontis_graph *graph, uint64_t count, uint8_t *bits) {
    pontis_options *pass = NULL;
    pontis_result *read = NULL;
    pontis_error *err = pt_options_from((pt_named_value[]){{"shuffle", "false"}, {0}}, &pass);
    if (!err) err = pontis_result_new(&read);
    for (uint64_t first = 0; !err && first < count; first += NODES_AT_ONCE) {
        err = pontis_pass_read(graph, PONTIS_NODES, first, NODES_AT_ONCE, 0, pass, read);
        const uint64_t *nodes = pontis_result_nodes(read);
        for (size_t i = 0; i < pontis_result_rows(read); i++) bits[nodes[i] / 8] |= 1U << nodes[i] % 8;
    }
    pontis_result_free(read);
    pontis_options_free(pass);
    return err;
}

pontis_error *pt_live_nodes_find(pontis_graph *graph, pt_live_nodes *out) {
    const uint64_t limit = pontis_graph_node_limit(graph);
    *out =
        (pt_live_nodes){.count = pontis_graph_count(graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY)};
    if (out->count == limit) return NULL;
    uint8_t *bits = calloc(limit / 8 + 1, 1);
    if (!bits) return pt_out_of_memory();
    pontis_error *err = mark_live(graph, out->count, bits);
    for (uint64_t node = 0; !err && node < limit; node++)
        if (!(bits[node / 8] >> node % 8 & 1)) err = pt_buffer_append(&out->holes, &node, sizeof node);
    free(bits);
    return err;
}

void pt_live_nodes_free(pt_live_nodes *nodes) {
    pt_buffer_free(&nodes->holes);
}

/* How many holes are below a handle, or else below the node at a position. */
static size_t holes_below(const pt_live_nodes *nodes, uint64_t place, bool is_position) {
    const uint64_t *holes = nodes->holes.data;
    size_t low = 0, high = nodes->holes.size / sizeof *holes;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (holes[middle] - (is_position ? middle : 0) <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void pt_live_nodes_read(const pt_live_nodes *nodes, uint64_t first, size_t count, uint64_t *out) {
    for (size_t i = 0; i < count; i++) out[i] = first + i + holes_below(nodes, first + i, true);
}

uint64_t pt_live_node_position(const pt_live_nodes *nodes, uint64_t node) {
    return node - holes_below(nodes, node, false);
}
