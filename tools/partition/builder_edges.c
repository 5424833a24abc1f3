/* Edges: from ids to handles, into the sorter, and out to the writer. A sorted record is the time (if edges
 * have them, in bytes that sort as it does), the weight (likewise if) and the values. */
#include <endian.h>
#include <stdlib.h>

#include "common/program.h"
#include "common/try_each.h"
#include "tools/partition/builder_parts.h"
#include "tools/partition/edge_spool.h"

#define TYPE_BITS 16
#define SPLIT_SHIFT 62
#define SIGN_BIT (UINT64_C(1) << 63)
#define EDGES_BETWEEN_REPORTS 65536
/* In place of an id's space: its number is already the handle. */
#define RESOLVED UINT32_MAX

static uint32_t owner_of(const pt_builder *builder, uint64_t handle) {
    const uint64_t *first = builder->first_handles;
    for (size_t count = builder->settings->num_partitions; count > 1; count -= count / 2)
        first = first[count / 2] <= handle ? first + count / 2 : first;
    return (uint32_t)(first - builder->first_handles);
}

static size_t fixed_bytes(const pt_schema *schema) {
    return (schema->timed_edges ? sizeof(int64_t) : 0) + (schema->weighted[PT_EDGES] ? sizeof(float) : 0);
}

static pontis_error *sort_copy(pt_builder *builder, size_t lane, const pt_input_edge *edge, size_t from,
                               uint32_t type) {
    const pt_schema *schema = &builder->schema;
    const uint64_t source = edge->ends[from].number, split = PT_MAX(edge->split, PT_TRAIN);
    const pt_sort_key key = {split << SPLIT_SHIFT | source << TYPE_BITS | type, edge->ends[!from].number};
    const uint64_t time = htobe64((uint64_t)edge->time ^ SIGN_BIT);
    const size_t fixed = fixed_bytes(schema);
    char *data = NULL;
    pontis_error *err =
        pt_sorter_add(builder->edges, lane, owner_of(builder, source), key, fixed + edge->values.size, &data);
    if (err) return err;
    if (schema->timed_edges) memcpy(data, &time, sizeof time);
    if (schema->weighted[PT_EDGES]) memcpy(data + fixed - sizeof(float), &edge->weight, sizeof(float));
    if (edge->values.size) memcpy(data + fixed, edge->values.data, edge->values.size);
    builder->lanes[lane].edges_sorted++;
    return NULL;
}

static pontis_error *sort_edge(pt_builder *builder, size_t lane, const pt_input_edge *edge) {
    const uint32_t type = builder->edge_types[edge->type],
                   reverse = builder->schema.types[PT_EDGES][type].reverse;
    const bool is_own_reverse = reverse == type && edge->ends[0].number == edge->ends[1].number;
    pontis_error *err = sort_copy(builder, lane, edge, 0, type);
    return err || reverse == PT_NO_TYPE || is_own_reverse ? err : sort_copy(builder, lane, edge, 1, reverse);
}

static pontis_error *wait_for_slice(pt_builder *builder, size_t lane, size_t slice,
                                    const pt_input_edge *edge) {
    pt_buffer *waiting = &builder->lanes[lane].waiting;
    const pt_spool empty = {.scratch = builder->scratch};
    pontis_error *err = NULL;
    while (!err && waiting->size <= slice * sizeof empty)
        err = pt_buffer_append(waiting, &empty, sizeof empty);
    return err ? err : pt_edge_spool_add((pt_spool *)waiting->data + slice, edge);
}

/* Resolves the ends that the loaded slice has, and passes the edge on. */
static pontis_error *route(pt_builder *builder, size_t lane, pt_input_edge edge, const uint64_t hashes[2]) {
    size_t needed = SIZE_MAX;
    for (size_t end = 0; end < 2; end++) {
        if (edge.ends[end].space == RESOLVED) continue;
        const size_t slice = pt_scale(hashes[end], builder->slice_count);
        if (slice != builder->loaded_slice) {
            needed = PT_MIN(needed, slice);
            continue;
        }
        const pt_id_slot *slot = pt_id_table_find(&builder->table, edge.ends[end], hashes[end]);
        if (!slot)
            return PT_ERROR(PT_EDATA, "%s: %s is not declared: no table given by --nodes has it",
                            pt_builder_place_id(builder, edge.origin, end).text,
                            pt_builder_name_node(builder, edge.ends[end]).text);
        edge.ends[end] = (pt_id){.space = RESOLVED, .number = slot->handle};
    }
    return needed == SIZE_MAX ? sort_edge(builder, lane, &edge)
                              : wait_for_slice(builder, lane, needed, &edge);
}

/* A lane forgets what it has seen when that outgrows its share; the sorter drops the repeats. */
static pontis_error *declare(pt_builder *builder, size_t lane, pt_id id, uint64_t hash) {
    pt_id_table *seen = &builder->lanes[lane].seen;
    if (builder->declared[id.space] || pt_id_table_find(seen, id, hash)) return NULL;
    const bool would_grow = 2 * (seen->count + 1) > seen->slot_count;
    const size_t bytes = pt_id_table_bytes(would_grow ? 2 * seen->count : seen->count, seen->texts.size);
    if (bytes > builder->table_bytes / builder->lane_count) pt_id_table_clear(seen);
    const pt_node_record node = {.id = id, .type = id.space, .weight = 1};
    pontis_error *err = pt_id_table_add(seen, id, hash, 0);
    return err ? err : pt_builder_add_node(builder, lane, &node, 0);
}

