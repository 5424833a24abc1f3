/* Tensors side by side, or one below the other. Each part is a window of the output. */

#include "trainer/nn/cpu/ops.h"
#include "trainer/nn/cpu/vector.h"

typedef struct {
    pt_tensor *part, *y;
    size_t corner; /* where the part starts among the values of y */
    pt_gradient_sink dpart;
} window;

typedef struct {
    window *windows;
    size_t count;
} concatenate_op;

static void forward_tile(const void *context, pt_tile tile) {
    const window *w = context;
    const size_t cols = w->part->cols;
    for (size_t i = tile.first; i < tile.end; i++)
        memcpy(w->y->values + w->corner + i * w->y->cols, pt_row_of(w->part, i), cols * sizeof(float));
}

PT_VECTORIZED static void backward_tile(const void *context, pt_tile tile) {
    const window *w = context;
    float *dpart = pt_sink_tile(&w->dpart, tile);
    for (size_t i = tile.first; i < tile.end; i++, dpart += w->part->cols)
        pt_add_scaled(dpart, w->y->gradient + w->corner + i * w->y->cols, 1, w->part->cols);
}

static void backward(pt_tape *tape, void *context) {
    const concatenate_op *op = context;
    for (window *w = op->windows; w < op->windows + op->count; w++) {
        w->dpart = pt_sink_open(tape, w->part, w->part->rows);
        if (w->dpart.values)
            pt_tape_tiles(tape, w->part->rows, pt_tile_rows(w->part->cols), backward_tile, w);
    }
}

pt_tensor *pt_cpu_concatenate(pt_tape *tape, pt_tensor *const *parts, size_t count, pt_direction direction,
                              size_t rows, size_t cols) {
    const bool across = direction == PT_ACROSS;
    pt_tensor *y = pt_tensor_new(tape, rows, cols);
    const concatenate_op op = {pt_tape_alloc(tape, count, sizeof(window)), count};
    bool needs_gradient = false;
    for (size_t p = 0, corner = 0; op.windows && p < count; p++) {
        op.windows[p] = (window){parts[p], y, .corner = corner};
        pt_tape_tiles(tape, parts[p]->rows, pt_tile_rows(parts[p]->cols), forward_tile, &op.windows[p]);
        corner += across ? parts[p]->cols : parts[p]->rows * cols;
        needs_gradient |= parts[p]->needs_gradient;
    }
    return op.windows ? pt_tape_record(tape, y, needs_gradient, backward, &op, sizeof op) : &tape->empty;
}
