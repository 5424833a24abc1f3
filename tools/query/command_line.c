#include "tools/query/command_line.h"

#include "tools/query/status.h"

#define SETTING(name) offsetof(pt_command_settings, name)

static const pt_option command_table[] = {
    {"count", PT_OPTION_COUNT, SETTING(count), "N", .initial = "10",
     .help = "Draws in all, or draws or matches for each node."},
    {"limit", PT_OPTION_COUNT, SETTING(limit), "N",
     .help = "Only the first N of a node's neighbours, or of a pass."},
    {"length", PT_OPTION_COUNT, SETTING(length), "N", .initial = "10", .help = "Steps of a walk."},
    {"seed", PT_OPTION_COUNT, SETTING(seed), "N", .initial = "0",
     .help = "The same seed gives the same sample."},
    {"fanouts", PT_OPTION_TEXT, SETTING(fanouts), "LIST",
     .help = "Neighbours for each hop, the seeds' first: 15,10,5 or all,all, or by type as in "
             "buys:5+views:2,rev_buys:3."},
    {"name", PT_OPTION_TEXT, SETTING(name), "NAME", .help = "A feature, as info lists them."},
    {"exclude", PT_OPTION_LIST, SETTING(exclude), "SRC,DST[,TYPE]",
     .help = "Hide this edge and its reverse. May be repeated."},
    {"before", PT_OPTION_TEXT, SETTING(before), "TIME,...",
     .help = "See only edges before this time: one for all ids, or one for each."},
    {"parameter", PT_OPTION_LIST, SETTING(parameter), "NAME=VALUE",
     .help = "The value of :NAME in a condition. Repeat it to make a list."},
    {"without_reverses", PT_OPTION_FLAG, SETTING(without_reverses),
     .help = "Leave out the edges that --reverse added."},
    {"export", PT_OPTION_TEXT, SETTING(export), "DIR", .help = "What graph_trainer --mode export wrote."},
    {"for_each", PT_OPTION_TEXT, SETTING(for_each), "A,B",
     .help = "Instead of ids: every exported node of these types."},
    {"similarity", PT_OPTION_CHOICE, SETTING(similarity), "dot|cosine",
     .help = "Without it, the one that the export names."},
    {"relation", PT_OPTION_TEXT, SETTING(relation), "NAME",
     .help = "For a knowledge graph: find each node's likeliest tails under this edge type,"},
    {"heads", PT_OPTION_FLAG, SETTING(heads), .help = "or its likeliest heads."},
    {"exact", PT_OPTION_FLAG, SETTING(exact),
     .help = "Read the whole export, and use no index, however large it is."},
    {"index_dir", PT_OPTION_TEXT, SETTING(index_dir), "DIR",
     .help = "A local folder for a large export's index. Without it, that is kept within the export."},
    {"allow_stale", PT_OPTION_FLAG, SETTING(allow_stale),
     .help = "Use the export although its model has been replaced since."},
    {"without_neighbors", PT_OPTION_FLAG, SETTING(without_neighbors),
     .help = "Leave out the nodes that it already has an edge to."},
    {"output", PT_OPTION_TEXT, SETTING(output), "FILE",
     .help = "Write the matches as Parquet, to a file whose name ends in .parquet."},
    {"overwrite", PT_OPTION_FLAG, SETTING(overwrite), .help = "Replace that file if it exists."},
    {0},
};

static const pt_option output_table[] = {
    {"json", PT_OPTION_FLAG, offsetof(pt_command_line, json),
     .help = "Print a line of JSON for each record."},
    {0},
};

pontis_error *pt_command_line_init(pt_command_line *line, pt_options **tables) {
    *line = (pt_command_line){.settings = {.limit = PONTIS_ALL, .similarity = -1},
                              .command_options = {.title = "Options of commands",
                                                  .table = command_table,
                                                  .values = &line->settings},
                              .output_options = {.title = "Output", .table = output_table, .values = line}};
    pt_query_options_init(&line->query_options);
    tables[0] = &line->command_options;
    tables[1] = &line->query_options.query;
    tables[2] = &line->output_options;
    return pt_options_set_defaults(&line->command_options);
}

static bool mentions(const pt_command *command, const char *opening, const char *option) {
    char words[80];
    const int length = snprintf(words, sizeof words, "%s%s", opening, option);
    const char *found = strstr(command->syntax, words);
    return found && (found[length] == ' ' || found[length] == ']');
}

