/* The folder of a graph, and the commit. */
#include "graph_engine/format/writer.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "common/io/file.h"
#include "graph_engine/format/writer_parts.h"

#define MANIFEST_SIGNATURE "\"pontis-graph\""
#define SIGNATURE_WITHIN 256

/* The partition whose file has such a name, or SIZE_MAX. */
static size_t partition_named(const char *name) {
    static const char prefix[] = "part-";
    if (strncmp(name, prefix, strlen(prefix)) != 0) return SIZE_MAX;
    char *rest = NULL;
    const size_t partition = strtoul(name + strlen(prefix), &rest, 10);
    const uint64_t checksum = *rest ? strtoull(rest + 1, NULL, 16) : 0;
    return strcmp(pt_partition_file_name(partition, checksum).text, name) ? SIZE_MAX : partition;
}

/* Looks only at the start, so that a damaged graph, or one of another version, can be replaced. */
static pontis_error *require_our_manifest(const char *folder) {
    char *path = pt_path_join(folder, PT_MANIFEST_FILE), start[SIGNATURE_WITHIN] = {0};
    if (!path) return pt_out_of_memory();
    pt_input *input = NULL;
    pontis_error *err = pt_input_open(path, &input);
    if (!err) err = pt_input_read(input, 0, start, PT_MIN(pt_input_size(input), sizeof start - 1));
    if (!err && !strstr(start, MANIFEST_SIGNATURE))
        err = PT_ERROR(
            PT_EIO, "%s does not belong to a graph, so it is not replaced: move it, or choose another folder",
            path);
    pt_input_close(input);
    free(path);
    return err;
}

static pontis_error *check_manifest(void *context, const char *name) {
    const pt_graph_writer *graph = context;
    if (strcmp(name, PT_MANIFEST_FILE) != 0) return NULL;
    pontis_error *err = require_our_manifest(graph->folder);
    if (!err && !graph->overwrite)
        err = PT_ERROR(PT_EIO, "%s already holds a graph: --overwrite replaces it", graph->folder);
    return err;
}

/* What pt_output calls a file until it is published. */
static bool is_draft(const char *name) {
    static const char prefix[] = ".draft-";
    if (strncmp(name, prefix, strlen(prefix)) != 0 || strlen(name) >= sizeof(pt_file_name)) return false;
    const char *numbers = name + strlen(prefix);
    size_t dashes = 0;
    for (const char *at = numbers; *at; at++) dashes += *at == '-';
    return dashes == 2 && !numbers[strspn(numbers, "0123456789-")];
}

/* Drafts, and partition files without a manifest, are what a killed build leaves, and do not stand in the
 * way. */
static pontis_error *check_old_file(void *context, const char *name) {
    pt_graph_writer *graph = context;
    if (partition_named(name) != SIZE_MAX || is_draft(name)) {
        pt_file_name old = {0};
        memcpy(old.text, name, strlen(name) + 1);
        return pt_buffer_append(&graph->old_files, &old, sizeof old);
    }
    if (graph->overwrite) return NULL;
    return PT_ERROR(PT_EIO, "%s is not empty (it has %s): --overwrite writes the graph beside what is there",
                    graph->folder, name);
}

/* Drops the last name from the first `length` bytes of a path. */
static size_t parent_length(const char *path, size_t length) {
    while (length && path[length - 1] == '/') length--;
    while (length && path[length - 1] != '/') length--;
    return length;
}

static pontis_error *make_folder(pt_graph_writer *graph) {
    char *path = strdup(graph->folder);
    if (!path) return pt_out_of_memory();
    size_t length = strlen(path);
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(path, &kind);
    while (!err && kind == PT_PATH_ABSENT && (length = parent_length(path, length))) {
        path[length] = '\0';
        err = pt_path_inspect(path, &kind);
    }
    free(path);
    if (err) return err;
    graph->existing_length = length;
    err = pt_folder_make(graph->folder);
    /* What stood in the way may be the user's dangling link, which looks absent. */
    if (err) graph->existing_length = SIZE_MAX;
    return err;
}

pontis_error *pt_graph_writer_open(const char *folder, bool overwrite, pt_graph_writer **out) {
    *out = NULL;
    pt_graph_writer *graph = calloc(1, sizeof *graph);
    if (!graph) return pt_out_of_memory();
    graph->overwrite = overwrite;
    graph->existing_length = SIZE_MAX;
    graph->folder = pt_arena_text(&graph->memory, folder, strlen(folder));
    pontis_error *err = graph->folder ? make_folder(graph) : pt_out_of_memory();
    if (!err) err = pt_folder_claim(folder, false, &graph->claim);
    if (!graph->claim) graph->existing_length = SIZE_MAX; /* the folder is the other run's to remove */
    if (!err) err = pt_folder_list(folder, check_manifest, graph);
    if (!err) err = pt_folder_list(folder, check_old_file, graph);
    if (err)
        pt_graph_writer_close(graph);
    else
        *out = graph;
    return err;
}

static pontis_error *list_columns(pt_graph_writer *graph, const pt_schema *schema) {
    graph->next_column = pt_arena_alloc(&graph->memory, schema->column_count, sizeof(size_t));
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        graph->first_column[entity] =
            pt_arena_alloc(&graph->memory, schema->type_count[entity], sizeof(size_t));
        if (!graph->next_column || !graph->first_column[entity]) return pt_out_of_memory();
        for (size_t t = 0; t < schema->type_count[entity]; t++) graph->first_column[entity][t] = SIZE_MAX;
    }
    for (size_t c = schema->column_count; c--;) {
        size_t *first = &graph->first_column[schema->columns[c].entity][schema->columns[c].type];
        graph->next_column[c] = *first;
        *first = c;
    }
    return NULL;
}

