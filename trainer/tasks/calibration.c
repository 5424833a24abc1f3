/* Dividing out the class weights gives true probabilities only at the loss's optimum. The model that is kept
 * is seldom there: a score of ranks may pick an early epoch, and dropout leaves a rare class's odds too low.
 * So each output's shift is fitted anew, until the train nodes' probabilities add up to their labels.
 *
 * A model that has memorised its train nodes is too sure of all others. So the shifts are fitted once more on
 * the valid nodes, with a scale for the outputs (an inverse temperature; Guo et al., 2017). That fit has
 * fewer labels, so it is kept only if it is better on them than chance would make it. */
#include "trainer/tasks/calibration.h"

#include <float.h>
#include <math.h>

#include "common/base/stop.h"
#include "trainer/tasks/labels.h"

#define MAX_NODES 65536
#define MAX_VALUES (1 << 21)
#define ROUNDS 24
#define BISECTIONS 7
#define LEAST_SCALE (1.0 / 64) /* above 0, so that the order of the outputs stays */
#define MOST_SCALE 2.0
#define LEAST_RARE_LABELS 5 /* in the valid split */

typedef struct {
    double actual, expected, variance;        /* of the number of nodes that have the class */
    double change;                            /* of the shift */
    float train_shift, train_share, log_odds; /* once the train nodes are fitted */
    double correction;                        /* of `actual` */
} class_fit;

typedef struct {
    pt_model *model;
    pt_buffer examples;
    class_fit *classes;
    float *chances;
    double nodes, train_nodes;
    double loss, slope; /* of the examples, before the last step; the slope is in the scale */
} calibration;

/* Appends each labelled seed's outputs, and then its targets. */
static pontis_error *add_examples(pt_context *context, pt_batch *batch, pt_buffer *examples) {
    const pt_model *model = context->model;
    const size_t width = model->objective.outputs;
    batch->seeds.size = 0;
    pontis_error *err = model->task->prepare(batch);
    if (!err) err = pt_batch_fetch(batch, NULL);
    if (err) return err;
    pt_forward forward;
    pt_forward_begin(&forward, context, batch);
    const float *outputs = pt_download(&context->tape, pt_forward_outputs(&forward));
    float *targets = pt_tape_alloc(&context->tape, width, sizeof *targets);
    err = pt_tape_end(&context->tape);
    for (uint64_t i = 0, unknown = 0; !err && i < pontis_result_rows(batch->labels.values); i++) {
        if (!pt_label_targets(&model->objective, &batch->labels, i, targets, &unknown)) continue;
        err = pt_buffer_append(examples, outputs + i * width, width * sizeof *outputs);
        if (!err) err = pt_buffer_append(examples, targets, width * sizeof *targets);
    }
    return err;
}

static pontis_error *read_examples(calibration *self, pt_context *context, pontis_split split) {
    pt_model *model = self->model;
    const uint64_t most = PT_MIN(MAX_VALUES / model->objective.outputs, MAX_NODES);
    const uint64_t nodes = PT_MIN(model->objective.seeds[split], most);
    pt_batch batch;
    pontis_error *err = pt_batch_init(&batch, &model->batches, false);
    batch.split = split;
    batch.pass_seed = model->settings->seed;
    self->examples.size = 0;
    for (; !err && batch.first < nodes; batch.first += batch.count) {
        batch.count = PT_MIN(model->settings->batch_size, nodes - batch.first);
        batch.key = pt_subkey(batch.pass_seed, batch.first);
        err = pt_check_stop();
        if (!err) err = add_examples(context, &batch, &self->examples);
    }
    self->nodes = (double)self->examples.size / (double)(2 * model->objective.outputs * sizeof(float));
    pt_batch_free(&batch);
    return err;
}

static void measure(calibration *self) {
    const size_t width = self->model->objective.outputs;
    const bool is_softmax = self->model->objective.label_kind == PONTIS_LABEL_CLASS;
    class_fit *fits = self->classes;
    float *chances = self->chances;
    self->loss = self->slope = 0;
    for (size_t j = 0; j < width; j++) fits[j].actual = fits[j].expected = fits[j].variance = 0;
    for (size_t at = 0; at < self->examples.size / sizeof(float); at += 2 * width) {
        const float *outputs = (const float *)self->examples.data + at, *targets = outputs + width;
        for (size_t j = 0; j < width; j++) chances[j] = outputs[j];
        self->model->task->predict(self->model, chances);
        for (size_t j = 0; j < width; j++) {
            if (isnan(targets[j]) || isnan(chances[j])) continue;
            fits[j].actual += targets[j];
            fits[j].expected += chances[j];
            fits[j].variance += chances[j] * (1 - chances[j]);
            self->slope += (chances[j] - targets[j]) * (outputs[j] - fits[j].train_shift - fits[j].log_odds);
            if (targets[j] > 0 || !is_softmax)
                self->loss -= logf(fmaxf(targets[j] > 0 ? chances[j] : 1 - chances[j], FLT_EPSILON));
        }
    }
}

