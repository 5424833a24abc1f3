#include "trainer/loop/saved.h"

#include "common/base/log.h"
#include "trainer/export/export.h"
#include "trainer/loop/scoring.h"
#include "trainer/tasks/learned_examples.h"

static const pt_optimizer stateless = {.kind = PT_SGD};

/* The rows under this build's handles, in a file that has lost its name by the time they are read. */
static pontis_error *map_moved_rows(pt_model *model, const pt_saved_model *saved, pt_variables **out) {
    const pt_table_store_plan plan = pt_weights_store_plan(&model->weights, &stateless);
    pt_checkpoint moved = {.part_count = 1};
    pt_path pattern = pt_path_join(pt_temporary_folder(), "pontis-rows-XXXXXX");
    const char *folder = mkdtemp(pattern.text);
    if (!folder) return PT_OS_ERROR(errno, "make a temporary folder in %s", pt_temporary_folder());
    const pt_path path = pt_path_join(folder, pt_checkpoint_part_file(&moved, 0).text);
    pontis_error *err =
        pt_checkpoint_write_rows(folder, &moved, 0, &plan, pt_saved_model_rows(saved), moved.parts);
    if (!err) err = pt_checkpoint_variables_new(folder, &moved, &model->weights, &stateless, out);
    err = pt_error_first(err, pt_path_remove(path.text));
    return pt_error_first(err, pt_path_remove(folder));
}

static pontis_error *refuse_new_nodes(const pt_model *model, const pt_saved_model *saved) {
    pontis_error *err = NULL;
    const pt_graph_id own = pt_graph_id_read(saved->description, &err), here = pt_graph_id_of(model->graph);
    char choice[80] = "";
    if (own.build == here.build && own.version != here.version)
        snprintf(choice, sizeof choice, "give its own --graph_version %" PRIu64 ", or ", own.version);
    return err ? err
               : PT_ERROR(PT_EMISMATCH,
                          "%s has no rows for %s of this build's nodes, which are new: %strain on with "
                          "--warm_start %s and another --model_dir",
                          model->settings->model, pt_count_text(saved->new_ids).text, choice, saved->folder);
}

static pontis_error *open_variables(pt_session *session, const pt_saved_model *saved, bool copies_rows) {
    pt_model *model = &session->model;
    pt_variables **out = &session->context.variables;
    if (saved->matches.pairs)
        pt_log(PT_LOG_INFO,
               "the model is of another build or version: %s ids have their rows, and %s are new",
               pt_count_text(saved->kept_ids).text, pt_count_text(saved->new_ids).text);
    if (!saved->tables) {
        pontis_error *err = pt_table_store_from_weights(&model->weights, &stateless, &session->store);
        return err ? err : pt_local_variables_new(&model->weights, session->store, out);
    }
    if (copies_rows || saved->matches.pairs || !pt_index_has_tables_of(&saved->index, &model->weights))
        return map_moved_rows(model, saved, out);
    return pt_checkpoint_variables_new(saved->index.folder.text, pt_index_best(&saved->index),
                                       &model->weights, &saved->plan.optimizer, out);
}

pontis_error *pt_saved_session_init(pt_session *session, const char *model_dir) {
    pt_settings_init(&session->settings);
    pt_job_place_init(&session->place);
    session->run_options.mode = PT_MODE_EVALUATE;
    session->run_options.model_dir = model_dir;
    pt_model_dir_init(&session->dir, model_dir);
    pt_index_init(&session->index, model_dir);
    pontis_error *err = pt_options_set_defaults(&session->settings.model_options);
    if (!err) err = pt_options_set_defaults(&session->settings.training_options);
    return err ? err : pt_options_set_defaults(&session->place.options);
}

void pt_saved_session_close(pt_session *session) {
    pt_session_close(session);
    pt_options_free(&session->settings.model_options);
    pt_options_free(&session->settings.training_options);
    pt_options_free(&session->place.options);
}

pontis_error *pt_saved_open(pt_session *session, bool is_served, pt_saved_model *saved) {
    saved->matches.keeps_lost = is_served;
    pontis_error *err = pt_saved_model_open(saved, session->dir.folder);
    if (!err) err = pt_model_restore_settings(saved->description, saved->path, &session->settings, false);
    if (!err) err = pt_session_open(session, saved->description, false);
    if (!err) err = pt_saved_model_adopt(saved, &session->model);
    if (!err) err = open_variables(session, saved, is_served);
    return err ? err : pt_variables_pull(session->context.variables);
}

void pt_saved_close(pt_session *session, pt_saved_model *saved) {
    pt_variables_free(session->context.variables);
    pt_table_store_free(session->store);
    session->context.variables = NULL;
    session->store = NULL;
    pt_saved_model_close(saved);
}

pontis_error *pt_saved_use(pt_session *session, pt_saved_user *use, void *own) {
    pt_saved_model saved = {0};
    pontis_error *err = pt_saved_open(session, false, &saved);
    /* An encoder embeds a new node from its neighbours and the row for unknown ids. A shallow model cannot.
     */
    if (!err && saved.new_ids && !session->model.layers) err = refuse_new_nodes(&session->model, &saved);
    if (!err) err = use(session, &saved, own);
    if (!err) pt_inputs_warn_of_unseen(&session->context.reader);
    if (!err) pt_inputs_warn_of_unseen(&session->context.example_reader);
    pt_saved_close(session, &saved);
    return err;
}

/* A model must neither have learned from after the held-out examples, nor read from there. */
static pontis_error *refuse_hindsight(const pt_model *model, const pt_saved_model *saved) {
    pontis_error *err = NULL;
    const pt_graph_id own = pt_graph_id_read(saved->description, &err), here = pt_graph_id_of(model->graph);
    const bool is_no_later = own.lineage == here.lineage && here.version <= own.version;
    const bool knows_future = pt_json_find(saved->description, PT_OVERTAKEN) != NULL;
    if (!err && model->untimed_type && (model->layers || knows_future))
        return PT_ERROR(
            PT_EDATA,
            "updates have added \"%s\" edges without a time, which no cut-off hides, so scores would "
            "be too good: remove them and add them with their times, or give an earlier --graph_version",
            model->untimed_type);
    if (!err && knows_future && (model->is_overtaken || is_no_later))
        return PT_ERROR(PT_EDATA,
                        "the model has learned from after the held-out examples, so its scores would be "
                        "too good: hold out later examples in their place");
    if (!err && model->is_overtaken && model->layers && !model->settings->temporal)
        return PT_ERROR(
            PT_EDATA,
            "updates have added train examples from after the held-out ones, and the model has no "
            "cut-offs to hide them: give an earlier --graph_version, such as its own, %" PRIu64,
            own.version);
    return err;
}

static pontis_error *score(pt_session *session, const pt_saved_model *saved, void *unused) {
    (void)unused;
    pontis_error *err = refuse_hindsight(&session->model, saved);
    if (!err) err = pt_learned_examples_check(&session->model);
    return err ? err : pt_report(session, NULL, saved->file.epoch, false);
}

static pontis_error *write_export(pt_session *session, const pt_saved_model *saved, void *export) {
    return pt_export_write(export, &session->context, saved->file.epoch,
                           pt_model_fingerprint(&saved->file, &saved->index), &session->result);
}

pontis_error *pt_saved_run(pt_session *session) {
    if (session->run_options.mode == PT_MODE_EVALUATE) return pt_saved_use(session, score, NULL);
    pontis_error *err = pt_export_begin(&session->run_options, &session->place, &session->export);
    if (!err) err = pt_saved_use(session, write_export, session->export);
    pt_export_end(session->export, err);
    return err;
}
