/* Streams of bytes that stay in memory while a shared budget lasts, and go on in a temporary file. The file
 * has no name, so nothing is left behind however the process ends. */
#pragma once

#include "common/base/buffer.h"

#define PT_SPOOL_BLOCK ((size_t)64 << 10)
#define PT_SPOOL_WINDOW ((size_t)16 << 10) /* what a reader holds, unless a piece is larger */

/* The budget and the file. Threads: any number may use spools of one scratch. */
typedef struct pt_scratch pt_scratch;

/* Close *out even after a failure. */
pontis_error *pt_scratch_open(const char *folder, size_t memory_bytes, pt_scratch **out);
/* The size that the file has reached. */
uint64_t pt_scratch_spilled(const pt_scratch *scratch);
/* Free its spools first. */
void pt_scratch_close(pt_scratch *scratch);

/* Set `scratch` and leave the rest zero. Beyond the budget it holds one block. Threads: reads may overlap. */
typedef struct {
    pt_scratch *scratch;
    pt_buffer blocks; /* where each full block is */
    char *tail;
    size_t tail_size, tail_capacity;
    size_t forgotten, sealed_size; /* blocks given back; the size, once it is sealed */
} pt_spool;

pontis_error *pt_spool_append_slowly(pt_spool *spool, const void *data, size_t bytes) PT_MUST_USE;

PT_INLINE PT_MUST_USE pontis_error *pt_spool_append(pt_spool *spool, const void *data, size_t bytes) {
    if (!bytes || bytes > spool->tail_capacity - spool->tail_size)
        return pt_spool_append_slowly(spool, data, bytes);
    memcpy(spool->tail + spool->tail_size, data, bytes);
    spool->tail_size += bytes;
    return NULL;
}

/* To write at most `most` bytes in place: fill from what pt_spool_room() returns, which is `spare` when the
 * spool has no such room at hand, and commit up to where the filling ended. */
PT_INLINE char *pt_spool_room(const pt_spool *spool, size_t most, char *spare) {
    return most <= spool->tail_capacity - spool->tail_size ? spool->tail + spool->tail_size : spare;
}

PT_INLINE PT_MUST_USE pontis_error *pt_spool_commit(pt_spool *spool, const char *room, const char *end) {
    if (!spool->tail || room != spool->tail + spool->tail_size)
        return pt_spool_append_slowly(spool, room, (size_t)(end - room));
    spool->tail_size += (size_t)(end - room);
    return NULL;
}

/* Nothing more will be added, so a spool of some size can give up the block that it holds beyond the budget.
 */
pontis_error *pt_spool_seal(pt_spool *spool) PT_MUST_USE;
/* Nothing before `offset` will be read again, so its room can be used by other spools. */
void pt_spool_forget(pt_spool *spool, uint64_t offset);
uint64_t pt_spool_size(const pt_spool *spool);
/* The range lies within the spool. */
pontis_error *pt_spool_read(const pt_spool *spool, uint64_t offset, void *into, size_t bytes) PT_MUST_USE;
/* Leaves it empty, and ready for use. */
void pt_spool_free(pt_spool *spool);

/* Reads [next, end) in pieces of any size. Set the first three members; free `window` afterwards. */
typedef struct {
    const pt_spool *spool;
    uint64_t next, end;
    pt_buffer window;
    size_t taken;
} pt_spool_reader;

/* Makes room for `bytes`, and fails unless it can read `needed` of them. */
pontis_error *pt_spool_refill(pt_spool_reader *reader, size_t bytes, size_t needed) PT_MUST_USE;

PT_INLINE bool pt_spool_at_end(const pt_spool_reader *reader) {
    return reader->taken == reader->window.size && reader->next == reader->end;
}

/* *out is not aligned, and lasts until the next call. */
PT_INLINE PT_MUST_USE pontis_error *pt_spool_take(pt_spool_reader *reader, size_t bytes, const char **out) {
    pontis_error *err =
        bytes > reader->window.size - reader->taken ? pt_spool_refill(reader, bytes, bytes) : NULL;
    if (err) return err;
    *out = (const char *)reader->window.data + reader->taken;
    reader->taken += bytes;
    return NULL;
}

/* Shows the next bytes without taking them. All may be touched, but those beyond the end mean nothing. */
PT_INLINE PT_MUST_USE pontis_error *pt_spool_peek(pt_spool_reader *reader, size_t bytes, const char **out) {
    pontis_error *err =
        bytes > reader->window.size - reader->taken ? pt_spool_refill(reader, bytes, 1) : NULL;
    if (!err) *out = (const char *)reader->window.data + reader->taken;
    return err;
}
