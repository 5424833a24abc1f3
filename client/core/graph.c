#include "client/core/graph.h"

#include <unistd.h>

pontis_error *pt_graph_check(const pontis_graph *graph) {
    if (!graph) return PT_ERROR(PT_EINVAL, "the graph is NULL");
    if (graph->opener == getpid()) return NULL;
    return PT_ERROR(
        PT_EINVAL,
        "the graph was opened before fork(): start the child with exec or spawn, and open it there");
}

pontis_error *pt_graph_require_stored(const pontis_graph *graph, const char *what) {
    pontis_error *err = pt_graph_check(graph);
    return err || !graph->overlay ? err : PT_ERROR(PT_EUNSUPPORTED, "an overlay cannot %s", what);
}

void pontis_graph_shed_edge_weights(pontis_graph *graph) {
    if (graph && graph->local) pt_shard_shed_edge_weights(graph->local);
}

static bool is_entity(pontis_entity entity) {
    return entity == PONTIS_NODES || entity == PONTIS_EDGES;
}

uint64_t pontis_graph_fingerprint(const pontis_graph *graph) {
    return graph->manifest->fingerprint;
}

uint64_t pontis_graph_version(const pontis_graph *graph) {
    return graph->manifest->version;
}

uint64_t pontis_graph_node_limit(const pontis_graph *graph) {
    return graph->manifest->total[PT_NODES];
}

size_t pontis_graph_partitions(const pontis_graph *graph) {
    return graph->manifest->partition_count;
}

size_t pontis_graph_shards(const pontis_graph *graph) {
    return graph->shard_count;
}

uint64_t pontis_graph_count(const pontis_graph *graph, pontis_entity entity, uint32_t type,
                            pontis_split split) {
    uint64_t count = 0;
    for (size_t g = 0; is_entity(entity) && g < graph->manifest->group_count[entity]; g++) {
        const pt_group *group = &graph->manifest->groups[entity][g];
        if ((type == PONTIS_ANY_TYPE || type == group->type) &&
            (split == PONTIS_SPLIT_ANY || (pt_split)split == group->split))
            count += group->count;
    }
    return count;
}

int pontis_graph_has_weights(const pontis_graph *graph, pontis_entity entity) {
    return is_entity(entity) && graph->manifest->schema.weighted[entity];
}

int pontis_graph_has_edge_times(const pontis_graph *graph) {
    return graph->manifest->schema.timed_edges;
}

int pontis_graph_has_typed_ids(const pontis_graph *graph) {
    return graph->manifest->schema.id_space_per_type;
}

uint32_t pontis_type_count(const pontis_graph *graph, pontis_entity entity) {
    return is_entity(entity) ? graph->manifest->schema.type_count[entity] : 0;
}

const char *pontis_type_name(const pontis_graph *graph, pontis_entity entity, uint32_t type) {
    return type < pontis_type_count(graph, entity) ? graph->manifest->schema.types[entity][type].name : NULL;
}

pontis_error *pontis_type_find(const pontis_graph *graph, pontis_entity entity, const char *name,
                               uint32_t *out) {
    if (!is_entity(entity) || !name)
        return PT_ERROR(PT_EINVAL, "pontis_type_find() needs an entity and a name");
    return pt_schema_find_type(&graph->manifest->schema, (pt_entity)entity, name, out);
}

uint32_t pontis_type_reverse(const pontis_graph *graph, uint32_t edge_type) {
    const pt_schema *schema = &graph->manifest->schema;
    return edge_type < schema->type_count[PT_EDGES] ? schema->types[PT_EDGES][edge_type].reverse
                                                    : PONTIS_NO_TYPE;
}

size_t pontis_feature_count(const pontis_graph *graph) {
    return graph->manifest->schema.column_count;
}

static const pt_column *column_of(const pontis_graph *graph, size_t feature) {
    static const pt_column none = {0};
    return feature < pontis_feature_count(graph) ? &graph->manifest->schema.columns[feature] : &none;
}

const char *pontis_feature_name(const pontis_graph *graph, size_t feature) {
    return column_of(graph, feature)->name;
}

pontis_entity pontis_feature_entity(const pontis_graph *graph, size_t feature) {
    return (pontis_entity)column_of(graph, feature)->entity;
}

uint32_t pontis_feature_type(const pontis_graph *graph, size_t feature) {
    return column_of(graph, feature)->type;
}

pontis_feature_kind pontis_feature_storage(const pontis_graph *graph, size_t feature) {
    return (pontis_feature_kind)column_of(graph, feature)->kind;
}

pontis_float_type pontis_feature_float_type(const pontis_graph *graph, size_t feature) {
    return (pontis_float_type)column_of(graph, feature)->float_type;
}

size_t pontis_feature_width(const pontis_graph *graph, size_t feature) {
    return column_of(graph, feature)->width;
}

pontis_label_kind pontis_feature_label_kind(const pontis_graph *graph, size_t feature) {
    return (pontis_label_kind)column_of(graph, feature)->label_kind;
}

size_t pontis_feature_class_count(const pontis_graph *graph, size_t feature) {
    return column_of(graph, feature)->class_count;
}

const char *pontis_feature_class_name(const pontis_graph *graph, size_t feature, size_t number) {
    const pt_column *column = column_of(graph, feature);
    return number < column->class_count ? column->classes[number] : NULL;
}
