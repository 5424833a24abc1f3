/* The mock's memory: mapped pages with margins, which are closed to the host except while work runs. */
#include <pthread.h>
#include <sys/mman.h>

#include "common/base/poison.h"
#include "tests/gpu/mock/mock.h"

#define MARGIN 4096

typedef struct allocation {
    struct allocation *next;
    char *start;
    size_t bytes;
    bool pinned;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *all;
static size_t used;

void *mock_allocate(size_t bytes, bool pinned) {
    allocation *made = malloc(sizeof *made);
    char *pages = mmap(NULL, bytes + 2 * MARGIN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!made || pages == MAP_FAILED) mock_abort("the host is out of memory");
    memset(pages + MARGIN, 0xff, bytes);
    ASAN_POISON_MEMORY_REGION(pages, MARGIN);
    ASAN_POISON_MEMORY_REGION(pages + MARGIN + bytes, MARGIN);
    if (!pinned) mprotect(pages + MARGIN, bytes, PROT_NONE);
    pthread_mutex_lock(&lock);
    *made = (allocation){.next = all, .start = pages + MARGIN, .bytes = bytes, .pinned = pinned};
    all = made;
    used += pinned ? 0 : bytes;
    pthread_mutex_unlock(&lock);
    return pages + MARGIN;
}

void mock_release(void *memory) {
    pthread_mutex_lock(&lock);
    allocation **link = &all;
    while (*link && (*link)->start != memory) link = &(*link)->next;
    allocation *found = *link;
    if (!found) mock_abort("memory is released that was not allocated");
    *link = found->next;
    used -= found->pinned ? 0 : found->bytes;
    pthread_mutex_unlock(&lock);
    ASAN_UNPOISON_MEMORY_REGION(found->start - MARGIN, found->bytes + 2 * MARGIN);
    munmap(found->start - MARGIN, found->bytes + 2 * MARGIN);
    free(found);
}

size_t mock_used_bytes(void) {
    pthread_mutex_lock(&lock);
    const size_t bytes = used;
    pthread_mutex_unlock(&lock);
    return bytes;
}

mock_memory_kind mock_kind_of(const void *memory) {
    pthread_mutex_lock(&lock);
    const allocation *own = all;
    while (own && (uintptr_t)memory - (uintptr_t)own->start > own->bytes) own = own->next;
    const mock_memory_kind kind = !own ? MOCK_PAGEABLE : own->pinned ? MOCK_PINNED : MOCK_DEVICE;
    pthread_mutex_unlock(&lock);
    return kind;
}

void mock_expose(bool exposed) {
    pthread_mutex_lock(&lock);
    for (const allocation *own = all; own; own = own->next)
        if (!own->pinned) mprotect(own->start, own->bytes, exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
    pthread_mutex_unlock(&lock);
}
