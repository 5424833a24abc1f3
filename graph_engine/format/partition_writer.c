#include "graph_engine/format/partition_writer.h"

#include <float.h>

#include "graph_engine/format/column_writer.h"
#include "graph_engine/format/index_writer.h"
#include "sampler/weight_tree.h"

struct pt_partition_writer {
    pt_graph_writer *graph;
    const pt_graph_plan *plan;
    const pt_schema *schema;
    uint32_t partition;
    pt_buffer groups[PT_ENTITIES];
    uint64_t count[PT_ENTITIES], last_hash;
    pt_column_writer columns;

    /* Edges go to the open row. */
    uint64_t row, row_start;
    float heaviest;
    uint32_t last_type;
    uint64_t last_neighbor;
    int64_t last_time;
    size_t row_group; /* the node group of the open train row */
    uint64_t row_group_start;

    pt_sorter *ranking;      /* with several edge types: edges by type and position */
    pt_spool ranked_weights; /* only their tree is stored */
    pt_sorter *timing;       /* with times: edges by run and time */
    pt_spool timed_weights;
    uint64_t run_start;
    uint32_t least_weight, most_weight, any_weight; /* of edges, as bits; the last has those of all */
    pt_draft_section slots[];
};

/* The sections that are left out here hold indexes. */
static const uint8_t item_sizes[PT_SECTION_KINDS] = {
    [PT_SECTION_ID_NUMBERS] = 8,        [PT_SECTION_ID_TEXT] = 1,
    [PT_SECTION_NODE_WEIGHTS] = 4,      [PT_SECTION_NODE_WEIGHT_SUMS] = 8,
    [PT_SECTION_POPULARITY] = 4,        [PT_SECTION_POPULARITY_SUMS] = 8,
    [PT_SECTION_DIRECTORY_HASHES] = 8,  [PT_SECTION_DIRECTORY_TEXT] = 1,
    [PT_SECTION_EDGE_TYPES] = 2,        [PT_SECTION_EDGE_TIMES] = 8,
    [PT_SECTION_EDGE_WEIGHTS] = 4,      [PT_SECTION_EDGE_WEIGHT_SUMS] = 8,
    [PT_SECTION_ROW_HEAVIEST] = 4,      [PT_SECTION_RANKED_WEIGHT_SUMS] = 8,
    [PT_SECTION_SORTED_TIMES] = 8,      [PT_SECTION_TIME_FENCES] = 8,
    [PT_SECTION_TIMED_WEIGHT_SUMS] = 8,
};

PT_INLINE pontis_error *add(pt_partition_writer *writer, pt_section_kind kind, const void *item) {
    return pt_spool_append(&writer->slots[kind].spool, item, item_sizes[kind]);
}

static pontis_error *start_sections(pt_partition_writer *writer) {
    const pt_graph_plan *plan = writer->plan;
    pt_draft_section *slots = writer->slots;
    for (size_t slot = 0; slot < pt_slot_count(writer->schema); slot++) {
        slots[slot].spool.scratch = plan->scratch;
        if (slot < PT_COUNT(item_sizes)) slots[slot].item_size = item_sizes[slot];
    }
    writer->ranked_weights.scratch = writer->timed_weights.scratch = plan->scratch;
    /* Handles have one width in all partitions. */
    slots[PT_SECTION_DIRECTORY_HANDLES].largest = PT_MAX(plan->node_count, 1) - 1;
    slots[PT_SECTION_NEIGHBORS].largest = slots[PT_SECTION_TIMED_NEIGHBORS].largest =
        slots[PT_SECTION_DIRECTORY_HANDLES].largest;
    slots[PT_SECTION_NEIGHBORS].packed = slots[PT_SECTION_TIMED_NEIGHBORS].packed =
        slots[PT_SECTION_RANKED_EDGES].packed = slots[PT_SECTION_TIME_ORDER].packed = !plan->wide;
    writer->least_weight = UINT32_MAX;
    /* The largest sections are spooled narrow where they can be. */
    slots[PT_SECTION_NEIGHBORS].item_size = slots[PT_SECTION_TIMED_NEIGHBORS].item_size =
        plan->wide || slots[PT_SECTION_DIRECTORY_HANDLES].largest > UINT32_MAX ? 8 : 4;
    slots[PT_SECTION_ID_NUMBERS].omitted = true;
    pontis_error *err = pt_draft_add_index(&slots[PT_SECTION_ID_OFFSETS], 0);
    if (!err) err = pt_draft_add_index(&slots[PT_SECTION_DIRECTORY_OFFSETS], 0);
    if (!err) err = pt_draft_add_index(&slots[PT_SECTION_ROW_OFFSETS], 0);
    return err ? err : pt_column_writer_open(&writer->columns, writer->schema, slots);
}

