#include "trainer/serving/answer.h"

#include "trainer/serving/item_catalog.h"

#define MAX_SHARING_IDS 16
#define MAX_SHARING_COUNT 1000

bool pt_is_outage(const pontis_error *err) {
    return err->code == PT_EUNAVAILABLE || err->code == PT_ETIMEOUT || err->code == PT_EBUSY ||
           err->code == PT_ECANCELLED;
}

unsigned pt_status_of(const pontis_error *err) {
    if (pt_is_outage(err)) return 503;
    switch (err->code) {
    case PT_ENOTFOUND:
        return 404;
    case PT_EINVAL:
    case PT_EDATA:
    case PT_ELIMIT:
    case PT_EUNSUPPORTED:
        return 422;
    default:
        return 500;
    }
}

static bool goes_by_head(const pt_model *model, const pt_serving_request *request) {
    return request->endpoint == PT_RECOMMEND ? pt_ranks_by_head(model)
                                             : request->endpoint == PT_PREDICT && model->task->has_pair_head;
}

bool pt_may_share_batch(const pt_served_model *served, const pt_serving_request *request) {
    const pt_model *model = &served->session.model;
    if (request->endpoint == PT_RECOMMEND &&
        (request->heads || request->count > MAX_SHARING_COUNT ||
         !pt_item_catalog_has(served->catalog, model->graph, request->node_type)))
        return false;
    return !request->nodes && !request->edges && !request->fanouts && !request->has_time &&
           request->ids.count <= MAX_SHARING_IDS && !goes_by_head(model, request);
}

/* A member that the model would ignore is refused. */
static pontis_error *check_request(const pt_model *model, const pt_serving_request *request) {
    const char *name = model->settings->model;
    const bool labels_nodes = model->task->labels_seeds, by_head = goes_by_head(model, request);
    if (request->endpoint == PT_PREDICT && labels_nodes == (request->pairs != NULL))
        return PT_ERROR(PT_EINVAL, "this model predicts for %s",
                        labels_nodes ? "nodes: give \"ids\"" : "pairs of nodes: give \"pairs\"");
    if (model->task->pool && request->endpoint == PT_RECOMMEND)
        return PT_ERROR(PT_EINVAL, "a model of whole graphs makes no recommendations");
    if (request->heads && !model->architecture->query)
        return PT_ERROR(PT_EINVAL, "\"heads\" is for a knowledge graph's model, and this is %s", name);
    if (request->edge_type && request->endpoint == PT_PREDICT && !by_head && !model->architecture->query)
        return PT_ERROR(PT_EINVAL, "this model's predictions do not depend on an \"edge_type\"");
    if (request->has_time && !pontis_graph_has_edge_times(model->graph))
        return PT_ERROR(PT_EINVAL, "\"time\" needs edges with times, and this graph has none");
    if (request->has_time && (!model->layers || model->task->pool || (by_head && !model->settings->temporal)))
        return PT_ERROR(PT_EINVAL, "\"time\" needs a model with cut-offs, and this %s has none", name);
    return NULL;
}

static pontis_error *find_edge_type(const pt_model *model, pt_serving_call *call) {
    call->edge_type = PONTIS_NO_TYPE;
    if (call->request.edge_type)
        return pt_error_prefix(
            pontis_type_find(model->graph, PONTIS_EDGES, call->request.edge_type, &call->edge_type),
            "\"edge_type\"");
    size_t learned = 0;
    for (uint32_t type = 0; (model->task->has_pair_head || model->architecture->query) && learned < 2 &&
                            type < pontis_type_count(model->graph, PONTIS_EDGES);
         type++)
        if (pt_predicts_edge_type(model, type)) call->edge_type = learned++ ? PONTIS_NO_TYPE : type;
    return NULL;
}

pontis_error *pt_require_edge_type(const pt_serving_call *call) {
    return call->edge_type != PONTIS_NO_TYPE
               ? NULL
               : PT_ERROR(PT_EINVAL,
                          "the model has learned several types of edges: choose one with \"edge_type\"");
}

static pontis_error *begin(pt_model_runner *runner, pontis_graph *graph, pt_serving_call *call) {
    const pt_serving_request *request = &call->request;
    call->stored = graph;
    call->how.has_time = request->has_time;
    call->how.time = request->time;
    pontis_error *err = check_request(&runner->model, request);
    if (!err && request->has_time) err = pt_check_time(runner->served, request->time);
    if (!err)
        err = pt_error_prefix(pt_choose_neighbors(runner->served, request->fanouts, &call->how.neighbors),
                              "\"fanouts\"");
    if (!err) err = find_edge_type(&runner->model, call);
    if (err || (!request->nodes && !request->edges)) return err;
    pt_json_writer record = {0};
    pt_brought_rows_begin(&record);
    if (request->nodes) pt_json_value(&record, "nodes", request->nodes);
    if (request->edges) pt_json_value(&record, "edges", request->edges);
    const int64_t just_now = request->has_time ? request->time - 1 : pt_time_now(runner->served, graph);
    err = pt_brought_rows_open(runner->served, graph, &record, just_now, &call->brought);
    if (!err) pt_model_runner_look_at(runner, call->brought.graph);
    return err;
}

