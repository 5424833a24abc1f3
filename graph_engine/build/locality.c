#include "graph_engine/build/locality.h"

#include "common/cli/progress.h"
#include "graph_engine/build/bisection.h"
#include "sampler/random.h"

#define CLUSTERS_PER_PARTITION 64 /* at the least, so that METIS can balance them */
#define GROWTH 128                /* a level's clusters weigh at most so many of its average nodes */
#define LEAST_SHRINKING 10        /* a level that removes less than one node in so many is not worth making */
#define CLUSTERING_ROUNDS 3
#define REFINING_ROUNDS 8
#define SETTLED 500 /* rounds end when less than one node in so many moves */
#define IMBALANCE_PERCENT 4
#define FEWEST_COARSE_LINKS 16384
#define MAX_COARSE_LINKS (1 << 18)
#define COARSE_LINKS_PER_NODE 8
#define PROBES 8
#define NO_LABEL UINT32_MAX

/* A label is a cluster on the way down, and a partition on the way back. */
typedef struct {
    const pt_build_context *build;
    uint32_t partitions;
    uint64_t total_weight, max_links;
    uint32_t *labels;  /* of each node */
    uint32_t *weights; /* of each label's nodes */
    uint32_t probe;    /* a partition that had room */
    pt_progress progress;

    /* Of the node at hand: the weight of its links to each label, and the labels for which that is not 0.
     * Between passes, `near` is free for other uses. */
    uint32_t *affinities, *near;
    size_t near_count;
    uint32_t node, weight;
} placing;

static uint64_t max_coarse_links(uint64_t nodes) {
    return PT_MIN(nodes * nodes, PT_MIN(PT_MAX(nodes, FEWEST_COARSE_LINKS), MAX_COARSE_LINKS));
}

/* Levels go on shrinking while most nodes are light enough to join others. */
static uint64_t max_coarse_nodes(uint64_t nodes, size_t partitions) {
    return PT_MIN(nodes, PT_MAX(max_coarse_links(nodes) / COARSE_LINKS_PER_NODE,
                                partitions * CLUSTERS_PER_PARTITION * LEAST_SHRINKING));
}

size_t pt_locality_bytes(uint64_t nodes, size_t partitions) {
    return 4 * sizeof(uint32_t) * (PT_MAX(nodes, partitions) + 1) +
           pt_bisection_bytes(max_coarse_nodes(nodes, partitions), max_coarse_links(nodes));
}

