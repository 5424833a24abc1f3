#include "graph_engine/build/bisection.h"

#include <metis.h>

#include "common/base/stop.h"
#include "sampler/random.h"

#define BYTES_PER_NODE 128 /* these two count what METIS takes for its own levels */
#define BYTES_PER_LINK 96
#define MAX_TOTAL_WEIGHT (UINT64_C(1) << 28) /* METIS adds weights up in 32 bits */
#define IMBALANCE_PER_MILLE 20               /* of all halvings together */
#define TRIES 4

/* Compressed rows, as METIS takes them. */
typedef struct {
    idx_t nodes;
    idx_t *offsets, *node_weights, *neighbors, *link_weights;
} csr;

typedef struct {
    csr whole, part;
    uint32_t partitions;
    uint32_t *placement;
    idx_t *members;        /* the nodes of a part are a range of these */
    idx_t *local, *halves; /* each node's number in its part; and by that, what METIS says */
} bisection;

size_t pt_bisection_bytes(uint64_t nodes, uint64_t links) {
    return nodes * BYTES_PER_NODE + links * BYTES_PER_LINK;
}

/* A link that is lighter than the threshold is kept with a chance in proportion, and then weighs as much as
 * the threshold. So a cut weighs the same on average. Both directions get the same draw. */
static uint64_t sampled_weight(uint32_t a, uint32_t b, uint64_t weight, uint64_t threshold) {
    const uint64_t draw = pt_scale(pt_subkey(PT_MIN(a, b), PT_MAX(a, b)), threshold);
    return draw < weight ? PT_MAX(weight, threshold) : 0;
}

typedef struct {
    uint64_t links, node_weight, link_weight;
} totals;

/* Sums up the sample. If `into` is given it copies it too, scaled for what those sums were. */
static pontis_error *read_sample(const pt_link_graph *graph, uint64_t threshold, totals *sums, csr *into) {
    const uint64_t node_unit = sums->node_weight / MAX_TOTAL_WEIGHT + 1,
                   link_unit = sums->link_weight / MAX_TOTAL_WEIGHT + 1;
    *sums = (totals){0};
    pt_link_reader row = pt_link_reader_of(graph);
    pontis_error *err = NULL;
    for (uint32_t node = 0; !err && node < graph->nodes; node++) {
        err = pt_link_reader_start_row(&row);
        sums->node_weight += row.node_weight;
        while (!err && row.count == PT_LINKS_AT_ONCE) {
            err = pt_link_reader_take(&row);
            for (size_t i = 0; !err && i < row.count; i++) {
                const uint64_t weight = sampled_weight(node, row.neighbors[i], row.weights[i], threshold);
                if (!weight) continue;
                if (into) into->neighbors[sums->links] = (idx_t)row.neighbors[i];
                if (into) into->link_weights[sums->links] = (idx_t)pt_ceil_div(weight, link_unit);
                sums->links++;
                sums->link_weight += weight;
            }
        }
        if (into) into->node_weights[node] = (idx_t)pt_ceil_div(row.node_weight, node_unit);
        if (into) into->offsets[node + 1] = (idx_t)sums->links;
    }
    pt_buffer_free(&row.spool.window);
    return err;
}

static bool allocate(pt_arena *memory, uint32_t nodes, uint64_t links, csr *out) {
    *out = (csr){.nodes = (idx_t)nodes,
                 .offsets = pt_arena_alloc(memory, (size_t)nodes + 1, sizeof(idx_t)),
                 .node_weights = pt_arena_alloc(memory, nodes, sizeof(idx_t)),
                 .neighbors = pt_arena_alloc(memory, links + 1, sizeof(idx_t)),
                 .link_weights = pt_arena_alloc(memory, links + 1, sizeof(idx_t))};
    return out->offsets && out->node_weights && out->neighbors && out->link_weights;
}

/* The members are all the nodes that have this partition so far. */
static void take_part(bisection *job, const idx_t *members, idx_t count, uint32_t partition) {
    const csr *whole = &job->whole;
    csr *part = &job->part;
    part->nodes = count;
    for (idx_t i = 0; i < count; i++) job->local[members[i]] = i;
    for (idx_t i = 0, links = 0; i < count; i++) {
        for (idx_t at = whole->offsets[members[i]]; at < whole->offsets[members[i] + 1]; at++) {
            if (job->placement[whole->neighbors[at]] != partition) continue;
            part->neighbors[links] = job->local[whole->neighbors[at]];
            part->link_weights[links++] = whole->link_weights[at];
        }
        part->node_weights[i] = whole->node_weights[members[i]];
        part->offsets[i + 1] = links;
    }
}

