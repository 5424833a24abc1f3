/* What the targets for Euler's two formats share. */
#pragma once

#include "tests/fuzz/import.h"

/* The name decides the format. */
static inline void pt_fuzz_euler(const char *name, const uint8_t *data, size_t size) {
    const char *path = pt_fuzz_file(name, data, size);
    pt_partition_settings settings = pt_fuzz_settings();
    settings.euler = (pt_text_list){.items = &path, .count = 1};
    settings.add_missing_nodes = size % 2;
    settings.build.skip_bad_rows = size % 3 == 0;
    pt_fuzz_import(&settings);
}
