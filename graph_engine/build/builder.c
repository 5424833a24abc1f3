#include "graph_engine/build/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/try_each.h"
#include "common/io/object_store/url.h"
#include "common/io/temporary.h"
#include "graph_engine/build/edge_spool.h"
#include "graph_engine/build/names.h"
#include "graph_engine/build/parts.h"

/* The memory limit is shared out in quarters: one for spools, one for the lanes of the sorters, one and a
 * half for tables of ids, and the rest for buffers and the allocator. */
#define MEMORY_SHARES 4
#define LARGEST_LANE ((size_t)32 << 20)
#define LONGEST_NOTE 8192
#define SMALLEST_LANE ((size_t)16 << 10)

static const char *scratch_folder(const pt_build_options *options) {
    if (options->temp_dir) return options->temp_dir;
    return options->dry_run || pt_is_url(options->output) ? pt_temporary_folder() : options->output;
}

pontis_error *pt_builder_open(const pt_build_options *options, pt_builder **out) {
    *out = NULL;
    pt_builder *builder = calloc(1, sizeof *builder);
    if (!builder) return pt_out_of_memory();
    const size_t share = options->memory_limit / MEMORY_SHARES;
    const size_t threads = options->threads ? options->threads : pt_cpu_count();
    builder->options = options;
    pthread_mutex_init(&builder->skipping, NULL);
    builder->table_bytes = share + share / 2;
    builder->seen_bit_count = pt_round_up(builder->table_bytes / threads, 64); /* an eighth of the part */
    builder->seen_bytes = builder->table_bytes / threads - builder->table_bytes / threads / 8;
    /* A thread may fill two sorters at once. */
    builder->lane_bytes = PT_MAX(PT_MIN(share / (2 * threads), LARGEST_LANE), SMALLEST_LANE);
    builder->loaded_slice = SIZE_MAX;
    builder->lanes = pt_arena_alloc(&builder->memory, threads, sizeof *builder->lanes);
    builder->lane_count = builder->lanes ? threads : 0;
    pontis_error *err = builder->lanes ? NULL : pt_out_of_memory();
    if (!err) err = pt_pool_new(threads, &builder->pool);
    if (!err && !options->dry_run)
        err = pt_graph_writer_open(options->output, options->overwrite, &builder->writer);
    if (!err) err = pt_scratch_open(scratch_folder(options), share, &builder->scratch);
    if (err)
        pt_builder_close(builder);
    else
        *out = builder;
    return err;
}

void pt_builder_close(pt_builder *builder) {
    if (!builder) return;
    pt_error_free(pt_builder_list_skipped(builder)); /* they may be why the build failed */
    pthread_mutex_destroy(&builder->skipping);
    for (size_t i = 0; i < builder->lane_count; i++) {
        pt_builder_lane *lane = &builder->lanes[i];
        pt_edge_spools_free(&lane->waiting);
        pt_edge_spools_free(&lane->strays);
        pt_id_table_free(&lane->seen);
        free(lane->seen_bits);
    }
    pt_id_table_free(&builder->table);
    free((void *)builder->linked_bits);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        pt_split_assigner_free(&builder->assigners[entity]);
        pt_sorter_free(builder->staged[entity]);
    }
    pt_sorter_free(builder->nodes);
    pt_sorter_free(builder->directory);
    pt_sorter_free(builder->edges);
    pt_scratch_close(builder->scratch);
    pt_graph_writer_close(builder->writer);
    pt_pool_free(builder->pool);
    pt_buffer_free(&builder->sources);
    pt_buffer_free(&builder->notes);
    pt_arena_free(&builder->memory);
    free(builder);
}

pt_pool *pt_builder_pool(const pt_builder *builder) {
    return builder->pool;
}

pt_scratch *pt_builder_scratch(const pt_builder *builder, size_t *lane_bytes) {
    *lane_bytes = builder->lane_bytes;
    return builder->scratch;
}

static const char *keep(pt_builder *builder, const char *text) {
    return pt_arena_text(&builder->memory, text, strlen(text));
}

pontis_error *pt_builder_note(pt_builder *builder, const char *format, ...) {
    char line[LONGEST_NOTE];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    const char *note = keep(builder, line);
    return note ? pt_buffer_append(&builder->notes, (const void *)&note, sizeof note) : pt_out_of_memory();
}

