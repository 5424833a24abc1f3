#include "trainer/serving/model_runner.h"

#include <math.h>

#include "client/queries/overlay.h"
#include "common/base/clock.h"
#include "trainer/tasks/temporal.h"
#include "trainer/tasks/triples.h"

#define LARGEST_PIECE 512 /* nodes or pairs */
#define BYTES_TO_AN_EDGE 64
#define COPIES_OF_A_ROW 4 /* that a layer may hold at once */

static void limit_batch(const pt_served_model *served, pt_batch *batch) {
    const size_t bytes = served->settings->request_memory;
    batch->sampling->max_edges = pt_ceil_div(bytes, BYTES_TO_AN_EDGE);
    batch->max_rows = pt_ceil_div(bytes, COPIES_OF_A_ROW * served->widths.widest * sizeof(float));
}

pontis_error *pt_model_runner_open(pt_model_runner *runner, pt_served_model *served, size_t threads) {
    *runner = (pt_model_runner){.served = pt_served_model_share(served)};
    pt_model_view(&served->session.model, &runner->model);
    pontis_error *err = pt_context_open(&runner->context, &runner->model, threads);
    runner->context.variables = &runner->rows.variables;
    if (!err) err = pt_served_rows_open(&runner->rows, served, &runner->model);
    if (!err) err = pt_batch_init(&runner->batch, &runner->model.batches, false);
    if (!err) err = pt_pair_predictor_open(&runner->pairs, &runner->context);
    if (!err) err = pontis_result_new(&runner->found);
    if (!err) err = pontis_result_new(&runner->scratch);
    if (err) return err;
    runner->batch.key = runner->model.settings->seed;
    runner->batch.sampling->draws_by_node = true;
    limit_batch(served, &runner->batch);
    limit_batch(served, &runner->pairs.batch);
    return NULL;
}

void pt_model_runner_close(pt_model_runner *runner) {
    if (!runner->served) return;
    pt_buffer_free(&runner->embeddings);
    pt_buffer_free(&runner->outputs);
    pt_buffer_free(&runner->relation);
    pontis_result_free(runner->found);
    pontis_result_free(runner->scratch);
    pt_pair_predictor_close(&runner->pairs);
    pt_batch_free(&runner->batch);
    pt_served_rows_close(&runner->rows);
    pt_context_close(&runner->context);
    pt_served_model_release(runner->served);
    runner->served = NULL;
}

void pt_model_runner_look_at(pt_model_runner *runner, pontis_graph *graph) {
    pt_model_look_at(&runner->model, graph);
    const pt_clock *first = &runner->served->session.model.clock;
    const int64_t added = pt_latest_added_time(graph, PONTIS_SPLIT_TRAIN);
    runner->model.clock.now = PT_MAX(first->now, added);
    runner->model.clock.window_end = PT_MAX(first->window_end, added);
}

pontis_error *pt_check_deadline(const pt_encoding *how) {
    return pt_now() < how->deadline
               ? NULL
               : PT_ERROR(PT_ETIMEOUT, "the request has taken longer than --request_timeout");
}

/* Computes `count` nodes or pairs from `first` on. */
typedef pontis_error *piece_step(pt_model_runner *runner, const pt_encoding *how, const void *all,
                                 size_t first, size_t count);

/* A piece that reaches too much is halved. */
static pontis_error *in_pieces(pt_model_runner *runner, const pt_encoding *how, const void *all, size_t count,
                               piece_step *step) {
    runner->embeddings.size = runner->outputs.size = 0;
    for (size_t first = 0, size = LARGEST_PIECE; first < count;) {
        size = PT_MIN(size, count - first);
        pontis_error *err = pt_check_deadline(how);
        if (!err) err = step(runner, how, all, first, size);
        if (err && err->code == PT_ELIMIT && size == 1)
            return pt_error_prefix(
                err,
                "a node reaches more of the graph than --request_memory allows, so give smaller \"fanouts\"");
        if (err && err->code != PT_ELIMIT) return err;
        first += err ? 0 : size;
        size /= err ? 2 : 1;
        pt_error_free(err);
    }
    return NULL;
}

/* For a model that sees each node as of its own time, the request's stands in for that. */
static pontis_error *cut_off(pt_batch *batch, const pt_encoding *how) {
    const pt_model *model = batch->model;
    if (!how->has_time)
        return pt_is_at_node_times(model) ? pt_temporal_cut_off_seeds(batch, false)
                                          : pontis_options_set_cutoffs(batch->sampling, NULL, 0);
    int64_t times[LARGEST_PIECE];
    for (size_t i = 0; i < batch->count; i++) times[i] = how->time;
    batch->sampling->seeds_inclusive = pt_is_at_node_times(model) && !model->strict_cutoffs;
    return pontis_options_set_cutoffs(batch->sampling, times, batch->count);
}

