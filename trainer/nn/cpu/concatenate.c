/* Tensors side by side, or one below the other. Each part is a window of the output. */
#include "trainer/nn/cpu/ops.h"

#define ROWS_AHEAD 8

typedef struct {
    pt_tensor *part, *y;
    size_t corner; /* where the part starts among the values of y */
} window;

static void forward_tile(const void *context, pt_tile tile) {
    const window *w = context;
    const size_t cols = w->part->cols;
    for (size_t i = tile.first; i < tile.end; i++) {
        if (w->part->scattered && i + ROWS_AHEAD < tile.end)
            pt_prefetch_bytes(w->part->scattered[i + ROWS_AHEAD], cols * pt_float_size(w->part->float_type));
        pt_widen(w->y->values + w->corner + i * w->y->cols, pt_row_of(w->part, i), w->part->float_type, cols);
    }
}

PT_VECTORIZED static void backward_tile(const void *context, pt_tile tile, float *dpart) {
    const window *w = context;
    for (size_t i = tile.first; i < tile.end; i++, dpart += w->part->cols)
        pt_add_scaled(dpart, w->y->gradient + w->corner + i * w->y->cols, 1, w->part->cols);
}

static pt_tensor *record(pt_tape *tape, const window *w) {
    return pt_record_term(tape, w->y, w->part, w->part->rows, (pt_gradient_term){backward_tile, .op = w},
                          sizeof *w);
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
        y = record(tape, &w);
    }
    return y;
}

static pt_tensor *stack_in_place(pt_tape *tape, pt_tensor *top, pt_tensor *bottom) {
    const void **addresses = (const void **)pt_tape_alloc(tape, top->rows + bottom->rows, sizeof *addresses);
    if (!addresses) return &tape->empty;
    for (size_t i = 0; i < top->rows; i++) addresses[i] = pt_row_of(top, i);
    for (size_t i = 0; i < bottom->rows; i++) addresses[top->rows + i] = pt_row_of(bottom, i);
    pt_tensor *y = pt_scattered(tape, addresses, PT_F32, top->rows + bottom->rows, top->cols);
    y = record(tape, &(window){.part = bottom, .y = y, .corner = top->rows * top->cols});
    return record(tape, &(window){.part = top, .y = y});
}

pt_tensor *pt_cpu_stack(pt_tape *tape, pt_tensor *top, pt_tensor *bottom) {
    pt_tensor *y = top->float_type == PT_F32 && bottom->float_type == PT_F32
                       ? stack_in_place(tape, top, bottom)
                       : pt_cpu_concatenate(tape, (pt_tensor *[]){top, bottom}, 2, PT_DOWN,
                                            top->rows + bottom->rows, top->cols);
    if (!tape->error && !bottom->needs_gradient) y->constant_rows = bottom->rows;
    return y;
}
