/* Two bytes of options, and then up to three tables between form feeds: edges, nodes, and more nodes. */
#include <string.h>

#include "tests/fuzz/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"edges", "nodes", "more"};
    static const char *vectors[] = {"x=f*"}, *columns[] = {"id,x*2,label", "src,dst*"}, *header[] = {"yes"};
    if (size < 2) return 0;
    pt_partition_settings settings = pt_fuzz_settings();
    const char *paths[PT_COUNT(names)] = {0};
    size_t count = 0;
    for (const uint8_t *at = data + 2, *end = data + size; at <= end && count < PT_COUNT(names); count++) {
        const uint8_t *next = memchr(at, '\f', (size_t)(end - at));
        paths[count] = pt_fuzz_file(names[count], at, (size_t)((next ? next : end) - at));
        at = next ? next + 1 : end + 1;
    }
    const unsigned bits = data[0] % 32U | data[1] % 32U << 5;
    *(bits & 1 ? &settings.triples : &settings.edges) = (pt_text_list){paths, 1};
    settings.nodes = (pt_text_list){paths + 1, count - 1};
    settings.build.skip_bad_rows = bits & 2;
    settings.add_missing_nodes = bits & 4;
    settings.build.undirected = bits & 8;
    settings.build.merge_edges = bits & 16;
    settings.vector = (pt_text_list){vectors, (bits & 32) != 0};
    settings.columns = (pt_text_list){columns, bits & 64 ? 1U + data[1] / 128U : 0};
    settings.no_quotes = bits & 128;
    settings.backslash_escapes = data[0] & 128;
    settings.build.splits[PT_EDGES].text = bits & 256 ? "0.6,0.2,0.2" : NULL;
    settings.header = (pt_text_list){header, (bits & 512) != 0};
    pt_fuzz_import(&settings);
    return 0;
}
