#include "graph_engine/format/column_writer.h"

#include <limits.h>

#include "common/base/transpose.h"

#define WIDE_TYPE 16 /* columns */
#define COLUMNS_AT_ONCE 16

typedef struct pt_column_state {
    size_t next, left; /* column of the same type, or SIZE_MAX; and how many it has from this one on */
    uint64_t rows, values;
    uint64_t marked_byte; /* the first that is not yet written, of the bits for missing values */
    uint8_t marks;        /* its bits */
} column_state;

static pt_draft_section *section_of(pt_column_writer *writer, size_t column, pt_section_kind kind) {
    return &writer->slots[pt_column_slot(column, kind)];
}

pontis_error *pt_column_writer_open(pt_column_writer *writer, const pt_schema *schema,
                                    pt_draft_section *slots) {
    writer->schema = schema;
    writer->slots = slots;
    writer->columns = pt_arena_alloc(&writer->memory, schema->column_count, sizeof *writer->columns);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        writer->first[entity] = pt_arena_alloc(&writer->memory, schema->type_count[entity], sizeof(size_t));
        if (!writer->columns || !writer->first[entity]) return pt_out_of_memory();
        for (size_t t = 0; t < schema->type_count[entity]; t++) writer->first[entity][t] = SIZE_MAX;
    }
    pontis_error *err = NULL;
    for (size_t c = schema->column_count; !err && c--;) {
        const pt_column *column = &schema->columns[c];
        writer->columns[c].next = writer->first[column->entity][column->type];
        writer->columns[c].left =
            writer->columns[c].next == SIZE_MAX ? 1 : writer->columns[writer->columns[c].next].left + 1;
        writer->first[column->entity][column->type] = c;
        section_of(writer, c, PT_SECTION_COLUMN_VALUES)->item_size = pt_column_value_size(column);
        section_of(writer, c, PT_SECTION_COLUMN_MISSING)->item_size = 1;
        section_of(writer, c, PT_SECTION_COLUMN_MISSING)->omitted = true;
        if (!column->width) err = pt_draft_add_index(section_of(writer, c, PT_SECTION_COLUMN_OFFSETS), 0);
    }
    return err;
}

static pontis_error *add_filler(pt_spool *values, const pt_column *column) {
    float no_number = 0; /* or its first bytes */
    pt_fill_nan(&no_number, column->float_type, 1);
    static const int64_t no_integer = INT64_MIN;
    static const int32_t no_class = -1;
    const void *const fillers[PT_COLUMN_KINDS] = {&no_number, &no_integer, &no_class};
    pontis_error *err = NULL;
    for (uint32_t i = 0; !err && i < column->width; i++)
        err = pt_spool_append_slowly(values, fillers[column->kind], pt_column_value_size(column));
    return err;
}

/* Most columns lack nothing, so a byte of marks, and the zeros before it, are written only once a later byte
 * is needed. */
static pontis_error *move_marks_to(pt_column_writer *writer, size_t column, uint64_t byte) {
    column_state *state = &writer->columns[column];
    pt_draft_section *missing = section_of(writer, column, PT_SECTION_COLUMN_MISSING);
    missing->omitted = false;
    pontis_error *err = NULL;
    for (; !err && state->marked_byte < byte; state->marked_byte++, state->marks = 0)
        err = pt_spool_append(&missing->spool, &state->marks, sizeof state->marks);
    return err;
}

static pontis_error *mark_missing(pt_column_writer *writer, size_t column, uint64_t row) {
    pontis_error *err = move_marks_to(writer, column, row / CHAR_BIT);
    writer->columns[column].marks |= (uint8_t)(1U << row % CHAR_BIT);
    return err;
}

/* Takes one column from the front of `rest`. */
PT_INLINE pontis_error *add_cell(pt_column_writer *writer, size_t c, pt_packed_values *rest) {
    const pt_column *column = &writer->schema->columns[c];
    column_state *state = &writer->columns[c];
    const char *cell = NULL;
    size_t count = 0;
    if (!pt_unpack_values(rest, column, &cell, &count))
        return PT_ERROR(PT_EINVAL, "a row's values do not fit the column \"%s\"", column->name);
    pt_spool *values = &section_of(writer, c, PT_SECTION_COLUMN_VALUES)->spool;
    pontis_error *err = cell ? pt_spool_append(values, cell, count * pt_column_value_size(column))
                             : add_filler(values, column);
    state->values += count;
    if (!err && !column->width)
        err = pt_draft_add_index(section_of(writer, c, PT_SECTION_COLUMN_OFFSETS), state->values);
    if (!err && !cell) err = mark_missing(writer, c, state->rows);
    state->rows++;
    return err;
}

static void fetch_room(const pt_spool *values) {
    const size_t end = PT_MIN(values->tail_size + PT_TILE_ROWS * sizeof(float), values->tail_capacity);
    for (size_t at = values->tail_size; at < end; at += PT_CACHE_LINE)
        __builtin_prefetch(values->tail + at, 1);
}

