#include "graph_engine/format/sections.h"

#include <float.h>
#include <xxhash.h>

static const char *name_of(unsigned kind) {
    static const char *const names[PT_SECTION_KINDS] = {
        "unknown",           "id numbers",     "id offsets",       "id text",          "node weights",
        "node weight sums",  "popularity",     "popularity sums",  "directory hashes", "directory handles",
        "directory offsets", "directory text", "row offsets",      "neighbours",       "edge types",
        "edge times",        "edge weights",   "edge weight sums", "heaviest",         "ranked edges",
        "ranked sums",       "column values",  "column offsets",   "column missing",   "time order",
        "timed neighbours",  "sorted times",   "time fences",      "timed sums",       "column index"};
    return names[kind < PT_SECTION_KINDS ? kind : 0];
}

void pt_sections_require(pt_sections *sections, bool holds, pt_section_kind kind, const char *fault) {
    if (!holds && !sections->err)
        sections->err = PT_ERROR(PT_EDATA, "damaged: the section \"%s\" %s", name_of(kind), fault);
}

static pontis_error *check_header(const pt_file_header *header, const pt_partition_entry *expected,
                                  uint32_t number) {
    if (expected->bytes < sizeof *header || memcmp(header->magic, PT_FILE_MAGIC, sizeof header->magic) != 0)
        return PT_ERROR(PT_EDATA, "damaged, or not a Pontis partition file");
    const uint64_t room = (expected->bytes - sizeof *header) / sizeof(pt_section_entry);
    if (header->section_count > room ||
        XXH3_64bits(header, sizeof *header + header->section_count * sizeof(pt_section_entry)) !=
            expected->checksum)
        return PT_ERROR(PT_EDATA, "damaged, or from another build: its checksum is not the manifest's");
    if (header->version != PT_FILE_VERSION || header->partition != number ||
        header->file_bytes != expected->bytes)
        return PT_ERROR(PT_EDATA, "damaged: its header disagrees with the manifest");
    return NULL;
}

static bool all_zero(const char *bytes, uint64_t begin, uint64_t end) {
    while (begin < end && !bytes[begin]) begin++;
    return begin == end;
}

static bool is_packed(const pt_section_entry *entry) {
    return entry && entry->flags & PT_SECTION_PACKED;
}

static int by_column_and_kind(const void *left, const void *right) {
    const pt_section_entry *a = left, *b = right;
    return a->column != b->column ? (a->column > b->column) - (a->column < b->column) : a->kind - b->kind;
}

pt_sections pt_sections_open(const void *bytes, const pt_partition_entry *expected, uint32_t number) {
    const pt_file_header *header = bytes;
    pt_sections sections = {.file = bytes, .err = check_header(header, expected, number)};
    if (sections.err) return sections;
    const pt_section_entry *stored = (const pt_section_entry *)(header + 1);
    const size_t table_bytes = header->section_count * sizeof *stored;
    sections.entries = malloc(table_bytes + 1);
    if (!sections.entries) return (pt_sections){.err = pt_out_of_memory()};
    sections.count = header->section_count;
    qsort(memcpy(sections.entries, stored, table_bytes), sections.count, sizeof *stored, by_column_and_kind);
    uint64_t end = sizeof *header + table_bytes;
    for (size_t i = 0; !sections.err && i < sections.count; i++) {
        const pt_section_entry *entry = &stored[i];
        const bool placed = entry->offset == pt_round_up(end, PT_SECTION_ALIGNMENT) &&
                            entry->offset <= expected->bytes &&
                            entry->bytes <= expected->bytes - entry->offset && entry->item_size &&
                            (is_packed(entry) || entry->bytes % entry->item_size == 0);
        pt_sections_require(&sections, placed, entry->kind, "is out of place");
        if (!placed) break;
        pt_sections_require(&sections,
                            all_zero(sections.file, end, entry->offset) &&
                                XXH3_64bits(sections.file + entry->offset, entry->bytes) == entry->checksum,
                            entry->kind, "fails its checksum");
        if (!sections.err && (!entry->kind || entry->kind >= PT_SECTION_KINDS) &&
            entry->flags & PT_SECTION_REQUIRED)
            sections.err = PT_ERROR(PT_EMISMATCH, "it needs a newer Pontis, which knows sections of kind %u",
                                    entry->kind);
        end = entry->offset + entry->bytes;
    }
    if (!sections.err && end != expected->bytes)
        sections.err = PT_ERROR(PT_EDATA, "damaged: bytes follow its last section");
    return sections;
}

