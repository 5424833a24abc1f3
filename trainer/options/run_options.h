/* The options of a run as a whole: where it keeps its state, how long it goes, and how workers combine. */
#pragma once

#include "common/cli/options.h"

#define PT_MAX_ACCUMULATED 4096

typedef enum { PT_MODE_TRAIN, PT_MODE_EVALUATE, PT_MODE_EXPORT } pt_mode;

typedef enum { PT_FORMAT_NPY, PT_FORMAT_TSV, PT_FORMAT_WORD2VEC, PT_FORMAT_PARQUET } pt_export_format;

typedef struct {
    pt_options options;
    const char *model_dir;
    pt_mode mode;
    bool overwrite, sync, collective, follow_updates;
    uint64_t accumulate_steps, max_steps, patience;
    const char *warm_start;
    const char *output, *export_types, *id_file;
    pt_export_format format;
    uint64_t checkpoint_steps, keep_checkpoints, log_steps;
    double checkpoint_secs;
} pt_run_options;

/* Only sets up the table: its defaults and texts are left to pt_program_main(). */
void pt_run_options_init(pt_run_options *run_options);
