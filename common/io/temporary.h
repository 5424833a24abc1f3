/* Local files that go when they are closed. */
#pragma once

#include "common/base/error.h"

/* $TMPDIR, or /tmp. */
const char *pt_temporary_folder(void);
/* For reading and writing. It has no name, so not even SIGKILL leaves it behind. */
pontis_error *pt_temporary_file_open(const char *folder, int *fd);
