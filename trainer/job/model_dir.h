/* The folder that a run leaves: its best model so far and, once it has succeeded, its result. */
#pragma once

#include "common/io/file.h"
#include "trainer/job/lease.h"

typedef struct {
    const char *folder;
    pt_path model_path, result_path, run_path;
    uint64_t incarnation, predecessor; /* of a job's chief, and of the one that it replaces */
    pt_claim *claim;
    pt_lease *lease;
} pt_model_dir;

/* Touches no file. `folder` is kept. */
void pt_model_dir_init(pt_model_dir *dir, const char *folder);
/* Refuses a folder that holds a model or a result. */
pontis_error *pt_model_dir_require_unused(const pt_model_dir *dir);
/* Keeps other runs out of the folder, if it is there, and earlier ones from changing it. With `make` it is
 * made if it is not, and tried, so that no epoch is spent on a model that cannot be saved. */
pontis_error *pt_model_dir_claim(pt_model_dir *dir, bool make);
void pt_model_dir_free(pt_model_dir *dir);
