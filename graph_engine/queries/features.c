/* The values of one named column, for nodes or edges of any mix of types. */
#include "graph_engine/queries/features.h"

#include "sampler/gather.h"

#define CHUNK_ROWS 512

static pt_named_columns columns_of(const pt_schema *schema, const pt_request *request) {
    return pt_schema_columns_named(schema, (pt_entity)request->query->keys, request->feature);
}

size_t pt_features_column(const pt_schema *schema, const pt_request *request) {
    return columns_of(schema, request).numbers[0];
}

static const pt_column *first_column(const pt_schema *schema, const pt_request *request) {
    return &schema->columns[pt_features_column(schema, request)];
}

pt_float_type pt_features_float_type(const pt_schema *schema, const pt_request *request) {
    return first_column(schema, request)->float_type;
}

pt_shape pt_features_widened_shape(pt_shape shape, pt_float_type type) {
    if (type != PT_F32) shape.value_size = sizeof(float);
    return shape;
}

static pontis_error *shape_of_features(const pt_manifest *manifest, const pt_request *request,
                                       pt_shape *out) {
    const pt_schema *schema = &manifest->schema;
    if (!request->feature) return PT_ERROR(PT_EINVAL, "the feature's name is NULL");
    bool numbers_classes = true;
    const pt_named_columns named = columns_of(schema, request);
    for (size_t i = 0; i < named.count; i++) {
        const pt_column *column = &schema->columns[named.numbers[i]];
        out->row_items = !out->arrays || out->row_items == column->width ? column->width : 0;
        out->arrays = PT_BIT(PT_ARRAY_VALUES);
        out->value_size = pt_column_value_size(column);
        out->class_bound = PT_MAX(out->class_bound, column->class_count);
        numbers_classes &= pt_has_classes(column);
    }
    if (!numbers_classes) out->class_bound = 0;
    return out->arrays
               ? NULL
               : pt_schema_refuse_name(schema, (pt_entity)request->query->keys, "feature", request->feature);
}

typedef struct {
    const pt_shard *shard;
    pt_entity entity;
    const uint32_t *column_of_type;
    size_t value_size;
    uint64_t first_changed; /* the handles before it have the build's values */
    const pt_group *group;  /* of the last node: requests tend to be sorted */
} finder;

static pontis_error *open_finder(const pt_shard *shard, const pt_request *request, pt_buffer *scratch,
                                 finder *out) {
    const pt_schema *schema = &shard->manifest->schema;
    const pt_entity entity = (pt_entity)request->query->keys;
    pontis_error *err = pt_buffer_resize(scratch, schema->type_count[entity], sizeof(uint32_t));
    if (err) return err;
    uint32_t *column_of_type = memset(scratch->data, 0xff, scratch->size);
    const pt_named_columns named = columns_of(schema, request);
    for (size_t i = 0; i < named.count; i++)
        column_of_type[schema->columns[named.numbers[i]].type] = named.numbers[i];
    const pt_snapshot at = shard->snapshot;
    const bool is_rewritten = at.changes && entity == PT_NODES &&
                              pt_stamped_count(&at.changes->rewrites, sizeof(pt_stamped), at.stamp);
    *out = (finder){.shard = shard,
                    .first_changed = is_rewritten ? 0 : shard->manifest->built[entity],
                    .entity = entity,
                    .column_of_type = column_of_type,
                    .value_size = pt_column_value_size(first_column(schema, request))};
    return NULL;
}

/* The row of its type's columns that a node or edge has, plus the first rank of that type. */
PT_INLINE uint64_t rank_of(finder *find, uint64_t handle, const pt_partition **part, uint32_t *type) {
    if (find->entity == PT_NODES) {
        if (!find->group || handle - find->group->first >= find->group->count)
            find->group = pt_manifest_group_of(find->shard->manifest, PT_NODES, handle);
        *part = &find->shard->partitions[find->group->partition];
        *type = find->group->type;
        return handle - (*part)->adjacency.first_node;
    }
    *part = pt_shard_partition(find->shard, PT_EDGES, handle);
    const uint64_t position = handle - (*part)->adjacency.first_edge;
    *type = (*part)->adjacency.types ? (*part)->adjacency.types[position] : 0;
    const uint32_t column = find->column_of_type[*type];
    return column == PT_ABSENT_COLUMN ? position : pt_edge_rank(*part, column, position);
}

