/* Builds a hierarchical navigable small world (Malkov and Yashunin, 2018) with hnswlib: a graph that links
 * each point to near ones, by Euclidean distance. hnswlib cannot search beside an insertion, nor in a mapped
 * file, and before version 0.7 it cannot hide rows. So its links are copied out, and vector_search.c walks
 * them.
 *
 * Every row is on level 0, every 16th on level 1, and so on. So row 0 is on all, and each is a plain array.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PT_HNSW_LEVELS 7
#define PT_HNSW_LEVEL_BITS 4
#define PT_HNSW_LINKS 32

/* Unused places hold the row's own number. */
typedef struct {
    uint32_t to[PT_HNSW_LINKS];
} pt_hnsw_links;

typedef struct pt_hnsw pt_hnsw;
typedef float pt_squared_distance(const float *a, const float *b, size_t dim);

static inline size_t pt_hnsw_place(size_t row, size_t level) {
    return row >> (PT_HNSW_LEVEL_BITS * level);
}

static inline size_t pt_hnsw_level_size(size_t rows, size_t level) {
    return rows ? pt_hnsw_place(rows - 1, level) + 1 : 0;
}

static inline size_t pt_hnsw_levels_of(uint32_t row) {
    const size_t levels = row ? 1 + (size_t)__builtin_ctz(row) / PT_HNSW_LEVEL_BITS : PT_HNSW_LEVELS;
    return levels < PT_HNSW_LEVELS ? levels : PT_HNSW_LEVELS;
}

/* NULL or false means that memory ran out, after which the graph can only be freed. */
pt_hnsw *pt_hnsw_new(size_t dim, pt_squared_distance *distance);
void pt_hnsw_free(pt_hnsw *graph);
bool pt_hnsw_reserve(pt_hnsw *graph, size_t rows);
/* Inserts a row, or moves one that is there. Row 0 comes first. Threads: insertions may overlap. */
bool pt_hnsw_put(pt_hnsw *graph, uint32_t row, const float *point);
const float *pt_hnsw_point(const pt_hnsw *graph, uint32_t row);
pt_hnsw_links pt_hnsw_links_of(const pt_hnsw *graph, uint32_t row, size_t level);

#ifdef __cplusplus
}
#endif
