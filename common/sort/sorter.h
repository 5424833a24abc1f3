/* Sorts more records than fit in memory. Each thread fills a lane; a full lane is sorted and spooled as a
 * run, and reading merges the runs. Records are ordered by key and then by their bytes, so the result does
 * not depend on the order of arrival, the lanes or the memory. Buckets are separate sequences, which
 * different threads can read. */
#pragma once

#include "common/base/pool.h"
#include "common/sort/spool.h"

typedef struct pt_sorter pt_sorter;

typedef struct {
    uint64_t high, low;
} pt_sort_key;

typedef struct {
    pt_sort_key key;
    const char *data; /* not aligned */
    size_t size;
} pt_record;

typedef pontis_error *pt_record_visitor(void *context, const pt_record *record);

typedef struct {
    pt_scratch *scratch;
    size_t buckets, lanes;
    size_t lane_bytes; /* the memory of a lane, and of a scan */
    bool unique;       /* of equal records, a scan gives one */
} pt_sorter_settings;

pontis_error *pt_sorter_new(pt_sorter_settings settings, pt_sorter **out);
void pt_sorter_free(pt_sorter *sorter);

/* The caller fills the `size` bytes at *data before it uses the lane again. Threads: one to a lane. */
pontis_error *pt_sorter_add(pt_sorter *sorter, size_t lane, size_t bucket, pt_sort_key key, size_t size,
                            char **data) PT_MUST_USE;
/* Ends the adding, and releases the lanes. `pool` may be NULL. */
pontis_error *pt_sorter_finish(pt_sorter *sorter, pt_pool *pool);
/* Visits a bucket in order, until a visit fails or a stop signal comes. Threads: scans may overlap. */
pontis_error *pt_sorter_scan(const pt_sorter *sorter, size_t bucket, pt_record_visitor *visit, void *context);
