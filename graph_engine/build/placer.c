#include "graph_engine/build/placer.h"

#include <endian.h>

#include "graph_engine/build/locality.h"

/* Node weights add up to at most twice this, which has 32 bits. */
#define MAX_NODES (UINT32_MAX / 2)
/* Of the largest partition's bytes to the mean. It leaves room below 1.1 for the error of our estimates. */
#define MAX_IMBALANCE 1.07
#define HELD_OUT_ROW_BYTES 8 /* of each node: where its valid and test edges start */

struct pt_placer {
    const pt_build_context *build;
    pt_node_sorter *nodes;
    pt_edge_sorter *edges;
    pt_sorter *rows;  /* of the user's placement, or NULL for locality */
    uint32_t *places; /* by the first handles: each node's partition, and later its new handle */
};

pontis_error *pt_placer_open(const pt_build_context *build, pt_node_sorter *nodes, pt_edge_sorter *edges,
                             pt_placer **out) {
    const pt_placement placement = pt_placement_of(build->options);
    *out = NULL;
    if (placement == PT_BY_HASH || (placement == PT_BY_LOCALITY && build->options->num_partitions == 1))
        return NULL;
    *out = pt_arena_alloc(build->memory, 1, sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_placer){.build = build, .nodes = nodes, .edges = edges};
    return placement == PT_BY_FILE ? pt_sorter_new(pt_build_sorting(build, false), &(*out)->rows) : NULL;
}

void pt_placer_close(pt_placer *placer) {
    if (!placer) return;
    pt_sorter_free(placer->rows);
    free(placer->places);
}

static uint64_t node_count(const pt_placer *placer) {
    return pt_node_sorter_first_handles(placer->nodes)[placer->build->options->num_partitions];
}

/* It has the memory that the table of ids had. */
pontis_error *pt_placer_check_size(const pt_placer *placer) {
    const pt_build_options *options = placer->build->options;
    const uint64_t nodes = node_count(placer);
    if (nodes > MAX_NODES)
        return PT_ERROR(PT_ELIMIT, "--placement %s takes at most %s nodes: use --placement hash",
                        options->placement, pt_count_text(MAX_NODES).text);
    const size_t bytes =
        placer->rows ? nodes * sizeof *placer->places : pt_locality_bytes(nodes, options->num_partitions);
    if (!nodes || bytes <= placer->build->table_bytes) return NULL;
    const double limit = (double)options->memory_limit * (double)bytes / (double)placer->build->table_bytes;
    return PT_ERROR(PT_ELIMIT,
                    "--placement %s needs --memory_limit %" PRIu64
                    "M or more for %s nodes: raise it, or use --placement hash",
                    options->placement, ((uint64_t)limit >> 20) + 1, pt_count_text(nodes).text);
}

/* The user's rows and the directory's entries meet in one sorter. A record is the id's text, a NUL, and this.
 * So an id's entry comes first, and then its rows in the order of the file. */
typedef struct __attribute__((packed)) {
    bool is_row;
    uint64_t big_endian_origin, number;
    uint32_t value; /* an entry's handle, or a row's partition */
} id_fields;

static pontis_error *sort_by_id(pt_placer *placer, size_t lane, pt_id id, id_fields fields) {
    const pt_sort_key key = {.high = pt_id_hash(id), .low = id.space};
    const size_t bucket = pt_directory_partition(key.high, placer->build->options->num_partitions);
    char *at = NULL;
    pontis_error *err = pt_sorter_add(placer->rows, lane, bucket, key, id.length + 1 + sizeof fields, &at);
    if (err) return err;
    if (id.length) at = mempcpy(at, id.text, id.length);
    *at++ = '\0';
    fields.number = id.number;
    memcpy(at, &fields, sizeof fields);
    return NULL;
}

pontis_error *pt_placer_add(pt_placer *placer, size_t lane, pt_id id, uint32_t partition, pt_origin origin) {
    return sort_by_id(placer, lane, id,
                      (id_fields){.is_row = true, .big_endian_origin = htobe64(origin), .value = partition});
}

static pontis_error *sort_entry(void *placer, const pt_directory_entry *entry) {
    return sort_by_id(placer, 0, entry->id, (id_fields){.value = (uint32_t)entry->handle});
}

typedef struct {
    pt_placer *placer;
    uint64_t placed;

    /* Of the latest entry. */
    pt_sort_key key;
    pt_buffer text; /* with its NUL; empty before the first */
    uint32_t handle;
    bool has_row;
    pt_origin origin; /* of that row */
} matching;

