#pragma once

#include "common/base/buffer.h"

/* For --help: `opening`, the models and tasks, and the defaults that each has of its own. Without memory it
 * gives `opening` alone. */
const char *pt_trainer_usage(pt_buffer *text, const char *opening);
