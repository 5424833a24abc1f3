/* Makes a graph of nodes and edges that come in any order, from any number of threads, in bounded memory.
 *
 * An importer gives the schema, adds the nodes, ends them, and adds the edges. Each of its threads uses one
 * lane, below pt_pool_threads(). Nothing in the files depends on the order of arrival. */
#pragma once

#include "common/base/pool.h"
#include "graph_engine/build/names.h"
#include "graph_engine/build/options.h"
#include "graph_engine/build/records.h"

typedef struct pt_builder pt_builder;

/* Claims the output folder, unless this is a dry run. The options are kept, and `undirected` is not read
 * before pt_builder_begin(). Close *out even after a failure. */
pontis_error *pt_builder_open(const pt_build_options *options, pt_builder **out);
/* Unless it finished, nothing is left. */
void pt_builder_close(pt_builder *builder);
pt_pool *pt_builder_pool(const pt_builder *builder);
/* Memory that lasts until it is closed. */
pt_arena *pt_builder_memory(pt_builder *builder);
/* Memory that an importer may use for a sort of its own. */
pt_scratch *pt_builder_scratch(const pt_builder *builder, size_t *lane_bytes);

/* Adds a line to the summary: something that was inferred. */
pontis_error *pt_builder_note(pt_builder *builder, const char *format, ...) PT_PRINTF(2, 3);

/* Registers an input file, and gives the origin of its line 0. */
pontis_error *pt_builder_add_source(pt_builder *builder, pt_source source, pt_origin *first);
const pt_source *pt_builder_source(const pt_builder *builder, pt_origin origin);

/* Takes the fault of one record, with its place in the message. With --skip_bad_rows a PT_EDATA is counted
 * and listed, and NULL comes back. Any other error, and NULL, passes through. Threads: any. */
pontis_error *pt_builder_bad_row(pt_builder *builder, pt_origin origin, pontis_error *err) PT_MUST_USE;

pt_place pt_builder_place(const pt_builder *builder, pt_origin origin);

/* In the schema, types are in name order, and columns by entity, type and name. `held_out_edges` says that
 * some edges may come with a split. The builder copies the schema and adds the reverse types; under
 * `compacts` it keeps the schema itself. `declared` says for each id space whether its nodes will be added.
 * The others' are the ends of edges. */
pontis_error *pt_builder_begin(pt_builder *builder, const pt_schema *schema, const bool *declared);
/* What it made of the schema, and the notes so far. */
const pt_schema *pt_builder_schema(const pt_builder *builder);
pt_text_list pt_builder_notes(const pt_builder *builder);
pontis_error *pt_builder_add_node(pt_builder *builder, size_t lane, const pt_node_record *node,
                                  pt_origin origin);
/* The same for a node whose partition is given, in a build without `placement`. */
pontis_error *pt_builder_add_placed_node(pt_builder *builder, size_t lane, const pt_node_record *node,
                                         uint32_t partition);
pontis_error *pt_builder_end_nodes(pt_builder *builder);
/* At most PT_EDGE_BATCH at once. */
pontis_error *pt_builder_add_edges(pt_builder *builder, size_t lane, const pt_input_edge *edges,
                                   size_t count);
/* A row of --placement FILE, at any time after pt_builder_begin(). */
pontis_error *pt_builder_place_node(pt_builder *builder, size_t lane, pt_id id, uint32_t partition,
                                    pt_origin origin);
/* Writes and commits the graph. The caller frees *manifest. */
pontis_error *pt_builder_finish(pt_builder *builder, pt_manifest **manifest, pt_build_report *report);
