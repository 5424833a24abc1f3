/* info: the schema and the counts, for which no shard is asked. */
#include "graph_engine/format/schema.h"
#include "tools/query/commands.h"

static void write_types(const pontis_graph *graph, pontis_entity entity, pt_json_writer *json,
                        const char *key) {
    pt_json_begin_array(json, key);
    for (uint32_t type = 0; type < pontis_type_count(graph, entity); type++) {
        pt_json_begin_object(json, NULL);
        pt_json_string(json, "name", pontis_type_name(graph, entity, type));
        pt_json_u64(json, "count", pontis_graph_count(graph, entity, type, PONTIS_SPLIT_ANY));
        for (pontis_split split = PONTIS_SPLIT_TRAIN; split <= PONTIS_SPLIT_TEST; split++)
            pt_json_u64(json, pt_split_names[split], pontis_graph_count(graph, entity, type, split));
        const uint32_t reverse = entity == PONTIS_EDGES ? pontis_type_reverse(graph, type) : PONTIS_NO_TYPE;
        if (reverse != PONTIS_NO_TYPE)
            pt_json_string(json, "reverse", pontis_type_name(graph, entity, reverse));
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static void write_feature(const pontis_graph *graph, size_t feature, pt_json_writer *json) {
    const pontis_entity entity = pontis_feature_entity(graph, feature);
    const pontis_label_kind label_kind = pontis_feature_label_kind(graph, feature);
    const size_t width = pontis_feature_width(graph, feature);
    const size_t classes = pontis_feature_class_count(graph, feature);
    pt_json_begin_object(json, NULL);
    pt_json_string(json, "name", pontis_feature_name(graph, feature));
    pt_json_string(json, "of", pt_entity_names[entity]);
    pt_json_string(json, "type", pontis_type_name(graph, entity, pontis_feature_type(graph, feature)));
    pt_json_string(json, "kind", pt_column_kind_names[pontis_feature_storage(graph, feature)]);
    if (width) pt_json_u64(json, "width", width);
    if (label_kind != PONTIS_NOT_A_LABEL) pt_json_string(json, "label", pt_label_kind_names[label_kind]);
    if (classes) pt_json_u64(json, "classes", classes);
    pt_json_end_object(json);
}

pontis_error *pt_command_info(pt_command_context *inquiry) {
    const pontis_graph *graph = inquiry->graph;
    pt_json_writer *json = pt_record_begin(&inquiry->records);
    pt_json_u64(json, "nodes", pontis_graph_count(graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY));
    pt_json_u64(json, "edges", pontis_graph_count(graph, PONTIS_EDGES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY));
    pt_json_u64(json, "partitions", pontis_graph_partitions(graph));
    pt_json_u64(json, "shards", pontis_graph_shards(graph));
    pt_json_hex(json, "fingerprint", pontis_graph_fingerprint(graph));
    pt_json_bool(json, "node_weights", pontis_graph_has_weights(graph, PONTIS_NODES));
    pt_json_bool(json, "edge_weights", pontis_graph_has_weights(graph, PONTIS_EDGES));
    pt_json_bool(json, "edge_times", pontis_graph_has_edge_times(graph));
    write_types(graph, PONTIS_NODES, json, "node_types");
    write_types(graph, PONTIS_EDGES, json, "edge_types");
    pt_json_begin_array(json, "features");
    for (size_t feature = 0; feature < pontis_feature_count(graph); feature++)
        write_feature(graph, feature, json);
    pt_json_end_array(json);
    return pt_record_end(&inquiry->records);
}
