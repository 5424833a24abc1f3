#include <math.h>
#include <string.h>

#include "trainer/inputs.h"

#define LANES 32

typedef struct {
    const pt_inputs *inputs;
    const float **columns;
    float *matrix;
} join_job;

/* A running sum for each lane, since the compiler may not reorder a single one. */
PT_INLINE float l1_norm(const float *row, size_t count) {
    float lanes[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) lanes[lane] += fabsf(row[i + lane]);
    for (size_t lane = 0; i && lane < LANES; lane++) sum += lanes[lane];
    for (; i < count; i++) sum += fabsf(row[i]);
    return sum;
}

PT_INLINE void copy_scaled(float *restrict to, const float *restrict from, float scale, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = scale * from[i];
}

PT_VECTORIZED static void join_tile(const void *context, pt_tile tile) {
    const join_job *job = context;
    const pt_inputs *inputs = job->inputs;
    const size_t *widths = inputs->widths;
    float *out = job->matrix + tile.first * inputs->width;
    for (size_t row = tile.first; row < tile.end; row++) {
        float norm = 0;
        for (size_t c = 0; inputs->normalize && c < inputs->names.count; c++)
            norm += l1_norm(job->columns[c] + row * widths[c], widths[c]);
        for (size_t c = 0; c < inputs->names.count; out += widths[c++])
            copy_scaled(out, job->columns[c] + row * widths[c], norm > 0 ? 1 / norm : 1, widths[c]);
    }
}

static pontis_error *refuse_missing(pontis_graph *graph, uint64_t node, const char *column) {
    pontis_result *id = NULL;
    pontis_error *err = pontis_result_new(&id);
    if (!err) err = pontis_node_ids(graph, &node, 1, id);
    if (!err)
        err = PT_ERROR(
            PT_EDATA, "node \"%s\" has no value in the column \"%s\": fill it in, or choose other --features",
            (const char *)pontis_result_values(id), column);
    pontis_result_free(id);
    return err;
}

/* `rows` if every row has a value. */
static size_t first_missing(const pontis_result *column, size_t rows) {
    const uint8_t *status = pontis_result_status(column);
    const uint8_t *missing = rows ? memchr(status, PONTIS_ROW_MISSING, rows) : NULL;
    return missing ? (size_t)(missing - status) : rows;
}

pt_tensor *pt_inputs_read(const pt_inputs *inputs, pontis_graph *graph, const pontis_batch *batch,
                          pt_tape *tape) {
    const pontis_blocks *blocks = pontis_batch_blocks(batch);
    const size_t rows = pontis_blocks_rows(blocks, pontis_blocks_hops(blocks));
    const float **columns = pt_tape_alloc(tape, inputs->names.count, sizeof *columns);
    if (!columns) return &tape->empty;
    for (size_t c = 0; c < inputs->names.count; c++) {
        const pontis_result *column = pontis_batch_features(batch, c);
        const size_t missing = first_missing(column, rows);
        if (missing < rows)
            return pt_tape_fail(
                tape, refuse_missing(graph, pontis_blocks_nodes(blocks)[missing], inputs->names.items[c]));
        columns[c] = pontis_result_values(column);
    }
    if (inputs->names.count == 1 && !inputs->normalize)
        return pt_constant(tape, columns[0], rows, inputs->width);
    pt_tensor *matrix = pt_tensor_new(tape, rows, inputs->width);
    pt_tape_tiles(tape, rows, pt_tile_rows(inputs->width), join_tile,
                  &(join_job){inputs, columns, matrix->values});
    return matrix;
}
