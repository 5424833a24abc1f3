#include "trainer/tasks/events.h"

#include "graph_engine/format/graph_sets.h"
#include "graph_engine/format/schema.h"

static pontis_error *suggest_edge_features(pt_model *model) {
    pontis_graph *graph = model->graph;
    const pt_named_value reserved[] = {
        {PT_LABEL_COLUMN, pt_first_column(graph, PONTIS_EDGES, PT_LABEL_COLUMN) != PT_NO_COLUMN ? "" : NULL},
        {PT_TIME_COLUMN, pontis_graph_has_edge_times(graph) ? "" : NULL},
        {PT_WEIGHT_INPUT, pontis_graph_has_weights(graph, PONTIS_EDGES) &&
                                  pt_first_column(graph, PONTIS_EDGES, PT_WEIGHT_INPUT) == PT_NO_COLUMN
                              ? ""
                              : NULL}};
    pt_buffer names = {0};
    pontis_error *err = pt_columns_list_usable(graph, PONTIS_EDGES, model->settings, &names);
    for (size_t i = 0; !err && i < PT_COUNT(reserved); i++)
        if (reserved[i].value)
            err = pt_buffer_printf(&names, "%s%s", names.size ? "," : "", reserved[i].name);
    if (!err && names.size)
        err = pt_options_set(&model->settings->model_options, "edge_features", names.data);
    pt_buffer_free(&names);
    return err;
}

pontis_error *pt_events_suggest_inputs(pt_model *model) {
    pt_settings *settings = model->settings;
    const char *taken = model->architecture->options;
    if (model->saved || !pt_learns_events(model)) return NULL;
    const bool is_recent = pt_name_is_listed(taken, "recent") && pontis_graph_has_edge_times(model->graph) &&
                           !settings->weighted && !settings->replace;
    pontis_error *err =
        is_recent ? pt_settings_suggest(settings, (const pt_named_value[]){{"recent", "true"}, {0}}) : NULL;
    return err || settings->edge_features || !pt_name_is_listed(taken, "edge_features")
               ? err
               : suggest_edge_features(model);
}

pontis_error *pt_events_require_directions(pt_model *model) {
    static const char *const imports[] = {"neither --reverse nor --undirected", "--undirected", "--reverse"};
    const pontis_graph *graph = model->graph;
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++) {
        if (model->task->pool && pt_is_membership(pontis_type_name(graph, PONTIS_EDGES, type))) continue;
        const uint32_t reverse = pontis_type_reverse(graph, type);
        const size_t here = reverse == PONTIS_NO_TYPE ? 0 : reverse == type ? 1 : 2;
        const char *name = pontis_type_name(graph, PONTIS_EDGES, type),
                   *key = pt_arena_printf(&model->objective.memory, "reverse/%s", name);
        float *learned = NULL;
        bool known = false;
        err = key ? pt_statistics_get(&model->statistics, key, 1, &learned, &known) : pt_out_of_memory();
        if (!err && !known) *learned = (float)here;
        if (!err && *learned != (float)here)
            err = PT_ERROR(PT_EMISMATCH,
                           "the model has learned \"%s\" edges that were imported with %s, and this graph "
                           "has them with %s: import it in the same way",
                           name, imports[*learned > 1 ? 2 : *learned > 0], imports[here]);
    }
    return err;
}

pontis_error *pt_events_show_history(pt_batch *batch) {
    const char *splits = !batch->model->settings->temporal || batch->split == PONTIS_SPLIT_TRAIN ? "train"
                         : batch->split == PONTIS_SPLIT_VALID ? "train,valid"
                                                              : "train,valid,test";
    return pontis_options_set(batch->sampling, "edge_splits", splits);
}
