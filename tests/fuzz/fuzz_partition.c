/* An input is a manifest, a NUL, and the file of its first partition. Sizes, checksums and the fingerprint
 * are repaired, so that changes get past them, unless the first byte is '!'. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "graph_engine/format/layout.h"
#include "graph_engine/format/partition.h"
#include "graph_engine/format/verify.h"
#include "tests/fuzz/import.h"

/* Returns the checksum that the manifest should have. */
static uint64_t repair_file(char *file, size_t size) {
    pt_file_header *header = (void *)file;
    pt_section_entry *entries = (void *)(file + sizeof *header);
    if (size < sizeof *header || header->section_count > (size - sizeof *header) / sizeof *entries) return 0;
    header->file_bytes = size;
    for (pt_section_entry *entry = entries; entry < entries + header->section_count; entry++)
        if (entry->offset <= size && entry->bytes <= size - entry->offset)
            entry->checksum = XXH3_64bits(file + entry->offset, entry->bytes);
    return XXH3_64bits(file, sizeof *header + header->section_count * sizeof *entries);
}

static void overwrite_hex(char *text, const char *key, uint64_t value) {
    char digits[17], *at = strstr(text, key);
    at = at ? strchr(at + strlen(key), '"') : NULL;
    snprintf(digits, sizeof digits, "%016" PRIx64, value);
    if (at && strlen(at) > sizeof digits) memcpy(at + 1, digits, sizeof digits - 1);
}

static void repair_manifest(char *text, uint64_t checksum) {
    yajl_val tree = NULL;
    overwrite_hex(text, "\"checksum\"", checksum);
    pt_error_free(pt_json_parse(text, strlen(text), &tree));
    yajl_val graph = pt_json_find(tree, "graph");
    if (graph) overwrite_hex(text, "\"fingerprint\"", pt_manifest_fingerprint(graph));
    yajl_tree_free(tree);
}

/* In memory, where a read beyond the end is seen, and then from a folder, in full. */
static void read_graph(pt_manifest *manifest, const char *file, size_t size) {
    pt_partition partition = {0};
    pt_manifest *verified = NULL;
    manifest->partitions[0].bytes = size;
    pontis_error *err = pt_partition_view(file, manifest, 0, &partition);
    pt_partition_unload(&partition);
    if (!err) {
        char *written = strdup(pt_fuzz_file("graph/file", file, size));
        const pt_path named = pt_path_join(pt_fuzz_path("graph"),
                                           pt_partition_file_name(0, manifest->partitions[0].checksum).text);
        if (!written || rename(written, named.text)) abort();
        pt_fuzz_file("graph/" PT_MANIFEST_FILE, manifest->text.data, manifest->text.size);
        err = pt_graph_verify(pt_fuzz_path("graph"), NULL, &verified);
        pt_fuzz_remove("graph");
        free(written);
    }
    pt_manifest_free(verified);
    pt_error_free(err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *nul = size ? memchr(data, 0, size) : NULL;
    if (!nul) return 0;
    const bool as_it_is = data[0] == '!';
    const size_t file_size = size - (size_t)(nul + 1 - data);
    char *text = strdup((const char *)data + as_it_is), *file = pt_bulk_alloc(file_size);
    if (!text || !file) abort();
    memcpy(file, nul + 1, file_size);
    if (!as_it_is) repair_manifest(text, repair_file(file, file_size));
    pt_manifest *manifest = NULL;
    pt_error_free(pt_manifest_parse(text, strlen(text), &manifest));
    if (manifest) read_graph(manifest, file, file_size);
    pt_manifest_free(manifest);
    free(file);
    free(text);
    return 0;
}
