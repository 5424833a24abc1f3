#include <glob.h>
#include <math.h>

#include "common/json/json.h"
#include "tests/unit/sandbox.h"
#include "trainer/loop/tensorboard.h"

#define LINES "M/logs/worker-0/scalars.jsonl"

static void a_record_is_what_tensorboard_writes(void **state) {
    (void)state;
    /* From the RecordWriter and the protobuf classes of the Python package tensorboard. */
    static const uint8_t wanted[] = {0x24, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x42, 0x2b, 0x80,
                                     0x4d, 0x09, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0xf8, 0x3f, 0x10,
                                     0xac, 0x02, 0x2a, 0x16, 0x0a, 0x0a, 0x0a, 0x03, 0x61, 0x2f, 0x62,
                                     0x15, 0x00, 0x00, 0x80, 0x3e, 0x0a, 0x08, 0x0a, 0x01, 0x63, 0x15,
                                     0x00, 0x00, 0x00, 0xc0, 0x82, 0x05, 0x19, 0xbf};
    pt_buffer record = {0};
    assert_ok(pt_tensorboard_scalars(1.5, 300, (pt_scalar[]){{"a/b", 0.25}, {"c", -2}}, 2, &record));
    assert_int_equal(record.size, sizeof wanted);
    assert_memory_equal(record.data, wanted, sizeof wanted);
    pt_buffer_free(&record);
}

static size_t count_paths(const char *pattern) {
    glob_t found = {0};
    const size_t count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

static pt_scalars *write_step(const char *writer, uint64_t step) {
    pt_scalars *scalars = NULL;
    assert_ok(pt_scalars_open("M", writer, &scalars));
    assert_ok(pt_scalars_add(scalars, step, (pt_scalar[]){{"train/loss", 0.5}, {"a \"b\"", NAN}}, 2));
    return scalars;
}

/* Returns the next line. */
static const char *check_line(const char *line, uint64_t step) {
    const size_t length = strcspn(line, "\n");
    assert_int_equal(line[length], '\n');
    char text[256];
    snprintf(text, sizeof text, "%.*s", (int)length, line);
    yajl_val object = NULL;
    pontis_error *err = pt_json_parse(text, length, &object);
    assert_int_equal(pt_json_get_u64(object, "step", UINT64_MAX, &err), step);
    assert_true(pt_json_get_double(object, "wall_time", &err) > 1e9);
    assert_true(pt_json_get_double(object, "train/loss", &err) == 0.5);
    yajl_val not_a_number = pt_json_find(object, "a \"b\"");
    assert_true(YAJL_IS_NULL(not_a_number));
    assert_ok(err);
    yajl_tree_free(object);
    return line + length + 1;
}

static void readers_see_each_step_at_once(void **state) {
    (void)state;
    pt_scalars *scalars = write_step("worker-0", 7);
    assert_string_equal(check_line(read_text(LINES), 7), "");
    glob_t found = {0};
    pt_buffer events = {0};
    assert_int_equal(glob("M/logs/worker-0/events.out.tfevents.*", 0, NULL, &found), 0);
    assert_ok(pt_file_read(found.gl_pathv[0], 4096, &events));
    assert_non_null(memmem(events.data, events.size, "brain.Event:2", 13));
    assert_non_null(memmem(events.data, events.size, "train/loss", 10));
    pt_buffer_free(&events);
    globfree(&found);
    pt_scalars_close(scalars);
}

static void a_later_writer_goes_on_after_a_torn_line(void **state) {
    (void)state;
    pt_scalars_close(write_step("worker-0", 1));
    char torn[512];
    snprintf(torn, sizeof torn, "%.400s{\"step\":", read_text(LINES));
    write_text(LINES, torn);
    pt_scalars_close(write_step("worker-0", 2));
    assert_string_equal(check_line(check_line(read_text(LINES), 1), 2), "");
    assert_int_equal(count_paths("M/logs/worker-0/events.*"), 2);
}

static void only_our_own_files_are_removed(void **state) {
    (void)state;
    assert_ok(pt_scalars_remove_all("M"));
    pt_scalars_close(write_step("worker-0", 1));
    assert_ok(pt_scalars_remove_all("M"));
    assert_int_equal(count_paths("M/*"), 0);

    pt_scalars_close(write_step("worker-0", 1));
    pt_scalars_close(write_step("evaluator", 1));
    write_text("M/logs/worker-0.log", "the user's");
    write_text("M/logs/evaluator/events.out.tfevents.1.host", "another program's");
    pt_scalars_close(write_step("kept-by-the-user", 1));
    assert_ok(pt_scalars_remove_all("M"));
    assert_int_equal(count_paths("M/logs/*"), 3);
    assert_int_equal(count_paths("M/logs/*/*"), 3);
    assert_string_equal(read_text("M/logs/evaluator/events.out.tfevents.1.host"), "another program's");
}

static void a_folder_that_cannot_be_made_is_named(void **state) {
    (void)state;
    pt_scalars *scalars = NULL;
    write_text("M", "a file");
    assert_error(pt_scalars_open("M", "worker-0", &scalars), PT_EIO, "M/logs");
    assert_null(scalars);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_what_tensorboard_writes),
        sandboxed_test(readers_see_each_step_at_once),
        sandboxed_test(a_later_writer_goes_on_after_a_torn_line),
        sandboxed_test(only_our_own_files_are_removed),
        sandboxed_test(a_folder_that_cannot_be_made_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
