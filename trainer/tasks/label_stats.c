#include "trainer/tasks/label_stats.h"

#include <math.h>

#include "common/base/log.h"
#include "trainer/tasks/labels.h"

#define NODES_AT_ONCE 16384
#define MAX_MEMBERS ((size_t)1 << 23) /* of all classes together */
#define SAMPLE_FOR_RARITY 65536
/* If fewer nodes than this differ from the usual answer, always giving that answer looks like success. */
#define RARE_SHARE 0.1
/* Among so few classes each one matters. Among more, the small ones are a long tail, and accuracy is the
 * usual score. */
#define FEW_CLASSES 8
#define LEAST_SHARE 1e-9

typedef struct label_counts {
    double nodes;
    double *means;   /* of each output. A class's mean is its share of the nodes */
    double *squares; /* the sum of squared deviations from it, by Welford's method */
    double without_class;
    float *targets;
    pt_buffer *members;               /* if set, it lists each class's nodes */
    const struct label_counts *plain; /* if set, it counts a node as often as balanced batches draw it */
} label_counts;

static pontis_error *counts_init(label_counts *counts, pt_objective *objective) {
    *counts =
        (label_counts){.means = pt_arena_alloc(&objective->memory, objective->outputs, sizeof(double)),
                       .squares = pt_arena_alloc(&objective->memory, objective->outputs, sizeof(double)),
                       .targets = pt_arena_alloc(&objective->memory, objective->outputs, sizeof(float))};
    return counts->means && counts->squares && counts->targets ? NULL : pt_out_of_memory();
}

/* Each class is drawn equally often. Nodes without any of several labels are a class too, or they would never
 * be. */
static double chance_in_balanced_batches(const label_counts *plain, const float *targets, size_t outputs) {
    double chance = 0;
    for (size_t j = 0; j < outputs; j++)
        if (targets[j] > 0) chance += 1 / (plain->means[j] * plain->nodes);
    return chance > 0 ? chance : 1 / plain->without_class;
}

static pontis_error *count_node(label_counts *counts, size_t outputs, uint64_t node) {
    const double weight =
        counts->plain ? chance_in_balanced_batches(counts->plain, counts->targets, outputs) : 1;
    pontis_error *err = NULL;
    bool has_class = false;
    counts->nodes += weight;
    for (size_t j = 0; j <= outputs && !err; j++) {
        const bool belongs = j < outputs ? counts->targets[j] > 0 : !has_class;
        has_class |= belongs;
        if (counts->members && belongs && counts->members[j].size / sizeof node * outputs <= MAX_MEMBERS)
            err = pt_buffer_append(&counts->members[j], &node, sizeof node);
        counts->without_class += j == outputs && belongs;
        if (j == outputs) break;
        if (isnan(counts->targets[j])) continue; /* an unknown label counts as the mean so far */
        const double from_mean = weight * (counts->targets[j] - counts->means[j]);
        counts->means[j] += from_mean / counts->nodes;
        counts->squares[j] += from_mean * (counts->targets[j] - counts->means[j]);
    }
    return err;
}

/* Until `most` labelled nodes are counted. The pass is shuffled, so those, and the members that fit, are a
 * fair sample. */
static pontis_error *count_labels(pt_model *model, pontis_split split, double most, label_counts *counts) {
    const pt_objective *objective = &model->objective;
    pontis_result *nodes = model->read;
    pt_labels labels = {0};
    pontis_error *err = NULL;
    for (uint64_t first = 0, unknown = 0; !err && first < objective->seeds[split] && counts->nodes < most;
         first += NODES_AT_ONCE) {
        err = pontis_pass_read(model->graph, model->task->examples, first, NODES_AT_ONCE,
                               model->settings->seed, objective->passes[split], nodes);
        const uint64_t *handles = pt_result_handles(nodes, model->task->examples);
        if (!err) err = pt_labels_fetch(&labels, model, handles, pontis_result_rows(nodes));
        for (size_t i = 0; !err && i < pontis_result_rows(nodes); i++)
            if (pt_label_targets(objective, &labels, i, counts->targets, &unknown))
                err = count_node(counts, objective->outputs, handles[i]);
    }
    pt_labels_free(&labels);
    return err;
}

/* The share of the answers that differ from the usual one: the most common class, or for several labels "no".
 */
static double unusual_share(const pt_objective *objective, const label_counts *counts) {
    double most = 0;
    for (size_t j = 0; j < objective->outputs; j++) most = fmax(most, counts->means[j]);
    return objective->label_kind == PONTIS_LABEL_CLASS ? 1 - most : most;
}

/* The rarest of a few classes, if it has less than RARE_SHARE of an even share. Else SIZE_MAX. */
static size_t overlooked_class(const pt_objective *objective, const label_counts *counts) {
    size_t rarest = SIZE_MAX;
    double least = RARE_SHARE / (double)objective->outputs - LEAST_SHARE;
    for (size_t j = 0; objective->outputs <= FEW_CLASSES && j < objective->outputs; j++)
        if (counts->means[j] > LEAST_SHARE && counts->means[j] < least) least = counts->means[rarest = j];
    return rarest;
}

