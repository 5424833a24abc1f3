/* The training loop, which is the same alone, on parameter servers and under MPI. A step is taken whole or
 * not at all: when a signal stops the loop, the chief saves the last whole one. */
#pragma once

#include "trainer/loop/session.h"

/* From the session's position to the end of the run. The context must have its variables. */
pontis_error *pt_take_steps(pt_session *session);
