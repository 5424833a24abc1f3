/* The options of a model and of its training. */
#pragma once

#include "common/options.h"
#include "common/text.h"
#include "trainer/nn/optimizer.h"

typedef struct {
    /* All that a score depends on besides the weights. These are saved with them. */
    pt_options model_options;
    const char *model, *aggregator, *task, *fanouts, *features, *node_types, *edge_types;
    uint64_t dim, embedding_dim, batch_size, seed;
    bool normalize_features, id_embedding, weighted, replace, history_gradients;

    pt_options training_options;
    uint64_t num_epochs, prefetch; /* 0 leaves each to the trainer */
    uint64_t refresh, gradient_max_age;
    pt_optimizer optimizer;
    double dropout;
} pt_settings;

/* Only sets up the two tables: their defaults and their texts are left to pt_program_main(). */
void pt_settings_init(pt_settings *settings);
/* The value of a model option as it would be typed, perhaps in `space`; NULL if it has none. */
const char *pt_setting_text(const pt_settings *settings, const pt_option *option, pt_short_text *space);
/* One for each entry of the fan-outs. */
size_t pt_settings_layers(const pt_settings *settings);
