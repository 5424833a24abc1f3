#include "trainer/export/pair_predictor.h"

#include <math.h>

#include "client/core/options.h"
#include "client/queries/neighbors.h"
#include "graph_engine/format/schema.h"
#include "trainer/tasks/pair_head.h"
#include "trainer/tasks/target_edges.h"

/* A pair one way round. */
typedef struct {
    pt_asked_pair pair;
    size_t row;      /* of the result, */
    float share;     /* and its part in that */
    bool goes_alone; /* it hides an edge from its batch */
} example;

bool pt_predicts_edge_type(const pt_model *model, uint32_t type) {
    if (pt_is_added_reverse(model->graph, type)) return false;
    if (model->objective.label_kind) return pt_predicts_type(model, type);
    const char *name = pontis_type_name(model->graph, PONTIS_EDGES, type);
    pt_arena memory = {0};
    pt_text_list learned = {0};
    pt_error_free(
        pt_select_names(model->objective.passes[PONTIS_SPLIT_TRAIN]->edge_types, &memory, &learned));
    bool found = false;
    for (size_t i = 0; i < learned.count; i++) found |= !strcmp(learned.items[i], name);
    pt_arena_free(&memory);
    return found;
}

pontis_error *pt_pair_predictor_open(pt_pair_predictor *predictor, pt_context *context) {
    *predictor = (pt_pair_predictor){.context = context};
    pontis_error *err = pt_batch_init(&predictor->batch, &context->model->batches, false);
    predictor->batch.split = PONTIS_SPLIT_TEST;
    return err;
}

/* For finding the edges between the two. A stand-in's are not the pair's. */
static uint64_t known_end(const pt_asked_pair *pair, size_t end) {
    return pair->ends[pair->is_new[end] ? !end : end];
}

/* Fills the batch's `read` as if the examples were edges of the graph. */
static pontis_error *describe(pt_pair_predictor *predictor, const example *examples, size_t count) {
    pontis_result *read = predictor->batch.read;
    pontis_error *err = pt_buffer_resize(&predictor->scratch, count, sizeof(uint64_t));
    uint64_t *edges = predictor->scratch.data;
    for (size_t i = 0; !err && i < count; i++) edges[i] = examples[i].pair.edge;
    if (!err)
        err = pontis_describe_edges(predictor->batch.model->example_inputs.columns.graph, edges, count, read);
    for (size_t i = 0; !err && i < count; i++) {
        const pt_asked_pair *pair = &examples[i].pair;
        ((uint64_t *)pontis_result_sources(read))[i] = known_end(pair, 0);
        ((uint64_t *)pontis_result_nodes(read))[i] = known_end(pair, 1);
        ((uint32_t *)pontis_result_types(read))[i] = pair->type;
        ((int64_t *)pontis_result_times(read))[i] = pair->time;
    }
    return err;
}

static pontis_error *make_batch(pt_pair_predictor *predictor, const example *examples, size_t count) {
    pt_batch *batch = &predictor->batch;
    const pt_pair_batch *own = batch->own;
    batch->count = count;
    pontis_error *err = describe(predictor, examples, count);
    if (!err) err = pt_target_edges_take(batch);
    if (!err) err = pt_pair_head_begin(batch);
    for (size_t i = 0; !err && i < count; i++) {
        const pt_asked_pair *pair = &examples[((const pt_pair *)own->pairs.data)[i].position].pair;
        for (size_t end = 0; end < 2; end++)
            if (pair->is_new[end]) pt_pair_head_hide_past(batch, i, end, pair->ends[end]);
    }
    if (!err) err = pt_pair_head_fetch(batch);
    return err ? err : pt_batch_fetch(batch, predictor->fanouts);
}

static pontis_error *refuse_infinite(const pt_batch *batch, const pt_pair *pair) {
    pontis_result *ids = batch->scratch;
    pontis_error *err =
        pontis_node_ids(batch->model->graph, (uint64_t[]){pair->source, pair->target}, 2, ids);
    if (err) return err;
    const char *text = pontis_result_values(ids);
    return PT_ERROR(
        PT_EDATA,
        "the model's result for the pair of \"%s\" and \"%s\" is not finite: look for huge or NaN "
        "feature values, there or among its neighbours",
        text, text + pontis_result_offsets(ids)[1]);
}

