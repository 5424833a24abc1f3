/* What a back end, the CPU or a GPU, provides: a table of whole ops, and of the ways into and out of its
 * memory. It may tile or fuse an op as it likes. An op here is the one of ops.h, after its checks have
 * passed: it computes its output, and records its backward pass on the tape. */
#pragma once

#include "trainer/nn/ops.h"

/* Every op, and its parameters after the tape. Each back end must define them all, as pt_cpu_NAME and
 * pt_cuda_NAME. block_diagonal gives [rows * cols, rows], whose column i has row i of x, from row i * cols
 * on. A loss's labels are classes or targets, as its kind calls for. */
#define PT_OPS(X)                                                                                            \
    X(aggregate, pt_tensor *x, const pt_adjacency *edges)                                                    \
    X(maximum, pt_tensor *x, const pt_adjacency *edges)                                                      \
    X(attend, const pt_attention *attention, const pt_adjacency *edges)                                      \
    X(linear, size_t rows, const pt_term *terms, size_t term_count, pt_tensor *bias,                         \
      pt_activation activation)                                                                              \
    X(grouped_product, pt_tensor *x, const uint64_t *starts, pt_tensor *matrices)                            \
    X(block_diagonal, pt_tensor *x)                                                                          \
    X(concatenate, pt_tensor *const *parts, size_t count, pt_direction direction, size_t rows, size_t cols)  \
    X(slice, pt_tensor *x, size_t rows, size_t first_col, size_t cols, float scale)                          \
    X(rms_norm, pt_tensor *x)                                                                                \
    X(dropout, pt_tensor *x, pt_dropout_mask mask)                                                           \
    X(loss, pt_tensor *logits, pt_loss_kind kind, const void *labels)                                        \
    X(entrywise_product, pt_tensor *x, pt_tensor *y)                                                         \
    X(phasors, pt_tensor *angles)                                                                            \
    X(cubed_norms, pt_tensor *x, float weight)                                                               \
    X(pair_scores, pt_tensor *x, const uint32_t *picks, size_t count, size_t width)                          \
    X(contrast, pt_tensor *queries, pt_tensor *answers, pt_tensor *candidates, const pt_contrast_plan *plan)

/* What makes up for the dropout of edges, and averages the heads. */
static inline float pt_attention_scale(const pt_attention *attention) {
    return (float)(1 / (1 - attention->dropout) /
                   (attention->averages ? (double)attention->source_scores->cols : 1));
}

typedef struct pt_backend {
    /* Takes back the memory of an earlier step. */
    void (*begin)(pt_tape *tape);
    void (*release)(pt_tape *tape); /* or NULL */
    /* Like pt_tape_alloc(), in the memory that its ops use. */
    void *(*allocate)(pt_tape *tape, size_t count, size_t item_size);
    /* From a tensor in the host's memory, perhaps a scattered one, to one that its ops can read, and back.
     * Both are NULL if its memory is the host's. */
    pt_tensor *(*upload)(pt_tape *tape, pt_tensor *tensor);
    float *(*download)(pt_tape *tape, float *values, size_t count, bool wait);
    void (*add_gradient)(pt_tape *tape, pt_tensor *tensor, const float *values);
    /* Readies an output's gradient for its op's backward pass. False if it does not reach the loss. */
    bool (*finish_gradient)(pt_tape *tape, pt_tensor *tensor);
    /* Whether a product with x costs little more than reading it. NULL for never. */
    bool (*skips_zeros_of)(const pt_tensor *x);
    /* Optional, and faster where they apply: `aggregate` for an output that only `linear` reads, and
     * pt_stack(). */
    pt_tensor *(*aggregate_later)(pt_tape *tape, pt_tensor *x, const pt_adjacency *edges);
    pt_tensor *(*stack)(pt_tape *tape, pt_tensor *top, pt_tensor *bottom);

#define PT_OP_MEMBER(name, ...) pt_tensor *(*(name))(pt_tape *, __VA_ARGS__);
    PT_OPS(PT_OP_MEMBER)
} pt_backend;

extern const pt_backend pt_cpu_backend;
