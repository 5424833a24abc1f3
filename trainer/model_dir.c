#include "trainer/model_dir.h"

#include <stdlib.h>

#include "common/file.h"
#include "trainer/model_file.h"

pontis_error *pt_model_dir_init(pt_model_dir *dir, const char *folder, bool overwrite) {
    *dir = (pt_model_dir){folder, pt_path_join(folder, "model.bin"), pt_path_join(folder, "result.json"),
                          overwrite, NULL};
    return dir->model_path && dir->result_path ? NULL : pt_out_of_memory();
}

pontis_error *pt_model_dir_require_unused(const pt_model_dir *dir) {
    const char *const paths[] = {dir->model_path, dir->result_path};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && !dir->overwrite && i < PT_COUNT(paths); i++) {
        pt_path_kind kind = PT_PATH_ABSENT;
        err = pt_path_inspect(paths[i], &kind);
        if (!err && kind != PT_PATH_ABSENT)
            err = PT_ERROR(PT_EINVAL,
                           "%s is from an earlier run: choose another --model_dir, or add --overwrite",
                           paths[i]);
    }
    return err;
}

pontis_error *pt_model_dir_prepare(pt_model_dir *dir) {
    pt_output *trial = NULL;
    pontis_error *err = pt_folder_make(dir->folder);
    if (!err) err = pt_folder_claim(dir->folder, &dir->claim);
    if (!err) err = pt_model_dir_require_unused(dir); /* one may have ended while the graph loaded */
    if (!err) err = pt_output_create(dir->model_path, &trial);
    pt_output_close(trial);
    return err;
}

pontis_error *pt_model_dir_save(const pt_model_dir *dir, const pt_trainer *trainer, uint64_t epoch) {
    pontis_error *err = pt_path_remove(dir->result_path);
    return err ? err : pt_model_file_write(dir->model_path, trainer, epoch);
}

void pt_model_dir_free(pt_model_dir *dir) {
    pt_claim_release(dir->claim);
    free(dir->model_path);
    free(dir->result_path);
}
