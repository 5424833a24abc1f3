#include "graph_engine/server/narrow.h"

#include "common/base/packed.h"

#define WORD sizeof(uint64_t)

PT_INLINE uint64_t number_at(const void *numbers, size_t i, size_t size) {
    return size == WORD ? ((const uint64_t *)numbers)[i] : ((const uint32_t *)numbers)[i];
}

PT_VECTORIZED static uint64_t bits_in_use(const void *numbers, size_t count, size_t size) {
    uint64_t bits = 0;
    for (size_t i = 0; size == WORD && i < count; i++) bits |= number_at(numbers, i, WORD);
    for (size_t i = 0; size != WORD && i < count; i++) bits |= number_at(numbers, i, sizeof(uint32_t));
    return bits;
}

pontis_error *pt_narrow_pack(const void *numbers, size_t count, size_t size, pt_buffer *out) {
    out->size = 0;
    if (!count) return NULL;
    const size_t width = pt_byte_length(bits_in_use(numbers, count, size) | 1);
    pontis_error *err = pt_buffer_reserve(out, 1 + count * width + WORD, 1);
    if (err) return err;
    uint8_t *to = out->data;
    *to++ = (uint8_t)width;
    /* Each store is a whole word, whose upper bytes the next one overwrites. */
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) memcpy(to + i * width, &(uint64_t){number_at(numbers, i, size)}, WORD);
    out->size = 1 + count * width;
    return NULL;
}

size_t pt_narrow_count(size_t bytes, uint8_t width, size_t size) {
    if (!bytes) return 0;
    return width && width <= size && (bytes - 1) % width == 0 ? (bytes - 1) / width : SIZE_MAX;
}

static uint8_t read_width(pt_rpc_span *array) {
    uint8_t width = 0;
    pt_rpc_span_read(array, &width, PT_MIN(array->size, 1));
    return width;
}

size_t pt_narrow_span_count(pt_rpc_span array, size_t size) {
    const size_t bytes = array.size;
    return pt_narrow_count(bytes, read_width(&array), size);
}

PT_INLINE void widen_to(const char *from, size_t count, size_t width, size_t size, char *to) {
    const size_t roomy = count - PT_MIN(count, WORD - 1); /* those that a whole word can be read at */
    const uint64_t mask = UINT64_MAX >> 8 * (WORD - width);
#pragma GCC unroll 4
    for (size_t i = 0; i < roomy; i++) {
        uint64_t number = 0;
        memcpy(&number, from + i * width, WORD);
        memcpy(to + i * size, &(uint64_t){number & mask}, size);
    }
    for (size_t i = roomy; i < count; i++) memcpy(memset(to + i * size, 0, size), from + i * width, width);
}

static void widen_run(const char *from, size_t count, size_t width, size_t size, char *to) {
    if (size == WORD)
        widen_to(from, count, width, WORD, to);
    else
        widen_to(from, count, width, sizeof(uint32_t), to);
}

void pt_narrow_unpack(const uint8_t *array, size_t count, size_t size, void *numbers) {
    if (count) widen_run((const char *)array + 1, count, array[0], size, numbers);
}

void pt_narrow_unpack_span(pt_rpc_span array, size_t size, void *numbers) {
    const size_t width = read_width(&array);
    for (size_t done = 0, count = 0; array.size; done += count) {
        char spare[WORD];
        const char *run = pt_rpc_span_next(&array, width, spare, &count);
        widen_run(run, count, width, size, (char *)numbers + done * size);
    }
}
