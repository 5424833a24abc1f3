/* --mode evaluate and --mode export: using the best model in model_dir, on this or another graph. */
#pragma once

#include "trainer/checkpoint/saved_model.h"
#include "trainer/loop/session.h"

pontis_error *pt_saved_run(pt_session *session);

/* For a program without the trainer's options, which then come from the saved model alone. The session's conf
 * and device options are the caller's. Close it even after a failure. */
pontis_error *pt_saved_session_init(pt_session *session, const char *model_dir);
void pt_saved_session_close(pt_session *session);

/* Opens the graph and that model, so that the session's context can compute with them. One that `is_served`
 * reads no file of the folder afterwards, and keeps the rows of nodes that the graph lacks. Close it even
 * after a failure. */
pontis_error *pt_saved_open(pt_session *session, bool is_served, pt_saved_model *saved);
void pt_saved_close(pt_session *session, pt_saved_model *saved);

/* Calls `use` between those two. */
typedef pontis_error *pt_saved_user(pt_session *session, const pt_saved_model *saved, void *own);
pontis_error *pt_saved_use(pt_session *session, pt_saved_user *use, void *own);
