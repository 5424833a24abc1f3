#include "trainer/nn/tape.h"

#include "trainer/nn/backend.h"

/* One op's record. They are a list in the step's memory, so nothing is ever freed one by one. */
struct pt_tape_entry {
    struct pt_tape_entry *older;
    pt_tensor *output;
    void (*backward)(pt_tape *tape, void *op);
    void *op;
};

void pt_tape_begin(pt_tape *tape, bool training) {
    pt_error_free(pt_tape_end(tape));
    if (!tape->backend) tape->backend = &pt_cpu_backend;
    tape->training = training;
    tape->watch = (pt_watch){0};
    tape->backend->begin(tape);
}

pontis_error *pt_tape_end(pt_tape *tape) {
    pontis_error *err = tape->error;
    tape->error = NULL;
    tape->newest = NULL;
    return err;
}

void pt_tape_free(pt_tape *tape) {
    pt_error_free(pt_tape_end(tape));
    pt_step_memory_free(&tape->memory);
    if (tape->backend && tape->backend->release) tape->backend->release(tape);
    tape->backend = NULL;
}

pt_tensor *pt_tape_fail(pt_tape *tape, pontis_error *err) {
    tape->error = pt_error_first(tape->error, err);
    return &tape->empty;
}

void *pt_tape_alloc(pt_tape *tape, size_t count, size_t item_size) {
    if (tape->error) return NULL;
    void *memory = pt_step_memory_alloc(&tape->memory, count, item_size);
    if (!memory)
        tape->error =
            PT_ERROR(PT_ENOMEM, "out of memory: %zu rows of %zu bytes for one batch", count, item_size);
    return memory;
}

void *pt_tape_zeros(pt_tape *tape, size_t count, size_t item_size) {
    void *memory = pt_tape_alloc(tape, count, item_size);
    return memory ? memset(memory, 0, count * item_size) : NULL;
}

void *pt_tape_copy(pt_tape *tape, const void *original, size_t bytes) {
    void *memory = pt_tape_alloc(tape, 1, bytes);
    return memory ? memcpy(memory, original, bytes) : NULL;
}

pt_tensor *pt_tensor_of(pt_tape *tape, const float *values, size_t rows, size_t cols) {
    pt_tensor *tensor = pt_tape_alloc(tape, 1, sizeof *tensor);
    if (!tensor) return &tape->empty;
    *tensor = (pt_tensor){.rows = rows, .cols = cols, .values = (float *)values};
    return tensor;
}

static pt_tensor *upload(pt_tape *tape, pt_tensor *tensor) {
    return tape->error || !tape->backend->upload ? tensor : tape->backend->upload(tape, tensor);
}

pt_tensor *pt_constant(pt_tape *tape, const float *values, size_t rows, size_t cols) {
    return upload(tape, pt_tensor_of(tape, values, rows, cols));
}

pt_tensor *pt_parameter(pt_tape *tape, const float *values, float *gradient, size_t rows, size_t cols) {
    pt_tensor *tensor = pt_tensor_of(tape, values, rows, cols);
    if (tape->error || !tape->training) return tensor;
    tensor->needs_gradient = true;
    tensor->gradient = gradient;
    tensor->gradient_rows = tensor->gradient_room = rows;
    return tensor;
}

pt_tensor *pt_scattered(pt_tape *tape, const void *const *addresses, pt_float_type type, size_t rows,
                        size_t cols) {
    pt_tensor *tensor = pt_tensor_of(tape, NULL, rows, cols);
    if (tape->error) return tensor;
    tensor->scattered = addresses;
    tensor->float_type = type;
    return upload(tape, tensor);
}

pt_tensor *pt_tensor_new(pt_tape *tape, size_t rows, size_t cols) {
    return pt_tensor_of(tape, tape->backend->allocate(tape, rows, cols * sizeof(float)), rows, cols);
}

void pt_tape_tiles(pt_tape *tape, size_t rows, size_t tile_rows, pt_tile_body *body, const void *context) {
    if (!tape->error)
        tape->error = pt_for_watched_tiles(tape->pool, &tape->watch, rows, tile_rows, body, context);
}

pt_tensor *pt_tape_record(pt_tape *tape, pt_tensor *output, bool needs_gradient,
                          void (*backward)(pt_tape *tape, void *op), const void *op, size_t op_size) {
    if (!needs_gradient) return output;
    const struct pt_tape_entry entry = {
        .older = tape->newest, .output = output, .backward = backward, .op = pt_tape_copy(tape, op, op_size)};
    tape->newest = pt_tape_copy(tape, &entry, sizeof entry);
    if (!tape->newest) return &tape->empty;
    output->needs_gradient = true;
    return output;
}

static float *download(pt_tape *tape, float *values, size_t count, bool wait) {
    if (tape->error) return NULL;
    return tape->backend->download ? tape->backend->download(tape, values, count, wait) : values;
}

const float *pt_download(pt_tape *tape, const pt_tensor *tensor) {
    return download(tape, tensor->values, tensor->rows * tensor->cols, true);
}

const float *pt_download_later(pt_tape *tape, const pt_tensor *tensor) {
    return download(tape, tensor->values, tensor->rows * tensor->cols, false);
}

float *pt_download_gradient(pt_tape *tape, const pt_tensor *tensor) {
    return download(tape, tensor->gradient, tensor->gradient_rows * tensor->cols, true);
}

void pt_add_gradient(pt_tape *tape, pt_tensor *tensor, const float *values) {
    if (!tape->error) tape->backend->add_gradient(tape, tensor, values);
}

void pt_tape_backward(pt_tape *tape, pt_tensor *loss) {
    const size_t count = loss->rows * loss->cols;
    float *ones = pt_tape_alloc(tape, count, sizeof *ones);
    for (size_t i = 0; ones && i < count; i++) ones[i] = 1;
    pt_add_gradient(tape, loss, ones);
    for (; tape->newest && !tape->error; tape->newest = tape->newest->older) {
        struct pt_tape_entry *entry = tape->newest;
        if (tape->backend->finish_gradient(tape, entry->output)) entry->backward(tape, entry->op);
    }
}
