/* The subset of C and CUDA that kernels are written in. nvcc compiles them for the GPU (module/kernels.cu),
 * and the C compiler for a mock device (tests/gpu/mock), so that tests run the same source without a GPU.
 *
 * A launch has rows, and gives each row `lanes` threads, a power of two. A kernel is the code of one thread,
 * which gets its row and lane as `at` and its arguments as `a`:
 *
 *     PT_KERNEL(twice) {
 *         PT_FOR_COLS (c, a->cols) a->y[at.row * a->cols + c] = 2 * a->x[at.row * a->cols + c];
 *     }
 *
 * Neighbouring lanes take neighbouring columns, so reads are coalesced. There is no shared memory and no
 * barrier: the lanes of a row combine values only through pt_lanes_sum() and pt_lanes_max(), which are warp
 * shuffles. Every value is written by one thread, and every sum has a fixed order. So there are no atomics,
 * and a launch gives the same bits each time. */
#pragma once

#include <float.h>
#include <math.h>

#include "trainer/nn/formulas.h"

#define PT_WARP 32
#define PT_BLOCK 256 /* threads, and so the most lanes */

typedef struct {
    size_t row;
    unsigned lane, lanes;
} pt_lane;

/* It needs a struct pt_NAME_args, and a line in list.h. */
#define PT_KERNEL(name) PT_INLINE void pt_##name##_kernel(const pt_##name##_args *a, pt_lane at)

/* The value that the lane `at.lane ^ distance` passes to the same call. All of the row's lanes must make it,
 * and the kernel must be listed as PT_BY_WARP. */
#ifdef __CUDACC__
#define PT_UNROLL _Pragma("unroll")
PT_INLINE float pt_lane_exchange(pt_lane at, float value, unsigned distance) {
    const unsigned mask = ~0U >> (PT_WARP - at.lanes) << (threadIdx.x % PT_WARP - at.lane);
    return __shfl_xor_sync(mask, value, distance);
}
#else
#define PT_UNROLL
float pt_lane_exchange(pt_lane at, float value, unsigned distance);
#endif

/* A butterfly reduction over the row's lanes, each of which gets the result. */
PT_INLINE float pt_lanes_sum(pt_lane at, float value) {
    for (unsigned distance = at.lanes / 2; distance; distance /= 2)
        value += pt_lane_exchange(at, value, distance);
    return value;
}

PT_INLINE float pt_lanes_max(pt_lane at, float value) {
    for (unsigned distance = at.lanes / 2; distance; distance /= 2)
        value = fmaxf(value, pt_lane_exchange(at, value, distance));
    return value;
}

/* A lane's share of a row: a column at a time, or the first of four. */
#define PT_FOR_COLS(c, cols) for (size_t c = at.lane; (c) < (cols); (c) += at.lanes)
#define PT_FOR_QUADS(c, cols) for (size_t c = 4 * (size_t)at.lane; (c) < (cols); (c) += 4 * (size_t)at.lanes)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares its argument */
#define PT_FOR_FOUR(i) PT_UNROLL for (unsigned i = 0; (i) < 4; (i)++)

/* Four values, which move in one instruction if they are aligned. */
typedef struct __attribute__((aligned(16))) {
    float v[4];
} pt_quad;

PT_INLINE bool pt_is_aligned(const float *values) {
    return (uintptr_t)values % sizeof(pt_quad) == 0;
}

/* `left` values remain in the row. Those past its end read as zero, and are not written. */
PT_INLINE pt_quad pt_quad_load(const float *from, size_t left) {
    if (left >= 4 && pt_is_aligned(from)) return *(const pt_quad *)from;
    pt_quad quad;
    PT_FOR_FOUR (i) quad.v[i] = i < left ? from[i] : 0;
    return quad;
}

PT_INLINE void pt_quad_store(float *to, size_t left, pt_quad quad) {
    if (left >= 4 && pt_is_aligned(to)) {
        *(pt_quad *)to = quad;
        return;
    }
    PT_FOR_FOUR (i)
        if (i < left) to[i] = quad.v[i];
}

PT_INLINE void pt_quad_add(pt_quad *sum, pt_quad term, float scale) {
    PT_FOR_FOUR (i) sum->v[i] += scale * term.v[i];
}

#define PT_UPLOADED_SLOT 0x80000000U

/* Rows to read. With `slots`, they are features that are read in place: row i is row slots[i] of `values`,
 * which stay on the device, or if that number has the bit PT_UPLOADED_SLOT, of those `uploaded` for this
 * batch. */
typedef struct {
    const float *values;
    size_t stride;
    const uint32_t *slots;
    const float *uploaded;
} pt_row_view;

PT_INLINE const float *pt_source_row(const pt_row_view *source, size_t row) {
    if (!source->slots) return source->values + row * source->stride;
    const uint32_t slot = source->slots[row];
    return (slot & PT_UPLOADED_SLOT ? source->uploaded : source->values) +
           (slot & ~PT_UPLOADED_SLOT) * source->stride;
}

/* Rows to add to. Only the first `summed_rows` hold anything yet, so the others need not be zeroed first. */
typedef struct {
    float *values;
    size_t stride, summed_rows;
} pt_target;

PT_INLINE void pt_target_add(const pt_target *target, size_t row, size_t col, float value) {
    float *to = target->values + row * target->stride + col;
    *to = row < target->summed_rows ? *to + value : value;
}

PT_INLINE void pt_target_add_quad(const pt_target *target, size_t row, size_t col, size_t cols,
                                  pt_quad quad) {
    float *to = target->values + row * target->stride + col;
    if (row < target->summed_rows) pt_quad_add(&quad, pt_quad_load(to, cols - col), 1);
    pt_quad_store(to, cols - col, quad);
}
