/* The options that all processes of a job must have alike. With parameter servers the chief publishes its
 * values, and the others take them; the model's own options reach them in the checkpoint. Under MPI every
 * rank has its own command line, so the ranks compare all of these. */
#pragma once

#include "trainer/job/run.h"
#include "trainer/options/run_options.h"
#include "trainer/options/settings.h"
#include "trainer/variables/collective.h"

pontis_error *pt_shared_options_write(pt_settings *settings, pt_run_options *run, pt_shared_options *out);
/* Refuses a value that is not the chief's, if the user gave it or if the model `is_open` with it. */
pontis_error *pt_shared_options_check(pt_settings *settings, pt_run_options *run,
                                      const pt_shared_options *chiefs, bool is_open);
/* Sets all to the chief's values. */
pontis_error *pt_shared_options_adopt(pt_settings *settings, pt_run_options *run,
                                      const pt_shared_options *chiefs);
/* Fails on every rank, naming the option, unless these and the model's are the same on all. */
pontis_error *pt_shared_options_agree(pt_settings *settings, pt_run_options *run, pt_collective *collective);
