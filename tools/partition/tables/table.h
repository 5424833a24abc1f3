/* One table of nodes or edges, and a pass over its rows on all threads. The rows come from a file of text,
 * from typed batches, or from a row store, where those of one id are joined as they are read. A pass gets its
 * rows in any order, and a fault gets its file, line and column here. */
#pragma once

#include "tools/partition/sources/batches.h"
#include "tools/partition/sources/csv.h"
#include "tools/partition/sources/file_finder.h"
#include "tools/partition/tables/file_options.h"
#include "tools/partition/tables/pandas_notes.h"
#include "tools/partition/tables/row_store.h"

#define PT_GLANCE_ROWS 1000

/* Its rows are in `store`, or else in `batches`, or else in `file`. */
typedef struct {
    pt_table_plan plan;
    pt_builder *builder;
    const pt_partition_settings *settings;
    pt_table_options *options;
    const pt_input_file *file;
    pt_row_store *store;
    pt_batches_opener *open_batches;
    const void *batches;
    size_t typed_columns; /* a field after these is the index */
    pt_range_index index;

    pt_fields fields;
    pt_folder_columns folders; /* its last fields */

    const pt_field *id_scope; /* if set, ids are local to the graph in this field, and read as GRAPH/ID */

    /* Of a file: what the sniffer found. */
    pt_dialect dialect;
    bool has_attributes; /* a Python dict follows the two ends, as networkx writes them */
    uint64_t first_line; /* of its header, or else its first row */
    bool has_header;
    uint64_t first_row_hash; /* of the cells at first_line */
    pt_origin origin;
    bool comments_may_be_rows; /* its rows open with text, so a line with # may be a row */
    bool has_number_ids;       /* in its first rows, at each end */
    bool is_numbered[2];       /* most of those at this end of its edges are numbers */
    uint64_t counted_rows[2];  /* with this many rows below it, the first is a line of counts; or 0 */
    bool may_list_both_ways;   /* then also with twice as many */

    /* Of a join; the counts after a pass. */
    bool is_join, has_unrelated_parts; /* several tables, that share no column but the id */
    _Atomic uint64_t joined_rows, lone_rows, added_rows, linked_rows;
} pt_table;

static inline bool pt_table_has(const pt_table *table, pt_role role) {
    return table->fields.of_role[role] != PT_NO_FIELD;
}

/* The fields that are in its rows. */
static inline size_t pt_table_width(const pt_table *table) {
    return table->fields.count - table->folders.count;
}

/* The field of an edge's end, or of a node's id whatever `end` is. */
static inline size_t pt_table_id_field(const pt_table *table, size_t end) {
    return table->fields.of_role[table->plan.entity == PT_EDGES ? PT_ROLE_SRC + end : PT_ROLE_ID];
}

/* "FILE=" for an option's value in advice, or nothing if there is no other file that it would change. */
pt_place pt_table_scope(const pt_table *table);

/* "column 3 (weight)" */
pt_shown pt_table_column(const pt_table *table, size_t field);

/* From how many of the first rows have a number as the id at each end. */
void pt_table_note_numbers(pt_table *table, size_t rows, const size_t numbers[2]);
/* Tells the builder where the rows come from, once the fields are known. */
pontis_error *pt_table_add_source(pt_table *table, const char *path, const char *unit, pt_decimal decimal);

/* Opens the file at its start. Close *out in any case. */
pontis_error *pt_table_open_file(const pt_table *table, pt_csv *out);

typedef struct {
    /* One for each field, without text if the row lacks it. Ids last until the chunk ends. */
    pt_string_view *cells;
    pt_value_type *types; /* of each cell, unless all are text */
    pt_arena *texts;      /* lasts until the chunk ends */
    pt_origin origin;
    const pt_origin *origins; /* of each cell, if they differ */
    size_t field;             /* set it before failing: the error gets the place, and may be skipped */
    const bool *in_batch;     /* the pass's: these cells need pt_row_fetch() */
    const pt_typed_batch *batch;
    size_t index; /* in it */
} pt_table_row;

PT_INLINE pt_typed_cell pt_row_cell(const pt_table_row *row, size_t field) {
    return (pt_typed_cell){row->cells[field], row->types ? row->types[field] : PT_VALUE_TEXT};
}

/* Makes the cell text. */
pontis_error *pt_row_spell(pt_table_row *row, size_t field);

/* The text of an id, as it is in any table. An empty one is refused. */
pontis_error *pt_row_id_text(const pt_table *table, pt_table_row *row, size_t field, pt_string_view *out);

static inline pt_origin pt_cell_origin(const pt_table_row *row, size_t field) {
    return row->origins && field != PT_NO_FIELD && row->cells[field].text ? row->origins[field] : row->origin;
}

typedef struct {
    const char *task;     /* for the progress bar */
    bool is_preliminary;  /* another pass will follow, so this one skips bad rows in silence */
    bool is_glance;       /* at PT_GLANCE_ROWS or more, or one bucket, on one thread; not for text */
    const bool *in_batch; /* NULL, or for each field whether to leave it there; see number_columns.h */
    void *context;
    pontis_error *(*row)(void *context, size_t lane, pt_table_row *row);
    pontis_error *(*chunk_ended)(void *context, size_t lane); /* or NULL */
} pt_table_pass;

/* For a line that was taken for a comment, and may be a row. */
pontis_error *pt_table_refuse_comment(const pt_table *table, uint64_t line);
/* Of several errors, the one that is earliest in the file comes back. */
pontis_error *pt_table_read(pt_table *table, pt_table_pass pass);
