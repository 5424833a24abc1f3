#include "common/base/slab.h"

#define FIRST_PIECE ((size_t)2 * PT_LARGEST_IN_SLAB)
#define LARGEST_PIECE (PT_HUGE_ARRAY + sizeof(piece))

/* The start of an allocation. */
typedef struct pt_slab_piece {
    struct pt_slab_piece *next, **link;
    char rest_of_line[PT_CACHE_LINE - 2 * sizeof(void *)];
} piece;

static void *add_piece(pt_slab *slab, size_t bytes) {
    piece *added = pt_bulk_alloc(sizeof *added + bytes);
    if (!added) return NULL;
    /* Memory that was used before has small pages, and keeps them until it is given back. */
    if (bytes >= PT_HUGE_ARRAY) pt_bulk_discard(added, sizeof *added + bytes);
    *added = (piece){.next = slab->pieces, .link = &slab->pieces};
    if (added->next) added->next->link = &added->next;
    slab->pieces = added;
    slab->bytes += sizeof *added + bytes;
    return added + 1;
}

/* An array that nearly fills a huge page gets all of it. */
static size_t whole_size(size_t bytes) {
    return bytes > PT_HUGE_ARRAY - PT_LARGEST_IN_SLAB ? PT_MAX(bytes, PT_HUGE_ARRAY) : bytes;
}

static void *take(pt_slab *slab, size_t bytes) {
    if (bytes > PT_LARGEST_IN_SLAB) return add_piece(slab, whole_size(bytes));
    void **unused = &slab->unused[bytes / sizeof(void *)], *array = *unused;
    if (array) {
        *unused = *(void **)array;
        return array;
    }
    if (slab->left && bytes % PT_CACHE_LINE == 0) { /* a piece ends with a line */
        slab->next += slab->left % PT_CACHE_LINE;
        slab->left -= slab->left % PT_CACHE_LINE;
    }
    if (bytes > slab->left) {
        const size_t size =
            PT_MIN(PT_MAX(pt_round_up(slab->bytes, FIRST_PIECE), FIRST_PIECE), LARGEST_PIECE) - sizeof(piece);
        char *start = add_piece(slab, size);
        if (!start) return NULL;
        slab->next = start;
        slab->left = size;
    }
    slab->next += bytes;
    slab->left -= bytes;
    return slab->next - bytes;
}

static void give_back(pt_slab *slab, void *array, size_t bytes) {
    if (bytes <= PT_LARGEST_IN_SLAB) {
        *(void **)array = slab->unused[bytes / sizeof(void *)];
        slab->unused[bytes / sizeof(void *)] = array;
        return;
    }
    piece *own = (piece *)array - 1;
    *own->link = own->next;
    if (own->next) own->next->link = own->link;
    slab->bytes -= sizeof *own + whole_size(bytes);
    pt_bulk_free(own, sizeof *own + bytes);
}

void *pt_slab_grow(pt_slab *slab, void *array, size_t bytes, size_t new_bytes) {
    void *grown = take(slab, pt_round_up(new_bytes, sizeof(void *)));
    if (!grown || !bytes) return grown;
    memcpy(grown, array, bytes);
    give_back(slab, array, pt_round_up(bytes, sizeof(void *)));
    return grown;
}

void pt_slab_free(pt_slab *slab) {
    for (piece *one = slab->pieces, *next = NULL; one; one = next) {
        next = one->next;
        free(one);
    }
    *slab = (pt_slab){0};
}