pontis_error *pt_builder_add_source(pt_builder *builder, pt_source source, pt_origin *first) {
    const size_t number = builder->sources.size / sizeof source;
    if (number > UINT64_MAX >> PT_LINE_BITS) return PT_ERROR(PT_ELIMIT, "there are too many input files");
    source.path = keep(builder, source.path);
    *first = (pt_origin)number << PT_LINE_BITS;
    return source.path ? pt_buffer_append(&builder->sources, &source, sizeof source) : pt_out_of_memory();
}

const pt_schema *pt_builder_schema(const pt_builder *builder) {
    return &builder->schema;
}

pt_text_list pt_builder_notes(const pt_builder *builder) {
    return (pt_text_list){(const char **)builder->notes.data, builder->notes.size / sizeof(char *)};
}

const pt_source *pt_builder_source(const pt_builder *builder, pt_origin origin) {
    return (const pt_source *)builder->sources.data + (origin >> PT_LINE_BITS);
}

pt_place pt_builder_place(const pt_builder *builder, pt_origin origin) {
    pt_place place;
    const char *path = pt_builder_source(builder, origin)->path;
    const size_t length = strlen(path), room = sizeof place.text / 2;
    snprintf(place.text, sizeof place.text, "%s, %s %" PRIu64, path + (length > room ? length - room : 0),
             pt_builder_source(builder, origin)->unit, origin % (UINT64_C(1) << PT_LINE_BITS));
    return place;
}

pt_place pt_builder_place_id(const pt_builder *builder, pt_origin origin, size_t end) {
    pt_place place = pt_builder_place(builder, origin);
    const size_t at = strlen(place.text);
    const char *column = pt_builder_source(builder, origin)->id_columns[end].text;
    if (*column) snprintf(place.text + at, sizeof place.text - at, ", %s", column);
    return place;
}

pt_place pt_builder_name_node(const pt_builder *builder, pt_id id) {
    pt_place name;
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, id.number);
    snprintf(name.text, sizeof name.text, "the %s %s",
             builder->schema.id_space_per_type ? builder->schema.types[PT_NODES][id.space].name : "node",
             pt_show(id.length ? (pt_string_view){id.text, id.length} : pt_string_view_of(digits)).text);
    return name;
}

pt_sorter_settings pt_builder_sorting(const pt_builder *builder, bool unique) {
    return (pt_sorter_settings){.scratch = builder->scratch,
                                .buckets = builder->options->num_partitions,
                                .lanes = builder->lane_count,
                                .lane_bytes = builder->lane_bytes,
                                .unique = unique};
}

pontis_error *pt_builder_begin(pt_builder *builder, const pt_schema *schema, const bool *declared) {
    const size_t spaces = builder->spaces = schema->id_space_per_type ? schema->type_count[PT_NODES] : 1;
    builder->declared = pt_arena_alloc(&builder->memory, spaces, sizeof(bool));
    if (!builder->declared) return pt_out_of_memory();
    memcpy(builder->declared, declared, spaces * sizeof(bool));
    builder->all_declared = true;
    for (size_t space = 0; space < spaces; space++) builder->all_declared &= declared[space];
    pontis_error *err = pt_builder_adopt_schema(builder, schema);
    const bool drops_equal_edges = builder->options->undirected && !builder->options->merge_edges;
    if (!err) err = pt_builder_plan_node_splits(builder);
    if (!err) err = pt_builder_plan_edge_splits(builder, schema);
    if (!err) err = pt_sorter_new(pt_builder_sorting(builder, !builder->all_declared), &builder->nodes);
    if (!err) err = pt_sorter_new(pt_builder_sorting(builder, false), &builder->directory);
    if (!err) err = pt_sorter_new(pt_builder_sorting(builder, drops_equal_edges), &builder->edges);
    return err;
}

/* Where it can, this loads the directory now, so that edges need not wait. */
pontis_error *pt_builder_end_nodes(pt_builder *builder) {
    if (!builder->all_declared) return NULL;
    pontis_error *err = pt_builder_number_nodes(builder);
    return err || builder->slice_count > 1 ? err : pt_builder_sweep(builder);
}

typedef struct {
    pt_builder *builder;
    pt_build_report *lane_reports;
} writing;

