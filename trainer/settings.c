#include "trainer/settings.h"

#define MEMBER(name) offsetof(pt_settings, name)

/* Texts, counts and flags only: see pt_setting_text(). */
static const pt_option model_table[] = {
    {"model", PT_OPTION_TEXT, MEMBER(model), "NAME", "graphsage", .help = "One of the models above."},
    {"aggregator", PT_OPTION_TEXT, MEMBER(aggregator), "NAME",
     .help = "How graphsage combines neighbours: mean."},
    {"task", PT_OPTION_TEXT, MEMBER(task), "NAME", "node", .help = "One of the tasks above."},
    {"dim", PT_OPTION_COUNT, MEMBER(dim), "N", "64", 1, 65536, "The width of the hidden layers."},
    {"fanouts", PT_OPTION_TEXT, MEMBER(fanouts), "N,N", "15,10",
     .help = "Neighbours to draw at each hop, the seeds' first, or \"all\". The model has a layer a hop."},
    {"features", PT_OPTION_TEXT, MEMBER(features), "A,B",
     .help = "The input columns; without it, every one of dense numbers, categories or id lists."},
    {"normalize_features", PT_OPTION_FLAG, MEMBER(normalize_features),
     .help = "Scale each node's dense input to an L1 norm of 1."},
    {"id_embedding", PT_OPTION_FLAG, MEMBER(id_embedding),
     .help = "Learn an input for each node, as is done anyway if some have no features."},
    {"embedding_dim", PT_OPTION_COUNT, MEMBER(embedding_dim), "N", "32", 1, 65536,
     "The width of each learned input: of a node, a category or an id list."},
    {"history_gradients", PT_OPTION_FLAG, MEMBER(history_gradients),
     .help = "Scalable models: keep the gradients of stored rows, and apply them at the next recomputation."},
    {"node_types", PT_OPTION_TEXT, MEMBER(node_types), "A,B",
     .help = "Train and score on these types; without it, on all that have labels."},
    {"edge_types", PT_OPTION_TEXT, MEMBER(edge_types), "A,B", .help = "Follow only edges of these types."},
    {"weighted", PT_OPTION_FLAG, MEMBER(weighted), .help = "Draw neighbours in proportion to edge weight."},
    {"replace", PT_OPTION_FLAG, MEMBER(replace), .help = "Draw neighbours with replacement."},
    {"batch_size", PT_OPTION_COUNT, MEMBER(batch_size), "N", "512", 1, 1e9, "Seed nodes to a step."},
    {"seed", PT_OPTION_COUNT, MEMBER(seed), "N", "0",
     .help = "Decides the first weights, the batches and the dropout."},
    {0},
};

static const pt_option training_table[] = {
    {"num_epochs", PT_OPTION_COUNT, MEMBER(num_epochs), "N", NULL, 1, 1e9,
     "Passes over the train nodes; without it, from 5 on a large graph to 200 on a small one."},
    {"optimizer", PT_OPTION_CHOICE, MEMBER(optimizer.kind), PT_OPTIMIZER_NAMES, "adam",
     .help = "The update rule."},
    {"learning_rate", PT_OPTION_REAL, MEMBER(optimizer.learning_rate), "X", "0.003", 0, 0, "Its step size."},
    {"weight_decay", PT_OPTION_REAL, MEMBER(optimizer.weight_decay), "X", "5e-4", 0, 0,
     "The L2 penalty on every weight."},
    {"dropout", PT_OPTION_REAL, MEMBER(dropout), "X", "0.2", 0, 0.99,
     "The share of each layer's input that is dropped in training."},
    {"refresh", PT_OPTION_COUNT, MEMBER(refresh), "N", "2048", 0, 1e9,
     "Scalable models: how many of a batch's stalest neighbours each step recomputes."},
    {"gradient_max_age", PT_OPTION_COUNT, MEMBER(gradient_max_age), "N", "32", 1, 1e9,
     "With history_gradients: drop those of a row that was stored more than so many batches ago."},
    {"prefetch", PT_OPTION_COUNT, MEMBER(prefetch), "N", NULL, 1, 1024,
     "Batches made ahead. More can hide a slow network, and take more memory."},
    {0},
};

void pt_settings_init(pt_settings *settings) {
    *settings = (pt_settings){
        .model_options = {.title = "The model (saved with it)", .table = model_table, .values = settings},
        .training_options = {.title = "Training", .table = training_table, .values = settings}};
}

const char *pt_setting_text(const pt_settings *settings, const pt_option *option, pt_short_text *space) {
    const void *member = (const char *)settings + option->offset;
    if (option->kind == PT_OPTION_TEXT) return *(const char *const *)member;
    if (option->kind == PT_OPTION_FLAG) return *(const bool *)member ? "true" : "false";
    snprintf(space->text, sizeof space->text, "%" PRIu64, *(const uint64_t *)member);
    return space->text;
}

size_t pt_settings_layers(const pt_settings *settings) {
    size_t layers = 1;
    for (const char *c = settings->fanouts; *c; c++) layers += *c == ',';
    return layers;
}
