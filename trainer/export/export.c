#include "trainer/export/export.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "common/cli/program.h"
#include "common/io/file.h"
#include "trainer/export/edge_predictions.h"
#include "trainer/export/folder.h"
#include "trainer/export/layers.h"
#include "trainer/export/writer.h"
#include "trainer/tasks/triples.h"

#define USUAL_FOLDER "export"

struct pt_export {
    const pt_run_options *options;
    const pt_job_place *place;
    const pt_model *model;
    pt_export_folder output;
    pt_path usual_folder;
    pt_export_barrier *barrier;
    pt_node_set nodes;
    pt_export_manifest manifest;
    bool files_may_count; /* the chief may have listed this worker's files, so they must stay */
    pt_arena memory;
};

static pontis_error *check_call(const pt_export *export) {
    const pt_run_options *options = export->options;
    const pt_job_place *place = export->place;
    if (options->export_types && options->id_file)
        return PT_ERROR(PT_EINVAL, "give --export_types or --id_file, not both");
    if (place->ps_num || place->evaluator || options->collective || options->sync)
        return PT_ERROR(
            PT_EINVAL,
            "an export has only workers: it takes no --ps_num, --evaluator, --collective or --sync");
    if (place->worker_num > 1 && !pt_options_given(&place->options, "task_index"))
        return PT_ERROR(PT_EINVAL, "--task_index must say which worker of %" PRIu64 " this is",
                        place->worker_num);
    if (place->task_index >= place->worker_num)
        return PT_ERROR(PT_EINVAL,
                        "there is no worker %" PRIu64 ": --worker_num is %" PRIu64 ", and they count from 0",
                        place->task_index, place->worker_num);
    return NULL;
}

static pontis_error *require_room(const pt_export *export) {
    return export->options->overwrite || export->place->task_index
               ? NULL
               : pt_export_folder_require_empty(&export->output);
}

static pontis_error *choose_nodes(const pt_export *export, pt_node_set *out) {
    const pt_run_options *options = export->options;
    if (options->id_file) return pt_nodes_of_id_file(export->model->graph, options->id_file, out);
    const char *types = options->export_types       ? options->export_types
                        : export->model->task->pool ? export->model->settings->node_types
                                                    : NULL;
    pontis_error *err = types ? pt_nodes_of_types(export->model->graph, types, out)
                              : pt_every_node(export->model->graph, out);
    return err || out->count ? err : PT_ERROR(PT_EDATA, "the graph has no such nodes to export");
}

/* Not if only some nodes are asked for. */
static bool predicts_edges(const pt_export *export) {
    return export->model->task == &pt_edge_task && !export->options->export_types &&
           !export->options->id_file;
}

static pontis_error *describe(pt_export *export, pt_context *context, uint64_t epoch, uint64_t fingerprint) {
    const pt_learning_task *task = export->model->task;
    const size_t workers = export->place->worker_num;
    export->manifest =
        (pt_export_manifest){.model = export->model->settings->model,
                             .task = export->model->settings->task,
                             .epoch = epoch,
                             .model_fingerprint = fingerprint,
                             .graph = pt_graph_id_of(export->model->graph),
                             .format = export->options->format,
                             .similarity = pt_model_similarity(export->model),
                             .part_count = workers,
                             .has_predictions = task->labels_seeds || predicts_edges(export),
                             .has_relations = task == &pt_triples_task,
                             .parts = pt_arena_alloc(&export->memory, workers, sizeof(pt_export_part))};
    pt_layer_widths widths = {0};
    pontis_error *err = export->manifest.parts ? pt_measure_layers(context, &widths) : pt_out_of_memory();
    export->manifest.dim = widths.embedding;
    export->manifest.relation_dim = pt_triples_relation_width(export->model);
    return err;
}

/* An export within its model's folder stays with it when that is moved or copied. */
static pontis_error *name_model(pt_export *export) {
    const pt_path model_dir = pt_path_resolve(export->options->model_dir);
    const pt_path parent = pt_path_parent(export->output.path);
    if (!*model_dir.text || !*parent.text)
        return PT_ERROR(PT_ENOTFOUND, "%s or %s has been removed", export->options->model_dir,
                        export->output.path);
    export->manifest.model_dir =
        strcmp(model_dir.text, parent.text) ? pt_arena_strdup(&export->memory, model_dir.text) : "..";
    return export->manifest.model_dir ? NULL : pt_out_of_memory();
}