static pontis_error *predict(pt_pair_predictor *predictor, const example *examples, size_t count) {
    const pt_batch *batch = &predictor->batch;
    const pt_model *model = batch->model;
    const size_t width = model->objective.outputs;
    pt_tape *tape = &predictor->context->tape;
    pontis_error *err = make_batch(predictor, examples, count);
    if (err) return err;
    pt_forward forward;
    pt_forward_begin(&forward, predictor->context, batch);
    const float *outputs = pt_download(tape, pt_forward_outputs(&forward));
    float *row = pt_tape_alloc(tape, width, sizeof *row);
    for (size_t i = 0; !tape->error && i < count; i++) {
        const pt_pair *pair = (const pt_pair *)((const pt_pair_batch *)batch->own)->pairs.data + i;
        const example *asked = &examples[pair->position];
        float *sums = (float *)predictor->values.data + asked->row * width;
        memcpy(row, outputs + i * width, width * sizeof *row);
        if (model->task->predict) model->task->predict(model, row);
        for (size_t j = 0; !tape->error && j < width; j++) {
            sums[j] += asked->share * row[j];
            if (!isfinite(row[j])) pt_tape_fail(tape, refuse_infinite(batch, pair));
        }
    }
    return pt_tape_end(tape);
}

/* A batch hides the edges between the ends of all its pairs, unless their cut-offs do. */
static pontis_error *find_loners(pt_pair_predictor *predictor, example *examples, size_t count) {
    const pt_batch *batch = &predictor->batch;
    pontis_options *uncut = NULL;
    pontis_error *err = describe(predictor, examples, count);
    int64_t *cutoffs = predictor->scratch.data;
    for (size_t i = 0; !err && i < count; i++) cutoffs[i] = PT_NO_TIME + 1;
    if (!err) err = pontis_options_new(&uncut);
    if (!err && batch->model->settings->temporal) err = pontis_options_set_cutoffs(uncut, cutoffs, count);
    const uint64_t *ends[] = {pontis_result_sources(batch->read), pontis_result_nodes(batch->read)};
    for (size_t way = 0; !err && way < 2; way++) {
        err = pt_find_latest_edges(batch->model->graph, ends[way], ends[!way], NULL, count, 0, uncut,
                                   batch->scratch);
        for (size_t i = 0; !err && i < count; i++)
            examples[i].goes_alone |= pontis_result_degrees(batch->scratch)[i] > 0;
    }
    pontis_options_free(uncut);
    return err;
}

/* The head has a direction, so an undirected pair gets the mean of both. */
static pontis_error *add_examples(pt_pair_predictor *predictor, const pt_asked_pair *pair, size_t row) {
    const bool is_undirected = pontis_type_reverse(predictor->batch.model->graph, pair->type) == pair->type;
    example ways[2] = {{*pair, row, is_undirected ? 0.5F : 1, false}};
    ways[1] = ways[0];
    for (size_t end = 0; end < 2; end++) {
        ways[1].pair.ends[end] = pair->ends[!end];
        ways[1].pair.is_new[end] = pair->is_new[!end];
    }
    return pt_buffer_append(&predictor->asked, ways, (is_undirected ? 2 : 1) * sizeof *ways);
}

pontis_error *pt_pair_predictor_run(pt_pair_predictor *predictor, const pt_asked_pair *pairs, size_t count) {
    if (!count) return NULL;
    pt_buffer *together = &predictor->together;
    pontis_error *err = pt_buffer_resize(&predictor->values,
                                         count * predictor->batch.model->objective.outputs, sizeof(float));
    if (!err) memset(predictor->values.data, 0, predictor->values.size);
    predictor->asked.size = together->size = 0;
    for (size_t i = 0; !err && i < count; i++) err = add_examples(predictor, &pairs[i], i);
    example *examples = predictor->asked.data;
    count = predictor->asked.size / sizeof *examples;
    if (!err) err = find_loners(predictor, examples, count);
    for (size_t i = 0; !err && i < count; i++)
        err = examples[i].goes_alone ? predict(predictor, &examples[i], 1)
                                     : pt_buffer_append(together, &examples[i], sizeof *examples);
    return err || !together->size ? err
                                  : predict(predictor, together->data, together->size / sizeof *examples);
}

void pt_pair_predictor_close(pt_pair_predictor *predictor) {
    pt_batch_free(&predictor->batch);
    pt_buffer_free(&predictor->asked);
    pt_buffer_free(&predictor->together);
    pt_buffer_free(&predictor->scratch);
    pt_buffer_free(&predictor->values);
}
