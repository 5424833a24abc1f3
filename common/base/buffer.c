#include "common/base/buffer.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)
#define LEAST_POPULATED ((size_t)64 << 10)
#define MAX_BUFFER ((size_t)1 << 46)

void *pt_bulk_alloc(size_t bytes) {
    void *memory = NULL;
    const bool huge = bytes >= HUGE_PAGE;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : PT_CACHE_LINE, PT_MAX(bytes, 1))) return NULL;
    /* Random reads of a large array spend most of their time on TLB misses otherwise. */
    if (huge) madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void pt_bulk_use_small_pages(void *memory, size_t bytes) {
    if (bytes >= HUGE_PAGE) madvise(memory, bytes, MADV_NOHUGEPAGE);
}

void pt_bulk_populate(void *start, size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (uintptr_t)start % page;
    if (bytes >= LEAST_POPULATED) madvise((char *)start - before, before + bytes, MADV_POPULATE_WRITE);
}

void pt_bulk_discard(const void *start, size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)start % page;
    if (bytes > skipped) madvise((char *)start + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

void pt_bulk_free(void *memory, size_t bytes) {
    if (bytes >= HUGE_PAGE) pt_bulk_discard(memory, bytes);
    free(memory);
}

pontis_error *pt_buffer_reserve(pt_buffer *buffer, size_t count, size_t item_size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > MAX_BUFFER)
        return PT_ERROR(PT_ENOMEM, "out of memory: %zu items of %zu bytes", count, item_size);
    if (buffer->data && bytes <= buffer->capacity) return NULL;
    /* The slack lets a slightly larger next batch reuse the memory; untouched, it costs nothing. */
    const size_t capacity = PT_MAX(bytes + bytes / 8 + PT_CACHE_LINE, 2 * buffer->capacity);
    void *data = pt_bulk_alloc(capacity);
    if (!data) return PT_ERROR(PT_ENOMEM, "out of memory: %zu bytes", bytes);
    if (buffer->data) memcpy(data, buffer->data, buffer->size);
    pt_bulk_free(buffer->data, buffer->capacity);
    buffer->data = data;
    buffer->capacity = capacity;
    return NULL;
}

pontis_error *pt_buffer_resize(pt_buffer *buffer, size_t count, size_t item_size) {
    pontis_error *err = pt_buffer_reserve(buffer, count, item_size);
    if (!err) buffer->size = count * item_size;
    return err;
}

pontis_error *pt_buffer_printf(pt_buffer *buffer, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) return pt_out_of_memory();
    pontis_error *err = pt_buffer_append(buffer, text, (size_t)length + 1);
    if (!err) buffer->size--;
    free(text);
    return err;
}

void pt_buffer_free(pt_buffer *buffer) {
    pt_bulk_free(buffer->data, buffer->capacity);
    *buffer = (pt_buffer){0};
}
