/* A partition's nodes or edges in rank order, as one version has them: by type and split, first those of the
 * build and then the added ones. Passes and global draws need it, so it is made when one first asks, and the
 * last few are kept. That of nodes costs the partition's nodes, and that of edges only its changes. */
#pragma once

#include "graph_engine/queries/request.h"
#include "graph_engine/updates/changes.h"

/* Consecutive ranks of the build, or one added edge. */
typedef struct {
    uint64_t before; /* the version's rank of the first */
    uint64_t first;  /* the build's. From its count of edges on, that of an added edge is its index */
} pt_rank_run;

typedef struct pt_rank_index {
    uint32_t partition;
    pt_stamp stamp;
    pt_entity entity;
    pt_choice choice; /* what it is weighed by, if anything */
    uint64_t count;

    pt_buffer indexes, ranks; /* of nodes, each by the other; uint32_t */
    pt_buffer weights;        /* of nodes: the memory of `tree` */
    pt_weight_tree tree;

    pt_buffer runs; /* of edges, and one more that ends the last */
    pt_buffer sums; /* of edges: the running weight through the runs, which starts anew with each group */

    size_t users;
    struct pt_rank_index *next;
} pt_rank_index;

/* Zeroed is empty. Threads: any. */
typedef struct {
    pthread_mutex_t lock;
    pt_rank_index *latest; /* by when they were last asked for */
} pt_rank_cache;

/* The caller holds the changes' lock, and releases *out. */
pontis_error *pt_rank_index_get(pt_rank_cache *cache, pt_snapshot at, uint32_t partition, pt_entity entity,
                                pt_choice choice, const pt_rank_index **out);
void pt_rank_index_release(pt_rank_cache *cache, const pt_rank_index *index);
void pt_rank_cache_free(pt_rank_cache *cache);

/* The run that has an edge's rank. The count of edges gives the last. */
const pt_rank_run *pt_rank_run_of(const pt_rank_index *index, uint64_t rank);
