#include "trainer/tasks/label_loss.h"

#include <math.h>

#include "trainer/tasks/labels.h"

enum { UNKNOWN_CLASS = -1, NO_CLASS = -2 }; /* to a loss, both are no label */

static void note_class(pt_tally *tally, pt_scorecard *card, size_t number, bool predicted, bool actual) {
    tally->predicted += predicted;
    tally->actual += actual;
    tally->correct += predicted && actual;
    pt_note_class(card, number, predicted, actual);
}

static size_t highest(const float *row, size_t count) {
    size_t best = 0;
    for (size_t j = 1; j < count; j++) best = row[j] > row[best] ? j : best;
    return best;
}

/* Each row times its weight, as a product with a diagonal matrix. */
static pt_tensor *weigh_rows(pt_tape *tape, pt_tensor *losses, const int32_t *classes, const float *weights) {
    float *factors = pt_tape_alloc(tape, losses->rows, sizeof *factors);
    if (!factors || !classes) return &tape->empty;
    for (size_t i = 0; i < losses->rows; i++) factors[i] = classes[i] < 0 ? 0 : weights[classes[i]];
    const pt_adjacency diagonal = pt_diagonal(tape, factors, losses->rows);
    return pt_aggregate(tape, losses, &diagonal);
}

static float calibrated(const pt_objective *objective, const float *row, size_t output) {
    return objective->shifts ? *objective->scale * row[output] - objective->shifts[output] : row[output];
}

/* What a loss takes: in scoring, the true log-odds. */
static pt_tensor *unshifted(pt_forward *forward, pt_tensor *logits) {
    pt_tape *tape = forward->net.tape;
    const float *shifts = forward->batch->model->objective.shifts;
    float *bias = shifts && !tape->training ? pt_tape_alloc(tape, logits->cols, sizeof *bias) : NULL;
    if (!bias) return logits;
    for (size_t j = 0; j < logits->cols; j++) bias[j] = -shifts[j];
    logits = pt_slice(tape, logits, logits->rows, 0, logits->cols, *forward->batch->model->objective.scale);
    return pt_linear(tape, logits->rows, &(pt_term){logits, NULL}, 1,
                     pt_constant(tape, bias, 1, logits->cols), PT_IDENTITY);
}

static void count_classes(const pt_predictions *predictions, const float *row, pt_tally *tally,
                          pt_scorecard *card) {
    const pt_label_stats *stats = predictions->model->objective.state;
    const int32_t *classes = predictions->labels;
    const size_t cols = predictions->outputs->cols, rarer = stats->rarer && *stats->rarer;
    for (size_t i = 0; i < predictions->outputs->rows; i++, row += cols) {
        if (classes[i] == NO_CLASS) continue;
        const size_t best = highest(row, cols);
        tally->actual += classes[i] == UNKNOWN_CLASS;
        note_class(tally, card, best, true, (int32_t)best == classes[i]);
        if (classes[i] >= 0 && (int32_t)best != classes[i])
            note_class(tally, card, (size_t)classes[i], false, true);
        if (stats->rarer) pt_note_score(card, row[rarer] - row[!rarer], classes[i] == (int32_t)rarer);
    }
}

static pt_tensor *loss_of_classes(pt_forward *forward, pt_tensor *logits, const pt_label_stats *stats,
                                  const pt_labels *labels) {
    pt_tape *tape = forward->net.tape;
    int32_t *classes = pt_tape_alloc(tape, logits->rows, sizeof *classes);
    for (size_t i = 0; classes && i < logits->rows; i++) {
        classes[i] = NO_CLASS;
        if (pontis_result_status(labels->values)[i] != PONTIS_ROW_OK) continue;
        const uint32_t number = ((const uint32_t *)pontis_result_values(
            labels->values))[pontis_result_offsets(labels->values)[i]];
        classes[i] = pt_label_output(&forward->batch->model->objective, labels, i, number);
        forward->tally.examples++;
    }
    forward->predictions = (pt_predictions){count_classes, forward->batch->model, logits, classes};
    pt_tensor *losses = pt_softmax_loss(tape, unshifted(forward, logits), classes);
    return stats->class_weights && tape->training ? weigh_rows(tape, losses, classes, stats->class_weights)
                                                  : losses;
}

/* Of sets of classes, or of values. A label that is NaN is unknown. */
static void count_targets(const pt_predictions *predictions, const float *row, pt_tally *tally,
                          pt_scorecard *card) {
    const pt_label_stats *stats = predictions->model->objective.state;
    const float *labels = predictions->labels;
    const size_t cols = predictions->outputs->cols;
    for (size_t i = 0; i < predictions->outputs->rows; i++, row += cols, labels += cols)
        for (size_t j = 0; j < cols; j++)
            if (isnan(labels[j])) {
                continue;
            } else if (stats->means) {
                pt_note_value(card, j, (double)row[j] * stats->deviations[j] + stats->means[j], labels[j]);
            } else {
                note_class(tally, card, j, row[j] > 0, labels[j] > 0);
                pt_note_score(card, calibrated(&predictions->model->objective, row, j), labels[j] > 0);
            }
}

