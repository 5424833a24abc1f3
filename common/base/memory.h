/* How much memory this process could still take. */
#pragma once

#include "common/base/base.h"

/* What the machine has to spare, or its container if that is less. */
size_t pt_free_memory(void);
