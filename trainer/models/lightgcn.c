/* LightGCN (He et al., 2020): each node has a learned row h0, and its output is the mean of h0, A * h0,
 * A * A * h0 and so on. A is a GCN's without the self loops. The sum is taken by Horner's rule,
 * h' = A * h + h0, so layers hand on [h | h0]. */
#include "trainer/models/architecture.h"

static int latest_first(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

static size_t count_later(const int64_t *sorted, size_t count, int64_t time) {
    size_t low = 0;
    while (low < count) {
        const size_t middle = low + (count - low) / 2;
        if (sorted[middle] > time)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Each edge counts by its weight and its recency, over the mean of its row's. So neither the unit of the
 * weights matters, nor that of time. */
static const float *weighted_coefficients(const pt_net *net, const pt_adjacency *edges, bool by_recency) {
    pt_tape *tape = net->tape;
    float *coefficients = pt_tape_alloc(tape, pt_edge_count(edges), sizeof *coefficients);
    int64_t *times =
        by_recency ? pt_tape_copy(tape, edges->times, pt_edge_count(edges) * sizeof *times) : NULL;
    for (size_t row = 0; !tape->error && row < edges->rows; row++) {
        const uint64_t first = edges->offsets[row], count = edges->offsets[row + 1] - first;
        if (times) qsort(times + first, count, sizeof *times, latest_first);
        double sum = 0;
        for (uint64_t e = first; e < first + count; e++) {
            const size_t later = times ? count_later(times + first, count, edges->times[e]) : 0;
            coefficients[e] = (float)((edges->weights ? edges->weights[e] : 1) *
                                      (times ? pt_recency_weight(net->settings, later) : 1));
            sum += coefficients[e];
        }
        for (uint64_t e = first; sum > 0 && e < first + count; e++)
            coefficients[e] = (float)(coefficients[e] / sum * (double)count * edges->coefficients[e]);
    }
    return coefficients;
}

static pt_tensor *propagate(pt_net *net, size_t layer, pt_tensor *h) {
    pt_tape *tape = net->tape;
    pt_adjacency edges = net->edges[layer];
    edges.self_coefficients = NULL;
    const bool by_recency = edges.times && net->settings->recency && pt_layer_is_last(net, layer);
    if (edges.weights || by_recency) edges.coefficients = weighted_coefficients(net, &edges, by_recency);
    const size_t width = net->outputs;
    const double share = pt_layer_is_last(net, layer) ? 1 / (double)(net->layers + 1) : 1;
    if (!layer) h = pt_net_dropout(net, h);
    pt_tensor *own = pt_slice(tape, h, edges.rows, layer ? width : 0, width, share); /* at first h is h0 */
    const pt_term terms[] = {
        {pt_aggregate(tape, pt_slice(tape, h, edges.sources, 0, width, share), &edges), NULL}, {own, NULL}};
    pt_tensor *sum = pt_linear(tape, edges.rows, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
    return pt_layer_is_last(net, layer) ? sum : pt_concatenate(tape, (pt_tensor *[]){sum, own}, 2, PT_ACROSS);
}

/* The coefficients are right only for uniform draws, so weights scale the messages instead. Recency scales
 * none in training, whose examples are of all times. */
static pontis_error *plan(const pt_settings *settings, bool training, pt_named_value sampling[static 4]) {
    sampling[1] = (pt_named_value){"weighted", settings->weighted ? "false" : NULL};
    sampling[2] = (pt_named_value){"with_weights", settings->weighted ? "true" : NULL};
    sampling[3] = (pt_named_value){"with_times", training ? NULL : "true"};
    return pt_gcn_plan(settings, training, sampling);
}

static const pt_named_value defaults[] = {
    {"task", "link"},          {"metric", "ndcg@10"}, {"fanouts", "50,25"}, {"negatives", "64"},
    {"learning_rate", "0.03"}, {"dropout", "0"},      {"num_epochs", "30"}, {0}};

const pt_architecture pt_lightgcn = {
    .layer = propagate, .plan = plan, .defaults = defaults, .scores_on_all = true, .reads_only_ids = true};
