/* Ids to handles through the directory, and back. */

#include "graph_engine/queries/query.h"

static pontis_error *shape_of_find(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    const uint64_t *spaces = request->arguments[PT_ARG_TYPES];
    const uint64_t space_count =
        manifest->schema.id_space_per_type ? manifest->schema.type_count[PT_NODES] : 1;
    for (size_t row = 0; spaces && row < request->rows; row++)
        if (spaces[row] >= space_count)
            return PT_ERROR(PT_EINVAL, "there is no id space %" PRIu64, spaces[row]);
    *out = (pt_shape){.arrays = PT_BIT(PT_ARRAY_NODES), .row_items = 1};
    return NULL;
}

static uint64_t look_up(const pt_shard *shard, pt_id id) {
    const pt_partition *directory =
        &shard->partitions[pt_directory_partition(pt_id_hash(id), shard->manifest->partition_count)];
    return shard->snapshot.changes ? pt_snapshot_find_node(shard->snapshot, directory, id)
                                   : pt_partition_find_node(directory, shard->manifest, id);
}

static pontis_error *find_nodes(const pt_shard *shard, const pt_request *request, uint64_t enough,
                                pt_reply *reply) {
    (void)enough;
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES);
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    for (size_t row = 0; row < reply->rows; row++) {
        nodes[row] = look_up(shard, pt_request_id(request, row));
        status[row] = nodes[row] == PT_NO_NODE ? PT_ROW_UNKNOWN : PT_ROW_OK;
    }
    return NULL;
}

const pt_query pt_find_nodes_query = {
    .method = "FindNodes", .keys = PT_KEYS_ARE_IDS, .shape = shape_of_find, .run = find_nodes};

static pontis_error *shape_of_ids(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    (void)manifest, (void)request;
    out->arrays = PT_BIT(PT_ARRAY_VALUES);
    out->value_size = 1;
    return NULL;
}

static pt_id id_of(const pt_shard *shard, uint64_t handle) {
    const pt_manifest *manifest = shard->manifest;
    if (handle >= manifest->built[PT_NODES])
        return pt_added_node_id(&manifest->schema, pt_changes_added_node(shard->snapshot.changes, handle));
    return pt_built_node_id(manifest, pt_shard_partition(shard, PT_NODES, handle), handle);
}

static pontis_error *node_ids(const pt_shard *shard, const pt_request *request, uint64_t enough,
                              pt_reply *reply) {
    pt_buffer *text = &reply->scratch[0];
    pontis_error *err = NULL;
    while (!err && reply->rows < request->rows && pt_reply_items(reply) < enough) {
        err = pt_spell_id(&shard->manifest->schema,
                          id_of(shard, request->arguments[PT_ARG_KEYS][reply->rows]), text);
        if (!err) err = pt_reply_add_row(reply, PT_ARRAY_VALUES, text->data, text->size);
    }
    return err;
}

const pt_query pt_node_ids_query = {
    .method = "NodeIds", .keys = PT_KEYS_ARE_NODES, .shape = shape_of_ids, .run = node_ids};
