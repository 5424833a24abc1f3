#include "graph_engine/format/index_writer.h"

#include <limits.h>

#include "graph_engine/format/column_key.h"

typedef struct {
    const pt_column *column;
    pt_spool_reader values, offsets, missing;
    uint64_t offset; /* the last one read */
    uint8_t marks;
} cell_reader;

static pt_spool_reader reader_of(const pt_draft_section *section, uint64_t first) {
    return (pt_spool_reader){
        .spool = &section->spool, .next = first, .end = PT_MAX(pt_spool_size(&section->spool), first)};
}

static pontis_error *read_into(pt_spool_reader *reader, void *to, size_t bytes) {
    const char *from = NULL;
    pontis_error *err = pt_spool_take(reader, bytes, &from);
    if (!err) memcpy(to, from, bytes);
    return err;
}

/* *out is false if the row is missing. */
static pontis_error *read_key(cell_reader *cells, uint64_t row, uint64_t *key, bool *out) {
    const uint64_t before = cells->offset;
    pontis_error *err =
        cells->column->width ? NULL : read_into(&cells->offsets, &cells->offset, sizeof cells->offset);
    if (!err && !(row % CHAR_BIT) && cells->missing.end) err = read_into(&cells->missing, &cells->marks, 1);
    const uint64_t count = cells->column->width ? 1 : cells->offset - before;
    const char *values = "";
    if (!err && count)
        err = pt_spool_take(&cells->values, count * pt_column_value_size(cells->column), &values);
    *out = !(cells->marks >> row % CHAR_BIT & 1);
    if (!err) *key = pt_index_key(cells->column, values, count);
    return err;
}

static pontis_error *add_row(void *index, const pt_record *record) {
    return pt_draft_add_index(index, record->key.low);
}

pontis_error *pt_draft_add_column_index(const pt_schema *schema, size_t column, pt_sorter_settings sorting,
                                        pt_draft_section *slots) {
    pt_draft_section *index = &slots[pt_column_slot(column, PT_SECTION_COLUMN_INDEX)];
    cell_reader cells = {
        .column = &schema->columns[column],
        .values = reader_of(&slots[pt_column_slot(column, PT_SECTION_COLUMN_VALUES)], 0),
        .offsets = reader_of(&slots[pt_column_slot(column, PT_SECTION_COLUMN_OFFSETS)], sizeof(uint64_t)),
        .missing = reader_of(&slots[pt_column_slot(column, PT_SECTION_COLUMN_MISSING)], 0)};
    pt_sorter *sorter = NULL;
    pontis_error *err = pt_sorter_new(sorting, &sorter);
    for (uint64_t row = 0; !err && !pt_spool_at_end(cells.column->width ? &cells.values : &cells.offsets);
         row++) {
        pt_sort_key key = {.low = row};
        bool has_value = false;
        err = read_key(&cells, row, &key.high, &has_value);
        if (!err)
            err = has_value ? pt_sorter_add(sorter, 0, 0, key, 0, &(char *){0})
                            : pt_draft_add_index(index, row);
    }
    if (!err) err = pt_sorter_finish(sorter, NULL);
    if (!err) err = pt_sorter_scan(sorter, 0, add_row, index);
    pt_sorter_free(sorter);
    pt_buffer_free(&cells.values.window);
    pt_buffer_free(&cells.offsets.window);
    pt_buffer_free(&cells.missing.window);
    return err;
}
