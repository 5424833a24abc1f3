/* An edge's key is its split, source and type in one word, and its target in the other. The record is the
 * time (big-endian, so that it breaks ties), the weight and the values; the first two only if edges have
 * them. */
#include "graph_engine/build/edge_sorter.h"

#include <endian.h>
#include <float.h>

#define SPLIT_SHIFT 62
#define EDGES_BETWEEN_REPORTS 65536

typedef struct {
    uint64_t rows, sorted; /* without the reverses, and with them */
    bool held_out;
    pt_build_report written;
    char apart[PT_CACHE_LINE];
} edge_lane;

struct pt_edge_sorter {
    const pt_build_context *build;
    const pt_node_sorter *nodes;
    const uint64_t *first_handles;
    size_t partitions;
    unsigned type_bits; /* that an edge type takes in a key */
    pt_sorter *sorter;
    _Atomic uint64_t *linked_bits; /* by handle: the ends of train edges. NULL unless they are counted */
    size_t linked_words;
    edge_lane lanes[];
};

pontis_error *pt_edge_sorter_open(const pt_build_context *build, const pt_node_sorter *nodes,
                                  pt_edge_sorter **out) {
    pt_edge_sorter *edges = *out =
        pt_arena_alloc(build->memory, 1, sizeof *edges + build->lanes * sizeof(edge_lane));
    if (!edges) return pt_out_of_memory();
    *edges = (pt_edge_sorter){.build = build,
                              .nodes = nodes,
                              .first_handles = pt_node_sorter_first_handles(nodes),
                              .partitions = build->options->num_partitions};
    while (UINT64_C(1) << edges->type_bits < build->schema.type_count[PT_EDGES]) edges->type_bits++;
    const bool drops_equal_edges = build->options->undirected && !build->options->merge_edges;
    return pt_sorter_new(pt_build_sorting(build, drops_equal_edges), &edges->sorter);
}

void pt_edge_sorter_close(pt_edge_sorter *edges) {
    if (!edges) return;
    pt_sorter_free(edges->sorter);
    free((void *)edges->linked_bits);
}

PT_INLINE size_t fixed_bytes(const pt_build_context *build) {
    return (build->schema.timed_edges ? sizeof(int64_t) : 0) + (build->given_weights ? sizeof(float) : 0);
}

PT_INLINE pontis_error *sort_copy(pt_edge_sorter *edges, size_t lane, const pt_input_edge *edge, size_t from,
                                  uint32_t type) {
    const pt_build_context *build = edges->build;
    const uint64_t source = edge->ends[from].number, split = PT_MAX(edge->split, PT_TRAIN);
    const pt_sort_key key = {.high = split << SPLIT_SHIFT | source << edges->type_bits | type,
                             .low = edge->ends[!from].number};
    const uint64_t time = htobe64(pt_time_order(edge->time));
    const size_t fixed = fixed_bytes(build);
    char *data = NULL;
    pontis_error *err =
        pt_sorter_add(edges->sorter, lane, pt_handle_owner(edges->first_handles, edges->partitions, source),
                      key, fixed + edge->values.size, &data);
    if (err) return err;
    if (build->schema.timed_edges) memcpy(data, &time, sizeof time);
    if (build->given_weights) memcpy(data + fixed - sizeof(float), &edge->weight, sizeof(float));
    if (edge->values.size) memcpy(data + fixed, edge->values.data, edge->values.size);
    edges->lanes[lane].sorted++;
    return NULL;
}

pontis_error *pt_edge_sorter_add(pt_edge_sorter *edges, size_t lane, const pt_input_edge *edge) {
    const uint32_t type = edges->build->edge_types[edge->type],
                   reverse = edges->build->schema.types[PT_EDGES][type].reverse;
    const bool is_own_reverse = reverse == type && edge->ends[0].number == edge->ends[1].number;
    edges->lanes[lane].rows++;
    edges->lanes[lane].held_out |= edge->split > PT_TRAIN;
    pontis_error *err = sort_copy(edges, lane, edge, 0, type);
    return err || reverse == PT_NO_TYPE || is_own_reverse ? err : sort_copy(edges, lane, edge, 1, reverse);
}

