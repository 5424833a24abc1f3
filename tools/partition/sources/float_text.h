/* Floats from and to text. The usual ones bypass the C library, which is slower, but only where that is
 * exact. */
#pragma once

#include "tools/partition/sources/scanner.h"

/* A decimal number, rounded correctly, or a word for NaN or infinity. Too large a number gives infinity. */
bool pt_parse_float(pt_string_view token, float *out);
/* Text that pt_parse_float() reads back exactly, made quickly; a whole number below 2^63 is plain digits.
 * Returns its length. A NUL follows it. */
size_t pt_write_float(float value, char text[static 24]);
/* Writes digits / 10^decimals, without a NUL. */
pt_string_view pt_write_decimal(uint64_t digits, int decimals, char *text);

static inline bool pt_is_number(pt_string_view token) {
    return pt_parse_float(token, &(float){0});
}