static pontis_error *add_tile_of_floats(pt_column_writer *writer, size_t c, uint32_t *floats) {
    uint32_t missing = 0;
    for (size_t r = 0; r < PT_TILE_ROWS; r++) missing |= floats[r] == PT_MISSING_VALUES;
    pontis_error *err = NULL;
    for (size_t r = 0; missing && !err && r < PT_TILE_ROWS; r++) {
        if (floats[r] != PT_MISSING_VALUES) continue;
        pt_fill_nan(&floats[r], PT_F32, 1);
        err = mark_missing(writer, c, writer->columns[c].rows + r);
    }
    writer->columns[c].rows += PT_TILE_ROWS;
    return err ? err
               : pt_spool_append(&section_of(writer, c, PT_SECTION_COLUMN_VALUES)->spool, floats,
                                 PT_TILE_ROWS * sizeof *floats);
}

/* Takes columns of one float from the front of a full tile's rows, and moves *c on. */
static pontis_error *add_floats(pt_column_writer *writer, size_t *c, pt_packed_values *rests) {
    size_t shortest = SIZE_MAX, at = 0;
    for (size_t r = 0; r < PT_TILE_ROWS; r++) shortest = PT_MIN(shortest, rests[r].size);
    pontis_error *err = NULL;
    for (size_t count = COLUMNS_AT_ONCE; !err && count == COLUMNS_AT_ONCE; at += count * sizeof(float)) {
        const size_t most = PT_MIN(COLUMNS_AT_ONCE, (shortest - at) / sizeof(float));
        size_t columns[COLUMNS_AT_ONCE];
        for (count = 0; count < most && *c != SIZE_MAX && pt_is_one_float(&writer->schema->columns[*c]);
             *c = writer->columns[*c].next) {
            columns[count++] = *c;
            fetch_room(&section_of(writer, *c, PT_SECTION_COLUMN_VALUES)->spool);
        }
        uint32_t floats[COLUMNS_AT_ONCE][PT_TILE_ROWS];
        for (size_t r = 0; r < PT_TILE_ROWS; r += PT_TRANSPOSED_ROWS)
            pt_transpose_rows((const char *[]){rests[r].data + at, rests[r + 1].data + at,
                                               rests[r + 2].data + at, rests[r + 3].data + at},
                              count, &floats[0][r], PT_TILE_ROWS);
        for (size_t i = 0; !err && i < count; i++) err = add_tile_of_floats(writer, columns[i], floats[i]);
    }
    for (size_t r = 0; r < PT_TILE_ROWS; r++)
        rests[r] = (pt_packed_values){.data = rests[r].data + at, .size = rests[r].size - at};
    return err;
}

/* Of the type whose first column is `c`. */
PT_INLINE pontis_error *add_rows(pt_column_writer *writer, size_t c, pt_packed_values *rests, size_t rows) {
    pontis_error *err = NULL;
    while (!err && c != SIZE_MAX) {
        if (rows == PT_TILE_ROWS) err = add_floats(writer, &c, rests);
        if (c == SIZE_MAX) break;
        for (size_t r = 0; !err && r < rows; r++) err = add_cell(writer, c, &rests[r]);
        c = writer->columns[c].next;
    }
    for (size_t r = 0; !err && r < rows; r++)
        if (rests[r].size) err = PT_ERROR(PT_EINVAL, "a row has more values than its type has columns");
    return err;
}

static pontis_error *flush_tile(pt_column_writer *writer) {
    pt_packed_values rests[PT_TILE_ROWS];
    const size_t rows = writer->tile_rows;
    for (size_t r = 0, at = 0; r < rows; at += rests[r++].size)
        rests[r] = (pt_packed_values){.data = (char *)writer->tile.data + at, .size = writer->tile_sizes[r]};
    writer->tile.size = writer->tile_rows = 0;
    return rows ? add_rows(writer, writer->tile_column, rests, rows) : NULL;
}

pontis_error *pt_column_writer_add(pt_column_writer *writer, pt_entity entity, uint32_t type,
                                   pt_packed_values values) {
    const size_t first = writer->first[entity][type];
    const bool waits = first != SIZE_MAX && writer->columns[first].left >= WIDE_TYPE && values.size &&
                       values.size <= PT_SPOOL_BLOCK;
    pontis_error *err =
        writer->tile_rows && (!waits || first != writer->tile_column) ? flush_tile(writer) : NULL;
    if (err || !waits) return err ? err : add_rows(writer, first, &values, 1);
    if ((err = pt_buffer_append(&writer->tile, values.data, values.size))) return err;
    writer->tile_column = first;
    writer->tile_sizes[writer->tile_rows++] = values.size;
    return writer->tile_rows == PT_TILE_ROWS ? flush_tile(writer) : NULL;
}

pontis_error *pt_column_writer_finish(pt_column_writer *writer) {
    pontis_error *err = flush_tile(writer);
    for (size_t c = 0; !err && c < writer->schema->column_count; c++)
        if (writer->columns[c].marks)
            err = move_marks_to(writer, c, pt_ceil_div(writer->columns[c].rows, CHAR_BIT));
    return err;
}

void pt_column_writer_close(pt_column_writer *writer) {
    pt_buffer_free(&writer->tile);
    pt_arena_free(&writer->memory);
}
