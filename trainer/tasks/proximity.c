/* Learning a batch's corpus: on the store's own rows where this process has them, and else on copies, whose
 * changes are added on the parameter servers. */
#include "trainer/tasks/proximity.h"

#include <math.h>
#include <string.h>

#include "trainer/options/query_options.h"

#define LAST_RATE 1e-4 /* of the first, as in word2vec */
#define CURVATURE 2.0  /* of one pair's loss in a row's stiffest direction, roughly */

const pt_named_value pt_proximity_defaults[] = {
    {"dim", "128"}, {"optimizer", "sgd"}, {"learning_rate", "0.025"}, {"weight_decay", "0"}, {0}};

static pontis_error *check_settings(const pt_settings *settings, pt_orders orders) {
    if (settings->optimizer.kind != PT_SGD)
        return PT_ERROR(PT_EINVAL, "%s learns only by --optimizer sgd", settings->model);
    if (settings->optimizer.weight_decay > 0)
        return PT_ERROR(PT_EINVAL, "--weight_decay has no effect on %s", settings->model);
    if (orders == PT_BOTH_ORDERS && settings->dim % 2)
        return PT_ERROR(PT_EINVAL, "--order both gives half of --dim to each order, so it must be even");
    return NULL;
}

static pontis_error *plan_negatives(pt_model *model, pt_proximity *state) {
    const pontis_graph *graph = model->graph;
    for (uint32_t type = 0; type < pontis_type_count(graph, PONTIS_EDGES); type++)
        state->may_have_sinks |= pontis_type_reverse(graph, type) == PONTIS_NO_TYPE;
    const uint32_t types = pontis_type_count(graph, PONTIS_NODES);
    state->negatives =
        (pontis_options **)pt_arena_alloc(&model->objective.memory, types + 1, sizeof(pontis_options *));
    if (!state->negatives) return pt_out_of_memory();
    state->node_types = types;
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < types; type++) {
        pt_buffer name = {0};
        err = pt_type_list_add(&name, pontis_type_name(graph, PONTIS_NODES, type));
        if (!err)
            err = pt_options_from((pt_named_value[]){{"node_types", name.data}, {"by_degree", "true"}, {0}},
                                  &state->negatives[type]);
        pt_buffer_free(&name);
    }
    return err;
}

pontis_error *pt_proximity_open(pt_model *model) {
    pt_proximity *state = model->objective.state;
    const size_t dim = model->objective.outputs = model->settings->dim;
    state->part_width = state->orders == PT_BOTH_ORDERS ? dim / 2 : dim;
    const pt_table_spec nodes = {"", PT_TABLE_LEARNED, (uint32_t)dim, 1 / (float)dim},
                        contexts = {PT_NODE_TABLE "/context", PT_TABLE_LEARNED, (uint32_t)state->part_width,
                                    0};
    pontis_error *err = check_settings(model->settings, state->orders);
    if (!err) err = pt_model_offer_metrics(model, 0, PT_LOSS);
    if (!err) err = pt_inputs_choose_ids(&model->inputs, model->graph, nodes, &model->weights);
    if (!err && state->orders & PT_SECOND_ORDER)
        err = pt_weights_table(&model->weights, &contexts, &state->context_table);
    return err ? err : plan_negatives(model, state);
}

void pt_proximity_close(void *state) {
    const pt_proximity *own = state;
    pontis_options_free(own->sentences);
    pontis_options_free(own->starts);
    for (uint32_t type = 0; type < own->node_types; type++) pontis_options_free(own->negatives[type]);
}

/* One table's rows for the first `count` of a batch's nodes. */
typedef struct {
    uint32_t table;
    size_t width, count;
    float **rows;
    float *copies, *pulled; /* with parameter servers */
} table_rows;

typedef struct {
    pt_context *context;
    const pt_proximity_batch *batch;
    size_t table_count;
    table_rows tables[2]; /* the nodes', and the contexts' if there are any */
} step;

static pontis_error *locate_rows(step *self) {
    pt_tape *tape = &self->context->tape;
    pontis_error *err = NULL;
    for (table_rows *t = self->tables; !err && t < self->tables + self->table_count; t++)
        err = pt_table_store_locate(self->context->variables->own_store, tape->pool, t->table,
                                    self->batch->nodes.keys, t->count, t->rows);
    return err;
}

static pontis_error *pull_rows(step *self) {
    pt_tape *tape = &self->context->tape;
    pt_row_read reads[PT_COUNT(self->tables)];
    for (size_t i = 0; i < self->table_count; i++) {
        table_rows *t = &self->tables[i];
        t->copies = pt_tape_alloc(tape, t->count, t->width * sizeof(float));
        t->pulled = pt_tape_alloc(tape, t->count, t->width * sizeof(float));
        if (!t->pulled) return pt_tape_end(tape);
        for (size_t row = 0; row < t->count; row++) t->rows[row] = t->copies + row * t->width;
        reads[i] = (pt_row_read){t->table, t->count, self->batch->nodes.keys, t->pulled, NULL};
    }
    pontis_error *err = pt_variables_read(self->context->variables, reads, self->table_count);
    for (table_rows *t = self->tables; !err && t < self->tables + self->table_count; t++)
        memcpy(t->copies, t->pulled, t->count * t->width * sizeof(float));
    return err;
}

