/* A temporary folder that goes away however this process ends. */
#pragma once

#include <sys/types.h>

#include "common/io/file.h"

typedef struct {
    pt_path path;
    bool is_made;
    pid_t janitor;
    int lifeline;
} pt_work_dir;

/* Under $TMPDIR or /tmp. Call it before starting the children that use the folder. */
pontis_error *pt_work_dir_make(pt_work_dir *out);
/* Accepts one that is zeroed, or that could not be made. */
pontis_error *pt_work_dir_remove(pt_work_dir *work_dir);