pontis_error *pt_label_stats_suggest_defaults(pt_model *model) {
    pt_objective *objective = &model->objective;
    pt_settings *settings = model->settings;
    if (model->saved || objective->label_kind == PONTIS_LABEL_VALUE) return NULL;
    label_counts train, valid;
    pontis_error *err = pt_error_first(counts_init(&train, objective), counts_init(&valid, objective));
    if (!err) err = count_labels(model, PONTIS_SPLIT_TRAIN, SAMPLE_FOR_RARITY, &train);
    if (err || !train.nodes) return err;
    const bool all_are_rare = unusual_share(objective, &train) + LEAST_SHARE < RARE_SHARE;
    const size_t rarest = overlooked_class(objective, &train);
    if (!all_are_rare && rarest == SIZE_MAX) return NULL;
    err = count_labels(model, PONTIS_SPLIT_VALID, SAMPLE_FOR_RARITY, &valid);
    const bool has_curves = objective->label_kind != PONTIS_LABEL_CLASS || objective->outputs == 2;
    const bool is_seen =
        valid.nodes && (all_are_rare ? unusual_share(objective, &valid) : valid.means[rarest]) > LEAST_SHARE;
    const pt_named_value defaults[] = {{"metric", !is_seen                     ? "loss"
                                                  : has_curves && all_are_rare ? "average_precision"
                                                                               : "macro_f1"},
                                       {settings->balanced_batches ? NULL : "class_weights", "sqrt_balanced"},
                                       {0}};
    if (!err) err = pt_settings_suggest(settings, defaults);
    if (!err)
        pt_log(PT_LOG_INFO,
               "some labels are rare (%.2g%% of the train %s), so --metric is %s and --class_weights is %s",
               100 * (all_are_rare ? unusual_share(objective, &train) : train.means[rarest]), objective->unit,
               settings->metric, settings->class_weights ? settings->class_weights : "none");
    return err;
}

/* With a power of 1, one class among others weighs as in scikit-learn, and one of several labels as much as
 * its negatives. */
static void balance_weights(const pt_objective *objective, const label_counts *counts, double power,
                            float *weights) {
    double total = 0; /* so that a node weighs 1 on average */
    for (size_t j = 0; j < objective->outputs; j++) total += pow(counts->means[j], 1 - power);
    for (size_t j = 0; j < objective->outputs; j++) {
        const double share = counts->means[j];
        if (share > 0)
            weights[j] = (float)(objective->label_kind == PONTIS_LABEL_CLASS
                                     ? 1 / (pow(share, power) * total)
                                     : pow(fmax((1 - share) / share, 1), power));
    }
}

static double log_odds(const pt_objective *objective, double share) {
    const double rest = objective->label_kind == PONTIS_LABEL_CLASS ? 1 : 1 - share;
    return log(fmax(share, LEAST_SHARE) / fmax(rest, LEAST_SHARE));
}

/* A weight multiplies a class's odds, and so does drawing it more often (Elkan, 2001). */
static pontis_error *find_shifts(pt_model *model, const label_counts *counts, const float *weights) {
    pt_objective *objective = &model->objective;
    label_counts drawn = *counts;
    pontis_error *err = NULL;
    if (model->settings->balanced_batches) {
        err = counts_init(&drawn, objective);
        drawn.plain = counts;
        if (!err) err = count_labels(model, PONTIS_SPLIT_TRAIN, INFINITY, &drawn);
    }
    for (size_t j = 0; !err && j < objective->outputs; j++)
        objective->shifts[j] =
            (float)(log_odds(objective, drawn.means[j]) - log_odds(objective, counts->means[j])) +
            (weights && weights[j] > 0 ? logf(weights[j]) : 0);
    return err;
}

static pontis_error *read_weights(pt_objective *objective, const char *text, float *weights) {
    pt_text_list items = {0};
    pontis_error *err = pt_names_split(&objective->memory, "--class_weights", text, &items);
    const double least = objective->label_kind == PONTIS_LABEL_CLASS ? 0 : 1;
    for (size_t i = 0; !err && i < items.count; i++) {
        const char *name = items.items[i], *equals = strrchr(name, '=');
        const size_t length = equals ? (size_t)(equals - name) : 0;
        uint64_t j = 0;
        double weight = 0;
        while (j < objective->classes.count && (strlen(objective->classes.items[j]) != length ||
                                                strncmp(objective->classes.items[j], name, length) != 0))
            j++;
        const bool found =
            (objective->classes.count || pt_parse_u64(name, length, &j)) && j < objective->outputs;
        if (!equals || !found || !pt_parse_double(equals + 1, &weight) || weight < least || weight > 1e9)
            return PT_ERROR(PT_EINVAL,
                            "--class_weights %s: write balanced, sqrt_balanced, none, or CLASS=WEIGHT with a "
                            "class of the labels "
                            "and a weight of at least %g",
                            name, least);
        weights[j] = (float)weight;
    }
    return err;
}

