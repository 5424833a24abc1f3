/* The loss of a batch of pairs, and its scores. A row of scores is a pair's own, and then its negatives'. */
#include <float.h>

#include "trainer/nn/cpu/ranking.h"
#include "trainer/nn/ops.h"
#include "trainer/tasks/pairs.h"

/* The tally's score is the share of negatives that were beaten, in halves for the sake of ties. */
static void count_pairs(const pt_predictions *predictions, const float *scores, pt_tally *tally,
                        pt_scorecard *card) {
    const int32_t *classes = predictions->labels;
    const size_t width = predictions->outputs->cols;
    for (size_t i = 0; i < predictions->outputs->rows; i++, scores += width) {
        if (classes[i] < 0) continue;
        size_t negatives = 0, half_places = 0;
        for (size_t j = 1; j < width; j++) {
            negatives += scores[j] != -FLT_MAX;
            half_places += pt_half_places(scores[j], scores[0]);
        }
        tally->predicted += 2 * negatives;
        tally->actual += 2 * negatives;
        tally->correct += 2 * negatives - half_places;
        pt_note_score(card, scores[0], true);
        pt_note_score(card, scores[1], false);
        if (predictions->model->settings->eval_negatives) pt_note_rank(card, half_places, negatives);
    }
}

/* A pair without any negative is no example. */
static bool has_negative(const pt_pair_batch *own, size_t pair) {
    const uint32_t *negatives = (const uint32_t *)own->picks.data + pair * (2 + own->negatives) + 2;
    for (size_t j = 0; j < own->negatives; j++)
        if (negatives[j] != PT_NO_ROW) return true;
    return false;
}

/* The negatives together weigh as much as the pair: a dot product has no bias with which to learn that most
 * pairs are negative. */
static pt_tensor *sigmoid_losses(pt_tape *tape, pt_tensor *scores, const int32_t *classes) {
    const float negatives = (float)(scores->cols - 1);
    float *targets = pt_tape_alloc(tape, scores->rows, scores->cols * sizeof *targets);
    float *scale = pt_tape_alloc(tape, 1, sizeof *scale);
    if (tape->error) return &tape->empty;
    *scale = 1 / negatives;
    for (size_t i = 0; i < scores->rows; i++)
        for (size_t j = 0; j < scores->cols; j++) *targets++ = j ? 0 : classes[i] < 0 ? -1 : negatives;
    const pt_term scaled = {pt_sigmoid_loss(tape, scores, targets - scores->rows * scores->cols),
                            pt_constant(tape, scale, 1, 1)};
    return pt_linear(tape, scores->rows, &scaled, 1, NULL, PT_IDENTITY);
}

pt_tensor *pt_pairs_loss(pt_pass *pass, pt_tensor *rows) {
    const pt_pair_state *state = pass->batch->model->objective.state;
    const pt_pair_batch *own = pass->batch->own;
    pt_tape *tape = pass->net.tape;
    pt_tensor *scores = pt_pair_scores(tape, rows, own->picks.data, pt_pair_count(own), 1 + own->negatives);
    int32_t *classes = pt_tape_alloc(tape, scores->rows, sizeof *classes);
    if (tape->error) return &tape->empty;
    for (size_t i = 0; i < scores->rows; i++) {
        classes[i] = has_negative(own, i) ? 0 : -1;
        pass->tally.examples += classes[i] == 0;
    }
    pass->predictions = (pt_predictions){count_pairs, pass->batch->model, scores, classes};
    return (state->softmax ? pt_softmax_loss : sigmoid_losses)(tape, scores, classes);
}
