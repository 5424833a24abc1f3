#include "tools/query/console.h"

#include <editline/readline.h>
#include <histedit.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    if (!err) printf("%s  help [options]\n  quit\n", (const char *)text.data);
    for (size_t t = 0; with_options && t < PT_COMMAND_LINE_TABLES; t++)
        pt_options_print_help(tables[t], stdout);
    pt_buffer_free(&text);
    return err;
}

static pontis_error *obey(console *state, size_t count, const char *const *words) {
    pt_command_line line;
    pt_program parser = {.takes_arguments = true};
    pontis_error *err = pt_command_line_init(&line, parser.tables);
    line.json = state->json;
    if (!strcmp(words[0], "quit") || !strcmp(words[0], "exit")) {
        state->finished = true;
    } else if (!strcmp(words[0], "help") || !strcmp(words[count - 1], "--help")) {
        if (!err) err = print_help(parser.tables, count > 1);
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
static void take_line(console *state, const char *text) {
    Tokenizer *tokenizer = tok_init(" \t\r\n");
    const char **words = NULL;
    int count = 0;
    pontis_error *err = tokenizer ? NULL : pt_out_of_memory();
    const bool is_comment = text[strspn(text, " \t")] == '#';
    if (!err && !is_comment && tok_str(tokenizer, text, &count, &words))
        err = PT_ERROR(PT_EINVAL, "a quote is not closed");
    if (!err && count) err = obey(state, (size_t)count, words);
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
        take_line(state, text);
    free(text);
    return state->failures ? PT_ERROR(PT_EDATA, "%zu of %zu lines failed", state->failures, state->lines)
                           : NULL;
}

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    interrupted = true;
}

/* Ctrl-C drops the line that is being typed. During a command it ends the program, so that nothing is ever
 * stuck. */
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

static void converse(console *state) {
    const char *home = getenv("HOME");
    char *history_path = home ? pt_path_join(home, HISTORY_FILE) : NULL;
    pt_console_complete_for(state->graph);
    using_history();
    stifle_history(HISTORY_LINES);
    if (history_path) read_history(history_path);
    fprintf(
        stderr, "%s nodes, %s edges. Tab completes, help lists the commands, and Ctrl-D leaves.\n",
        pt_count_text(pontis_graph_count(state->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY)).text,
        pt_count_text(pontis_graph_count(state->graph, PONTIS_EDGES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY))
            .text);
    for (char *text = NULL; !state->finished && (text = prompt()); free(text)) {
        if (!text[strspn(text, " \t")]) continue;
        add_history(text);
        if (history_path) write_history(history_path); /* now, in case the command is interrupted */
        take_line(state, text);
    }
    free(history_path);
}

pontis_error *pt_console_run(const pontis_conf *conf, pontis_graph *graph, bool json) {
    console state = {.conf = conf, .graph = graph, .json = json};
    if (!isatty(STDIN_FILENO)) return read_script(&state);
    converse(&state);
    return NULL;
}
