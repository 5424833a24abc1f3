/* Sparse matrices on the device. They are transposed there, by a stable sort: the host's time is scarcer. */
#include "trainer/nn/cuda/ops.h"

pt_sparse pt_cuda_edges(pt_tape *tape, const pt_adjacency *edges) {
    const size_t count = pt_edge_count(edges);
    if (count > INT32_MAX)
        pt_tape_fail(tape, PT_ERROR(PT_ELIMIT,
                                    "a batch has %zu edges, and on a GPU may have 2^31: "
                                    "lower --batch_size or the fan-outs",
                                    count));
    if (!edges->rows) return (pt_sparse){0};
    pt_sparse sent = {.rows = edges->rows, .own_rows = edges->self_coefficients ? edges->rows : 0};
    sent.offsets = pt_cuda_upload(tape, edges->offsets, edges->rows + 1, sizeof *edges->offsets);
    sent.neighbors = pt_cuda_upload(tape, edges->neighbors, count, sizeof *edges->neighbors);
    sent.coefficients = pt_cuda_upload(tape, edges->coefficients, count, sizeof(float));
    sent.self_coefficients = pt_cuda_upload(tape, edges->self_coefficients, edges->rows, sizeof(float));
    return sent;
}

pt_sparse pt_cuda_group_by(pt_tape *tape, const uint32_t *keys, size_t count, size_t rows) {
    const pt_driver *driver = pt_device_driver(pt_device_of(tape));
    uint32_t *items = pt_cuda_alloc(tape, count, sizeof *items);
    pt_sort_call sort = {
        .keys = keys, .values = items, .count = count, .bits = 64 - __builtin_clzll(rows | 1)};
    sort.sorted_keys = pt_cuda_alloc(tape, count, sizeof(uint32_t));
    sort.sorted_values = pt_cuda_alloc(tape, count, sizeof(uint32_t));
    const size_t scratch_bytes = count ? driver->sort(&sort, NULL, 0) : 0;
    void *scratch = pt_cuda_alloc(tape, scratch_bytes, 1);
    uint64_t *offsets = pt_cuda_alloc(tape, rows + 1, sizeof *offsets);
    PT_QUEUE(tape, iota, count, 1, {items});
    if (count && !tape->error) driver->sort(&sort, scratch, scratch_bytes);
    PT_QUEUE(tape, find_offsets, rows + 1, 1, {sort.sorted_keys, count, offsets});
    return (pt_sparse){.rows = rows, .offsets = offsets, .origins = sort.sorted_values};
}

pt_sparse pt_cuda_transpose(pt_tape *tape, const pt_sparse *edges, size_t edge_count, size_t sources) {
    pt_sparse transposed = pt_cuda_group_by(tape, edges->neighbors, edge_count, sources);
    uint32_t *neighbors = pt_cuda_alloc(tape, edge_count, sizeof *neighbors);
    float *coefficients = edges->coefficients ? pt_cuda_alloc(tape, edge_count, sizeof *coefficients) : NULL;
    PT_QUEUE(tape, transpose_edges, edge_count, 1, {*edges, transposed.origins, neighbors, coefficients});
    transposed.neighbors = neighbors;
    transposed.coefficients = coefficients;
    transposed.own_rows = edges->own_rows;
    transposed.self_coefficients = edges->self_coefficients;
    return transposed;
}