static pontis_error *match_row(void *context, const pt_record *record) {
    matching *job = context;
    const pt_build_context *build = job->placer->build;
    id_fields fields;
    const size_t length = record->size - 1 - sizeof fields;
    memcpy(&fields, record->data + length + 1, sizeof fields);
    if (!fields.is_row) {
        job->key = record->key;
        job->handle = fields.value;
        job->has_row = false;
        job->text.size = 0;
        return pt_buffer_append(&job->text, record->data, length + 1);
    }
    const pt_id id = {.space = (uint32_t)record->key.low,
                      .length = (uint32_t)length,
                      .number = fields.number,
                      .text = record->data};
    const pt_origin origin = be64toh(fields.big_endian_origin);
    if (!job->text.size || job->key.high != record->key.high || job->key.low != record->key.low ||
        strcmp(job->text.data, record->data) != 0)
        return pt_input_log_bad_row(build->log, origin,
                                    PT_ERROR(PT_EDATA, "%s: %s is placed, but is not in the graph",
                                             pt_input_log_place(build->log, origin, 0).text,
                                             pt_node_name(&build->schema, id).text));
    if (job->has_row) return pt_refuse_duplicate(build, id, origin, job->origin);
    job->has_row = true;
    job->origin = origin;
    job->placed++;
    job->placer->places[job->handle] = fields.value;
    return NULL;
}

static pontis_error *refuse_missing(const pt_placer *placer, uint64_t count) {
    uint64_t first = 0;
    while (placer->places[first] != UINT32_MAX) first++;
    return PT_ERROR(PT_EDATA, "--placement %s has no row for %s of the %s nodes, such as %s: each needs one",
                    placer->build->options->placement, pt_count_text(count).text,
                    pt_count_text(node_count(placer)).text, pt_node_sorter_name(placer->nodes, first).text);
}

static pontis_error *place_as_given(pt_placer *placer) {
    const size_t partitions = placer->build->options->num_partitions, nodes = node_count(placer);
    placer->places = pt_bulk_alloc(nodes * sizeof *placer->places);
    if (!placer->places) return pt_out_of_memory();
    memset(placer->places, 0xff, nodes * sizeof *placer->places);
    matching job = {.placer = placer};
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < partitions; p++)
        err = pt_node_sorter_scan_directory(placer->nodes, p, sort_entry, placer);
    if (!err) err = pt_sorter_finish(placer->rows, placer->build->pool);
    for (size_t p = 0; !err && p < partitions; p++) err = pt_sorter_scan(placer->rows, p, match_row, &job);
    pt_buffer_free(&job.text);
    pt_sorter_free(placer->rows);
    placer->rows = NULL;
    return err || job.placed == nodes ? err : refuse_missing(placer, nodes - job.placed);
}

/* The making of the graph that locality divides. */
typedef struct {
    const pt_placer *placer;
    bool counts_held_out;
    uint64_t *bytes;            /* of each node in the files, with its edges that count */
    atomic_bool *is_linked;     /* by a train edge to another node */
    _Atomic uint64_t asymmetry; /* 0 if each train edge has its reverse */
    pt_sorter *links;
} linking;

typedef struct {
    linking *job;
    size_t lane;
    uint64_t asymmetry;
} link_scan;

static pontis_error *weigh_edge(void *context, uint64_t source, uint64_t neighbor, bool is_train,
                                size_t bytes) {
    link_scan *scan = context;
    if (is_train || scan->job->counts_held_out) scan->job->bytes[source] += bytes;
    if (!is_train) return NULL;
    scan->asymmetry += pt_edge_asymmetry(source, neighbor);
    atomic_bool *is_linked = scan->job->is_linked;
    if (source != neighbor && !is_linked[source]) is_linked[source] = true;
    if (source != neighbor && !is_linked[neighbor]) is_linked[neighbor] = true;
    return NULL;
}

static pontis_error *weigh_partition(void *context, size_t partition, size_t lane) {
    linking *job = context;
    link_scan scan = {.job = job, .lane = lane};
    pontis_error *err = pt_node_sorter_weigh(job->placer->nodes, partition, job->bytes);
    const uint64_t *handles = pt_node_sorter_first_handles(job->placer->nodes) + partition;
    for (uint64_t node = handles[0]; !err && job->counts_held_out && node < handles[1]; node++)
        job->bytes[node] += HELD_OUT_ROW_BYTES;
    if (!err) err = pt_edge_sorter_scan(job->placer->edges, partition, weigh_edge, &scan);
    job->asymmetry += scan.asymmetry;
    return err;
}

/* Free `bytes` and `is_linked` even after a failure. */
static pontis_error *weigh_nodes(linking *job) {
    const pt_build_context *build = job->placer->build;
    job->bytes = pt_bulk_alloc(node_count(job->placer) * sizeof *job->bytes);
    job->is_linked = calloc(node_count(job->placer), sizeof *job->is_linked);
    if (!job->bytes || !job->is_linked) return pt_out_of_memory();
    return pt_try_each(build->pool, build->options->num_partitions, weigh_partition, job);
}

