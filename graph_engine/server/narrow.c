#include "graph_engine/server/narrow.h"

#include "common/base/packed.h"

#define WORD sizeof(uint64_t)
#define FEW 64 /* not worth setting up a shuffle for */

PT_VECTORIZED static uint64_t bits_in_use(const void *numbers, size_t count, size_t size) {
    uint64_t bits = 0;
    for (size_t i = 0; size == WORD && i < count; i++) bits |= ((const uint64_t *)numbers)[i];
    for (size_t i = 0; size != WORD && i < count; i++) bits |= ((const uint32_t *)numbers)[i];
    return bits;
}

#ifdef __x86_64__
#include <tmmintrin.h>

/* Gives how many it did. Each step moves 16 bytes, of which the next overwrites those that are too many. */
__attribute__((target("ssse3"))) static size_t resize_by_shuffle(const char *from, size_t from_size, char *to,
                                                                 size_t to_size, size_t count) {
    const size_t step = sizeof(__m128i) / PT_MAX(from_size, to_size);
    char sources[sizeof(__m128i)];
    memset(sources, -1, sizeof sources);
    for (size_t i = 0; i < step; i++)
        for (size_t byte = 0; byte < PT_MIN(from_size, to_size); byte++)
            sources[i * to_size + byte] = (char)(i * from_size + byte);
    const __m128i order = _mm_loadu_si128((const __m128i_u *)sources);
    size_t i = 0;
    for (; i + step + sizeof(__m128i) <= count; i += 2 * step) {
        const __m128i first = _mm_loadu_si128((const __m128i_u *)(from + i * from_size)),
                      second = _mm_loadu_si128((const __m128i_u *)(from + (i + step) * from_size));
        _mm_storeu_si128((__m128i_u *)(to + i * to_size), _mm_shuffle_epi8(first, order));
        _mm_storeu_si128((__m128i_u *)(to + (i + step) * to_size), _mm_shuffle_epi8(second, order));
    }
    return i;
}
#endif

/* Cuts each number short, or pads it with zeros. */
static void resize(const char *from, size_t from_size, char *to, size_t to_size, size_t count) {
    const size_t kept = PT_MIN(from_size, to_size);
    size_t i = 0;
#ifdef __x86_64__
    if (count >= FEW && __builtin_cpu_supports("ssse3"))
        i = resize_by_shuffle(from, from_size, to, to_size, count);
#endif
    for (; i + WORD <= count; i++) /* so both arrays have a whole word left */
        memcpy(to + i * to_size, &(uint64_t){pt_load_bytes(from + i * from_size, kept)}, WORD);
    for (; i < count; i++)
        for (size_t byte = 0; byte < to_size; byte++)
            to[i * to_size + byte] = (char)(byte < kept ? from[i * from_size + byte] : 0);
}

pontis_error *pt_narrow_pack(const void *numbers, size_t count, size_t size, uint64_t bound, pt_buffer *out) {
    out->size = 0;
    if (!count) return NULL;
    const size_t width = pt_byte_length((bound ? bound - 1 : bits_in_use(numbers, count, size)) | 1);
    pontis_error *err = pt_buffer_resize(out, 1 + count * width, 1);
    if (err) return err;
    *(uint8_t *)out->data = (uint8_t)width;
    resize(numbers, size, (char *)out->data + 1, width, count);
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

void pt_narrow_unpack(const uint8_t *array, size_t count, size_t size, void *numbers) {
    if (count) resize((const char *)array + 1, array[0], numbers, size, count);
}

void pt_narrow_unpack_span(pt_rpc_span array, size_t size, void *numbers) {
    const size_t width = read_width(&array);
    for (size_t done = 0, count = 0; array.size; done += count) {
        char spare[WORD];
        count = SIZE_MAX;
        const char *run = pt_rpc_span_next(&array, width, spare, &count);
        resize(run, width, (char *)numbers + done * size, size, count);
    }
}
