#include "trainer/serving/served_model.h"

#include <math.h>
#include <xxhash.h>

#include "client/queries/versions.h"
#include "trainer/export/pair_times.h"
#include "trainer/serving/item_catalog.h"

/* A fingerprint would miss the calibration, which a run adds at its end. */
pontis_error *pt_model_stamp_read(const char *model_dir, uint64_t *out) {
    pt_model_file file = {0};
    pt_checkpoint_index index = {0};
    pt_index_init(&index, model_dir);
    pontis_error *err = pt_model_file_read(&file, model_dir);
    if (!err && file.has_tables) err = pt_index_read(&index);
    *out = err ? 0 : XXH3_64bits_withSeed(file.bytes.data, file.bytes.size, index.best);
    pt_index_free(&index);
    pt_model_file_free(&file);
    return err;
}

static bool scoring_replaces(const pt_model *model) {
    return model->settings->replace && !model->batches.sampling[false].fanouts.has_all;
}

static bool is_all(const pt_fanouts *fanouts) {
    bool all = true;
    for (const pt_hop_fanouts *hop = fanouts->hops; hop < fanouts->hops + fanouts->hop_count; hop++)
        all &= hop->group_count == 1 && !hop->groups->types && hop->groups->count == PT_ALL;
    return all;
}

pontis_error *pt_choose_neighbors(const pt_served_model *served, const char *fanouts,
                                  pt_neighbor_choice *out) {
    const pt_model *model = &served->session.model;
    *out = served->usual;
    if (!fanouts) return NULL;
    if (!model->layers) return PT_ERROR(PT_EINVAL, "%s reads no neighbours", model->settings->model);
    pt_arena memory = {0};
    pt_fanouts parsed = {0};
    pontis_error *err = pt_model_check_followed(model, fanouts);
    if (err) return err;
    err = pt_fanouts_parse(fanouts, &memory, &parsed);
    if (!err && parsed.hop_count && is_all(&parsed))
        *out = served->as_exported;
    else if (!err && parsed.hop_count != model->layers)
        err = PT_ERROR(PT_EINVAL, "there must be an entry for each of the model's %zu layers", model->layers);
    else
        *out = (pt_neighbor_choice){fanouts, .replace = model->settings->replace && !parsed.has_all};
    pt_arena_free(&memory);
    return err;
}

static pontis_error *choose_neighbors(pt_served_model *served) {
    const pt_model *model = &served->session.model;
    pt_text_list hops = {0};
    pontis_error *err = pt_export_hops(model, &served->memory, &hops);
    const char *text = NULL;
    for (size_t hop = 0; !err && hop < hops.count; hop++) {
        text = hop ? pt_arena_printf(&served->memory, "%s,%s", text, hops.items[hop]) : hops.items[hop];
        if (!text) err = pt_out_of_memory();
    }
    served->as_exported =
        (pt_neighbor_choice){text, scoring_replaces(model) && !pt_export_takes_all(model), true};
    served->usual = (pt_neighbor_choice){.replace = scoring_replaces(model)};
    pt_neighbor_choice given = {0};
    if (!err)
        err = pt_error_prefix(pt_choose_neighbors(served, served->settings->fanouts, &given), "--fanouts");
    served->usual = given;
    return err;
}

static pontis_error *find_times(pt_served_model *served) {
    const pt_model *model = &served->session.model;
    const pt_settings *settings = model->settings;
    served->period = (pt_period){.first = 1, .usual_first = 1};
    if (!pontis_graph_has_edge_times(model->graph) ||
        !(settings->temporal || settings->recent || settings->recency || model->edge_inputs.clock))
        return NULL;
    const uint32_t types = pontis_type_count(model->graph, PONTIS_EDGES);
    served->has_times = pt_arena_alloc(&served->memory, types, sizeof *served->has_times);
    pontis_error *err = served->has_times
                            ? pt_edge_period(model->graph, NULL, PONTIS_SPLIT_TRAIN, &served->period)
                            : pt_out_of_memory();
    for (uint32_t type = 0; !err && type < types; type++)
        err = pt_type_has_times(model->graph, type, &served->has_times[type]);
    return err ? err : pt_find_latest_time(model->graph->built, &served->latest_time);
}

static pontis_error *check_fit(const pt_model *model, const pt_saved_model *saved) {
    for (size_t i = 0; i < model->weights.size; i++)
        if (!isfinite(model->weights.values[i]))
            return PT_ERROR(PT_EDATA, "the model has weights that are not finite");
    return (!model->layers || model->architecture->reads_only_ids) && !saved->kept_ids
               ? PT_ERROR(PT_EMISMATCH,
                          "%s knows nodes only by their ids, and has learned none of this graph's",
                          model->settings->model)
               : NULL;
}

pontis_error *pt_served_model_load(const pt_serving_settings *settings, pontis_graph *graph,
                                   pt_served_model **out) {
    pt_served_model *served = *out = calloc(1, sizeof *served);
    if (!served) return pt_out_of_memory();
    served->users = 1;
    served->settings = settings;
    served->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    served->newest = pt_graph_share(graph);
    pt_session *session = &served->session;
    pt_conf_init(&session->conf);
    session->conf.threads = 1;
    session->graph = pt_graph_share(graph);
    session->device_options.precision = settings->precision;
    session->run_options.follow_updates = true; /* so the graph keeps all that a later model may read */
    pontis_error *err = pt_saved_session_init(session, settings->model_dir);
    if (!err) err = pt_model_stamp_read(settings->model_dir, &served->stamp);
    if (!err) err = pt_saved_open(session, true, &served->saved);
    if (!err) err = check_fit(&session->model, &served->saved);
    if (!err) err = pt_measure_layers(&session->context, &served->widths);
    if (!err) err = choose_neighbors(served);
    if (err) return err;
    const pt_model *model = &session->model;
    served->fingerprint = pt_model_fingerprint(&served->saved.file, &served->saved.index);
    served->rule =
        (pt_scoring_rule){.is_cosine = !model->architecture->query && pt_model_similarity(model) == PT_COSINE,
                          .architecture = model->architecture};
    return find_times(served);
}

void pt_served_model_release(pt_served_model *served) {
    if (!served || --served->users) return;
    pt_item_catalog_release(served->catalog);
    pontis_graph_close(served->newest);
    pt_saved_close(&served->session, &served->saved);
    pt_saved_session_close(&served->session);
    pt_arena_free(&served->memory);
    free(served);
}

/* Opening it from the last one costs nothing more while there are no updates. */
pontis_error *pt_served_model_newest(pt_served_model *served, pontis_graph **out) {
    pthread_mutex_lock(&served->lock);
    pontis_graph *last = *out = pt_graph_share(served->newest);
    pthread_mutex_unlock(&served->lock);
    if (served->settings->is_pinned) return NULL;
    pontis_error *err = pt_open_version(last, PONTIS_NEWEST, 0, out);
    if (err && err->code == PT_ELIMIT) *out = last; /* no more updates fit in memory */
    if (*out != last || !err) pontis_graph_close(last);
    if (err) return pt_error_ignore(err, PT_ELIMIT);
    pthread_mutex_lock(&served->lock);
    last = pontis_graph_version(*out) > pontis_graph_version(served->newest) ? served->newest : NULL;
    if (last) served->newest = pt_graph_share(*out);
    pthread_mutex_unlock(&served->lock);
    pontis_graph_close(last);
    return NULL;
}
