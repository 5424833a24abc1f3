/* Finds through indexes the few rows of a type that may meet a condition. */
#pragma once

#include "graph_engine/filters/condition.h"

typedef enum {
    PT_MUST_SCAN, /* no index helps, or reading all is quicker */
    PT_MAY_MATCH, /* the ranks include all matches */
    PT_DO_MATCH   /* they are the matches */
} pt_search_outcome;

/* For a group of a build. `ranks` gets rising ones, which count from the partition's first. */
pontis_error *pt_index_search(const pt_stretch *whole_group, pt_words condition, pt_buffer *ranks,
                              pt_search_outcome *out);
