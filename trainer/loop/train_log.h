/* What one process counts as it trains, and how it tells of that: in log lines, and as scalars (scalars.h).
 * The counts run on through restarts of the job, and no checkpoint has them. */
#pragma once

#include "trainer/checkpoint/index.h"
#include "trainer/loop/scalars.h"
#include "trainer/tasks/task.h"

/* Some training, and the seconds that it took. */
typedef struct {
    uint64_t steps, batches;
    pt_tally tally;
    double seconds;                        /* of whole steps, */
    double waiting, arithmetic, push_pull; /* and their parts */
    double sampling, fetching;             /* on the loader's threads */
} pt_time_spent;

/* Set the first three, and leave the rest zero. Close `scalars` at the end. */
typedef struct {
    const pt_objective *objective;
    const char *model_dir;
    pt_short_text writer; /* if it is empty, no scalars are written */
    pt_scalars *scalars;  /* NULL until they are needed */
    bool replaces_files;  /* in a new run: opening the files removes those that are in model_dir */
    pt_time_spent total, unwritten;
    pt_tally epoch;         /* of the batches that this process had in its latest epoch */
    uint64_t printed_tenth; /* of the epochs */
} pt_train_log;

/* Opens them now, and not only when the first scalars are written. */
pontis_error *pt_train_log_open_files(pt_train_log *log);
void pt_train_log_add(pt_train_log *log, const pt_time_spent *effort);
/* Writes the means of the unwritten steps as the scalars of `step`. */
pontis_error *pt_train_log_write_steps(pt_train_log *log, uint64_t step);
pontis_error *pt_train_log_write_validation(pt_train_log *log, uint64_t step, pt_validation valid);
/* An epoch's line. It is a debug line but for each tenth of the epochs, and the last. */
void pt_train_log_print_epoch(pt_train_log *log, uint64_t epoch, uint64_t epochs, bool is_last,
                              pt_validation valid);
/* Where the time has gone so far. */
void pt_train_log_print_time(const pt_train_log *log);
