/* Nodes that must meet before they are numbered: to be dealt by --split_nodes, or for --skip_bad_rows to keep
 * the first of each id. They are staged by the id's hash and space; a record is the id's text, a NUL, these
 * fields and the values. */
#include <endian.h>

#include "graph_engine/build/parts.h"

typedef struct __attribute__((packed)) {
    uint64_t big_endian_origin, number;
    float weight;
    uint16_t type;
    uint8_t split;
} staged_node;

static bool is_time(const pt_column *column) {
    return column->kind == PT_INT64 && !strcmp(column->name, PT_TIME_COLUMN);
}

pontis_error *pt_builder_plan_node_splits(pt_builder *builder) {
    const pt_schema *schema = &builder->schema;
    const bool splitting = builder->options->splits[PT_NODES].text != NULL;
    size_t *first = builder->first_column =
        pt_arena_alloc(&builder->memory, schema->type_count[PT_NODES] + 1, sizeof *first);
    if (!first) return pt_out_of_memory();
    bool labels = false, times = false;
    for (size_t c = 0; c < schema->column_count && schema->columns[c].entity == PT_NODES; c++) {
        labels |= schema->columns[c].label_kind != PT_NOT_A_LABEL;
        times |= is_time(&schema->columns[c]);
        first[schema->columns[c].type + 1]++;
    }
    for (uint32_t t = 0; t < schema->type_count[PT_NODES]; t++) first[t + 1] += first[t];
    if (splitting && !labels)
        return PT_ERROR(
            PT_EMISMATCH,
            "--split_nodes finds no labelled nodes to split: --column NAME:label names the column");
    if (builder->options->splits[PT_NODES].by_time && !times)
        return PT_ERROR(PT_EMISMATCH,
                        "--split_nodes by time needs nodes with times: --column NAME:time names the column");
    if (!splitting && !builder->options->skip_bad_rows) return NULL;
    return pt_sorter_new(pt_builder_sorting(builder, false), &builder->staged[PT_NODES]);
}

pontis_error *pt_builder_add_node(pt_builder *builder, size_t lane, const pt_node_record *node,
                                  pt_origin origin) {
    if (!builder->staged[PT_NODES] || !builder->declared[node->id.space])
        return pt_builder_sort_node(builder, lane, node, origin);
    const staged_node fields = {htobe64(origin), node->id.number, node->weight, (uint16_t)node->type,
                                (uint8_t)node->split};
    const uint64_t hash = pt_id_hash(node->id);
    char *more = NULL;
    pontis_error *err = pt_sort_with_id(
        builder->staged[PT_NODES], lane, pt_scale(hash, builder->options->num_partitions),
        (pt_sort_key){hash, node->id.space}, node->id, sizeof fields + node->values.size, &more);
    if (err) return err;
    memcpy(more, &fields, sizeof fields);
    if (node->values.size) memcpy(more + sizeof fields, node->values.data, node->values.size);
    return NULL;
}

/* Returns whether the node has a label. */
static bool read_values(const pt_builder *builder, const pt_node_record *node, int64_t *time) {
    const char *at = node->values.data, *end = at + node->values.size;
    bool labelled = false;
    for (size_t c = builder->first_column[node->type]; c < builder->first_column[node->type + 1] && at < end;
         c++) {
        const pt_column *column = &builder->schema.columns[c];
        uint32_t count = 0;
        memcpy(&count, at, sizeof count);
        at += sizeof count;
        if (count == PT_MISSING_VALUES) continue;
        labelled |= column->label_kind != PT_NOT_A_LABEL;
        if (is_time(column)) memcpy(time, at, sizeof *time);
        at += count * pt_column_value_size(column->kind);
    }
    return labelled;
}

static pontis_error *deal(pt_staged_pass *pass, pt_node_record *node, uint64_t hash, pt_origin origin) {
    pt_builder *builder = pass->builder;
    if (builder->options->splits[PT_NODES].text) {
        pt_split_assigner *assigner = &builder->assigners[PT_NODES];
        const uint64_t random_key = pt_subkey(builder->options->seed, hash);
        int64_t time = PT_NO_TIME;
        const bool labelled = read_values(builder, node, &time);
        pass->count += labelled;
        pass->had_splits |= node->split != PT_NO_SPLIT;
        if (!pass->dealing)
            return labelled ? pt_split_assigner_add(assigner, pass->lane, time, random_key) : NULL;
        node->split = labelled ? pt_split_assigner_split(assigner, time, random_key) : PT_NO_SPLIT;
    }
    return pt_builder_sort_node(builder, pass->lane, node, origin);
}

static pontis_error *deal_node(void *context, const pt_record *record) {
    pt_staged_pass *pass = context;
    const size_t length = strlen(record->data), values_at = length + 1 + sizeof(staged_node);
    staged_node fields;
    memcpy(&fields, record->data + length + 1, sizeof fields);
    const pt_origin origin = be64toh(fields.big_endian_origin);
    pt_node_record node = {{(uint32_t)record->key.low, (uint32_t)length, fields.number, record->data},
                           fields.type,
                           (pt_split)fields.split,
                           fields.weight,
                           {record->data + values_at, record->size - values_at}};
    if (pass->last.size && record->key.high == pass->last_key.high && record->key.low == pass->last_key.low &&
        !strcmp(pass->last.data, record->data))
        return pass->dealing ? pt_builder_duplicate(pass->builder, node.id, origin, pass->last_origin) : NULL;
    pass->last_key = record->key;
    pass->last_origin = origin;
    pass->last.size = 0;
    pontis_error *err = pt_buffer_append(&pass->last, record->data, length + 1);
    return err ? err : deal(pass, &node, record->key.high, origin);
}

pontis_error *pt_builder_deal_nodes(pt_builder *builder) {
    return pt_builder_deal(builder, PT_NODES, deal_node);
}
