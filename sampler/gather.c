#include "sampler/gather.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define BYTES_AHEAD 2048
#define MAX_ROWS_AHEAD 16
#define LARGER_THAN_CACHE ((size_t)16 << 20)
#define SHORTEST_STREAMED_ROW 64
#define STAGED_FLOATS 1024

/* A streaming store saves reading the line that it overwrites, a third of the traffic. Rows are whole 4-byte
 * values, and consecutive, so the CPU still writes full lines. */
PT_INLINE void stream_row(char *to, const char *from, size_t bytes) {
#ifdef __SSE2__
    size_t at = 0;
    int word = 0;
    for (; (uintptr_t)(to + at) % 16; at += 4)
        _mm_stream_si32((int *)(to + at), *(int *)memcpy(&word, from + at, 4));
    for (; at + 16 <= bytes; at += 16)
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    for (; at < bytes; at += 4) _mm_stream_si32((int *)(to + at), *(int *)memcpy(&word, from + at, 4));
#else
    memcpy(to, from, bytes);
#endif
}

PT_INLINE void fetch_row(const char *row, size_t bytes) {
    bytes = PT_MIN(bytes, BYTES_AHEAD);
    for (size_t at = 0; at < bytes; at += PT_CACHE_LINE) __builtin_prefetch(row + at);
    __builtin_prefetch(row + bytes - 1);
}

static size_t rows_ahead(size_t row_bytes) {
    return PT_MIN(pt_ceil_div(BYTES_AHEAD, row_bytes), MAX_ROWS_AHEAD);
}

static void end_streaming(void) {
#ifdef __SSE2__
    _mm_sfence();
#endif
}

void pt_gather_rows(void *matrix, const void *const *sources, size_t rows, size_t row_bytes,
                    size_t whole_bytes) {
    const size_t ahead = rows_ahead(row_bytes);
    const bool streams =
        whole_bytes >= LARGER_THAN_CACHE && row_bytes >= SHORTEST_STREAMED_ROW && row_bytes % 4 == 0;
    for (size_t row = 0; row < rows; row++) {
        if (row + ahead < rows) fetch_row(sources[row + ahead], row_bytes);
        char *to = (char *)matrix + row * row_bytes;
        if (streams)
            stream_row(to, sources[row], row_bytes);
        else
            memcpy(to, sources[row], row_bytes);
    }
    if (streams) end_streaming();
}

/* To be streamed, a few rows at a time are widened in the nearest cache first. */
void pt_gather_floats(float *matrix, const void *const *sources, size_t rows, pt_float_type type,
                      size_t width, size_t whole_bytes) {
    const size_t row_bytes = width * pt_float_size(type), ahead = rows_ahead(row_bytes);
    if (type == PT_F32) {
        pt_gather_rows(matrix, sources, rows, row_bytes, whole_bytes);
        return;
    }
    float staged[STAGED_FLOATS];
    const bool streams = whole_bytes >= LARGER_THAN_CACHE && width <= STAGED_FLOATS;
    const size_t at_once = streams ? STAGED_FLOATS / width : rows;
    for (size_t first = 0; first < rows; first += at_once) {
        const size_t end = PT_MIN(first + at_once, rows);
        float *to = streams ? staged : matrix;
        for (size_t row = first; row < end; row++, to += width) {
            if (row + ahead < rows) fetch_row(sources[row + ahead], row_bytes);
            pt_widen(to, sources[row], type, width);
        }
        if (streams)
            stream_row((char *)(matrix + first * width), (const char *)staged,
                       (end - first) * width * sizeof *to);
    }
    if (streams) end_streaming();
}
