#include "tools/query/commands.h"

#include <string.h>

static const pt_command commands[] = {
    {"info", "", pt_command_info, .help = "The graph's counts, types and features.", .is_summary = true},
    {"neighbors", "[--limit N] [QUERY] ID...", pt_command_neighbors,
     .help = "The targets of each node's out-edges."},
    {"sample_neighbors", "[--count N] [--seed N] [QUERY] ID...", pt_command_sample_neighbors,
     .help = "A sample of each node's neighbours."},
    {"sample_blocks", "--fanouts LIST [--seed N] [QUERY] ID...", pt_command_sample_blocks,
     .help = "A multi-hop sample, as a model gets it: a record for each node of each hop."},
    {"sample_nodes", "[--count N] [--seed N] [QUERY]", pt_command_sample_nodes,
     .help = "Independent draws of nodes."},
    {"sample_edges", "[--count N] [--seed N] [QUERY]", pt_command_sample_edges,
     .help = "Independent draws of edges."},
    {"features", "--name NAME ID...", pt_command_features, .help = "Each node's value of one feature."},
};

static bool mentions(const pt_command *command, const char *opening, const char *option) {
    char words[80];
    snprintf(words, sizeof words, "%s%s ", opening, option);
    return strstr(command->syntax, words) != NULL;
}

/* `all_allowed` is for the library's options: it refuses by itself those that a call would ignore. */
static pontis_error *check_options(const pt_command *command, const pt_options *options, bool all_allowed) {
    for (const pt_option *option = options->table; option->name; option++) {
        const bool given = pt_options_given(options, option->name);
        const bool allowed = mentions(command, "--", option->name);
        if (given && !allowed && !all_allowed)
            return PT_ERROR(PT_EINVAL, "%s does not take --%s", command->name, option->name);
        if (!given && allowed && !mentions(command, "[--", option->name))
            return PT_ERROR(PT_EINVAL, "%s needs --%s", command->name, option->name);
    }
    return NULL;
}

static pontis_error *check_ids(const pt_command *command, pt_text_list arguments) {
    const bool takes_ids = strstr(command->syntax, "ID...") != NULL;
    if (takes_ids && arguments.count == 1) return PT_ERROR(PT_EINVAL, "%s needs an id", command->name);
    if (!takes_ids && arguments.count > 1)
        return PT_ERROR(PT_EINVAL, "%s takes no argument, but got \"%s\"", command->name, arguments.items[1]);
    return NULL;
}

static pontis_error *refuse_command(pt_text_list arguments) {
    pt_buffer names = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < PT_COUNT(commands); i++)
        err = pt_buffer_printf(&names, "%s%s", i ? ", " : "", commands[i].name);
    if (!err && !arguments.count) err = PT_ERROR(PT_EINVAL, "give a command: %s", (char *)names.data);
    if (!err)
        err = PT_ERROR(PT_EINVAL, "unknown command \"%s\" (there are: %s)", arguments.items[0],
                       (char *)names.data);
    pt_buffer_free(&names);
    return err;
}

pontis_error *pt_command_choose(pt_text_list arguments, const pt_options *settings,
                                const pt_options *query_options, const pt_command **out) {
    *out = NULL;
    for (size_t i = 0; arguments.count && i < PT_COUNT(commands); i++)
        if (!strcmp(commands[i].name, arguments.items[0])) *out = &commands[i];
    if (!*out) return refuse_command(arguments);
    pontis_error *err = check_options(*out, settings, false);
    if (!err) err = check_options(*out, query_options, strstr((*out)->syntax, "[QUERY]") != NULL);
    return err ? err : check_ids(*out, arguments);
}

pontis_error *pt_commands_describe(pt_buffer *out) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < PT_COUNT(commands); i++)
        err = pt_buffer_printf(out, "  %s %s\n      %s\n", commands[i].name, commands[i].syntax,
                               commands[i].help);
    return err;
}
