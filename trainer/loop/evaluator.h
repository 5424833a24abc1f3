/* The evaluator of a job: it scores the chief's checkpoints, so that the chief can go on training. It leaves
 * each score in a file beside the checkpoint, and never writes the index. */
#pragma once

#include "trainer/loop/session.h"

/* Until the job ends. */
pontis_error *pt_evaluator_run(pt_session *session);
