/* How a model reads a column by default: as numbers, as categories, or not at all. The trainer follows
 * this, and the importer foretells it. docs/reference/model-inputs.md states the rules. */
#pragma once

#include "graph_engine/format/column_sample.h"

typedef struct {
    bool is_default;  /* it is an input without being named */
    bool is_numeric;  /* if it is an input */
    pt_buffer advice; /* a sentence for the user, or empty; the caller frees it even after a failure */
} pt_column_use;

/* The labels and times of nodes are never inputs. */
static inline bool pt_is_reserved_column(const char *name) {
    return !strcmp(name, PT_LABEL_COLUMN) || !strcmp(name, PT_TIME_COLUMN);
}

/* Whether the choice depends on the values. */
static inline bool pt_use_needs_sample(pt_column_kind kind) {
    return kind == PT_INT64 || kind == PT_BYTES;
}

/* `name` is that of a column of the sample's entity, and is not reserved. The sample is reordered, and may be
 * empty unless it is needed. */
pontis_error *pt_column_use_choose(const pt_schema *schema, const char *name, pt_column_sample *sample,
                                   pt_column_use *out);
/* A sentence that names the columns of edges, which are inputs only on request. It adds nothing if there are
 * none. */
pontis_error *pt_edge_columns_advise(const pt_schema *schema, pt_buffer *advice);
