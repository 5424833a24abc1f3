/* Memory for bulk data: aligned, on huge pages when large, and kept between uses. */
#pragma once

#include "common/base/error.h"

/* Uninitialised and aligned to a cache line; release it with free(). NULL when memory runs out. */
void *pt_bulk_alloc(size_t bytes);
/* For such memory that threads fill once, in order. Huge pages gain nothing there: two threads may each clear
 * the same one, and a virtual machine's host has often taken the free ones back. */
void pt_bulk_use_small_pages(void *memory, size_t bytes);
/* Spares a range that is about to be written a fault for each page. */
void pt_bulk_populate(void *start, size_t bytes);
/* Like free(), but large memory returns to the system at once: the allocator would hold it for seconds. */
void pt_bulk_free(void *memory, size_t bytes);
/* Gives the system back the pages within a range that will not be read again. */
void pt_bulk_discard(const void *start, size_t bytes);

/* A growable array of bytes. Zeroed is empty, and setting `size` to 0 keeps the memory. */
typedef struct {
    void *data;
    size_t size, capacity;
} pt_buffer;

/* Each keeps the first `size` bytes, leaves new ones uninitialised, and may move `data`. After success
 * `data` is never NULL. */
pontis_error *pt_buffer_reserve(pt_buffer *buffer, size_t count, size_t item_size) PT_MUST_USE;
pontis_error *pt_buffer_resize(pt_buffer *buffer, size_t count, size_t item_size) PT_MUST_USE;
PT_MUST_USE static inline pontis_error *pt_buffer_append(pt_buffer *buffer, const void *data, size_t bytes) {
    pontis_error *err =
        bytes < buffer->capacity - buffer->size ? NULL : pt_buffer_reserve(buffer, buffer->size + bytes, 1);
    if (err || !bytes) return err;
    memcpy((char *)buffer->data + buffer->size, data, bytes);
    buffer->size += bytes;
    return NULL;
}
/* Appends formatted text. A NUL follows it, which `size` does not count. */
pontis_error *pt_buffer_printf(pt_buffer *buffer, const char *format, ...) PT_PRINTF(2, 3) PT_MUST_USE;
void pt_buffer_free(pt_buffer *buffer);
