#include "trainer/tasks/conditions.h"

#include "client/core/condition_parser.h"
#include "client/core/graph.h"
#include "client/core/times.h"
#include "common/base/log.h"
#include "graph_engine/format/graph_sets.h"

static pontis_error *parse(const pt_model *model, pt_entity entity, const char *option, const char *text) {
    pt_buffer words = {0};
    pontis_error *err =
        text ? pt_condition_parse(model->graph->manifest, entity, text, &(pontis_options){0}, &words) : NULL;
    pt_buffer_free(&words);
    return pt_error_prefix(err, "%s", option);
}

/* A saved model may be used where nothing meets it. */
static pontis_error *narrow(const pt_model *model, pontis_entity entity, pontis_options *pass,
                            const char *option, const char *condition, bool reports) {
    uint64_t all = 0, left = 0;
    reports &= !model->saved || model->is_warm_start;
    pontis_error *err = reports ? pontis_pass_length(model->graph, entity, pass, &all) : NULL;
    if (!err) err = pontis_options_set(pass, entity == PONTIS_NODES ? "where" : "edge_where", condition);
    if (!err && all) err = pontis_pass_length(model->graph, entity, pass, &left);
    if (err || !all) return err;
    const char *unit = entity == PONTIS_NODES && model->task->pool ? PT_GRAPH_TYPE : pt_entity_names[entity];
    if (!left)
        return PT_ERROR(PT_EDATA, "none of the %s train %ss meets %s", pt_count_text(all).text, unit, option);
    pt_log(PT_LOG_INFO, "%s of the %s train %ss meet %s", pt_count_text(left).text, pt_count_text(all).text,
           unit, option);
    return NULL;
}

pontis_error *pt_conditions_check(pt_model *model) {
    const pt_settings *settings = model->settings;
    pontis_options *followed = NULL;
    pontis_error *err = parse(model, PT_NODES, "--where", settings->where);
    if (!err) err = parse(model, PT_EDGES, "--edge_where", settings->edge_where);
    if (!err) err = parse(model, PT_EDGES, "--target_where", settings->target_where);
    if (!err && settings->time_window)
        err = pt_error_prefix(
            pt_parse_duration(model->graph->manifest, settings->time_window, &model->batches.time_window),
            "--time_window");
    if (err || !settings->edge_where) return err;
    err = pt_model_options(model, (pt_named_value[]){{"edge_types", settings->edge_types}, {0}}, &followed);
    return err ? err : narrow(model, PONTIS_EDGES, followed, "--edge_where", settings->edge_where, true);
}

pontis_error *pt_conditions_narrow_examples(pt_model *model, pontis_split split, pontis_entity entity,
                                            const char *condition) {
    const char *option = entity == PONTIS_NODES          ? "--where"
                         : model->settings->target_where ? "--target_where"
                                                         : "--edge_where as targets";
    return narrow(model, entity, model->objective.passes[split], option, condition,
                  split == PONTIS_SPLIT_TRAIN);
}