/* Look-ups wait on memory, so a whole batch is prefetched first. */
static pontis_error *route_batch(pt_builder *builder, size_t lane, const pt_input_edge *edges, size_t count) {
    const bool declaring = !builder->slice_count;
    const pt_id_table *table = declaring ? &builder->lanes[lane].seen : &builder->table;
    uint64_t hashes[PT_EDGE_BATCH][2];
    for (size_t i = 0; i < count; i++)
        for (size_t end = 0; end < 2; end++) {
            hashes[i][end] = pt_id_hash(edges[i].ends[end]);
            pt_id_table_prefetch(table, hashes[i][end]);
        }
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        for (size_t end = 0; !err && declaring && end < 2; end++)
            err = declare(builder, lane, edges[i].ends[end], hashes[i][end]);
        if (!err) err = route(builder, lane, edges[i], hashes[i]);
    }
    return err;
}

pontis_error *pt_builder_add_edges(pt_builder *builder, size_t lane, const pt_input_edge *edges,
                                   size_t count) {
    builder->lanes[lane].edge_rows += count;
    for (size_t i = 0; i < count; i++) builder->lanes[lane].held_out |= edges[i].split > PT_TRAIN;
    return route_batch(builder, lane, edges, count);
}

static pontis_error *resume_lane(void *context, size_t lane, size_t thread) {
    (void)thread;
    pt_builder *builder = context;
    pt_buffer *waiting = &builder->lanes[lane].waiting;
    if (waiting->size <= builder->loaded_slice * sizeof(pt_spool)) return NULL;
    /* Taken out, because the array moves as later slices join it. */
    pt_spool *place = (pt_spool *)waiting->data + builder->loaded_slice, spool = *place;
    *place = (pt_spool){.scratch = builder->scratch};
    pt_spool_reader reader = {.spool = &spool, .end = pt_spool_size(&spool)};
    pt_buffer bytes = {0};
    pontis_error *err = NULL;
    while (!err && !pt_spool_at_end(&reader)) {
        pt_input_edge edges[PT_EDGE_BATCH];
        size_t count = 0;
        err = pt_check_stop();
        if (!err) err = pt_edge_spool_take(&reader, &bytes, edges, &count);
        if (!err) err = route_batch(builder, lane, edges, count);
        pt_progress_add(&builder->progress, count, NULL);
    }
    pt_buffer_free(&bytes);
    pt_buffer_free(&reader.window);
    pt_spool_free(&spool);
    return err;
}

pontis_error *pt_builder_resume_edges(pt_builder *builder) {
    return pt_try_each(builder->pool, builder->lane_count, resume_lane, builder);
}

typedef struct {
    pt_builder *builder;
    pt_partition_writer *writer;
    uint64_t first_handle, count;
    pt_sort_key last_key;
    pt_build_report report;
} edge_writing;

static void tally(edge_writing *job, pt_sort_key key, uint64_t source, uint32_t type) {
    const pt_type *facts = &job->builder->schema.types[PT_EDGES][type];
    const bool is_copy = facts->added || (facts->reverse == type && source > key.low);
    job->report.edge_rows += !is_copy;
    job->report.self_loops += !is_copy && source == key.low;
    job->report.repeats += !is_copy && key.high == job->last_key.high && key.low == job->last_key.low;
    job->last_key = key;
    if (++job->count % EDGES_BETWEEN_REPORTS == 0)
        pt_progress_add(&job->builder->progress, EDGES_BETWEEN_REPORTS, NULL);
}

static pontis_error *write_edge(void *context, const pt_record *record) {
    edge_writing *job = context;
    const pt_schema *schema = &job->builder->schema;
    const uint64_t source = record->key.high % (UINT64_C(1) << SPLIT_SHIFT) >> TYPE_BITS;
    const size_t fixed = fixed_bytes(schema);
    pt_edge_record edge = {.source = source - job->first_handle,
                           .neighbor = record->key.low,
                           .type = (uint16_t)record->key.high,
                           .split = (pt_split)(record->key.high >> SPLIT_SHIFT),
                           .values = {record->data + fixed, record->size - fixed}};
    if (schema->timed_edges) {
        uint64_t time = 0;
        memcpy(&time, record->data, sizeof time);
        edge.time = (int64_t)(be64toh(time) ^ SIGN_BIT);
    }
    if (schema->weighted[PT_EDGES]) memcpy(&edge.weight, record->data + fixed - sizeof(float), sizeof(float));
    tally(job, record->key, source, edge.type);
    return pt_partition_writer_add_edge(job->writer, &edge);
}

pontis_error *pt_builder_write_edges(pt_builder *builder, uint32_t partition, pt_partition_writer *writer,
                                     pt_build_report *report) {
    edge_writing job = {builder, writer, .first_handle = builder->first_handles[partition],
                        .report = *report};
    pontis_error *err = pt_sorter_scan(builder->edges, partition, write_edge, &job);
    *report = job.report;
    return err;
}
