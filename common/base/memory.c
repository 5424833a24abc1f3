#include "common/base/memory.h"

#include <unistd.h>

/* The number after `key` at the start of a line, or `otherwise`. */
static uint64_t number_in(const char *path, const char *key, uint64_t otherwise) {
    FILE *file = fopen(path, "re");
    for (char line[256], *end = NULL; file && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        const uint64_t number = strtoull(line + strlen(key), &end, 10);
        if (end > line + strlen(key)) otherwise = number;
        break;
    }
    if (file) fclose(file);
    return otherwise;
}

size_t pt_free_memory(void) {
    const uint64_t all = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    const uint64_t spare = number_in("/proc/meminfo", "MemAvailable:", all >> 10) << 10,
                   allowed = number_in("/sys/fs/cgroup/memory.max", "", UINT64_MAX),
                   used = number_in("/sys/fs/cgroup/memory.stat", "anon ", 0);
    return PT_MIN(spare, allowed - PT_MIN(used, allowed));
}
