#include "tools/query/command_line.h"

#include "tools/query/status.h"

#define SETTING(name) offsetof(pt_command_settings, name)

static const pt_option command_table[] = {
    {"count", PT_OPTION_COUNT, SETTING(count), "N", "10",
     .help = "Draws in all, or draws or matches for each node."},
    {"limit", PT_OPTION_COUNT, SETTING(limit), "N",
     .help = "Only the first N of a node's neighbours, or of a pass."},
    {"length", PT_OPTION_COUNT, SETTING(length), "N", "10", .help = "Steps of a walk."},
    {"seed", PT_OPTION_COUNT, SETTING(seed), "N", "0", .help = "The same seed gives the same sample."},
    {"fanouts", PT_OPTION_TEXT, SETTING(fanouts), "LIST",
     .help = "Neighbours for each hop, the seeds' first: 15,10,5 or all,all, or by type as in "
             "buys:5+views:2,rev_buys:3."},
    {"name", PT_OPTION_TEXT, SETTING(name), "NAME", .help = "A feature, as info lists them."},
    {"exclude", PT_OPTION_LIST, SETTING(exclude), "SRC,DST[,TYPE]",
     .help = "Hide this edge and its reverse. May be repeated."},
    {"before", PT_OPTION_TEXT, SETTING(before), "TIME,...",
     .help = "See only edges before this time: one for all ids, or one for each."},
    {"without_reverses", PT_OPTION_FLAG, SETTING(without_reverses),
     .help = "Leave out the edges that --reverse added."},
    {"export", PT_OPTION_TEXT, SETTING(export), "DIR", .help = "What graph_trainer --mode export wrote."},
    {"for_each", PT_OPTION_TEXT, SETTING(for_each), "A,B",
     .help = "Instead of ids: every exported node of these types."},
    {"similarity", PT_OPTION_CHOICE, SETTING(similarity), "dot|cosine",
     .help = "Without it, the one that the export names."},
    {"relation", PT_OPTION_TEXT, SETTING(relation), "NAME",
     .help = "For transe and distmult: find each node's likeliest tails under this edge type,"},
    {"heads", PT_OPTION_FLAG, SETTING(heads), .help = "or its likeliest heads."},
    {"allow_stale", PT_OPTION_FLAG, SETTING(allow_stale),
     .help = "Use the export although its model has been replaced since."},
    {"without_neighbors", PT_OPTION_FLAG, SETTING(without_neighbors),
     .help = "Leave out the nodes that it already has an edge to."},
    {0},
};

static const pt_option output_table[] = {
    {"json", PT_OPTION_FLAG, offsetof(pt_command_line, json),
     .help = "Print a line of JSON for each record."},
    {0},
};

pontis_error *pt_command_line_init(pt_command_line *line, pt_options **tables) {
    *line = (pt_command_line){
        .settings = {.limit = PONTIS_ALL, .similarity = -1},
        .command_options = {"Options of commands", command_table, .values = &line->settings},
        .output_options = {"Output", output_table, .values = line}};
    pt_query_options_init(&line->query_options);
    tables[0] = &line->command_options;
    tables[1] = &line->query_options.query;
    tables[2] = &line->output_options;
    return pt_options_set_defaults(&line->command_options);
}

pontis_error *pt_command_line_choose(pt_command_line *line, pt_text_list words) {
    pontis_error *err =
        pt_command_choose(words, &line->command_options, &line->query_options.query, &line->command);
    if (!err) line->arguments = (pt_text_list){words.items + 1, words.count - 1};
    return err;
}

pontis_error *pt_command_line_run(pt_command_line *line, const pontis_conf *conf, pontis_graph *graph) {
    const pt_command *command = line->command;
    if (!command->run) return pt_print_status(conf, line->json ? PT_LAYOUT_JSON : PT_LAYOUT_TABLE);
    const pt_layout for_people = command->is_summary ? PT_LAYOUT_SUMMARY : PT_LAYOUT_TABLE;
    pt_command_context inquiry = {graph, &line->query_options, line->settings,
                                  .records.layout = line->json ? PT_LAYOUT_JSON : for_people};
    if (command->arguments == PT_TAKES_ENTITY)
        inquiry.entity = line->arguments.items[0][0] == 'n' ? PONTIS_NODES : PONTIS_EDGES;
    else
        inquiry.ids = line->arguments;
    pontis_error *err = pt_command_begin(&inquiry);
    if (!err) err = pt_command_narrow(&inquiry, command->arguments == PT_TAKES_PAIRS ? 2 : 1);
    if (!err) err = command->run(&inquiry);
    return pt_error_first(err, pt_command_end(&inquiry));
}

void pt_command_line_release(pt_command_line *line) {
    pt_options_free(&line->command_options);
    pt_query_options_release(&line->query_options);
}
