#include "graph_engine/format/writer.h"

#include <stdatomic.h>
#include <xxhash.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"

#define MANIFEST_SIGNATURE "\"pontis-graph\""
#define SIGNATURE_WITHIN 256
#define UNPUBLISHED_FILES 4

typedef struct {
    pt_buffer groups[PT_ENTITIES];
    pt_output *output; /* until it is published */
    bool finished;
    bool is_new; /* no file had its name, so it is ours to take back */
} written_partition;

struct pt_graph_writer {
    pt_path folder;
    size_t existing_length; /* the start of `folder` that was there before */
    pt_claim *claim;
    bool overwrite, committed;
    pt_file_name batches; /* empty if there are none */
    bool are_batches_new; /* as a partition's `is_new` */
    pt_buffer old_files;  /* pt_file_name */
    pt_graph_plan plan;
    pt_partition_entry *entries;
    written_partition *partitions;
    /* The last partitions to be written, plus 1. Each waits here while the disk takes its file. */
    _Atomic uint32_t unpublished[UNPUBLISHED_FILES], files_written;
    pt_arena memory;
};

/* The partition whose file has such a name, or SIZE_MAX. */
static size_t partition_named(const char *name) {
    static const char prefix[] = "part-";
    if (strncmp(name, prefix, strlen(prefix)) != 0) return SIZE_MAX;
    char *rest = NULL;
    const size_t partition = strtoul(name + strlen(prefix), &rest, 10);
    const uint64_t checksum = *rest ? strtoull(rest + 1, NULL, 16) : 0;
    return strcmp(pt_partition_file_name(partition, checksum).text, name) ? SIZE_MAX : partition;
}

static bool is_batches_file(const char *name) {
    const char *dash = strchr(name, '-');
    return dash && !strcmp(pt_batches_file_name(strtoull(dash + 1, NULL, 16)).text, name);
}

/* Looks only at the start, so that a damaged graph, or one of another version, can be replaced. */
static pontis_error *require_our_manifest(const char *folder) {
    const pt_path path = pt_path_join(folder, PT_MANIFEST_FILE);
    char start[SIGNATURE_WITHIN] = {0};
    pt_input *input = NULL;
    pontis_error *err = pt_input_open(path.text, &input);
    if (!err) err = pt_input_read(input, 0, start, PT_MIN(pt_input_size(input), sizeof start - 1));
    if (!err && !strstr(start, MANIFEST_SIGNATURE))
        err = PT_ERROR(
            PT_EIO, "%s does not belong to a graph, so it is not replaced: move it, or choose another folder",
            path.text);
    pt_input_close(input);
    return err;
}