/* The header, and as much of a table as it claims and the file has room for. */
static pontis_error *read_table(const pt_input *input, uint64_t file_bytes, pt_buffer *out) {
    pt_file_header header = {0};
    pontis_error *err = pt_input_read(input, 0, &header, sizeof header);
    const uint64_t room = err ? 0 : (file_bytes - sizeof header) / sizeof(pt_section_entry);
    if (!err)
        err = pt_buffer_resize(
            out, sizeof header + PT_MIN(header.section_count, room) * sizeof(pt_section_entry), 1);
    return err ? err : pt_input_read(input, 0, out->data, out->size);
}

pt_sections pt_sections_read(const pt_input *input, const pt_partition_entry *expected, uint32_t number,
                             pt_section_kind first, pt_section_kind last, void **memory) {
    pt_buffer table = {0};
    pt_sections sections = {.err = read_table(input, expected->bytes, &table)};
    const pt_file_header *header = table.data;
    if (!sections.err) sections.err = check_header(header, expected, number);
    sections.entries = sections.err ? NULL : malloc(table.size);
    uint64_t bytes = 0;
    for (size_t i = 0; sections.entries && !sections.err && i < header->section_count; i++) {
        const pt_section_entry entry = ((const pt_section_entry *)(header + 1))[i];
        if (entry.kind < first || entry.kind > last) continue;
        pt_sections_require(
            &sections, entry.item_size && bytes <= expected->bytes && entry.bytes <= expected->bytes - bytes,
            entry.kind, "is out of place");
        sections.entries[sections.count++] = entry;
        bytes += pt_round_up(entry.bytes, sizeof(uint64_t));
    }
    pt_buffer_free(&table);
    char *kept = *memory = sections.err ? NULL : pt_bulk_alloc(bytes + 1);
    if (!sections.err && (!sections.entries || !kept)) sections.err = pt_out_of_memory();
    sections.file = kept;
    for (pt_section_entry *entry = sections.entries;
         !sections.err && entry < sections.entries + sections.count; entry++) {
        sections.err = pt_input_read(input, entry->offset, kept, entry->bytes);
        pt_sections_require(&sections, !sections.err && XXH3_64bits(kept, entry->bytes) == entry->checksum,
                            entry->kind, "fails its checksum");
        entry->offset = (uint64_t)(kept - sections.file);
        kept += pt_round_up(entry->bytes, sizeof(uint64_t));
    }
    if (!sections.err) qsort(sections.entries, sections.count, sizeof *sections.entries, by_column_and_kind);
    return sections;
}

pontis_error *pt_sections_close(pt_sections *sections) {
    free(sections->entries);
    return sections->err;
}

static const pt_section_entry *find(const pt_sections *sections, pt_section_kind kind, size_t column) {
    if (sections->err) return NULL;
    const pt_section_entry key = {.kind = (uint16_t)kind, .column = (uint32_t)column};
    return bsearch(&key, sections->entries, sections->count, sizeof key, by_column_and_kind);
}

uint64_t pt_sections_items(const pt_sections *sections, pt_section_kind kind, size_t column) {
    const pt_section_entry *entry = find(sections, kind, column);
    return entry ? entry->bytes / entry->item_size : 0;
}

const void *pt_sections_array(pt_sections *sections, pt_section_kind kind, size_t column, uint64_t items,
                              size_t item_size) {
    const pt_section_entry *entry = find(sections, kind, column);
    pt_sections_require(sections,
                        pt_sections_items(sections, kind, column) == items &&
                            (!items || (entry->item_size == item_size && !is_packed(entry))),
                        kind, "is missing or has the wrong size");
    if (sections->err) return NULL;
    return sections->file + (entry ? entry->offset : 0);
}

PT_VECTORIZED static uint64_t largest(pt_index index, uint64_t items) {
    const uint32_t *narrow = index.data;
    const uint64_t *wide = index.data;
    uint32_t most_narrow = 0;
    uint64_t most_wide = 0;
    for (uint64_t i = 0; !index.wide && i < items; i++) most_narrow = PT_MAX(most_narrow, narrow[i]);
    for (uint64_t i = 0; index.wide && i < items; i++) most_wide = PT_MAX(most_wide, wide[i]);
    return most_narrow | most_wide;
}

