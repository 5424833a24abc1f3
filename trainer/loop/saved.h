/* --mode evaluate and --mode export: using the best model in model_dir, on this or another graph. */
#pragma once

#include "trainer/checkpoint/saved_model.h"
#include "trainer/loop/session.h"

pontis_error *pt_saved_run(pt_session *session);

/* Opens the graph and that model, and calls `use` while the session's context can compute with them. */
typedef pontis_error *pt_saved_user(pt_session *session, const pt_saved_model *saved, void *own);
pontis_error *pt_saved_use(pt_session *session, pt_saved_user *use, void *own);
