#include "tools/query/console.h"

#include <editline/readline.h>
#include <histedit.h>
#include <signal.h>
#include <unistd.h>

#include "client/core/graph.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/io/file.h"
#include "tools/query/command_line.h"

#define HISTORY_FILE ".pontis_history"
#define HISTORY_LINES 1000

typedef struct {
    const pontis_conf *conf;
    pontis_graph *graph;
    bool json, finished;
    size_t lines, failures;
} console;

static pontis_error *print_help(pt_options *const *tables, bool with_options) {
    pt_buffer text = {0};
    pontis_error *err = pt_commands_describe(&text);
    if (!err)
        printf("%s  version [newest|N]\n      Move to another version of the graph, and say which it is.\n"
               "  help [options]\n  quit\n",
               (const char *)text.data);
    for (size_t t = 0; with_options && t < PT_COMMAND_LINE_TABLES; t++)
        pt_options_print_help(tables[t], stdout);
    pt_buffer_free(&text);
    return err;
}

static pontis_error *change_version(console *state, size_t count, const char *const *words) {
    uint64_t version = PONTIS_NEWEST;
    if (count > 2 || (count == 2 && strcmp(words[1], "newest") != 0 &&
                      !pt_parse_u64(words[1], strlen(words[1]), &version)))
        return PT_ERROR(PT_EINVAL, "write \"version\", \"version newest\" or \"version N\"");
    if (count == 2) {
        pontis_graph *opened = NULL;
        pontis_error *err = pontis_graph_at(state->graph, version, &opened);
        if (err) return err;
        pontis_graph_close(state->graph);
        state->graph = opened;
    }
    pt_records records = {.layout = state->json ? PT_LAYOUT_JSON : PT_LAYOUT_SUMMARY};
    pt_json_writer *json = pt_record_begin(&records);
    pt_json_u64(json, "version", pontis_graph_version(state->graph));
    pt_json_hex(json, "fingerprint", pontis_graph_fingerprint(state->graph));
    pontis_error *err = pt_record_end(&records);
    return pt_error_first(err, pt_records_finish(&records));
}

static pontis_error *run_line(console *state, size_t count, const char *const *words) {
    pt_command_line line;
    pt_program parser = {.takes_arguments = true};
    pontis_error *err = pt_command_line_init(&line, parser.tables);
    line.json = state->json;
    if (!strcmp(words[0], "quit") || !strcmp(words[0], "exit")) {
        state->finished = true;
    } else if (!strcmp(words[0], "help") || !strcmp(words[count - 1], "--help")) {
        if (!err) err = print_help(parser.tables, count > 1);
    } else if (!strcmp(words[0], "version")) {
        if (!err) err = change_version(state, count, words);
    } else {
        if (!err) err = pt_program_parse(&parser, count, words);
        if (!err) err = pt_command_line_choose(&line, parser.arguments);
        if (!err) err = pt_command_line_run(&line, state->conf, state->graph);
    }
    pt_command_line_release(&line);
    pt_arena_free(&parser.memory);
    return err;
}

/* Words are quoted as in a shell, and nothing in them is expanded. */
static void handle_line(console *state, const char *text) {
    Tokenizer *tokenizer = tok_init(" \t\r\n");
    const char **words = NULL;
    int count = 0;
    pontis_error *err = tokenizer ? NULL : pt_out_of_memory();
    const bool is_comment = text[strspn(text, " \t")] == '#';
    if (!err && !is_comment && tok_str(tokenizer, text, &count, &words))
        err = PT_ERROR(PT_EINVAL, "a quote is not closed");
    if (!err && count) err = run_line(state, (size_t)count, words);
    fflush(stdout);
    state->lines++;
    state->failures += err != NULL;
    if (err && isatty(STDIN_FILENO)) pt_log(PT_LOG_ERROR, "%s", err->message);
    if (err && !isatty(STDIN_FILENO)) pt_log(PT_LOG_ERROR, "line %zu: %s", state->lines, err->message);
    pt_error_free(err);
    if (tokenizer) tok_end(tokenizer);
}

static pontis_error *read_script(console *state) {
    char *text = NULL;
    size_t capacity = 0;
    while (!state->finished && !ferror(stdout) && getline(&text, &capacity, stdin) >= 0)
        handle_line(state, text);
    free(text);
    return state->failures ? PT_ERROR(PT_EDATA, "%zu of %zu lines failed", state->failures, state->lines)
                           : NULL;
}

/* Tab completes commands, options and the graph's names. libedit's callbacks take no context. */
static const pontis_graph *open_graph;
static pt_buffer offers; /* each ends in a NUL */

static void offer(const char *opening, const char *word, size_t length) {
    pt_error_free(pt_buffer_printf(&offers, "%s%.*s%c", opening, (int)length, word, '\0'));
}

static void offer_word(const char *word) {
    offer("", word, strlen(word));
}

static void offer_choices(const char *choices) {
    for (size_t length = 0; *choices; choices += length + (choices[length] == '|'))
        offer("", choices, length = strcspn(choices, "|"));
}