static pontis_error *encode_nodes(pt_model_runner *runner, const pt_encoding *how, const void *nodes,
                                  size_t first, size_t count) {
    pt_batch *batch = &runner->batch;
    batch->count = count;
    batch->seeds.size = 0;
    batch->sampling->replace = how->neighbors.replace;
    pontis_error *err =
        pt_buffer_append(&batch->seeds, (const uint64_t *)nodes + first, count * sizeof(uint64_t));
    if (!err) err = cut_off(batch, how);
    if (!err) err = pt_batch_fetch(batch, how->neighbors.fanouts);
    if (err) return err;
    pt_forward forward;
    pt_forward_begin(&forward, &runner->context, batch);
    pt_tensor *h[PT_MAX_HOPS + 1] = {pt_forward_inputs(&forward)};
    pt_apply_layers(&forward, 0, h);
    const pt_node_results results = pt_node_results_of(&forward, h);
    pt_tape *tape = &runner->context.tape;
    if (!tape->error)
        pt_tape_fail(tape, pt_buffer_append(&runner->embeddings, results.embeddings,
                                            count * runner->served->widths.embedding * sizeof(float)));
    if (!tape->error && runner->model.task->labels_seeds)
        pt_tape_fail(tape, pt_buffer_append(&runner->outputs, results.predictions,
                                            count * runner->model.objective.outputs * sizeof(float)));
    return pt_tape_end(tape);
}

pontis_error *pt_encode_nodes(pt_model_runner *runner, const pt_encoding *how, const uint64_t *nodes,
                              size_t count) {
    return in_pieces(runner, how, nodes, count, encode_nodes);
}

static pontis_error *encode_pairs(pt_model_runner *runner, const pt_encoding *how, const void *pairs,
                                  size_t first, size_t count) {
    pt_pair_predictor *predictor = &runner->pairs;
    predictor->fanouts = how->neighbors.fanouts;
    predictor->batch.sampling->replace = how->neighbors.replace;
    pontis_error *err = pt_pair_predictor_run(predictor, (const pt_asked_pair *)pairs + first, count);
    return err ? err : pt_buffer_append(&runner->outputs, predictor->values.data, predictor->values.size);
}

pontis_error *pt_encode_pairs(pt_model_runner *runner, const pt_encoding *how, const pt_asked_pair *pairs,
                              size_t count) {
    return in_pieces(runner, how, pairs, count, encode_pairs);
}

static pontis_error *read_relation(pt_model_runner *runner, uint32_t relation, bool heads) {
    const size_t dim = runner->served->widths.embedding, width = pt_triples_relation_width(&runner->model);
    uint64_t updates = 0;
    pontis_error *err = pt_buffer_resize(&runner->relation, width + dim, sizeof(float));
    float *values = runner->relation.data;
    if (!err) err = pt_triples_read_relation(&runner->context, relation, values, &updates);
    if (!err && !updates)
        err = PT_ERROR(PT_EINVAL, "the model has not learned edges of the type \"%s\"",
                       pontis_type_name(runner->model.graph, PONTIS_EDGES, relation));
    runner->rule.relation = values;
    runner->rule.relation_width = width;
    runner->rule.wants_heads = heads;
    return err ? err : pt_find_normal(&runner->rule, &runner->context.tape, values + width, dim);
}

pontis_error *pt_model_runner_make_query(pt_model_runner *runner, uint32_t relation, bool heads, float *row) {
    runner->rule = runner->served->rule;
    pontis_error *err = runner->model.architecture->query ? read_relation(runner, relation, heads) : NULL;
    return err ? err
               : pt_make_query(&runner->rule, &runner->context.tape, row, runner->served->widths.embedding);
}

float pt_score_against(const pt_model_runner *runner, const float *query, float *embedding) {
    const size_t dim = runner->served->widths.embedding;
    pt_make_candidate(&runner->rule, embedding, dim);
    const double product = pt_dot(query, embedding, dim);
    return (float)(pt_likeness_of_rule(&runner->rule) == PT_BY_DISTANCE
                       ? 2 * product - pt_dot(query, query, dim) - pt_dot(embedding, embedding, dim)
                       : product);
}

pontis_error *pt_require_finite(const char *id, const float *row, size_t width) {
    for (size_t j = 0; j < width; j++)
        if (!isfinite(row[j]))
            return PT_ERROR(PT_EDATA,
                            "the model's result for the node %s is not finite: look for huge or NaN feature "
                            "values, there or among its neighbours",
                            pt_show(pt_string_view_of(id)).text);
    return NULL;
}
