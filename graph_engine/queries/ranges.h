/* Rows that name a range of ranks: the key is the first, and the other is how many. */
#pragma once

#include "graph_engine/queries/query.h"

/* Each range must be non-empty and lie in one partition. */
static inline pontis_error *pt_check_ranges(const pt_manifest *manifest, pt_entity entity,
                                            const pt_request *request) {
    const pt_handle_map *map = &manifest->maps[entity];
    if (pt_has_updates(manifest))
        return PT_ERROR(PT_EINVAL, "%s is for the build's own version", request->query->method);
    for (size_t row = 0; row < request->rows; row++) {
        const uint64_t first = request->arguments[PT_ARG_KEYS][row],
                       count = request->arguments[PT_ARG_OTHERS][row];
        if (!count || count > map->ends[pt_partition_of(map, first)] - first)
            return PT_ERROR(PT_ERANGE, "the range at position %zu is empty or leaves its partition", row);
    }
    return NULL;
}

/* Most rows of a request name one of a few ranges, so their sums are worth remembering. Zeroed is empty. */
#define PT_REMEMBERED_SUMS 256

typedef struct {
    struct {
        uint64_t first, count;
        double sum;
    } slots[PT_REMEMBERED_SUMS];
} pt_range_sums;

/* Draws from a row's range. `base` is the partition's first rank, from which the tree and the answer count.
 */
static inline uint64_t pt_draw_in_range(const pt_weight_tree *tree, uint64_t base, const pt_request *request,
                                        size_t row, pt_range_sums *sums) {
    const uint64_t first = request->arguments[PT_ARG_KEYS][row],
                   count = request->arguments[PT_ARG_OTHERS][row];
    const uint64_t begin = first - base;
    const size_t at = pt_scale(first * PT_GOLDEN_STEP, PT_REMEMBERED_SUMS);
    if (sums->slots[at].first != first || sums->slots[at].count != count) {
        sums->slots[at].first = first;
        sums->slots[at].count = count;
        sums->slots[at].sum = pt_weight_tree_sum(tree, begin, begin + count);
    }
    pt_random random = pt_random_stream(request->seed, pt_request_position(request, row));
    return pt_weight_tree_find(tree, begin, begin + count, pt_random_unit(&random) * sums->slots[at].sum);
}
