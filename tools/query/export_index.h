/* The index of a large export, for one similarity and some types of candidates. The first call that needs it
 * makes it, and keeps it in a folder within the export.
 *
 * It names nodes by id, so that it outlasts updates and compactions of the graph. Every match is looked up in
 * the graph, and gives way to the next if it is gone. */
#pragma once

#include "tools/query/embeddings.h"
#include "trainer/search/calibration.h"

/* Queries that an effort is measured on. */
#define PT_SAMPLED_QUERIES 256

typedef struct pt_export_index pt_export_index;

/* *out is NULL, and the log says why, if there is none and none can be kept. The arguments must outlast it.
 */
pontis_error *pt_export_index_open(pt_command_context *cmd, pt_embeddings *embeddings, pt_pool *pool,
                                   pt_export_index **out);
/* It removes a file that has proved damaged. */
void pt_export_index_close(pt_export_index *index);
bool pt_export_index_is_damaged(const pt_export_index *index);
size_t pt_export_index_candidates(const pt_export_index *index);

/* Makes the embeddings' queries of the ids that were given. */
pontis_error *pt_export_index_read_queries(pt_export_index *index);

/* The effort depends on what is asked: by which type of node, under which relation, and with which edges
 * hidden. It is measured once for each such question, and kept beside the index. False if it has not been. */
bool pt_export_index_recall_effort(const pt_export_index *index, uint32_t type, pt_effort *out);
/* They last until the next call, and may be none. */
pontis_error *pt_export_index_sample(pt_export_index *index, uint32_t type, pt_node_rows *queries);
/* `sample` has those queries, and what is hidden from them. */
pontis_error *pt_export_index_measure_effort(pt_export_index *index, uint32_t type, const pt_top_k *sample,
                                             pt_effort *out);

/* Gives `top` its sorted matches, by walks of this breadth, or by scans if it is 0. */
pontis_error *pt_export_index_search(pt_export_index *index, size_t breadth, pt_top_k *top);
