/* Sets up the stages and runs them. A node goes to the node sorter. An edge goes through the id resolver,
 * then the edge splitter if any may be held out, and then the edge sorter. At the end the placer may have
 * both sorters move the nodes, and they feed the writer. */
#include "graph_engine/build/builder.h"

#include <stdarg.h>

#include "graph_engine/build/id_resolver.h"
#include "graph_engine/build/placer.h"

/* The memory limit is shared out in quarters: one for spools, one for the lanes of the sorters, one and a
 * half for tables of ids and later for placement, and the rest for buffers and the allocator. */
#define MEMORY_SHARES 4
#define MAX_LANE ((size_t)32 << 20)
#define MAX_NOTE 8192
#define SMALLEST_LANE ((size_t)16 << 10)

struct pt_builder {
    pt_build_context build;
    pt_arena memory;
    pt_node_sorter *nodes;
    pt_id_resolver *resolver;
    pt_edge_splitter *splitter;
    pt_edge_sorter *edges;
    pt_placer *placer;
    pt_graph_writer *writer;
    pt_progress progress;
};

static const char *scratch_folder(const pt_build_options *options) {
    if (options->temp_dir) return options->temp_dir;
    return options->dry_run || pt_is_url(options->output) ? pt_temporary_folder() : options->output;
}

pontis_error *pt_builder_open(const pt_build_options *options, pt_builder **out) {
    pt_builder *builder = *out = calloc(1, sizeof *builder);
    if (!builder) return pt_out_of_memory();
    const size_t share = options->memory_limit / MEMORY_SHARES;
    const size_t threads = options->threads ? options->threads : pt_cpu_count();
    pt_build_context *build = &builder->build;
    /* A thread may fill two sorters at once. */
    const size_t lane_bytes = PT_MAX(PT_MIN(share / (2 * threads), MAX_LANE), SMALLEST_LANE);
    *build = (pt_build_context){.options = options,
                                .lanes = threads,
                                .lane_bytes = lane_bytes,
                                .table_bytes = share + share / 2,
                                .memory = &builder->memory};
    pontis_error *err = pt_pool_new(threads, &build->pool);
    if (!err && !options->dry_run)
        err = pt_graph_writer_open(options->output, options->overwrite, &builder->writer);
    if (!err) err = pt_scratch_open(scratch_folder(options), share, &build->scratch);
    return err ? err : pt_input_log_open(options->skip_bad_rows, build->scratch, lane_bytes, &build->log);
}

void pt_builder_close(pt_builder *builder) {
    if (!builder) return;
    pt_input_log_close(builder->build.log);
    pt_id_resolver_close(builder->resolver);
    pt_placer_close(builder->placer);
    pt_edge_splitter_close(builder->splitter);
    pt_edge_sorter_close(builder->edges);
    pt_node_sorter_close(builder->nodes);
    pt_scratch_close(builder->build.scratch);
    pt_graph_writer_close(builder->writer);
    pt_pool_free(builder->build.pool);
    pt_arena_free(&builder->memory);
    free(builder);
}

pt_pool *pt_builder_pool(const pt_builder *builder) {
    return builder->build.pool;
}

pt_arena *pt_builder_memory(pt_builder *builder) {
    return &builder->memory;
}

pt_scratch *pt_builder_scratch(const pt_builder *builder, size_t *lane_bytes) {
    *lane_bytes = builder->build.lane_bytes;
    return builder->build.scratch;
}

pontis_error *pt_builder_note(pt_builder *builder, const char *format, ...) {
    char line[MAX_NOTE];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    return pt_input_log_note(builder->build.log, line);
}

pt_text_list pt_builder_notes(const pt_builder *builder) {
    return pt_input_log_notes(builder->build.log);
}

pontis_error *pt_builder_add_source(pt_builder *builder, pt_source source, pt_origin *first) {
    return pt_input_log_add_source(builder->build.log, source, first);
}

const pt_source *pt_builder_source(const pt_builder *builder, pt_origin origin) {
    return pt_input_log_source(builder->build.log, origin);
}

pt_place pt_builder_place(const pt_builder *builder, pt_origin origin) {
    return pt_input_log_place(builder->build.log, origin, PT_WHOLE_ROW);
}

pontis_error *pt_builder_bad_row(pt_builder *builder, pt_origin origin, pontis_error *err) {
    return pt_input_log_bad_row(builder->build.log, origin, err);
}

