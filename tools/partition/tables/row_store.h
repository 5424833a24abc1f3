/* Rows of cells in the builder's scratch: for a table that is put together from several, or that comes from a
 * format without columns. They can be read many times, on all threads. */
#pragma once

#include "tools/partition/schema/typed_cell.h"

typedef struct pt_row_store pt_row_store;

typedef struct {
    uint32_t column;
    pt_string_view text; /* as a CSV file would have it, less the quotes; empty for a missing value */
    pt_value_type type;  /* or else the bytes of this type */
} pt_stored_cell;

/* Free *out in any case. */
pontis_error *pt_row_store_new(pt_builder *builder, pt_row_store **out);
void pt_row_store_free(pt_row_store *store);
/* Columns are numbered from 0, and a row need not have them all. Threads: one to a lane. */
pontis_error *pt_row_store_add(pt_row_store *store, size_t lane, pt_origin origin,
                               const pt_stored_cell *cells, size_t count);

/* The role of a row in a join: none, an end of an edge, or more columns for a node that must be listed
 * elsewhere. From PT_JOIN_ROLES on it numbers its table's set of columns: two rows with one id and one such
 * role are duplicates. */
enum { PT_JOIN_NONE, PT_JOIN_MENTION, PT_JOIN_ADDITION, PT_JOIN_ROLES };

/* Rows with the same first cell will be read one after another, by origin. */
pontis_error *pt_row_store_add_by_id(pt_row_store *store, size_t lane, pt_origin origin, uint32_t role,
                                     const pt_stored_cell *cells, size_t count);
/* Ends the adding. */
pontis_error *pt_row_store_finish(pt_row_store *store);

#define PT_ROW_BUCKETS 64

typedef struct {
    pt_origin origin;
    uint32_t role;
    pt_string_view cells; /* packed */
} pt_stored_row;

/* Takes the first of a row's cells off it. */
bool pt_stored_row_next(pt_stored_row *row, pt_stored_cell *cell);

typedef pontis_error *pt_rows_visitor(void *context, const pt_stored_row *rows, size_t count);
/* Visits a bucket's rows some at a time, never parting those of one id. Threads: scans may overlap. */
pontis_error *pt_row_store_scan(const pt_row_store *store, size_t bucket, pt_rows_visitor *visit,
                                void *context);
