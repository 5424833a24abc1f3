/* graph_query: asks a graph, embedded or served, one question. */
#include <locale.h>

#include "client/conf.h"
#include "client/options.h"
#include "common/program.h"
#include "tools/query/commands.h"

typedef struct {
    pontis_conf conf;
    pontis_options query_options;
    pt_command_settings settings;
    pt_options command_options;
    bool json;
} request;

#define SETTING(name) offsetof(pt_command_settings, name)

static const pt_option command_table[] = {
    {"count", PT_OPTION_COUNT, SETTING(count), "N", "10", .help = "Draws in all, or for each node."},
    {"limit", PT_OPTION_COUNT, SETTING(limit), "N", .help = "Only each node's first N neighbours."},
    {"seed", PT_OPTION_COUNT, SETTING(seed), "N", "0", .help = "The same seed gives the same sample."},
    {"fanouts", PT_OPTION_TEXT, SETTING(fanouts), "LIST",
     .help = "Neighbours for each hop, the seeds' first: 15,10,5 or all,all."},
    {"name", PT_OPTION_TEXT, SETTING(name), "NAME", .help = "A feature, as info lists them."},
    {0},
};

static const pt_option output_table[] = {
    {"json", PT_OPTION_FLAG, offsetof(request, json), .help = "Print a line of JSON for each record."},
    {0},
};

static const char introduction[] =
    "Usage: graph_query GRAPH [--json] COMMAND\n\n"
    "GRAPH is --data_dir DIR, or --zk_addr HOST:PORT --zk_path /PATH, or --servers HOST:PORT,...\n"
    "QUERY is any of the query options that apply. Ids that begin with -- go after --.\n\n"
    "Commands:\n";

static pontis_error *answer(const request *asked, const pt_command *command, pontis_graph *graph,
                            pt_text_list ids) {
    const pt_layout for_people = command->is_summary ? PT_LAYOUT_SUMMARY : PT_LAYOUT_TABLE;
    pt_query query = {graph, &asked->query_options, asked->settings, ids,
                      .records.layout = asked->json ? PT_LAYOUT_JSON : for_people};
    pontis_error *err = pt_query_begin(&query);
    if (!err) err = command->run(&query);
    return pt_error_first(err, pt_query_end(&query));
}

static pontis_error *run(pt_program *program, void *context) {
    const request *asked = context;
    const pt_text_list words = program->arguments;
    const pt_command *command = NULL;
    pontis_graph *graph = NULL;
    pontis_error *err =
        pt_command_choose(words, &asked->command_options, &asked->query_options.query, &command);
    if (!err) err = pontis_graph_open(&asked->conf, &graph);
    if (!err) err = answer(asked, command, graph, (pt_text_list){words.items + 1, words.count - 1});
    pontis_graph_close(graph);
    return err;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of a table's characters */
    request asked = {.settings.limit = PONTIS_ALL};
    pt_conf_init(&asked.conf);
    pt_query_options_init(&asked.query_options);
    asked.command_options = (pt_options){"Options of commands", command_table, .values = &asked.settings};
    pt_options output_options = {"Output", output_table, .values = &asked};

    pt_buffer usage = {0};
    pontis_error *err = pt_buffer_printf(&usage, "%s", introduction);
    if (!err) err = pt_commands_describe(&usage);
    pt_program program = {
        "graph_query",
        err ? introduction : usage.data,
        {&asked.conf.options, &asked.command_options, &asked.query_options.query, &output_options},
        .takes_arguments = true};
    pt_error_free(err);
    const int status = pt_program_main(&program, argc, argv, run, &asked);
    pt_query_options_release(&asked.query_options);
    pt_buffer_free(&usage);
    return status;
}
