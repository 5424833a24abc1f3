/* Tensors side by side, or one below the other. Each part is a window of the output. */
#include "trainer/nn/cpu/ops.h"

typedef struct {
    pt_tensor *part, *y;
    size_t corner; /* where the part starts among the values of y */
} window;

static void forward_tile(const void *context, pt_tile tile) {
    const window *w = context;
    const size_t cols = w->part->cols;
    for (size_t i = tile.first; i < tile.end; i++)
        pt_widen(w->y->values + w->corner + i * w->y->cols, pt_row_of(w->part, i), w->part->float_type, cols);
}

PT_VECTORIZED static void backward_tile(const void *context, pt_tile tile, float *dpart) {
    const window *w = context;
    for (size_t i = tile.first; i < tile.end; i++, dpart += w->part->cols)
        pt_add_scaled(dpart, w->y->gradient + w->corner + i * w->y->cols, 1, w->part->cols);
}

/* Each part has a record of its own. They are made from the last, so the backward pass starts at the first.
 */
pt_tensor *pt_cpu_concatenate(pt_tape *tape, pt_tensor *const *parts, size_t count, pt_direction direction,
                              size_t rows, size_t cols) {
    pt_tensor *y = pt_tensor_new(tape, rows, cols);
    size_t corner = direction == PT_ACROSS ? cols : rows * cols;
    while (count) {
        pt_tensor *part = parts[--count];
        corner -= direction == PT_ACROSS ? part->cols : part->rows * cols;
        const window w = {.part = part, .y = y, .corner = corner};
        pt_tape_tiles(tape, part->rows, pt_tile_rows(part->cols), forward_tile, &w);
        y = pt_record_term(tape, y, part, part->rows, (pt_gradient_term){backward_tile, &w}, sizeof w);
    }
    return y;
}
