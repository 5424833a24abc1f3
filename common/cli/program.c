#include "common/cli/program.h"

#include "common/base/log.h"
#include "common/io/file.h"

#define MAX_OPTION_FILE (1 << 20)

typedef struct {
    pt_text_list conf;
    pt_log_level log_level;
    bool help, version;
} general_options;

static const pt_option general_table[] = {
    {"conf", PT_OPTION_LIST, offsetof(general_options, conf), "FILE",
     .help = "Read options from a file of \"name = value\" lines. The command line wins."},
    {"log_level", PT_OPTION_CHOICE, offsetof(general_options, log_level), "debug|info|warning|error",
     .initial = "info", .help = "The least that is logged."},
    {"help", PT_OPTION_FLAG, offsetof(general_options, help), .help = "Show this text."},
    {"version", PT_OPTION_FLAG, offsetof(general_options, version), .help = "Show the version."},
    {0},
};

static size_t table_count(const pt_program *program) {
    size_t count = 0;
    while (count < PT_MAX_OPTION_TABLES && program->tables[count]) count++;
    return count;
}

static pt_options *owner_of(const pt_program *program, const char *name) {
    for (size_t t = 0; t < table_count(program); t++)
        if (pt_options_find(program->tables[t], name)) return program->tables[t];
    return NULL;
}

/* Takes "--name", "--name=value" or "--name value" from words[*at], leaving *at on the last word used. */
static pontis_error *parse_option(pt_program *program, size_t count, const char *const *words, size_t *at) {
    const char *word = words[*at] + 2;
    const size_t length = strcspn(word, "=");
    const char *name = pt_arena_text(&program->memory, word, length);
    if (!name) return pt_out_of_memory();
    pt_options *owner = owner_of(program, name);
    if (!owner && program->peeking) return NULL;
    if (!owner) {
        pontis_error *err = pt_options_unknown(program->tables, table_count(program), name);
        const char *hint = program->unknown_option_hint;
        return hint ? pt_error_first(PT_ERROR(err->code, "%s (%s)", err->message, hint), err) : err;
    }
    if (word[length]) return pt_options_set(owner, name, word + length + 1);
    const char *next = *at + 1 < count ? words[*at + 1] : NULL;
    const bool next_is_truth = next && (!strcmp(next, "true") || !strcmp(next, "false"));
    if (pt_options_find(owner, name)->kind == PT_OPTION_FLAG && !next_is_truth)
        return pt_options_set(owner, name, "true");
    if (!next || !strncmp(next, "--", 2)) return PT_ERROR(PT_EINVAL, "--%s needs a value", name);
    pontis_error *err = pt_options_set(owner, name, words[++*at]);
    const bool takes_more =
        pt_options_find(owner, name)->kind == PT_OPTION_PATHS && strcspn(next, "=") >= strcspn(next, "/");
    while (!err && takes_more && *at + 1 < count && words[*at + 1][0] != '-')
        err = pt_options_set(owner, name, words[++*at]);
    return err;
}

pontis_error *pt_program_parse(pt_program *program, size_t count, const char *const *words) {
    pt_text_list *arguments = &program->arguments;
    *arguments = (pt_text_list){pt_arena_alloc(&program->memory, count + 1, sizeof(char *)), 0};
    if (!arguments->items) return pt_out_of_memory();
    pontis_error *err = NULL;
    size_t at = 0;
    for (; !err && at < count && strcmp(words[at], "--") != 0; at++) {
        if (!strncmp(words[at], "--", 2))
            err = parse_option(program, count, words, &at);
        else if (!strcmp(words[at], "-h") && owner_of(program, "help"))
            err = pt_options_set(owner_of(program, "help"), "help", "true");
        else
            arguments->items[arguments->count++] = words[at];
    }
    program->first_literal = arguments->count;
    for (at++; at < count; at++) arguments->items[arguments->count++] = words[at];
    if (!err && arguments->count && !program->takes_arguments)
        err = PT_ERROR(PT_EINVAL, "unexpected argument \"%s\"", arguments->items[0]);
    return err;
}