/* METIS prints when it is given an empty graph, which two halves of two nodes or more never are, and when it
 * runs out of memory, which pt_bisect() has tried first. It also takes SIGTERM and SIGABRT for its own
 * errors, and puts their handlers back without their flags. */
static pontis_error *halve_part(bisection *job, real_t first_share) {
    idx_t options[METIS_NOPTIONS], constraints = 1, halves = 2, cut = 0;
    METIS_SetDefaultOptions(options);
    options[METIS_OPTION_SEED] = 0;
    options[METIS_OPTION_NCUTS] = TRIES;
    options[METIS_OPTION_UFACTOR] = IMBALANCE_PER_MILLE / (32 - __builtin_clz(job->partitions - 1));
    real_t shares[] = {first_share, 1 - first_share};
    sigset_t term, before;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &term, &before);
    struct sigaction on_term, on_abort;
    sigaction(SIGTERM, NULL, &on_term);
    sigaction(SIGABRT, NULL, &on_abort);
    csr *part = &job->part;
    const int status = METIS_PartGraphRecursive(&part->nodes, &constraints, part->offsets, part->neighbors,
                                                part->node_weights, NULL, part->link_weights, &halves, shares,
                                                NULL, options, &cut, job->halves);
    sigaction(SIGTERM, &on_term, NULL);
    sigaction(SIGABRT, &on_abort, NULL);
    pt_restore_signals(&before);
    if (status == METIS_ERROR_MEMORY) return pt_out_of_memory();
    return status == METIS_OK ? pt_check_stop() : PT_ERROR(PT_EINVAL, "METIS failed with status %d", status);
}

/* Spreads the members, which are all in the partition `first`, over that and every `step`th after it. */
static pontis_error *spread(bisection *job, idx_t *members, idx_t count, uint32_t first, uint32_t step) {
    const uint64_t partitions = pt_ceil_div(job->partitions - first, step);
    if (partitions < 2 || count < 2) return NULL;
    take_part(job, members, count, first);
    pontis_error *err = halve_part(job, (real_t)pt_ceil_div(partitions, 2) / (real_t)partitions);
    if (err) return err;
    idx_t staying = 0;
    for (idx_t i = 0; i < count; i++) {
        const idx_t node = members[i];
        if (job->halves[i]) {
            job->placement[node] = first + step;
            continue;
        }
        members[i] = members[staying];
        members[staying++] = node;
    }
    err = spread(job, members, staying, first, 2 * step);
    return err ? err : spread(job, members + staying, count - staying, first + step, 2 * step);
}

static pontis_error *load(const pt_link_graph *graph, uint64_t max_links, pt_arena *memory, bisection *job) {
    totals sums = {0};
    uint64_t threshold = 1;
    pontis_error *err = read_sample(graph, threshold, &sums, NULL);
    while (!err && sums.links > max_links) err = read_sample(graph, threshold *= 2, &sums, NULL);
    if (err) return err;
    job->members = pt_arena_alloc(memory, 3 * (size_t)graph->nodes, sizeof(idx_t));
    const size_t bytes = pt_bisection_bytes(graph->nodes, sums.links);
    void *trial = pt_bulk_alloc(bytes);
    const bool fits = trial && job->members && allocate(memory, graph->nodes, sums.links, &job->whole) &&
                      allocate(memory, graph->nodes, sums.links, &job->part);
    free(trial);
    if (!fits) return pt_out_of_memory();
    job->local = job->members + graph->nodes;
    job->halves = job->local + graph->nodes;
    for (idx_t node = 0; node < job->whole.nodes; node++) job->members[node] = node;
    return read_sample(graph, threshold, &sums, &job->whole);
}

pontis_error *pt_bisect(const pt_link_graph *graph, uint64_t max_links, uint32_t partitions, uint32_t *out) {
    pt_arena memory = {0};
    bisection job = {.partitions = partitions, .placement = memset(out, 0, graph->nodes * sizeof *out)};
    pontis_error *err = load(graph, max_links, &memory, &job);
    if (!err) err = spread(&job, job.members, job.whole.nodes, 0, 1);
    pt_arena_free(&memory);
    return err;
}
