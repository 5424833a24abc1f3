/* What one process counts as it trains, and how it tells of that: in log lines, and as scalars (scalars.h).
 * The counts run on through restarts of the job, and no checkpoint has them. */
#pragma once

#include "trainer/checkpoint/index.h"
#include "trainer/tasks/task.h"

typedef struct pt_train_log pt_train_log;

/* Some training, and the seconds that it took. */
typedef struct {
    uint64_t steps, batches;
    pt_tally tally;
    double seconds;                        /* of whole steps, */
    double waiting, arithmetic, push_pull; /* and their parts */
    double sampling, fetching;             /* on the loader's threads */
} pt_effort;

/* Borrows the first two, and touches no file yet. With an empty `writer` it never writes scalars. */
pontis_error *pt_train_log_new(const pt_objective *objective, const char *model_dir, pt_short_text writer,
                               pt_train_log **out);
void pt_train_log_free(pt_train_log *log);
/* For a new run: the scalars that are in model_dir are removed when this run's files are opened. */
void pt_train_log_replace_files(pt_train_log *log);
/* Opens them now, and not only when the first scalars are written. */
pontis_error *pt_train_log_open_files(pt_train_log *log);

/* Before a run's steps: drops what a run that was cut short has left unwritten. */
void pt_train_log_begin_run(pt_train_log *log);
void pt_train_log_begin_epoch(pt_train_log *log);
void pt_train_log_add(pt_train_log *log, const pt_effort *effort);

const pt_effort *pt_train_log_total(const pt_train_log *log);
/* Of the batches that this process had in its latest epoch. */
const pt_tally *pt_train_log_epoch_tally(const pt_train_log *log);
uint64_t pt_train_log_unwritten_steps(const pt_train_log *log);

/* Writes the means of the unwritten steps as the scalars of `step`. */
pontis_error *pt_train_log_write_steps(pt_train_log *log, uint64_t step);
pontis_error *pt_train_log_write_validation(pt_train_log *log, uint64_t step, pt_validation valid);
/* An epoch's line. It is a debug line but for each tenth of the epochs, and the last. */
void pt_train_log_print_epoch(pt_train_log *log, uint64_t epoch, uint64_t epochs, bool is_last,
                              pt_validation valid);
/* Where the time has gone so far. */
void pt_train_log_print_time(const pt_train_log *log);