/* `on_command_line` holds each table's `given` from before any file was read. */
static pontis_error *apply_conf_line(pt_program *program, const uint64_t *on_command_line, char *line) {
    char *name = pt_trim(line);
    if (!*name || *name == '#') return NULL;
    if (strstr(name, "-----BEGIN ")) /* the next line's error would quote the secret */
        return PT_ERROR(PT_EINVAL, "an option file takes the path of a certificate or key, not its text");
    name += strspn(name, "-");
    char *end = name + strcspn(name, "= \t");
    const char *value = end + strspn(end, " \t");
    value += *value == '=';
    value += strspn(value, " \t");
    *end = '\0';
    if (strchr(name, ':')) /* not quoted: it may be USER:PASSWORD */
        return PT_ERROR(PT_EINVAL, "the line is not \"name = value\"");
    if (!strcmp(name, "conf")) return PT_ERROR(PT_EINVAL, "an option file cannot read another");
    for (size_t t = 0; t < table_count(program); t++) {
        const pt_option *option = pt_options_find(program->tables[t], name);
        if (!option) continue;
        if (on_command_line[t] >> (option - program->tables[t]->table) & 1) return NULL;
        if (!*value && option->kind != PT_OPTION_FLAG) return PT_ERROR(PT_EINVAL, "%s needs a value", name);
        return pt_options_set(program->tables[t], name, *value ? value : "true");
    }
    return program->peeking ? NULL : pt_options_unknown(program->tables, table_count(program), name);
}

static pontis_error *read_conf_files(pt_program *program, pt_text_list paths) {
    uint64_t on_command_line[PT_MAX_OPTION_TABLES] = {0};
    for (size_t t = 0; t < table_count(program); t++) on_command_line[t] = program->tables[t]->given;
    pt_buffer text = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < paths.count; i++) {
        err = pt_file_read(paths.items[i], MAX_OPTION_FILE, &text);
        if (err) break;
        char *rest = text.data;
        if (strlen(rest) != text.size) err = PT_ERROR(PT_EINVAL, "%s is not UTF-8 text", paths.items[i]);
        if (!strncmp(rest, "\xef\xbb\xbf", 3)) rest += 3;
        for (size_t line = 1; !err && rest; line++)
            err = pt_error_prefix(apply_conf_line(program, on_command_line, strsep(&rest, "\n")), "%s:%zu",
                                  paths.items[i], line);
    }
    pt_buffer_free(&text);
    return err;
}

pontis_error *pt_program_peek(pt_options *options, pt_text_list words) {
    general_options general = {0};
    pt_options general_set = {.table = general_table, .values = &general};
    pt_program other = {.tables = {options, &general_set}, .takes_arguments = true, .peeking = true};
    pontis_error *err = pt_program_parse(&other, words.count, words.items);
    if (!err) err = read_conf_files(&other, general.conf);
    pt_options_free(&general_set);
    pt_arena_free(&other.memory);
    return err;
}

static int report(const pt_program *program, pontis_error *err) {
    if (fflush(stdout) || ferror(stdout)) err = pt_error_first(err, PT_OS_ERROR(errno, "write the output"));
    if (!err) return 0;
    const bool wrong_call = err->code == PT_EINVAL;
    pt_log_status("");
    pt_log(PT_LOG_ERROR, "%s", err->message);
    pt_log(PT_LOG_DEBUG, "raised at %s:%d", err->file, err->line);
    if (wrong_call) fprintf(stderr, "See %s --help.\n", program->name);
    pt_error_free(err);
    return wrong_call ? 2 : 1;
}

int pt_program_main(pt_program *program, int argc, char **argv,
                    pontis_error *(*run)(pt_program *program, void *context), void *context) {
    general_options general = {.log_level = PT_LOG_INFO};
    pt_options general_set = {.title = "General", .table = general_table, .values = &general};
    const size_t own_tables = PT_MIN(table_count(program), PT_MAX_OPTION_TABLES - 1);
    program->tables[own_tables] = &general_set;

    pontis_error *err = NULL;
    for (size_t t = 0; !err && t <= own_tables; t++) err = pt_options_set_defaults(program->tables[t]);
    if (!err) err = pt_program_parse(program, (size_t)argc - 1, (const char *const *)argv + 1);
    if (!err) err = read_conf_files(program, general.conf);
    pt_log_start(program->name, general.log_level);
    if (!err && general.help) {
        fputs(program->usage, stdout);
        for (size_t t = 0; t <= own_tables; t++) pt_options_print_help(program->tables[t], stdout);
    } else if (!err && general.version) {
        printf("%s (Pontis) %s\n", program->name, PONTIS_VERSION);
    } else if (!err) {
        if (program->catches_stop) pt_catch_stop_signals();
        err = run(program, context);
    }
    const int status = report(program, err);
    for (size_t t = 0; t <= own_tables; t++) pt_options_free(program->tables[t]);
    program->tables[own_tables] = NULL;
    pt_arena_free(&program->memory);
    return status;
}
