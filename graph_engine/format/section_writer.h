/* The sections of a partition file while they grow in spools, and the step that makes a file of them. They
 * are read twice, because the table that opens the file, and the file's name, depend on their checksums. */
#pragma once

#include "common/io/file.h"
#include "common/sort/spool.h"
#include "graph_engine/format/layout.h"

typedef struct {
    pt_spool spool;
    size_t item_size; /* 0 for indexes: they are spooled as uint64, and narrowed at the end if they fit */
    uint64_t largest; /* of the indexes */
    bool omitted;
    bool packed;           /* at the end, into as many bits as `largest` needs */
    uint32_t least, shift; /* of packed weights, whose `largest` is a code */
} pt_draft_section;

/* A file has a slot for each kind of section, and then these for each column. */
static const pt_section_kind pt_column_sections[] = {PT_SECTION_COLUMN_VALUES, PT_SECTION_COLUMN_OFFSETS,
                                                     PT_SECTION_COLUMN_MISSING, PT_SECTION_COLUMN_INDEX};
#define PT_SLOTS_PER_COLUMN PT_COUNT(pt_column_sections)

/* A kind that is not a column's has one slot. */
static inline size_t pt_column_slot(size_t column, pt_section_kind kind) {
    for (size_t i = 0; i < PT_SLOTS_PER_COLUMN; i++)
        if (pt_column_sections[i] == kind) return PT_SECTION_KINDS + column * PT_SLOTS_PER_COLUMN + i;
    return kind;
}

static inline size_t pt_slot_count(const pt_schema *schema) {
    return pt_column_slot(schema->column_count, PT_SECTION_COLUMN_VALUES);
}

PT_INLINE pontis_error *pt_draft_add_index(pt_draft_section *section, uint64_t index) {
    section->largest = PT_MAX(section->largest, index);
    return pt_spool_append(&section->spool, &index, sizeof index);
}

/* Appends the tree over float32 `weights` to the empty `sums`. */
pontis_error *pt_draft_add_tree(const pt_spool *weights, unsigned arity, pt_spool *sums);
/* Likewise the fences over int64 `times`. */
pontis_error *pt_draft_add_fences(const pt_spool *times, pt_spool *fences);

/* Writes the file into `folder`, and sets the entry's size and checksum. The caller publishes *out, and
 * closes it even after a failure. `wide` makes every index 64 bits. */
pontis_error *pt_draft_write(const pt_draft_section *slots, size_t slot_count, bool wide, const char *folder,
                             uint32_t partition, pt_partition_entry *entry, pt_output **out);
