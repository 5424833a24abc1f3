/* Nodes and the directory. */
#include <endian.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/try_each.h"
#include "graph_engine/build/parts.h"

/* An edge's sort key has room for this many sources. */
#define MAX_NODES (UINT64_C(1) << PT_HANDLE_BITS)

/* These follow the text. A node's values come last. */
typedef struct __attribute__((packed)) {
    pt_origin origin;
    float weight;
} node_fields;

typedef struct __attribute__((packed)) {
    uint64_t big_endian_origin; /* so that the earlier of two duplicates comes first */
    uint64_t number, rank;
    uint32_t owner;
} entry_fields;

pontis_error *pt_sort_with_id(pt_sorter *sorter, size_t lane, size_t bucket, pt_sort_key key, pt_id id,
                              size_t more_bytes, char **more) {
    pontis_error *err = pt_sorter_add(sorter, lane, bucket, key, id.length + 1 + more_bytes, more);
    if (err) return err;
    if (id.length) memcpy(*more, id.text, id.length);
    (*more)[id.length] = '\0';
    *more += id.length + 1;
    return NULL;
}

/* By type and split; then numbers by value, before texts by their bytes. */
static pt_sort_key node_key(const pt_node_record *node) {
    uint64_t start = 0;
    if (node->id.length) memcpy(&start, node->id.text, PT_MIN(node->id.length, sizeof start));
    return (pt_sort_key){((uint64_t)node->type * PT_SPLITS + node->split) * 2 + (node->id.length > 0),
                         node->id.length ? be64toh(start) : node->id.number};
}

pontis_error *pt_builder_sort_node(pt_builder *builder, size_t lane, const pt_node_record *node,
                                   pt_origin origin) {
    const uint32_t owner = pt_directory_partition(pt_id_hash(node->id), builder->options->num_partitions);
    const node_fields fields = {origin, node->weight};
    char *more = NULL;
    pontis_error *err = pt_sort_with_id(builder->nodes, lane, owner, node_key(node), node->id,
                                        sizeof fields + node->values.size, &more);
    if (err) return err;
    memcpy(more, &fields, sizeof fields);
    if (node->values.size) memcpy(more + sizeof fields, node->values.data, node->values.size);
    return NULL;
}

static pt_node_record read_node(const pt_builder *builder, const pt_record *record, pt_origin *origin) {
    const size_t length = strlen(record->data), values_at = length + 1 + sizeof(node_fields);
    const uint32_t type = (uint32_t)(record->key.high / 2 / PT_SPLITS);
    node_fields fields;
    memcpy(&fields, record->data + length + 1, sizeof fields);
    *origin = fields.origin;
    return (pt_node_record){.id = {.space = builder->schema.id_space_per_type ? type : 0,
                                   .length = (uint32_t)length,
                                   .number = length ? 0 : record->key.low,
                                   .text = record->data},
                            .type = type,
                            .split = (pt_split)(record->key.high / 2 % PT_SPLITS),
                            .weight = fields.weight,
                            .values = {record->data + values_at, record->size - values_at}};
}

typedef struct {
    pt_id id;
    uint64_t hash, handle;
    pt_origin origin;
} directory_entry;

static directory_entry read_entry(const pt_builder *builder, const pt_record *record) {
    const size_t length = record->size - 1 - sizeof(entry_fields);
    entry_fields fields;
    memcpy(&fields, record->data + length + 1, sizeof fields);
    return (directory_entry){.id = {(uint32_t)record->key.low, (uint32_t)length, fields.number, record->data},
                             .hash = record->key.high,
                             .handle = builder->first_handles[fields.owner] + fields.rank,
                             .origin = be64toh(fields.big_endian_origin)};
}

/* Among the ids of undeclared nodes, where nothing else would catch a slip. */
typedef struct {
    uint64_t numbers, words;
    pt_shown example;
} id_census;

typedef struct {
    pt_builder *builder;
    size_t lane;
    uint32_t partition;
    uint64_t count, text_bytes, last_position;
    id_census census;
} partition_numbering;