/* Closes the gaps that classes without train nodes leave. */
static void list_member_classes(pt_label_stats *stats, size_t outputs) {
    for (size_t j = 0; stats->members && j <= outputs; j++) {
        const pt_buffer members = stats->members[j];
        stats->members[j] = (pt_buffer){0};
        if (members.size) stats->members[stats->member_classes++] = members;
    }
}

static pontis_error *make_room(pt_label_stats *stats, pt_model *model, const char *weights) {
    pt_objective *objective = &model->objective;
    const bool balances_batches = model->settings->balanced_batches;
    const size_t outputs = objective->outputs;
    if (objective->label_kind == PONTIS_LABEL_VALUE && (weights || balances_batches))
        return PT_ERROR(PT_EINVAL, "the labels are values, so there are no classes to weigh or balance");
    if (weights) stats->class_weights = pt_arena_alloc(&objective->memory, outputs, sizeof(float));
    if (balances_batches) stats->members = pt_arena_alloc(&objective->memory, outputs + 1, sizeof(pt_buffer));
    if ((weights && !stats->class_weights) || (balances_batches && !stats->members))
        return pt_out_of_memory();
    for (size_t j = 0; stats->class_weights && j < outputs; j++) stats->class_weights[j] = 1;
    return NULL;
}

pontis_error *pt_label_stats_measure(pt_label_stats *stats, pt_model *model) {
    pt_objective *objective = &model->objective;
    const char *weights = model->settings->class_weights;
    if (weights && !strcmp(weights, "none")) weights = NULL;
    const double power = !weights                            ? 0
                         : !strcmp(weights, "balanced")      ? 1
                         : !strcmp(weights, "sqrt_balanced") ? 0.5
                                                             : 0;
    label_counts counts;
    const bool is_new_data = model->is_warm_start || model->has_moved;
    bool known = true, knows_shifts = true, knows_scale = true;
    pontis_error *err = pt_error_first(counts_init(&counts, objective), make_room(stats, model, weights));
    counts.members = stats->members;
    if (!err && objective->label_kind == PONTIS_LABEL_VALUE) {
        err = pt_statistics_get(&model->statistics, "label/mean", objective->outputs, &stats->means, &known);
        if (!err)
            err = pt_statistics_get(&model->statistics, "label/deviation", objective->outputs,
                                    &stats->deviations, &known);
    }
    if (!err && objective->label_kind == PONTIS_LABEL_CLASS && objective->outputs == 2)
        err = pt_statistics_get(&model->statistics, "label/rarer", 1, &stats->rarer, &known);
    if (!err && (weights || stats->members))
        err = pt_statistics_get(&model->statistics, "label/shift", objective->outputs, &objective->shifts,
                                &knows_shifts);
    if (!err && objective->shifts)
        err = pt_statistics_get(&model->statistics, "label/scale", 1, &objective->scale, &knows_scale);
    if (!err && objective->scale && (!knows_scale || is_new_data)) *objective->scale = 1;
    if (!err && weights && !power) err = read_weights(objective, weights, stats->class_weights);
    if (!err && (!known || power || stats->members))
        err = count_labels(model, PONTIS_SPLIT_TRAIN, INFINITY, &counts);
    list_member_classes(stats, objective->outputs);
    if (!err && power) balance_weights(objective, &counts, power, stats->class_weights);
    if (!err && objective->shifts && (!knows_shifts || is_new_data))
        err = find_shifts(model, &counts, stats->class_weights);
    if (err) return err;
    if (!knows_shifts && model->saved && !counts.nodes && (power || stats->members))
        pt_log(
            PT_LOG_WARNING,
            "the model does not record how common its classes were, and this graph has no train labels, so "
            "its probabilities favour the rare ones: train on from it with --warm_start to mend that");
    if (!known && stats->rarer) *stats->rarer = counts.means[1] <= counts.means[0] + 1e-9;
    for (size_t j = 0; !known && stats->means && j < objective->outputs; j++) {
        stats->means[j] = (float)counts.means[j];
        stats->deviations[j] = counts.squares[j] > 0 ? (float)sqrt(counts.squares[j] / counts.nodes) : 1;
    }
    return NULL;
}

pontis_error *pt_label_stats_draw_balanced(const pt_label_stats *stats, pt_batch *batch) {
    pontis_error *err = pt_buffer_resize(&batch->seeds, batch->count, sizeof(uint64_t));
    for (size_t i = 0; !err && i < batch->count; i++) {
        const pt_buffer *members = &stats->members[(batch->first + i) % stats->member_classes];
        const uint64_t bits = pt_subkey(batch->pass_seed, batch->first + i);
        ((uint64_t *)batch->seeds.data)[i] =
            ((const uint64_t *)members->data)[pt_scale(bits, members->size / sizeof(uint64_t))];
    }
    return err;
}

void pt_label_stats_free(void *state) {
    pt_label_stats *stats = state;
    for (size_t c = 0; c < stats->member_classes; c++) pt_buffer_free(&stats->members[c]);
}