static void offer_values(const pt_option *option) {
    const bool of_nodes = !strncmp(option->name, "node_", 5) || !strcmp(option->name, "for_each");
    const pontis_entity entity = of_nodes ? PONTIS_NODES : PONTIS_EDGES;
    if (!strcmp(option->name, "fanouts")) rl_completion_append_character = ':';
    if (option->kind == PT_OPTION_CHOICE) offer_choices(option->hint);
    if (strstr(option->name, "_splits"))
        for (size_t split = !of_nodes; split < PT_SPLITS; split++) offer_word(pt_split_names[split]);
    if (strstr(option->name, "_types") || !strcmp(option->name, "for_each") ||
        !strcmp(option->name, "metapath") || !strcmp(option->name, "fanouts"))
        for (uint32_t type = 0; type < pontis_type_count(open_graph, entity); type++)
            offer_word(pontis_type_name(open_graph, entity, type));
    if (!strcmp(option->name, "name"))
        for (size_t feature = 0; feature < pontis_feature_count(open_graph); feature++)
            offer_word(pontis_feature_name(open_graph, feature));
}

/* `earlier` is the last whole word before the one that is being typed. */
static void offer_options(const char *typed, const char *earlier) {
    pt_command_line line;
    pt_options *tables[PT_COMMAND_LINE_TABLES];
    pt_error_free(pt_command_line_init(&line, tables));
    for (size_t t = 0; t < PT_COUNT(tables); t++)
        for (const pt_option *option = tables[t]->table; option->name; option++) {
            if (*typed == '-')
                offer("--", option->name, strlen(option->name));
            else if (!strncmp(earlier, "--", 2) && pt_options_find(tables[t], earlier + 2) == option)
                offer_values(option);
        }
    pt_command_line_release(&line);
}

static char *next_match(const char *typed, int state) {
    static size_t at;
    if (!state) at = 0;
    while (at < offers.size) {
        const char *word = (const char *)offers.data + at;
        at += strlen(word) + 1;
        if (!strncmp(word, typed, strlen(typed))) return strdup(word);
    }
    return NULL;
}

static void find_earlier_word(size_t start, char *out, size_t size) {
    const char *line = rl_line_buffer;
    while (start && !strchr(" =", line[start - 1])) start--; /* what is typed may be an item of a list */
    while (start && strchr(" =", line[start - 1])) start--;
    const size_t end = start;
    while (start && line[start - 1] != ' ') start--;
    snprintf(out, size, "%.*s", (int)(end - start), line + start);
}

static char **complete(const char *typed, int start, int end) {
    (void)end;
    char earlier[64];
    rl_completion_append_character = ' ';
    find_earlier_word((size_t)start, earlier, sizeof earlier);
    const pt_command *command = pt_command_find(earlier);
    for (size_t i = 0; !*earlier && pt_commands[i].name; i++) offer_word(pt_commands[i].name);
    if (!*earlier) offer_choices("version|help|quit");
    if (!strcmp(earlier, "version")) offer_word("newest");
    if (command && command->arguments == PT_TAKES_ENTITY) offer_choices("nodes|edges");
    if (command && command->arguments == PT_TAKES_TABLE) offer_choices("nodes|edges|placement");
    offer_options(typed, earlier);
    rl_attempted_completion_over = true; /* never file names */
    char **matches = rl_completion_matches(typed, next_match);
    pt_buffer_free(&offers);
    return matches;
}

static void enable_completion(void) {
    static char word_ends[] = " ,|+=";
    rl_readline_name = "graph_query";
    rl_basic_word_break_characters = rl_completer_word_break_characters = word_ends;
    rl_attempted_completion_function = complete;
}

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    interrupted = true;
}

/* Ctrl-C drops the line that is being typed. During a command it ends the program, so nothing is stuck. */
static char *prompt(void) {
    struct sigaction before;
    char *text = NULL;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, &before);
    do {
        interrupted = false;
        text = readline("pontis> ");
        if (!text) putchar('\n');
    } while (!text && interrupted);
    sigaction(SIGINT, &before, NULL);
    return text;
}

static void run_interactive(console *state) {
    const char *home = getenv("HOME");
    const pt_path history = pt_path_join(home ? home : "", HISTORY_FILE);
    enable_completion();
    open_graph = state->graph;
    using_history();
    stifle_history(HISTORY_LINES);
    if (home) read_history(history.text);
    uint64_t total[PT_ENTITIES];
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        total[entity] =
            pontis_graph_count(state->graph, (pontis_entity)entity, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    fprintf(stderr, "%s nodes, %s edges. Tab completes, help lists the commands, and Ctrl-D leaves.\n",
            pt_count_text(total[PT_NODES]).text, pt_count_text(total[PT_EDGES]).text);
    for (char *text = NULL; !state->finished && (text = prompt()); free(text)) {
        if (!text[strspn(text, " \t")]) continue;
        add_history(text);
        if (home) write_history(history.text); /* now, in case the command is interrupted */
        handle_line(state, text);
        open_graph = state->graph;
    }
}

pontis_error *pt_console_run(const pontis_conf *conf, pontis_graph *graph, bool json) {
    console state = {.conf = conf, .graph = pt_graph_share(graph), .json = json};
    pontis_error *err = NULL;
    if (isatty(STDIN_FILENO))
        run_interactive(&state);
    else
        err = read_script(&state);
    pontis_graph_close(state.graph);
    return err;
}