pontis_error *pt_partition_writer_open(pt_graph_writer *graph, uint32_t partition,
                                       pt_partition_writer **out) {
    *out = NULL;
    const pt_graph_plan *plan = NULL;
    pontis_error *err = pt_graph_writer_plan(graph, partition, &plan);
    if (err) return err;
    pt_partition_writer *writer = *out =
        calloc(1, sizeof *writer + pt_slot_count(plan->schema) * sizeof(pt_draft_section));
    if (!writer) return pt_out_of_memory();
    *writer =
        (pt_partition_writer){.graph = graph, .plan = plan, .schema = plan->schema, .partition = partition};
    const bool typed = plan->schema->type_count[PT_EDGES] > 1, timed = plan->schema->timed_edges;
    const pt_sorter_settings sorting = {.scratch = plan->scratch,
                                        .buckets = 1,
                                        .lanes = 1,
                                        .lane_bytes = plan->sort_bytes / (typed && timed ? 2 : 1)};
    err = start_sections(writer);
    if (!err && typed) err = pt_sorter_new(sorting, &writer->ranking);
    if (!err && timed) err = pt_sorter_new(sorting, &writer->timing);
    return err;
}

void pt_partition_writer_close(pt_partition_writer *writer) {
    if (!writer) return;
    for (size_t slot = 0; slot < pt_slot_count(writer->schema); slot++)
        pt_spool_free(&writer->slots[slot].spool);
    pt_spool_free(&writer->ranked_weights);
    pt_spool_free(&writer->timed_weights);
    pt_column_writer_close(&writer->columns);
    pt_sorter_free(writer->ranking);
    pt_sorter_free(writer->timing);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) pt_buffer_free(&writer->groups[entity]);
    free(writer);
}

static pontis_error *refuse(const pt_partition_writer *writer, const char *what) {
    return PT_ERROR(PT_EINVAL, "partition %u was given %s that is out of order or out of range",
                    writer->partition, what);
}

static pt_group *last_group(const pt_buffer *groups) {
    return groups->size ? (pt_group *)((char *)groups->data + groups->size) - 1 : NULL;
}

/* What depends on rank order: the groups and the columns. */
PT_INLINE pontis_error *add_ranked(pt_partition_writer *writer, pt_entity entity, uint32_t type,
                                   pt_split split, float weight, pt_packed_values values) {
    pt_group *group = last_group(&writer->groups[entity]);
    pontis_error *err = NULL;
    if (group && group->type == type && group->split == split) {
        group->count++;
        group->weight += weight;
    } else if (group && (group->type > type || (group->type == type && group->split > split))) {
        err = refuse(writer, "a type or split");
    } else {
        const pt_group next = {
            .partition = writer->partition, .type = type, .split = split, .count = 1, .weight = weight};
        err = pt_buffer_append(&writer->groups[entity], &next, sizeof next);
    }
    if (err || (!values.size && writer->columns.first[entity][type] == SIZE_MAX)) return err;
    return pt_column_writer_add(&writer->columns, entity, type, values);
}

/* Each section of text follows that of its offsets. */
static pontis_error *add_text(pt_draft_section *offsets, const char *text, size_t length) {
    pt_spool *texts = &offsets[1].spool;
    pontis_error *err = pt_spool_append(texts, text, length);
    return err ? err : pt_draft_add_index(offsets, pt_spool_size(texts));
}

static bool is_weight(float weight) {
    return weight >= 0 && weight <= FLT_MAX;
}

