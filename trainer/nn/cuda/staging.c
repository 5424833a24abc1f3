/* Pinning memory is slow, and freeing it waits for the device, so the pool keeps all that it ever made. */
#include "trainer/nn/cuda/staging.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/buffer.h"
#include "common/base/text.h"

#define ALIGNMENT 256

struct pt_staging {
    pt_staging *next;
    atomic_uint users;
    char *pinned;
    size_t capacity, bytes;
    pt_buffer arrays; /* pt_host_array, in the order of their copies */
};

struct pt_staging_pool {
    pt_device *device;
    pthread_mutex_t lock;
    pt_staging *all;
};

pontis_error *pt_staging_pool_new(pt_device *device, pt_staging_pool **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_staging_pool){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
    return NULL;
}

void pt_staging_pool_free(pt_staging_pool *pool) {
    while (pool && pool->all) {
        pt_staging *staging = pool->all;
        pool->all = staging->next;
        pt_device_release(pool->device, staging->pinned, true);
        pt_buffer_free(&staging->arrays);
        free(staging);
    }
    free(pool);
}

static pt_staging *reuse(pt_staging_pool *pool, size_t bytes) {
    pthread_mutex_lock(&pool->lock);
    pt_staging *found = pool->all;
    while (found && (found->users || found->capacity < bytes)) found = found->next;
    if (found) found->users = 1;
    pthread_mutex_unlock(&pool->lock);
    return found;
}

static pt_staging *add(pt_staging_pool *pool, size_t bytes) {
    const size_t capacity = bytes + bytes / 4 + ALIGNMENT; /* batches vary in size */
    pt_staging *staging = malloc(sizeof *staging);
    char *pinned = staging ? pt_device_driver(pool->device)->allocate(capacity, true) : NULL;
    if (!pinned) {
        free(staging);
        return NULL;
    }
    pthread_mutex_lock(&pool->lock);
    *staging = (pt_staging){.next = pool->all, .users = 1, .pinned = pinned, .capacity = capacity};
    pool->all = staging;
    pthread_mutex_unlock(&pool->lock);
    return staging;
}

static size_t room_for(pt_host_array array) {
    return array.start ? pt_round_up(array.bytes, ALIGNMENT) : 0;
}

pontis_error *pt_staging_fill(pt_staging_pool *pool, const pt_host_array *arrays, size_t count,
                              pt_staging **out) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += room_for(arrays[i]);
    pt_staging *staging = reuse(pool, bytes);
    *out = staging = staging ? staging : add(pool, bytes);
    if (!staging)
        return PT_ERROR(PT_ENOMEM, "out of memory: %s of pinned memory for a batch; lower --prefetch",
                        pt_bytes_text(bytes).text);
    staging->bytes = staging->arrays.size = 0;
    for (size_t i = 0; i < count; staging->bytes += room_for(arrays[i++]))
        if (arrays[i].start) memcpy(staging->pinned + staging->bytes, arrays[i].start, arrays[i].bytes);
    return pt_buffer_append(&staging->arrays, arrays, count * sizeof *arrays);
}

void pt_staging_hold(pt_staging *staging) {
    staging->users++;
}

void pt_staging_drop(pt_staging *staging) {
    if (staging) staging->users--;
}

pt_host_array pt_staging_contents(const pt_staging *staging) {
    return (pt_host_array){staging->pinned, staging->bytes};
}

bool pt_staging_find(const pt_staging *staging, pt_host_array array, size_t *offset) {
    const pt_host_array *arrays = staging->arrays.data;
    *offset = 0;
    for (size_t i = 0; i < staging->arrays.size / sizeof *arrays; *offset += room_for(arrays[i++]))
        if (arrays[i].start == array.start && arrays[i].bytes >= array.bytes) return true;
    return false;
}
