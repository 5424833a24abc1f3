/* A source of typed rows, read once from its start, a batch at a time. */
#pragma once

#include "common/arrow/module.h"
#include "tools/partition/sources/stream.h"

/* A kind of source is a struct from calloc() that starts with this. One thread at a time may call `next`. */
typedef struct pt_batches pt_batches;
struct pt_batches {
    pt_typed_schema schema;
    /* Replaces the batch, with no rows at the end. `wanted` has a flag for each heading. */
    pontis_error *(*next)(pt_batches *source, const bool *wanted, pt_typed_batch *batch);
    void (*release)(pt_typed_batch *batch);
    void (*close)(pt_batches *source); /* or NULL */
};

/* `context` says what to read. Close *out in any case. */
typedef pontis_error *pt_batches_opener(const void *context, pt_batches **out);

static inline void pt_batches_close(pt_batches *source) {
    if (source && source->close) source->close(source);
    free(source);
}

/* Opens a pt_input_file of Parquet or Arrow IPC. *out stays NULL for any other format. */
pt_batches_opener pt_open_arrow;