static const void *locate_changed(const finder *find, uint64_t handle, uint64_t *count) {
    const pt_snapshot at = find->shard->snapshot;
    if (!pt_changes_locate(at.changes, find->entity, handle).partition->built) return NULL;
    pt_edge edge = {0};
    if (find->entity == PT_EDGES) pt_snapshot_edge(at, handle, &(uint64_t){0}, &edge);
    const uint32_t column =
        find->column_of_type[find->entity == PT_NODES ? pt_changes_node_type(at.changes, handle) : edge.type];
    return column == PT_ABSENT_COLUMN ? NULL : pt_snapshot_cell(at, column, handle, count);
}

/* NULL if the value is missing. */
PT_INLINE const void *locate(finder *find, uint64_t handle, uint64_t *count) {
    *count = 0;
    if (handle >= find->first_changed) return locate_changed(find, handle, count);
    const pt_partition *part = NULL;
    uint32_t type = 0;
    const uint64_t rank = rank_of(find, handle, &part, &type);
    const uint32_t column = find->column_of_type[type];
    if (column == PT_ABSENT_COLUMN || !pt_partition_is_loaded(part)) return NULL;
    return pt_partition_cell(part, &find->shard->manifest->schema, column, rank, count);
}

static pontis_error *copy_ragged(finder *find, const pt_request *request, uint64_t enough, pt_reply *reply) {
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    pontis_error *err = NULL;
    while (!err && reply->rows < request->rows && pt_reply_items(reply) < enough) {
        uint64_t count = 0;
        const void *values = locate(find, request->arguments[PT_ARG_KEYS][reply->rows], &count);
        status[reply->rows] = values ? PT_ROW_OK : PT_ROW_MISSING;
        err = pt_reply_add_row(reply, PT_ARRAY_VALUES, values, count);
    }
    return err;
}

pontis_error *pt_make_blank_row(const pt_column *column, uint64_t width, pt_buffer *blank) {
    const pt_column_kind kind = column->kind;
    pontis_error *err = pt_buffer_resize(blank, width, pt_column_value_size(column));
    if (err) return err;
    if (kind == PT_INT64) *(int64_t *)blank->data = INT64_MIN;
    if (kind == PT_CATEGORY) *(int32_t *)blank->data = -1;
    if (kind == PT_DENSE) pt_fill_nan(blank->data, column->float_type, width);
    return NULL;
}

/* The bytes of each row of the last node's group, if they have one width and none is missing; else 0. */
PT_INLINE size_t stride_of_group(const finder *find) {
    const uint32_t column = find->column_of_type[find->group->type];
    if (find->shard->partitions[find->group->partition].columns[column].missing) return 0;
    return find->shard->manifest->schema.columns[column].width * find->value_size;
}

/* Where a group has a stride, one of its rows places those that follow in the request. */
static void locate_rows(finder *find, const uint64_t *handles, size_t count, const void **rows) {
    for (size_t i = 0; i < count;) {
        const uint64_t handle = handles[i];
        const char *row = rows[i++] = locate(find, handle, &(uint64_t){0});
        const size_t stride =
            row && find->entity == PT_NODES && handle < find->first_changed ? stride_of_group(find) : 0;
        if (!stride) continue;
        const uint64_t first = find->group->first, size = find->group->count;
        row -= (handle - first) * stride;
        for (; i < count && handles[i] - first < size; i++) rows[i] = row + (handles[i] - first) * stride;
    }
}

pontis_error *pt_features_locate(const pt_shard *shard, const pt_request *request, pt_buffer *scratch,
                                 const void **rows) {
    finder find;
    pt_snapshot_lock(shard->snapshot);
    pontis_error *err = pt_check_removed_nodes(shard, request);
    if (!err) err = open_finder(shard, request, scratch, &find);
    if (!err) locate_rows(&find, request->arguments[PT_ARG_KEYS], request->rows, rows);
    pt_snapshot_unlock(shard->snapshot);
    return err;
}

