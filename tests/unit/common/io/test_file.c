#include <sys/stat.h>

#include "tests/unit/sandbox.h"

static pontis_error *append_name(void *names, const char *name) {
    return pt_buffer_printf(names, "%s ", name);
}

static void assert_listing(const char *folder, const char *expected) {
    pt_buffer names = {0};
    assert_ok(pt_folder_list(folder, append_name, &names));
    assert_string_equal(names.data ? names.data : "", expected);
    pt_buffer_free(&names);
}

static void an_output_appears_whole_or_not_at_all(void **state) {
    (void)state;
    write_text("file", "old");
    for (int publish = 0; publish <= 1; publish++) {
        pt_output *output = NULL;
        assert_ok(pt_output_create("file", &output));
        assert_ok(pt_output_write(output, "ne", 2));
        assert_ok(pt_output_write(output, "w", 1));
        assert_string_equal(read_text("file"), "old");
        if (publish) assert_ok(pt_output_publish(output));
        pt_output_close(output);
        assert_string_equal(read_text("file"), publish ? "new" : "old");
        assert_listing(".", "file ");
    }
}

static void a_failed_publish_leaves_no_draft(void **state) {
    (void)state;
    assert_ok(pt_folder_make("taken"));
    assert_error(pt_file_write("taken", "x", 1), PT_EIO, "create taken: Is a directory");
    assert_error(pt_file_write("absent/file", "x", 1), PT_ENOTFOUND, "absent/file");
    assert_listing(".", "taken ");
}

static void an_open_input_outlives_its_replacement(void **state) {
    (void)state;
    write_text("file", "0123456789");
    pt_input *input = NULL;
    assert_ok(pt_input_open("file", &input));
    write_text("file", "other");
    char part[4] = "";
    const void *mapped = NULL;
    assert_int_equal(pt_input_size(input), 10);
    assert_ok(pt_input_read(input, 7, part, 3));
    assert_string_equal(part, "789");
    assert_error(pt_input_read(input, 8, part, 3), PT_EDATA, "file is truncated");
    assert_ok(pt_input_map(input, &mapped));
    assert_memory_equal(mapped, "0123456789", 10);
    pt_input_close(input);
}

static void what_cannot_be_read_is_named(void **state) {
    (void)state;
    pt_buffer contents = {0};
    write_text("file", "12345");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_error(pt_file_read("file", 4, &contents), PT_ELIMIT, "file is larger than 4 bytes");
    assert_error(pt_file_read("absent", 4, &contents), PT_ENOTFOUND, "open absent");
    assert_error(pt_file_read(".", 4, &contents), PT_EIO, "it is a folder");
    assert_error(pt_file_read("pipe", 4, &contents), PT_EIO, "not a file");
    assert_error(pt_file_read("", 4, &contents), PT_EINVAL, "empty");
    assert_error(pt_file_read("nothing://file", 4, &contents), PT_EINVAL, "URL");
    pt_buffer_free(&contents);
}

static void folders_are_made_listed_and_removed(void **state) {
    (void)state;
    assert_ok(pt_folder_make("a//b c/"));
    assert_ok(pt_folder_make("a/b c"));
    write_text("a/Z", "");
    assert_listing("a", "Z b c ");
    assert_error(pt_folder_make("a/Z"), PT_EIO, "not a folder");
    assert_error(pt_path_remove("a"), PT_EIO, "remove a");
    pontis_error *err = NULL;
    assert_int_equal(pt_path_inspect("a/Z", &err), PT_PATH_FILE);
    assert_ok(pt_path_remove("a/Z"));
    assert_ok(pt_path_remove("a/Z"));
    assert_int_equal(pt_path_inspect("a/Z", &err), PT_PATH_ABSENT);
    assert_ok(err);
}

static void a_path_that_is_too_long_reaches_no_other_file(void **state) {
    (void)state;
    char folder[PATH_MAX - 2] = ".";
    memset(folder + 1, '/', sizeof folder - 2);
    write_text("ab", "kept");
    pt_buffer contents = {0};
    assert_ok(pt_file_read(pt_path_join(folder, "ab").text, 4, &contents)); /* the longest that there is */
    const pt_path path = pt_path_join(folder, "abcdef");
    assert_error(pt_file_read(path.text, 4, &contents), PT_EIO, "File name too long");
    assert_error(pt_file_write(path.text, "x", 1), PT_EIO, "File name too long");
    assert_error(pt_folder_make(path.text), PT_EIO, "File name too long");
    assert_error(pt_path_remove(pt_path_join(path.text, "g").text), PT_EIO, "File name too long");
    assert_error(pt_path_remove(pt_path_join("nothing://bucket", path.text + 1).text), PT_EIO,
                 "File name too long");
    assert_listing(".", "ab ");
    assert_string_equal(read_text("ab"), "kept");
    pt_buffer_free(&contents);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(an_output_appears_whole_or_not_at_all),
        sandboxed_test(a_failed_publish_leaves_no_draft),
        sandboxed_test(an_open_input_outlives_its_replacement),
        sandboxed_test(what_cannot_be_read_is_named),
        sandboxed_test(folders_are_made_listed_and_removed),
        sandboxed_test(a_path_that_is_too_long_reaches_no_other_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
