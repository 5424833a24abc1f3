/* Floats in replies. printf() would take longer to write an embedding than the model takes to make it. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#define PT_FLOAT_DIGITS 24

/* The fewest digits that read back exactly, and a NUL. */
void pt_float_digits(float value, char out[PT_FLOAT_DIGITS]);

#ifdef __cplusplus
}
#endif