pontis_error *pt_partition_writer_add_node(pt_partition_writer *writer, const pt_node_record *node) {
    const bool weighted = writer->schema->weighted[PT_NODES];
    const float weight = weighted ? node->weight : 1;
    if (writer->count[PT_EDGES] || node->type >= writer->schema->type_count[PT_NODES] ||
        node->split >= PT_SPLITS || !is_weight(weight))
        return refuse(writer, "a node");
    writer->count[PT_NODES]++;
    if (!node->id.length) writer->slots[PT_SECTION_ID_NUMBERS].omitted = false;
    pontis_error *err = add(writer, PT_SECTION_ID_NUMBERS, &node->id.number);
    if (!err) err = add_text(&writer->slots[PT_SECTION_ID_OFFSETS], node->id.text, node->id.length);
    if (!err && weighted) err = add(writer, PT_SECTION_NODE_WEIGHTS, &weight);
    return err ? err : add_ranked(writer, PT_NODES, node->type, node->split, weight, node->values);
}

pontis_error *pt_partition_writer_add_entry(pt_partition_writer *writer, uint64_t hash, const char *text,
                                            size_t length, uint64_t handle) {
    const pt_graph_plan *plan = writer->plan;
    if (hash < writer->last_hash ||
        pt_directory_partition(hash, plan->partition_count) != writer->partition ||
        handle >= plan->node_count)
        return refuse(writer, "a directory entry");
    writer->last_hash = hash;
    pontis_error *err = add(writer, PT_SECTION_DIRECTORY_HASHES, &hash);
    if (!err) err = pt_draft_add_index(&writer->slots[PT_SECTION_DIRECTORY_HANDLES], handle);
    return err ? err : add_text(&writer->slots[PT_SECTION_DIRECTORY_OFFSETS], text, length);
}

static pontis_error *add_popularity(pt_partition_writer *writer) {
    pt_group *groups = writer->groups[PT_NODES].data;
    if (writer->row == writer->row_group_start + groups[writer->row_group].count) {
        writer->row_group_start = writer->row;
        writer->row_group++;
    }
    const float popularity = pt_popularity(writer->count[PT_EDGES] - writer->row_start);
    groups[writer->row_group].popularity += popularity;
    return add(writer, PT_SECTION_POPULARITY, &popularity);
}

static pontis_error *close_rows_before(pt_partition_writer *writer, uint64_t row) {
    pontis_error *err = NULL;
    for (; !err && writer->row < row; writer->row++) {
        err = pt_draft_add_index(&writer->slots[PT_SECTION_ROW_OFFSETS], writer->count[PT_EDGES]);
        if (!err && writer->row < writer->count[PT_NODES]) err = add_popularity(writer);
        if (!err && writer->schema->weighted[PT_EDGES])
            err = add(writer, PT_SECTION_ROW_HEAVIEST, &writer->heaviest);
        writer->row_start = writer->count[PT_EDGES];
        writer->heaviest = 0;
    }
    return err;
}

static bool edge_fits(const pt_partition_writer *writer, const pt_edge_record *edge, uint64_t row) {
    const pt_schema *schema = writer->schema;
    if (edge->source >= writer->count[PT_NODES] || edge->neighbor >= writer->plan->node_count ||
        edge->type >= schema->type_count[PT_EDGES] || edge->split < PT_TRAIN ||
        edge->split >= PT_TRAIN + pt_rows_per_node(schema))
        return false;
    if (row != writer->row || !writer->count[PT_EDGES]) return row >= writer->row;
    if (edge->type != writer->last_type) return edge->type > writer->last_type;
    if (edge->neighbor != writer->last_neighbor) return edge->neighbor > writer->last_neighbor;
    return !schema->timed_edges || edge->time >= writer->last_time;
}

/* The record is the weight and then the values. Splits already rise with the position. */
static pontis_error *rank_later(pt_partition_writer *writer, const pt_edge_record *edge, float weight) {
    const uint16_t type = (uint16_t)edge->type;
    const pt_sort_key key = {.high = (uint64_t)type * PT_SPLITS + edge->split,
                             .low = writer->count[PT_EDGES]};
    char *data = NULL;
    pontis_error *err = pt_sorter_add(writer->ranking, 0, 0, key, sizeof weight + edge->values.size, &data);
    if (err) return err;
    memcpy(data, &weight, sizeof weight);
    if (edge->values.size) memcpy(data + sizeof weight, edge->values.data, edge->values.size);
    return add(writer, PT_SECTION_EDGE_TYPES, &type);
}

