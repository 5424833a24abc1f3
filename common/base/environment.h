/* Variables of the environment. An empty one counts as unset. */
#pragma once

#include "common/base/base.h"

/* NULL if it is unset. */
static inline const char *pt_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
