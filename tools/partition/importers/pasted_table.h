/* A table of a format that keeps each column in a file of its own, as those files are found. */
#pragma once

#include "tools/partition/sources/paste.h"
#include "tools/partition/tables/table_set.h"

/* Set `set`, `plan` and the counts of `paste`. The plan's columns begin with those that no file gives. */
typedef struct {
    pt_table_set *set;
    pt_table_plan plan;
    pt_paste paste;
    const char *name;
    pt_input_file file;
} pt_pasted_table;

/* `heading` is as --columns has it. */
pontis_error *pt_pasted_add_column(pt_pasted_table *table, const char *path, const char *heading);
/* For a file of several codes a line: the columns NAME_0, NAME_1 and so on, or NAME if it has one. */
pontis_error *pt_pasted_add_categories(pt_pasted_table *table, const char *path, const char *name,
                                       size_t width);
/* Several labels a line, of which any may be empty, become a vector. `kind` is "" or such as ":value". */
pontis_error *pt_pasted_add_labels(pt_pasted_table *table, const char *path, const char *kind);
/* Adds a copy of it to its set. */
pontis_error *pt_pasted_finish(const pt_pasted_table *found);
