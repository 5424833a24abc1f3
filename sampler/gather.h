/* Copying scattered rows into a matrix, at the speed of memory. */
#pragma once

#include "common/base/float_type.h"

/* Row i of `matrix` becomes the `row_bytes` at sources[i]. `whole_bytes` is the size of the whole matrix that
 * this call fills a part of: one that no cache could hold is written past the cache. */
void pt_gather_rows(void *matrix, const void *const *sources, size_t rows, size_t row_bytes,
                    size_t whole_bytes);
/* The same for rows of `width` floats of any type, which become float32. */
void pt_gather_floats(float *matrix, const void *const *sources, size_t rows, pt_float_type type,
                      size_t width, size_t whole_bytes);
