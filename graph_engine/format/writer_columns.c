/* Deals packed rows out to the sections of their columns. */
#include <limits.h>
#include <stdlib.h>

#include "graph_engine/format/writer_parts.h"

struct pt_column_state {
    uint64_t rows, values;
    uint8_t missing_bits; /* of the rows since the last full byte */
};

pontis_error *pt_pack_values(pt_buffer *packed, pt_column_kind kind, const void *values, size_t count) {
    if (count >= PT_MISSING_VALUES) return PT_ERROR(PT_ELIMIT, "%zu values are too many for one row", count);
    const uint32_t mark = values ? (uint32_t)count : PT_MISSING_VALUES;
    pontis_error *err = pt_buffer_append(packed, &mark, sizeof mark);
    if (!err && values) err = pt_buffer_append(packed, values, count * pt_column_value_size(kind));
    return err;
}

static pt_draft_section *section_of(const pt_column_writer *columns, size_t column, pt_section_kind kind) {
    return &columns->slots[pt_column_slot(column, kind)];
}

pontis_error *pt_column_writer_start(pt_column_writer *columns) {
    const pt_schema *schema = columns->graph->plan.schema;
    columns->states = calloc(schema->column_count + 1, sizeof *columns->states);
    pontis_error *err = columns->states ? NULL : pt_out_of_memory();
    for (size_t c = 0; !err && c < schema->column_count; c++) {
        section_of(columns, c, PT_SECTION_COLUMN_VALUES)->item_size =
            pt_column_value_size(schema->columns[c].kind);
        section_of(columns, c, PT_SECTION_COLUMN_MISSING)->item_size = 1;
        section_of(columns, c, PT_SECTION_COLUMN_MISSING)->omitted = true;
        if (!schema->columns[c].width)
            err = pt_draft_add_index(section_of(columns, c, PT_SECTION_COLUMN_OFFSETS), 0);
    }
    return err;
}

static pontis_error *add_filler(pt_spool *values, const pt_column *column) {
    static const float no_number = NAN;
    static const int64_t no_integer = INT64_MIN;
    static const int32_t no_class = -1;
    static const void *const fillers[PT_COLUMN_KINDS] = {&no_number, &no_integer, &no_class};
    pontis_error *err = NULL;
    for (uint32_t i = 0; !err && i < column->width; i++)
        err = pt_spool_append_slowly(values, fillers[column->kind], pt_column_value_size(column->kind));
    return err;
}

static pontis_error *flush_missing(pt_column_writer *columns, size_t column) {
    const uint8_t bits = columns->states[column].missing_bits;
    pt_draft_section *missing = section_of(columns, column, PT_SECTION_COLUMN_MISSING);
    columns->states[column].missing_bits = 0;
    if (bits) missing->omitted = false;
    return pt_spool_append(&missing->spool, &bits, sizeof bits);
}

/* Takes one column from the front of `rest`. */
static pontis_error *add_cell(pt_column_writer *columns, size_t c, pt_packed_values *rest) {
    const pt_column *column = &columns->graph->plan.schema->columns[c];
    struct pt_column_state *state = &columns->states[c];
    uint32_t count = 0;
    if (rest->size >= sizeof count) memcpy(&count, rest->data, sizeof count);
    const bool missing = count == PT_MISSING_VALUES;
    const size_t bytes = missing ? 0 : count * pt_column_value_size(column->kind);
    if (sizeof count + bytes > rest->size || (!missing && column->width && count != column->width))
        return PT_ERROR(PT_EINVAL, "a row's values do not fit the column \"%s\"", column->name);
    pt_spool *values = &section_of(columns, c, PT_SECTION_COLUMN_VALUES)->spool;
    pontis_error *err =
        missing ? add_filler(values, column) : pt_spool_append(values, rest->data + sizeof count, bytes);
    *rest = (pt_packed_values){rest->data + sizeof count + bytes, rest->size - sizeof count - bytes};
    state->values += missing ? 0 : count;
    if (!err && !column->width)
        err = pt_draft_add_index(section_of(columns, c, PT_SECTION_COLUMN_OFFSETS), state->values);
    state->missing_bits |= (uint8_t)(missing << state->rows++ % CHAR_BIT);
    if (!err && state->rows % CHAR_BIT == 0) err = flush_missing(columns, c);
    return err;
}

pontis_error *pt_column_writer_add(pt_column_writer *columns, pt_entity entity, uint32_t type,
                                   pt_packed_values values) {
    const pt_graph_writer *graph = columns->graph;
    pontis_error *err = NULL;
    for (size_t c = graph->first_column[entity][type]; !err && c != SIZE_MAX; c = graph->next_column[c])
        err = add_cell(columns, c, &values);
    if (!err && values.size) err = PT_ERROR(PT_EINVAL, "a row has more values than its type has columns");
    return err;
}

pontis_error *pt_column_writer_finish(pt_column_writer *columns) {
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < columns->graph->plan.schema->column_count; c++)
        if (columns->states[c].rows % CHAR_BIT) err = flush_missing(columns, c);
    return err;
}

void pt_column_writer_free(pt_column_writer *columns) {
    free(columns->states);
}