/* The id's text ends in NUL. */
static void count_id(id_census *census, pt_id id) {
    const size_t digits = strspn(id.text, "0123456789");
    if (digits == id.length) {
        census->numbers++;
        return;
    }
    if (!census->words++) census->example = pt_show((pt_string_view){id.text, id.length});
}

static void warn_of_odd_ids(const partition_numbering *scans, size_t count) {
    id_census all = {0};
    for (size_t p = 0; p < count; p++) {
        if (!all.words) all.example = scans[p].census.example;
        all.numbers += scans[p].census.numbers;
        all.words += scans[p].census.words;
    }
    if (all.words && all.words <= all.numbers)
        pt_log(PT_LOG_WARNING,
               "ids are kept exactly as typed: %s are whole numbers and %s not, such as %s. With --nodes, an "
               "id that is a mistake is an error",
               pt_count_text(all.numbers).text, pt_count_text(all.words).text, all.example.text);
}

static pontis_error *list_node(void *context, const pt_record *record) {
    partition_numbering *scan = context;
    pt_origin origin = 0;
    const pt_id id = read_node(scan->builder, record, &origin).id;
    const uint64_t hash = pt_id_hash(id);
    const entry_fields fields = {htobe64(origin), id.number, scan->count++, scan->partition};
    const size_t bucket = pt_directory_partition(hash, scan->builder->options->num_partitions);
    char *more = NULL;
    pontis_error *err = pt_sort_with_id(scan->builder->directory, scan->lane, bucket,
                                        (pt_sort_key){hash, id.space}, id, sizeof fields, &more);
    if (!err) memcpy(more, &fields, sizeof fields);
    scan->last_position = PT_MAX(scan->last_position, pt_id_position(id, scan->builder->spaces));
    scan->text_bytes += pt_id_text_bytes(id);
    if (!scan->builder->declared[id.space]) count_id(&scan->census, id);
    return err;
}

static pontis_error *number_partition(void *context, size_t partition, size_t lane) {
    partition_numbering *result = (partition_numbering *)context + partition, scan = *result;
    scan.lane = lane;
    scan.partition = (uint32_t)partition;
    pontis_error *err = pt_sorter_scan(scan.builder->nodes, partition, list_node, &scan);
    *result = scan;
    return err;
}

static pontis_error *plan_table(pt_builder *builder, size_t nodes, size_t text_bytes, size_t positions) {
    const size_t hashed_bytes = pt_id_table_bytes(nodes, text_bytes);
    const bool array_fits =
        nodes < UINT32_MAX && positions <= PT_MIN(hashed_bytes, builder->table_bytes) / sizeof(uint32_t);
    const size_t slices = builder->slice_count =
        array_fits ? 1 : pt_ceil_div(hashed_bytes, builder->table_bytes);
    if (array_fits) return pt_id_table_use_array(&builder->table, positions, builder->spaces);
    builder->table.other_slices = slices - 1;
    return pt_id_table_reserve(&builder->table, pt_ceil_div(nodes, slices), text_bytes / slices);
}

pontis_error *pt_builder_number_nodes(pt_builder *builder) {
    const size_t partitions = builder->options->num_partitions;
    uint64_t *first = builder->first_handles =
        pt_arena_alloc(&builder->memory, partitions + 1, sizeof *first);
    partition_numbering *scans = pt_arena_alloc(&builder->memory, partitions, sizeof *scans);
    if (!first || !scans) return pt_out_of_memory();
    for (size_t p = 0; p < partitions; p++) scans[p].builder = builder;
    pontis_error *err = pt_builder_deal_nodes(builder);
    if (!err) err = pt_sorter_finish(builder->nodes, builder->pool);
    if (!err) err = pt_try_each(builder->pool, partitions, number_partition, scans);
    if (!err) err = pt_sorter_finish(builder->directory, builder->pool);
    uint64_t text_bytes = 0, positions = 0;
    for (size_t p = 0; p < partitions; p++) {
        first[p + 1] = first[p] + scans[p].count;
        text_bytes += scans[p].text_bytes;
        positions = PT_MAX(positions, scans[p].last_position + 1);
    }
    if (!err && !builder->schema.id_space_per_type && !builder->options->text_ids)
        warn_of_odd_ids(scans, partitions);
    if (!err && !first[partitions]) err = PT_ERROR(PT_EDATA, "the input has no nodes");
    if (!err && first[partitions] > MAX_NODES)
        err = PT_ERROR(PT_ELIMIT, "the input has more than 2^46 nodes");
    return err ? err : plan_table(builder, first[partitions], text_bytes, positions);
}

