#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "graph_engine/updates/log_segment.h"
#include "graph_engine/updates/update_log.h"
#include "tests/unit/sandbox.h"

#define LINEAGE 0xabc
#define HEAD 144
#define FRAME (sizeof(pt_log_frame) + 2) /* of a record like "r1" */

static pt_update_log_settings settings_of(const char *folder, uint64_t build_version) {
    return (pt_update_log_settings){folder, NULL, LINEAGE, build_version};
}

static pt_update_log *open_log(const char *folder, uint64_t build_version) {
    pt_update_log *log = NULL;
    const pt_update_log_settings settings = settings_of(folder, build_version);
    assert_ok(pt_update_log_open(&settings, &log));
    return log;
}

static pt_short_text text_of(uint64_t version) {
    pt_short_text text;
    snprintf(text.text, sizeof text.text, "r%" PRIu64, version);
    return text;
}

static pontis_error *append(const char *folder, uint64_t build_version, const char *text, uint64_t *version) {
    pt_update_log *log = open_log(folder, build_version);
    pontis_error *err = pt_update_log_append(log, pt_string_view_of(text), 0.05, version);
    pt_update_log_close(log);
    return err;
}

static void write_versions(const char *folder, uint64_t first, uint64_t last) {
    for (uint64_t version = 0; first <= last; first++) {
        assert_ok(append(folder, 0, text_of(first).text, &version));
        assert_int_equal(version, first);
    }
}

/* The log has these versions next, and then ends. */
static void expect(pt_update_log *log, uint64_t first, uint64_t last) {
    uint64_t end = 0;
    pt_update_record record;
    assert_ok(pt_update_log_end(log, 1, &end));
    assert_int_equal(end, last);
    for (; first <= last + 1; first++) {
        assert_ok(pt_update_log_read(log, 0, &record));
        assert_int_equal(record.version, first <= last ? first : 0);
        if (record.version) assert_string_equal(record.text.text, text_of(first).text);
    }
}

static void expect_anew(const char *folder, uint64_t build_version, uint64_t last) {
    pt_update_log *log = open_log(folder, build_version);
    expect(log, build_version + 1, last);
    pt_update_log_close(log);
}

static pontis_error *read_all(const char *folder, uint64_t build_version) {
    pt_update_log *log = open_log(folder, build_version);
    pt_update_record record = {.version = 1};
    pontis_error *err = pt_update_log_end(log, 1, &(uint64_t){0});
    while (!err && record.version) err = pt_update_log_read(log, 0, &record);
    pt_update_log_close(log);
    return err;
}

static pt_path file_of(const char *folder, uint64_t first) {
    return pt_log_segment_path(folder, LINEAGE, first, "");
}

static bool has_file(const char *folder, uint64_t first) {
    return !access(file_of(folder, first).text, F_OK);
}

static void load(uint64_t first, pt_buffer *out) {
    assert_ok(pt_file_read(file_of("log", first).text, 1 << 20, out));
}

/* In place, so that open readers see it. */
static void store(uint64_t first, const void *data, size_t bytes) {
    const int fd = open(file_of("log", first).text, O_WRONLY);
    assert_int_equal(write(fd, data, bytes), bytes);
    assert_int_equal(ftruncate(fd, (off_t)bytes), 0);
    close(fd);
}

static void share(const char *from, const char *to, uint64_t version) {
    bool is_moved = true;
    const pt_update_log_settings settings = settings_of(from, 0);
    assert_ok(pt_update_log_share(&settings, to, version, 1, &is_moved));
    assert_false(is_moved);
}

