/* The commands of graph_query. A new one is a function, declared here, and a row in commands.c. */
#pragma once

#include "tools/query/query.h"

typedef struct {
    const char *name;
    /* As --help shows it, and binding: the command needs each "--option", allows each "[--option", takes
     * ids if it has "ID...", and takes the library's query options if it has "[QUERY]". */
    const char *syntax;
    pontis_error *(*run)(pt_query *query);
    const char *help;
    bool is_summary; /* of one record, with many members */
} pt_command;

/* Finds the command that the first argument names, and checks the options and other arguments against it. */
pontis_error *pt_command_choose(pt_text_list arguments, const pt_options *settings,
                                const pt_options *query_options, const pt_command **out);
/* Appends the list for --help. */
pontis_error *pt_commands_describe(pt_buffer *out);

pontis_error *pt_command_info(pt_query *query);
pontis_error *pt_command_neighbors(pt_query *query);
pontis_error *pt_command_sample_neighbors(pt_query *query);
pontis_error *pt_command_sample_blocks(pt_query *query);
pontis_error *pt_command_sample_nodes(pt_query *query);
pontis_error *pt_command_sample_edges(pt_query *query);
pontis_error *pt_command_features(pt_query *query);
