/* The options that say how tables are written, as rows for a table whose values start with the settings. */
#pragma once

#include "tools/partition/schema/settings.h"

#define PT_SETTING(member) offsetof(pt_partition_settings, member)

// clang-format off
#define PT_SPELLING_OPTIONS \
    {"columns", PT_OPTION_LIST, PT_SETTING(columns), "[TABLE=]A,B,...", \
     .help = \
         "the columns of tables that have no header; x*100 is a vector in 100 columns, and dst* or label* " \
         "takes the rest of each row. TABLE is a type or a file"}, \
    {"column", PT_OPTION_LIST, PT_SETTING(column), "NAME:KIND", \
     .help = "read a column as dense, int64, category, categories, ids, floats or bytes, as a reserved one, " \
             "or skip it"}, \
    {"vector", PT_OPTION_LIST, PT_SETTING(vector), "NAME=PATTERN", \
     .help = "store the columns that match, or those of NAME=FIRST..LAST, as one vector"}, \
    {"delimiter", PT_OPTION_CHOICE, PT_SETTING(delimiter), "auto|comma|tab|semicolon|bar|spaces|colons|hive", \
     .initial = "auto", .help = "what separates cells; colons is ::, and hive is Ctrl-A"}, \
    {"header", PT_OPTION_LIST, PT_SETTING(header), "[TABLE=]auto|yes|no", \
     .help = "whether tables have one; with yes, --columns replaces its names"}, \
    {"skip_rows", PT_OPTION_LIST, PT_SETTING(skip_rows), "[TABLE=]N", \
     .help = "lines to pass over at the top of tables"}, \
    {"comments", PT_OPTION_LIST, PT_SETTING(comments), "[TABLE=]auto|yes|no", \
     .help = "whether lines such as \"# note\" and \"% note\" are comments"}, \
    {"ids", PT_OPTION_CHOICE, PT_SETTING(ids), "auto|text|integers", .initial = "auto", \
     .help = "text takes 2.0, 1E+17 and NULL as typed; integers reads 2.0 as 2"}, \
    {"no_quotes", PT_OPTION_FLAG, PT_SETTING(no_quotes), .help = "take \" as an ordinary character"}, \
    {"backslash_escapes", PT_OPTION_FLAG, PT_SETTING(backslash_escapes), \
     .help = "inside quotes, read \\\" as \" and \\\\ as \\, as Spark writes them"}, \
    {"decimal", PT_OPTION_CHOICE, PT_SETTING(decimal), "auto|point|comma", .initial = "auto", \
     .help = "the decimal mark; with point, commas separate the numbers of a vector"}, \
    {"encoding", PT_OPTION_TEXT, PT_SETTING(encoding), "NAME", \
     .help = "of text that is not UTF-8, such as utf-16 or windows-1252"}, \
    {"date_format", PT_OPTION_TEXT, PT_SETTING(date_format), "FORMAT", \
     .help = "of dates that do not start with the year, as strptime has it: %d/%m/%Y"}
// clang-format on
