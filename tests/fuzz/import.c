#include "tests/fuzz/import.h"

#include <ctype.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/io/file.h"
#include "graph_engine/build/names.h"
#include "graph_engine/format/verify.h"
#include "tools/partition/importers/import.h"

static char folder[64];
static pt_names paths;

void pt_fuzz_must(pontis_error *err) {
    if (!err) return;
    fprintf(stderr, "%s\n", err->message);
    abort();
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

void pt_fuzz_remove(const char *name) {
    nftw(pt_fuzz_path(name), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void clean_up(void) {
    pt_fuzz_remove("");
    pt_names_free(&paths);
}

const char *pt_fuzz_path(const char *name) {
    if (!*folder) {
        snprintf(folder, sizeof folder, "%s/pontis-fuzz-XXXXXX",
                 access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm");
        if (!mkdtemp(folder) || atexit(clean_up)) abort();
    }
    uint32_t number = 0;
    pt_fuzz_must(pt_names_add(&paths, pt_string_view_of(pt_path_join(folder, name).text), &number));
    return pt_names_at(&paths, number).text;
}

const char *pt_fuzz_file(const char *name, const void *data, size_t size) {
    const char *path = pt_fuzz_path(name);
    char *parent = strndup(path, (size_t)(strrchr(path, '/') - path));
    pt_fuzz_must(parent ? pt_folder_make(parent) : pt_out_of_memory());
    free(parent);
    pt_fuzz_must(pt_file_write(path, data, size));
    return path;
}

pt_partition_settings pt_fuzz_settings(void) {
    return (pt_partition_settings){.build = {.output = pt_fuzz_path("G"),
                                             .num_partitions = 2,
                                             .threads = 1,
                                             .memory_limit = (size_t)16 << 20,
                                             .overwrite = true}};
}

void pt_fuzz_import(pt_partition_settings *settings) {
    fflush(stdout);
    const int shown = dup(STDOUT_FILENO), hidden = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (shown < 0 || hidden < 0 || dup2(hidden, STDOUT_FILENO) < 0) abort();
    pontis_error *err = pt_partition_graph(settings);
    fflush(stdout);
    dup2(shown, STDOUT_FILENO);
    close(shown);
    close(hidden);
    pt_manifest *manifest = NULL;
    if (!err) pt_fuzz_must(pt_graph_verify(settings->build.output, NULL, &manifest));
    pt_manifest_free(manifest);
    pt_error_free(err);
}

bool pt_fuzz_has_slow_count(const uint8_t *data, size_t size) {
    static const uint64_t quick = 3000, refused = (uint64_t)1 << 25;
    uint64_t number = 0;
    for (size_t i = 0; i <= size; i++) {
        const bool digit = i < size && isdigit(data[i]);
        if (!digit && number > quick && number < refused) return true;
        number = digit ? PT_MIN(10 * number + (data[i] - '0'), refused) : 0;
    }
    return false;
}