static pontis_error *write_partition(void *context, size_t partition, size_t lane) {
    const writing *job = context;
    pt_partition_writer *writer = NULL;
    pontis_error *err = pt_partition_writer_open(job->builder->writer, (uint32_t)partition, &writer);
    if (!err) err = pt_builder_write_nodes(job->builder, (uint32_t)partition, writer);
    if (!err)
        err = pt_builder_write_edges(job->builder, (uint32_t)partition, writer, &job->lane_reports[lane]);
    if (!err) err = pt_partition_writer_finish(writer);
    pt_partition_writer_close(writer);
    return err;
}

static pontis_error *write_graph(pt_builder *builder, pt_build_report *report) {
    const size_t partitions = builder->options->num_partitions;
    writing job = {builder, pt_arena_alloc(&builder->memory, builder->lane_count, sizeof *report)};
    if (!job.lane_reports) return pt_out_of_memory();
    uint64_t sorted = 0;
    for (size_t i = 0; i < builder->lane_count; i++) {
        builder->schema.held_out_edges |= builder->lanes[i].held_out;
        report->merged_rows += builder->lanes[i].edge_rows;
        report->dropped_repeats += builder->lanes[i].dropped_repeats;
        report->moved_reverses += builder->lanes[i].moved_reverses;
        report->kept_reverses += builder->lanes[i].kept_reverses;
        sorted += builder->lanes[i].edges_sorted;
    }
    const pt_graph_plan plan = {.schema = &builder->schema,
                                .partition_count = partitions,
                                .node_count = builder->first_handles[partitions],
                                .wide = builder->options->wide_handles,
                                .scratch = builder->scratch,
                                .sort_bytes = builder->lane_bytes};
    pontis_error *err = pt_graph_writer_begin(builder->writer, &plan);
    pt_progress_start(&builder->progress, "writing", "edges", sorted);
    if (!err) err = pt_try_each(builder->pool, partitions, write_partition, &job);
    pt_progress_finish(&builder->progress);
    /* The writers count the rows that are left, and all others were merged. */
    report->edge_rows = report->merged_rows + report->dropped_repeats;
    for (size_t i = 0; i < builder->lane_count; i++) {
        report->merged_rows -= job.lane_reports[i].edge_rows;
        report->repeats += job.lane_reports[i].repeats;
        report->self_loops += job.lane_reports[i].self_loops;
        report->nodes_with_neighbors += job.lane_reports[i].nodes_with_neighbors;
        report->asymmetry += job.lane_reports[i].asymmetry;
    }
    return err;
}

/* A directed graph has a bit for each node meanwhile, in the memory that the table of ids has left. */
static pontis_error *write_and_count_linked(pt_builder *builder, pt_build_report *report) {
    const pt_build_options *options = builder->options;
    const size_t words = builder->first_handles[options->num_partitions] / 64 + 1;
    if (!options->undirected && !options->reverse && words <= builder->table_bytes / sizeof(uint64_t)) {
        builder->linked_bits = calloc(words, sizeof *builder->linked_bits);
        if (!builder->linked_bits) return pt_out_of_memory();
    }
    pontis_error *err = write_graph(builder, report);
    report->nodes_with_any_edge = builder->linked_bits ? 0 : UINT64_MAX;
    for (size_t i = 0; builder->linked_bits && i < words; i++)
        report->nodes_with_any_edge += (uint64_t)__builtin_popcountll(builder->linked_bits[i]);
    return err;
}

pontis_error *pt_builder_finish(pt_builder *builder, pt_manifest **manifest, pt_build_report *report) {
    *manifest = NULL;
    *report = (pt_build_report){0};
    pontis_error *err = pt_builder_end_undeclared(builder);
    if (!err && !builder->slice_count) err = pt_builder_number_nodes(builder);
    if (!err && builder->loaded_slice == SIZE_MAX) {
        pt_progress_start(&builder->progress, "matching ids", "edges", 0);
        err = pt_builder_sweep(builder);
        pt_progress_finish(&builder->progress);
    }
    pt_id_table_free(&builder->table);
    if (!err) err = pt_builder_list_skipped(builder);
    if (!err) err = pt_builder_deal_edges(builder);
    if (!err) err = pt_sorter_finish(builder->edges, builder->pool);
    if (!err) err = write_and_count_linked(builder, report);
    report->notes = pt_builder_notes(builder);
    report->skipped_rows = builder->skipped_rows;
    report->spilled_bytes = pt_scratch_spilled(builder->scratch);
    return err ? err : pt_graph_writer_commit(builder->writer, manifest);
}
