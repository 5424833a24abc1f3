/* features: a record for each node, with its value of one feature as its table gave it. */
#include <string.h>

#include "tools/query/commands.h"

size_t pt_feature_of_type(const pontis_graph *graph, pontis_entity entity, const char *name, uint32_t type) {
    size_t feature = 0;
    for (; feature < pontis_feature_count(graph); feature++)
        if (pontis_feature_entity(graph, feature) == entity && pontis_feature_type(graph, feature) == type &&
            !strcmp(pontis_feature_name(graph, feature), name))
            break;
    return feature;
}

/* A class by its name, and any other number as an id. */
static void write_member(const pontis_graph *graph, size_t feature, uint64_t number, pt_json_writer *json,
                         const char *key) {
    const char *class_name = pontis_feature_class_name(graph, feature, number);
    if (class_name)
        pt_json_string(json, key, class_name);
    else
        pt_write_u64_text(json, key, number);
}

void pt_write_value(const pontis_graph *graph, size_t feature, const pontis_result *result, size_t row,
                    pt_json_writer *json) {
    if (pontis_result_status(result)[row] == PONTIS_ROW_MISSING) {
        pt_json_null(json, "value");
        return;
    }
    const pontis_feature_kind kind = pontis_feature_storage(graph, feature);
    const void *values = pontis_result_values(result);
    const uint64_t *offsets = pontis_result_offsets(result);
    const size_t first = offsets[row], end = offsets[row + 1];
    switch (kind) {
    case PONTIS_INT64:
        pt_json_i64(json, "value", ((const int64_t *)values)[first]);
        break;
    case PONTIS_CATEGORY:
        write_member(graph, feature, (uint64_t)((const int32_t *)values)[first], json, "value");
        break;
    case PONTIS_BYTES:
        pt_json_text(json, "value", first < end ? (const char *)values + first : "", end - first);
        break;
    case PONTIS_DENSE:
    case PONTIS_FLOAT_LIST:
    case PONTIS_ID_LIST:
        pt_json_begin_array(json, "value");
        for (size_t i = first; i < end; i++) {
            if (kind == PONTIS_ID_LIST)
                write_member(graph, feature, ((const uint64_t *)values)[i], json, NULL);
            else
                pt_json_float(json, NULL, ((const float *)values)[i]);
        }
        pt_json_end_array(json);
    }
}

static void describe_value(const pt_command_context *inquiry, const void *context, size_t row,
                           pt_json_writer *json) {
    (void)context;
    const uint32_t type = pontis_result_types(inquiry->more)[row];
    pt_write_value(inquiry->graph,
                   pt_feature_of_type(inquiry->graph, PONTIS_NODES, inquiry->settings.name, type),
                   inquiry->answer, row, json);
}

pontis_error *pt_command_features(pt_command_context *inquiry) {
    pontis_error *err = pontis_features(inquiry->graph, PONTIS_NODES, inquiry->settings.name, inquiry->nodes,
                                        inquiry->node_count, inquiry->answer);
    if (!err) err = pontis_describe_nodes(inquiry->graph, inquiry->nodes, inquiry->node_count, inquiry->more);
    return err ? err : pt_command_each_id(inquiry, NULL, describe_value);
}
