#include "common/io/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "common/base/environment.h"
#include "common/io/file.h"

const char *pt_temporary_folder(void) {
    const char *named = pt_environment("TMPDIR");
    return named ? named : "/tmp";
}

pontis_error *pt_temporary_file_open(const char *folder, int *fd) {
    *fd = -1;
    if (pt_is_url(folder)) return PT_ERROR(PT_EINVAL, "temporary files need a local folder, not %s", folder);
    *fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (*fd >= 0) return NULL;
    char *path = pt_path_join(folder, ".scratch-XXXXXX");
    if (!path) return pt_out_of_memory();
    *fd = mkostemp(path, O_CLOEXEC);
    pontis_error *err =
        *fd < 0 ? PT_OS_ERROR(errno, "create a temporary file in %s", folder) : pt_path_remove(path);
    free(path);
    return err;
}
