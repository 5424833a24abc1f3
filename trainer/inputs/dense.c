#include "trainer/inputs/dense.h"

#include "trainer/nn/cpu/vector.h"

#define LANES 32
#define ROWS_AHEAD 8
#define MAX_RUN 256
#define SPARSE_TILE_ROWS 256
#define CACHED_NUMBERS 4096 /* the dense rows that a sparse tile has at a time stay in the nearest cache */

static size_t row_width(const pt_input_group *group) {
    return group->layout->numbers + group->layout->indicators;
}

/* With many columns a tile is tall, since the start of each is a cache miss. */
static size_t run_length(const pt_input_group *group) {
    return PT_MIN(group->layout->part_count, MAX_RUN);
}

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

PT_INLINE void rescale(const pt_input_group *group, float *restrict row) {
    const size_t count = group->layout->numbers;
    const float *centres = group->layout->centres, *deviations = group->layout->deviations;
    if (deviations)
        for (size_t j = 0; j < count; j++) row[j] = (row[j] - centres[j]) / deviations[j];
    for (size_t j = 0; group->layout->damps_outliers && j < count; j++)
        if (fabsf(row[j]) > PT_MAX_INPUT)
            row[j] = copysignf(PT_MAX_INPUT + log1pf(fminf(fabsf(row[j]), FLT_MAX) - PT_MAX_INPUT), row[j]);
    const float norm = group->inputs->normalize ? l1_norm(row, count) : 0;
    if (norm > 0)
        for (size_t j = 0; j < count; j++) row[j] *= 1 / norm;
}

/* NULL if they are missing. Located ones are in their column's float type. */
PT_INLINE const void *cell_values(pt_cell cell) {
    if (cell.part->is_located) return ((const void *const *)cell.part->values)[cell.row];
    return pt_cell_is_missing(cell) ? NULL : (const float *)cell.part->values + cell.part->offsets[cell.row];
}

/* Likewise, for a part whose number is worked out into `space`. */
PT_INLINE const float *converted_value(const pt_input_group *group, pt_input_part part, size_t i,
                                       float *space) {
    const pt_cell cell = pt_cell_at(group, part.column, i);
    if (pt_cell_is_missing(cell)) return NULL;
    *space = pt_part_convert(group->inputs, part, cell.part->values, cell.part->offsets[cell.row]);
    return space;
}

/* Whether the batch has the column for just the group's rows, in order and without gaps. */
PT_INLINE bool is_as_fetched(const pt_input_group *group, size_t column) {
    const pt_input_nodes *nodes = group->nodes;
    return !group->members && !nodes->origins && nodes->count == nodes->batch_count &&
           !group->cells[column].has_gaps;
}

/* The column as a matrix of the group's rows, if the batch has it so. */
PT_INLINE const float *whole_column(const pt_input_group *group, size_t column) {
    const pt_column_part *part = &group->cells[column].of_batch;
    return !part->is_located && is_as_fetched(group, column) ? part->values : NULL;
}

/* A column at a time, so that a table of many scalars is read in runs. */
PT_VECTORIZED static void join_rows(const pt_input_group *group, size_t first, size_t end, float *rows) {
    const pt_input_layout *layout = group->layout;
    const size_t stride = row_width(group);
    for (size_t p = 0, at = 0, indicator = layout->numbers; p < layout->part_count; p++) {
        const pt_input_part part = layout->parts[p];
        if (!part.width) continue;
        const bool has_indicator = layout->gaps[p] != 0,
                   is_converted = pt_part_is_converted(group->inputs, part),
                   is_located = !is_converted && group->cells[part.column].of_batch.is_located;
        const float *whole = is_converted ? NULL : whole_column(group, part.column);
        const pt_float_type type = is_located ? group->inputs->columns[part.column].float_type : PT_F32;
        float *row = rows, converted = 0;
        for (size_t i = first; i < end; i++, row += stride) {
            const void *later = is_located && i + ROWS_AHEAD < group->count
                                    ? cell_values(pt_cell_at(group, part.column, i + ROWS_AHEAD))
                                    : NULL;
            if (later) pt_prefetch_bytes(later, part.width * pt_float_size(type));
            const void *given = is_converted ? converted_value(group, part, i, &converted)
                                : whole      ? whole + i * part.width
                                             : cell_values(pt_cell_at(group, part.column, i));
            const void *values = given ? given : layout->means + at;
            if (part.width == 1) /* and so it is not located */
                row[at] = *(const float *)values;
            else
                pt_widen(row + at, values, given ? type : PT_F32, part.width);
            if (has_indicator) row[indicator] = given ? 0 : 1;
        }
        at += part.width;
        indicator += has_indicator;
    }
    for (size_t i = 0; i < end - first; i++) rescale(group, rows + i * stride);
}

typedef struct {
    const pt_input_group *group;
    float *matrix;
} dense_job;

static void join_tile(const void *context, pt_tile tile) {
    const dense_job *job = context;
    join_rows(job->group, tile.first, tile.end, job->matrix + tile.first * row_width(job->group));
}