/* How much of each node's change to push. A hub's row gets most of the way to its optimum within one batch,
 * so the sum of n batches that start from the same values would overshoot n times. If one batch leaves the
 * share r of the way, n in turn would leave r^n, and so each pushes (1 - r^n) / (n (1 - r)) of its change:
 * all for a rare node, 1/n for a hub. */
static const float *find_shares(step *self, double rate_per_word) {
    const pt_corpus *corpus = &self->batch->corpus;
    const size_t count = self->batch->nodes.count;
    float *shares = pt_tape_alloc(&self->context->tape, count, sizeof *shares);
    if (!shares) return NULL;
    memset(shares, 0, count * sizeof *shares);
    for (size_t i = 0; i < corpus->offsets[corpus->sentences]; i++) shares[corpus->words[i]]++;
    const double batches = (double)self->context->variables->rival_batches + 1;
    for (size_t node = 0; node < count; node++) {
        /* One use is why the node is here, and says nothing of the other batches. */
        const double log_left = -CURVATURE * rate_per_word * (shares[node] - 1);
        shares[node] = log_left < 0 ? (float)(expm1(batches * log_left) / (batches * expm1(log_left))) : 1;
    }
    return shares;
}

static pontis_error *write_changes(step *self, double rate_per_word) {
    const float *shares = find_shares(self, rate_per_word);
    if (!shares) return pt_tape_end(&self->context->tape);
    pontis_error *err = NULL;
    for (table_rows *t = self->tables; !err && t < self->tables + self->table_count; t++) {
        for (size_t row = 0; row < t->count; row++)
            for (size_t at = row * t->width; at < (row + 1) * t->width; at++)
                t->copies[at] = shares[row] * (t->copies[at] - t->pulled[at]);
        err = pt_variables_write(
            self->context->variables,
            &(pt_row_update){t->table, PT_ADD, 0, t->count, self->batch->nodes.keys, t->copies});
    }
    return err;
}

static float rate_at(const pt_training *training, uint64_t batch) {
    const double left = 1 - (double)batch / (double)training->end_batch;
    return (float)(training->context->model->settings->optimizer.learning_rate * PT_MAX(left, LAST_RATE));
}

static pontis_error *learn_orders(step *self, pt_skip_gram skip_gram, pt_watch *watch,
                                  pt_skip_gram_sum *sum) {
    const pt_proximity *state = self->context->model->objective.state;
    const table_rows *nodes = &self->tables[0];
    pt_pool *pool = self->context->tape.pool;
    pontis_error *err = NULL;
    skip_gram.inputs = skip_gram.outputs = nodes->rows;
    if (state->orders & PT_FIRST_ORDER)
        err = pt_skip_gram_learn(&skip_gram, &self->batch->corpus, pool, watch, sum);
    if (err || !(state->orders & PT_SECOND_ORDER)) return err;
    for (size_t row = 0; row < nodes->count; row++) nodes->rows[row] += nodes->width - state->part_width;
    skip_gram.outputs = self->tables[1].rows;
    return pt_skip_gram_learn(&skip_gram, &self->batch->corpus, pool, watch, sum);
}

pontis_error *pt_proximity_learn(pt_training *training, const pt_batch *batch, pt_tally *tally) {
    pt_context *context = training->context;
    const pt_model *model = context->model;
    const pt_proximity *state = model->objective.state;
    const pt_proximity_batch *own = batch->own;
    const size_t words = own->corpus.offsets[own->corpus.sentences];
    tally->seeds += batch->count;
    if (!words) return NULL;
    step self = {.context = context, .batch = own, .table_count = state->orders & PT_SECOND_ORDER ? 2 : 1};
    self.tables[0] =
        (table_rows){.table = model->inputs.node_table,
                     .width = model->settings->dim,
                     .count = state->orders & PT_FIRST_ORDER ? own->nodes.count : own->sentence_nodes};
    self.tables[1] =
        (table_rows){.table = state->context_table, .width = state->part_width, .count = own->nodes.count};
    pt_tape_begin(&context->tape, false);
    for (size_t t = 0; t < self.table_count; t++)
        self.tables[t].rows = (float **)pt_tape_alloc(&context->tape, self.tables[t].count, sizeof(float *));
    const bool in_place = context->variables->own_store != NULL;
    pontis_error *err = pt_tape_end(&context->tape);
    if (!err) err = in_place ? locate_rows(&self) : pull_rows(&self);
    if (err) return err;

    const pt_skip_gram skip_gram = {.width = state->part_width,
                                    .negatives = model->settings->negatives,
                                    .first_rate = rate_at(training, batch->number),
                                    .last_rate = rate_at(training, batch->number + 1),
                                    .key = pt_subkey(batch->key, PT_LEARNING_STREAM)};
    pt_skip_gram_sum sum = {0};
    err = learn_orders(&self, skip_gram, &training->watch, &sum);
    if (!isfinite(sum.loss))
        err = pt_error_first(PT_ERROR(PT_EDATA, "the loss is not finite: lower --learning_rate"), err);
    if (err) return err;
    tally->examples += sum.pairs;
    tally->loss += sum.loss;
    training->sampled_edges += words - own->corpus.sentences;
    return in_place ? NULL : write_changes(&self, skip_gram.first_rate * (double)sum.pairs / (double)words);
}
