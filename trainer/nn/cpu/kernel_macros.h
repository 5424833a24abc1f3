/* For the loops that are laid out by hand. */
#pragma once

/* A loop over at most 16, of a count that is a constant once its function is inlined. */
#define PT_FOR_UNROLLED(i, count) _Pragma("GCC unroll 16") for (size_t i = 0; (i) < (count); (i)++)
/* A sanitizer would move the sums out of the registers. test_matmul.c checks the bounds with guard pages. */
#define PT_UNSANITIZED __attribute__((no_sanitize("address", "undefined", "thread")))
