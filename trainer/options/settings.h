/* The options of a model and of its training. */
#pragma once

#include "common/base/float_type.h"
#include "common/base/text.h"
#include "common/cli/options.h"
#include "trainer/nn/optimizer.h"

/* A NULL value is skipped, and a NULL name ends a table. */
typedef struct {
    const char *name, *value;
} pt_named_value;

typedef struct {
    /* All that a score depends on besides the weights. These are saved with them. */
    pt_options model_options;
    uint64_t restored; /* a bit for each that a saved model gave, not the user */
    const char *model, *task, *fanouts, *features, *node_types, *edge_types;
    const char *where, *edge_where, *target_where, *time_window;
    const char *numerical, *categorical, *edge_features, *example_features;
    uint64_t dim, embedding_dim, batch_size, seed_shards, seed;
    bool normalize_features, standardize, id_embedding, weighted, replace, temporal, recent;
    bool pair_head, pair_past;
    const char *metric, *hits, *eval_fanouts, *eval_edge_types;

    /* Of some models or tasks. */
    const char *aggregator, *pooling;
    uint64_t heads, output_heads, bases, mlp_layers;
    uint64_t recency;
    double teleport;
    bool residual, history_gradients, reciprocal;
    const char *class_weights;
    bool balanced_batches;
    const char *target_edge_type, *pairs, *loss;
    uint64_t negatives, eval_negatives;
    uint64_t walk_length, walks_per_node, window;
    double p, q;
    const char *metapath, *order;

    pt_options training_options;
    uint64_t num_epochs, prefetch; /* 0 unless given: each is then chosen to suit the run */
    uint64_t refresh, gradient_max_age;
    pt_float_type history_type;
    pt_optimizer optimizer;
    double dropout, attention_dropout, message_dropout, regularization;
} pt_settings;

/* With --recency: what an edge counts for if its node has so many `later` ones. */
static inline double pt_recency_weight(const pt_settings *settings, uint64_t later) {
    return (double)settings->recency / (double)(settings->recency + later);
}

/* What an edge must meet to be an example, or NULL. */
static inline const char *pt_target_condition(const pt_settings *settings) {
    return settings->target_where ? settings->target_where : settings->edge_where;
}

/* Only sets up the two tables: their defaults and their texts are left to pt_program_main(). */
void pt_settings_init(pt_settings *settings);
/* The value of any option but a list as it would be typed, perhaps in `space`; NULL if it has none. */
const char *pt_option_text(const pt_options *options, const pt_option *option, pt_short_text *space);
/* `names` are separated by spaces. NULL has none. */
bool pt_name_is_listed(const char *names, const char *name);
/* Whether a saved model may be scored or exported with another value. */
bool pt_setting_may_differ(const pt_option *option);
/* Sets those that the user did not. `defaults` may be NULL. */
pontis_error *pt_settings_suggest(pt_settings *settings, const pt_named_value *defaults);
/* Refuses a value that would have no effect. `taken` are lists of names between spaces, or NULL: of the
 * options that not every model and task has, those that these do. */
pontis_error *pt_settings_refuse_unused(const pt_settings *settings, const char *const *taken, size_t count);
