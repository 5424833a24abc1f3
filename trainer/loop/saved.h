/* --mode evaluate and --mode export: using the best model in model_dir, on this or another graph. */
#pragma once

#include "trainer/loop/session.h"

pontis_error *pt_saved_run(pt_session *session);
