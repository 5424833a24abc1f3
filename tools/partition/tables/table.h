/* One table of nodes or edges: what its columns mean, and a pass over its rows on all threads. */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "tools/partition/sources/csv.h"
#include "tools/partition/tables/row_store.h"
#include "tools/partition/tables/schema_inference.h"

#define PT_NO_FIELD SIZE_MAX

/* What a column is for. Those before PT_ROLE_FEATURE are the reserved ones. */
typedef enum {
    PT_ROLE_ID,
    PT_ROLE_SRC,
    PT_ROLE_DST,
    PT_ROLE_TYPE,
    PT_ROLE_WEIGHT,
    PT_ROLE_SPLIT,
    PT_ROLE_TIME,
    PT_ROLE_LABEL,
    PT_ROLE_FEATURE,
    PT_ROLE_SKIP,
    PT_ROLE_PART, /* of a vector that an earlier field stands for */
} pt_role;

extern const char *const pt_role_names[PT_ROLE_PART];

static inline bool pt_has_role(pt_entity entity, pt_role role) {
    return role > PT_ROLE_DST || (role == PT_ROLE_ID) == (entity == PT_NODES);
}

typedef struct {
    const char *heading; /* as the header has it */
    pt_role role;
    pt_feature feature;   /* its name, and what is declared of it */
    bool is_typed;        /* by the header or an option, so that its name decides nothing */
    bool must_be_empty;   /* it has no name, and so would be lost */
    const char *id_space; /* if the header names one */
    size_t part_count;    /* of a vector whose numbers are in several columns */
    size_t *parts;
    const char *replaced_heading; /* of ids: what the header has, where it does not give the names */
} pt_field;

typedef enum { PT_AUTO, PT_YES, PT_NO } pt_answer;
typedef enum { PT_COLUMNS, PT_HEADER, PT_SKIP_ROWS, PT_COMMENTS, PT_LAYOUT_OPTIONS } pt_layout_option;

/* One use of an option that may be for one table alone. */
typedef struct {
    pt_layout_option option;
    const char *given, *value;
    pt_string_view table; /* a type or a file; without text for all tables */
    uint64_t number;      /* a count of rows, a pt_answer, or the entity whose ids the columns name */
    bool used;
} pt_layout_choice;

/* What the options say of columns and of the layout of files. Zeroed is empty. */
typedef struct {
    size_t count;
    pt_field *overrides;
    pt_text_list vectors;
    bool *used, *vectors_used;
    size_t choice_count;
    pt_layout_choice *choices;
    pt_arena memory;
} pt_column_options;

pontis_error *pt_column_options_parse(const pt_partition_settings *settings, pt_column_options *out);
/* NULL if no --column has that name, and suits such a table. */
const pt_field *pt_column_options_find(const pt_column_options *options, pt_entity entity, const char *name);
/* An option that no table had a use for is probably a mistake. */
pontis_error *pt_column_options_check_use(const pt_column_options *options);

/* What is known of a table before it is read. Only `entity` is required. */
typedef struct {
    pt_entity entity;
    const char *type;         /* of all its rows; for nodes, that gives the type its own ids */
    const char *end_types[2]; /* of all its edges */
    pt_split split;           /* of all its rows */
    const char *columns;      /* for a table without a header, as --columns has them */
    bool generated;           /* an importer made its text: cells between tabs, no header, decimal points */
    bool triples;             /* one of its columns is the type, by whatever name */
    bool only_joins;          /* an id that no other table of nodes has is an error */
    const char *path;         /* as the user gave it: a file, a folder or a pattern */
    char delimiter;           /* if the format says; it then has no header either */
} pt_table_plan;

/* Set `plan`, `builder`, `settings`, and `feed` or `store`, and leave the rest zero. */
typedef struct {
    pt_table_plan plan;
    pt_builder *builder;
    const pt_partition_settings *settings;
    const pt_feed *feed;
    pt_row_store *store;

    size_t field_count; /* 0 for a file with nothing in it */
    pt_field *fields;
    size_t field_of[PT_ROLE_FEATURE]; /* PT_NO_FIELD for a role that it lacks */
    bool has_unnamed, has_vectors;
    bool open_ended;     /* the last field takes all further cells of a row */
    bool has_attributes; /* a Python dict follows the two ends, as networkx writes them */

    /* Of a file. */
    pt_dialect dialect;
    uint64_t first_line; /* of its header, or else its first row */
    bool has_header;
    uint64_t first_row_hash; /* of the cells at first_line */
    pt_origin origin;
    bool doubts_comments;     /* its rows open with text, so one might open with # too */
    bool has_number_ids;      /* in its first rows, at each end */
    uint64_t counted_rows[2]; /* with this many rows below it, the first is a line of counts; or 0 */
    bool may_list_both_ways;  /* then also with twice as many */

    /* Of a join; the counts after a pass. */
    bool has_unrelated_parts; /* several tables, that share no column but the id */
    _Atomic uint64_t joined_rows, lone_rows, added_rows, linked_rows;
    pt_arena memory;
} pt_table;

