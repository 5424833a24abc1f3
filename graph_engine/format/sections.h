/* The table of sections in a partition file: checking it, and taking arrays from it. */
#pragma once

#include "common/io/file.h"
#include "graph_engine/format/layout.h"
#include "sampler/index.h"
#include "sampler/packed.h"

/* The first fault is kept in `err`; after it every section reads as absent. */
typedef struct {
    const char *file;
    pt_section_entry *entries; /* a sorted copy, since a graph may have thousands of columns */
    size_t count;
    pontis_error *err;
} pt_sections;

/* Checks the header, the table and every checksum against the manifest's entry for partition `number`. */
pt_sections pt_sections_open(const void *bytes, const pt_partition_entry *expected, uint32_t number);
/* The same for the sections of the kinds `first` to `last` alone, which it reads into *memory. Free that in
 * any case. The input has the size that the manifest says. */
pt_sections pt_sections_read(const pt_input *input, const pt_partition_entry *expected, uint32_t number,
                             pt_section_kind first, pt_section_kind last, void **memory);
/* Gives the first fault. Arrays that were taken stay valid. */
pontis_error *pt_sections_close(pt_sections *sections);

/* The items that a section holds; 0 if it is absent. */
uint64_t pt_sections_items(const pt_sections *sections, pt_section_kind kind, size_t column);
/* A section that must hold exactly these items. It may be absent if there are none. */
const void *pt_sections_array(pt_sections *sections, pt_section_kind kind, size_t column, uint64_t items,
                              size_t item_size);
/* Likewise, of either width, with every value below `bound`. */
pt_index pt_sections_index(pt_sections *sections, pt_section_kind kind, size_t column, uint64_t items,
                           uint64_t bound);
/* Likewise, rows + 1 offsets that rise from 0 to `total`. */
pt_index pt_sections_offsets(pt_sections *sections, pt_section_kind kind, size_t column, uint64_t rows,
                             uint64_t total);
/* Indexes below `bound`, packed or not. */
pt_packed pt_sections_packed(pt_sections *sections, pt_section_kind kind, uint64_t items, uint64_t bound);
/* Floats that are finite and not negative. */
const float *pt_sections_floats(pt_sections *sections, pt_section_kind kind, uint64_t items);
/* The same, packed or not. */
pt_packed_weights pt_sections_weights(pt_sections *sections, pt_section_kind kind, uint64_t items);
/* Records a fault in a section unless `holds`. */
void pt_sections_require(pt_sections *sections, bool holds, pt_section_kind kind, const char *fault);
