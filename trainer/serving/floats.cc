#include "trainer/serving/floats.h"

#include <charconv>

void pt_float_digits(float value, char out[PT_FLOAT_DIGITS]) {
    *std::to_chars(out, out + PT_FLOAT_DIGITS - 1, value).ptr = '\0';
}
