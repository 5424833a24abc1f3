/* Turns one partition's sorted nodes, directory entries and edges into its file, in bounded memory. It
 * derives the groups, the popularity, the time order and the weight trees, and refuses whatever would make
 * the file unsound. */
#pragma once

#include "graph_engine/format/id.h"
#include "graph_engine/format/packed_values.h"
#include "graph_engine/format/writer.h"

typedef struct pt_partition_writer pt_partition_writer;

typedef struct {
    pt_id id;
    uint32_t type;
    pt_split split;
    float weight; /* ignored unless the schema has weights; likewise an edge's weight and time */
    pt_packed_values values;
} pt_node_record;

typedef struct {
    uint64_t source;   /* counted from the partition's first node */
    uint64_t neighbor; /* a handle */
    uint32_t type;
    pt_split split; /* not PT_NO_SPLIT */
    float weight;
    int64_t time;
    pt_packed_values values;
} pt_edge_record;

/* Threads: different partitions may be written at once. A record out of order is refused, and after any error
 * a partition can only be closed. That goes for a failure to open it too. */
pontis_error *pt_partition_writer_open(pt_graph_writer *graph, uint32_t partition, pt_partition_writer **out);
/* By type and split, and before any edge. */
pontis_error *pt_partition_writer_add_node(pt_partition_writer *writer, const pt_node_record *node);
/* By hash. `text` has length 0 for a number. */
pontis_error *pt_partition_writer_add_entry(pt_partition_writer *writer, uint64_t hash, const char *text,
                                            size_t length, uint64_t handle);
/* By split, source, type, neighbour and time. */
pontis_error *pt_partition_writer_add_edge(pt_partition_writer *writer, const pt_edge_record *edge);
/* Writes the file, which has its name by the commit at the latest. */
pontis_error *pt_partition_writer_finish(pt_partition_writer *writer);
void pt_partition_writer_close(pt_partition_writer *writer);
