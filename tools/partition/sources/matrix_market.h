/* Sparse matrices in the Matrix Market format: a banner, comments, a line of sizes, and an entry a line. */
#pragma once

#include "tools/partition/sources/stream.h"

typedef struct {
    const pt_feed *file;
    const char *encoding;
    bool has_values, symmetric;
    uint64_t sizes[2], entries; /* rows and columns */
} pt_matrix;

/* Reads as far as the sizes. `file` is kept, and is NULL in *out if it does not open with the banner. */
pontis_error *pt_matrix_open(const pt_feed *file, const char *encoding, pt_matrix *out);
/* The entries with tabs between their cells, each on the line that it has in the file. `matrix` is kept. */
pt_feed pt_matrix_entries(const pt_matrix *matrix);