static pontis_error *check_manifest(void *context, const char *name) {
    const pt_graph_writer *graph = context;
    if (strcmp(name, PT_MANIFEST_FILE) != 0) return NULL;
    pontis_error *err = require_our_manifest(graph->folder.text);
    if (!err && !graph->overwrite)
        err = PT_ERROR(PT_EIO, "%s already holds a graph: --overwrite replaces it", graph->folder.text);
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

/* Drafts, and a build's files without a manifest, are what a killed build leaves, and do not stand in the
 * way. */
static pontis_error *check_old_file(void *context, const char *name) {
    pt_graph_writer *graph = context;
    if (partition_named(name) != SIZE_MAX || is_batches_file(name) || is_draft(name)) {
        pt_file_name old = {0};
        memcpy(old.text, name, strlen(name) + 1);
        return pt_buffer_append(&graph->old_files, &old, sizeof old);
    }
    if (graph->overwrite) return NULL;
    return PT_ERROR(PT_EIO, "%s is not empty (it has %s): --overwrite writes the graph beside what is there",
                    graph->folder.text, name);
}

/* Drops the last name from the first `length` bytes of a path. */
static size_t parent_length(const char *path, size_t length) {
    while (length && path[length - 1] == '/') length--;
    while (length && path[length - 1] != '/') length--;
    return length;
}

static pontis_error *make_folder(pt_graph_writer *graph) {
    pt_path path = graph->folder;
    size_t length = strlen(path.text);
    pontis_error *err = NULL;
    while (pt_path_inspect(path.text, &err) == PT_PATH_ABSENT && !err &&
           (length = parent_length(path.text, length)))
        path.text[length] = '\0';
    if (!err) err = pt_folder_make(graph->folder.text);
    /* What stood in the way of a failure may be the user's dangling link, which looks absent. */
    if (!err) graph->existing_length = length;
    return err;
}

pontis_error *pt_graph_writer_open(const char *folder, bool overwrite, pt_graph_writer **out) {
    pt_graph_writer *graph = *out = calloc(1, sizeof *graph);
    if (!graph) return pt_out_of_memory();
    *graph =
        (pt_graph_writer){.folder = pt_path_of(folder), .existing_length = SIZE_MAX, .overwrite = overwrite};
    pontis_error *err = make_folder(graph);
    if (!err) err = pt_folder_claim(folder, false, &graph->claim);
    if (!graph->claim) graph->existing_length = SIZE_MAX; /* the folder is the other run's to remove */
    if (!err) err = pt_folder_list(folder, check_manifest, graph);
    return err ? err : pt_folder_list(folder, check_old_file, graph);
}

pontis_error *pt_graph_writer_begin(pt_graph_writer *graph, const pt_graph_plan *plan) {
    if (!plan->partition_count || plan->partition_count > PT_MAX_PARTITIONS)
        return PT_ERROR(PT_EINVAL, "a graph cannot have %zu partitions", plan->partition_count);
    pontis_error *err = pt_schema_check(plan->schema);
    if (err) return err;
    graph->partitions = pt_arena_alloc(&graph->memory, plan->partition_count, sizeof *graph->partitions);
    graph->entries = pt_arena_alloc(&graph->memory, plan->partition_count, sizeof *graph->entries);
    if (!graph->partitions || !graph->entries) return pt_out_of_memory();
    graph->plan = *plan;
    return NULL;
}

pontis_error *pt_graph_writer_plan(const pt_graph_writer *graph, uint32_t partition,
                                   const pt_graph_plan **out) {
    *out = &graph->plan;
    if (partition < graph->plan.partition_count && !graph->partitions[partition].finished) return NULL;
    return PT_ERROR(PT_EINVAL, "partition %u is not one that is left to write", partition);
}

static pt_file_name name_of(const pt_graph_writer *graph, size_t partition) {
    return pt_partition_file_name(partition, graph->entries[partition].checksum);
}

/* A file that already has the name is the old build's, and equal unless it is damaged. Replacing it is
 * harmless and repairs it, but it must outlast a failure of this build. */
static pontis_error *publish(pt_graph_writer *graph, size_t partition) {
    written_partition *written = &graph->partitions[partition];
    const pt_path path = pt_path_join(graph->folder.text, name_of(graph, partition).text);
    pontis_error *err = NULL;
    const pt_path_kind before = pt_path_inspect(path.text, &err);
    if (!err) err = pt_output_publish(written->output);
    written->finished = !err;
    written->is_new = !err && before == PT_PATH_ABSENT;
    pt_output_close(written->output);
    written->output = NULL;
    return err;
}

/* Publishes the file that has waited longest. `newcomer`, a partition plus 1 or else 0, takes its place. */
static pontis_error *publish_oldest(pt_graph_writer *graph, uint32_t newcomer) {
    const uint32_t oldest =
        atomic_exchange(&graph->unpublished[graph->files_written++ % UNPUBLISHED_FILES], newcomer);
    return oldest ? publish(graph, oldest - 1) : NULL;
}

pontis_error *pt_graph_writer_put(pt_graph_writer *graph, uint32_t partition, const pt_draft_section *slots,
                                  const pt_buffer groups[PT_ENTITIES]) {
    written_partition *written = &graph->partitions[partition];
    pt_output *output = NULL;
    pontis_error *err = pt_draft_write(slots, pt_slot_count(graph->plan.schema), graph->plan.wide,
                                       graph->folder.text, partition, &graph->entries[partition], &output);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        written->groups[entity].size = 0;
        err = pt_buffer_append(&written->groups[entity], groups[entity].data, groups[entity].size);
    }
    if (err) {
        pt_output_close(output);
        return err;
    }
    written->output = output;
    written->finished = true;
    return publish_oldest(graph, partition + 1);
}

static pontis_error *write_batches(pt_graph_writer *graph) {
    pt_graph_ancestry *ancestry = &graph->plan.ancestry;
    if (!ancestry->batches.length) return NULL;
    ancestry->origin.batches_checksum = XXH3_64bits(ancestry->batches.text, ancestry->batches.length);
    graph->batches = pt_batches_file_name(ancestry->origin.batches_checksum);
    const pt_path path = pt_path_join(graph->folder.text, graph->batches.text);
    pontis_error *err = NULL;
    const pt_path_kind before = pt_path_inspect(path.text, &err);
    if (!err) err = pt_file_write(path.text, ancestry->batches.text, ancestry->batches.length);
    graph->are_batches_new = !err && before == PT_PATH_ABSENT;
    return err;
}