typedef struct {
    pt_builder *builder;
    pt_origin last_origin;
} sweep;

static pontis_error *advance_to(pt_builder *builder, size_t slice) {
    pontis_error *err = NULL;
    for (; !err && builder->loaded_slice < slice; builder->loaded_slice++) {
        err = pt_builder_resume_edges(builder);
        pt_id_table_clear(&builder->table);
    }
    return err;
}

pontis_error *pt_builder_duplicate(pt_builder *builder, pt_id id, pt_origin origin, pt_origin first) {
    return pt_builder_bad_row(builder, origin,
                              PT_ERROR(PT_EDATA, "%s: %s is a duplicate of the one at %s",
                                       pt_builder_place_id(builder, origin, 0).text,
                                       pt_builder_name_node(builder, id).text,
                                       pt_builder_place(builder, first).text));
}

/* Under --skip_bad_rows the duplicates are gone by now. */
static pontis_error *load_entry(void *context, const pt_record *record) {
    sweep *walk = context;
    pt_builder *builder = walk->builder;
    const directory_entry entry = read_entry(builder, record);
    pontis_error *err = advance_to(builder, pt_scale(entry.hash, builder->slice_count));
    if (err) return err;
    if (pt_id_table_find(&builder->table, entry.id, entry.hash) != PT_NO_HANDLE)
        return pt_builder_duplicate(builder, entry.id, entry.origin, walk->last_origin);
    walk->last_origin = entry.origin;
    return pt_id_table_add(&builder->table, entry.id, entry.hash, entry.handle);
}

pontis_error *pt_builder_sweep(pt_builder *builder) {
    const size_t partitions = builder->options->num_partitions;
    sweep walk = {.builder = builder};
    builder->loaded_slice = 0;
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < partitions; p++)
        err = pt_sorter_scan(builder->directory, p, load_entry, &walk);
    if (!err) err = advance_to(builder, builder->slice_count - 1);
    return err ? err : pt_builder_resume_edges(builder);
}

typedef struct {
    const pt_builder *builder;
    uint64_t ahead;
    pt_place name;
} node_search;

static pontis_error *name_if_reached(void *context, const pt_record *record) {
    node_search *search = context;
    pt_origin origin = 0;
    if (!search->ahead--)
        search->name = pt_builder_name_node(search->builder, read_node(search->builder, record, &origin).id);
    return NULL;
}

pt_place pt_builder_name_handle(const pt_builder *builder, uint64_t handle) {
    const uint32_t owner = pt_builder_owner(builder, handle);
    node_search search = {builder, handle - builder->first_handles[owner], {"a node"}};
    pt_error_free(pt_sorter_scan(builder->nodes, owner, name_if_reached, &search));
    return search.name;
}

typedef struct {
    const pt_builder *builder;
    pt_partition_writer *writer;
} node_writing;

static pontis_error *write_node(void *context, const pt_record *record) {
    const node_writing *job = context;
    pt_origin origin = 0;
    const pt_node_record node = read_node(job->builder, record, &origin);
    return pt_partition_writer_add_node(job->writer, &node);
}

static pontis_error *write_entry(void *context, const pt_record *record) {
    const node_writing *job = context;
    const directory_entry entry = read_entry(job->builder, record);
    return pt_partition_writer_add_entry(job->writer, entry.hash, entry.id.text, entry.id.length,
                                         entry.handle);
}

pontis_error *pt_builder_write_nodes(pt_builder *builder, uint32_t partition, pt_partition_writer *writer) {
    node_writing job = {builder, writer};
    pontis_error *err = pt_sorter_scan(builder->nodes, partition, write_node, &job);
    return err ? err : pt_sorter_scan(builder->directory, partition, write_entry, &job);
}
