/* A part's file is its sections and then their directory: one for each table and slice, of rows in key order.
 */
#pragma once

#include "trainer/checkpoint/checkpoint.h"

typedef struct {
    uint64_t offset, rows, checksum;
} pt_slice_entry;

static inline size_t pt_part_directory_bytes(const pt_table_store_plan *plan) {
    return plan->table_count * PT_SLICES * sizeof(pt_slice_entry);
}
