/* Stands in for libFuzzer: gives a target each file of a folder. */
#include <stdlib.h>
#include <string.h>

#include "common/io/file.h"
#include "tests/fuzz/import.h"

#define MAX_SEED ((size_t)1 << 20)

typedef struct {
    const char *folder;
    size_t count;
} corpus;

static pontis_error *replay(void *context, const char *name) {
    corpus *seeds = context;
    const pt_path path = pt_path_join(seeds->folder, name);
    pt_buffer seed = {0};
    pontis_error *err = pt_file_read(path.text, MAX_SEED, &seed);
    /* A copy of the exact size lets ASan see a read past its end. */
    uint8_t *exact = err ? NULL : malloc(PT_MAX(seed.size, 1));
    if (!err && !exact) err = pt_out_of_memory();
    if (!err) {
        fprintf(stderr, "%s\n", path.text);
        LLVMFuzzerTestOneInput(memcpy(exact, seed.data, seed.size), seed.size);
        seeds->count++;
    }
    free(exact);
    pt_buffer_free(&seed);
    return err;
}

int main(int argc, char **argv) {
    corpus seeds = {.folder = argc == 2 ? argv[1] : NULL};
    pontis_error *err = seeds.folder ? pt_folder_list(seeds.folder, replay, &seeds)
                                     : PT_ERROR(PT_EINVAL, "give one folder of inputs");
    if (!err && !seeds.count) err = PT_ERROR(PT_EDATA, "%s is empty", seeds.folder);
    if (!err) return 0;
    fprintf(stderr, "%s\n", err->message);
    pt_error_free(err);
    return 1;
}
