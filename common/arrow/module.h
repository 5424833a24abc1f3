/* Parquet and Arrow IPC, through Apache Arrow's C++ libraries. Those are large, so they and their wrapper are
 * a module that is loaded when the first such file is met. It uses no other code of Pontis: files reach it
 * through callbacks, and it fails with a message. */
#pragma once

#include "common/arrow/typed_batch.h"

typedef enum { PT_PARQUET, PT_ARROW_FILE, PT_ARROW_STREAM } pt_arrow_format;

typedef struct {
    char text[1024];
} pt_arrow_message;

typedef struct {
    pt_arrow_format format;
    uint64_t size;
    bool (*read)(void *context, uint64_t offset, void *into, size_t bytes);
    void *context;
} pt_arrow_input;

typedef struct pt_arrow_reader pt_arrow_reader;

/* False is a failure. A reader is for one thread at a time. */
typedef struct {
    /* Close *out in any case. The schema lasts until then. */
    bool (*open)(pt_arrow_input input, pt_arrow_reader **out, pt_typed_schema *schema, pt_arrow_message *why);
    /* Replaces the batch with the next rows, about a megabyte of them, or none at the end. `wanted` has a
     * flag for each heading, and is the same in every call. */
    bool (*next)(pt_arrow_reader *reader, const bool *wanted, pt_typed_batch *batch, pt_arrow_message *why);
    void (*release)(pt_typed_batch *batch);
    void (*close)(pt_arrow_reader *reader);
} pt_arrow_reading;

typedef struct {
    bool (*write)(void *context, const void *data, size_t bytes);
    void *context;
} pt_arrow_output;

typedef enum {
    PT_PARQUET_TEXT,
    PT_PARQUET_TEXTS,
    PT_PARQUET_INT64,
    PT_PARQUET_FLOAT,
    PT_PARQUET_FLOATS,
    PT_PARQUET_VECTOR, /* `length` floats in every row */
} pt_parquet_type;

typedef struct {
    const char *name;
    pt_parquet_type type;
    size_t length;
} pt_parquet_column;

/* The items of a list, or a single value with a count of 1, or a null with a count of 0. */
typedef struct {
    size_t count;
    const char *const *texts;
    const float *floats;
    int64_t integer;
} pt_parquet_cell;

typedef struct pt_arrow_writer pt_arrow_writer;

/* Use it through parquet_writer.h. */
typedef struct {
    bool (*open)(pt_arrow_output output, const pt_parquet_column *columns, size_t count,
                 pt_arrow_writer **out, pt_arrow_message *why);
    bool (*add)(pt_arrow_writer *writer, const pt_parquet_cell *row, pt_arrow_message *why);
    bool (*finish)(pt_arrow_writer *writer, pt_arrow_message *why);
    void (*close)(pt_arrow_writer *writer);
} pt_arrow_writing;

#ifndef __cplusplus
#include "common/base/error.h"

pontis_error *pt_arrow_load_reading(const pt_arrow_reading **out);
pontis_error *pt_arrow_load_writing(const pt_arrow_writing **out);
#endif
