/* --warm_start: a new run that begins with an earlier one's best model. */
#pragma once

#include "trainer/checkpoint/saved_model.h"
#include "trainer/loop/session.h"

/* In the place of pt_session_open(), once the index has been read. Unless there is a run to resume, it opens
 * `origin`, and gives the trainer its options and dense weights. Its rows are then the run's first. */
pontis_error *pt_session_open_warm(pt_session *session, bool pin_build, pt_saved_model *origin);