/* The use of the option that holds for this file, or NULL. */
pt_layout_choice *pt_table_choice(const pt_table *table, pt_column_options *options, pt_layout_option option);
/* "FILE=" for an option's value in advice, or nothing if there is no other file that it would change. */
pt_place pt_table_scope(const pt_table *table);

/* Takes `names` for the columns, and says whether they include the table's ids. It may be tried many times.
 */
pontis_error *pt_table_name_fields(pt_table *table, const pt_column_options *options,
                                   const pt_string_view *names, size_t count, bool *complete);
/* Likewise from "id,x*100,label". */
pontis_error *pt_table_list_fields(pt_table *table, const pt_column_options *options, const char *list,
                                   bool *complete);
static inline bool pt_is_open_ended(const char *list) {
    return list && *list && list[strlen(list) - 1] == '*';
}
/* Settles on the fields: gathers vectors, checks, and notes which options were of use. */
pontis_error *pt_table_accept_fields(pt_table *table, pt_column_options *options);
/* Reads a heading such as "age:int", ":START_ID(User)" or "~from" into the field. `name` is a copy of it. */
void pt_read_heading(pt_entity entity, char *name, pt_field *field);
/* Whether the name is `word`, apart from letter case, spaces, "_" and "-". */
bool pt_name_is(const char *name, const char *word);
/* Whether a cell, or the two ends of an edge above the line `below`, read more like headings than like ids.
 */
bool pt_resembles_heading(pt_string_view cell);
bool pt_resemble_headings(pt_string_view src, pt_string_view dst, pt_string_view below);
/* Whether a heading is known to be over ids, as userId and user are. */
bool pt_names_ids(const char *heading);
/* Whether the heading of ids may name one kind of node, unlike node_id; and whether two may name different
 * kinds, unlike sender and receiver. */
bool pt_names_a_kind(const char *heading);
bool pt_name_two_kinds(const char *one, const char *other);
/* If the headings of the ends may, says how to give each end its own ids; otherwise NULL. */
pontis_error *pt_table_refuse_two_kinds(const pt_table *table, const char *src, const char *dst);
/* "column 3 (weight)" */
pt_shown pt_table_column(const pt_table *table, size_t field);

/* Finds a file's dialect and header, or does without. A later part of a table may leave them to `first_part`.
 */
pontis_error *pt_table_open(pt_table *table, const pt_table *first_part, pt_column_options *options);
/* Opens the file at the table's first line. Close *out in any case. */
pontis_error *pt_table_open_rows(const pt_table *table, pt_csv *out);

typedef struct {
    pt_string_view
        *cells; /* one for each field, without text if the row lacks it; ids last until the chunk ends */
    pt_origin origin;
    const pt_origin *origins; /* of each cell, if they differ */
    size_t field;             /* set it before failing: the error gets the place, and may be skipped */
} pt_table_row;

static inline pt_origin pt_cell_origin(const pt_table_row *row, size_t field) {
    return row->origins && field != PT_NO_FIELD && row->cells[field].text ? row->origins[field] : row->origin;
}

typedef struct {
    const char *task; /* for the progress bar */
    bool rehearsal;   /* another pass will follow, so this one skips bad rows in silence */
    void *context;
    pontis_error *(*row)(void *context, size_t lane, pt_table_row *row);
    pontis_error *(*chunk_ended)(void *context, size_t lane); /* or NULL */
} pt_table_pass;

/* For a line that was taken for a comment, and may be a row. */
pontis_error *pt_table_refuse_comment(const pt_table *table, uint64_t line);
/* Of several errors, the one that is earliest in the file comes back. */
pontis_error *pt_table_read(pt_table *table, pt_table_pass pass);
pontis_error *pt_table_read_store(pt_table *table, pt_table_pass pass);
/* Gives a row to the pass, unless `err` is its fault already. Places any fault, and skips it if that is asked
 * for. `scratch` is the lane's. */
pontis_error *pt_table_deliver(const pt_table *table, const pt_table_pass *pass, size_t lane,
                               pt_table_row *row, pt_buffer *scratch, pontis_error *err);
