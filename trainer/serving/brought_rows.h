/* The nodes and edges that a request brings, laid over the graph. */
#pragma once

#include "client/queries/overlay.h"
#include "trainer/serving/served_model.h"

/* Zeroed is closed. */
typedef struct {
    pt_update_batch batch;
    pontis_graph *graph;
} pt_brought_rows;

/* Begins a record of updates, to which the caller adds "nodes" and "edges". */
void pt_brought_rows_begin(pt_json_writer *record);
/* Finishes the record. If the model reads times, an edge that says nothing of its own gets `time`. Close *out
 * even after a failure. */
pontis_error *pt_brought_rows_open(const pt_served_model *served, pontis_graph *graph, pt_json_writer *record,
                                   int64_t time, pt_brought_rows *out);
void pt_brought_rows_close(pt_brought_rows *rows);

/* Refuses a time that is plainly in another unit than the graph's. */
pontis_error *pt_check_time(const pt_served_model *served, int64_t time);
/* Just after the newest edge of a version or an overlay. */
int64_t pt_time_now(const pt_served_model *served, const pontis_graph *graph);
