/* A narrow array is how whole numbers travel in protocol 2: a byte that gives a width, and then each number
 * in that many bytes, little-endian. Unlike varints,
 * such numbers are written and read without a branch. */
#pragma once

#include "common/base/buffer.h"
#include "common/net/rpc/fields.h"

/* Replaces what `out` holds. The numbers take `size` bytes each, which is 4 or 8. None give no bytes. A
 * `bound` that all are known to be below saves looking for the largest, and 0 is none. */
pontis_error *pt_narrow_pack(const void *numbers, size_t count, size_t size, uint64_t bound, pt_buffer *out);

/* How many numbers an array of `bytes` has, given its first. SIZE_MAX if it is not one of numbers that fit in
 * `size` bytes. */
size_t pt_narrow_count(size_t bytes, uint8_t width, size_t size);
/* The same for an array that has arrived. */
size_t pt_narrow_span_count(pt_rpc_span array, size_t size);

/* Each writes all numbers of an array that has been counted, in `size` bytes each. */
void pt_narrow_unpack(const uint8_t *array, size_t count, size_t size, void *numbers);
void pt_narrow_unpack_span(pt_rpc_span array, size_t size, void *numbers);
