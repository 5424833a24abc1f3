#include "trainer/tasks/link.h"

#include <float.h>

#include "common/base/log.h"
#include "trainer/nn/cpu/ranking.h"
#include "trainer/tasks/cold_rows.h"
#include "trainer/tasks/link_ranking.h"
#include "trainer/tasks/pair_weights.h"
#include "trainer/tasks/recommender.h"

/* A batch that hid much of a small graph would train the model on another graph than it is scored on. */
#define FEWEST_BATCHES 16
#define TOO_FEW_BATCHES 4

#define LIGHTGCN_BATCH_SIZE 32768 /* a few seeds reach as much of the graph as many do */
#define LIGHTGCN_PENALTY 1.2      /* on the rows, against the summed loss of all train edges */

bool pt_loss_is_softmax(const pt_settings *settings) {
    return !strcmp(settings->loss, "softmax");
}

static pontis_error *prepare(pt_batch *batch) {
    pontis_error *err = pt_target_edges_read(batch);
    if (!err && batch->training) err = pt_pairs_weigh(batch);
    if (!err) err = pt_pairs_choose_seeds(batch, false);
    return err || !batch->training || batch->model->task != &pt_lightgcn_task ? err
                                                                              : pt_cold_rows_pick(batch);
}

/* A row of scores is a pair's own, and then its negatives'. The tally's score is the share of negatives that
 * were beaten, counted in halves for the sake of ties. */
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

pt_tensor *pt_link_task_loss(pt_forward *forward, pt_tensor *rows) {
    const pt_pair_batch *own = forward->batch->own;
    pt_tape *tape = forward->net.tape;
    if (tape->training && forward->batch->model->task == &pt_lightgcn_task)
        rows = pt_cold_rows_append(forward, rows);
    pt_tensor *scores = pt_pair_scores(tape, rows, own->picks.data, pt_pair_count(own), 1 + own->negatives);
    int32_t *classes = pt_tape_alloc(tape, scores->rows, sizeof *classes);
    if (tape->error) return &tape->empty;
    for (size_t i = 0; i < scores->rows; i++) {
        classes[i] = has_negative(own, i) ? 0 : -1;
        forward->tally.examples += classes[i] == 0;
    }
    forward->predictions = (pt_predictions){count_pairs, forward->batch->model, scores, classes};
    pt_tensor *losses =
        (pt_loss_is_softmax(forward->net.settings) ? pt_softmax_loss : sigmoid_losses)(tape, scores, classes);
    if (!own->weights.size) return losses;
    return pt_entrywise_product(tape, losses, pt_constant(tape, own->weights.data, scores->rows, 1));
}

static pontis_error *offer_metrics(pt_model *model) {
    const unsigned of_pairs = 1U << PT_AUC | 1U << PT_AVERAGE_PRECISION | 1U << PT_MRR | 1U << PT_HITS;
    const unsigned of_lists =
        model->task->score == pt_link_ranking_score ? 1U << PT_RECALL | 1U << PT_NDCG : 0;
    return pt_model_offer_metrics(model, of_pairs | of_lists, PT_AUC);
}

pontis_error *pt_link_task_open(pt_model *model, const char *edge_types) {
    const pt_settings *settings = model->settings;
    pt_objective *objective = &model->objective;
    objective->outputs = settings->dim;
    objective->unit = "edges";
    objective->if_empty = "no edge of these types is in the train split, so there is nothing to learn from";
    objective->tally_name = "auc";
    if (!pt_loss_is_softmax(settings) && strcmp(settings->loss, "sigmoid") != 0)
        return PT_ERROR(PT_EINVAL, "--loss is sigmoid or softmax, not \"%s\"", settings->loss);
    pontis_error *err = offer_metrics(model);
    pontis_options *held_out = NULL;
    if (!err) err = pt_target_edges_select(model, edge_types, &held_out);
    if (!err && held_out) err = pt_link_ranking_choose(model, held_out);
    if (!err && held_out) err = pt_target_edges_find_overlaps(model, held_out);
    if (!err && (!model->saved || model->is_warm_start) && !held_out)
        pt_log(PT_LOG_INFO, "no edges are held out, so the last epoch's model is kept: graph_partition "
                            "--split_edges 0.85,0.05,0.1 would give scores");
    return err;
}

static pontis_error *fit_batch_size(pt_model *model) {
    pt_settings *settings = model->settings;
    const uint64_t edges = model->objective.seeds[PONTIS_SPLIT_TRAIN];
    if (!edges || (model->saved && !model->is_warm_start)) return NULL;
    pt_short_text size;
    snprintf(size.text, sizeof size.text, "%" PRIu64,
             PT_MIN(model->task == &pt_lightgcn_task ? LIGHTGCN_BATCH_SIZE : settings->batch_size,
                    pt_ceil_div(edges, FEWEST_BATCHES)));
    pontis_error *err =
        pt_settings_suggest(settings, (const pt_named_value[]){{"batch_size", size.text}, {0}});
    if (!err && !settings->temporal && settings->batch_size > pt_ceil_div(edges, TOO_FEW_BATCHES))
        pt_log(PT_LOG_WARNING,
               "a batch hides its own edges from the model, and --batch_size %" PRIu64 " is much of the %s "
               "that there are: try %s",
               settings->batch_size, pt_count_text(edges).text, size.text);
    return err;
}

static pontis_error *open_task(pt_model *model) {
    if (model->settings->node_types)
        return PT_ERROR(PT_EINVAL, "--node_types has no effect with --task link: use --target_edge_type");
    pontis_error *err = pt_link_task_open(model, model->settings->target_edge_type);
    if (!err) err = pt_recommender_suggest(model);
    if (!err) err = offer_metrics(model); /* --metric may have changed */
    return err ? err : fit_batch_size(model);
}

/* The decay is against the mean loss, so a fixed one would be the stronger the larger the graph. */
static pontis_error *open_lightgcn(pt_model *model) {
    pontis_error *err = open_task(model);
    float *usual = NULL; /* a run keeps it while its graph grows */
    bool known = false;
    if (!err) err = pt_statistics_get(&model->statistics, "usual_decay", 1, &usual, &known);
    if (err) return err;
    if (!known || model->is_warm_start)
        *usual = (float)(LIGHTGCN_PENALTY / (double)PT_MAX(model->objective.seeds[PONTIS_SPLIT_TRAIN], 1));
    const pt_short_text decay = pt_float_text(*usual);
    return pt_settings_suggest(model->settings, (const pt_named_value[]){{"weight_decay", decay.text}, {0}});
}

static const pt_named_value defaults[] = {{"loss", "softmax"}, {"weight_decay", "0"}, {0}};

#define LINK_OPTIONS "target_edge_type target_where loss negatives eval_negatives hits recency seed_shards"
#define LINK_STEPS                                                                                           \
    .batch_bytes = sizeof(pt_pair_batch), .release_batch = pt_pairs_release, .prepare = prepare,             \
    .loss = pt_link_task_loss, .score = pt_link_ranking_score

const pt_learning_task pt_link_task = {LINK_OPTIONS " temporal time_window", defaults, .open = open_task,
                                       LINK_STEPS};
const pt_learning_task pt_lightgcn_task = {LINK_OPTIONS, .open = open_lightgcn, LINK_STEPS};
