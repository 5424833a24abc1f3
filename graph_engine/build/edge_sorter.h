/* Sorts edges into the order of the files, and writes them. It adds the reverses that the schema calls for,
 * merges repeats if asked to, and counts what the summary tells. */
#pragma once

#include "common/cli/progress.h"
#include "graph_engine/build/node_sorter.h"

typedef struct pt_edge_sorter pt_edge_sorter;

/* Close *out even after a failure. */
pontis_error *pt_edge_sorter_open(const pt_build_context *build, const pt_node_sorter *nodes,
                                  pt_edge_sorter **out);
void pt_edge_sorter_close(pt_edge_sorter *edges);
/* The numbers of the edge's ends are handles, and its split is final. */
pontis_error *pt_edge_sorter_add(pt_edge_sorter *edges, size_t lane, const pt_input_edge *edge);
/* Adds to *count how many there are to write, and sets *held_out if any is. */
pontis_error *pt_edge_sorter_finish(pt_edge_sorter *edges, uint64_t *count, bool *held_out);

/* For placement. Visits the edges of a partition that will be written, each with about what it will take in
 * the file. */
typedef pontis_error *pt_edge_visitor(void *context, uint64_t source, uint64_t neighbor, bool is_train,
                                      size_t bytes);
pontis_error *pt_edge_sorter_scan(const pt_edge_sorter *edges, size_t partition, pt_edge_visitor *visit,
                                  void *context);
/* After pt_node_sorter_move(), with the handles that it gave. */
pontis_error *pt_edge_sorter_renumber(pt_edge_sorter *edges, const uint32_t *new_handles);

pontis_error *pt_edge_sorter_write(pt_edge_sorter *edges, size_t lane, size_t partition,
                                   pt_partition_writer *writer, pt_progress *progress);
/* Adds its counts, once all is written. */
void pt_edge_sorter_report(const pt_edge_sorter *edges, pt_build_report *report);

/* The sum of these is 0 if each edge has its reverse. */
PT_INLINE uint64_t pt_edge_asymmetry(uint64_t source, uint64_t neighbor) {
    return pt_subkey(pt_subkey(0, source), neighbor) - pt_subkey(pt_subkey(0, neighbor), source);
}
