/* Floats that are stored in 16 bits. Arithmetic is always in float32, so these are only narrowed and widened.
 * Narrowing rounds to the nearest, and a tie to the even one. Both give the same bits on every CPU. */
#pragma once

#include "common/base/base.h"

/* Append only: <pontis/pontis.h> publishes the same numbers. */
typedef enum { PT_F32, PT_F16, PT_BF16, PT_FLOAT_TYPES } pt_float_type;

extern const char *const pt_float_type_names[PT_FLOAT_TYPES];

static inline size_t pt_float_size(pt_float_type type) {
    return type == PT_F32 ? sizeof(float) : sizeof(uint16_t);
}

/* The largest finite value. */
float pt_float_max(pt_float_type type);

/* In these, the stored values need not be aligned. */

void pt_widen(float *restrict to, const void *restrict from, pt_float_type type, size_t count);
/* to += scale * from, for a type of 16 bits. */
void pt_add_widened(float *restrict to, const void *restrict from, pt_float_type type, float scale,
                    size_t count);
/* Gives the position of the first value that has no finite result in 16 bits, or else `count`. */
size_t pt_narrow(void *restrict to, const float *restrict from, pt_float_type type, size_t count) PT_MUST_USE;
/* Sets each to NaN. */
void pt_fill_nan(void *to, pt_float_type type, size_t count);
