/* Two numbers in few bytes and without branches: a byte that gives their lengths, and then each without its
 * leading zeros. Both ways touch up to PT_MAX_PACKED bytes, whatever the pair takes. */
#pragma once

#include "common/base/base.h"

#define PT_MAX_PACKED 17

PT_INLINE size_t pt_byte_length(uint64_t value) {
    return (size_t)(71 - __builtin_clzll(value | 1)) / 8 - !value;
}

/* Each returns where the pair ends. */
PT_INLINE char *pt_pack_pair(char *at, uint64_t first, uint64_t second) {
    const size_t first_length = pt_byte_length(first), second_length = pt_byte_length(second);
    *at = (char)(first_length | second_length << 4);
    memcpy(at + 1, &first, sizeof first);
    memcpy(at + 1 + first_length, &second, sizeof second);
    return at + 1 + first_length + second_length;
}

PT_INLINE uint64_t pt_load_bytes(const char *at, size_t length) {
    static const uint64_t masks[] = {
        0, 0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff, UINT64_MAX};
    uint64_t value = 0;
    memcpy(&value, at, sizeof value);
    return value & masks[length];
}

PT_INLINE const char *pt_unpack_pair(const char *at, uint64_t *first, uint64_t *second) {
    const size_t first_length = (uint8_t)*at % 16, second_length = (uint8_t)*at / 16;
    *first = pt_load_bytes(at + 1, first_length);
    *second = pt_load_bytes(at + 1 + first_length, second_length);
    return at + 1 + first_length + second_length;
}