pontis_error *pt_edge_sorter_finish(pt_edge_sorter *edges, uint64_t *count, bool *held_out) {
    const pt_build_context *build = edges->build;
    for (size_t i = 0; i < build->lanes; i++) {
        *count += edges->lanes[i].sorted;
        *held_out |= edges->lanes[i].held_out;
    }
    pontis_error *err = pt_sorter_finish(edges->sorter, build->pool);
    /* A directed graph gets a bit for each node, if that fits where the table of ids was. */
    const size_t words = edges->first_handles[edges->partitions] / 64 + 1;
    const bool has_reverses =
        build->schema.type_count[PT_EDGES] && build->schema.types[PT_EDGES][0].reverse != PT_NO_TYPE;
    if (err || has_reverses || words > build->table_bytes / sizeof(uint64_t)) return err;
    edges->linked_bits = calloc(words, sizeof *edges->linked_bits);
    edges->linked_words = words;
    return edges->linked_bits ? NULL : pt_out_of_memory();
}

PT_INLINE uint64_t source_of(const pt_edge_sorter *edges, pt_sort_key key) {
    return key.high % (UINT64_C(1) << SPLIT_SHIFT) >> edges->type_bits;
}

/* About what an edge takes in a file beside its values. Only the balance of a placement depends on it. */
static size_t stored_bytes(const pt_edge_sorter *edges) {
    const pt_schema *schema = &edges->build->schema;
    const size_t neighbor = edges->first_handles[edges->partitions] > UINT16_MAX ? 3 : 2, weight = 3,
                 type_and_rank = 5, time_and_its_order = 23;
    return neighbor + weight * schema->weighted[PT_EDGES] +
           type_and_rank * (schema->type_count[PT_EDGES] > 1) + time_and_its_order * schema->timed_edges;
}

typedef struct {
    const pt_edge_sorter *edges;
    pt_edge_visitor *visit;
    void *context;
    pt_sort_key last_key;
} edge_scan;

static pontis_error *visit_edge(void *context, const pt_record *record) {
    edge_scan *job = context;
    const pt_build_context *build = job->edges->build;
    const pt_sort_key key = record->key, last = job->last_key;
    job->last_key = key;
    if (build->options->merge_edges && key.high == last.high && key.low == last.low) return NULL;
    return job->visit(job->context, source_of(job->edges, key), key.low, key.high >> SPLIT_SHIFT == PT_TRAIN,
                      stored_bytes(job->edges) + record->size - fixed_bytes(build));
}

pontis_error *pt_edge_sorter_scan(const pt_edge_sorter *edges, size_t partition, pt_edge_visitor *visit,
                                  void *context) {
    return pt_sorter_scan(edges->sorter, partition, visit_edge,
                          &(edge_scan){.edges = edges, .visit = visit, .context = context});
}

/* Each partition's scan has a copy. */
typedef struct {
    const pt_edge_sorter *edges;
    const uint32_t *new_handles;
    pt_sorter *renumbered;
    size_t lane;
} renumbering;

static pontis_error *renumber_edge(void *context, const pt_record *record) {
    const renumbering *job = context;
    const pt_edge_sorter *edges = job->edges;
    const uint64_t old = source_of(edges, record->key), source = job->new_handles[old];
    const pt_sort_key key = {.high = record->key.high ^ (old ^ source) << edges->type_bits,
                             .low = job->new_handles[record->key.low]};
    char *data = NULL;
    pontis_error *err = pt_sorter_add(job->renumbered, job->lane,
                                      pt_handle_owner(edges->first_handles, edges->partitions, source), key,
                                      record->size, &data);
    if (!err && record->size) memcpy(data, record->data, record->size);
    return err;
}

static pontis_error *renumber_partition(void *context, size_t partition, size_t lane) {
    renumbering job = *(renumbering *)context;
    job.lane = lane;
    return pt_sorter_scan(job.edges->sorter, partition, renumber_edge, &job);
}

pontis_error *pt_edge_sorter_renumber(pt_edge_sorter *edges, const uint32_t *new_handles) {
    const pt_build_context *build = edges->build;
    renumbering job = {.edges = edges, .new_handles = new_handles};
    pontis_error *err = pt_sorter_new(pt_build_sorting(build, false), &job.renumbered);
    if (!err) err = pt_try_each(build->pool, edges->partitions, renumber_partition, &job);
    pt_sorter_free(edges->sorter);
    edges->sorter = job.renumbered;
    return err ? err : pt_sorter_finish(edges->sorter, build->pool);
}

