/* The command line of graph_partition. It lies here because this is the first folder that reads it. */
#pragma once

#include "common/cli/options.h"
#include "graph_engine/build/builder.h"
#include "graph_engine/updates/follower.h"

/* What a comma between digits means. Users choose among the first three; the others are what a table's
 * delimiter and first rows suggest. */
typedef enum {
    PT_DECIMAL_UNKNOWN,      /* 1,5 is refused as ambiguous */
    PT_DECIMAL_POINT,        /* commas separate the items of a list */
    PT_DECIMAL_COMMA,        /* 1,5 is a fraction, and 1.234 is a thousand and more */
    PT_DECIMAL_EITHER,       /* 1,5 and 1.5 are both fractions */
    PT_DECIMAL_LIKELY_COMMA, /* likewise, but 1.234 is refused as ambiguous */
} pt_decimal;

typedef struct {
    pt_text_list nodes, edges, triples, euler, graphs;
    pt_text_list remove_nodes, remove_edges;
    unsigned remove_by;       /* a bit for each pt_role whose column narrows a removal of edges */
    const pt_manifest *graph; /* the one that the tables update; NULL for an import */
    bool lacks_time_unit;     /* neither that graph nor an option gives it */
    const char *numpy, *ogb, *tu;
    const char *graph_column;
    bool has_many_graphs;              /* set once the tables turn out to be those of a set */
    const char *tables, *write_tables; /* descriptions */
    size_t described_edges;
    const pt_option *table_options; /* the rows that set these members; a description uses them too */

    pt_text_list column, vector;
    pt_text_list columns, header, skip_rows, comments; /* each item is [TABLE=]VALUE */
    const char *encoding, *date_format;
    int delimiter; /* 0: infer it */
    bool no_quotes, backslash_escapes;
    pt_id_spelling ids;
    pt_decimal decimal;
    pt_time_unit time_unit;
    pt_label_kind label_kind; /* PT_NOT_A_LABEL: infer it */
    const char *missing_label, *float_type;

    bool add_missing_nodes;
    const char *split_types;

    pt_build_options build; /* an importer may still set `undirected`, until it begins the build */
    const char *verify, *compact;
    uint64_t graph_version; /* or PT_NEWEST */
    bool new_log;
    pt_update_settings updates;
    bool json;
} pt_partition_settings;

/* The decimal mark of the file that a record came from. */
static inline pt_decimal pt_decimal_at(const pt_builder *builder, pt_origin origin) {
    return (pt_decimal)pt_builder_source(builder, origin)->tag;
}
