/* neighbors, sample_neighbors, sample_blocks and subgraph: a record for each node, with lists over its edges.
 */
#include "tools/query/commands.h"

/* Row i has the items offsets[i] to offsets[i + 1] of each array that is not NULL. */
typedef struct {
    const uint64_t *offsets;
    const uint32_t *locals; /* where each neighbour is among the fetched names; NULL if they are in order */
    const uint64_t *edges;
    const uint32_t *types;
    const float *weights, *coefficients;
    const int64_t *times;
} edge_rows;

static void write_floats(pt_json_writer *json, const char *key, const float *values, size_t first,
                         size_t end) {
    if (!values) return;
    pt_json_begin_array(json, key);
    for (size_t i = first; i < end; i++) pt_json_float(json, NULL, values[i]);
    pt_json_end_array(json);
}

static void write_edges(const pt_command_context *inquiry, const edge_rows *rows, size_t row,
                        pt_json_writer *json) {
    const size_t first = rows->offsets[row], end = rows->offsets[row + 1];
    pt_json_begin_array(json, "neighbors");
    for (size_t i = first; i < end; i++)
        pt_json_string(json, NULL, pt_command_name(inquiry, rows->locals ? rows->locals[i] : i));
    pt_json_end_array(json);
    if (rows->types) {
        pt_json_begin_array(json, "types");
        for (size_t i = first; i < end; i++)
            pt_json_string(json, NULL, pontis_type_name(inquiry->graph, PONTIS_EDGES, rows->types[i]));
        pt_json_end_array(json);
    }
    write_floats(json, "weights", rows->weights, first, end);
    if (rows->times) {
        pt_json_begin_array(json, "times");
        for (size_t i = first; i < end; i++) pt_write_edge_time(json, NULL, rows->times[i]);
        pt_json_end_array(json);
    }
    if (rows->edges) {
        pt_json_begin_array(json, "edges");
        for (size_t i = first; i < end; i++) pt_write_u64_text(json, NULL, rows->edges[i]);
        pt_json_end_array(json);
    }
    write_floats(json, "coefficients", rows->coefficients, first, end);
}

static void describe_node(const pt_command_context *inquiry, const void *rows, size_t row,
                          pt_json_writer *json) {
    pt_json_u64(json, "degree", pontis_result_degrees(inquiry->answer)[row]);
    write_edges(inquiry, rows, row, json);
}

static pontis_error *write_answer(pt_command_context *inquiry) {
    const pontis_result *answer = inquiry->answer;
    const edge_rows rows = {.offsets = pontis_result_offsets(answer),
                            .edges = pontis_result_edges(answer),
                            .types = pontis_result_types(answer),
                            .weights = pontis_result_weights(answer),
                            .times = pontis_result_times(answer)};
    pontis_error *err =
        pt_command_fetch_names(inquiry, pontis_result_nodes(answer), pontis_result_items(answer));
    return err ? err : pt_command_each_id(inquiry, &rows, describe_node);
}

pontis_error *pt_command_neighbors(pt_command_context *inquiry) {
    pontis_error *err = pontis_neighbors(inquiry->graph, inquiry->nodes, inquiry->node_count,
                                         inquiry->settings.limit, inquiry->options, inquiry->answer);
    return err ? err : write_answer(inquiry);
}

pontis_error *pt_command_sample_neighbors(pt_command_context *inquiry) {
    pontis_error *err =
        pontis_sample_neighbors(inquiry->graph, inquiry->nodes, inquiry->node_count, inquiry->settings.count,
                                inquiry->settings.seed, inquiry->options, inquiry->answer);
    return err ? err : write_answer(inquiry);
}

static pontis_error *write_hop(pt_command_context *inquiry, const pontis_blocks *blocks, size_t hop) {
    const float *self_coefficients = pontis_blocks_self_coefficients(blocks, hop);
    const edge_rows rows = {.offsets = pontis_blocks_offsets(blocks, hop),
                            .locals = pontis_blocks_neighbors(blocks, hop),
                            .edges = pontis_blocks_edges(blocks, hop),
                            .types = pontis_blocks_types(blocks, hop),
                            .weights = pontis_blocks_weights(blocks, hop),
                            .coefficients = pontis_blocks_coefficients(blocks, hop),
                            .times = pontis_blocks_times(blocks, hop)};
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < pontis_blocks_rows(blocks, hop); row++) {
        pt_json_writer *json = pt_record_begin(&inquiry->records);
        if (inquiry->settings.fanouts) pt_json_u64(json, "hop", hop);
        if (pontis_blocks_node_seeds(blocks))
            pt_json_u64(json, "seed", pontis_blocks_node_seeds(blocks)[row]);
        pt_json_string(json, "id", pt_command_name(inquiry, row));
        write_edges(inquiry, &rows, row, json);
        if (self_coefficients) pt_json_float(json, "self_coefficient", self_coefficients[row]);
        err = pt_record_end(&inquiry->records);
    }
    return err;
}

/* Without --fanouts it is the subgraph. */
pontis_error *pt_command_blocks(pt_command_context *inquiry) {
    if (inquiry->settings.fanouts && !*inquiry->settings.fanouts)
        return PT_ERROR(PT_EINVAL, "--fanouts needs a hop");
    pontis_blocks *blocks = NULL;
    pontis_error *err = pt_command_require_ids(inquiry);
    if (!err) err = pontis_blocks_new(&blocks);
    if (!err && !inquiry->settings.fanouts)
        err = pontis_subgraph(inquiry->graph, inquiry->nodes, inquiry->node_count, inquiry->options, blocks);
    else if (!err)
        err =
            pontis_sample_blocks(inquiry->graph, inquiry->nodes, inquiry->node_count,
                                 inquiry->settings.fanouts, inquiry->settings.seed, inquiry->options, blocks);
    const size_t hops = err ? 0 : pontis_blocks_hops(blocks);
    if (!err)
        err = pt_command_fetch_names(inquiry, pontis_blocks_nodes(blocks), pontis_blocks_rows(blocks, hops));
    for (size_t hop = 0; !err && hop < hops; hop++) err = write_hop(inquiry, blocks, hop);
    pontis_blocks_free(blocks);
    return err;
}
