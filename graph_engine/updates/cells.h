/* A row's cells as they are stored, with a number for each name of a class. */
#pragma once

#include "graph_engine/updates/batch.h"
#include "graph_engine/updates/stamped_list.h"

/* Its key is the hash of its name. */
typedef struct {
    pt_stamped head;
    const char *name;
} pt_class;

/* These are for a list of pt_class, which borrows the names. */
pontis_error *pt_class_add(pt_stamped_list *classes, const char *name, pt_stamp stamp, pt_slab *memory);
/* Adds those of the column's own that the list has yet to reach. */
pontis_error *pt_classes_list(pt_stamped_list *classes, const pt_column *column, pt_slab *memory);
/* Its index, or PT_NO_ITEM. */
uint32_t pt_class_find(const pt_stamped_list *classes, const char *name);

typedef struct {
    const pt_schema *schema;
    const pt_update_batch *batch;
    /* A class that the column lacks is added after the others. */
    pontis_error *(*number_class)(void *context, size_t column, const char *name, uint64_t *out);
    void *context;
    pt_buffer cells;   /* the pt_update_cell of the last row, */
    pt_buffer numbers; /* and the values of those with classes */
} pt_cell_encoder;

/* Fills `cells` for a node or edge of this type, from a planned row. */
pontis_error *pt_encode_cells(pt_cell_encoder *encoder, const pt_update_row *row, uint32_t type);
void pt_cell_encoder_free(pt_cell_encoder *encoder);

static inline size_t pt_cell_bytes(const pt_schema *schema, const pt_update_cell *cell) {
    return cell->count * pt_column_value_size(&schema->columns[cell->column]);
}

/* `values` is NULL if they are missing. */
static inline bool pt_cell_holds(const pt_schema *schema, const pt_update_cell *cell, const void *values,
                                 uint64_t count) {
    return values && cell->values
               ? count == cell->count && !memcmp(values, cell->values, pt_cell_bytes(schema, cell))
               : !values && !cell->values;
}