static pontis_error *rank_now(void *context, const pt_record *record) {
    pt_partition_writer *writer = context;
    float weight = 0;
    memcpy(&weight, record->data, sizeof weight);
    const pt_packed_values values = {.data = record->data + sizeof weight,
                                     .size = record->size - sizeof weight};
    pontis_error *err = pt_draft_add_index(&writer->slots[PT_SECTION_RANKED_EDGES], record->key.low);
    if (!err && writer->schema->weighted[PT_EDGES])
        err = pt_spool_append(&writer->ranked_weights, &weight, sizeof weight);
    if (err) return err;
    return add_ranked(writer, PT_EDGES, (uint32_t)(record->key.high / PT_SPLITS),
                      (pt_split)(record->key.high % PT_SPLITS), weight, values);
}

typedef struct {
    uint64_t falling_position; /* its bytes, which break ties, sort it downwards */
    uint64_t neighbor;
    float weight;
} timed_edge;

#define TIMED_EDGE_BYTES (offsetof(timed_edge, weight) + sizeof(float))

static pontis_error *order_later(pt_partition_writer *writer, const pt_edge_record *edge, float weight) {
    const uint64_t position = writer->count[PT_EDGES];
    if (position == writer->row_start || edge->type != writer->last_type) writer->run_start = position;
    const pt_sort_key key = {.high = writer->run_start, .low = pt_time_order(edge->time)};
    char *data = NULL;
    pontis_error *err = pt_sorter_add(writer->timing, 0, 0, key, TIMED_EDGE_BYTES, &data);
    if (err) return err;
    memcpy(data, &(timed_edge){__builtin_bswap64(~position), edge->neighbor, weight}, TIMED_EDGE_BYTES);
    return add(writer, PT_SECTION_EDGE_TIMES, &edge->time);
}

PT_INLINE pontis_error *add_neighbor(pt_draft_section *neighbors, uint64_t handle) {
    return neighbors->item_size == sizeof(uint32_t)
               ? pt_spool_append(&neighbors->spool, &handle, sizeof(uint32_t))
               : pt_spool_append(&neighbors->spool, &handle, sizeof(uint64_t));
}

static pontis_error *order_now(void *context, const pt_record *record) {
    pt_partition_writer *writer = context;
    const uint64_t time = pt_time_order((int64_t)record->key.low);
    timed_edge edge = {0};
    memcpy(&edge, record->data, TIMED_EDGE_BYTES);
    pontis_error *err =
        pt_draft_add_index(&writer->slots[PT_SECTION_TIME_ORDER], ~__builtin_bswap64(edge.falling_position));
    if (!err) err = add_neighbor(&writer->slots[PT_SECTION_TIMED_NEIGHBORS], edge.neighbor);
    if (!err) err = add(writer, PT_SECTION_SORTED_TIMES, &time);
    if (err || !writer->schema->weighted[PT_EDGES]) return err;
    return pt_spool_append(&writer->timed_weights, &edge.weight, sizeof edge.weight);
}

PT_INLINE pontis_error *add_edge_weight(pt_partition_writer *writer, float weight) {
    uint32_t bits = 0;
    memcpy(&bits, &weight, sizeof bits);
    writer->least_weight = PT_MIN(writer->least_weight, bits);
    writer->most_weight = PT_MAX(writer->most_weight, bits);
    writer->any_weight |= bits;
    return add(writer, PT_SECTION_EDGE_WEIGHTS, &weight);
}

static void pack_edge_weights(pt_partition_writer *writer) {
    pt_draft_section *weights = &writer->slots[PT_SECTION_EDGE_WEIGHTS];
    weights->packed = true;
    weights->least = writer->least_weight;
    weights->shift = writer->any_weight ? (uint32_t)__builtin_ctz(writer->any_weight) : 0;
    weights->largest = (writer->most_weight - writer->least_weight) >> weights->shift;
}

