#include "trainer/tasks/graph_id.h"

#include "client/core/graph.h"
#include "sampler/random.h"

pt_graph_id pt_graph_id_of(const pontis_graph *graph) {
    const pt_manifest *manifest = graph->manifest;
    return (pt_graph_id){.build = manifest->fingerprint,
                         .lineage = manifest->origin.lineage,
                         .version = manifest->version,
                         .history = manifest->history};
}

uint64_t pt_graph_key(pt_graph_id id) {
    return id.version ? pt_subkey(id.build, id.history) : id.build;
}

void pt_graph_version_write(pt_graph_id id, pt_json_writer *json) {
    pt_json_u64(json, "graph_version", id.version);
    pt_json_hex(json, "graph_history", id.history);
}

void pt_graph_id_write(pt_graph_id id, pt_json_writer *json) {
    pt_json_hex(json, "graph", id.build);
    pt_json_hex(json, "graph_lineage", id.lineage);
    pt_graph_version_write(id, json);
}

pt_graph_id pt_graph_id_read(yajl_val object, pontis_error **err) {
    pt_graph_id id = {.build = pt_json_get_hex(object, "graph", err)};
    id.lineage = id.history = id.build;
    if (!pt_json_find(object, "graph_version")) return id;
    id.lineage = pt_json_get_hex(object, "graph_lineage", err);
    id.version = pt_json_get_u64(object, "graph_version", INT64_MAX, err);
    id.history = pt_json_get_hex(object, "graph_history", err);
    return id;
}
