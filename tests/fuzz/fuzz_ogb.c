/* The input is the files of a data set with | between them, in the order below. An empty one is absent. */
#include <string.h>

#include "tests/fuzz/import.h"

static const char *const names[] = {
    "in/raw/num-node-list.csv",
    "in/raw/num-edge-list.csv",
    "in/raw/edge.csv",
    "in/raw/node-feat.csv",
    "in/raw/node-label.csv",
    "in/raw/node_year.csv",
    "in/raw/edge-feat.csv",
    "in/raw/edge_reltype.csv",
    "in/split/s/train.csv",
    "in/split/s/test.csv",
    "in/raw/triplet-type-list.csv",
    "in/raw/num-node-dict.csv",
    "in/raw/relations/a___r___b/num-edge-list.csv",
    "in/raw/relations/a___r___b/edge.csv",
    "in/raw/node-feat/a/node-feat.csv",
    "in/raw/node-label/b/node-label.csv",
    "in/split/s/b/valid.csv",
    "in/raw/graph-label.csv",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (pt_fuzz_has_slow_count(data, size)) return 0;
    pt_fuzz_remove("in");
    for (size_t i = 0, at = 0; i < PT_COUNT(names) && at < size; i++) {
        const uint8_t *bar = memchr(data + at, '|', size - at);
        const size_t length = bar ? (size_t)(bar - data) - at : size - at;
        if (length) pt_fuzz_file(names[i], data + at, length);
        at += length + 1;
    }
    pt_partition_settings settings = pt_fuzz_settings();
    settings.ogb = pt_fuzz_path("in");
    pt_fuzz_import(&settings);
    return 0;
}