static pt_tensor *in_place(const pt_input_group *group, pt_input_part part, pt_tape *tape) {
    const void *const *addresses = (const void *const *)group->cells[part.column].of_batch.values;
    if (!is_as_fetched(group, part.column)) {
        const void **ordered = (const void **)pt_tape_alloc(tape, group->count, sizeof *ordered);
        for (size_t i = 0; ordered && i < group->count; i++) {
            const void *given = cell_values(pt_cell_at(group, part.column, i));
            ordered[i] = given ? given : group->layout->means;
        }
        addresses = ordered;
    }
    return pt_scattered(tape, addresses, group->inputs->columns[part.column].float_type, group->count,
                        part.width);
}

pt_tensor *pt_dense_join(const pt_input_group *group, pt_tape *tape) {
    const size_t width = row_width(group);
    const pt_input_part *part = group->layout->parts;
    while (!part->width) part++;
    const bool is_one_plain_column = part->width == width && !group->inputs->normalize &&
                                     !group->layout->deviations &&
                                     !pt_part_is_converted(group->inputs, *part);
    const pt_column_cells *cells = &group->cells[part->column];
    /* The means that stand in for a missing row are float32. */
    const bool has_one_type = !cells->has_gaps || group->inputs->columns[part->column].float_type == PT_F32;
    if (is_one_plain_column && cells->of_batch.is_located && has_one_type)
        return in_place(group, *part, tape);
    const float *ready = is_one_plain_column ? whole_column(group, part->column) : NULL;
    if (ready) return pt_constant(tape, ready, group->count, width);
    float *matrix = pt_tape_alloc(tape, group->count, width * sizeof *matrix);
    pt_tape_tiles(tape, group->count, PT_MAX(pt_tile_rows(width), run_length(group)), join_tile,
                  &(dense_job){.group = group, .matrix = matrix});
    return pt_constant(tape, matrix, group->count, width);
}

typedef struct {
    uint32_t column;
    float value;
} entry;

typedef struct {
    pt_buffer entries;
    pontis_error *error;
} sparse_tile;

typedef struct {
    const pt_input_group *group;
    sparse_tile *tiles;
    uint64_t *lengths; /* of each row */
} sparse_job;

PT_VECTORIZED static size_t list_nonzero(const float *row, size_t width, entry *out) {
    size_t count = 0;
    for (size_t first = 0; first < width; first += PT_MASK_SPAN) {
        uint64_t mask = pt_nonzeros(row + first, PT_MIN(PT_MASK_SPAN, width - first));
        for (; mask; mask &= mask - 1) {
            const size_t column = first + (size_t)__builtin_ctzll(mask);
            out[count++] = (entry){(uint32_t)column, row[column]};
        }
    }
    return count;
}

static void compress_tile(const void *context, pt_tile tile) {
    const sparse_job *job = context;
    sparse_tile *own = &job->tiles[tile.index];
    const size_t width = row_width(job->group),
                 at_once = PT_MAX(pt_ceil_div(CACHED_NUMBERS, width + 1), run_length(job->group));
    float *rows = pt_bulk_alloc(at_once * width * sizeof *rows);
    entry *found = pt_bulk_alloc(width * sizeof *found);
    if (!rows || !found) own->error = pt_out_of_memory();
    for (size_t i = tile.first; !own->error && i < tile.end; i++) {
        const size_t place = (i - tile.first) % at_once;
        if (!place) join_rows(job->group, i, PT_MIN(i + at_once, tile.end), rows);
        job->lengths[i] = list_nonzero(rows + place * width, width, found);
        own->error = pt_buffer_append(&own->entries, found, job->lengths[i] * sizeof *found);
    }
    free(rows);
    free(found);
}

pt_adjacency pt_dense_join_sparse(const pt_input_group *group, pt_tape *tape) {
    const size_t tile_count = pt_ceil_div(group->count, SPARSE_TILE_ROWS);
    uint64_t *offsets = pt_tape_alloc(tape, group->count + 1, sizeof *offsets);
    sparse_tile *tiles = pt_tape_zeros(tape, tile_count, sizeof *tiles);
    if (!tiles) return (pt_adjacency){0};
    pt_tape_tiles(tape, group->count, SPARSE_TILE_ROWS, compress_tile,
                  &(sparse_job){.group = group, .tiles = tiles, .lengths = offsets + 1});
    for (size_t t = 0; t < tile_count; t++) pt_tape_fail(tape, tiles[t].error);
    offsets[0] = 0;
    for (size_t i = 0; !tape->error && i < group->count; i++) offsets[i + 1] += offsets[i];
    const size_t total = tape->error ? 0 : offsets[group->count];
    uint32_t *columns = pt_tape_alloc(tape, total, sizeof *columns);
    float *values = pt_tape_alloc(tape, total, sizeof *values);
    for (size_t t = 0, e = 0; t < tile_count; t++) {
        const entry *entries = tiles[t].entries.data;
        for (size_t i = 0; values && i < tiles[t].entries.size / sizeof *entries; i++, e++) {
            columns[e] = entries[i].column;
            values[e] = entries[i].value;
        }
        pt_buffer_free(&tiles[t].entries);
    }
    return (pt_adjacency){.rows = group->count,
                          .sources = row_width(group),
                          .offsets = offsets,
                          .neighbors = columns,
                          .coefficients = values};
}
