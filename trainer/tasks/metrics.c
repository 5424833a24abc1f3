#include "trainer/tasks/metrics.h"

#include <math.h>

#include "common/base/buffer.h"

/* A bin for each sign, exponent and first 11 bits of the fraction. */
#define SCORE_BITS 20
#define SCORE_BINS ((size_t)1 << SCORE_BITS)

static const char *const kind_names[PT_METRIC_KINDS] = {
    "accuracy", "micro_f1", "macro_f1", "auc", "average_precision", "mrr", "hits", "recall", "ndcg",
    "rmse",     "mae",      "r2",       "loss"};

static bool takes_k(pt_metric_kind kind) {
    return kind == PT_HITS || kind == PT_RECALL || kind == PT_NDCG;
}

static void add_metric(pt_metrics *metrics, pt_metric_kind kind, uint64_t k) {
    for (size_t i = 0; i < metrics->count; i++)
        if (metrics->items[i].kind == kind && metrics->items[i].k == k) return;
    pt_metric *metric = &metrics->items[metrics->count++];
    *metric = (pt_metric){.kind = kind, .k = k};
    if (k)
        snprintf(metric->name.text, sizeof metric->name.text, "%s_at_%" PRIu64, kind_names[kind], k);
    else
        snprintf(metric->name.text, sizeof metric->name.text, "%s", kind_names[kind]);
}

/* Of "hits@10" or "hits_at_10"; 0 if the text is not this kind's. */
static uint64_t chosen_k(pt_metric_kind kind, const char *chosen) {
    if (strncmp(chosen, kind_names[kind], strlen(kind_names[kind])) != 0) return 0;
    const char *rest = chosen + strlen(kind_names[kind]);
    const size_t mark = *rest == '@' ? 1 : !strncmp(rest, "_at_", 4) ? 4 : 0;
    uint64_t k = 0;
    return mark && pt_parse_u64(rest + mark, strlen(rest + mark), &k) ? k : 0;
}

static pontis_error *add_chosen(unsigned offered, const char *chosen, pt_metrics *out) {
    pt_buffer names = {0};
    pontis_error *err = NULL;
    for (pt_metric_kind kind = 0; !err && kind < PT_METRIC_KINDS; kind++) {
        if (!(offered >> kind & 1)) continue;
        const uint64_t k = takes_k(kind) ? chosen_k(kind, chosen) : 0;
        if (takes_k(kind) ? k : !strcmp(chosen, kind_names[kind])) add_metric(out, kind, k);
        err = pt_buffer_printf(&names, "%s%s%s", names.size ? ", " : "", kind_names[kind],
                               takes_k(kind) ? "@K" : "");
    }
    if (!err && !out->count)
        err = PT_ERROR(PT_EINVAL, "--metric %s does not fit this task and these labels, which have: %s",
                       chosen, (char *)names.data);
    pt_buffer_free(&names);
    return err;
}

pontis_error *pt_metrics_choose(unsigned offered, pt_metric_kind usual, const char *chosen, const char *hits,
                                pt_metrics *out) {
    *out = (pt_metrics){0};
    offered |= 1U << PT_LOSS;
    pontis_error *err = add_chosen(offered, chosen ? chosen : kind_names[usual], out);
    for (pt_metric_kind kind = 0; !err && kind < PT_METRIC_KINDS; kind++)
        if (!takes_k(kind) && offered >> kind & 1) add_metric(out, kind, 0);
    const char *at = offered >> PT_HITS & 1 ? hits : NULL;
    for (size_t listed = 0; !err && at; listed++) {
        const size_t length = strcspn(at, ",");
        uint64_t k = 0;
        if (listed == PT_MAX_HITS || !pt_parse_u64(at, length, &k) || !k)
            return PT_ERROR(PT_EINVAL, "--hits %s: list up to %d ranks, from 1 on", hits, PT_MAX_HITS);
        for (pt_metric_kind kind = 0; kind < PT_METRIC_KINDS; kind++)
            if (takes_k(kind) && offered >> kind & 1) add_metric(out, kind, k);
        at = at[length] ? at + length + 1 : NULL;
    }
    return err;
}

bool pt_metric_prefers_less(const pt_metric *metric) {
    return metric->kind == PT_RMSE || metric->kind == PT_MAE || metric->kind == PT_LOSS;
}

bool pt_metric_is_of_lists(const pt_metric *metric) {
    return metric->kind == PT_RECALL || metric->kind == PT_NDCG;
}

void pt_tally_add(pt_tally *sum, const pt_tally *part) {
    sum->seeds += part->seeds;
    sum->examples += part->examples;
    sum->loss += part->loss;
    sum->predicted += part->predicted;
    sum->actual += part->actual;
    sum->correct += part->correct;
}

double pt_tally_loss(const pt_tally *tally) {
    return tally->loss / (double)PT_MAX(tally->examples, 1);
}

double pt_tally_score(const pt_tally *tally) {
    return 2 * (double)tally->correct / (double)PT_MAX(tally->predicted + tally->actual, 1);
}

pontis_error *pt_scorecard_init(pt_scorecard *card, const pt_metrics *metrics, size_t outputs) {
    bool orders = false;
    for (size_t i = 0; i < metrics->count; i++) orders |= metrics->items[i].kind == PT_AUC;
    *card = (pt_scorecard){metrics, .classes = outputs, .of_class = calloc(outputs + 1, sizeof(pt_tally)),
                           .histogram = orders ? calloc(SCORE_BINS, sizeof *card->histogram) : NULL,
                           .errors = calloc(outputs + 1, sizeof *card->errors)};
    return card->of_class && card->errors && (card->histogram || !orders) ? NULL : pt_out_of_memory();
}

