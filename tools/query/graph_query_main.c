/* graph_query: asks a graph, embedded or served, one question or a console's worth. */
#include <locale.h>

#include "client/core/conf.h"
#include "tools/query/command_line.h"
#include "tools/query/console.h"

typedef struct {
    pontis_conf conf;
    pt_command_line line;
} invocation;

static const char introduction[] =
    "Usage: graph_query GRAPH [--json] [COMMAND]\n\n"
    "GRAPH is --data_dir DIR, or --zk_addr HOST:PORT --zk_path /PATH, or --servers HOST:PORT,...\n"
    "Without a command it is a console, which reads commands from standard input.\n"
    "QUERY is any of the query options that apply. Ids that begin with -- go after --.\n\n"
    "Commands:\n";

static pontis_error *run(pt_program *program, void *context) {
    invocation *asked = context;
    pt_command_line *line = &asked->line;
    const bool is_console =
        !program->arguments.count && !line->command_options.given && !line->query_options.query.given;
    pontis_graph *graph = NULL;
    pontis_error *err = is_console ? NULL : pt_command_line_choose(line, program->arguments);
    if (!err && (is_console || line->command->run)) err = pontis_graph_open(&asked->conf, &graph);
    if (!err)
        err = is_console ? pt_console_run(&asked->conf, graph, line->json)
                         : pt_command_line_run(line, &asked->conf, graph);
    pontis_graph_close(graph);
    return err;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of a table's characters, and for typing them */
    invocation asked;
    pt_program program = {.name = "graph_query",
                          .usage = introduction,
                          .tables = {&asked.conf.options},
                          .takes_arguments = true};
    pt_conf_init(&asked.conf);
    pt_buffer usage = {0};
    pontis_error *err = pt_command_line_init(&asked.line, program.tables + 1);
    if (!err) err = pt_buffer_printf(&usage, "%s", introduction);
    if (!err) err = pt_commands_describe(&usage);
    if (!err) program.usage = usage.data;
    pt_error_free(err);
    const int status = pt_program_main(&program, argc, argv, run, &asked);
    pt_command_line_release(&asked.line);
    pt_buffer_free(&usage);
    return status;
}
