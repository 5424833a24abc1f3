/* The values of one named column, for nodes or edges of any mix of types. */
#include <math.h>
#include <string.h>

#include "graph_engine/query.h"
#include "sampler/gather.h"

#define NO_COLUMN UINT32_MAX
#define CHUNK_ROWS 512

static bool is_named(const pt_column *column, const pt_request *request) {
    return column->entity == (pt_entity)request->query->keys && !strcmp(column->name, request->feature);
}

static pontis_error *refuse_name(const pt_schema *schema, const pt_request *request) {
    const pt_entity entity = (pt_entity)request->query->keys;
    pt_buffer known = {0};
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < schema->column_count && known.size < 200; c++) {
        bool fresh = schema->columns[c].entity == entity;
        for (size_t earlier = 0; fresh && earlier < c; earlier++)
            fresh = schema->columns[earlier].entity != entity ||
                    strcmp(schema->columns[earlier].name, schema->columns[c].name) != 0;
        if (fresh) err = pt_buffer_printf(&known, "%s%s", known.size ? ", " : "", schema->columns[c].name);
    }
    if (!err)
        err = PT_ERROR(PT_ENOTFOUND, "unknown %s feature \"%s\" (the graph has: %s)", pt_entity_names[entity],
                       request->feature, known.size ? (const char *)known.data : "none");
    pt_buffer_free(&known);
    return err;
}

static pontis_error *shape_of_features(const pt_manifest *manifest, const pt_request *request,
                                       pt_shape *out) {
    const pt_schema *schema = &manifest->schema;
    if (!request->feature) return PT_ERROR(PT_EINVAL, "the feature's name is NULL");
    bool numbers_classes = true;
    for (size_t c = 0; c < schema->column_count; c++) {
        const pt_column *column = &schema->columns[c];
        if (!is_named(column, request)) continue;
        out->row_items = !out->arrays || out->row_items == column->width ? column->width : 0;
        out->arrays = PT_BIT(PT_ARRAY_VALUES);
        out->value_size = pt_column_value_size(column->kind);
        out->class_bound = PT_MAX(out->class_bound, column->class_count);
        numbers_classes &= column->kind == PT_CATEGORY || column->label_kind == PT_LABEL_SET;
    }
    if (!numbers_classes) out->class_bound = 0;
    return out->arrays ? NULL : refuse_name(schema, request);
}

typedef struct {
    const pt_shard *shard;
    pt_entity entity;
    const uint32_t *column_of_type;
    pt_column_kind kind;
    size_t value_size;
    const pt_group *group; /* of the last node: requests tend to be sorted */
} finder;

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
    if (!(*part)->ranked_edges.data || find->column_of_type[*type] == NO_COLUMN) return position;
    const pt_column_data *data = &(*part)->columns[find->column_of_type[*type]];
    return pt_index_lower_bound((*part)->ranked_edges, data->first_rank, data->first_rank + data->rows,
                                position);
}

/* NULL if the value is missing. */
PT_INLINE const void *locate(finder *find, uint64_t handle, uint64_t *count) {
    const pt_partition *part = NULL;
    uint32_t type = 0;
    const uint64_t rank = rank_of(find, handle, &part, &type);
    const uint32_t column = find->column_of_type[type];
    *count = 0;
    if (column == NO_COLUMN) return NULL;
    const pt_column_data *data = &part->columns[column];
    const uint64_t row = rank - data->first_rank, width = find->shard->manifest->schema.columns[column].width;
    if (row >= data->rows || pt_column_is_missing(data, row)) return NULL;
    uint64_t first = row * width;
    *count = width ? width : pt_ragged_row(&data->values, row, &first);
    return data->values.data + first * find->value_size;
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

/* What a missing row of a matrix holds: nothing that could pass for a value. */
static pontis_error *make_blank_row(pt_column_kind kind, uint64_t width, pt_buffer *blank) {
    pontis_error *err = pt_buffer_resize(blank, width, pt_column_value_size(kind));
    if (err) return err;
    if (kind == PT_INT64) *(int64_t *)blank->data = INT64_MIN;
    if (kind == PT_CATEGORY) *(int32_t *)blank->data = -1;
    for (uint64_t i = 0; kind == PT_DENSE && i < width; i++) ((float *)blank->data)[i] = NAN;
    return NULL;
}

static pontis_error *copy_matrix(finder *find, const pt_request *request, pt_reply *reply) {
    const size_t row_bytes = reply->shape.row_items * find->value_size;
    uint8_t *status = pt_reply_array(reply, PT_ARRAY_STATUS);
    char *matrix = pt_reply_array(reply, PT_ARRAY_VALUES);
    pt_buffer *blank = &reply->scratch[1];
    pontis_error *err = make_blank_row(find->kind, reply->shape.row_items, blank);
    for (size_t first = 0; !err && first < reply->rows; first += CHUNK_ROWS) {
        const size_t rows = PT_MIN(CHUNK_ROWS, reply->rows - first);
        const void *sources[CHUNK_ROWS];
        for (size_t i = 0; i < rows; i++) {
            uint64_t count = 0;
            sources[i] = locate(find, request->arguments[PT_ARG_KEYS][first + i], &count);
            if (sources[i]) continue;
            sources[i] = blank->data;
            status[first + i] = PT_ROW_MISSING;
        }
        pt_gather_rows(matrix + first * row_bytes, sources, rows, row_bytes, reply->rows * row_bytes);
    }
    return err;
}

static pontis_error *features(const pt_shard *shard, const pt_request *request, uint64_t enough,
                              pt_reply *reply) {
    const pt_schema *schema = &shard->manifest->schema;
    finder find = {
        .shard = shard, .entity = (pt_entity)request->query->keys, .value_size = reply->shape.value_size};
    pontis_error *err =
        pt_buffer_resize(&reply->scratch[0], schema->type_count[find.entity], sizeof(uint32_t));
    if (err) return err;
    uint32_t *column_of_type = memset(reply->scratch[0].data, 0xff, reply->scratch[0].size);
    for (uint32_t c = 0; c < schema->column_count; c++) {
        if (!is_named(&schema->columns[c], request)) continue;
        column_of_type[schema->columns[c].type] = c;
        find.kind = schema->columns[c].kind;
    }
    find.column_of_type = column_of_type;
    return reply->shape.row_items ? copy_matrix(&find, request, reply)
                                  : copy_ragged(&find, request, enough, reply);
}

const pt_query pt_node_features_query = {"NodeFeatures", PT_KEYS_ARE_NODES, .shape = shape_of_features,
                                         .run = features};
const pt_query pt_edge_features_query = {"EdgeFeatures", PT_KEYS_ARE_EDGES, .shape = shape_of_features,
                                         .run = features};