static pontis_error *link_ends(void *context, uint64_t source, uint64_t neighbor, bool is_train,
                               size_t bytes) {
    (void)bytes;
    const link_scan *scan = context;
    if (!is_train || source == neighbor) return NULL;
    pt_sorter *links = scan->job->links;
    pontis_error *err = pt_link_sorter_add(links, scan->lane, (uint32_t)source, (uint32_t)neighbor, 1);
    return err || !scan->asymmetry
               ? err
               : pt_link_sorter_add(links, scan->lane, (uint32_t)neighbor, (uint32_t)source, 1);
}

static pontis_error *link_partition(void *context, size_t partition, size_t lane) {
    linking *job = context;
    return pt_edge_sorter_scan(job->placer->edges, partition, link_ends,
                               &(link_scan){.job = job, .lane = lane, .asymmetry = job->asymmetry});
}

/* Returns their sum. Nodes without train edges weigh nothing, so that they are spread evenly rather than fill
 * the gaps: in a graph that is split by time, they are the new ones, and have most of the held-out edges.
 * Once those count, a node that is larger than the mean keeps its weight, as such do not even out. */
static uint64_t scale_weights(const linking *job, uint32_t nodes, uint32_t *weights) {
    uint64_t all_bytes = 0, total = 0;
    for (uint32_t node = 0; node < nodes; node++)
        all_bytes += job->is_linked[node] || job->counts_held_out ? job->bytes[node] : 0;
    const uint64_t unit = all_bytes / MAX_NODES + 1;
    for (uint32_t node = 0; node < nodes; node++) {
        const bool weighs =
            job->is_linked[node] || (job->counts_held_out && job->bytes[node] > all_bytes / nodes);
        total += weights[node] = weighs ? (uint32_t)pt_ceil_div(job->bytes[node], unit) : 0;
    }
    return total;
}

static pontis_error *divide(pt_placer *placer, bool counts_held_out) {
    const pt_build_context *build = placer->build;
    const uint32_t nodes = (uint32_t)node_count(placer);
    linking job = {.placer = placer, .counts_held_out = counts_held_out};
    uint32_t *weights = pt_bulk_alloc(nodes * sizeof *weights);
    pt_link_graph graph = {0};
    pontis_error *err = weights ? pt_link_sorter_new(build, &job.links) : pt_out_of_memory();
    if (!err) err = weigh_nodes(&job);
    const uint64_t total_weight = err ? 0 : scale_weights(&job, nodes, weights);
    free(job.bytes);
    free((void *)job.is_linked);
    if (!err) err = pt_try_each(build->pool, build->options->num_partitions, link_partition, &job);
    if (!err) err = pt_link_graph_make(build, job.links, weights, nodes, &graph);
    pt_sorter_free(job.links);
    free(weights);
    if (!err) err = pt_place_by_locality(build, &graph, total_weight, &placer->places);
    pt_spool_free(&graph.rows);
    return err;
}

/* Of the places, with all edges. */
static pontis_error *measure_imbalance(const pt_placer *placer, double *out) {
    const size_t partitions = placer->build->options->num_partitions;
    linking job = {.placer = placer, .counts_held_out = true};
    uint64_t *sums = calloc(partitions, sizeof *sums), total = 0, largest = 0;
    pontis_error *err = sums ? weigh_nodes(&job) : pt_out_of_memory();
    for (uint64_t node = 0, nodes = node_count(placer); !err && node < nodes; node++) {
        const uint64_t sum = sums[placer->places[node]] += job.bytes[node];
        largest = PT_MAX(largest, sum);
        total += job.bytes[node];
    }
    *out = (double)largest * (double)partitions / (double)PT_MAX(total, 1);
    free(job.bytes);
    free((void *)job.is_linked);
    free(sums);
    return err;
}

static pontis_error *place_by_locality(pt_placer *placer) {
    double imbalance = 1;
    pontis_error *err = divide(placer, false);
    if (!err && placer->build->schema.held_out_edges) err = measure_imbalance(placer, &imbalance);
    if (err || imbalance <= MAX_IMBALANCE) return err;
    free(placer->places);
    placer->places = NULL;
    return divide(placer, true);
}

pontis_error *pt_placer_run(pt_placer *placer) {
    if (!node_count(placer)) return NULL;
    pontis_error *err = pt_placer_check_size(placer);
    if (!err) err = placer->rows ? place_as_given(placer) : place_by_locality(placer);
    if (!err) err = pt_node_sorter_move(placer->nodes, placer->places);
    return err ? err : pt_edge_sorter_renumber(placer->edges, placer->places);
}
