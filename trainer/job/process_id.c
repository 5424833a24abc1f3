#include "trainer/job/process_id.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"

/* "HOST/BOOT/NAMESPACE/", within which a process number means one process. Empty if that is unknown. */
static pt_process_id own_scope(void) {
    pt_process_id scope = {""};
    char host[HOST_NAME_MAX + 1] = "", boot[37] = "";
    struct stat space;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file) return scope;
    if (fgets(boot, sizeof boot, file) && !gethostname(host, HOST_NAME_MAX) &&
        !stat("/proc/self/ns/pid", &space))
        snprintf(scope.text, sizeof scope.text, "%s/%s/%" PRIu64 "/", host, boot, (uint64_t)space.st_ino);
    fclose(file);
    return scope;
}

pt_process_id pt_own_process_id(void) {
    pt_process_id id = own_scope();
    const size_t length = strlen(id.text);
    snprintf(id.text + length, sizeof id.text - length, "%d", getpid());
    return id;
}

bool pt_process_has_ended(const char *id) {
    const pt_process_id scope = own_scope();
    const size_t length = strlen(scope.text);
    uint64_t number = 0;
    return length && !strncmp(id, scope.text, length) &&
           pt_parse_u64(id + length, strlen(id + length), &number) && number <= INT_MAX &&
           kill((pid_t)number, 0) && errno == ESRCH;
}
