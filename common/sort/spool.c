#include "common/sort/spool.h"

#include <pthread.h>
#include <unistd.h>

#include "common/io/file.h"

#define SMALLEST_TAIL 512
#define BLOCKS_PER_SLAB 32 /* a huge page */

struct pt_scratch {
    pt_path folder;
    int fd;
    pthread_mutex_t lock;
    size_t blocks_left;                     /* of the memory budget, beyond the slabs */
    pt_buffer slabs;                        /* pointers to the memory, which is kept to the end */
    pt_buffer free_in_memory, free_in_file; /* blocks */
    uint64_t file_bytes;
};

typedef struct {
    char *memory; /* NULL if it is in the file */
    uint64_t offset;
} block;

pontis_error *pt_scratch_open(const char *folder, size_t memory_bytes, pt_scratch **out) {
    pt_scratch *scratch = *out = malloc(sizeof *scratch);
    if (!scratch) return pt_out_of_memory();
    *scratch = (pt_scratch){.folder = pt_path_of(folder),
                            .fd = -1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .blocks_left = memory_bytes / PT_SPOOL_BLOCK};
    return pt_temporary_file_open(folder, &scratch->fd);
}

uint64_t pt_scratch_spilled(const pt_scratch *scratch) {
    return scratch->file_bytes;
}

void pt_scratch_close(pt_scratch *scratch) {
    if (!scratch) return;
    if (scratch->fd >= 0) close(scratch->fd);
    for (size_t i = 0; i < scratch->slabs.size / sizeof(char *); i++) free(((char **)scratch->slabs.data)[i]);
    pt_buffer_free(&scratch->slabs);
    pt_buffer_free(&scratch->free_in_memory);
    pt_buffer_free(&scratch->free_in_file);
    free(scratch);
}

static pontis_error *add_slab(pt_scratch *scratch) {
    const size_t count = PT_MIN(scratch->blocks_left, BLOCKS_PER_SLAB);
    char *slab = pt_bulk_alloc(count * PT_SPOOL_BLOCK);
    pontis_error *err =
        slab ? pt_buffer_append(&scratch->slabs, (const void *)&slab, sizeof slab) : pt_out_of_memory();
    if (err) free(slab);
    scratch->blocks_left -= count;
    for (size_t i = 0; !err && i < count; i++)
        err = pt_buffer_append(&scratch->free_in_memory, &(block){.memory = slab + i * PT_SPOOL_BLOCK},
                               sizeof(block));
    return err;
}

/* In memory if there is any left, and otherwise in the file. */
static pontis_error *claim_block(pt_scratch *scratch, block *out) {
    pthread_mutex_lock(&scratch->lock);
    pontis_error *err = !scratch->free_in_memory.size && scratch->blocks_left ? add_slab(scratch) : NULL;
    pt_buffer *unused = scratch->free_in_memory.size ? &scratch->free_in_memory : &scratch->free_in_file;
    if (unused->size) {
        unused->size -= sizeof *out;
        memcpy(out, (char *)unused->data + unused->size, sizeof *out);
    } else {
        *out = (block){.offset = scratch->file_bytes};
        scratch->file_bytes += PT_SPOOL_BLOCK;
    }
    pthread_mutex_unlock(&scratch->lock);
    return err;
}

/* If this fails, the block is merely not used again. */
static void release_block(pt_scratch *scratch, block full) {
    pthread_mutex_lock(&scratch->lock);
    pt_error_free(pt_buffer_append(full.memory ? &scratch->free_in_memory : &scratch->free_in_file, &full,
                                   sizeof full));
    pthread_mutex_unlock(&scratch->lock);
}

static pontis_error *transfer(const pt_scratch *scratch, bool writing, uint64_t offset, char *data,
                              size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const off_t at = (off_t)(offset + done);
        const ssize_t moved = writing ? pwrite(scratch->fd, data + done, bytes - done, at)
                                      : pread(scratch->fd, data + done, bytes - done, at);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0)
            return PT_OS_ERROR(moved ? errno : EIO, "%s a temporary file in %s", writing ? "write" : "read",
                               scratch->folder.text);
        done += (size_t)moved;
    }
    return NULL;
}

