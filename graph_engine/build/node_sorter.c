#include "graph_engine/build/node_sorter.h"

#include <endian.h>

#include "graph_engine/build/id_table.h"
#include "graph_engine/build/splits.h"

/* An edge's sort key has room for this many sources. */
#define MAX_NODES (UINT64_C(1) << PT_HANDLE_BITS)
#define NODE_BYTES 16 /* in a file: its id, the start of its row, and its popularity */

struct pt_node_sorter {
    const pt_build_context *build;
    /* Brings equal ids together first, for --split_nodes, or for --skip_bad_rows to keep the earliest. Else
     * NULL. */
    pt_sorter *staged;
    pt_sorter *sorted, *directory;
    uint64_t *first_handles;
    /* The directory goes by the first handles. If the nodes have moved, `new_handles` maps those. */
    uint64_t *first_hashed_handles;
    const uint32_t *new_handles;
    size_t *first_column; /* of each node type, and then the end of the last */
};

/* In all three sorters a record is the id's text, a NUL, one of these, and the node's values if it is a node.
 * The bytes break ties, so with a big-endian origin the earlier of two duplicates comes first. */
typedef struct __attribute__((packed)) {
    uint64_t big_endian_origin, number;
    float weight;
    uint16_t type;
    uint8_t split;
} staged_fields;

typedef struct __attribute__((packed)) {
    pt_origin origin; /* of a node that has moved, its first handle instead */
    float weight;
} sorted_fields;

typedef struct __attribute__((packed)) {
    uint64_t big_endian_origin, number, rank;
    uint32_t owner;
} entry_fields;

PT_INLINE pontis_error *add_record(pt_sorter *sorter, size_t lane, size_t bucket, pt_sort_key key, pt_id id,
                                   const void *fields, size_t field_bytes, pt_packed_values values) {
    char *at = NULL;
    pontis_error *err =
        pt_sorter_add(sorter, lane, bucket, key, id.length + 1 + field_bytes + values.size, &at);
    if (err) return err;
    if (id.length) at = mempcpy(at, id.text, id.length);
    *at++ = '\0';
    memcpy(at, fields, field_bytes);
    if (values.size) memcpy(at + field_bytes, values.data, values.size);
    return NULL;
}

/* Gives a node with the id's text and the values, and copies out the fields. */
PT_INLINE pt_node_record read_record(const pt_record *record, void *fields, size_t field_bytes) {
    const size_t length = strlen(record->data), values_at = length + 1 + field_bytes;
    memcpy(fields, record->data + length + 1, field_bytes);
    return (pt_node_record){.id = {.length = (uint32_t)length, .text = record->data},
                            .values = {.data = record->data + values_at, .size = record->size - values_at}};
}

static bool is_time(const pt_column *column) {
    return column->kind == PT_INT64 && !strcmp(column->name, PT_TIME_COLUMN);
}

pontis_error *pt_node_sorter_open(const pt_build_context *build, pt_node_sorter **out) {
    const pt_schema *schema = &build->schema;
    const pt_split_rule *rule = &build->options->splits[PT_NODES];
    pt_node_sorter *nodes = *out = pt_arena_alloc(build->memory, 1, sizeof *nodes);
    size_t *first = pt_arena_alloc(build->memory, schema->type_count[PT_NODES] + 1, sizeof *first);
    const size_t bounds = build->options->num_partitions + 1;
    uint64_t *handles = pt_arena_alloc(build->memory, 2 * bounds, sizeof *handles);
    if (!nodes || !first || !handles) return pt_out_of_memory();
    *nodes = (pt_node_sorter){.build = build,
                              .first_handles = handles,
                              .first_hashed_handles = handles + bounds,
                              .first_column = first};
    bool labels = false, times = false;
    for (size_t c = 0; c < schema->column_count && schema->columns[c].entity == PT_NODES; c++) {
        labels |= schema->columns[c].label_kind != PT_NOT_A_LABEL;
        times |= is_time(&schema->columns[c]);
        first[schema->columns[c].type + 1]++;
    }
    for (uint32_t t = 0; t < schema->type_count[PT_NODES]; t++) first[t + 1] += first[t];
    if (rule->text && !labels)
        return PT_ERROR(
            PT_EMISMATCH,
            "--split_nodes finds no labelled nodes to split: --column NAME:label names the column");
    if (rule->by_time && !times)
        return PT_ERROR(PT_EMISMATCH,
                        "--split_nodes by time needs nodes with times: --column NAME:time names the column");
    pontis_error *err = pt_sorter_new(pt_build_sorting(build, !build->all_declared), &nodes->sorted);
    if (!err) err = pt_sorter_new(pt_build_sorting(build, false), &nodes->directory);
    if (!err && (rule->text || build->options->skip_bad_rows))
        err = pt_sorter_new(pt_build_sorting(build, false), &nodes->staged);
    return err;
}