static pt_export_barrier_note fingerprints(const pt_export *export) {
    const char *const texts[] = {export->options->export_types, export->model->settings->eval_edge_types,
                                 export->model->settings->eval_fanouts};
    uint64_t request =
        XXH3_64bits_withSeed(export->nodes.listed.data, export->nodes.listed.size, export->manifest.format);
    for (size_t i = 0; i < PT_COUNT(texts); i++)
        request = XXH3_64bits_withSeed(texts[i], texts[i] ? strlen(texts[i]) : 0, request);
    return (pt_export_barrier_note){.graph = export->manifest.graph,
                                    .model = export->manifest.model_fingerprint,
                                    .request = request,
                                    .replaces = export->output.replaces};
}

static pontis_error *agree(pt_export *export) {
    pt_export_barrier *barrier = export->barrier;
    const pt_export_barrier_note ours = fingerprints(export);
    pontis_error *err = pt_export_barrier_gather(barrier, &ours, "load the graph and the model");
    const size_t compared = export->place->task_index ? 0 : export->place->worker_num; /* only by the chief */
    for (size_t worker = 1; !err && worker < compared; worker++) {
        const pt_export_barrier_note *theirs = pt_export_barrier_note_of(barrier, worker);
        const char *differs = theirs->graph.build != ours.graph.build       ? "another build of the graph"
                              : !pt_same_version(theirs->graph, ours.graph) ? "another version of the graph"
                              : theirs->model != ours.model                 ? "another model"
                              : theirs->request != ours.request
                                  ? "other nodes, edges or another format to export"
                                  : NULL;
        if (differs) err = PT_ERROR(PT_EMISMATCH, "worker %zu has %s than worker 0", worker, differs);
    }
    export->output.replaces = pt_export_barrier_note_of(barrier, 0)->replaces;
    return err ? err : pt_export_barrier_release(barrier);
}

static pontis_error *write_manifest(pt_export *export, pt_buffer *result) {
    for (size_t worker = 0; worker < export->manifest.part_count; worker++)
        export->manifest.parts[worker] = pt_export_barrier_note_of(export->barrier, worker)->part;
    const pt_path path = pt_path_join(pt_export_destination(&export->output), PT_EXPORT_MANIFEST);
    pontis_error *err = pt_export_manifest_text(&export->manifest, result);
    if (!err) err = pt_file_write(path.text, result->data, result->size);
    return err;
}

static pontis_error *commit(pt_export *export, pt_export_writer *writer, pt_buffer *result) {
    pt_export_barrier *barrier = export->barrier;
    const bool is_chief = !export->place->task_index;
    pt_export_barrier_note note = {0};
    pontis_error *err = pt_export_barrier_gather(barrier, &note, "write the rows");
    if (!err) err = pt_export_barrier_check_lease(barrier);
    if (!err && is_chief)
        err = export->options->overwrite ? pt_export_remove(pt_export_destination(&export->output))
                                         : require_room(export);
    if (!err) err = pt_export_barrier_release(barrier);
    if (!err) err = pt_export_writer_publish(writer, &note.part);
    if (err) return err;
    err = pt_export_barrier_gather(barrier, &note, "publish the files");
    export->files_may_count = !is_chief && err && err->code != PT_EUNAVAILABLE;
    if (err || !is_chief) return err;
    err = pt_export_barrier_check_lease(barrier);
    if (err) return err;
    err = write_manifest(export, result);
    if (!err) err = pt_export_barrier_release(barrier);
    if (err) pt_error_free(pt_export_remove_manifest(pt_export_destination(&export->output)));
    return err;
}

/* The chief does it. The others wait, so that their exit status tells whether the export is in place. */
static pontis_error *replace_old_export(const pt_export *export) {
    pt_export_barrier *barrier = export->barrier;
    pontis_error *err = export->place->task_index ? NULL : pt_export_folder_install(&export->output, barrier);
    if (!err && export->place->worker_num > 1)
        err = pt_export_barrier_gather(barrier, &(pt_export_barrier_note){0}, "replace the earlier export");
    return err ? err : pt_export_barrier_release(barrier);
}

