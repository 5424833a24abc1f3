/* sample_nodes and sample_edges: a record for each draw from the whole graph. */
#include "graph_engine/format/schema.h"
#include "tools/query/commands.h"

pontis_error *pt_command_sample_nodes(pt_query *query) {
    const size_t count = query->settings.count;
    pontis_error *err =
        pontis_sample_nodes(query->graph, count, query->settings.seed, query->options, query->answer);
    if (!err) err = pt_query_fetch_names(query, pontis_result_nodes(query->answer), count);
    for (size_t row = 0; !err && row < count; row++) {
        pt_json_string(pt_record_begin(&query->records), "id", pt_query_name(query, row));
        err = pt_record_end(&query->records);
    }
    return err;
}

/* The sources' names, then the targets'. */
static pontis_error *fetch_names_of_ends(pt_query *query, size_t count) {
    pt_buffer ends = {0};
    const size_t bytes = count * sizeof(uint64_t);
    pontis_error *err = pt_buffer_append(&ends, pontis_result_sources(query->answer), bytes);
    if (!err) err = pt_buffer_append(&ends, pontis_result_nodes(query->answer), bytes);
    if (!err) err = pt_query_fetch_names(query, ends.data, 2 * count);
    pt_buffer_free(&ends);
    return err;
}

static pontis_error *write_edge(pt_query *query, size_t row, size_t count) {
    const pontis_graph *graph = query->graph;
    const pontis_result *edges = query->answer;
    pt_json_writer *json = pt_record_begin(&query->records);
    pt_json_string(json, "src", pt_query_name(query, row));
    pt_json_string(json, "dst", pt_query_name(query, count + row));
    pt_json_string(json, "type", pontis_type_name(graph, PONTIS_EDGES, pontis_result_types(edges)[row]));
    pt_json_string(json, "split", pt_split_names[pontis_result_splits(edges)[row]]);
    if (pontis_graph_has_weights(graph, PONTIS_EDGES))
        pt_json_float(json, "weight", pontis_result_weights(edges)[row]);
    if (pontis_graph_has_edge_times(graph)) pt_write_edge_time(json, "time", pontis_result_times(edges)[row]);
    return pt_record_end(&query->records);
}

pontis_error *pt_command_sample_edges(pt_query *query) {
    const size_t count = query->settings.count;
    pontis_error *err =
        pontis_sample_edges(query->graph, count, query->settings.seed, query->options, query->answer);
    if (!err) err = fetch_names_of_ends(query, count);
    for (size_t row = 0; !err && row < count; row++) err = write_edge(query, row, count);
    return err;
}
