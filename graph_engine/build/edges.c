/* Edges that have their handles: into the sorter, and out to the writer. A sorted record is the time (if
 * edges have them, in bytes that sort as it does), the weight (likewise if) and the values. */
#include <endian.h>
#include <float.h>

#include "graph_engine/build/parts.h"

#define SPLIT_SHIFT 62
#define EDGES_BETWEEN_REPORTS 65536

PT_INLINE size_t fixed_bytes(const pt_builder *builder) {
    return (builder->schema.timed_edges ? sizeof(int64_t) : 0) + (builder->given_weights ? sizeof(float) : 0);
}

PT_INLINE pontis_error *sort_copy(pt_builder *builder, size_t lane, const pt_input_edge *edge, size_t from,
                                  uint32_t type) {
    const uint64_t source = edge->ends[from].number, split = PT_MAX(edge->split, PT_TRAIN);
    const pt_sort_key key = {split << SPLIT_SHIFT | source << builder->type_bits | type,
                             edge->ends[!from].number};
    const uint64_t time = htobe64(pt_time_order(edge->time));
    const size_t fixed = fixed_bytes(builder);
    char *data = NULL;
    pontis_error *err = pt_sorter_add(builder->edges, lane, pt_builder_owner(builder, source), key,
                                      fixed + edge->values.size, &data);
    if (err) return err;
    if (builder->schema.timed_edges) memcpy(data, &time, sizeof time);
    if (builder->given_weights) memcpy(data + fixed - sizeof(float), &edge->weight, sizeof(float));
    if (edge->values.size) memcpy(data + fixed, edge->values.data, edge->values.size);
    builder->lanes[lane].edges_sorted++;
    return NULL;
}

pontis_error *pt_builder_sort_edge(pt_builder *builder, size_t lane, const pt_input_edge *edge) {
    const uint32_t type = builder->edge_types[edge->type],
                   reverse = builder->schema.types[PT_EDGES][type].reverse;
    const bool is_own_reverse = reverse == type && edge->ends[0].number == edge->ends[1].number;
    builder->lanes[lane].edge_rows++;
    builder->lanes[lane].held_out |= edge->split > PT_TRAIN;
    pontis_error *err = sort_copy(builder, lane, edge, 0, type);
    return err || reverse == PT_NO_TYPE || is_own_reverse ? err : sort_copy(builder, lane, edge, 1, reverse);
}

typedef struct {
    pt_builder *builder;
    pt_partition_writer *writer;
    uint64_t first_handle, count;
    pt_sort_key last_key;
    pt_build_report report;
    uint64_t next_source; /* after that of the last train edge */

    /* Under --merge_edges: the first of the edges with last_key, and their weights so far. */
    pt_edge_record merged;
    pt_buffer merged_values;
    double sum;
} edge_writing;

/* Returns whether the record has the ends, type and split of the last one. */
PT_INLINE bool read_edge(edge_writing *job, const pt_record *record, pt_edge_record *edge) {
    const pt_builder *builder = job->builder;
    const pt_sort_key key = record->key, last = job->last_key;
    const size_t fixed = fixed_bytes(builder);
    *edge = (pt_edge_record){.source = (key.high % (UINT64_C(1) << SPLIT_SHIFT) >> builder->type_bits) -
                                       job->first_handle,
                             .neighbor = key.low,
                             .type = (uint32_t)key.high & ((1U << builder->type_bits) - 1),
                             .split = (pt_split)(key.high >> SPLIT_SHIFT),
                             .weight = 1,
                             .values = {record->data + fixed, record->size - fixed}};
    if (builder->schema.timed_edges) {
        uint64_t time = 0;
        memcpy(&time, record->data, sizeof time);
        edge->time = (int64_t)pt_time_order((int64_t)be64toh(time));
    }
    if (builder->given_weights) memcpy(&edge->weight, record->data + fixed - sizeof(float), sizeof(float));
    if (++job->count % EDGES_BETWEEN_REPORTS == 0)
        pt_progress_add(&job->builder->progress, EDGES_BETWEEN_REPORTS, NULL);
    job->last_key = key;
    return (key.high == last.high) & (key.low == last.low);
}

PT_INLINE void mark_linked(_Atomic uint64_t *bits, uint64_t node) {
    const uint64_t bit = UINT64_C(1) << node % 64;
    if (!(atomic_load_explicit(&bits[node / 64], memory_order_relaxed) & bit)) bits[node / 64] |= bit;
}

PT_INLINE void count_neighbors(edge_writing *job, uint64_t source, uint64_t neighbor) {
    _Atomic uint64_t *linked = job->builder->linked_bits;
    const bool opens_row = source >= job->next_source;
    job->report.nodes_with_neighbors += opens_row;
    job->next_source = source + 1;
    if (!linked) return;
    if (opens_row) mark_linked(linked, source);
    mark_linked(linked, neighbor);
    job->report.asymmetry +=
        pt_subkey(pt_subkey(0, source), neighbor) - pt_subkey(pt_subkey(0, neighbor), source);
}

PT_INLINE pontis_error *write_edge(edge_writing *job, const pt_edge_record *edge, bool repeat) {
    const pt_type *facts = &job->builder->schema.types[PT_EDGES][edge->type];
    const uint64_t source = job->first_handle + edge->source;
    const bool is_row = !facts->added && (facts->reverse != edge->type || source <= edge->neighbor);
    if (edge->split == PT_TRAIN) count_neighbors(job, source, edge->neighbor);
    job->report.edge_rows += is_row;
    job->report.self_loops += is_row & (source == edge->neighbor);
    job->report.repeats += is_row & repeat;
    return pt_partition_writer_add_edge(job->writer, edge);
}

static pontis_error *keep_edge(void *context, const pt_record *record) {
    pt_edge_record edge;
    const bool repeat = read_edge(context, record, &edge);
    return write_edge(context, &edge, repeat);
}

static pontis_error *write_merged(edge_writing *job) {
    if (job->merged.split == PT_NO_SPLIT) return NULL;
    if (job->sum > FLT_MAX)
        return PT_ERROR(PT_ELIMIT,
                        "--merge_edges: the weights from %s to %s add up to %g, more than a float32 holds",
                        pt_builder_name_handle(job->builder, job->first_handle + job->merged.source).text,
                        pt_builder_name_handle(job->builder, job->merged.neighbor).text, job->sum);
    job->merged.weight = (float)job->sum;
    job->merged.values.data = job->merged_values.data;
    return write_edge(job, &job->merged, false);
}

/* Both directions have the same records in the same order, so they come to the same edge. */
static pontis_error *merge_edge(void *context, const pt_record *record) {
    edge_writing *job = context;
    pt_edge_record edge;
    if (read_edge(job, record, &edge)) {
        job->sum += edge.weight;
        return NULL;
    }
    pontis_error *err = write_merged(job);
    job->merged = edge;
    job->sum = edge.weight;
    job->merged_values.size = 0;
    return err ? err : pt_buffer_append(&job->merged_values, edge.values.data, edge.values.size);
}

pontis_error *pt_builder_write_edges(pt_builder *builder, uint32_t partition, pt_partition_writer *writer,
                                     pt_build_report *report) {
    edge_writing job = {builder, writer, .first_handle = builder->first_handles[partition],
                        .report = *report};
    pontis_error *err = pt_sorter_scan(builder->edges, partition,
                                       builder->options->merge_edges ? merge_edge : keep_edge, &job);
    if (!err) err = write_merged(&job);
    pt_buffer_free(&job.merged_values);
    *report = job.report;
    return err;
}
