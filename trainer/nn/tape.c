#include "trainer/nn/tape.h"

#include <string.h>

struct pt_tape_entry {
    struct pt_tape_entry *older;
    pt_tensor *output;
    void (*backward)(pt_tape *tape, void *op);
    max_align_t op[];
};

void pt_tape_begin(pt_tape *tape, bool training) {
    pt_error_free(pt_tape_end(tape));
    pt_scratch_reset(&tape->memory);
    tape->training = training;
}

pontis_error *pt_tape_end(pt_tape *tape) {
    pontis_error *err = tape->error;
    tape->error = NULL;
    tape->newest = NULL;
    return err;
}

void pt_tape_free(pt_tape *tape) {
    pt_error_free(pt_tape_end(tape));
    pt_scratch_free(&tape->memory);
}

pt_tensor *pt_tape_fail(pt_tape *tape, pontis_error *err) {
    tape->error = pt_error_first(tape->error, err);
    return &tape->empty;
}

void *pt_tape_alloc(pt_tape *tape, size_t count, size_t item_size) {
    if (tape->error) return NULL;
    void *memory = pt_scratch_alloc(&tape->memory, count, item_size);
    if (!memory)
        tape->error =
            PT_ERROR(PT_ENOMEM, "out of memory: %zu rows of %zu bytes for one batch", count, item_size);
    return memory;
}

pt_tensor *pt_constant(pt_tape *tape, const float *values, size_t rows, size_t cols) {
    pt_tensor *tensor = pt_tape_alloc(tape, 1, sizeof *tensor);
    if (!tensor) return &tape->empty;
    *tensor = (pt_tensor){.rows = rows, .cols = cols, .values = (float *)values};
    return tensor;
}

pt_tensor *pt_parameter(pt_tape *tape, const float *values, float *gradient, size_t rows, size_t cols) {
    pt_tensor *tensor = pt_constant(tape, values, rows, cols);
    if (tape->error || !tape->training) return tensor;
    tensor->needs_gradient = true;
    tensor->gradient = gradient;
    tensor->gradient_rows = rows;
    return tensor;
}

pt_tensor *pt_tensor_new(pt_tape *tape, size_t rows, size_t cols) {
    return pt_constant(tape, pt_tape_alloc(tape, rows, cols * sizeof(float)), rows, cols);
}

void pt_tape_tiles(pt_tape *tape, size_t rows, size_t tile_rows, pt_tile_body *body, const void *context) {
    if (!tape->error) pt_for_tiles(tape->pool, rows, tile_rows, body, context);
}

pt_tensor *pt_tape_record(pt_tape *tape, pt_tensor *output, bool needs_gradient,
                          void (*backward)(pt_tape *tape, void *op), const void *op, size_t op_size) {
    if (!needs_gradient) return output;
    struct pt_tape_entry *entry = pt_tape_alloc(tape, 1, sizeof *entry + op_size);
    if (!entry) return &tape->empty;
    entry->older = tape->newest;
    entry->output = output;
    entry->backward = backward;
    memcpy(entry->op, op, op_size);
    tape->newest = entry;
    output->needs_gradient = true;
    return output;
}

pt_gradient_sink pt_sink_open(pt_tape *tape, pt_tensor *input, size_t rows) {
    if (!input->needs_gradient) return (pt_gradient_sink){0};
    if (!input->gradient) input->gradient = pt_tape_alloc(tape, input->rows, input->cols * sizeof(float));
    const pt_gradient_sink sink = {input->gradient, input->cols, input->gradient_rows};
    input->gradient_rows = PT_MAX(input->gradient_rows, rows);
    return sink;
}

float *pt_sink_tile(const pt_gradient_sink *sink, pt_tile tile) {
    const size_t fresh = PT_MAX(tile.first, sink->first_fresh_row);
    if (fresh < tile.end)
        memset(sink->values + fresh * sink->cols, 0, (tile.end - fresh) * sink->cols * sizeof(float));
    return sink->values + tile.first * sink->cols;
}

/* Zeroes the rows that no op has added to. */
static float *whole_gradient(pt_tape *tape, pt_tensor *tensor) {
    const pt_gradient_sink sink = pt_sink_open(tape, tensor, tensor->rows);
    return sink.values ? pt_sink_tile(&sink, (pt_tile){.end = tensor->rows}) : NULL;
}

void pt_tape_backward(pt_tape *tape, pt_tensor *loss) {
    float *seed = whole_gradient(tape, loss);
    for (size_t i = 0; seed && i < loss->rows * loss->cols; i++) seed[i] += 1;
    for (; tape->newest && !tape->error; tape->newest = tape->newest->older) {
        struct pt_tape_entry *entry = tape->newest;
        const bool reaches_loss = entry->output->gradient != NULL;
        if (reaches_loss && whole_gradient(tape, entry->output)) entry->backward(tape, entry->op);
    }
}