/* `all_allowed` is for the library's options: it refuses by itself those that a call would ignore. */
static pontis_error *check_options(const pt_command *command, const pt_options *options, bool all_allowed) {
    for (const pt_option *option = options->table; option->name; option++) {
        const bool given = pt_options_given(options, option->name);
        const bool allowed = mentions(command, "--", option->name);
        const bool is_of_query = !strcmp(option->name, "parameter") && strstr(command->syntax, "[QUERY]");
        if (given && !allowed && !all_allowed && !is_of_query)
            return PT_ERROR(PT_EINVAL, "%s does not take --%s", command->name, option->name);
        if (!given && allowed && !mentions(command, "[--", option->name))
            return PT_ERROR(PT_EINVAL, "%s needs --%s", command->name, option->name);
    }
    return NULL;
}

static pontis_error *check_arguments(const pt_command *command, pt_text_list words) {
    const size_t count = words.count - 1;
    if (command->arguments == PT_TAKES_NOTHING && count)
        return PT_ERROR(PT_EINVAL, "%s takes no argument, but got \"%s\"", command->name, words.items[1]);
    if (command->arguments == PT_TAKES_IDS && !count)
        return PT_ERROR(PT_EINVAL, "%s needs an id", command->name);
    if (command->arguments == PT_TAKES_PAIRS && (!count || count % 2))
        return PT_ERROR(PT_EINVAL, "%s needs ids in pairs: SRC DST...", command->name);
    const bool takes_table = command->arguments == PT_TAKES_TABLE;
    if (command->arguments != PT_TAKES_ENTITY && !takes_table) return NULL;
    const char *word = count == 1 ? words.items[1] : "";
    if (!strcmp(word, "nodes") || !strcmp(word, "edges") || (takes_table && !strcmp(word, "placement")))
        return NULL;
    return PT_ERROR(PT_EINVAL, "write \"%s nodes\" or \"%s edges\"%s", command->name, command->name,
                    takes_table ? ", or \"dump placement\"" : "");
}

static pontis_error *refuse_command(pt_text_list arguments) {
    pt_buffer names = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && pt_commands[i].name; i++)
        err = pt_buffer_printf(&names, "%s%s", i ? ", " : "", pt_commands[i].name);
    if (!err && !arguments.count) err = PT_ERROR(PT_EINVAL, "give a command: %s", (char *)names.data);
    if (!err)
        err = PT_ERROR(PT_EINVAL, "unknown command \"%s\" (there are: %s)", arguments.items[0],
                       (char *)names.data);
    pt_buffer_free(&names);
    return err;
}

pontis_error *pt_command_line_choose(pt_command_line *line, pt_text_list words) {
    const pt_command *command = line->command = words.count ? pt_command_find(words.items[0]) : NULL;
    if (!command) return refuse_command(words);
    line->arguments = (pt_text_list){.items = words.items + 1, .count = words.count - 1};
    pontis_error *err = check_options(command, &line->command_options, false);
    if (!err)
        err = check_options(command, &line->query_options.query, strstr(command->syntax, "[QUERY]") != NULL);
    return err ? err : check_arguments(command, words);
}

pontis_error *pt_commands_describe(pt_buffer *out) {
    static const char *const argument_names[] = {
        "", "ID...", "SRC DST...", "nodes|edges", "[ID...]", "nodes|edges|placement"};
    pontis_error *err = NULL;
    for (const pt_command *command = pt_commands; !err && command->name; command++)
        err = pt_buffer_printf(out, "  %s %s%s\n      %s\n", command->name, command->syntax,
                               argument_names[command->arguments], command->help);
    return err;
}

pontis_error *pt_command_line_run(pt_command_line *line, const pontis_conf *conf, pontis_graph *graph) {
    const pt_command *command = line->command;
    if (!command->run) return pt_print_status(conf, line->json ? PT_LAYOUT_JSON : PT_LAYOUT_TABLE);
    const pt_layout for_people = command->is_summary ? PT_LAYOUT_SUMMARY : PT_LAYOUT_TABLE;
    pt_command_context cmd = {.graph = graph,
                              .options = &line->query_options,
                              .settings = line->settings,
                              .records.layout = line->json ? PT_LAYOUT_JSON : for_people};
    if (command->arguments == PT_TAKES_ENTITY || command->arguments == PT_TAKES_TABLE) {
        cmd.entity = strcmp(line->arguments.items[0], "edges") ? PONTIS_NODES : PONTIS_EDGES;
        cmd.of_placement = !strcmp(line->arguments.items[0], "placement");
    } else {
        cmd.ids = line->arguments;
    }
    pontis_error *err = pt_command_begin(&cmd, command->arguments == PT_TAKES_PAIRS ? 2 : 1);
    if (!err) err = command->run(&cmd);
    return pt_error_first(err, pt_command_end(&cmd));
}

void pt_command_line_release(pt_command_line *line) {
    pt_options_free(&line->command_options);
    pt_query_options_release(&line->query_options);
}