/* Newton's method on the log loss, with halved steps since the classes of a softmax all move at once. A
 * change has a standard normal prior, so a class that is already told apart stays put. So does one without
 * nodes. */
static pontis_error *fit_shifts(calibration *self) {
    pt_objective *objective = &self->model->objective;
    for (size_t round = 0; round < ROUNDS; round++) {
        measure(self);
        for (size_t j = 0; j < objective->outputs; j++) {
            class_fit *fit = &self->classes[j];
            if (!fit->actual && !fit->train_share) continue;
            const double newton =
                (fit->expected - fit->actual - fit->correction - fit->change) / (fit->variance + 1);
            const double step = fmax(-1, fmin(newton, 1)) / 2;
            fit->change += step;
            objective->shifts[j] += (float)step;
        }
    }
    return pt_check_stop();
}

/* A scale of 1 gives the train nodes' fit, and one of 0 would give every node the classes' shares. */
static void set_scale(calibration *self, float scale) {
    *self->model->objective.scale = scale;
    for (size_t j = 0; j < self->model->objective.outputs; j++) {
        class_fit *fit = &self->classes[j];
        self->model->objective.shifts[j] = scale * fit->train_shift - (1 - scale) * fit->log_odds;
        fit->change = 0;
    }
}

static void note_train_fit(calibration *self) {
    const pt_objective *objective = &self->model->objective;
    self->train_nodes = self->nodes;
    for (size_t j = 0; j < objective->outputs; j++) {
        class_fit *fit = &self->classes[j];
        const float share = fit->train_share = (float)((fit->actual + 0.5) / (self->nodes + 1));
        fit->log_odds = logf(objective->label_kind == PONTIS_LABEL_CLASS ? share : share / (1 - share));
        fit->train_shift = objective->shifts[j];
    }
}

/* Memorised or not, the train labels tell how common each class is. So both splits are counted for that,
 * unless they differ by more than chance, as they may in a split by time. */
static pontis_error *fit_pooled_shares(calibration *self) {
    const double of_train = self->train_nodes / (self->train_nodes + self->nodes);
    for (class_fit *fit = self->classes; fit < self->classes + self->model->objective.outputs; fit++) {
        const double usual = fit->train_share * self->nodes, lack = usual - fit->actual;
        if (fabs(lack) > 3 * sqrt(usual * (1 - fit->train_share) / of_train + 1)) return NULL;
        fit->correction = lack * of_train;
    }
    return fit_shifts(self);
}

static pontis_error *fit_valid_nodes(calibration *self) {
    const pt_objective *objective = &self->model->objective;
    measure(self);
    double labels = 0, usual = 0, low = LEAST_SCALE, high = MOST_SCALE;
    for (size_t j = 0; j < objective->outputs; j++) {
        labels += self->classes[j].actual;
        if (objective->label_kind == PONTIS_LABEL_CLASS) usual = fmax(usual, self->classes[j].actual);
    }
    if (labels - usual < LEAST_RARE_LABELS) return NULL;
    const double loss_to_beat =
        self->loss - (double)objective->outputs - 1; /* one for each fitted number (AIC) */
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < BISECTIONS; i++) {
        set_scale(self, (float)sqrt(low * high));
        err = fit_shifts(self);
        *(self->slope > 0 ? &high : &low) = *objective->scale;
    }
    if (err || self->loss < loss_to_beat) return err ? err : fit_pooled_shares(self);
    set_scale(self, 1);
    return NULL;
}

pontis_error *pt_calibrate(pt_model *model, pt_context *context) {
    pt_objective *objective = &model->objective;
    if (!objective->shifts) return NULL;
    calibration self = {.model = model,
                        .classes = pt_arena_alloc(&objective->memory, objective->outputs, sizeof(class_fit)),
                        .chances = pt_arena_alloc(&objective->memory, objective->outputs, sizeof(float))};
    if (!self.classes || !self.chances) return pt_out_of_memory();
    pontis_error *err = pt_variables_pull(context->variables);
    if (!err) err = read_examples(&self, context, PONTIS_SPLIT_TRAIN);
    if (!err) err = fit_shifts(&self);
    note_train_fit(&self);
    if (!err) err = read_examples(&self, context, PONTIS_SPLIT_VALID);
    if (!err) err = fit_valid_nodes(&self);
    pt_inputs_forget_unseen(&context->reader); /* the warning is about the nodes that are scored */
    pt_buffer_free(&self.examples);
    return err;
}
