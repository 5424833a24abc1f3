/* The times of pairs that are asked about, against those of the graph. */
#pragma once

#include "client/queries/time_split.h"

/* Of any split, or PT_NO_TIME. It takes a pass over the nodes. */
pontis_error *pt_find_latest_time(pontis_graph *graph, int64_t *out);
/* False if it is plainly counted in another unit than the period. */
bool pt_is_in_unit_of(pt_period period, int64_t time);