/* On a graph without updates a worker need not wait for the chief, and so finds its own faults at once. */
pontis_error *pt_export_share_version(pt_export *export, uint64_t *version) {
    if (!export->barrier) return NULL;
    if (!export->place->task_index) return pt_export_barrier_announce(export->barrier, *version);
    return *version ? pt_export_barrier_await_version(export->barrier, version) : NULL;
}

static pontis_error *write_rows(void *writer, const uint64_t *nodes, size_t count, pt_node_results results) {
    return pt_export_writer_add(writer, nodes, count, results.embeddings, results.predictions);
}

pontis_error *pt_export_write(pt_export *export, pt_context *context, uint64_t epoch,
                              uint64_t model_fingerprint, pt_buffer *result) {
    export->model = context->model;
    const pt_job_place *place = export->place;
    pt_export_writer *writer = NULL;
    pontis_error *err = choose_nodes(export, &export->nodes);
    if (!err) err = describe(export, context, epoch, model_fingerprint);
    if (!err) pt_catch_stop_signals();
    if (!err && !export->barrier) err = pt_export_barrier_join(export->output.path, place, &export->barrier);
    if (!err) err = name_model(export);
    if (!err && !place->task_index && export->options->overwrite)
        err = pt_export_folder_prepare(&export->output, export->barrier);
    if (!err) err = agree(export);
    const uint64_t count = export->nodes.count;
    const uint64_t rows =
        pt_share_start(count, place, place->task_index + 1) - pt_share_start(count, place, place->task_index);
    if (!err)
        err = pt_export_writer_open(pt_export_destination(&export->output), &export->manifest, context,
                                    place->task_index, rows, &writer);
    if (!err)
        err = pt_export_layers(context, &export->nodes, place, export->barrier,
                               (pt_result_sink){write_rows, writer});
    if (!err && predicts_edges(export))
        err =
            pt_export_edge_predictions(context, place, export->barrier, pt_export_writer_predictions(writer));
    if (!err) err = pt_export_writer_finish(writer);
    if (!err) err = commit(export, writer, result);
    pt_export_writer_close(writer, !err || export->files_may_count ||
                                       !pt_export_barrier_holds_lease(export->barrier));
    if (err && export->output.replaces && !place->task_index)
        pt_error_free(pt_path_remove(export->output.replacement));
    if (!err && export->output.replaces) err = replace_old_export(export);
    if (!err)
        pt_log(PT_LOG_INFO, "%s holds %s embeddings of %zu values%s", export->output.path,
               pt_count_text(count).text, export->manifest.dim,
               predicts_edges(export)             ? ", and predictions for edges"
               : export->manifest.has_predictions ? ", and predictions"
                                                  : "");
    return err;
}

pontis_error *pt_export_begin(const pt_run_options *options, const pt_job_place *place, pt_export **out) {
    pt_export *export = *out = malloc(sizeof *export);
    if (!export) return pt_out_of_memory();
    *export = (pt_export){.options = options, .place = place, .output.path = options->output};
    export->usual_folder = pt_path_join(options->model_dir, USUAL_FOLDER);
    if (!export->output.path) export->output.path = export->usual_folder.text;
    export->output.replacement =
        pt_arena_printf(&export->memory, "%s/" PT_EXPORT_REPLACEMENT, export->output.path);
    pontis_error *err = export->output.replacement ? check_call(export) : pt_out_of_memory();
    /* A lone worker touches no file until it is ready. */
    if (!err && place->worker_num > 1)
        err = pt_export_barrier_join(export->output.path, place, &export->barrier);
    return err ? err : require_room(export);
}

void pt_export_end(pt_export *export, const pontis_error *outcome) {
    if (!export) return;
    pt_export_barrier_leave(export->barrier, outcome);
    pt_node_set_free(&export->nodes);
    pt_arena_free(&export->memory);
    free(export);
}

void pt_export_warn_if_stale(const char *model_dir) {
    pt_arena memory = {0};
    pt_export_manifest manifest;
    const char *newer = NULL;
    const pt_path folder = pt_path_join(model_dir, USUAL_FOLDER);
    pontis_error *err = pt_export_manifest_read(folder.text, &memory, &manifest);
    if (!err) err = pt_export_find_newer_model(folder.text, &manifest, &memory, &newer);
    if (newer)
        pt_log(PT_LOG_WARNING, "%s is of an earlier model: replace it with --mode export --overwrite",
               folder.text);
    pt_error_free(err);
    pt_arena_free(&memory);
}
