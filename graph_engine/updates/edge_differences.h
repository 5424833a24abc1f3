/* How a partition's edges in one version differ from the build's. */
#pragma once

#include "graph_engine/updates/changes.h"

/* An edge that the build lacks, or that the version does. */
typedef struct {
    uint64_t rank;  /* the build's. From its count of edges on, that of an added edge is its index */
    uint32_t group; /* its type times PT_SPLITS, plus its split */
    float weight;   /* of an added edge */
} pt_edge_difference;

/* Appends them all, in no useful order. */
pontis_error *pt_list_edge_differences(pt_snapshot at, uint32_t partition, pt_buffer *out);
