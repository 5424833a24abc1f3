#include "trainer/nn/cpu/gradients.h"

static pt_gradient_sink open_sink(pt_tape *tape, pt_tensor *input, size_t rows, size_t room) {
    if (!input->needs_gradient) return (pt_gradient_sink){0};
    const float *old = input->gradient;
    if (!old || input->gradient_room < room) {
        input->gradient_room = room;
        input->gradient = pt_tape_alloc(tape, room, input->cols * sizeof(float));
        if (old && input->gradient)
            memcpy(input->gradient, old, input->gradient_rows * input->cols * sizeof(float));
    }
    const pt_gradient_sink sink = {input->gradient, input->cols, .first_fresh_row = input->gradient_rows};
    input->gradient_rows = PT_MAX(input->gradient_rows, rows);
    return sink;
}

pt_gradient_sink pt_sink_open(pt_tape *tape, pt_tensor *input, size_t rows) {
    return open_sink(tape, input, rows, input->rows);
}

pt_gradient_sink pt_sink_open_sparingly(pt_tape *tape, pt_tensor *input, size_t rows) {
    return open_sink(tape, input, rows, input->takes_gradient_by_tile ? rows : input->rows);
}

float *pt_sink_tile(const pt_gradient_sink *sink, pt_tile tile) {
    if (!sink->values) return NULL;
    const size_t fresh = PT_MAX(tile.first, sink->first_fresh_row);
    if (fresh < tile.end)
        memset(sink->values + fresh * sink->cols, 0, (tile.end - fresh) * sink->cols * sizeof(float));
    return sink->values + tile.first * sink->cols;
}

typedef struct {
    pt_tensor *input;
    size_t rows;
    pt_gradient_term term;
    pt_gradient_sink sink;
} addition;

static void add_term_tile(const void *context, pt_tile tile) {
    const addition *job = context;
    job->term.add(job->term.op, tile, pt_sink_tile(&job->sink, tile));
}

static void add_term(pt_tape *tape, void *context) {
    addition *job = context;
    job->sink = pt_sink_open(tape, job->input, job->rows);
    pt_tape_tiles(tape, job->rows, pt_tile_rows(job->input->cols), add_term_tile, job);
}

void pt_gradient_add(pt_tape *tape, pt_tensor *input, size_t rows, pt_gradient_term term) {
    add_term(tape, &(addition){.input = input, .rows = rows, .term = term});
}

pt_tensor *pt_record_term(pt_tape *tape, pt_tensor *output, pt_tensor *input, size_t rows,
                          pt_gradient_term term, size_t op_size) {
    term.op = pt_tape_copy(tape, term.op, op_size);
    const addition job = {.input = input, .rows = rows, .term = term};
    return pt_tape_record(tape, output, input->needs_gradient, add_term, &job, sizeof job);
}

void pt_gradient_defer(pt_tape *tape, pt_tensor *input, pt_gradient_term term) {
    if (input->takes_gradient_by_tile && !input->deferred)
        input->deferred = pt_tape_copy(tape, &term, sizeof term);
    else
        pt_gradient_add(tape, input, pt_variable_rows(input), term);
}

float *pt_gradient_tile(const pt_tensor *output, pt_tile tile, float *spare) {
    const size_t cols = output->cols, summed = PT_MIN(PT_MAX(output->gradient_rows, tile.first), tile.end);
    /* The tile's rows before `summed` are stored, and the rest stand for zero. */
    float *rows = summed == tile.end ? output->gradient + tile.first * cols : spare;
    if (rows == spare && summed > tile.first)
        memcpy(rows, output->gradient + tile.first * cols, (summed - tile.first) * cols * sizeof *rows);
    memset(rows + (summed - tile.first) * cols, 0, (tile.end - summed) * cols * sizeof *rows);
    if (output->deferred) output->deferred->add(output->deferred->op, tile, rows);
    return rows;
}

void pt_gradient_list_reads(const pt_tensor *output, pt_tile tile, pt_lookahead *list) {
    const size_t cols = output->cols, summed = PT_MIN(output->gradient_rows, tile.end);
    if (summed > tile.first)
        pt_lookahead_add(list, output->gradient + tile.first * cols,
                         (summed - tile.first) * cols * sizeof(float));
    if (output->deferred && output->deferred->list_reads)
        output->deferred->list_reads(output->deferred->op, tile, list);
}

/* Zeroes the rows that no op has added to. */
static float *whole_gradient(pt_tape *tape, pt_tensor *tensor) {
    const pt_gradient_sink sink = pt_sink_open(tape, tensor, pt_variable_rows(tensor));
    return pt_sink_tile(&sink, (pt_tile){.end = pt_variable_rows(tensor)});
}

void pt_cpu_add_gradient(pt_tape *tape, pt_tensor *tensor, const float *values) {
    float *gradient = whole_gradient(tape, tensor);
    for (size_t i = 0; gradient && i < pt_variable_rows(tensor) * tensor->cols; i++) gradient[i] += values[i];
}

bool pt_cpu_finish_gradient(pt_tape *tape, pt_tensor *tensor) {
    const bool reaches_loss = tensor->gradient || tensor->deferred;
    return reaches_loss && (tensor->takes_gradient_by_tile || whole_gradient(tape, tensor));
}
