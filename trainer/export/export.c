/* --mode export: which nodes, where they go, and the order of steps that leaves an export whole or absent. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/log.h"
#include "common/cli/program.h"
#include "trainer/export/layers.h"
#include "trainer/loop/session.h"
#include "trainer/tasks/triples.h"

#define USUAL_FOLDER "export"

typedef struct pt_export {
    const char *folder, *replacement;
    bool replaces; /* its files go to `replacement` first */
    pt_export_barrier *barrier;
    pt_node_set nodes;
    pt_export_manifest manifest;
    bool files_may_count; /* the chief may have listed this worker's files, so they must stay */
    pt_arena memory;
} pt_export;

static pontis_error *check_call(const pt_session *session) {
    const pt_run_options *run_options = &session->run_options;
    const pt_job_place *place = &session->place;
    if (run_options->export_types && run_options->id_file)
        return PT_ERROR(PT_EINVAL, "give --export_types or --id_file, not both");
    if (place->ps_num || place->evaluator || run_options->collective || run_options->sync)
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

/* Visits the names in a folder that may be absent. */
static pontis_error *list_folder(const char *folder, pontis_error *(*visit)(void *context, const char *name),
                                 const void *context) {
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(folder, &kind);
    return err || kind != PT_PATH_FOLDER ? err : pt_folder_list(folder, visit, (void *)context);
}

static pontis_error *refuse_file(void *folder, const char *name) {
    return pt_is_export_file_name(name)
               ? PT_ERROR(PT_EINVAL, "%s already holds %s: choose another --output, or add --overwrite",
                          (const char *)folder, name)
               : NULL;
}

static pontis_error *require_room(const pt_session *session) {
    const pt_export *export = session->export;
    if (session->run_options.overwrite || session->place.task_index) return NULL;
    pontis_error *err = list_folder(export->folder, refuse_file, export->folder);
    return err ? err : list_folder(export->replacement, refuse_file, export->replacement);
}

static pontis_error *remove_file(void *folder, const char *name) {
    if (!pt_is_export_file_name(name)) return NULL;
    char *path = pt_path_join(folder, name);
    pontis_error *err = path ? pt_path_remove(path) : pt_out_of_memory();
    free(path);
    return err;
}

static pontis_error *is_whole(const char *folder, bool *out) {
    pt_path_kind kind = PT_PATH_ABSENT;
    char *path = pt_path_join(folder, PT_EXPORT_MANIFEST);
    pontis_error *err = path ? pt_path_inspect(path, &kind) : pt_out_of_memory();
    *out = kind == PT_PATH_FILE;
    free(path);
    return err;
}

static pontis_error *remove_export(const char *folder) {
    bool has_manifest = false;
    pontis_error *err = is_whole(folder, &has_manifest);
    if (!err && has_manifest) err = remove_file((void *)folder, PT_EXPORT_MANIFEST);
    return err ? err : list_folder(folder, remove_file, folder);
}

static pontis_error *remove_replacement(const pt_export *export) {
    pt_path_kind kind = PT_PATH_ABSENT;
    pontis_error *err = pt_path_inspect(export->replacement, &kind);
    if (err || kind != PT_PATH_FOLDER) return err;
    err = remove_export(export->replacement);
    if (!err) pt_error_free(pt_path_remove(export->replacement)); /* a worker's draft may still be in it */
    return err;
}

static pontis_error *copy_file(const pt_export *export, const char *name) {
    char *from = pt_path_join(export->replacement, name), *to = pt_path_join(export->folder, name);
    pontis_error *err = from && to ? pt_file_copy(from, to) : pt_out_of_memory();
    free(from);
    free(to);
    return err;
}

static pontis_error *copy_rows(void *export, const char *name) {
    return pt_is_export_file_name(name) && strcmp(name, PT_EXPORT_MANIFEST) != 0 ? copy_file(export, name)
                                                                                 : NULL;
}

/* One of the two folders holds a whole export at every moment. */
static pontis_error *install_replacement(const pt_export *export) {
    pontis_error *err = pt_export_barrier_check_lease(export->barrier);
    if (err) return err;
    err = remove_export(export->folder);
    if (!err) err = list_folder(export->replacement, copy_rows, export);
    if (!err) err = copy_file(export, PT_EXPORT_MANIFEST);
    if (err)
        return pt_error_prefix(err, "the new export is whole in %s, but not yet in its place",
                               export->replacement);
    return remove_replacement(export);
}

/* For the chief: finishes or clears away what an interrupted export left, and decides where the files go. */
static pontis_error *prepare_room(pt_export *export) {
    bool is_pending = false;
    pontis_error *err = is_whole(export->folder, &export->replaces);
    if (!err && !export->replaces) err = is_whole(export->replacement, &is_pending);
    if (!err) err = is_pending ? install_replacement(export) : remove_replacement(export);
    export->replaces |= is_pending;
    return err || !export->replaces ? err : pt_folder_make(export->replacement);
}

static const char *destination(const pt_export *export) {
    return export->replaces ? export->replacement : export->folder;
}

static pontis_error *choose_nodes(const pt_session *session, pt_node_set *out) {
    const pt_run_options *run_options = &session->run_options;
    if (run_options->id_file) return pt_nodes_of_id_file(session->graph, run_options->id_file, out);
    *out = pt_every_node(session->graph);
    pontis_error *err =
        run_options->export_types ? pt_nodes_of_types(session->graph, run_options->export_types, out) : NULL;
    return err || out->count ? err : PT_ERROR(PT_EDATA, "the graph has no such nodes to export");
}

static pontis_error *describe(pt_session *session, uint64_t epoch) {
    pt_export *export = session->export;
    const pt_learning_task *task = session->trainer.task;
    const size_t workers = session->place.worker_num;
    export->manifest =
        (pt_export_manifest){session->settings.model,
                             session->settings.task,
                             epoch,
                             pontis_graph_fingerprint(session->graph),
                             session->run_options.format,
                             task == &pt_link_task || task == &pt_unsupervised_task ? PT_DOT : PT_COSINE,
                             .part_count = workers,
                             .has_predictions = task->predict != NULL,
                             .has_relations = task == &pt_triples_task,
                             .parts = pt_arena_alloc(&export->memory, workers, sizeof(pt_export_part))};
    return export->manifest.parts ? pt_export_dim(&session->trainer, &export->manifest.dim)
                                  : pt_out_of_memory();
}

/* An export within its model's folder stays with it when that is moved or copied. */
static pontis_error *name_model(pt_session *session) {
    pt_export *export = session->export;
    char *model_dir = pt_path_resolve(session->dir.folder), *parent = pt_path_parent(export->folder);
    if (model_dir && parent)
        export->manifest.model_dir =
            strcmp(model_dir, parent) ? pt_arena_text(&export->memory, model_dir, strlen(model_dir)) : "..";
    export->manifest.model_fingerprint = session->saved_fingerprint;
    free(model_dir);
    free(parent);
    return export->manifest.model_dir
               ? NULL
               : PT_ERROR(PT_ENOTFOUND, "%s or %s has been removed", session->dir.folder, export->folder);
}

static pt_export_barrier_note fingerprints(const pt_session *session) {
    const pt_export *export = session->export;
    const char *const texts[] = {session->run_options.export_types, session->settings.eval_edge_types,
                                 session->settings.eval_fanouts};
    uint64_t request =
        XXH3_64bits_withSeed(export->nodes.listed.data, export->nodes.listed.size, export->manifest.format);
    for (size_t i = 0; i < PT_COUNT(texts); i++)
        request = XXH3_64bits_withSeed(texts[i], texts[i] ? strlen(texts[i]) : 0, request);
    return (pt_export_barrier_note){export->manifest.graph, session->saved_fingerprint, request,
                                    .replaces = export->replaces};
}

static pontis_error *agree(const pt_session *session) {
    pt_export_barrier *barrier = session->export->barrier;
    const pt_export_barrier_note ours = fingerprints(session);
    pontis_error *err = pt_export_barrier_gather(barrier, &ours, "load the graph and the model");
    for (size_t worker = 1; !err && !session->place.task_index && worker < session->place.worker_num;
         worker++) {
        const pt_export_barrier_note *theirs = pt_export_barrier_note_of(barrier, worker);
        const char *differs = theirs->graph != ours.graph   ? "another build of the graph"
                              : theirs->model != ours.model ? "another model"
                              : theirs->request != ours.request
                                  ? "other nodes, edges or another format to export"
                                  : NULL;
        if (differs) err = PT_ERROR(PT_EMISMATCH, "worker %zu has %s than worker 0", worker, differs);
    }
    session->export->replaces = pt_export_barrier_note_of(barrier, 0)->replaces;
    return err ? err : pt_export_barrier_release(barrier);
}

static pontis_error *write_manifest(pt_session *session) {
    pt_export *export = session->export;
    for (size_t worker = 0; worker < export->manifest.part_count; worker++)
        export->manifest.parts[worker] = pt_export_barrier_note_of(export->barrier, worker)->part;
    char *path = pt_path_join(destination(export), PT_EXPORT_MANIFEST);
    pontis_error *err =
        path ? pt_export_manifest_text(&export->manifest, &session->result) : pt_out_of_memory();
    if (!err) err = pt_file_write(path, session->result.data, session->result.size);
    free(path);
    return err;
}

static pontis_error *commit(pt_session *session, pt_export_writer *writer) {
    pt_export_barrier *barrier = session->export->barrier;
    const bool is_chief = !session->place.task_index;
    pt_export_barrier_note note = {0};
    pontis_error *err = pt_export_barrier_gather(barrier, &note, "write the rows");
    if (!err) err = pt_export_barrier_check_lease(barrier);
    if (!err && is_chief)
        err = session->run_options.overwrite ? remove_export(destination(session->export))
                                             : require_room(session);
    if (!err) err = pt_export_barrier_release(barrier);
    if (!err) err = pt_export_writer_publish(writer, &note.part);
    if (err) return err;
    err = pt_export_barrier_gather(barrier, &note, "publish the files");
    session->export->files_may_count = !is_chief && err && err->code != PT_EUNAVAILABLE;
    if (err || !is_chief) return err;
    err = pt_export_barrier_check_lease(barrier);
    if (err) return err;
    err = write_manifest(session);
    if (!err) err = pt_export_barrier_release(barrier);
    if (err) pt_error_free(remove_file((void *)destination(session->export), PT_EXPORT_MANIFEST));
    return err;
}

/* The others wait for it, so that their status is the export's. */
static pontis_error *replace_earlier(const pt_session *session) {
    pt_export_barrier *barrier = session->export->barrier;
    pontis_error *err = session->place.task_index ? NULL : install_replacement(session->export);
    if (!err && session->place.worker_num > 1)
        err = pt_export_barrier_gather(barrier, &(pt_export_barrier_note){0}, "replace the earlier export");
    return err ? err : pt_export_barrier_release(barrier);
}

static pontis_error *export_model(pt_session *session, uint64_t epoch) {
    pt_export *export = session->export;
    const pt_job_place *place = &session->place;
    pt_export_writer *writer = NULL;
    pontis_error *err = choose_nodes(session, &export->nodes);
    if (!err) err = describe(session, epoch);
    if (!err) pt_catch_stop_signals();
    if (!err && !export->barrier) err = pt_export_barrier_join(export->folder, place, &export->barrier);
    if (!err) err = name_model(session);
    if (!err && !place->task_index && session->run_options.overwrite) err = prepare_room(export);
    if (!err) err = agree(session);
    const uint64_t count = export->nodes.count;
    const uint64_t rows =
        pt_share_start(count, place, place->task_index + 1) - pt_share_start(count, place, place->task_index);
    if (!err)
        err = pt_export_writer_open(destination(export), &export->manifest, &session->trainer,
                                    place->task_index, rows, &writer);
    if (!err) err = pt_export_layers(&session->trainer, &export->nodes, place, export->barrier, writer);
    if (!err) err = commit(session, writer);
    pt_export_writer_close(writer, !err || export->files_may_count ||
                                       !pt_export_barrier_holds_lease(export->barrier));
    if (err && export->replaces && !place->task_index) pt_error_free(pt_path_remove(export->replacement));
    if (!err && export->replaces) err = replace_earlier(session);
    if (!err)
        pt_log(PT_LOG_INFO, "%s holds %s embeddings of %zu values%s", export->folder,
               pt_count_text(count).text, export->manifest.dim,
               export->manifest.has_predictions ? ", and predictions" : "");
    return err;
}

pontis_error *pt_session_export(pt_session *session) {
    char *usual_folder = pt_path_join(session->dir.folder, USUAL_FOLDER);
    pt_export export = {.folder = session->run_options.output ? session->run_options.output : usual_folder};
    session->export = &export;
    if (usual_folder)
        export.replacement = pt_arena_printf(&export.memory, "%s/" PT_EXPORT_REPLACEMENT, export.folder);
    pontis_error *err = export.replacement ? check_call(session) : pt_out_of_memory();
    /* Several workers meet first, so that any failure reaches all. A lone one touches no file until it is
     * ready. */
    if (!err && session->place.worker_num > 1)
        err = pt_export_barrier_join(export.folder, &session->place, &export.barrier);
    if (!err) err = require_room(session);
    if (!err) err = pt_session_with_saved_model(session, export_model);
    pt_export_barrier_leave(export.barrier, err);
    session->export = NULL;
    pt_node_set_free(&export.nodes);
    pt_arena_free(&export.memory);
    free(usual_folder);
    return err;
}

void pt_session_warn_of_stale_export(const pt_session *session) {
    pt_arena memory = {0};
    pt_export_manifest manifest;
    const char *newer = NULL;
    char *folder = pt_path_join(session->dir.folder, USUAL_FOLDER);
    pontis_error *err = folder ? pt_export_manifest_read(folder, &memory, &manifest) : pt_out_of_memory();
    if (!err) err = pt_export_find_newer_model(folder, &manifest, &memory, &newer);
    if (newer)
        pt_log(PT_LOG_WARNING, "%s is of an earlier model: replace it with --mode export --overwrite",
               folder);
    pt_error_free(err);
    pt_arena_free(&memory);
    free(folder);
}
