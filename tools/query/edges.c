/* The record of a whole edge, and find_edges. */
#include <stdlib.h>

#include "graph_engine/format/schema.h"
#include "tools/query/commands.h"

pontis_error *pt_command_prepare_edges(pt_command_context *inquiry) {
    const pontis_result *edges = inquiry->answer;
    const size_t count = pontis_result_items(edges), bytes = count * sizeof(uint64_t);
    pt_buffer ends = {0};
    pontis_error *err = pt_buffer_append(&ends, pontis_result_sources(edges), bytes);
    if (!err) err = pt_buffer_append(&ends, pontis_result_nodes(edges), bytes);
    if (!err) err = pt_command_fetch_names(inquiry, ends.data, 2 * count);
    pt_buffer_free(&ends);
    const char *feature = inquiry->settings.name;
    return err || !feature ? err
                           : pontis_features(inquiry->graph, PONTIS_EDGES, feature,
                                             pontis_result_edges(edges), count, inquiry->more);
}

pontis_error *pt_command_write_edge(pt_command_context *inquiry, size_t row) {
    const pontis_graph *graph = inquiry->graph;
    const pontis_result *edges = inquiry->answer;
    const uint32_t type = pontis_result_types(edges)[row];
    pt_json_writer *json = pt_record_begin(&inquiry->records);
    pt_json_string(json, "src", pt_command_name(inquiry, row));
    pt_json_string(json, "dst", pt_command_name(inquiry, pontis_result_items(edges) + row));
    pt_json_string(json, "type", pontis_type_name(graph, PONTIS_EDGES, type));
    pt_json_string(json, "split", pt_split_names[pontis_result_splits(edges)[row]]);
    if (pontis_graph_has_weights(graph, PONTIS_EDGES))
        pt_json_float(json, "weight", pontis_result_weights(edges)[row]);
    if (pontis_graph_has_edge_times(graph)) pt_write_edge_time(json, "time", pontis_result_times(edges)[row]);
    if (inquiry->settings.name)
        pt_write_value(graph, pt_feature_of_type(graph, PONTIS_EDGES, inquiry->settings.name, type),
                       inquiry->more, row, json);
    return pt_record_end(&inquiry->records);
}

static pontis_error *write_found(pt_command_context *inquiry, const pontis_result *found) {
    const uint64_t *offsets = pontis_result_offsets(found);
    const char *const *ids = inquiry->ids.items, *const *absent = NULL;
    pontis_error *err = pontis_describe_edges(inquiry->graph, pontis_result_edges(found),
                                              pontis_result_items(found), inquiry->answer);
    if (!err) err = pt_command_prepare_edges(inquiry);
    for (size_t pair = 0; !err && pair < pontis_result_rows(found); pair++) {
        for (size_t row = offsets[pair]; !err && row < offsets[pair + 1]; row++)
            err = pt_command_write_edge(inquiry, row);
        if (err || offsets[pair] < offsets[pair + 1]) continue;
        if (!absent) absent = ids + 2 * pair;
        pt_json_writer *json = pt_record_begin(&inquiry->records);
        pt_json_string(json, "src", ids[2 * pair]);
        pt_json_string(json, "dst", ids[2 * pair + 1]);
        pt_json_string(json, "error", "no such edge");
        err = pt_record_end(&inquiry->records);
    }
    return err || !absent
               ? err
               : PT_ERROR(PT_ENOTFOUND, "there is no such edge from \"%s\" to \"%s\"", absent[0], absent[1]);
}

pontis_error *pt_command_find_edges(pt_command_context *inquiry) {
    const size_t pairs = inquiry->node_count / 2;
    uint64_t *ends = calloc(2 * pairs + 1, sizeof *ends);
    if (!ends) return pt_out_of_memory();
    for (size_t i = 0; i < 2 * pairs; i++) ends[i % 2 * pairs + i / 2] = inquiry->nodes[i];
    pontis_result *found = NULL;
    pontis_error *err = pt_command_require_ids(inquiry);
    if (!err) err = pontis_result_new(&found);
    if (!err)
        err = pontis_find_edges(inquiry->graph, ends, ends + pairs, NULL, pairs, inquiry->options, found);
    if (!err) err = write_found(inquiry, found);
    pontis_result_free(found);
    free(ends);
    return err;
}
