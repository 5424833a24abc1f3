/* NumPy's .npy files of one or two dimensions, read some rows at a time. Any numeric type, byte order and
 * layout comes out as rows of float32 or int64. */
#pragma once

#include "common/io/file.h"

typedef struct {
    pt_path path;
    pt_input *input; /* NULL if there is no such file */
    char kind;       /* 'i', 'u', 'f' or 'b' */
    size_t item_size;
    bool big_endian;
    size_t dimensions;
    uint64_t rows, columns; /* one dimension is one column */
    bool by_column;         /* Fortran order */
    uint64_t data_offset;
} pt_npy;

/* An absent file is no error unless it is `required`. Close *out in any case. */
pontis_error *pt_npy_open(const char *folder, const char *name, bool required, pt_npy *out);
void pt_npy_close(pt_npy *array);
void pt_npy_transpose(pt_npy *array);

/* How many rows are best read at once. */
size_t pt_npy_rows_at_once(const pt_npy *array);
/* Replaces the contents of `out` with whole rows of `floats`, or else of integers. Threads: reads may
 * overlap. */
pontis_error *pt_npy_read(const pt_npy *array, uint64_t first, size_t rows, bool floats, pt_buffer *out);