void pt_scorecard_free(pt_scorecard *card) {
    free(card->of_class);
    free(card->histogram);
    free(card->errors);
}

void pt_note_class(pt_scorecard *card, size_t number, bool predicted, bool actual) {
    if (card)
        pt_tally_add(&card->of_class[number],
                     &(pt_tally){.predicted = predicted, .actual = actual, .correct = predicted && actual});
}

void pt_note_score(pt_scorecard *card, float score, bool positive) {
    if (!card || !card->histogram) return;
    uint32_t bits = 0;
    score += 0.0F; /* -0 becomes 0 */
    memcpy(&bits, &score, sizeof bits);
    bits = bits >> 31 ? ~bits : bits | 1U << 31; /* now they rise as the scores do */
    card->histogram[bits >> (32 - SCORE_BITS)][positive]++;
}

void pt_note_rank(pt_scorecard *card, uint64_t half_places, uint64_t candidates) {
    if (!card) return;
    const double rank = 1 + (double)half_places / 2;
    card->ranks++;
    card->candidates += candidates;
    card->reciprocal_ranks += 1 / rank;
    for (size_t i = 0; i < card->metrics->count; i++)
        card->hits[i] += rank <= (double)card->metrics->items[i].k;
}

/* A hit gains 1 in recall, and in NDCG the less the later it comes. */
void pt_note_list(pt_scorecard *card, pt_ranker ranker, const bool *hits, size_t length, size_t wanted) {
    if (!card) return;
    card->lists += ranker == PT_BY_MODEL;
    for (size_t i = 0; i < card->metrics->count; i++) {
        const pt_metric *metric = &card->metrics->items[i];
        if (!pt_metric_is_of_lists(metric)) continue;
        const bool is_recall = metric->kind == PT_RECALL;
        double gained = 0, ideal = is_recall ? (double)wanted : 0;
        for (size_t place = 0; place < PT_MIN(metric->k, length); place++)
            if (hits[place]) gained += is_recall ? 1 : 1 / log2((double)place + 2);
        for (size_t place = 0; !is_recall && place < PT_MIN(metric->k, wanted); place++)
            ideal += 1 / log2((double)place + 2);
        card->list_scores[ranker][i] += gained / ideal;
    }
}

/* The spread of the actual values is Welford's running sum. */
void pt_note_value(pt_scorecard *card, size_t output, double predicted, double actual) {
    if (!card) return;
    struct pt_errors *errors = &card->errors[output];
    const double from_mean = actual - errors->mean;
    errors->mean += from_mean / ++errors->count;
    errors->spread += from_mean * (actual - errors->mean);
    errors->squared += (predicted - actual) * (predicted - actual);
    errors->absolute += fabs(predicted - actual);
}

static void read_classes(const pt_scorecard *card, double *by_kind) {
    double sum = 0, present = 0;
    for (size_t c = 0; c < card->classes; c++) {
        sum += pt_tally_score(&card->of_class[c]);
        present += card->of_class[c].predicted || card->of_class[c].actual;
    }
    by_kind[PT_ACCURACY] = by_kind[PT_MICRO_F1] = pt_tally_score(&card->tally);
    by_kind[PT_MACRO_F1] = sum / present;
}

static void read_histogram(const pt_scorecard *card, double *by_kind) {
    double negatives = 0, positives = 0, ordered = 0, precisions = 0;
    for (size_t bin = card->histogram ? SCORE_BINS : 0; bin--;) {
        if (!(card->histogram[bin][0] | card->histogram[bin][1])) continue;
        const double wrong = (double)card->histogram[bin][0], right = (double)card->histogram[bin][1];
        ordered += wrong * (positives + right / 2);
        negatives += wrong;
        positives += right;
        precisions += right * positives / (positives + negatives);
    }
    by_kind[PT_AUC] = ordered / (positives * negatives);
    by_kind[PT_AVERAGE_PRECISION] = precisions / positives;
}

static void read_errors(const pt_scorecard *card, double *by_kind) {
    struct pt_errors all = {0};
    for (const struct pt_errors *errors = card->errors; errors < card->errors + card->classes; errors++) {
        all.count += errors->count;
        all.spread += errors->spread;
        all.squared += errors->squared;
        all.absolute += errors->absolute;
    }
    by_kind[PT_RMSE] = sqrt(all.squared / all.count);
    by_kind[PT_MAE] = all.absolute / all.count;
    by_kind[PT_R2] = all.spread > 0 ? 1 - all.squared / all.spread : NAN;
}

pt_scores pt_scorecard_read(const pt_scorecard *card) {
    double by_kind[PT_METRIC_KINDS] = {
        [PT_MRR] = card->reciprocal_ranks / (double)card->ranks, [PT_LOSS] = pt_tally_loss(&card->tally)};
    read_classes(card, by_kind);
    read_histogram(card, by_kind);
    read_errors(card, by_kind);
    pt_scores scores = {.tally = card->tally,
                        .candidates = (double)card->candidates / (double)PT_MAX(card->ranks, 1),
                        .lists = card->lists,
                        .lists_are_sampled = card->lists_are_sampled};
    for (size_t i = 0; i < card->metrics->count; i++) {
        const pt_metric *metric = &card->metrics->items[i];
        scores.values[i] = metric->k ? (double)card->hits[i] / (double)card->ranks : by_kind[metric->kind];
        if (!pt_metric_is_of_lists(metric)) continue;
        scores.values[i] = card->list_scores[PT_BY_MODEL][i] / (double)card->lists;
        scores.by_popularity[i] = card->list_scores[PT_BY_POPULARITY][i] / (double)card->lists;
    }
    return scores;
}
