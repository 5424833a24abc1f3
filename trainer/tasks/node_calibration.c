/* Dividing out the class weights gives true probabilities only at the loss's optimum. The model that is kept
 * is seldom there: a score of ranks may pick an early epoch, and dropout leaves a rare class's odds too low.
 * So each output's shift is fitted anew, until the train nodes' probabilities add up to their labels. */
#include "trainer/tasks/node_calibration.h"

#include <math.h>

#include "trainer/tasks/node_labels.h"

#define MAX_NODES 65536
#define MAX_VALUES (1 << 21)
#define ROUNDS 24

typedef struct {
    double actual, expected, variance; /* of the number of nodes that have the class */
    double change;                     /* of the shift */
} class_fit;

/* Appends each labelled seed's outputs, and then its targets. */
static pontis_error *add_examples(pt_context *context, pt_batch *batch, pt_buffer *examples) {
    const pt_model *model = context->model;
    const size_t width = model->objective.outputs;
    pt_node_labels labels = {0};
    batch->seeds.size = 0;
    pontis_error *err = model->task->prepare(batch);
    if (!err) err = pt_batch_fetch(batch, NULL);
    if (err) return err;
    pt_pass pass;
    pt_pass_begin(&pass, context, batch);
    const float *outputs = pt_download(&context->tape, pt_pass_forward(&pass));
    float *targets = pt_tape_alloc(&context->tape, width, sizeof *targets);
    err = pt_tape_end(&context->tape);
    if (!err) err = pt_node_labels_fetch(&labels, model, batch->seeds.data, batch->count);
    for (uint64_t i = 0, unknown = 0; !err && i < batch->count; i++) {
        if (!pt_node_targets(&model->objective, &labels, i, targets, &unknown)) continue;
        err = pt_buffer_append(examples, outputs + i * width, width * sizeof *outputs);
        if (!err) err = pt_buffer_append(examples, targets, width * sizeof *targets);
    }
    pt_node_labels_free(&labels);
    return err;
}

/* A step of Newton's method on the log loss, halved since the classes of a softmax all move at once. A change
 * has a standard normal prior, so a class that is already told apart stays put. So does one without nodes. */
static void improve_shifts(pt_model *model, const pt_buffer *examples, class_fit *fits, float *chances) {
    const size_t width = model->objective.outputs;
    for (size_t j = 0; j < width; j++) fits[j] = (class_fit){.change = fits[j].change};
    for (size_t at = 0; at < examples->size / sizeof(float); at += 2 * width) {
        const float *outputs = (const float *)examples->data + at, *targets = outputs + width;
        for (size_t j = 0; j < width; j++) chances[j] = outputs[j];
        model->task->predict(model, chances);
        for (size_t j = 0; j < width; j++) {
            if (isnan(targets[j]) || isnan(chances[j])) continue;
            fits[j].actual += targets[j];
            fits[j].expected += chances[j];
            fits[j].variance += chances[j] * (1 - chances[j]);
        }
    }
    for (size_t j = 0; j < width; j++) {
        if (!fits[j].actual) continue;
        const double newton = (fits[j].expected - fits[j].actual - fits[j].change) / (fits[j].variance + 1);
        const double step = fmax(-1, fmin(newton, 1)) / 2;
        fits[j].change += step;
        model->objective.shifts[j] += (float)step;
    }
}

pontis_error *pt_node_calibrate(pt_model *model, pt_context *context) {
    pt_objective *objective = &model->objective;
    if (!objective->shifts) return NULL;
    class_fit *fits = pt_arena_alloc(&objective->memory, objective->outputs, sizeof *fits);
    float *chances = pt_arena_alloc(&objective->memory, objective->outputs, sizeof *chances);
    if (!fits || !chances) return pt_out_of_memory();
    const uint64_t most = PT_MIN(MAX_VALUES / objective->outputs, MAX_NODES);
    const uint64_t nodes = PT_MIN(objective->seeds[PONTIS_SPLIT_TRAIN], most);
    pt_buffer examples = {0};
    pt_batch batch;
    pontis_error *err = pt_batch_init(&batch, &model->batches, false);
    batch.split = PONTIS_SPLIT_TRAIN;
    batch.pass_seed = model->settings->seed;
    if (!err) err = pt_variables_pull(context->variables);
    for (; !err && batch.first < nodes; batch.first += batch.count) {
        batch.count = PT_MIN(model->settings->batch_size, nodes - batch.first);
        batch.key = pt_subkey(batch.pass_seed, batch.first);
        err = add_examples(context, &batch, &examples);
    }
    for (size_t round = 0; !err && round < ROUNDS; round++) improve_shifts(model, &examples, fits, chances);
    pt_inputs_forget_unseen(&context->reader); /* the warning is about the nodes that are scored */
    pt_batch_free(&batch);
    pt_buffer_free(&examples);
    return err;
}