void pt_node_sorter_close(pt_node_sorter *nodes) {
    if (!nodes) return;
    pt_sorter_free(nodes->staged);
    pt_sorter_free(nodes->sorted);
    pt_sorter_free(nodes->directory);
}

/* By type and split; then numbers by value, before texts by their bytes. */
pontis_error *pt_node_sorter_add_to(pt_node_sorter *nodes, size_t lane, const pt_node_record *node,
                                    pt_origin origin, uint32_t partition) {
    uint64_t start = 0;
    if (node->id.length) memcpy(&start, node->id.text, PT_MIN(node->id.length, sizeof start));
    const pt_sort_key key = {.high =
                                 ((uint64_t)node->type * PT_SPLITS + node->split) * 2 + (node->id.length > 0),
                             .low = node->id.length ? be64toh(start) : node->id.number};
    const sorted_fields fields = {.origin = origin, .weight = node->weight};
    return add_record(nodes->sorted, lane, partition, key, node->id, &fields, sizeof fields, node->values);
}

static pontis_error *sort_node(pt_node_sorter *nodes, size_t lane, const pt_node_record *node,
                               pt_origin origin) {
    return pt_node_sorter_add_to(
        nodes, lane, node, origin,
        pt_directory_partition(pt_id_hash(node->id), nodes->build->options->num_partitions));
}

static pt_node_record read_sorted(const pt_node_sorter *nodes, const pt_record *record, pt_origin *origin) {
    sorted_fields fields;
    pt_node_record node = read_record(record, &fields, sizeof fields);
    node.type = (uint32_t)(record->key.high / 2 / PT_SPLITS);
    node.split = (pt_split)(record->key.high / 2 % PT_SPLITS);
    node.weight = fields.weight;
    node.id.space = nodes->build->schema.id_space_per_type ? node.type : 0;
    node.id.number = node.id.length ? 0 : record->key.low;
    *origin = fields.origin;
    return node;
}

pontis_error *pt_node_sorter_add(pt_node_sorter *nodes, size_t lane, const pt_node_record *node,
                                 pt_origin origin) {
    if (!nodes->staged || !nodes->build->declared[node->id.space])
        return sort_node(nodes, lane, node, origin);
    const staged_fields fields = {.big_endian_origin = htobe64(origin),
                                  .number = node->id.number,
                                  .weight = node->weight,
                                  .type = (uint16_t)node->type,
                                  .split = (uint8_t)node->split};
    const pt_sort_key key = {.high = pt_id_hash(node->id), .low = node->id.space};
    return add_record(nodes->staged, lane, pt_scale(key.high, nodes->build->options->num_partitions), key,
                      node->id, &fields, sizeof fields, node->values);
}

/* Returns whether the node has a label, and is of a type to split. */
static bool find_label_and_time(const pt_node_sorter *nodes, const pt_node_record *node, int64_t *time) {
    pt_packed_values rest = node->values;
    const char *only = nodes->build->options->split_node_type;
    if (only && strcmp(nodes->build->schema.types[PT_NODES][node->type].name, only) != 0) return false;
    bool labelled = false;
    for (size_t c = nodes->first_column[node->type]; c < nodes->first_column[node->type + 1]; c++) {
        const pt_column *column = &nodes->build->schema.columns[c];
        const char *values = NULL;
        size_t count = 0;
        if (!pt_unpack_values(&rest, column, &values, &count)) break;
        labelled |= values && column->label_kind != PT_NOT_A_LABEL;
        if (values && is_time(column)) memcpy(time, values, sizeof *time);
    }
    return labelled;
}

