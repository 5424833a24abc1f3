#include "common/io/object_store/reader.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/io/object_store/object_store.h"

#define WINDOWS 4 /* a matrix by columns, or several threads, read in as many places */
#define SMALLEST_WINDOW ((size_t)64 << 10)
#define LARGEST_WINDOW ((size_t)4 << 20)

typedef struct {
    uint64_t offset, last_use;
    pt_buffer bytes;
} window;

struct pt_url_reader {
    pt_stored_file file;
    pthread_mutex_t lock;
    window windows[WINDOWS];
    uint64_t uses;
    char url[];
};

pontis_error *pt_url_reader_open(const char *url, pt_url_reader **out, uint64_t *size) {
    pt_stored_file file;
    pontis_error *err = pt_url_inspect(url, &file);
    if (err) return err;
    if (file.kind == PT_PATH_ABSENT) return PT_OS_ERROR(ENOENT, "open %s", url);
    if (file.kind == PT_PATH_FOLDER) return PT_ERROR(PT_EIO, "open %s: it is a folder", url);
    pt_url_reader *reader = *out = calloc(1, sizeof *reader + strlen(url) + 1);
    if (!reader) return pt_out_of_memory();
    reader->file = file;
    pthread_mutex_init(&reader->lock, NULL);
    memcpy(reader->url, url, strlen(url) + 1);
    *size = file.size;
    return NULL;
}

/* Gives a window that holds `offset`. One that ends there moves on, and grows. */
static pontis_error *find_window(pt_url_reader *reader, uint64_t offset, size_t wanted, window **out) {
    window *oldest = reader->windows, *before = NULL;
    for (window *each = reader->windows; each < reader->windows + WINDOWS; each++) {
        *out = each;
        if (offset >= each->offset && offset - each->offset < each->bytes.size) return NULL;
        if (offset == each->offset + each->bytes.size) before = each;
        if (each->last_use < oldest->last_use) oldest = each;
    }
    window *chosen = *out = before ? before : oldest;
    size_t bytes = PT_MAX(wanted, before ? PT_MIN(4 * before->bytes.size, LARGEST_WINDOW) : 0);
    bytes = PT_MIN(PT_MAX(bytes, SMALLEST_WINDOW), reader->file.size - offset);
    chosen->offset = offset;
    chosen->bytes.size = 0;
    pontis_error *err = pt_buffer_reserve(&chosen->bytes, bytes, 1);
    if (!err) err = pt_url_read(reader->url, &reader->file, offset, chosen->bytes.data, bytes);
    if (!err) chosen->bytes.size = bytes;
    return err;
}

pontis_error *pt_url_reader_read(pt_url_reader *reader, uint64_t offset, void *into, size_t bytes) {
    if (bytes >= LARGEST_WINDOW) return pt_url_read(reader->url, &reader->file, offset, into, bytes);
    pontis_error *err = NULL;
    pthread_mutex_lock(&reader->lock);
    while (bytes) {
        window *found = NULL;
        err = find_window(reader, offset, bytes, &found);
        if (err) break;
        const size_t skipped = offset - found->offset, taken = PT_MIN(bytes, found->bytes.size - skipped);
        into = mempcpy(into, (const char *)found->bytes.data + skipped, taken);
        found->last_use = ++reader->uses;
        offset += taken;
        bytes -= taken;
    }
    pthread_mutex_unlock(&reader->lock);
    return err;
}

void pt_url_reader_close(pt_url_reader *reader) {
    if (!reader) return;
    for (size_t i = 0; i < WINDOWS; i++) pt_buffer_free(&reader->windows[i].bytes);
    pthread_mutex_destroy(&reader->lock);
    free(reader);
}