pontis_error *pt_partition_writer_add_edge(pt_partition_writer *writer, const pt_edge_record *edge) {
    const bool weighted = writer->schema->weighted[PT_EDGES];
    const float weight = weighted ? edge->weight + 0.0F : 1; /* the sum is never -0 */
    const uint64_t row = (edge->split - PT_TRAIN) * writer->count[PT_NODES] + edge->source;
    if (!edge_fits(writer, edge, row) || !is_weight(weight)) return refuse(writer, "an edge");
    pontis_error *err = row == writer->row ? NULL : close_rows_before(writer, row);
    if (!err) err = add_neighbor(&writer->slots[PT_SECTION_NEIGHBORS], edge->neighbor);
    if (!err && writer->timing) err = order_later(writer, edge, weight);
    if (!err && weighted) err = add_edge_weight(writer, weight);
    if (!err)
        err = writer->ranking ? rank_later(writer, edge, weight)
                              : add_ranked(writer, PT_EDGES, edge->type, edge->split, weight, edge->values);
    writer->heaviest = PT_MAX(writer->heaviest, weight);
    writer->last_type = edge->type;
    writer->last_neighbor = edge->neighbor;
    writer->last_time = edge->time;
    writer->count[PT_EDGES]++;
    return err;
}

static pontis_error *add_trees(pt_partition_writer *writer) {
    pt_draft_section *slots = writer->slots;
    const struct {
        const pt_spool *weights;
        unsigned arity;
        pt_section_kind sums;
    } trees[] = {
        {&slots[PT_SECTION_NODE_WEIGHTS].spool, PT_TREE_ARITY, PT_SECTION_NODE_WEIGHT_SUMS},
        {&slots[PT_SECTION_POPULARITY].spool, PT_TREE_ARITY, PT_SECTION_POPULARITY_SUMS},
        {&slots[PT_SECTION_EDGE_WEIGHTS].spool, PT_PACKED_TREE_ARITY, PT_SECTION_EDGE_WEIGHT_SUMS},
        {&writer->ranked_weights, PT_PACKED_TREE_ARITY, PT_SECTION_RANKED_WEIGHT_SUMS},
        {&writer->timed_weights, PT_PACKED_TREE_ARITY, PT_SECTION_TIMED_WEIGHT_SUMS},
    };
    pontis_error *err = NULL;
    for (size_t t = 0; !err && t < PT_COUNT(trees); t++)
        err = pt_draft_add_tree(trees[t].weights, trees[t].arity, &slots[trees[t].sums].spool);
    return err;
}

pontis_error *pt_partition_writer_finish(pt_partition_writer *writer) {
    pt_draft_section *slots = writer->slots;
    slots[PT_SECTION_ID_OFFSETS].omitted = !slots[PT_SECTION_ID_OFFSETS].largest;
    slots[PT_SECTION_DIRECTORY_OFFSETS].omitted = !slots[PT_SECTION_DIRECTORY_OFFSETS].largest;
    pontis_error *err = close_rows_before(writer, pt_rows_per_node(writer->schema) * writer->count[PT_NODES]);
    if (!err && writer->ranking) err = pt_sorter_finish(writer->ranking, NULL);
    if (!err && writer->ranking) err = pt_sorter_scan(writer->ranking, 0, rank_now, writer);
    if (!err && writer->timing) err = pt_sorter_finish(writer->timing, NULL);
    if (!err && writer->timing) err = pt_sorter_scan(writer->timing, 0, order_now, writer);
    if (!err)
        err =
            pt_draft_add_fences(&slots[PT_SECTION_SORTED_TIMES].spool, &slots[PT_SECTION_TIME_FENCES].spool);
    if (!err) err = add_trees(writer);
    pack_edge_weights(writer);
    if (!err) err = pt_column_writer_finish(&writer->columns);
    const pt_sorter_settings sorting = {
        .scratch = writer->plan->scratch, .buckets = 1, .lanes = 1, .lane_bytes = writer->plan->sort_bytes};
    for (size_t c = 0; !err && c < writer->schema->column_count; c++)
        if (writer->schema->columns[c].is_indexed)
            err = pt_draft_add_column_index(writer->schema, c, sorting, slots);
    return err ? err : pt_graph_writer_put(writer->graph, writer->partition, slots, writer->groups);
}
