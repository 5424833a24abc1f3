/* Unpacking and decoding must give the same bytes whatever the size of the reads. */
#include <stdlib.h>

#include "tests/fuzz/import.h"
#include "tools/partition/sources/stream.h"

#define MAX_BYTES (509 * 512)

/* The count of bytes, or SIZE_MAX after an error. */
static size_t read_all(const pt_input_file *file, const char *encoding, size_t step, char *into) {
    pt_stream *stream = NULL;
    pontis_error *err = pt_stream_open_text(file, encoding, &stream);
    size_t total = 0;
    for (size_t got = step; !err && got == step && total < MAX_BYTES; total += got) {
        err = pt_stream_fill(stream, step);
        got = PT_MIN(step, pt_stream_unread(stream).length);
        memcpy(into + total, pt_stream_unread(stream).text, got);
        stream->taken += got;
    }
    if (err) total = SIZE_MAX;
    pt_error_free(err);
    pt_stream_close(stream);
    return total;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const encodings[] = {NULL, "cp1252", "gb18030", "utf-16"};
    static char at_once[MAX_BYTES], in_pieces[MAX_BYTES];
    const pt_input_file file = {.name = pt_fuzz_file("bytes", data, size)};
    for (size_t i = 0; i < PT_COUNT(encodings); i++) {
        const size_t total = read_all(&file, encodings[i], MAX_BYTES, at_once);
        if (read_all(&file, encodings[i], 509, in_pieces) != total) abort();
        if (total != SIZE_MAX && memcmp(at_once, in_pieces, total) != 0) abort();
    }
    return 0;
}