static pontis_error *split_node(pt_split_pass *pass, pt_node_record *node, pt_origin origin) {
    pt_node_sorter *nodes = pass->stage;
    if (nodes->build->options->splits[PT_NODES].text) {
        const uint64_t random_key = pt_subkey(nodes->build->options->seed, pass->key.high);
        int64_t time = PT_NO_TIME;
        const bool labelled = find_label_and_time(nodes, node, &time);
        pass->had_splits |= node->split != PT_NO_SPLIT;
        if (!pass->assigning) return labelled ? pt_split_pass_add(pass, time, random_key) : NULL;
        node->split = labelled ? pt_split_pass_assign(pass, time, random_key) : PT_NO_SPLIT;
    }
    return sort_node(nodes, pass->lane, node, origin);
}

/* The pass keeps the last record, without its values, to know a duplicate. */
static pontis_error *visit_staged(void *context, const pt_record *record) {
    pt_split_pass *pass = context;
    const pt_node_sorter *nodes = pass->stage;
    staged_fields fields;
    pt_node_record node = read_record(record, &fields, sizeof fields);
    const pt_origin origin = be64toh(fields.big_endian_origin);
    node.id.space = (uint32_t)record->key.low;
    node.id.number = fields.number;
    node.type = fields.type;
    node.split = (pt_split)fields.split;
    node.weight = fields.weight;
    pt_split_pass_enter(pass, record->key);
    if (pass->kept.size && !strcmp(pass->kept.data, record->data)) {
        memcpy(&fields, (char *)pass->kept.data + node.id.length + 1, sizeof fields);
        return pass->assigning
                   ? pt_refuse_duplicate(nodes->build, node.id, origin, be64toh(fields.big_endian_origin))
                   : NULL;
    }
    pass->kept.size = 0;
    pontis_error *err = pt_buffer_append(&pass->kept, record->data, record->size - node.values.size);
    return err ? err : split_node(pass, &node, origin);
}

/* The numbering of one partition. */
typedef struct {
    const pt_node_sorter *nodes;
    size_t lane;
    uint32_t partition;
    pt_id_totals totals;
} numbering;

static pontis_error *number_node(void *context, const pt_record *record) {
    numbering *part = context;
    const pt_build_context *build = part->nodes->build;
    pt_origin origin = 0;
    const pt_id id = read_sorted(part->nodes, record, &origin).id;
    const pt_sort_key key = {.high = pt_id_hash(id), .low = id.space};
    const entry_fields fields = {.big_endian_origin = htobe64(origin),
                                 .number = id.number,
                                 .rank = part->totals.count++,
                                 .owner = part->partition};
    part->totals.positions = PT_MAX(part->totals.positions, pt_id_position(id, build->id_spaces) + 1);
    part->totals.text_bytes += pt_id_text_bytes(id);
    return add_record(part->nodes->directory, part->lane,
                      pt_directory_partition(key.high, build->options->num_partitions), key, id, &fields,
                      sizeof fields, (pt_packed_values){0});
}

static pontis_error *number_partition(void *context, size_t partition, size_t lane) {
    numbering *result = (numbering *)context + partition;
    numbering part = {.nodes = result->nodes, .lane = lane, .partition = (uint32_t)partition};
    pontis_error *err = pt_sorter_scan(part.nodes->sorted, partition, number_node, &part);
    *result = part; /* only now, since the results of other threads share its cache lines */
    return err;
}