static pontis_error *check_nodes(pt_model_runner *runner, const pt_text_list *ids, const uint64_t *nodes) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < ids->count; i++) {
        bool is_learned = false;
        if (nodes[i] == PONTIS_NO_HANDLE)
            return PT_ERROR(PT_ENOTFOUND, "the graph has no node %s%s",
                            pt_show(pt_string_view_of(ids->items[i])).text,
                            pontis_graph_has_typed_ids(runner->model.graph) && !strchr(ids->items[i], ':')
                                ? ": its ids read TYPE:ID"
                                : ": a new one must be among \"nodes\"");
        err = pt_can_embed(&runner->rows, nodes[i], &is_learned);
        if (!err && !is_learned)
            err = PT_ERROR(PT_ENOTFOUND, "%s knows only the nodes that it met in training, and not %s",
                           runner->model.settings->model, pt_show(pt_string_view_of(ids->items[i])).text);
    }
    return err;
}

/* Lists the nodes of the calls that have not failed, and fails those that name an unknown one. */
static pontis_error *find_nodes(pt_model_runner *runner, pt_serving_call *calls, size_t count,
                                pt_buffer *nodes) {
    pt_buffer ids = {0};
    pontis_error *err = NULL;
    for (pt_serving_call *call = calls; !err && call < calls + count; call++)
        if (!call->err)
            err = pt_buffer_append(&ids, (const void *)call->request.ids.items,
                                   call->request.ids.count * sizeof(char *));
    const size_t total = ids.size / sizeof(char *);
    if (!err) err = pt_buffer_reserve(nodes, total + 1, sizeof(uint64_t)); /* so that they never move */
    if (!err && total)
        err = pontis_find_nodes(runner->model.graph, (const char *const *)ids.data, total, runner->found);
    pt_buffer_free(&ids);
    size_t row = 0;
    for (pt_serving_call *call = calls; !err && total && call < calls + count; call++) {
        if (call->err) continue;
        const uint64_t *found = pontis_result_nodes(runner->found) + row;
        row += call->request.ids.count;
        call->err = check_nodes(runner, &call->request.ids, found);
        call->first_row = nodes->size / sizeof *found;
        call->nodes = (const uint64_t *)nodes->data + call->first_row;
        if (!call->err) err = pt_buffer_append(nodes, found, call->request.ids.count * sizeof *found);
    }
    return err;
}

static pontis_error *write_reply(pt_model_runner *runner, pt_serving_call *call) {
    static pontis_error *(*const writers[PT_ENDPOINTS])(pt_model_runner *, pt_serving_call *) = {
        pt_write_embeddings, pt_write_predictions, pt_write_recommendations};
    const pt_served_model *served = runner->served;
    const pt_serving_request *request = &call->request;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && !goes_by_head(&runner->model, request) && i < request->ids.count; i++)
        err = pt_require_finite(request->ids.items[i], pt_embedding_at(runner, call->first_row + i),
                                served->widths.embedding);
    if (err) return err;
    pt_json_begin_object(&call->json, NULL);
    pt_json_hex(&call->json, "model", served->fingerprint);
    pt_json_u64(&call->json, "graph_version", pontis_graph_version(call->stored));
    err = writers[request->endpoint](runner, call);
    pt_json_end_object(&call->json);
    return pt_error_first(err, pt_json_finish(&call->json, &call->reply));
}

void pt_answer_calls(pt_model_runner *runner, pontis_graph *graph, pt_serving_call *calls, size_t count) {
    pt_encoding how = {.neighbors = runner->served->usual}; /* that of the call which can wait longest */
    pt_buffer nodes = {0};
    pt_model_runner_look_at(runner, graph);
    for (pt_serving_call *call = calls; call < calls + count; call++) {
        if (!call->err) call->err = begin(runner, graph, call);
        if (!call->err && call->how.deadline > how.deadline) how = call->how;
    }
    pontis_error *err = find_nodes(runner, calls, count, &nodes);
    if (!err && !goes_by_head(&runner->model, &calls->request))
        err = pt_encode_nodes(runner, &how, nodes.data, nodes.size / sizeof(uint64_t));
    for (pt_serving_call *call = calls; call < calls + count; call++) {
        if (call->err) continue;
        if (!err)
            call->err = write_reply(runner, call);
        else if (count == 1 || pt_is_outage(err))
            call->err = pt_error_copy(err);
        else
            pt_answer_calls(runner, graph, call, 1); /* it may be another's fault */
    }
    pt_brought_rows_close(&calls->brought);
    calls->brought = (pt_brought_rows){0};
    pt_buffer_free(&nodes);
    pt_error_free(err);
}
