/* Gives edges their final splits. It applies --split_edges, and sees to it that a held-out edge is not also
 * learned from: a repeat of it in an earlier split is dropped, and its reverse moves to its split. */
#pragma once

#include "graph_engine/build/edge_sorter.h"

typedef struct pt_edge_splitter pt_edge_splitter;

/* `given` is the importer's schema. *out is NULL if all edges are train. Close it even after a failure. */
pontis_error *pt_edge_splitter_open(const pt_build_context *build, const pt_schema *given,
                                    pt_edge_sorter *next, pt_edge_splitter **out);
void pt_edge_splitter_close(pt_edge_splitter *splitter);
/* The numbers of the edge's ends are handles. */
pontis_error *pt_edge_splitter_add(pt_edge_splitter *splitter, size_t lane, const pt_input_edge *edge);
/* Passes all edges on to `next`, and adds its counts to the report. */
pontis_error *pt_edge_splitter_finish(pt_edge_splitter *splitter, pt_build_report *report);
