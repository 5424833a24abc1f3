#include "trainer/tasks/popularity.h"

#include "common/base/stop.h"

#define MAX_EDGES ((uint64_t)1 << 22)
#define EDGES_AT_ONCE 65536

/* An edge, and once they are counted a target. */
typedef struct {
    uint64_t target;
    union {
        uint64_t source, count;
    };
} entry;

static int by_target_and_source(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->target != b->target ? pt_compare_handles(&a->target, &b->target)
                                  : pt_compare_handles(&a->source, &b->source);
}

static pontis_error *read_edges(const pt_batch *batch, const pt_pair *pair, pt_buffer *edges) {
    pontis_graph *graph = batch->model->graph;
    const pt_pair_batch *own = batch->own;
    pontis_result *read = batch->scratch;
    uint64_t total = 0;
    pontis_error *err =
        pt_pairs_select(batch, pair, PT_KNOWN_EDGES, (pt_named_value){"edge_splits", "train"});
    const char *condition = pt_target_condition(batch->model->settings);
    if (!err && condition) err = pontis_options_set(own->options, "edge_where", condition);
    if (!err) err = pontis_pass_length(graph, PONTIS_EDGES, own->options, &total);
    for (uint64_t first = 0; !err && first < PT_MIN(total, MAX_EDGES); first += EDGES_AT_ONCE) {
        err = pt_check_stop();
        if (!err) err = pontis_pass_read(graph, PONTIS_EDGES, first, EDGES_AT_ONCE, 0, own->options, read);
        for (size_t i = 0; !err && i < pontis_result_rows(read); i++)
            if (!batch->model->settings->weighted || pontis_result_weights(read)[i] > 0)
                err = pt_buffer_append(
                    edges, &(entry){pontis_result_nodes(read)[i], .source = pontis_result_sources(read)[i]},
                    sizeof(entry));
    }
    return err;
}

pontis_error *pt_popularity_count(const pt_batch *batch, const pt_pair *pair, pt_buffer *counts) {
    counts->size = 0;
    pontis_error *err = read_edges(batch, pair, counts);
    if (err || !counts->size) return err;
    entry *entries = counts->data, last = {.target = PONTIS_NO_HANDLE};
    const size_t edges = counts->size / sizeof *entries;
    qsort(entries, edges, sizeof *entries, by_target_and_source);
    size_t targets = 0;
    for (size_t i = 0; i < edges; i++) {
        const entry edge = entries[i];
        if (edge.target != last.target)
            entries[targets++] = (entry){edge.target, .count = 1};
        else
            entries[targets - 1].count += edge.source != last.source;
        last = edge;
    }
    counts->size = targets * sizeof *entries;
    return NULL;
}

float pt_popularity_of(const pt_buffer *counts, uint64_t node) {
    if (!counts->size) return 0;
    const entry *found =
        bsearch(&node, counts->data, counts->size / sizeof *found, sizeof *found, pt_compare_handles);
    return found ? (float)found->count : 0;
}