pt_index pt_sections_index(pt_sections *sections, pt_section_kind kind, size_t column, uint64_t items,
                           uint64_t bound) {
    const pt_section_entry *entry = find(sections, kind, column);
    const bool wide = entry && entry->item_size == sizeof(uint64_t);
    const pt_index index = {pt_sections_array(sections, kind, column, items, wide ? 8 : 4), wide};
    if (index.data && items)
        pt_sections_require(sections, largest(index, items) < bound, kind, "points outside the graph");
    return index;
}

pt_index pt_sections_offsets(pt_sections *sections, pt_section_kind kind, size_t column, uint64_t rows,
                             uint64_t total) {
    const pt_index offsets = pt_sections_index(sections, kind, column, rows + 1, total + 1);
    if (!offsets.data) return offsets;
    bool rising = pt_index_at(offsets, 0) == 0 && pt_index_at(offsets, rows) == total;
    for (uint64_t row = 0; row < rows; row++)
        rising &= pt_index_at(offsets, row) <= pt_index_at(offsets, row + 1);
    pt_sections_require(sections, rising, kind, "is out of order");
    return offsets;
}

static uint64_t largest_packed(pt_packed packed, uint64_t items) {
    uint64_t most = 0;
    for (uint64_t i = 0; i < items; i++) most = PT_MAX(most, pt_packed_at(packed, i));
    return most;
}

/* Zeroed after a fault. */
static pt_packed_weights view_packed(pt_sections *sections, const pt_section_entry *entry, uint64_t items) {
    const char *data = sections->file + entry->offset;
    pt_packing packing = {0};
    /* A graph has at most 2^56 edges, so the product fits. */
    const bool fits = entry->item_size <= PT_MAX_PACKED_BITS &&
                      entry->bytes == pt_ceil_div(items * entry->item_size, 8) + sizeof packing;
    if (fits) memcpy(&packing, data + entry->bytes - sizeof packing, sizeof packing);
    pt_sections_require(sections, fits && packing.count == items && packing.shift < 32, entry->kind,
                        "is missing or has the wrong size");
    if (sections->err) return (pt_packed_weights){0};
    return (pt_packed_weights){pt_packed_view(data, (uint32_t)entry->item_size), packing.least,
                               packing.shift};
}

pt_packed pt_sections_packed(pt_sections *sections, pt_section_kind kind, uint64_t items, uint64_t bound) {
    const pt_section_entry *entry = find(sections, kind, 0);
    if (!is_packed(entry)) {
        const pt_index index = pt_sections_index(sections, kind, 0, items, bound);
        return pt_packed_view(index.data, index.wide ? 64 : 32);
    }
    const pt_packed packed = view_packed(sections, entry, items).codes;
    if (packed.data)
        pt_sections_require(sections, largest_packed(packed, items) < bound, kind,
                            "points outside the graph");
    return packed;
}

PT_VECTORIZED static bool are_weights(const float *values, uint64_t count) {
    int unfit = 0;
    for (uint64_t i = 0; i < count; i++) unfit |= !(values[i] >= 0) | !(values[i] <= FLT_MAX);
    return !unfit;
}

const float *pt_sections_floats(pt_sections *sections, pt_section_kind kind, uint64_t items) {
    const float *weights = pt_sections_array(sections, kind, 0, items, sizeof(float));
    if (weights)
        pt_sections_require(sections, are_weights(weights, items), kind,
                            "holds a negative or endless weight");
    return weights;
}

static bool is_finite_code(pt_packed_weights weights, uint64_t code) {
    return (code << weights.shift) + weights.least < 0x7f800000; /* the bits of infinity */
}

pt_packed_weights pt_sections_weights(pt_sections *sections, pt_section_kind kind, uint64_t items) {
    const pt_section_entry *entry = find(sections, kind, 0);
    if (!is_packed(entry)) return pt_plain_weights(pt_sections_floats(sections, kind, items));
    const pt_packed_weights weights = view_packed(sections, entry, items);
    pt_sections_require(sections,
                        weights.codes.bits < 32 &&
                            (is_finite_code(weights, weights.codes.mask) ||
                             is_finite_code(weights, largest_packed(weights.codes, items))),
                        kind, "holds a negative or endless weight");
    return weights;
}
