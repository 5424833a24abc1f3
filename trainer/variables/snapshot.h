/* The rows of a map as they were at one moment, while the map goes on changing. A row is copied just before
 * its first change, unless it has been read by then.
 *
 * Threads: whoever changes the map calls pt_row_snapshot_keep(), and no other call may overlap that. Only the
 * keys can be read at any time. */
#pragma once

#include "common/base/row_map.h"

typedef struct pt_row_snapshot pt_row_snapshot;

/* It takes no time to speak of. The map's rows must outlive it. */
pontis_error *pt_row_snapshot_new(const pt_row_map *map, pt_row_snapshot **out);
void pt_row_snapshot_free(pt_row_snapshot *snapshot);
/* For just before a row of the map changes. False when memory runs out. */
bool pt_row_snapshot_keep(pt_row_snapshot *snapshot, const pt_keyed_row *row);
/* Of the copies so far. */
size_t pt_row_snapshot_bytes(const pt_row_snapshot *snapshot);

/* Rows are numbered as by pt_row_map_at(). */
size_t pt_row_snapshot_count(const pt_row_snapshot *snapshot);
uint64_t pt_row_snapshot_key(const pt_row_snapshot *snapshot, size_t index);
/* Valid until the map next changes. */
const pt_keyed_row *pt_row_snapshot_at(const pt_row_snapshot *snapshot, size_t index);
/* Says that a row will not be read again, so that it need not be copied. */
void pt_row_snapshot_release(pt_row_snapshot *snapshot, size_t index);
