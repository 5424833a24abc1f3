/* describe, walk and sample_negatives: a record for each id. */
#include "graph_engine/format/schema.h"
#include "tools/query/commands.h"

static void describe_node(const pt_command_context *inquiry, const void *context, size_t row,
                          pt_json_writer *json) {
    (void)context;
    const pontis_result *nodes = inquiry->answer;
    pt_json_string(json, "type",
                   pontis_type_name(inquiry->graph, PONTIS_NODES, pontis_result_types(nodes)[row]));
    pt_json_string(json, "split", pt_split_names[pontis_result_splits(nodes)[row]]);
    pt_json_float(json, "weight", pontis_result_weights(nodes)[row]);
    pt_json_u64(json, "degree", pontis_result_degrees(inquiry->more)[row]);
}

pontis_error *pt_command_describe(pt_command_context *inquiry) {
    pontis_error *err =
        pontis_describe_nodes(inquiry->graph, inquiry->nodes, inquiry->node_count, inquiry->answer);
    if (!err)
        err = pontis_degrees(inquiry->graph, inquiry->nodes, inquiry->node_count, inquiry->options,
                             inquiry->more);
    return err ? err : pt_command_each_id(inquiry, NULL, describe_node);
}

static void describe_list(const pt_command_context *inquiry, const void *key, size_t row,
                          pt_json_writer *json) {
    if (pontis_result_status(inquiry->answer)[row] == PONTIS_ROW_IMPOSSIBLE) {
        pt_json_string(json, "error", "impossible");
        return;
    }
    const uint64_t *offsets = pontis_result_offsets(inquiry->answer);
    pt_json_begin_array(json, key);
    for (size_t i = offsets[row]; i < offsets[row + 1]; i++)
        pt_json_string(json, NULL, pt_command_name(inquiry, i));
    pt_json_end_array(json);
}

static pontis_error *write_lists(pt_command_context *inquiry, const char *key) {
    pontis_error *err = pt_command_fetch_names(inquiry, pontis_result_nodes(inquiry->answer),
                                               pontis_result_items(inquiry->answer));
    return err ? err : pt_command_each_id(inquiry, key, describe_list);
}

pontis_error *pt_command_walk(pt_command_context *inquiry) {
    pontis_error *err =
        pontis_walk(inquiry->graph, inquiry->nodes, inquiry->node_count, inquiry->settings.length,
                    inquiry->settings.seed, inquiry->options, inquiry->answer);
    return err ? err : write_lists(inquiry, "walk");
}

pontis_error *pt_command_sample_negatives(pt_command_context *inquiry) {
    pontis_error *err =
        pontis_sample_negatives(inquiry->graph, inquiry->nodes, inquiry->node_count, inquiry->settings.count,
                                inquiry->settings.seed, inquiry->options, inquiry->answer);
    if (!err) err = write_lists(inquiry, "negatives");
    for (size_t row = 0; !err && row < inquiry->node_count; row++)
        if (pontis_result_status(inquiry->answer)[row] == PONTIS_ROW_IMPOSSIBLE &&
            pontis_result_status(inquiry->found)[row] == PONTIS_ROW_OK)
            err = PT_ERROR(
                PT_ENOTFOUND,
                "\"%s\" has no strict negative: all that could be drawn is the node itself or its neighbour",
                inquiry->ids.items[row]);
    return err;
}
