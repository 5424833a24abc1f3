/* Writes a Parquet file row by row, and holds no more than a row group in memory. */
#pragma once

#include "common/arrow/module.h"

/* Gets the file's bytes in order. */
typedef pontis_error *pt_parquet_sink(void *context, const void *data, size_t bytes);

/* Zeroed is closed. It must not move while it is open. */
typedef struct {
    const pt_arrow_writing *module;
    pt_arrow_writer *file;
    pt_parquet_sink *sink;
    void *context;
    pontis_error *sink_error;
} pt_parquet_writer;

/* The columns are copied. Close *out even after a failure. */
pontis_error *pt_parquet_open(const pt_parquet_column *columns, size_t count, pt_parquet_sink *sink,
                              void *context, pt_parquet_writer *out);
/* Copies a cell for each column. */
pontis_error *pt_parquet_add(pt_parquet_writer *writer, const pt_parquet_cell *row);
/* After this the sink has had the whole file. */
pontis_error *pt_parquet_finish(pt_parquet_writer *writer);
/* Gives the sink nothing more. */
void pt_parquet_close(pt_parquet_writer *writer);
