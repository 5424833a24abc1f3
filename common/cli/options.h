/* Options by name. One table gives each option's name, type, range, default and help, and says which member
 * of a struct receives it; command lines, option files and the C API all set them through here. */
#pragma once

#include "common/base/arena.h"
#include "common/base/text.h"

typedef enum {
    PT_OPTION_FLAG,   /* bool */
    PT_OPTION_COUNT,  /* uint64_t or size_t */
    PT_OPTION_BYTES,  /* uint64_t or size_t, written with K, M, G or T if wanted */
    PT_OPTION_REAL,   /* double */
    PT_OPTION_TEXT,   /* const char *, NULL until set */
    PT_OPTION_CHOICE, /* int or an enum: the position in `hint`, which reads "a|b|c" */
    PT_OPTION_LIST,   /* pt_text_list: every use adds one */
    PT_OPTION_PATHS,  /* likewise, and so does each word that follows a plain path, as a shell's * leaves them
                       */
} pt_option_kind;

/* A table has at most 64 rows and ends with a zeroed one. */
typedef struct {
    const char *name;
    pt_option_kind kind;
    size_t offset;
    const char *hint;    /* stands for the value in --help */
    const char *initial; /* parsed like a given value; NULL leaves the member alone */
    double least, most;  /* of a number; `most` 0 means no upper limit */
    const char *help;
} pt_option;

/* A table and the struct that it fills. Set the first three members and leave the rest zero. */
typedef struct {
    const char *title; /* heads the table in --help */
    const pt_option *table;
    void *values;
    uint64_t given;    /* a bit per row */
    uint64_t withheld; /* likewise: see pt_options_withhold() */
    pt_arena texts;
} pt_options;

pontis_error *pt_options_set_defaults(pt_options *options);
/* For a program that shares a table, and has no use for this row of it. */
void pt_options_withhold(pt_options *options, const char *name);
/* `-` and `_` are alike. NULL if there is no such option. */
const pt_option *pt_options_find(const pt_options *options, const char *name);
/* The value is copied. An error leaves everything as it was. */
pontis_error *pt_options_set(pt_options *options, const char *name, const char *value);
bool pt_options_given(const pt_options *options, const char *name);
/* The error for a name that none of the tables has; it suggests the nearest. */
pontis_error *pt_options_unknown(pt_options *const *tables, size_t count, const char *name);
void pt_options_print_help(const pt_options *options, FILE *out);
/* Frees the copied texts. */
void pt_options_free(pt_options *options);
