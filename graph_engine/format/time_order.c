#include "graph_engine/format/time_order.h"

#include "graph_engine/format/layout.h"

static int by_time(const void *left, const void *right, void *context) {
    const pt_out_edges *edges = context;
    const uint32_t bits = edges->by_time.positions.bits;
    const uint64_t a = pt_packed_at(pt_packed_view(left, bits), 0),
                   b = pt_packed_at(pt_packed_view(right, bits), 0);
    return pt_time_order_precedes(edges->times, a, b) ? -1 : a != b;
}

static void sort_runs(pt_out_edges *edges, uint64_t rows, char *positions) {
    const size_t width = edges->by_time.positions.bits / 8;
    for (uint64_t row = 0, begin = 0; row < rows; row++)
        while (begin < pt_index_at(edges->offsets, row + 1)) {
            const uint64_t end = pt_run_end(edges, begin, pt_index_at(edges->offsets, row + 1));
            for (uint64_t at = begin; at < end; at++) memcpy(positions + at * width, &at, width);
            qsort_r(positions + begin * width, end - begin, width, by_time, edges);
            begin = end;
        }
}

pontis_error *pt_time_order_ensure(const pt_schema *schema, pt_partition *partition) {
    pt_out_edges *edges = &partition->adjacency;
    pt_timed_edges *order = &edges->by_time;
    pt_arena *memory = &partition->time_order_memory;
    const uint64_t count = partition->edges;
    const pt_packed_weights weights = edges->weights.weights;
    if (!count || !edges->times || order->times) return NULL;
    const uint32_t position_bits = count > UINT32_MAX ? 64 : 32, width = edges->neighbors.bits > 32 ? 8 : 4;
    char *positions = pt_arena_alloc(memory, count, position_bits / 8),
         *neighbors = pt_arena_alloc(memory, count, width);
    int64_t *times = pt_arena_alloc(memory, count, sizeof *times),
            *fences = pt_arena_alloc(memory, pt_fence_count(count), sizeof *fences);
    double *sums = pt_arena_alloc(
        memory, weights.codes.data ? pt_weight_tree_sum_count_of(weights, count) : 0, sizeof *sums);
    if (!positions || !neighbors || !times || !fences || !sums)
        return PT_ERROR(PT_ENOMEM, "no memory to order the edges by time: import the graph again, which "
                                   "stores that order");
    *order = (pt_timed_edges){.positions = pt_packed_view(positions, position_bits),
                              .neighbors = pt_packed_view(neighbors, 8 * width),
                              .times = times,
                              .fences = pt_fences_view(times, fences, count)};
    sort_runs(edges, edges->nodes * pt_rows_per_node(schema), positions);
    for (uint64_t slot = 0; slot < count; slot++) {
        const uint64_t at = pt_packed_at(order->positions, slot),
                       neighbor = pt_packed_at(edges->neighbors, at);
        memcpy(neighbors + slot * width, &neighbor, width);
        times[slot] = edges->times[at];
    }
    for (uint64_t level = 0, size = count; (size = pt_fences_above(size)); level++) {
        for (uint64_t i = 0; i < size; i++) fences[i] = order->fences.levels[level][i * PT_FENCE_STRIDE];
        fences += pt_round_up(size, PT_FENCE_STRIDE);
    }
    if (weights.codes.data)
        order->weights = pt_weight_tree_build_in_order(weights, order->positions, sums, count);
    return NULL;
}