/* The tail is copied and used again, because it is in the cache. */
static pontis_error *retire_tail(pt_spool *spool) {
    block full = {0};
    pontis_error *err = claim_block(spool->scratch, &full);
    if (!err && full.memory)
        memcpy(full.memory, spool->tail, spool->tail_size);
    else if (!err)
        err = transfer(spool->scratch, true, full.offset, spool->tail, spool->tail_size);
    spool->tail_size = 0;
    return err ? err : pt_buffer_append(&spool->blocks, &full, sizeof full);
}

/* The first block starts small, because most spools of a small graph stay so. */
static pontis_error *make_room(pt_spool *spool) {
    pontis_error *err = spool->tail_size == PT_SPOOL_BLOCK ? retire_tail(spool) : NULL;
    if (err || spool->tail_size < spool->tail_capacity) return err;
    const size_t capacity = spool->blocks.size
                                ? PT_SPOOL_BLOCK
                                : PT_MIN(PT_MAX(4 * spool->tail_capacity, SMALLEST_TAIL), PT_SPOOL_BLOCK);
    char *tail = realloc(spool->tail, capacity);
    if (!tail) return pt_out_of_memory();
    spool->tail = tail;
    spool->tail_capacity = capacity;
    return NULL;
}

pontis_error *pt_spool_append_slowly(pt_spool *spool, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        pontis_error *err = make_room(spool);
        if (err) return err;
        const size_t piece = PT_MIN(bytes - done, spool->tail_capacity - spool->tail_size);
        memcpy(spool->tail + spool->tail_size, (const char *)data + done, piece);
        spool->tail_size += piece;
        done += piece;
    }
    return NULL;
}

static size_t block_count(const pt_spool *spool) {
    return spool->blocks.size / sizeof(block);
}

uint64_t pt_spool_size(const pt_spool *spool) {
    return spool->sealed_size ? spool->sealed_size : block_count(spool) * PT_SPOOL_BLOCK + spool->tail_size;
}

pontis_error *pt_spool_read(const pt_spool *spool, uint64_t offset, void *into, size_t bytes) {
    const block *blocks = spool->blocks.data;
    pontis_error *err = NULL;
    for (size_t done = 0, piece = 0; !err && done < bytes; done += piece) {
        const size_t number = (offset + done) / PT_SPOOL_BLOCK, within = (offset + done) % PT_SPOOL_BLOCK;
        const block source = number < block_count(spool) ? blocks[number] : (block){.memory = spool->tail};
        piece = PT_MIN(bytes - done, PT_SPOOL_BLOCK - within);
        if (source.memory)
            memcpy((char *)into + done, source.memory + within, piece);
        else
            err = transfer(spool->scratch, false, source.offset + within, (char *)into + done, piece);
    }
    return err;
}

pontis_error *pt_spool_seal(pt_spool *spool) {
    if (!spool->blocks.size || !spool->tail_size) return NULL;
    spool->sealed_size = pt_spool_size(spool);
    pontis_error *err = retire_tail(spool);
    free(spool->tail);
    spool->tail = NULL;
    spool->tail_capacity = 0;
    return err;
}

void pt_spool_forget(pt_spool *spool, uint64_t offset) {
    const block *blocks = spool->blocks.data;
    while (spool->forgotten < PT_MIN(offset / PT_SPOOL_BLOCK, block_count(spool)))
        release_block(spool->scratch, blocks[spool->forgotten++]);
}

void pt_spool_free(pt_spool *spool) {
    pt_spool_forget(spool, UINT64_MAX);
    pt_buffer_free(&spool->blocks);
    free(spool->tail);
    *spool = (pt_spool){.scratch = spool->scratch};
}

pontis_error *pt_spool_refill(pt_spool_reader *reader, size_t bytes, size_t needed) {
    pt_buffer *window = &reader->window;
    const size_t kept = window->size - reader->taken;
    const size_t more = PT_MIN(PT_MAX(bytes, PT_SPOOL_WINDOW) - kept, reader->end - reader->next);
    if (kept + more < needed) return PT_ERROR(PT_EIO, "a temporary file ends in the middle of a record");
    if (kept) memmove(window->data, (char *)window->data + reader->taken, kept);
    window->size = kept;
    reader->taken = 0;
    pontis_error *err = pt_buffer_reserve(window, PT_MAX(kept + more, bytes), 1);
    if (!err) window->size += more;
    if (!err) err = pt_spool_read(reader->spool, reader->next, (char *)window->data + kept, more);
    reader->next += more;
    return err;
}
