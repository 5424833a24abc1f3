/* The input is the files of a set with | between them, in the order below. An empty one is absent. */
#include <string.h>

#include "tests/fuzz/import.h"

static const char *const names[] = {
    "in/S_A.txt",           "in/S_graph_indicator.txt", "in/S_graph_labels.txt", "in/S_graph_attributes.txt",
    "in/S_node_labels.txt", "in/S_node_attributes.txt", "in/S_edge_labels.txt",  "in/S_edge_attributes.txt",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pt_fuzz_remove("in");
    for (size_t i = 0, at = 0; i < PT_COUNT(names) && at < size; i++) {
        const uint8_t *bar = memchr(data + at, '|', size - at);
        const size_t length = bar ? (size_t)(bar - data) - at : size - at;
        if (length) pt_fuzz_file(names[i], data + at, length);
        at += length + 1;
    }
    pt_partition_settings settings = pt_fuzz_settings();
    settings.tu = pt_fuzz_path("in");
    pt_fuzz_import(&settings);
    return 0;
}
