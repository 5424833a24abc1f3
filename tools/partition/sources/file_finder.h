/* Finds the inputs that a word of the command line names. Files that a job is still writing are refused, so
 * that no graph is made of half its data. */
#pragma once

#include "common/base/arena.h"
#include "tools/partition/sources/stream.h"

/* Set `scratch` and leave the rest zero. */
typedef struct {
    pt_scratch *scratch;
    pt_buffer pipes; /* a pt_input_file for each pipe */
    bool took_stdin;
    pt_arena memory;
} pt_file_finder;

/* `word` is a file, a pipe, "-" for standard input, a folder of parts, or a pattern with * ? or [...]. Gives
 * at least one file, in the order of their names. They last as long as `finder`. */
pontis_error *pt_find_files(pt_file_finder *finder, const char *word, const pt_input_file **found,
                            size_t *count);
void pt_file_finder_free(pt_file_finder *finder);

#define PT_MAX_FOLDER_COLUMNS 16

/* What the folders right above a file say of all its rows, as day=1/ does. */
typedef struct {
    size_t count;
    pt_string_view names[PT_MAX_FOLDER_COLUMNS], values[PT_MAX_FOLDER_COLUMNS];
} pt_folder_columns;

pontis_error *pt_folder_columns_of(const pt_input_file *file, pt_arena *memory, pt_folder_columns *out);
