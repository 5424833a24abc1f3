#include "sampler/gather.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define BYTES_AHEAD 8192
#define MAX_ROWS_AHEAD 24
#define FIRST_LINES_AHEAD 96 /* rows */
#define LARGER_THAN_CACHE ((size_t)16 << 20)
#define SHORTEST_STREAMED_ROW 64
#define STAGED_FLOATS 1024

/* Into the second cache, which can wait for more lines at once than the first. */
PT_INLINE void fetch_line(const void *address) {
    __builtin_prefetch(address, 0, 2);
}

PT_INLINE void fetch_row(const char *row, size_t bytes) {
    bytes = PT_MIN(bytes, BYTES_AHEAD);
    for (size_t at = 0; at < bytes; at += PT_CACHE_LINE) fetch_line(row + at);
    fetch_line(row + bytes - 1);
}

/* Gives the row to fetch while `row` is copied. A row's first line is fetched earlier still, since its
 * address may have to be translated. */
PT_INLINE const char *look_ahead(const void *const *sources, size_t rows, size_t row, size_t ahead) {
    if (row + FIRST_LINES_AHEAD < rows) fetch_line(sources[row + FIRST_LINES_AHEAD]);
    return sources[PT_MIN(row + ahead, rows - 1)];
}

/* Fetches the first rows, and says how many. */
static size_t begin_fetching(const void *const *sources, size_t rows, size_t row_bytes) {
    const size_t ahead = PT_MIN(pt_ceil_div(BYTES_AHEAD, row_bytes), MAX_ROWS_AHEAD);
    for (size_t row = 0; row < PT_MIN(rows, FIRST_LINES_AHEAD); row++)
        fetch_row(sources[row], row < ahead ? row_bytes : 1);
    return ahead;
}

/* A streaming store saves reading the line that it overwrites, a third of the traffic. Rows are whole 4-byte
 * values, and consecutive, so the CPU still writes full lines. For each line that is copied, one of `later`
 * is fetched: a burst of fetches would hold up the stores. */
PT_INLINE void stream_row(char *to, const char *from, size_t bytes, const char *later) {
#ifdef __SSE2__
    size_t at = 0;
    int word = 0;
    for (; at < bytes && (uintptr_t)(to + at) % 16; at += 4)
        _mm_stream_si32((int *)(to + at), *(int *)memcpy(&word, from + at, 4));
    for (; at + PT_CACHE_LINE <= bytes; at += PT_CACHE_LINE) {
        fetch_line(later + at);
        for (size_t i = at; i < at + PT_CACHE_LINE; i += 16)
            _mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
    }
    fetch_line(later + PT_MIN(at, bytes - 1));
    fetch_line(later + bytes - 1);
    for (; at + 16 <= bytes; at += 16)
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    for (; at < bytes; at += 4) _mm_stream_si32((int *)(to + at), *(int *)memcpy(&word, from + at, 4));
#else
    fetch_row(later, bytes);
    memcpy(to, from, bytes);
#endif
}

static void end_streaming(void) {
#ifdef __SSE2__
    _mm_sfence();
#endif
}

void pt_gather_rows(void *matrix, const void *const *sources, size_t rows, size_t row_bytes,
                    size_t whole_bytes) {
    const size_t ahead = begin_fetching(sources, rows, row_bytes);
    const bool streams =
        whole_bytes >= LARGER_THAN_CACHE && row_bytes >= SHORTEST_STREAMED_ROW && row_bytes % 4 == 0;
    for (size_t row = 0; row < rows; row++) {
        const char *later = look_ahead(sources, rows, row, ahead);
        char *to = (char *)matrix + row * row_bytes;
        if (streams) {
            stream_row(to, sources[row], row_bytes, later);
        } else {
            fetch_row(later, row_bytes);
            memcpy(to, sources[row], row_bytes);
        }
    }
    if (streams) end_streaming();
}

/* To be streamed, a few rows at a time are widened in the nearest cache first. */
void pt_gather_floats(float *matrix, const void *const *sources, size_t rows, pt_float_type type,
                      size_t width, size_t whole_bytes) {
    const size_t row_bytes = width * pt_float_size(type);
    if (type == PT_F32) {
        pt_gather_rows(matrix, sources, rows, row_bytes, whole_bytes);
        return;
    }
    const size_t ahead = begin_fetching(sources, rows, row_bytes);
    float staged[STAGED_FLOATS];
    const bool streams = whole_bytes >= LARGER_THAN_CACHE && width <= STAGED_FLOATS;
    const size_t at_once = streams ? STAGED_FLOATS / width : rows;
    for (size_t first = 0; first < rows; first += at_once) {
        const size_t end = PT_MIN(first + at_once, rows);
        float *to = streams ? staged : matrix;
        for (size_t row = first; row < end; row++, to += width) {
            fetch_row(look_ahead(sources, rows, row, ahead), row_bytes);
            pt_widen(to, sources[row], type, width);
        }
        if (streams)
            stream_row((char *)(matrix + first * width), (const char *)staged,
                       (end - first) * width * sizeof *to, (const char *)staged);
    }
    if (streams) end_streaming();
}
