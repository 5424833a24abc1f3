/* --mode export: which nodes are written, and the order of steps that leaves an export whole or absent,
 * however many workers share it. */
#pragma once

#include "trainer/job/role.h"
#include "trainer/options/run_options.h"
#include "trainer/tasks/context.h"

typedef struct pt_export pt_export;

/* Checks the options and meets the other workers. Call it before the graph is loaded, so that any failure
 * reaches them all, and call pt_export_end() even after a failure. The arguments are borrowed. */
pontis_error *pt_export_begin(const pt_run_options *options, const pt_job_place *place, pt_export **out);
/* Once the graph is open: gives every worker the version that worker 0 has. */
pontis_error *pt_export_share_version(pt_export *export, uint64_t *version);
/* Writes this worker's share. The chief appends export.json to `result`. */
pontis_error *pt_export_write(pt_export *export, pt_context *context, uint64_t epoch,
                              uint64_t model_fingerprint, pt_buffer *result);
/* Tells the other workers how this one ended. */
void pt_export_end(pt_export *export, const pontis_error *outcome);

/* For the end of training: warns if model_dir holds an export of the model that was replaced. */
void pt_export_warn_if_stale(const char *model_dir);
