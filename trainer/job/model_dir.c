#include "trainer/job/model_dir.h"

#include <unistd.h>

#include "common/base/clock.h"
#include "sampler/random.h"
#include "trainer/checkpoint/model_file.h"
#include "trainer/job/run.h"

void pt_model_dir_init(pt_model_dir *dir, const char *folder) {
    *dir = (pt_model_dir){.folder = folder,
                          .model_path = pt_path_join(folder, PT_MODEL_FILE),
                          .result_path = pt_path_join(folder, "result.json"),
                          .run_path = pt_path_join(folder, PT_RUN_FILE)};
}

pontis_error *pt_model_dir_require_unused(const pt_model_dir *dir) {
    const char *const paths[] = {dir->model_path.text, dir->result_path.text};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < PT_COUNT(paths); i++)
        if (pt_path_inspect(paths[i], &err) != PT_PATH_ABSENT)
            err = PT_ERROR(PT_EINVAL,
                           "%s is from an earlier run: choose another --model_dir, or add --overwrite",
                           paths[i]);
    return err;
}

pontis_error *pt_model_dir_claim(pt_model_dir *dir, bool make) {
    pontis_error *err = make ? pt_folder_make(dir->folder) : NULL;
    if (pt_path_inspect(dir->folder, &err) == PT_PATH_FOLDER && !dir->claim) {
        /* Chiefs share the lock, since one that is frozen must not keep its replacement out. */
        err = pt_folder_claim(dir->folder, dir->incarnation, &dir->claim);
        const uint64_t holder = dir->incarnation
                                    ? dir->incarnation
                                    : pt_subkey((uint64_t)pt_wall_micros(), (uint64_t)getpid()) | 1;
        if (!err) err = pt_lease_take(dir->folder, "lease.json", holder, dir->predecessor, true, &dir->lease);
        if (!err && make)
            err = pt_model_dir_require_unused(dir); /* a whole run may have come and gone meanwhile */
    }
    pt_output *trial = NULL;
    if (!err && make) err = pt_output_create(dir->model_path.text, &trial);
    pt_output_close(trial);
    return err;
}

void pt_model_dir_free(pt_model_dir *dir) {
    pt_lease_release(dir->lease);
    pt_claim_release(dir->claim);
}
