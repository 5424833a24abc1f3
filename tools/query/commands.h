/* The commands of graph_query. A new one is a function, declared here, and a row in commands.c. */
#pragma once

#include "tools/query/command_context.h"

typedef enum {
    PT_TAKES_NOTHING,
    PT_TAKES_IDS,
    PT_TAKES_PAIRS,
    PT_TAKES_ENTITY,
    PT_MAY_TAKE_IDS
} pt_command_arguments;

typedef struct {
    const char *name;
    /* As --help shows it, and binding: the command needs each "--option", allows each "[--option", and takes
     * the library's query options if it has "[QUERY]". */
    const char *syntax;
    pt_command_arguments arguments;
    pontis_error *(*run)(pt_command_context *inquiry); /* NULL for status, which needs no open graph */
    const char *help;
    bool is_summary; /* of one record, with many members */
} pt_command;

/* NULL past the last, or if there is none. */
const pt_command *pt_command_at(size_t index);
const pt_command *pt_command_find(const char *name);
/* Finds the command that the first argument names, and checks the options and other arguments against it. */
pontis_error *pt_command_choose(pt_text_list arguments, const pt_options *settings,
                                const pt_options *query_options, const pt_command **out);
/* Appends the list for --help. */
pontis_error *pt_commands_describe(pt_buffer *out);

pontis_error *pt_command_info(pt_command_context *inquiry);
pontis_error *pt_command_describe(pt_command_context *inquiry);
pontis_error *pt_command_features(pt_command_context *inquiry);
pontis_error *pt_command_find_edges(pt_command_context *inquiry);
pontis_error *pt_command_neighbors(pt_command_context *inquiry);
pontis_error *pt_command_sample_neighbors(pt_command_context *inquiry);
pontis_error *pt_command_blocks(pt_command_context *inquiry);
pontis_error *pt_command_walk(pt_command_context *inquiry);
pontis_error *pt_command_sample_negatives(pt_command_context *inquiry);
pontis_error *pt_command_sample_nodes(pt_command_context *inquiry);
pontis_error *pt_command_sample_edges(pt_command_context *inquiry);
pontis_error *pt_command_pass(pt_command_context *inquiry);
pontis_error *pt_command_nearest(pt_command_context *inquiry);
pontis_error *pt_command_dump(pt_command_context *inquiry);
