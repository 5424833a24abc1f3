/* Scoring a model, writing it as model.bin, and the report that ends a run. Each reads a checkpoint's
 * variables, or with NULL the live ones, and leaves the context with those that it had. */
#pragma once

#include "trainer/loop/session.h"

pontis_error *pt_validate(pt_session *session, const pt_checkpoint *checkpoint, pt_validation *out);
/* It needs a checkpoint. */
pontis_error *pt_write_model(pt_session *session, const pt_checkpoint *checkpoint);
/* Into the session's result: the valid and test scores, and if it `trained` all else of result.json. */
pontis_error *pt_report(pt_session *session, const pt_checkpoint *checkpoint, uint64_t epoch, bool trained);