pontis_error *pt_graph_writer_begin(pt_graph_writer *graph, const pt_graph_plan *plan) {
    if (!plan->partition_count || plan->partition_count > PT_MAX_PARTITIONS)
        return PT_ERROR(PT_EINVAL, "a graph cannot have %zu partitions", plan->partition_count);
    pontis_error *err = pt_schema_check(plan->schema);
    if (err) return err;
    graph->partitions = pt_arena_alloc(&graph->memory, plan->partition_count, sizeof *graph->partitions);
    if (!graph->partitions) return pt_out_of_memory();
    graph->plan = *plan;
    return list_columns(graph, plan->schema);
}

static pontis_error *format_manifest(pt_graph_writer *graph, pt_buffer *text) {
    const size_t count = graph->plan.partition_count;
    pt_manifest draft = {
        .built_at = pt_wall_micros(), .schema = *graph->plan.schema, .partition_count = count};
    draft.partitions = pt_arena_alloc(&graph->memory, count, sizeof *draft.partitions);
    if (!draft.partitions) return pt_out_of_memory();
    pt_buffer groups[PT_ENTITIES] = {0};
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < count; p++) {
        const pt_written_partition *written = &graph->partitions[p];
        if (!written->finished) err = PT_ERROR(PT_EINVAL, "partition %zu has not been written", p);
        draft.partitions[p] = (pt_partition_entry){.bytes = written->bytes, .checksum = written->checksum};
        for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
            err =
                pt_buffer_append(&groups[entity], written->groups[entity].data, written->groups[entity].size);
            draft.groups[entity] = groups[entity].data;
            draft.group_count[entity] = groups[entity].size / sizeof(pt_group);
        }
    }
    if (!err) err = pt_manifest_format(&draft, text);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) pt_buffer_free(&groups[entity]);
    return err;
}

static void remove_file(const pt_graph_writer *graph, const char *name) {
    char *path = pt_path_join(graph->folder, name);
    pontis_error *err = path ? pt_path_remove(path) : pt_out_of_memory();
    if (err) pt_log(PT_LOG_WARNING, "%s", err->message);
    pt_error_free(err);
    free(path);
}

static void remove_old_files(const pt_graph_writer *graph) {
    const pt_file_name *old = graph->old_files.data;
    for (size_t i = 0; i < graph->old_files.size / sizeof *old; i++) {
        const size_t p = partition_named(old[i].text);
        const bool still_used =
            p < graph->plan.partition_count &&
            !strcmp(pt_partition_file_name(p, graph->partitions[p].checksum).text, old[i].text);
        if (!still_used) remove_file(graph, old[i].text);
    }
}

pontis_error *pt_graph_writer_commit(pt_graph_writer *graph, pt_manifest **out) {
    *out = NULL;
    char *path = pt_path_join(graph->folder, PT_MANIFEST_FILE);
    if (!path) return pt_out_of_memory();
    pt_buffer text = {0};
    pt_manifest *manifest = NULL;
    pontis_error *err = pt_draft_publish_rest(graph);
    if (!err) err = format_manifest(graph, &text);
    if (!err) err = pt_manifest_parse(text.data, text.size, &manifest);
    if (!err && manifest->total[PT_NODES] != graph->plan.node_count)
        err = PT_ERROR(PT_EINVAL, "%" PRIu64 " nodes were planned, and %" PRIu64 " written",
                       graph->plan.node_count, manifest->total[PT_NODES]);
    if (!err) err = pt_check_stop();
    if (!err) {
        /* In a store without locks another build may have committed meanwhile, with files named as ours. */
        err = pt_folder_list(graph->folder, check_manifest, graph);
        for (size_t p = 0; err && p < graph->plan.partition_count; p++) graph->partitions[p].is_new = false;
    }
    if (!err) err = pt_file_write(path, text.data, text.size);
    graph->committed = !err;
    if (!err && graph->overwrite) remove_old_files(graph);
    if (err)
        pt_manifest_free(manifest);
    else
        *out = manifest;
    pt_buffer_free(&text);
    free(path);
    return err;
}

static void take_back(pt_graph_writer *graph) {
    for (size_t p = 0; p < graph->plan.partition_count; p++)
        if (graph->partitions[p].is_new)
            remove_file(graph, pt_partition_file_name(p, graph->partitions[p].checksum).text);
    char *path = graph->folder;
    if (!path || graph->existing_length == SIZE_MAX) return;
    for (size_t length = strlen(path); length > graph->existing_length;
         length = parent_length(path, length)) {
        path[length] = '\0';
        pt_error_free(pt_path_remove(path)); /* a folder that someone else has used stays */
    }
}

void pt_graph_writer_close(pt_graph_writer *graph) {
    if (!graph) return;
    for (size_t p = 0; p < graph->plan.partition_count; p++) pt_output_close(graph->partitions[p].output);
    if (!graph->committed) take_back(graph);
    pt_claim_release(graph->claim);
    for (size_t p = 0; p < graph->plan.partition_count; p++)
        for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
            pt_buffer_free(&graph->partitions[p].groups[entity]);
    pt_buffer_free(&graph->old_files);
    pt_arena_free(&graph->memory);
    free(graph);
}
