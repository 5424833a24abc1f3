/* Option tables, and the command lines and files that set them. */
#include <signal.h>

#include "common/cli/program.h"
#include "tests/unit/sandbox.h"

typedef struct {
    bool verbose;
    uint64_t batch_size, memory;
    double rate;
    const char *name;
    int colour;
    pt_text_list files;
} settings;

static const pt_option table[] = {
    {"verbose", PT_OPTION_FLAG, offsetof(settings, verbose), .help = ""},
    {"batch_size", PT_OPTION_COUNT, offsetof(settings, batch_size), "N", .initial = "8", .least = 1,
     .most = 100, .help = ""},
    {"memory", PT_OPTION_BYTES, offsetof(settings, memory), "BYTES", .initial = "2K", .help = ""},
    {"rate", PT_OPTION_REAL, offsetof(settings, rate), "X", .initial = "0.5", .help = ""},
    {"name", PT_OPTION_TEXT, offsetof(settings, name), "TEXT", .help = ""},
    {"colour", PT_OPTION_CHOICE, offsetof(settings, colour), "red|green", .initial = "green", .help = ""},
    {"file", PT_OPTION_LIST, offsetof(settings, files), "PATH", .help = ""},
    {0},
};

static void a_bad_value_is_named_and_changes_nothing(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"verbose", "maybe", "true or false"},
        {"batch_size", "0", "from 1 to 100, not 0"},
        {"batch_size", "101", "from 1 to 100"},
        {"batch_size", "-1", "a whole number"},
        {"memory", "3X", "a size"},
        {"memory", "16777216T", "a size"},
        {"rate", "nan", "a number"},
        {"rate", "-1", "at least 0"},
        {"colour", "gree", "red|green"},
        {"bach_size", "1", "did you mean batch_size?"},
    };
    settings values = {0};
    pt_options options = {.table = table, .values = &values};
    assert_ok(pt_options_set_defaults(&options));
    for (size_t c = 0; c < PT_COUNT(cases); c++)
        assert_error(pt_options_set(&options, cases[c][0], cases[c][1]), PT_EINVAL, cases[c][2]);
    assert_true(!values.verbose && values.batch_size == 8 && values.memory == 2048);
    assert_true(values.rate == 0.5 && values.colour == 1 && !options.given);
    assert_ok(pt_options_set(&options, "memory", "3GiB"));
    assert_int_equal(values.memory, 3ULL << 30);
    assert_true(pt_options_given(&options, "memory") && !pt_options_given(&options, "rate"));
    pt_options_free(&options);
}

/* Logs what it was given, since the texts end with the program. */
static pontis_error *report_values(pt_program *program, void *context) {
    const settings *values = context;
    fprintf(stderr, "%d %" PRIu64 " %g %s", values->verbose, values->batch_size, values->rate,
            values->name ? values->name : "-");
    for (size_t i = 0; i < values->files.count; i++) fprintf(stderr, " file=%s", values->files.items[i]);
    for (size_t i = 0; i < program->arguments.count; i++)
        fprintf(stderr, i < program->first_literal ? " <%s>" : " [%s]", program->arguments.items[i]);
    return NULL;
}

static void assert_call(const char *line, int status, const char *words) {
    char text[200], *argv[32], *rest = text;
    int argc = 0;
    snprintf(text, sizeof text, "program %s", line);
    while (rest) argv[argc++] = strsep(&rest, " ");
    settings values = {0};
    pt_options options = {.table = table, .values = &values};
    pt_program program = {"program", "", {&options}, .takes_arguments = true};
    const int saved = capture_stderr();
    const int got = pt_program_main(&program, argc, argv, report_values, &values);
    const char *log = captured_stderr(saved);
    const bool as_expected = status ? strstr(log, words) != NULL : strcmp(log, words) == 0;
    if (got != status || !as_expected) fail_msg("\"%s\" gave %d and: %s", line, got, log);
}

static void command_lines_take_every_form(void **state) {
    (void)state;
    assert_call("--batch-size 3 --rate=2 --name=a=b", 0, "0 3 2 a=b");
    assert_call("--verbose x -1 -- --rate y", 0, "1 8 0.5 - <x> <-1> [--rate] [y]");
    assert_call("--verbose false --file a --file b --file c", 0, "0 8 0.5 - file=a file=b file=c");
    assert_call("--name", 2, "--name needs a value");
    assert_call("--name --verbose", 2, "--name needs a value");
    assert_call("--nmae x", 2, "did you mean name?");
}

static void the_command_line_wins_over_files(void **state) {
    (void)state;
    write_text("a", "\xef\xbb\xbf# comment\r\n\r\nverbose\r\n--rate 3\nname = two words \nfile = x\n");
    write_text("b", "rate=4\nbatch-size = 5");
    assert_call("--conf a", 0, "1 8 3 two words file=x");
    assert_call("--batch_size 6 --file y --conf a --conf b", 0, "1 6 4 two words file=y");
}

static void a_bad_file_is_refused_by_line(void **state) {
    (void)state;
    write_text("bad", "rate = 1\nrate = x\n");
    write_text("nested", "conf = bad\n");
    assert_call("--conf bad", 2, "bad:2: rate takes a number");
    assert_call("--conf nested", 2, "nested:1: an option file cannot read another");
    assert_call("--conf absent", 1, "open absent");
}

static pontis_error *interrupt_self(pt_program *program, void *context) {
    (void)program, (void)context;
    pontis_error *err = pt_check_stop();
    if (!err) raise(SIGTERM);
    return err ? err : pt_check_stop();
}

static void a_caught_signal_becomes_an_error(void **state) {
    (void)state;
    char name[] = "program", *argv[] = {name, NULL};
    pt_program program = {name, "", .catches_stop = true};
    const int saved = capture_stderr();
    const int status = pt_program_main(&program, 1, argv, interrupt_self, NULL);
    assert_non_null(strstr(captured_stderr(saved), "program: error: interrupted by SIGTERM"));
    assert_int_equal(status, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_value_is_named_and_changes_nothing),
        sandboxed_test(command_lines_take_every_form),
        sandboxed_test(the_command_line_wins_over_files),
        sandboxed_test(a_bad_file_is_refused_by_line),
        sandboxed_test(a_caught_signal_becomes_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
