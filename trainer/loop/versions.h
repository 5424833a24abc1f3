/* Which version of the graph a process reads, and how a run moves to another.
 *
 * The index of the checkpoints names the run's build and version, and every process opens those. Only the
 * chief moves a run: between epochs with --follow_updates, or when it resumes on another build of the
 * lineage. One commit of the index does that, so a run that is killed meanwhile is wholly on one side. */
#pragma once

#include "trainer/loop/session.h"

/* Opens the graph, or turns the open one, to the version that this process is to read. The model is closed.
 * `pin_build` asks the servers for the run's build first. */
pontis_error *pt_session_choose_graph(pt_session *session, bool pin_build);
/* For between two epochs, with the variables freed. Opens the model on the newest version, if that is
 * another.
 */
pontis_error *pt_session_follow(pt_session *session);
/* For the chief. If the index has a run on another graph than the session's, it brings the run over, and
 * commits. *moved_rows says that the latest checkpoint's rows then have other keys. */
pontis_error *pt_session_carry_over(pt_session *session, bool *moved_rows);
