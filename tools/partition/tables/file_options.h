/* --columns, --header, --skip_rows and --comments: the options that may be for one table alone, as
 * [TABLE=]VALUE. */
#pragma once

#include "tools/partition/schema/fields.h"

typedef enum { PT_AUTO, PT_YES, PT_NO } pt_tristate;
typedef enum { PT_COLUMNS, PT_HEADER, PT_SKIP_ROWS, PT_COMMENTS, PT_FILE_OPTIONS } pt_file_option_kind;

/* One use of an option that may be for one table alone. */
typedef struct {
    pt_file_option_kind option;
    const char *given, *value;
    pt_string_view table; /* a type or a file; without text for all tables */
    uint64_t number;      /* a count of rows, a pt_tristate, or the entity whose ids the columns name */
    bool used;
} pt_file_option;

/* Zeroed is empty. */
typedef struct pt_file_options {
    const struct pt_file_options *shared; /* under a described table's own: the command line's */
    size_t choice_count;
    pt_file_option *choices;
} pt_file_options;

/* How tables are read: those of the command line, or one that is described by itself. */
typedef struct pt_table_options {
    const pt_partition_settings *settings;
    pt_column_options columns;
    pt_file_options files;
} pt_table_options;

/* As --delimiter lists them. */
#define PT_DELIMITERS 8
extern const struct pt_delimiter {
    char mark;
    const char *name, *plural;
} pt_delimiters[PT_DELIMITERS];

const struct pt_delimiter *pt_delimiter_of(char mark);

/* `shared` may be NULL. */
pontis_error *pt_table_options_parse(const pt_partition_settings *settings, pt_table_options *shared,
                                     pt_arena *memory, pt_table_options *out);
/* The use of the option that holds for this file of a table, or NULL. */
pt_file_option *pt_file_options_find(const pt_file_options *options, pt_file_option_kind option,
                                     const pt_table_plan *plan, const char *file);
/* An option that no table had a use for is probably a mistake. */
pontis_error *pt_table_options_check_use(const pt_table_options *all);
