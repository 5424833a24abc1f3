/* Numbers 64-bit keys in order of first sight, in a tape's memory. */
#pragma once

#include "trainer/nn/tape.h"

typedef struct {
    size_t count;
    uint64_t *keys;  /* by number */
    uint32_t *slots; /* a number plus one, or 0 */
    size_t mask;
} pt_numbering;

/* With room for `most` different keys. Not to be used if the tape has failed. */
pt_numbering pt_numbering_new(pt_tape *tape, size_t most);
uint32_t pt_number_of(pt_numbering *numbering, uint64_t key);
