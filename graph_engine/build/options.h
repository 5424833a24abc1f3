/* What the builder is asked to do. graph_partition fills it from its options of the same names, which the
 * builder's messages mention. */
#pragma once

#include "graph_engine/format/writer.h"

#define PT_SPLIT_CUTS 2 /* between train and valid, and between valid and test */

/* How nodes or edges get their splits: by fractions, at random or oldest first, or at two times. */
typedef struct {
    const char *text; /* as the user wrote it, for messages. NULL: the input's own splits stay */
    bool by_time, by_fraction;
    double fractions[PT_SPLIT_CUTS]; /* of all, those before each cut */
    int64_t times[PT_SPLIT_CUTS];    /* without fractions: the first time after each cut */
} pt_split_rule;

/* Set `output`, `num_partitions` and `memory_limit`. Zero is the default of all others. */
typedef struct {
    const char *output, *temp_dir;
    size_t num_partitions, memory_limit;
    size_t threads;        /* 0: one per CPU */
    const char *placement; /* "hash", "locality" or a file */
    bool overwrite, wide_handles, skip_bad_rows;
    bool dry_run; /* nothing is written, and the build is not finished */

    bool undirected, reverse, merge_edges;
    pt_text_list indexes; /* the names of columns. A compaction keeps those that it has, and adds these */
    bool triples;         /* the input is a knowledge graph */

    pt_split_rule splits[PT_ENTITIES];
    const char *split_edge_types; /* "A,B", or NULL for all */
    const char *split_node_type;  /* or NULL for all that have labels */
    uint64_t seed;

    /* The input is a built graph. Its schema and its splits are taken as they are, and it may be empty. Of an
     * edge and its reverse, one is given. */
    bool compacts;

    /* These are only for the commit, and are not read before pt_builder_finish(). */
    pt_import_settings import;
    const char *update_log;
    pt_graph_ancestry ancestry;
    pt_commit_hook before_commit;
} pt_build_options;

typedef enum { PT_BY_HASH, PT_BY_LOCALITY, PT_BY_FILE } pt_placement;

static inline pt_placement pt_placement_of(const pt_build_options *options) {
    if (!options->placement || !strcmp(options->placement, "hash")) return PT_BY_HASH;
    return strcmp(options->placement, "locality") ? PT_BY_FILE : PT_BY_LOCALITY;
}