typedef struct {
    const pt_edge_sorter *edges;
    pt_progress *progress;
    pt_partition_writer *writer;
    uint32_t partition;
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
    const pt_build_context *build = job->edges->build;
    const pt_sort_key key = record->key, last = job->last_key;
    const size_t fixed = fixed_bytes(build);
    *edge = (pt_edge_record){.source = source_of(job->edges, key) - job->first_handle,
                             .neighbor = key.low,
                             .type = (uint32_t)key.high & ((1U << job->edges->type_bits) - 1),
                             .split = (pt_split)(key.high >> SPLIT_SHIFT),
                             .weight = 1,
                             .values = {.data = record->data + fixed, .size = record->size - fixed}};
    if (build->schema.timed_edges) {
        uint64_t time = 0;
        memcpy(&time, record->data, sizeof time);
        edge->time = (int64_t)pt_time_order((int64_t)be64toh(time));
    }
    if (build->given_weights) memcpy(&edge->weight, record->data + fixed - sizeof(float), sizeof(float));
    if (++job->count % EDGES_BETWEEN_REPORTS == 0)
        pt_progress_add(job->progress, EDGES_BETWEEN_REPORTS, NULL);
    job->last_key = key;
    return (key.high == last.high) & (key.low == last.low);
}

PT_INLINE void mark_linked(_Atomic uint64_t *bits, uint64_t node) {
    const uint64_t bit = UINT64_C(1) << node % 64;
    if (!(atomic_load_explicit(&bits[node / 64], memory_order_relaxed) & bit)) bits[node / 64] |= bit;
}

PT_INLINE void count_neighbors(edge_writing *job, uint64_t source, uint64_t neighbor) {
    _Atomic uint64_t *linked = job->edges->linked_bits;
    const bool opens_row = source >= job->next_source;
    job->report.nodes_with_neighbors += opens_row;
    job->next_source = source + 1;
    const uint32_t owner = pt_handle_owner(job->edges->first_handles, job->edges->partitions, neighbor);
    job->report.by_shared_bits[__builtin_ctz((owner ^ job->partition) | 1U << PT_PARTITION_BITS)]++;
    if (!linked) return;
    if (opens_row) mark_linked(linked, source);
    mark_linked(linked, neighbor);
    job->report.asymmetry += pt_edge_asymmetry(source, neighbor);
}

PT_INLINE pontis_error *write_edge(edge_writing *job, const pt_edge_record *edge, bool repeat) {
    const pt_type *type = &job->edges->build->schema.types[PT_EDGES][edge->type];
    const uint64_t source = job->first_handle + edge->source;
    /* Each row of the input counts once: not as an added reverse, nor as the way back of an undirected
     * edge. */
    const bool is_row = !type->added && (type->reverse != edge->type || source <= edge->neighbor);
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
                        pt_node_sorter_name(job->edges->nodes, job->first_handle + job->merged.source).text,
                        pt_node_sorter_name(job->edges->nodes, job->merged.neighbor).text, job->sum);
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

pontis_error *pt_edge_sorter_write(pt_edge_sorter *edges, size_t lane, size_t partition,
                                   pt_partition_writer *writer, pt_progress *progress) {
    edge_writing job = {.edges = edges,
                        .progress = progress,
                        .writer = writer,
                        .partition = (uint32_t)partition,
                        .first_handle = edges->first_handles[partition],
                        .report = edges->lanes[lane].written};
    pontis_error *err = pt_sorter_scan(edges->sorter, partition,
                                       edges->build->options->merge_edges ? merge_edge : keep_edge, &job);
    if (!err) err = write_merged(&job);
    pt_buffer_free(&job.merged_values);
    edges->lanes[lane].written = job.report;
    return err;
}

void pt_edge_sorter_report(const pt_edge_sorter *edges, pt_build_report *report) {
    for (const edge_lane *lane = edges->lanes; lane < edges->lanes + edges->build->lanes; lane++) {
        report->edge_rows += lane->rows;
        report->merged_rows += lane->rows - lane->written.edge_rows; /* only the sum means anything */
        report->repeats += lane->written.repeats;
        report->self_loops += lane->written.self_loops;
        report->nodes_with_neighbors += lane->written.nodes_with_neighbors;
        report->asymmetry += lane->written.asymmetry;
        for (size_t i = 0; i <= PT_PARTITION_BITS; i++)
            report->by_shared_bits[i] += lane->written.by_shared_bits[i];
    }
    report->nodes_with_any_edge = edges->linked_bits ? 0 : UINT64_MAX;
    for (size_t i = 0; edges->linked_bits && i < edges->linked_words; i++)
        report->nodes_with_any_edge += (uint64_t)__builtin_popcountll(edges->linked_bits[i]);
}
