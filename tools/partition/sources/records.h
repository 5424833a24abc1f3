/* What the readers of nested records share. */
#pragma once

#include "common/cli/progress.h"
#include "tools/partition/sources/json_tree.h"
#include "tools/partition/sources/stream_layer.h"

typedef struct {
    const pt_tree *tree;
    const pt_item *root; /* an object */
    pt_string_view list; /* the key of the list that it is in, or empty */
    uint64_t line;       /* where it starts; in a binary file, its number */
    uint64_t column;     /* 0 in a binary file */
} pt_tree_record;

/* Where a reader sends records. Each lasts until `take` returns. */
typedef struct {
    pontis_error *(*take)(void *context, const pt_tree_record *record);
    void *context;
    pt_progress *progress; /* in bytes */
} pt_record_sink;

/* Reads until `wanted` bytes are unread or the input ends, and puts a NUL after them. Memory grows only with
 * what has arrived. */
pontis_error *pt_records_fill(pt_reader *input, size_t wanted, pt_progress *progress);