/* The losses take values standardised, and classes times their weights. */
static pt_tensor *loss_of_targets(pt_forward *forward, pt_tensor *rows, const pt_label_stats *stats,
                                  const pt_labels *given) {
    pt_tape *tape = forward->net.tape;
    const pt_objective *objective = &forward->batch->model->objective;
    const bool are_values = objective->label_kind == PONTIS_LABEL_VALUE;
    const float *weights = tape->training ? stats->class_weights : NULL;
    float *labels = pt_tape_alloc(tape, rows->rows, rows->cols * sizeof *labels);
    float *targets = pt_tape_alloc(tape, rows->rows, rows->cols * sizeof *targets);
    for (size_t i = 0, at = 0; targets && i < rows->rows; i++, at += rows->cols) {
        for (size_t j = 0; j < rows->cols; j++) labels[at + j] = NAN;
        targets[at] = are_values ? NAN : -1;
        if (!pt_label_targets(objective, given, i, labels + at, &forward->tally.actual)) continue;
        forward->tally.examples++;
        for (size_t j = 0; j < rows->cols; j++)
            targets[at + j] = are_values ? (labels[at + j] - stats->means[j]) / stats->deviations[j]
                                         : labels[at + j] * (weights ? weights[j] : 1);
    }
    forward->predictions = (pt_predictions){count_targets, forward->batch->model, rows, labels};
    return (are_values ? pt_squared_loss : pt_sigmoid_loss)(tape, unshifted(forward, rows), targets);
}

pt_tensor *pt_label_loss(pt_forward *forward, pt_tensor *rows) {
    const pt_objective *objective = &forward->batch->model->objective;
    return (objective->label_kind == PONTIS_LABEL_CLASS ? loss_of_classes : loss_of_targets)(
        forward, rows, objective->state, &forward->batch->labels);
}

void pt_label_predict(const pt_model *model, float *row) {
    const pt_objective *objective = &model->objective;
    const pt_label_stats *stats = model->objective.state;
    for (size_t j = 0; j < objective->outputs; j++) row[j] = calibrated(objective, row, j);
    const float largest = row[highest(row, objective->outputs)];
    float sum = 0;
    for (size_t j = 0; j < objective->outputs; j++)
        if (objective->label_kind == PONTIS_LABEL_CLASS)
            sum += row[j] = expf(row[j] - largest);
        else
            row[j] = stats->means ? row[j] * stats->deviations[j] + stats->means[j] : 1 / (1 + expf(-row[j]));
    for (size_t j = 0; sum > 0 && j < objective->outputs; j++) row[j] /= sum;
}

static pontis_error *read_seeds(pt_batch *batch) {
    pontis_error *err = pt_model_read_pass(batch, PONTIS_NODES);
    if (err) return err;
    return pt_buffer_append(&batch->seeds, pontis_result_nodes(batch->read), batch->count * sizeof(uint64_t));
}

pontis_error *pt_label_prepare_nodes(pt_batch *batch) {
    const pt_label_stats *stats = batch->model->objective.state;
    pontis_error *err = batch->training && stats->member_classes ? pt_label_stats_draw_balanced(stats, batch)
                                                                 : read_seeds(batch);
    return err ? err : pt_labels_fetch(&batch->labels, batch->model, batch->seeds.data, batch->count);
}

static pontis_error *offer_metrics(pt_model *model) {
    static const unsigned f1 = 1U << PT_MICRO_F1 | 1U << PT_MACRO_F1,
                          curves = 1U << PT_AUC | 1U << PT_AVERAGE_PRECISION;
    pt_objective *objective = &model->objective;
    if (objective->label_kind == PONTIS_LABEL_VALUE)
        return pt_model_offer_metrics(model, 1U << PT_RMSE | 1U << PT_MAE | 1U << PT_R2, PT_RMSE);
    objective->tally_name = objective->label_kind == PONTIS_LABEL_CLASS ? "accuracy" : "micro_f1";
    if (objective->label_kind != PONTIS_LABEL_CLASS)
        return pt_model_offer_metrics(model, f1 | curves, PT_MICRO_F1);
    return pt_model_offer_metrics(model, 1U << PT_ACCURACY | f1 | (objective->outputs == 2 ? curves : 0),
                                  objective->outputs == 2 && model->task->examples == PONTIS_EDGES
                                      ? PT_AVERAGE_PRECISION
                                      : PT_ACCURACY);
}

pontis_error *pt_label_task_open(pt_model *model) {
    pontis_error *err = pt_labels_open(model);
    if (!err) err = pt_label_stats_suggest_defaults(model);
    if (!err) err = offer_metrics(model);
    return err ? err : pt_label_stats_measure(model->objective.state, model);
}
