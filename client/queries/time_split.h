/* When a split's examples happen, from a sample of them. */
#pragma once

#include <pontis/pontis.h>

typedef struct {
    int64_t first, last;             /* the first is the greater if there are no times */
    int64_t usual_first, usual_last; /* without the strays at either end */
} pt_period;

/* Of the edges of these types. For test, it falls back on valid if that finds no times. */
pontis_error *pt_edge_period(pontis_graph *graph, const char *types, pontis_split split, pt_period *out);
