/* A ring of items, such as batches, that the graph's threads make ahead of their use.
 *
 * Items are delivered in the order in which they were started. The caller may use the one that it took last
 * until it takes the next, so a ring of n items makes at most n - 1 ahead. Once an item has failed, no later
 * one is made or delivered: each would only wait out a timeout of its own. */
#pragma once

#include "client/core/future.h"

typedef struct pt_prefetcher pt_prefetcher;

/* `items` is an array of `count` items of `item_bytes` each, and is borrowed. `make` is given one of them. */
pontis_error *pt_prefetcher_new(pontis_graph *graph, pontis_job make, void *items, size_t item_bytes,
                                size_t count, pt_prefetcher **out);
/* Drops the items that are still queued, and waits for those that are being made. */
void pt_prefetcher_free(pt_prefetcher *prefetcher);

/* The item to start next, for the caller to say what it is to become. NULL if the ring is full. */
void *pt_prefetcher_vacant(const pt_prefetcher *prefetcher);
void pt_prefetcher_start(pt_prefetcher *prefetcher);
/* Gives up the item that was taken last, so that it can be started again, and gives the next, or NULL if none
 * has been started. That may not be ready: call pt_prefetcher_wait() before using it. */
void *pt_prefetcher_take(pt_prefetcher *prefetcher);
/* Waits for the item that was taken last. After a failure, every call gives that failure. */
pontis_error *pt_prefetcher_wait(pt_prefetcher *prefetcher);
