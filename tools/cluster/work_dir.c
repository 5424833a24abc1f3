/* Nothing runs after SIGKILL, so a janitor process reads from a pipe whose other end this process and all its
 * children hold. The read returns when the last of them is gone, and the janitor then removes the folder. */
#include "tools/cluster/work_dir.h"

#include <ftw.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *position) {
    (void)facts, (void)kind, (void)position;
    return remove(path);
}

static bool remove_tree(const char *path) {
    return !nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) || errno == ENOENT;
}

static _Noreturn void run_janitor(const char *path, const int lifeline[2]) {
    /* Out of reach of signals by group or by name, and holding nobody's pipes open. */
    setsid();
    prctl(PR_SET_NAME, "pontis-janitor");
    close(lifeline[1]);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fd != lifeline[0]) close(fd);
    char nothing = 0;
    while (read(lifeline[0], &nothing, 1) < 0 && errno == EINTR) {
    }
    _exit(!remove_tree(path));
}

pontis_error *pt_work_dir_make(pt_work_dir *out) {
    const char *parent = pt_temporary_folder();
    *out = (pt_work_dir){.path = pt_path_join(parent, "pontis-cluster-XXXXXX")};
    out->is_made = mkdtemp(out->path.text);
    if (!out->is_made) return PT_OS_ERROR(errno, "make a temporary folder in %s", parent);
    int lifeline[2];
    if (pipe(lifeline)) return PT_OS_ERROR(errno, "make a pipe");
    const pid_t janitor = fork();
    if (!janitor) run_janitor(out->path.text, lifeline);
    pontis_error *err = janitor < 0 ? PT_OS_ERROR(errno, "start a process") : NULL;
    close(lifeline[0]);
    if (err) close(lifeline[1]);
    out->janitor = PT_MAX(janitor, 0);
    out->lifeline = lifeline[1];
    return err;
}

pontis_error *pt_work_dir_remove(pt_work_dir *work_dir) {
    pontis_error *err = NULL;
    if (work_dir->is_made && !remove_tree(work_dir->path.text))
        err = PT_OS_ERROR(errno, "remove %s", work_dir->path.text);
    if (work_dir->janitor) {
        kill(work_dir->janitor, SIGKILL);
        waitpid(work_dir->janitor, NULL, 0);
        close(work_dir->lifeline);
    }
    return err;
}
