/* Every kernel, and how many lanes a launch gives each of its rows. The kernels' numbers, the module's entry
 * points and the mock's are all made from this one list. */
#pragma once

#include "trainer/nn/cuda/kernels/aggregate.h"
#include "trainer/nn/cuda/kernels/attention.h"
#include "trainer/nn/cuda/kernels/contrast.h"
#include "trainer/nn/cuda/kernels/entrywise.h"
#include "trainer/nn/cuda/kernels/linear.h"
#include "trainer/nn/cuda/kernels/maximum.h"
#include "trainer/nn/cuda/kernels/optimizer.h"
#include "trainer/nn/cuda/kernels/pairs.h"

typedef enum {
    PT_BY_COLS,  /* a lane for each column, as far as a block has lanes */
    PT_BY_QUADS, /* for each four */
    PT_BY_WARP,  /* they exchange values, and so are within one warp */
} pt_sharing;

#define PT_KERNELS(X)                                                                                        \
    X(iota, PT_BY_COLS)                                                                                      \
    X(find_offsets, PT_BY_COLS)                                                                              \
    X(transpose_edges, PT_BY_COLS)                                                                           \
    X(sum_segments, PT_BY_QUADS)                                                                             \
    X(aggregate, PT_BY_QUADS)                                                                                \
    X(maximum, PT_BY_COLS)                                                                                   \
    X(maximum_backward, PT_BY_COLS)                                                                          \
    X(edge_softmax, PT_BY_COLS)                                                                              \
    X(attend, PT_BY_COLS)                                                                                    \
    X(edge_softmax_backward, PT_BY_COLS)                                                                     \
    X(attend_backward, PT_BY_COLS)                                                                           \
    X(narrow, PT_BY_QUADS)                                                                                   \
    X(activate, PT_BY_QUADS)                                                                                 \
    X(sum_strips, PT_BY_QUADS)                                                                               \
    X(copy, PT_BY_QUADS)                                                                                     \
    X(multiply, PT_BY_COLS)                                                                                  \
    X(phasors, PT_BY_COLS)                                                                                   \
    X(phasors_backward, PT_BY_COLS)                                                                          \
    X(block_diagonal, PT_BY_COLS)                                                                            \
    X(block_diagonal_backward, PT_BY_COLS)                                                                   \
    X(rms_norm, PT_BY_WARP)                                                                                  \
    X(rms_norm_backward, PT_BY_WARP)                                                                         \
    X(squared_norms, PT_BY_WARP)                                                                             \
    X(cubed_norms, PT_BY_WARP)                                                                               \
    X(cubed_norms_backward, PT_BY_COLS)                                                                      \
    X(loss, PT_BY_WARP)                                                                                      \
    X(pair_scores, PT_BY_WARP)                                                                               \
    X(list_ends, PT_BY_COLS)                                                                                 \
    X(link_ends, PT_BY_COLS)                                                                                 \
    X(contrast, PT_BY_WARP)                                                                                  \
    X(contrast_backward, PT_BY_WARP)                                                                         \
    X(optimize, PT_BY_COLS)

#define PT_KERNEL_ID(name, sharing) PT_KERNEL_##name,
typedef enum { PT_KERNELS(PT_KERNEL_ID) PT_KERNEL_COUNT } pt_kernel;
