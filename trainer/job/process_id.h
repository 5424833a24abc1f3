/* Names a process so that another on the same machine can tell at once that it has ended, where all others
 * must wait for its silence. */
#pragma once

#include "common/base/base.h"

typedef struct {
    char text[192];
} pt_process_id;

pt_process_id pt_own_process_id(void);
/* False if it runs, and also if there is no telling from here. */
bool pt_process_has_ended(const char *id);