pontis_error *pt_node_sorter_finish(pt_node_sorter *nodes, pt_id_totals *out) {
    const pt_build_context *build = nodes->build;
    const size_t partitions = build->options->num_partitions;
    numbering all = {0}, *parts = pt_arena_alloc(build->memory, partitions, sizeof *parts);
    if (!parts) return pt_out_of_memory();
    for (size_t p = 0; p < partitions; p++) parts[p].nodes = nodes;
    pontis_error *err =
        nodes->staged ? pt_split_staged(build, PT_NODES, &nodes->staged, visit_staged, nodes) : NULL;
    if (!err) err = pt_sorter_finish(nodes->sorted, build->pool);
    if (!err) err = pt_try_each(build->pool, partitions, number_partition, parts);
    if (!err) err = pt_sorter_finish(nodes->directory, build->pool);
    if (err) return err;
    for (size_t p = 0; p < partitions; p++) {
        nodes->first_handles[p + 1] = nodes->first_hashed_handles[p + 1] = all.totals.count +=
            parts[p].totals.count;
        all.totals.text_bytes += parts[p].totals.text_bytes;
        all.totals.positions = PT_MAX(all.totals.positions, parts[p].totals.positions);
    }
    *out = all.totals;
    if (!out->count && !build->options->compacts) return PT_ERROR(PT_EDATA, "the input has no nodes");
    return out->count > MAX_NODES ? PT_ERROR(PT_ELIMIT, "the input has more than 2^46 nodes") : NULL;
}

const uint64_t *pt_node_sorter_first_handles(const pt_node_sorter *nodes) {
    return nodes->first_handles;
}

typedef struct {
    const pt_node_sorter *nodes;
    uint64_t *next;
} weighing;

/* A missing value of a fixed width takes as much as any. A list of labels is left out: see placer.h. */
static pontis_error *weigh_node(void *context, const pt_record *record) {
    weighing *job = context;
    const pt_schema *schema = &job->nodes->build->schema;
    pt_node_record node = read_sorted(job->nodes, record, &(pt_origin){0});
    uint64_t bytes = NODE_BYTES + node.id.length;
    for (size_t c = job->nodes->first_column[node.type]; c < job->nodes->first_column[node.type + 1]; c++) {
        const pt_column *column = &schema->columns[c];
        size_t count = 0;
        if (!pt_unpack_values(&node.values, column, &(const char *){NULL}, &count)) break;
        if (column->width || column->label_kind) count = column->width;
        bytes += count * pt_column_value_size(column) + (column->width ? 0 : sizeof(uint32_t));
    }
    *job->next++ = bytes;
    return NULL;
}

pontis_error *pt_node_sorter_weigh(const pt_node_sorter *nodes, size_t partition, uint64_t *bytes) {
    return pt_sorter_scan(nodes->sorted, partition, weigh_node,
                          &(weighing){.nodes = nodes, .next = bytes + nodes->first_handles[partition]});
}

/* Each partition's scan has a copy. */
typedef struct {
    const pt_node_sorter *nodes;
    pt_sorter *moved;
    uint32_t *places;
    size_t lane;
    uint64_t handle;
} moving;

static pontis_error *move_node(void *context, const pt_record *record) {
    moving *job = context;
    sorted_fields fields;
    const pt_node_record node = read_record(record, &fields, sizeof fields);
    fields.origin = job->handle;
    return add_record(job->moved, job->lane, job->places[job->handle++], record->key, node.id, &fields,
                      sizeof fields, node.values);
}

static pontis_error *move_partition(void *context, size_t partition, size_t lane) {
    moving job = *(moving *)context;
    job.lane = lane;
    job.handle = job.nodes->first_handles[partition];
    return pt_sorter_scan(job.nodes->sorted, partition, move_node, &job);
}

static pontis_error *renumber_node(void *context, const pt_record *record) {
    moving *job = context;
    sorted_fields fields;
    read_record(record, &fields, sizeof fields);
    job->places[fields.origin] = (uint32_t)job->handle++;
    return NULL;
}

static pontis_error *renumber_partition(void *context, size_t partition, size_t lane) {
    (void)lane;
    moving job = *(moving *)context;
    job.handle = job.nodes->first_handles[partition];
    return pt_sorter_scan(job.moved, partition, renumber_node, &job);
}

pontis_error *pt_node_sorter_move(pt_node_sorter *nodes, uint32_t *places) {
    const pt_build_context *build = nodes->build;
    const size_t partitions = build->options->num_partitions;
    moving job = {.nodes = nodes, .places = places};
    pontis_error *err = pt_sorter_new(pt_build_sorting(build, false), &job.moved);
    if (!err) err = pt_try_each(build->pool, partitions, move_partition, &job);
    pt_sorter_free(nodes->sorted);
    nodes->sorted = job.moved;
    if (!err) err = pt_sorter_finish(job.moved, build->pool);
    if (err) return err;
    uint64_t *first = memset(nodes->first_handles, 0, (partitions + 1) * sizeof *first);
    for (uint64_t node = 0; node < nodes->first_hashed_handles[partitions]; node++) first[places[node] + 1]++;
    for (size_t p = 0; p < partitions; p++) first[p + 1] += first[p];
    nodes->new_handles = places;
    return pt_try_each(build->pool, partitions, renumber_partition, &job);
}

