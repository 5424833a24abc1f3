/* The replies of /v1/embed and /v1/predict. */
#include "trainer/export/predictions.h"
#include "trainer/serving/call.h"
#include "trainer/serving/floats.h"

void pt_reply_float(pt_json_writer *json, const char *key, float value) {
    char digits[PT_FLOAT_DIGITS];
    pt_float_digits(value, digits);
    pt_json_number(json, key, digits);
}

static void write_floats(pt_json_writer *json, const char *key, const float *values, size_t count) {
    pt_json_begin_array(json, key);
    for (size_t i = 0; i < count; i++) pt_reply_float(json, NULL, values[i]);
    pt_json_end_array(json);
}

pontis_error *pt_write_embeddings(pt_model_runner *runner, pt_serving_call *call) {
    pt_json_begin_array(&call->json, "embeddings");
    for (size_t i = 0; i < call->request.ids.count; i++)
        write_floats(&call->json, NULL, pt_embedding_at(runner, call->first_row + i),
                     runner->served->widths.embedding);
    pt_json_end_array(&call->json);
    return NULL;
}

/* The positions of a 0/1 vector have no names but their numbers. */
static const char *class_name(const pt_objective *objective, size_t output, pt_short_text *space) {
    if (objective->classes.count) return objective->classes.items[output];
    snprintf(space->text, sizeof space->text, "%zu", output);
    return space->text;
}

static void write_labels(const pt_objective *objective, const float *chances, pt_json_writer *json) {
    const bool is_one = objective->label_kind == PONTIS_LABEL_CLASS;
    pt_short_text space;
    if (!is_one) pt_json_begin_array(json, "labels");
    for (size_t j = 0; (j = pt_next_label(objective, chances, j)) < objective->outputs; j++)
        pt_json_string(json, is_one ? "label" : NULL, class_name(objective, j, &space));
    if (!is_one) pt_json_end_array(json);
    pt_json_begin_object(json, "probabilities");
    for (size_t j = 0; j < objective->outputs; j++)
        pt_reply_float(json, class_name(objective, j, &space), chances[j]);
    pt_json_end_object(json);
}

static void write_prediction(const pt_objective *objective, const float *outputs, pt_json_writer *json) {
    if (!objective->label_kind)
        pt_reply_float(json, "score", *outputs);
    else if (objective->label_kind != PONTIS_LABEL_VALUE)
        write_labels(objective, outputs, json);
    else if (objective->outputs == 1)
        pt_reply_float(json, "value", *outputs);
    else
        write_floats(json, "values", outputs, objective->outputs);
}

static pontis_error *check_node_types(pt_model_runner *runner, const pt_serving_call *call) {
    const pt_model *model = &runner->model;
    const pt_text_list *ids = &call->request.ids;
    if (pontis_type_count(model->graph, PONTIS_NODES) == 1) return NULL;
    pontis_error *err = pontis_describe_nodes(model->graph, call->nodes, ids->count, runner->scratch);
    for (size_t i = 0; !err && i < ids->count; i++) {
        const uint32_t type = pontis_result_types(runner->scratch)[i];
        if (!pt_predicts_type(model, type))
            err = PT_ERROR(PT_EINVAL,
                           "the node %s is of the type \"%s\", which the model has not learned to label",
                           pt_show(pt_string_view_of(ids->items[i])).text,
                           pontis_type_name(model->graph, PONTIS_NODES, type));
    }
    return err;
}

/* How alike the embeddings of a pair's ends are. */
static pontis_error *compare_ends(pt_model_runner *runner, const pt_serving_call *call, size_t pair,
                                  float *score) {
    yajl_val given = call->request.pairs->u.array.values[pair];
    if (YAJL_IS_OBJECT(given) && given->u.object.len > 2)
        return PT_ERROR(PT_EINVAL,
                        "\"pairs\": item %zu: this model reads only \"src\" and \"dst\" of a pair. The "
                        "request may have an \"edge_type\" and a \"time\"",
                        pair + 1);
    float *source = pt_embedding_at(runner, call->first_row + 2 * pair),
          *target = pt_embedding_at(runner, call->first_row + 2 * pair + 1);
    pontis_error *err = runner->model.architecture->query ? pt_require_edge_type(call) : NULL;
    if (!err) err = pt_model_runner_make_query(runner, call->edge_type, false, source);
    if (!err) *score = pt_score_against(runner, source, target);
    return err;
}

pontis_error *pt_write_predictions(pt_model_runner *runner, pt_serving_call *call) {
    const pt_model *model = &runner->model;
    const pt_serving_request *request = &call->request;
    const size_t ends = request->pairs ? 2 : 1;
    const bool compares = request->pairs && !model->task->has_pair_head;
    pontis_error *err = compares         ? NULL
                        : request->pairs ? pt_score_asked_pairs(runner, call)
                                         : check_node_types(runner, call);
    pt_json_begin_array(&call->json, "predictions");
    for (size_t i = 0; !err && i < request->ids.count / ends; i++) {
        const char *const *ids = request->ids.items + i * ends;
        float score = 0;
        const float *outputs = compares ? &score : pt_output_at(runner, call->first_row + i);
        if (compares) err = compare_ends(runner, call, i, &score);
        if (!err) err = pt_require_finite(*ids, outputs, compares ? 1 : model->objective.outputs);
        if (err) break;
        pt_json_begin_object(&call->json, NULL);
        pt_json_string(&call->json, request->pairs ? "src" : "id", ids[0]);
        if (request->pairs) pt_json_string(&call->json, "dst", ids[1]);
        write_prediction(&model->objective, outputs, &call->json);
        pt_json_end_object(&call->json);
    }
    pt_json_end_array(&call->json);
    return err;
}
