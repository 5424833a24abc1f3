#include "graph_engine/updates/cells.h"

#include "graph_engine/updates/changes.h"

static uint64_t key_of(const char *name) {
    return XXH3_64bits(name, strlen(name)) & PT_KEY_MASK;
}

pontis_error *pt_class_add(pt_stamped_list *classes, const char *name, pt_stamp stamp, pt_slab *memory) {
    const pt_class class = {{.key = key_of(name), .stamp = stamp}, name};
    return pt_stamped_push(classes, &class, sizeof class, memory);
}

pontis_error *pt_classes_list(pt_stamped_list *classes, const pt_column *column, pt_slab *memory) {
    pontis_error *err = NULL;
    while (!err && classes->count < column->class_count)
        err = pt_class_add(classes, column->classes[classes->count], 0, memory);
    return err;
}

uint32_t pt_class_find(const pt_stamped_list *classes, const char *name) {
    const pt_class *found = pt_stamped_find(classes, sizeof *found, key_of(name), PT_NEVER);
    while (found && strcmp(found->name, name) != 0) found = pt_stamped_earlier(classes, sizeof *found, found);
    return found ? pt_stamped_index(classes, sizeof *found, found) : PT_NO_ITEM;
}

static uint32_t sort_without_repeats(uint64_t *numbers, uint32_t count) {
    uint32_t kept = 0;
    qsort(numbers, count, sizeof *numbers, pt_compare_handles);
    for (uint32_t i = 0; i < count; i++)
        if (!kept || numbers[i] != numbers[kept - 1]) numbers[kept++] = numbers[i];
    return kept;
}

pontis_error *pt_encode_cells(pt_cell_encoder *encoder, const pt_update_row *row, uint32_t type) {
    size_t names = 0;
    for (size_t i = 0; i < row->cell_count; i++) {
        const pt_update_cell *cell = pt_update_cell_at(encoder->batch, row, i);
        names += pt_has_classes(&encoder->schema->columns[cell->column]) ? cell->count : 0;
    }
    encoder->cells.size = 0;
    pontis_error *err =
        row->cell_count ? pt_buffer_reserve(&encoder->numbers, names, sizeof(uint64_t)) : NULL;
    uint64_t *numbers = encoder->numbers.data;
    for (size_t i = 0; !err && i < row->cell_count; i++) {
        pt_update_cell cell = *pt_update_cell_at(encoder->batch, row, i);
        if (type != row->type) cell.column = pt_schema_column_of_type(encoder->schema, cell.column, type);
        if (cell.column == PT_ABSENT_COLUMN) continue;
        const pt_column *column = &encoder->schema->columns[cell.column];
        if (cell.values && pt_has_classes(column)) {
            for (size_t n = 0; !err && n < cell.count; n++)
                err = encoder->number_class(encoder->context, cell.column,
                                            ((const char *const *)cell.values)[n], &numbers[n]);
            if (column->label_kind == PT_LABEL_SET) cell.count = sort_without_repeats(numbers, cell.count);
            cell.values = numbers; /* little-endian, so a category's one number reads as 32 bits too */
            numbers += cell.count;
        }
        if (!err) err = pt_buffer_append(&encoder->cells, &cell, sizeof cell);
    }
    return err;
}

void pt_cell_encoder_free(pt_cell_encoder *encoder) {
    pt_buffer_free(&encoder->cells);
    pt_buffer_free(&encoder->numbers);
}