static void remove_tree(const char *folder) {
    assert_int_equal(nftw(folder, remove_from_sandbox, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static void only_a_writer_creates_anything(void **state) {
    (void)state;
    uint64_t version = 0;
    pt_update_log *log = open_log("log", 0);
    expect(log, 1, 0);
    assert_int_equal(access("log", F_OK), -1);
    write_versions("log", 1, 3);
    expect(log, 1, 3);
    pt_update_log_close(log);

    assert_error(append("absent/log", 0, "r1", &version), PT_ENOTFOUND, "writing needs its own permission");
    assert_error(read_all("absent/log", 0), PT_EDATA, "absent is not there");
    assert_int_equal(access("absent", F_OK), -1);
    expect_anew("s3://bucket/G/updates", 0, 0);
    assert_error(append("s3://bucket/G/updates", 0, "r1", &version), PT_EUNSUPPORTED, "--update_log");

    assert_ok(pt_update_log_open(&(pt_update_log_settings){"log", NULL, LINEAGE + 1, 0}, &log));
    expect(log, 1, 0);
    pt_update_log_close(log);
}

static void writing_needs_its_own_permission(void **state) {
    const bool is_root = !geteuid();
    assert_int_equal(chmod(*state, 0755), 0);
    write_versions("log", 1, 1);
    assert_int_equal(chmod(file_of("log", 1).text, 0444) | chmod("log", 0755) | mkdir("G", 0555), 0);
    assert_true(!is_root || !seteuid(65534));
    pontis_error *old = append("log", 0, "r2", &(uint64_t){0}),
                 *new = append("G/updates", 0, "r1", &(uint64_t){0}), *reading = read_all("log", 0);
    assert_true(!is_root || !seteuid(0));
    assert_error(old, PT_EIO, "writing needs its own permission");
    assert_error(new, PT_EIO, "writing needs its own permission");
    assert_ok(reading);
}

/* A crash leaves the mark of version 2. Only a disk that lies leaves that of version 3. */
static void a_torn_record_is_ignored_and_cut_off(void **state) {
    (void)state;
    pt_buffer before = {0}, after = {0};
    write_versions("log", 1, 2);
    load(1, &before);
    write_versions("log", 3, 3);
    load(1, &after);
    for (int is_marked = 1; is_marked >= 0; is_marked--) {
        if (!is_marked) memcpy(after.data, before.data, HEAD);
        for (size_t size = before.size; size < after.size; size++) {
            store(1, after.data, size);
            pt_update_log *log = open_log("log", 0);
            expect(log, 1, 2);
            if (size % 8 == 1) { /* few, since each takes two syncs */
                write_versions("log", 3, 3);
                expect(log, 3, 3);
            }
            pt_update_log_close(log);
        }
    }
    for (size_t at = before.size; at < after.size; at++) { /* the size reached the disk, and not all data */
        ((char *)after.data)[at] ^= 1;
        store(1, after.data, after.size);
        expect_anew("log", 0, 2);
        ((char *)after.data)[at] ^= 1;
    }
    write_versions("log", 3, 3);
    expect_anew("log", 0, 3);
    pt_buffer_free(&before);
    pt_buffer_free(&after);
}

static void an_unmarked_record_counts_once_its_writer_has_gone(void **state) {
    (void)state;
    pt_buffer before = {0};
    write_versions("log", 1, 1);
    load(1, &before);
    pt_log_segment writer;
    assert_ok(pt_log_segment_open(file_of("log", 1).text, LINEAGE, 1, true, &writer));
    assert_ok(pt_log_segment_lock(&writer, pt_now()));
    assert_ok(pt_log_segment_append(&writer, PT_FRAME_RECORD, pt_string_view_of("r2")));
    assert_int_equal(pwrite(writer.fd, before.data, HEAD, 0), HEAD);

    pt_update_log *log = open_log("log", 0);
    expect(log, 1, 1);
    assert_error(append("log", 0, "r3", &(uint64_t){0}), PT_ETIMEOUT, "another writer has kept");
    pt_log_segment_close(&writer);
    expect(log, 2, 2);
    write_versions("log", 3, 3);
    expect(log, 3, 3);
    pt_update_log_close(log);
    pt_buffer_free(&before);
}

static void a_failed_append_leaves_nothing(void **state) {
    (void)state;
    struct rlimit usual;
    write_versions("log", 1, 1);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){HEAD + 2 * FRAME - 1, usual.rlim_max});
    pontis_error *err = append("log", 0, "xx", &(uint64_t){0});
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_error(err, PT_EIO, "File too large");
    write_versions("log", 2, 2);
    expect_anew("log", 0, 2);
}

static void damage_is_named(void **state) {
    (void)state;
    pt_buffer file = {0};
    write_versions("log", 1, 3);
    load(1, &file);
    for (size_t at = 0; at < file.size;
         at += at >= 16 && at < 80 ? 64 : 1) { /* a bad mark is read for a while */
        char words[100];
        snprintf(words, sizeof words, "01.log is damaged at version %zu",
                 at < HEAD ? 1 : (at - HEAD) / FRAME + 1);
        ((char *)file.data)[at] ^= 4;
        store(1, file.data, file.size);
        assert_error(read_all("log", 0), PT_EDATA, words);
        if (at >= HEAD && at < HEAD + 2 * FRAME)
            expect_anew("log", 2, 3); /* it reads none that it includes */
        ((char *)file.data)[at] ^= 4;
    }
    for (size_t size = 0; size < HEAD + 2 * FRAME; size++) {
        store(1, file.data, size);
        assert_error(read_all("log", 0), PT_EDATA, "01.log is cut short");
        assert_error(append("log", 0, "r1", &(uint64_t){0}), PT_EDATA, "01.log is cut short");
    }
    store(1, file.data, file.size);
    pt_update_log *log = open_log("log", 0);
    expect(log, 1, 3);
    store(1, file.data, file.size - 1);
    assert_error(pt_update_log_end(log, 1, &(uint64_t){0}), PT_EDATA, "has lost version 3");
    assert_ok(append("log", 0, "xx", &(uint64_t){0}));
    write_versions("log", 4, 4);
    assert_error(pt_update_log_read(log, 0, &(pt_update_record){0}), PT_EDATA, "rewritten at version 3");
    pt_update_log_close(log);
    pt_buffer_free(&file);
}

static void a_gap_is_named(void **state) {
    (void)state;
    assert_error(read_all("log", 5), PT_EDATA, "gap at version 6");
    assert_error(append("log", 5, "r6", &(uint64_t){0}), PT_EDATA, "gap at version 6");
    for (uint64_t first = 1; first < 6; first += 2) {
        share("log", "log", first - 1);
        write_versions("log", first, first + 1);
    }
    for (uint64_t build_version = 0; build_version <= 6; build_version++)
        expect_anew("log", build_version, 6);
    assert_error(read_all("log", 7), PT_EDATA, "ends at version 6");
    assert_error(append("log", 7, "r8", &(uint64_t){0}), PT_EDATA, "ends at version 6");
    for (uint64_t first = 1; first < 6; first += 2) {
        assert_int_equal(rename(file_of("log", first).text, "aside"), 0);
        assert_error(read_all("log", 0), PT_EDATA, file_of("log", first).text);
        if (first == 5) assert_error(append("log", 0, "r5", &(uint64_t){0}), PT_EDATA, "gap at version 5");
        assert_int_equal(rename("aside", file_of("log", first).text), 0);
    }
}

enum { PROCESSES = 3, THREADS = 2, EACH = 15 };

/* Each record is the version that its writer got for the one before, so that the reader can check those. */
static void *write_many(void *log) {
    uint64_t version = 0;
    pontis_error *err = NULL;
    for (int i = 0; !err && i < EACH; i++) {
        const uint64_t before = version;
        err = pt_update_log_append(log, (pt_string_view){(const char *)&before, sizeof before}, 60, &version);
    }
    return err;
}

static void writers_take_turns_while_segments_roll(void **state) {
    (void)state;
    for (int p = 0; p < PROCESSES; p++) {
        if (fork()) continue;
        pt_update_log *log = open_log("log", 0);
        pthread_t threads[THREADS];
        void *failure = NULL;
        for (int t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, write_many, log);
        for (int t = 0; t < THREADS && !failure; t++) pthread_join(threads[t], &failure);
        _exit(failure != NULL);
    }
    bool is_named[PROCESSES * THREADS * EACH + 1] = {0};
    size_t starts = 0;
    pt_update_log *log = open_log("log", 0);
    const pt_update_log_settings settings = settings_of("log", 0);
    for (uint64_t version = 1, before = 0; version < PT_COUNT(is_named); version++) {
        pt_update_record record;
        assert_ok(pt_update_log_read(log, 60, &record));
        assert_int_equal(record.version, version);
        memcpy(&before, record.text.text, sizeof before);
        assert_true(before < version && !is_named[before]);
        is_named[before] = before > 0;
        starts += !before;
        if (version % 10 == 0) assert_ok(pt_update_log_share(&settings, "log", version, 60, &(bool){false}));
    }
    assert_int_equal(starts, PROCESSES * THREADS);
    for (int p = 0, status = 0; p < PROCESSES; p++) assert_true(wait(&status) > 0 && !status);
    pt_update_log_close(log);
}

static void builds_share_one_log(void **state) {
    (void)state;
    assert_int_equal(mkdir("G", 0777), 0);
    write_versions("G/updates", 1, 3);
    pt_update_log *old = open_log("G/updates", 0);
    share("G/updates", "G2/updates", 2);
    write_versions("G/updates", 4, 4);
    write_versions("G2/updates", 5, 5);
    expect(old, 1, 5);
    expect_anew("G2/updates", 2, 5);

    share("G2/updates", "G3/updates", 5); /* G is still there, so all three have one last segment */
    write_versions("G3/updates", 6, 6);
    assert_false(has_file("G3/updates", 1));
    expect_anew("G3/updates", 5, 6);
    remove_tree("G");
    remove_tree("G3");
    write_versions("G2/updates", 7, 7);
    expect(old, 6, 7);
    assert_error(pt_update_log_append(old, pt_string_view_of("r8"), 1, &(uint64_t){0}), PT_ENOTFOUND,
                 "G/updates");

    share("G2/updates", "G4/updates", 7);
    assert_error(pt_update_log_end(old, 1, &(uint64_t){0}), PT_EDATA, "gap at version 8");
    assert_false(has_file("G4/updates", 4));
    write_versions("G4/updates", 8, 8);
    share("G4/updates", "G2/updates",
          8); /* over an older build, whose name for the segment no longer counts */
    assert_true(has_file("G2/updates", 9) && !has_file("G2/updates", 8));
    assert_int_equal(rename("G2", "moved"), 0);
    write_versions("moved/updates", 9, 9);
    expect_anew("G4/updates", 7, 9);
    pt_update_log_close(old);
}

static void a_log_that_is_still_empty_is_shared_too(void **state) {
    (void)state;
    share("log", "log", 0);
    assert_int_equal(access("log", F_OK), -1);
    share("log", "other", 0);
    write_versions("log", 1, 1);
    expect_anew("other", 0, 1);
}

static void compaction_in_place_frees_records(void **state) {
    (void)state;
    write_versions("log", 1, 3);
    pt_update_log *log = open_log("log", 0);
    expect(log, 1, 3);
    share("log", "./log", 2);
    assert_ok(pt_update_log_trim("log", LINEAGE, 2));
    expect_anew("log", 2, 3);
    assert_ok(pt_update_log_trim("log", LINEAGE, 3));
    assert_false(has_file("log", 1));
    write_versions("log", 4, 4);
    expect(log, 4, 4);
    expect_anew("log", 3, 4);
    pt_update_log_close(log);
}

static void a_segment_whose_maker_died_gets_its_name(void **state) {
    (void)state;
    write_versions("log", 1, 1);
    share("log", "log", 1);
    assert_int_equal(
        rename(file_of("log", 2).text, pt_log_segment_path("log", LINEAGE, 2, PT_DRAFT_SUFFIX).text), 0);
    pt_update_log *log = open_log("log", 0);
    expect(log, 1, 1);
    write_versions("log", 2, 2);
    expect(log, 2, 2);
    pt_update_log_close(log);
}

static void another_file_system_takes_the_log_over(void **state) {
    (void)state;
    char far[] = "/dev/shm/pontis-unit-XXXXXX";
    struct stat here, there;
    if (stat(".", &here) || stat("/dev/shm", &there) || here.st_dev == there.st_dev || !mkdtemp(far)) skip();
    write_versions("log", 1, 3);
    bool is_moved = false;
    const pt_update_log_settings settings = settings_of("log", 0);
    assert_ok(pt_update_log_share(&settings, far, 2, 1, &is_moved));
    assert_true(is_moved);
    write_versions(far, 4, 4);
    expect_anew(far, 2, 4);
    remove_tree(far);
    assert_error(append("log", 0, "r4", &(uint64_t){0}), PT_EMISMATCH, far);
    assert_error(read_all("log", 0), PT_EMISMATCH, far);

    assert_int_equal(stat(file_of("log", 1).text, &here), 0); /* the manual's way back */
    assert_int_equal(truncate(file_of("log", 1).text, here.st_size - 1), 0);
    write_versions("log", 4, 4);
    expect_anew("log", 0, 4);
}

static void a_removed_log_leaves_nobody_stale(void **state) {
    (void)state;
    assert_int_equal(mkdir("G", 0777), 0);
    pt_update_log *idle = open_log("G/updates", 0), *watching = open_log("G/updates", 0);
    expect(watching, 1, 0);
    remove_tree("G");
    expect(watching, 1, 0);
    assert_error(pt_update_log_end(idle, 1, &(uint64_t){0}), PT_EDATA, "has been removed or moved");
    pt_update_log_close(idle);
    pt_update_log_close(watching);

    for (int is_orderly = 0; is_orderly < 2; is_orderly++) {
        write_versions("log", 1, 2);
        pt_update_log *log = open_log("log", 0);
        expect(log, 1, 2);
        if (is_orderly) {
            assert_ok(pt_update_log_remove("log", LINEAGE + 1));
            expect_anew("log", 0, 2);
            assert_ok(pt_update_log_remove("log", 0));
            expect(log, 3, 2);
        } else {
            remove_tree("log");
            assert_error(pt_update_log_end(log, 1, &(uint64_t){0}), PT_EDATA, "removed after version 2");
        }
        assert_error(pt_update_log_append(log, pt_string_view_of("r3"), 1, &(uint64_t){0}), PT_EDATA,
                     "missing");
        assert_int_equal(access("log", F_OK), -1);
        pt_update_log_close(log);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(only_a_writer_creates_anything),
        sandboxed_test(writing_needs_its_own_permission),
        sandboxed_test(a_torn_record_is_ignored_and_cut_off),
        sandboxed_test(an_unmarked_record_counts_once_its_writer_has_gone),
        sandboxed_test(a_failed_append_leaves_nothing),
        sandboxed_test(damage_is_named),
        sandboxed_test(a_gap_is_named),
        sandboxed_test(writers_take_turns_while_segments_roll),
        sandboxed_test(builds_share_one_log),
        sandboxed_test(a_log_that_is_still_empty_is_shared_too),
        sandboxed_test(compaction_in_place_frees_records),
        sandboxed_test(a_segment_whose_maker_died_gets_its_name),
        sandboxed_test(another_file_system_takes_the_log_over),
        sandboxed_test(a_removed_log_leaves_nobody_stale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
