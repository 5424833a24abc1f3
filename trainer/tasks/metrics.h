/* Scores. A task notes what it predicted on a scorecard, in memory that does not grow with the examples. */
#pragma once

#include "common/base/text.h"

typedef enum {
    PT_ACCURACY,
    PT_MICRO_F1,
    PT_MACRO_F1,
    PT_AUC,
    PT_AVERAGE_PRECISION,
    PT_MRR,
    PT_HITS,
    PT_RECALL,
    PT_NDCG,
    PT_RMSE,
    PT_MAE,
    PT_R2,
    PT_LOSS,
    PT_METRIC_KINDS
} pt_metric_kind;

#define PT_MAX_HITS 8
#define PT_MAX_METRICS (PT_METRIC_KINDS + 3 * PT_MAX_HITS)

typedef struct {
    pt_metric_kind kind;
    uint64_t k;         /* of Hits@K, recall@K and NDCG@K */
    pt_short_text name; /* "auc", "hits_at_10" */
} pt_metric;

/* The first picks the best model. */
typedef struct {
    size_t count;
    pt_metric items[PT_MAX_METRICS];
} pt_metrics;

/* `offered` has a bit for each kind that the task can measure. `chosen` and `hits` are the options' texts. */
pontis_error *pt_metrics_choose(unsigned offered, pt_metric_kind usual, const char *chosen, const char *hits,
                                pt_metrics *out);
bool pt_metric_prefers_less(const pt_metric *metric);
bool pt_metric_is_of_lists(const pt_metric *metric);

/* What has made a list. */
typedef enum { PT_BY_MODEL, PT_BY_POPULARITY, PT_RANKERS } pt_ranker;

/* Sums over examples, so those of batches or workers can be added. */
typedef struct {
    uint64_t seeds, examples; /* a seed without a label is no example */
    double loss;
    uint64_t predicted, actual, correct; /* pairs of an example and a class */
} pt_tally;

void pt_tally_add(pt_tally *sum, const pt_tally *part);
double pt_tally_loss(const pt_tally *tally);
/* Micro-F1, which with one class to an example is the accuracy. */
double pt_tally_score(const pt_tally *tally);

typedef struct {
    const pt_metrics *metrics;
    bool first_metric_only; /* the others will not be read */
    pt_tally tally;
    size_t classes;
    pt_tally *of_class;
    uint64_t (*histogram)[2]; /* negatives and positives, by score */
    uint64_t ranks, candidates, hits[PT_MAX_METRICS];
    double reciprocal_ranks;
    uint64_t lists; /* by the model */
    bool lists_are_sampled;
    double list_scores[PT_RANKERS][PT_MAX_METRICS];
    struct pt_errors {
        double count, mean, spread, squared, absolute;
    } * errors; /* of each output */
} pt_scorecard;

/* Free it even after a failure. */
pontis_error *pt_scorecard_init(pt_scorecard *card, const pt_metrics *metrics, size_t outputs);
void pt_scorecard_free(pt_scorecard *card);

/* Each does nothing to a NULL card, which is what a task has in training. */
void pt_note_class(pt_scorecard *card, size_t number, bool predicted, bool actual);
/* For AUC and average precision. Scores that agree in their first 12 bits count as ties. */
void pt_note_score(pt_scorecard *card, float score, bool positive);
/* An answer's rank, from the half places of its rivals (see ranking.h). `candidates` counts known links too.
 */
void pt_note_rank(pt_scorecard *card, uint64_t half_places, uint64_t candidates);
/* `hits` says which places of a list hold one of the `wanted` nodes, of which there is at least one. */
void pt_note_list(pt_scorecard *card, pt_ranker ranker, const bool *hits, size_t length, size_t wanted);
void pt_note_value(pt_scorecard *card, size_t output, double predicted, double actual);

typedef struct {
    pt_tally tally;
    double values[PT_MAX_METRICS]; /* as the metrics are ordered; NaN where the examples define none */
    double candidates;             /* the mean for a rank; 0 without ranks */
    uint64_t lists;
    bool lists_are_sampled;
    double by_popularity[PT_MAX_METRICS]; /* for the metrics of lists */
} pt_scores;

pt_scores pt_scorecard_read(const pt_scorecard *card);
