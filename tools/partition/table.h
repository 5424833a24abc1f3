/* One table of nodes or edges: what its columns mean, and a pass over its rows on all threads. */
#pragma once

#include "tools/partition/csv.h"
#include "tools/partition/survey.h"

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
} pt_role;

typedef struct {
    const char *name; /* as the header has it */
    pt_role role;
    pt_column_kind kind;      /* of a feature; or PT_INFER_KIND */
    bool must_be_empty;       /* it has no name, and so would be lost */
    pt_label_kind label_kind; /* if the header says */
} pt_field;

/* What --column and --columns say. Zeroed is empty. */
typedef struct {
    size_t count;
    pt_field *overrides;
    bool *used;
    const char *columns[PT_ENTITIES];
    bool columns_used[PT_ENTITIES];
    pt_arena memory;
} pt_column_options;

pontis_error *pt_column_options_parse(const pt_partition_settings *settings, pt_column_options *out);
/* An option that no table had a use for is probably a mistake. */
pontis_error *pt_column_options_check_use(const pt_column_options *options);

/* Set the first four members and leave the rest zero. */
typedef struct {
    pt_entity entity;
    const char *path;
    const char *type;         /* of all its rows, or NULL */
    const char *end_types[2]; /* likewise */

    bool has_header, has_unnamed;
    size_t field_count;
    pt_field *fields;
    size_t field_of[PT_ROLE_FEATURE]; /* PT_NO_FIELD for a role that it lacks */
    pt_origin origin;
    pt_arena memory;
} pt_table;

/* Reads the header, or does without, and tells the builder of the table. */
pontis_error *pt_table_open(pt_table *table, pt_column_options *options, pt_builder *builder);
/* "column 3 (weight)" */
pt_shown pt_table_column(const pt_table *table, size_t field);

typedef struct {
    const pt_span *cells; /* one for each field; they last until the chunk ends */
    pt_origin origin;
    size_t field; /* set it before failing: the error gets the place */
} pt_row;

typedef struct {
    const char *task; /* for the progress bar */
    void *context;
    pontis_error *(*row)(void *context, size_t lane, pt_row *row);
    pontis_error *(*chunk_ended)(void *context, size_t lane); /* or NULL */
} pt_table_pass;

/* Of several errors, the one that is earliest in the file comes back. */
pontis_error *pt_table_read(const pt_table *table, pt_pool *pool, pt_table_pass pass);