typedef struct {
    const pt_node_sorter *nodes;
    pt_entry_visitor *visit;
    void *context;
} scan;

static pontis_error *visit_entry(void *context, const pt_record *record) {
    const scan *job = context;
    entry_fields fields;
    pt_directory_entry entry = {.id = read_record(record, &fields, sizeof fields).id,
                                .hash = record->key.high};
    entry.id.space = (uint32_t)record->key.low;
    entry.id.number = fields.number;
    entry.handle = job->nodes->first_hashed_handles[fields.owner] + fields.rank;
    if (job->nodes->new_handles) entry.handle = job->nodes->new_handles[entry.handle];
    entry.origin = be64toh(fields.big_endian_origin);
    return job->visit(job->context, &entry);
}

pontis_error *pt_node_sorter_scan_directory(const pt_node_sorter *nodes, size_t partition,
                                            pt_entry_visitor *visit, void *context) {
    return pt_sorter_scan(nodes->directory, partition, visit_entry,
                          &(scan){.nodes = nodes, .visit = visit, .context = context});
}

static pontis_error *write_node(void *context, const pt_record *record) {
    const scan *job = context;
    const pt_node_record node = read_sorted(job->nodes, record, &(pt_origin){0});
    return pt_partition_writer_add_node(job->context, &node);
}

static pontis_error *write_entry(void *writer, const pt_directory_entry *entry) {
    return pt_partition_writer_add_entry(writer, entry->hash, entry->id.text, entry->id.length,
                                         entry->handle);
}

pontis_error *pt_node_sorter_write(const pt_node_sorter *nodes, size_t partition,
                                   pt_partition_writer *writer) {
    pontis_error *err =
        pt_sorter_scan(nodes->sorted, partition, write_node, &(scan){.nodes = nodes, .context = writer});
    return err ? err : pt_node_sorter_scan_directory(nodes, partition, write_entry, writer);
}

pt_place pt_node_name(const pt_schema *schema, pt_id id) {
    pt_place name;
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, id.number);
    snprintf(name.text, sizeof name.text, "the %s %s",
             schema->id_space_per_type ? schema->types[PT_NODES][id.space].name : "node",
             pt_show(id.length ? (pt_string_view){id.text, id.length} : pt_string_view_of(digits)).text);
    return name;
}

typedef struct {
    const pt_node_sorter *nodes;
    uint64_t ahead;
    pt_place name;
} node_search;

static pontis_error *name_if_reached(void *context, const pt_record *record) {
    node_search *search = context;
    if (!search->ahead--)
        search->name = pt_node_name(&search->nodes->build->schema,
                                    read_sorted(search->nodes, record, &(pt_origin){0}).id);
    return NULL;
}

pt_place pt_node_sorter_name(const pt_node_sorter *nodes, uint64_t handle) {
    const uint32_t owner =
        pt_handle_owner(nodes->first_handles, nodes->build->options->num_partitions, handle);
    node_search search = {.nodes = nodes, .ahead = handle - nodes->first_handles[owner], .name = {"a node"}};
    pt_error_free(pt_sorter_scan(nodes->sorted, owner, name_if_reached, &search));
    return search.name;
}

pontis_error *pt_refuse_duplicate(const pt_build_context *build, pt_id id, pt_origin origin,
                                  pt_origin first) {
    return pt_input_log_bad_row(build->log, origin,
                                PT_ERROR(PT_EDATA, "%s: %s is a duplicate of the one at %s",
                                         pt_input_log_place(build->log, origin, 0).text,
                                         pt_node_name(&build->schema, id).text,
                                         pt_input_log_place(build->log, first, PT_WHOLE_ROW).text));
}