pontis_error *pt_builder_begin(pt_builder *builder, const pt_schema *schema, const bool *declared) {
    pt_build_context *build = &builder->build;
    build->id_spaces = schema->id_space_per_type ? schema->type_count[PT_NODES] : 1;
    bool *copy = pt_arena_alloc(build->memory, build->id_spaces, sizeof *copy);
    if (!copy) return pt_out_of_memory();
    build->declared = memcpy(copy, declared, build->id_spaces * sizeof *copy);
    build->all_declared = !memchr(copy, false, build->id_spaces);
    const bool compacts = build->options->compacts;
    pontis_error *err = compacts ? pt_build_keep_schema(build, schema) : pt_build_copy_schema(build, schema);
    if (!err) err = pt_node_sorter_open(build, &builder->nodes);
    if (!err) err = pt_edge_sorter_open(build, builder->nodes, &builder->edges);
    if (!err) err = pt_placer_open(build, builder->nodes, builder->edges, &builder->placer);
    if (!err && !compacts) err = pt_edge_splitter_open(build, schema, builder->edges, &builder->splitter);
    return err ? err
               : pt_id_resolver_open(build, builder->nodes, builder->splitter, builder->edges,
                                     &builder->resolver);
}

const pt_schema *pt_builder_schema(const pt_builder *builder) {
    return &builder->build.schema;
}

pontis_error *pt_builder_add_node(pt_builder *builder, size_t lane, const pt_node_record *node,
                                  pt_origin origin) {
    return pt_node_sorter_add(builder->nodes, lane, node, origin);
}

pontis_error *pt_builder_add_placed_node(pt_builder *builder, size_t lane, const pt_node_record *node,
                                         uint32_t partition) {
    return pt_node_sorter_add_to(builder->nodes, lane, node, 0, partition);
}

pontis_error *pt_builder_end_nodes(pt_builder *builder) {
    pontis_error *err = pt_id_resolver_end_nodes(builder->resolver);
    return err || !builder->placer ? err : pt_placer_check_size(builder->placer);
}

pontis_error *pt_builder_add_edges(pt_builder *builder, size_t lane, const pt_input_edge *edges,
                                   size_t count) {
    return pt_id_resolver_add(builder->resolver, lane, edges, count);
}

pontis_error *pt_builder_place_node(pt_builder *builder, size_t lane, pt_id id, uint32_t partition,
                                    pt_origin origin) {
    return pt_placer_add(builder->placer, lane, id, partition, origin);
}

static pontis_error *write_partition(void *context, size_t partition, size_t lane) {
    pt_builder *builder = context;
    pt_partition_writer *writer = NULL;
    pontis_error *err = pt_partition_writer_open(builder->writer, (uint32_t)partition, &writer);
    if (!err) err = pt_node_sorter_write(builder->nodes, partition, writer);
    if (!err) err = pt_edge_sorter_write(builder->edges, lane, partition, writer, &builder->progress);
    if (!err) err = pt_partition_writer_finish(writer);
    pt_partition_writer_close(writer);
    return err;
}

static pontis_error *write_graph(pt_builder *builder, uint64_t edge_count, bool kept_reverses) {
    const pt_build_context *build = &builder->build;
    const size_t partitions = build->options->num_partitions;
    pt_graph_plan plan = {.schema = &build->schema,
                          .ancestry = build->options->ancestry,
                          .before_commit = build->options->before_commit,
                          .partition_count = partitions,
                          .node_count = pt_node_sorter_first_handles(builder->nodes)[partitions],
                          .wide = build->options->wide_handles,
                          .scratch = build->scratch,
                          .sort_bytes = build->lane_bytes,
                          .import = build->options->import,
                          .update_log = build->options->update_log};
    plan.import.splits.kept_reverses |= kept_reverses;
    pontis_error *err = pt_graph_writer_begin(builder->writer, &plan);
    pt_progress_start(&builder->progress, "writing", "edges", edge_count);
    if (!err) err = pt_try_each(build->pool, partitions, write_partition, builder);
    pt_progress_finish(&builder->progress);
    return err;
}

pontis_error *pt_builder_finish(pt_builder *builder, pt_manifest **manifest, pt_build_report *report) {
    pt_build_context *build = &builder->build;
    uint64_t edge_count = 0;
    *manifest = NULL;
    *report = (pt_build_report){0};
    pontis_error *err = pt_id_resolver_finish(builder->resolver);
    if (!err && builder->splitter) err = pt_edge_splitter_finish(builder->splitter, report);
    if (!err) err = pt_edge_sorter_finish(builder->edges, &edge_count, &build->schema.held_out_edges);
    if (!err && builder->placer) err = pt_placer_run(builder->placer);
    if (!err) err = pt_input_log_list_skipped(build->log, &report->skipped_rows);
    if (!err) err = write_graph(builder, edge_count, report->kept_reverses > 0);
    if (err) return err;
    pt_edge_sorter_report(builder->edges, report);
    report->notes = pt_input_log_notes(build->log);
    report->spilled_bytes = pt_scratch_spilled(build->scratch);
    return pt_graph_writer_commit(builder->writer, manifest);
}