static pontis_error *format_manifest(pt_graph_writer *graph, pt_buffer *text) {
    const size_t count = graph->plan.partition_count;
    pt_manifest draft = {.built_at = PT_MAX(pt_wall_micros(), graph->plan.ancestry.built_after + 1),
                         .origin = graph->plan.ancestry.origin,
                         .import = graph->plan.import,
                         .schema = *graph->plan.schema,
                         .partition_count = count,
                         .partitions = graph->entries};
    draft.origin.log = graph->plan.update_log;
    pt_buffer groups[PT_ENTITIES] = {0};
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < count; p++) {
        const written_partition *written = &graph->partitions[p];
        if (!written->finished) err = PT_ERROR(PT_EINVAL, "partition %zu has not been written", p);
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
    pontis_error *err = pt_path_remove(pt_path_join(graph->folder.text, name).text);
    if (err) pt_log(PT_LOG_WARNING, "%s", err->message);
    pt_error_free(err);
}

static void remove_old_files(const pt_graph_writer *graph) {
    const pt_file_name *old = graph->old_files.data;
    for (size_t i = 0; i < graph->old_files.size / sizeof *old; i++) {
        const size_t p = partition_named(old[i].text);
        const pt_file_name in_use = p < graph->plan.partition_count ? name_of(graph, p) : graph->batches;
        if (strcmp(in_use.text, old[i].text) != 0) remove_file(graph, old[i].text);
    }
}

pontis_error *pt_graph_writer_commit(pt_graph_writer *graph, pt_manifest **out) {
    *out = NULL;
    pt_buffer text = {0};
    pt_manifest *manifest = NULL;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < UNPUBLISHED_FILES; i++) err = publish_oldest(graph, 0);
    if (!err) err = write_batches(graph);
    if (!err) err = format_manifest(graph, &text);
    if (!err) err = pt_manifest_parse(text.data, text.size, &manifest);
    if (!err && manifest->total[PT_NODES] != graph->plan.node_count)
        err = PT_ERROR(PT_EINVAL, "%" PRIu64 " nodes were planned, and %" PRIu64 " written",
                       graph->plan.node_count, manifest->total[PT_NODES]);
    if (!err) err = pt_check_stop();
    if (!err) {
        /* In a store without locks another build may have committed meanwhile, with files named as ours. */
        err = pt_folder_list(graph->folder.text, check_manifest, graph);
        for (size_t p = 0; err && p < graph->plan.partition_count; p++) graph->partitions[p].is_new = false;
        if (err) graph->are_batches_new = false;
    }
    const pt_commit_hook hook = graph->plan.before_commit;
    if (!err && hook.run) err = hook.run(hook.context, manifest);
    if (!err)
        err = pt_file_write(pt_path_join(graph->folder.text, PT_MANIFEST_FILE).text, text.data, text.size);
    graph->committed = !err;
    if (!err && graph->overwrite) remove_old_files(graph);
    if (err)
        pt_manifest_free(manifest);
    else
        *out = manifest;
    pt_buffer_free(&text);
    return err;
}

static void roll_back(pt_graph_writer *graph) {
    for (size_t p = 0; p < graph->plan.partition_count; p++)
        if (graph->partitions[p].is_new) remove_file(graph, name_of(graph, p).text);
    if (graph->are_batches_new) remove_file(graph, graph->batches.text);
    char *path = graph->folder.text;
    for (size_t length = strlen(path); length > graph->existing_length;
         length = parent_length(path, length)) {
        path[length] = '\0';
        pt_error_free(pt_path_remove(path)); /* a folder that someone else has used stays */
    }
}

void pt_graph_writer_close(pt_graph_writer *graph) {
    if (!graph) return;
    for (size_t p = 0; p < graph->plan.partition_count; p++) pt_output_close(graph->partitions[p].output);
    if (!graph->committed) roll_back(graph);
    pt_claim_release(graph->claim);
    for (size_t p = 0; p < graph->plan.partition_count; p++)
        for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
            pt_buffer_free(&graph->partitions[p].groups[entity]);
    pt_buffer_free(&graph->old_files);
    pt_arena_free(&graph->memory);
    free(graph);
}