/* The rows are widened from `type`, unless that is PT_F32. */
static void gather_rows(pt_reply *reply, size_t first, size_t count, const void **rows,
                        const pt_buffer *blank, pt_float_type type) {
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    char *matrix = pt_reply_array(reply, PT_ARRAY_VALUES);
    for (size_t i = 0; i < count; i++) {
        if (rows[i]) continue;
        rows[i] = blank->data;
        status[first + i] = PT_ROW_MISSING;
    }
    const size_t width = reply->shape.row_items, row_bytes = width * reply->shape.value_size;
    if (type == PT_F32)
        pt_gather_rows(matrix + first * row_bytes, rows, count, row_bytes, reply->rows * row_bytes);
    else
        pt_gather_floats((float *)matrix + first * width, rows, count, type, width, reply->rows * row_bytes);
}

pontis_error *pt_features_gather(const pt_schema *schema, const pt_request *request, size_t first,
                                 size_t count, const void **rows, pt_reply *reply) {
    pt_buffer *blank = &reply->scratch[1];
    pontis_error *err = pt_make_blank_row(first_column(schema, request), reply->shape.row_items, blank);
    if (!err) gather_rows(reply, first, count, rows, blank, pt_features_float_type(schema, request));
    return err;
}

pontis_error *pt_features_widen(const pt_schema *schema, const pt_request *request, pt_reply *reply) {
    const pt_float_type type = pt_features_float_type(schema, request);
    if (type == PT_F32) return NULL;
    const size_t count = pt_reply_items(reply);
    pontis_error *err = pt_buffer_resize(&reply->scratch[2], count, sizeof(float));
    if (err) return err;
    const pt_buffer halves = reply->arrays[PT_ARRAY_VALUES];
    pt_widen(reply->scratch[2].data, halves.data, type, count);
    reply->arrays[PT_ARRAY_VALUES] = reply->scratch[2];
    reply->scratch[2] = halves;
    reply->shape = pt_features_widened_shape(reply->shape, type);
    return NULL;
}

static pontis_error *copy_matrix(finder *find, const pt_request *request, pt_reply *reply) {
    pt_buffer *blank = &reply->scratch[1];
    pontis_error *err = pt_make_blank_row(first_column(&find->shard->manifest->schema, request),
                                          reply->shape.row_items, blank);
    for (size_t first = 0; !err && first < reply->rows; first += CHUNK_ROWS) {
        const size_t count = PT_MIN(CHUNK_ROWS, reply->rows - first);
        const void *rows[CHUNK_ROWS];
        locate_rows(find, request->arguments[PT_ARG_KEYS] + first, count, rows);
        gather_rows(reply, first, count, rows, blank, PT_F32);
    }
    return err;
}

static pontis_error *features(const pt_shard *shard, const pt_request *request, uint64_t enough,
                              pt_reply *reply) {
    finder find;
    pontis_error *err = open_finder(shard, request, &reply->scratch[0], &find);
    const bool may_lack_edges = shard->snapshot.changes && request->query == &pt_edge_features_query;
    for (size_t row = 0; !err && may_lack_edges && row < request->rows; row++)
        err = pt_require_edge(shard->snapshot, request->arguments[PT_ARG_KEYS][row], row, &(uint64_t){0},
                              &(pt_edge){0});
    if (err) return err;
    return reply->shape.row_items ? copy_matrix(&find, request, reply)
                                  : copy_ragged(&find, request, enough, reply);
}

const pt_query pt_node_features_query = {
    .method = "NodeFeatures", .keys = PT_KEYS_ARE_NODES, .shape = shape_of_features, .run = features};
const pt_query pt_edge_features_query = {
    .method = "EdgeFeatures", .keys = PT_KEYS_ARE_EDGES, .shape = shape_of_features, .run = features};
