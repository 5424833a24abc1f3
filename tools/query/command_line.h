/* One command with its options, from the command line or from a line of the console. */
#pragma once

#include "client/core/options.h"
#include "common/cli/program.h"
#include "tools/query/commands.h"

#define PT_COMMAND_LINE_TABLES 3

typedef struct {
    pt_command_settings settings;
    pontis_options query_options;
    bool json;
    pt_options command_options, output_options;
    const pt_command *command;
    pt_text_list arguments; /* after the command's name */
} pt_command_line;

/* Puts its option tables in `tables`. */
pontis_error *pt_command_line_init(pt_command_line *line, pt_options **tables);
/* Once the options are set: finds the command among the other words, and checks the whole. */
pontis_error *pt_command_line_choose(pt_command_line *line, pt_text_list words);
pontis_error *pt_command_line_run(pt_command_line *line, const pontis_conf *conf, pontis_graph *graph);
void pt_command_line_release(pt_command_line *line);
/* Appends the list of commands for --help. */
pontis_error *pt_commands_describe(pt_buffer *out);
