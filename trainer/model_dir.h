/* The folder that a run leaves: its best model so far and, once it has succeeded, its result. */
#pragma once

#include "common/file.h"
#include "trainer/trainer.h"

typedef struct {
    const char *folder;
    char *model_path, *result_path;
    bool overwrite;
    pt_claim *claim;
} pt_model_dir;

/* Touches no file. `folder` is kept. `dir` is to be freed even after a failure. */
pontis_error *pt_model_dir_init(pt_model_dir *dir, const char *folder, bool overwrite);
/* Refuses a folder that holds an earlier run, unless that is to be overwritten. */
pontis_error *pt_model_dir_require_unused(const pt_model_dir *dir);
/* Makes the folder, claims it and tries it, so that no epoch is spent on a model that cannot be saved. */
pontis_error *pt_model_dir_prepare(pt_model_dir *dir);
/* An earlier run's result goes first: it must never stand beside another model. */
pontis_error *pt_model_dir_save(const pt_model_dir *dir, const pt_trainer *trainer, uint64_t epoch);
void pt_model_dir_free(pt_model_dir *dir);
