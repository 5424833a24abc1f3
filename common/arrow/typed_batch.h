/* Typed columns in Arrow's layout. A source has cast its many types to these few. */
#pragma once

#include "common/base/base.h"

typedef enum {
    PT_VALUE_TEXT,
    PT_VALUE_NAMES, /* texts, each followed by a NUL */
    PT_VALUE_INT64,
    PT_VALUE_UINT64,
    PT_VALUE_FLOAT,
    PT_VALUE_DOUBLE,
    PT_VALUE_SECONDS, /* an int64 since 1970 in UTC; and so on in finer units */
    PT_VALUE_MILLISECONDS,
    PT_VALUE_MICROSECONDS,
    PT_VALUE_NANOSECONDS,
    PT_VALUE_UNREADABLE,
} pt_value_type;

typedef struct {
    const char *name;
    const char *type_name; /* the source's own, for messages */
    pt_value_type type;
    bool is_string;     /* its text is known to be no number, unlike a decimal's digits */
    bool is_dictionary; /* its values are categories */
    bool is_list;
} pt_typed_heading;

typedef struct {
    const pt_typed_heading *headings;
    size_t count;
    const char *pandas; /* the JSON in which pandas describes its frame, or NULL */
    int64_t rows;       /* with it; -1 in a stream */
} pt_typed_schema;

typedef struct {
    pt_value_type type;
    const uint8_t *valid; /* a bit for each row, from `first_bit` on; NULL if no row is null */
    size_t first_bit;
    const char *values;
    const int64_t *offsets; /* of each row, and of the end; or NULL, for one item to a row */
    size_t item_bytes;
} pt_typed_column;

/* Zeroed is empty. */
typedef struct {
    size_t rows;
    const pt_typed_column *columns; /* one for each heading; those that were not wanted have no values */
    void *owner;                    /* the source's */
} pt_typed_batch;
