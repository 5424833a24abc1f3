#include "client/core/prefetcher.h"

typedef struct {
    pt_prefetcher *prefetcher;
    void *item;
    uint64_t position; /* in the order of starting */
    pontis_future future;
} slot;

struct pt_prefetcher {
    pontis_job make;
    uint64_t started, taken;
    _Atomic uint64_t first_failed;
    pontis_error *failure;
    size_t count;
    slot slots[];
};

static pontis_error *make_item(pontis_graph *graph, void *context) {
    const slot *own = context;
    pt_prefetcher *prefetcher = own->prefetcher;
    if (own->position > prefetcher->first_failed) return PT_ERROR(PT_ECANCELLED, "an earlier batch failed");
    pontis_error *err = prefetcher->make(graph, own->item);
    if (err) prefetcher->first_failed = own->position;
    return err;
}

pontis_error *pt_prefetcher_new(pontis_graph *graph, pontis_job make, void *items, size_t item_bytes,
                                size_t count, pt_prefetcher **out) {
    pt_prefetcher *prefetcher = *out = malloc(sizeof *prefetcher + count * sizeof(slot));
    if (!prefetcher) return pt_out_of_memory();
    *prefetcher = (pt_prefetcher){.make = make, .first_failed = UINT64_MAX, .count = count};
    for (size_t i = 0; i < count; i++) {
        slot *own = &prefetcher->slots[i];
        *own = (slot){.prefetcher = prefetcher, .item = (char *)items + i * item_bytes};
        pt_future_init(&own->future, graph, make_item, own);
    }
    return NULL;
}

void pt_prefetcher_free(pt_prefetcher *prefetcher) {
    if (!prefetcher) return;
    /* Newest first: those are still queued, and need not be made at all. */
    for (size_t i = prefetcher->count; i--;)
        pt_future_release(&prefetcher->slots[(prefetcher->started + i) % prefetcher->count].future);
    pt_error_free(prefetcher->failure);
    free(prefetcher);
}

void *pt_prefetcher_vacant(const pt_prefetcher *prefetcher) {
    const bool is_full = prefetcher->started - prefetcher->taken == prefetcher->count - 1;
    return is_full ? NULL : prefetcher->slots[prefetcher->started % prefetcher->count].item;
}

void pt_prefetcher_start(pt_prefetcher *prefetcher) {
    slot *own = &prefetcher->slots[prefetcher->started % prefetcher->count];
    own->position = prefetcher->started++;
    pt_future_start(&own->future);
}

void *pt_prefetcher_take(pt_prefetcher *prefetcher) {
    if (prefetcher->failure || prefetcher->taken == prefetcher->started) return NULL;
    return prefetcher->slots[prefetcher->taken++ % prefetcher->count].item;
}

pontis_error *pt_prefetcher_wait(pt_prefetcher *prefetcher) {
    slot *own = &prefetcher->slots[(prefetcher->taken + prefetcher->count - 1) % prefetcher->count];
    if (!prefetcher->failure && prefetcher->taken) prefetcher->failure = pt_future_wait(&own->future);
    return pt_error_copy(prefetcher->failure);
}