/* The first loop waits for labels and the last for affinities. Apart, the reads within each overlap. */
PT_INLINE void add_affinities(placing *job, const pt_link_reader *row) {
    uint32_t *affinities = job->affinities, *near = job->near, labels[PT_LINKS_AT_ONCE];
    const size_t count = row->count;
    size_t near_count = job->near_count;
    for (size_t i = 0; i < count; i++) {
        labels[i] = job->labels[row->neighbors[i]];
        __builtin_prefetch(&affinities[labels[i]]);
        __builtin_prefetch(&job->weights[labels[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        near[near_count] = labels[i];
        near_count += !affinities[labels[i]];
        affinities[labels[i]] = pt_add_link_weights(affinities[labels[i]], row->weights[i]);
    }
    job->near_count = near_count;
}

/* One pass over a graph, in which `visit` gets each node with its affinities. */
typedef struct pass pass;
struct pass {
    pontis_error *(*visit)(placing *job, pass *self);
    enum { OF_ALL, OF_SINGLETONS, OF_NONE } affinities; /* the nodes whose links it needs */
    uint64_t capacity;                                  /* the most that a label may weigh */
    unsigned round;
    uint64_t moves;
    uint32_t *groups; /* see group_singleton() */
    size_t group_count;
    pt_sorter *links;
};

PT_INLINE bool is_singleton(const placing *job) {
    return job->weights[job->labels[job->node]] == job->weight;
}

static pontis_error *run_pass(placing *job, const pt_link_graph *graph, pass *self) {
    pt_link_reader row = pt_link_reader_of(graph);
    pontis_error *err = NULL;
    self->moves = 0;
    for (job->node = 0; !err && job->node < graph->nodes; job->node++) {
        err = pt_link_reader_start_row(&row);
        job->weight = row.node_weight;
        const bool needs_links =
            self->affinities == OF_ALL || (self->affinities == OF_SINGLETONS && is_singleton(job));
        while (!err && row.count == PT_LINKS_AT_ONCE) {
            err = pt_link_reader_take(&row);
            if (!err && needs_links) add_affinities(job, &row);
        }
        if (!err) err = self->visit(job, self);
        while (job->near_count) job->affinities[job->near[--job->near_count]] = 0;
    }
    pt_buffer_free(&row.spool.window);
    pt_progress_add(&job->progress, 1, NULL);
    return err;
}

PT_INLINE bool has_room(const placing *job, uint32_t label, uint64_t capacity) {
    return (uint64_t)job->weights[label] + job->weight <= capacity;
}

/* Of the other labels that have room, the one with the most affinity, if that is at least `least`. A hash
 * breaks ties. */
PT_INLINE uint32_t best_label(const placing *job, uint64_t capacity, uint64_t least) {
    const uint32_t own = job->labels[job->node];
    uint32_t best = NO_LABEL;
    uint64_t best_score = PT_MIN(least, UINT32_MAX) << 32;
    for (size_t i = 0; i < job->near_count; i++) {
        const uint32_t label = job->near[i];
        const uint64_t score =
            (uint64_t)job->affinities[label] << 32 | pt_mix((uint64_t)job->node << 32 | label) >> 32;
        if (score < best_score || label == own || !has_room(job, label, capacity)) continue;
        best = label;
        best_score = score;
    }
    return best;
}

PT_INLINE void move_to(placing *job, pass *self, uint32_t label) {
    if (label == NO_LABEL) return;
    job->weights[job->labels[job->node]] -= job->weight;
    job->weights[label] += job->weight;
    job->labels[job->node] = label;
    self->moves++;
}

static pontis_error *weigh_label(placing *job, pass *self) {
    (void)self;
    job->weights[job->labels[job->node]] += job->weight;
    return NULL;
}

static pontis_error *weigh_labels(placing *job, const pt_link_graph *graph, uint32_t labels) {
    memset(job->weights, 0, labels * sizeof *job->weights);
    return run_pass(job, graph, &(pass){.visit = weigh_label, .affinities = OF_NONE});
}

static pontis_error *join_cluster(placing *job, pass *self) {
    move_to(job, self,
            best_label(job, self->capacity, (uint64_t)job->affinities[job->labels[job->node]] + 1));
    return NULL;
}

/* A hub's leaves find its cluster full, and a component's cluster has none to join, so a graph of those would
 * never shrink. Such nodes join others that wanted the same cluster. `groups` has the latest for each wish.
 */
static pontis_error *group_singleton(placing *job, pass *self) {
    if (!is_singleton(job)) return NULL;
    const uint32_t wish = best_label(job, UINT64_MAX, 0);
    uint32_t *group = &self->groups[pt_scale(pt_mix(wish), self->group_count)];
    if (wish != NO_LABEL && has_room(job, wish, self->capacity))
        move_to(job, self, wish);
    else if (*group != NO_LABEL && has_room(job, *group, self->capacity))
        move_to(job, self, *group);
    else
        *group = job->labels[job->node];
    return NULL;
}

/* Numbers the clusters from 0, in `labels` and `weights`, and returns how many there are. Those without
 * weight vanish into the first. */
static uint32_t number_clusters(placing *job, uint32_t nodes) {
    uint32_t count = 0;
    for (uint32_t label = 0; label < nodes; label++) {
        job->near[label] = job->weights[label] ? count : 0;
        if (job->weights[label]) job->weights[count++] = job->weights[label];
    }
    for (uint32_t node = 0; node < nodes; node++) job->labels[node] = job->near[job->labels[node]];
    return count;
}

static pontis_error *find_clusters(placing *job, const pt_link_graph *graph, uint64_t capacity,
                                   uint32_t *count) {
    for (uint32_t node = 0; node < graph->nodes; node++) job->labels[node] = node;
    pontis_error *err = weigh_labels(job, graph, graph->nodes);
    pass clustering = {.visit = join_cluster, .capacity = capacity, .moves = graph->nodes};
    for (; !err && clustering.round < CLUSTERING_ROUNDS && clustering.moves > graph->nodes / SETTLED;
         clustering.round++)
        err = run_pass(job, graph, &clustering);
    if (err) return err;
    pass grouping = {.visit = group_singleton,
                     .affinities = OF_SINGLETONS,
                     .capacity = capacity,
                     .group_count = max_coarse_nodes(graph->nodes, job->partitions)};
    grouping.groups = malloc(grouping.group_count * sizeof *grouping.groups);
    if (!grouping.groups) return pt_out_of_memory();
    memset(grouping.groups, 0xff, grouping.group_count * sizeof *grouping.groups); /* NO_LABEL */
    err = run_pass(job, graph, &grouping);
    free(grouping.groups);
    *count = number_clusters(job, graph->nodes);
    return err;
}

static pontis_error *link_clusters(placing *job, pass *self) {
    const uint32_t own = job->labels[job->node];
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < job->near_count; i++)
        if (job->near[i] != own)
            err = pt_link_sorter_add(self->links, 0, own, job->near[i], job->affinities[job->near[i]]);
    return err;
}

static pontis_error *contract(placing *job, const pt_link_graph *graph, uint32_t clusters,
                              pt_link_graph *out) {
    pass linking = {.visit = link_clusters};
    pontis_error *err = pt_link_sorter_new(job->build, &linking.links);
    if (!err) err = run_pass(job, graph, &linking);
    if (!err) err = pt_link_graph_make(job->build, linking.links, job->weights, clusters, out);
    pt_sorter_free(linking.links);
    return err;
}

/* A node moves where it has more links. From a partition that is too heavy it also moves at a loss, which may
 * be greater in each round, so that those go first that cost least. In the end it goes anywhere. */
static pontis_error *refine_node(placing *job, pass *self) {
    const uint32_t own = job->labels[job->node];
    const uint64_t affinity = job->affinities[own], half = REFINING_ROUNDS / 2;
    if (job->weights[own] <= self->capacity) return join_cluster(job, self);
    const uint64_t least = affinity * (half - PT_MIN(self->round, half)) / half;
    uint32_t target = best_label(job, self->capacity, least);
    /* Where nodes are too few to fit, it is enough to even two partitions out. */
    const uint64_t capacity = self->round > half ? job->weights[own] - 1 : self->capacity;
    for (size_t i = 0; !least && target == NO_LABEL && i < PROBES; i++) {
        if (has_room(job, job->probe, capacity))
            target = job->probe;
        else
            job->probe = (job->probe + 1) % job->partitions;
    }
    move_to(job, self, target);
    return NULL;
}

static bool is_balanced(const placing *job, uint64_t capacity) {
    for (uint32_t p = 0; p < job->partitions; p++)
        if (job->weights[p] > capacity) return false;
    return true;
}

static pontis_error *refine(placing *job, const pt_link_graph *graph) {
    pass refining = {.visit = refine_node,
                     .capacity = pt_ceil_div(job->total_weight * (100 + IMBALANCE_PERCENT),
                                             100 * (uint64_t)job->partitions)};
    pontis_error *err = NULL;
    for (bool is_done = false; !err && !is_done && refining.round < REFINING_ROUNDS; refining.round++) {
        err = run_pass(job, graph, &refining);
        is_done = refining.moves <= graph->nodes / SETTLED && is_balanced(job, refining.capacity);
    }
    return err;
}

/* Gives each node the partition of its cluster. The spool has the nodes' clusters. */
static pontis_error *project(placing *job, const pt_spool *clusters, uint32_t nodes) {
    uint32_t *labels = job->near;
    pontis_error *err = pt_spool_read(clusters, 0, labels, nodes * sizeof *labels);
    for (uint32_t node = 0; !err && node < nodes; node++) labels[node] = job->labels[labels[node]];
    job->near = job->labels;
    job->labels = labels;
    return err;
}

/* Leaves the graph's partitions in `labels`, and their weights in `weights`. `capacity` is that of the
 * clusters of the level before. */
static pontis_error *place_level(placing *job, const pt_link_graph *graph, uint64_t capacity) {
    const uint64_t heaviest = job->total_weight / job->partitions / CLUSTERS_PER_PARTITION;
    capacity = PT_MIN(PT_MAX(job->total_weight / graph->nodes * GROWTH, 2 * capacity), heaviest);
    const bool is_small =
        graph->links <= job->max_links && graph->nodes <= job->max_links / COARSE_LINKS_PER_NODE;
    uint32_t count = graph->nodes;
    pontis_error *err = is_small ? NULL : find_clusters(job, graph, capacity, &count);
    if (err) return err;
    if (is_small || (capacity == heaviest && graph->nodes - count <= graph->nodes / LEAST_SHRINKING)) {
        err = pt_bisect(graph, job->max_links, job->partitions, job->labels);
        if (!err) err = weigh_labels(job, graph, job->partitions);
        return err ? err : refine(job, graph);
    }
    pt_spool clusters = {.scratch = job->build->scratch};
    pt_link_graph coarse = {0};
    err = pt_spool_append(&clusters, job->labels, graph->nodes * sizeof *job->labels);
    if (!err) err = contract(job, graph, count, &coarse);
    if (!err) err = place_level(job, &coarse, capacity);
    pt_spool_free(&coarse.rows);
    if (!err) err = project(job, &clusters, graph->nodes);
    pt_spool_free(&clusters);
    return err ? err : refine(job, graph);
}

static pontis_error *deal_if_weightless(placing *job, pass *self) {
    if (!job->weight) job->labels[job->node] = (uint32_t)(self->moves++ % job->partitions);
    return NULL;
}

pontis_error *pt_place_by_locality(const pt_build_context *build, const pt_link_graph *graph,
                                   uint64_t total_weight, uint32_t **out) {
    placing job = {.build = build,
                   .partitions = (uint32_t)build->options->num_partitions,
                   .total_weight = total_weight,
                   .max_links = max_coarse_links(graph->nodes)};
    const size_t bytes = ((size_t)PT_MAX(graph->nodes, job.partitions) + 1) * sizeof(uint32_t);
    job.labels = pt_bulk_alloc(bytes);
    job.weights = pt_bulk_alloc(bytes);
    job.near = pt_bulk_alloc(bytes);
    job.affinities = pt_bulk_alloc(bytes);
    pontis_error *err = job.labels && job.weights && job.near && job.affinities ? NULL : pt_out_of_memory();
    if (!err) {
        memset(job.affinities, 0, bytes);
        pt_progress_start(&job.progress, "placing", "passes", 0);
        err = total_weight ? place_level(&job, graph, 0) : NULL;
        if (!err) err = run_pass(&job, graph, &(pass){.visit = deal_if_weightless, .affinities = OF_NONE});
        pt_progress_finish(&job.progress);
    }
    *out = job.labels;
    free(job.weights);
    free(job.near);
    free(job.affinities);
    return err;
}
