/* What pandas keeps of a frame beside its columns, in the metadata of a Parquet or Arrow file. */
#pragma once

#include "common/arrow/typed_batch.h"
#include "common/base/arena.h"
#include "common/base/error.h"

/* A RangeIndex is in no column. Row r has the index start + r * step. */
typedef struct {
    const char *name; /* empty if it has none */
    int64_t start, step;
} pt_range_index;

/* Marks the categorical columns among `headings`, a copy of the schema's. Without a RangeIndex, the index is
 * the row's number. */
pontis_error *pt_read_pandas_notes(const pt_typed_schema *schema, pt_arena *memory,
                                   pt_typed_heading *headings, pt_range_index *index);
