#include "trainer/options/settings.h"

#define MEMBER(name) offsetof(pt_settings, name)

/* These mean something only to the models and tasks that say so. */
static const char optional[] =
    "fanouts features numerical categorical normalize_features standardize id_embedding embedding_dim "
    "replace temporal edge_features example_features recent pair_head pair_past "
    "eval_fanouts eval_edge_types aggregator heads bases mlp_layers teleport residual history_gradients "
    "class_weights balanced_batches target_edge_type pairs loss negatives eval_negatives hits walk_length "
    "walks_per_node window p q metapath order refresh gradient_max_age dropout attention_dropout "
    "regularization recency history_type seed_shards pooling reciprocal output_heads message_dropout "
    "where target_where time_window";

/* No lists: these are saved through pt_option_text(). */
static const pt_option model_table[] = {
    {"model", PT_OPTION_TEXT, MEMBER(model), "NAME", .initial = "graphsage",
     .help = "One of the models above."},
    {"aggregator", PT_OPTION_TEXT, MEMBER(aggregator), "NAME",
     .help = "How graphsage combines neighbours: mean, gcn, meanpool or maxpool."},
    {"pooling", PT_OPTION_TEXT, MEMBER(pooling), "NAME",
     .help = "How --task graph combines a graph's nodes: sum, mean, max or attention."},
    {"heads", PT_OPTION_COUNT, MEMBER(heads), "N", .initial = "8", .least = 1, .most = 1024,
     .help = "gat: attention heads, which must divide --dim."},
    {"output_heads", PT_OPTION_COUNT, MEMBER(output_heads), "N", .least = 1, .most = 1024,
     .help = "gat: the heads that the last layer averages; without it, --heads."},
    {"bases", PT_OPTION_COUNT, MEMBER(bases), "N", .initial = "0", .most = 1024,
     .help = "rgcn: mix each edge type's weights from N shared matrices; 0 shares none."},
    {"mlp_layers", PT_OPTION_COUNT, MEMBER(mlp_layers), "N", .initial = "2", .least = 1, .most = 16,
     .help = "gin and appnp: the depth of their perceptrons."},
    {"teleport", PT_OPTION_REAL, MEMBER(teleport), "X", .initial = "0.1", .most = 1,
     .help = "appnp: the share of a node's own prediction in each step."},
    {"recency", PT_OPTION_COUNT, MEMBER(recency), "N", .initial = "0", .most = 1e9,
     .help = "--task link: an edge counts half once its source has N later ones, and with 0 all count alike. "
             "A recommender takes 10 unless the split is at random."},
    {"residual", PT_OPTION_FLAG, MEMBER(residual), .help = "Add each hidden layer's input to its output."},
    {"task", PT_OPTION_TEXT, MEMBER(task), "NAME", .initial = "node", .help = "One of the tasks above."},
    {"dim", PT_OPTION_COUNT, MEMBER(dim), "N", .initial = "64", .least = 1, .most = 65536,
     .help = "The width of the hidden layers."},
    {"fanouts", PT_OPTION_TEXT, MEMBER(fanouts), "N,N", .initial = "15,10",
     .help = "Neighbours to draw at each hop, the seeds' first, or \"all\". The model has a layer a hop."},
    {"features", PT_OPTION_TEXT, MEMBER(features), "A,B",
     .help = "The input columns; without it, all numbers, categories, id lists and texts that repeat."},
    {"edge_features", PT_OPTION_TEXT, MEMBER(edge_features), "A,B",
     .help = "The columns of edges that messages carry; also label, weight, and time for the age. For events "
             "the default is all, and '' is none."},
    {"example_features", PT_OPTION_TEXT, MEMBER(example_features), "A,B",
     .help = "--task edge: the columns that a scored edge shows of itself; also weight."},
    {"numerical", PT_OPTION_TEXT, MEMBER(numerical), "A,B",
     .help = "Use these int64 columns, as quantities."},
    {"categorical", PT_OPTION_TEXT, MEMBER(categorical), "A,B",
     .help = "Use these int64 or text columns, as categories."},
    {"normalize_features", PT_OPTION_FLAG, MEMBER(normalize_features),
     .help = "Scale each node's dense input to an L1 norm of 1."},
    {"standardize", PT_OPTION_FLAG, MEMBER(standardize),
     .help =
         "Centre and scale every dense input. By default only badly scaled ones are; =false scales none."},
    {"id_embedding", PT_OPTION_FLAG, MEMBER(id_embedding),
     .help = "Learn an embedding for each node. Nodes without features always get one."},
    {"embedding_dim", PT_OPTION_COUNT, MEMBER(embedding_dim), "N", .initial = "32", .least = 1, .most = 65536,
     .help = "The width of each learned input: of a node, a category or an id list."},
    {"history_gradients", PT_OPTION_FLAG, MEMBER(history_gradients),
     .help = "Scalable models: keep the gradients of stored rows, and apply them at the next recomputation."},
    {"node_types", PT_OPTION_TEXT, MEMBER(node_types), "A,B",
     .help = "Train and score on these types; without it, on all that have labels."},
    {"edge_types", PT_OPTION_TEXT, MEMBER(edge_types), "A,B", .help = "Follow only edges of these types."},
    {"where", PT_OPTION_TEXT, MEMBER(where), "CONDITION",
     .help = "Train and score on the nodes that meet this, such as \"country = 'DE' and age >= 18\"."},
    {"edge_where", PT_OPTION_TEXT, MEMBER(edge_where), "CONDITION",
     .help = "Follow, and learn from, only edges that meet this."},
    {"target_where", PT_OPTION_TEXT, MEMBER(target_where), "CONDITION",
     .help = "Predict the edges that meet this; without it, those that meet --edge_where."},
    {"time_window", PT_OPTION_TEXT, MEMBER(time_window), "DURATION",
     .help = "An example sees only the edges of so long before it, such as 30d. It implies --temporal."},
    {"eval_edge_types", PT_OPTION_TEXT, MEMBER(eval_edge_types), "A,B",
     .help = "Follow edges of these types instead when scoring and exporting."},
    {"eval_fanouts", PT_OPTION_TEXT, MEMBER(eval_fanouts), "N,N",
     .help = "Neighbours to draw at each hop when scoring."},
    {"temporal", PT_OPTION_FLAG, MEMBER(temporal),
     .help = "An example sees no edge later than itself. The default when the splits follow time."},
    {"recent", PT_OPTION_FLAG, MEMBER(recent),
     .help = "Take the latest neighbours instead of drawing them. The default for events."},
    {"pair_head", PT_OPTION_FLAG, MEMBER(pair_head),
     .help = "--task link: score a pair by a perceptron, which has a direction, instead of a dot product."},
    {"pair_past", PT_OPTION_FLAG, MEMBER(pair_past), NULL, .initial = "true",
     .help = "Show that perceptron the pair's earlier edges, degrees and common neighbours."},
    {"metric", PT_OPTION_TEXT, MEMBER(metric), "NAME",
     .help = "The metric that picks the best model: accuracy, micro_f1, macro_f1, auc, average_precision, "
             "mrr, hits@K, recall@K, ndcg@K, rmse, mae, r2 or loss."},
    {"hits", PT_OPTION_TEXT, MEMBER(hits), "K,K", .initial = "1,3,10",
     .help = "The ranks for which Hits@K, recall@K and NDCG@K are reported."},
    {"class_weights", PT_OPTION_TEXT, MEMBER(class_weights), "balanced|sqrt_balanced|none|NAME=X,...",
     .help = "Weigh each class's loss: inversely to its count or to the root of that, or as given. Where "
             "labels are rare, the default is sqrt_balanced."},
    {"balanced_batches", PT_OPTION_FLAG, MEMBER(balanced_batches), .help = "Draw every class equally often."},
    {"target_edge_type", PT_OPTION_TEXT, MEMBER(target_edge_type), "A,B",
     .help = "Predict edges of these types; without it, of all."},
    {"reciprocal", PT_OPTION_FLAG, MEMBER(reciprocal),
     .help = "Knowledge graphs: learn each relation twice, once to find tails and once to find heads."},
    {"pairs", PT_OPTION_TEXT, MEMBER(pairs), "edges|walks", .initial = "edges",
     .help = "unsupervised: what makes two nodes alike."},
    {"loss", PT_OPTION_TEXT, MEMBER(loss), "sigmoid|softmax", .initial = "softmax",
     .help = "The loss of a pair and its negatives."},
    {"negatives", PT_OPTION_COUNT, MEMBER(negatives), "N", .initial = "5", .least = 1, .most = 1 << 20,
     .help = "Negatives for each pair."},
    {"eval_negatives", PT_OPTION_COUNT, MEMBER(eval_negatives), "N", .initial = "100", .most = 1 << 20,
     .help =
         "How many negatives each held-out edge is ranked among; 0 is all nodes. By default all if that is "
         "quick."},
    {"walk_length", PT_OPTION_COUNT, MEMBER(walk_length), "N", .initial = "40", .least = 2, .most = 1 << 16,
     .help = "Nodes in a walk."},
    {"walks_per_node", PT_OPTION_COUNT, MEMBER(walks_per_node), "N", .initial = "80", .least = 1,
     .most = 1 << 20, .help = "Walks from each node in each epoch."},
    {"window", PT_OPTION_COUNT, MEMBER(window), "N", .initial = "10", .least = 1, .most = 1 << 16,
     .help = "How far apart two nodes of a walk may be and still make a pair."},
    {"p", PT_OPTION_REAL, MEMBER(p), "X", .initial = "1", .help = "node2vec: a step back weighs 1/p."},
    {"q", PT_OPTION_REAL, MEMBER(q), "X", .initial = "1",
     .help = "node2vec: a step away from the previous node weighs 1/q."},
    {"metapath", PT_OPTION_TEXT, MEMBER(metapath), "A,B,...",
     .help = "metapath2vec: the edge types of a walk's steps, which repeat."},
    {"order", PT_OPTION_TEXT, MEMBER(order), "1|2|both", .initial = "both",
     .help = "line: the order of proximity."},
    {"weighted", PT_OPTION_FLAG, MEMBER(weighted),
     .help = "Draw neighbours in proportion to edge weight. With --task link, weigh each edge's loss too."},
    {"replace", PT_OPTION_FLAG, MEMBER(replace), .help = "Draw neighbours with replacement."},
    {"batch_size", PT_OPTION_COUNT, MEMBER(batch_size), "N", .initial = "512", .least = 1, .most = 1e9,
     .help = "Seed nodes or edges in a batch."},
    {"seed_shards", PT_OPTION_COUNT, MEMBER(seed_shards), "N", .least = 1, .most = 65536,
     .help =
         "Take each batch's seeds from one of N shards, in turn. By default those that a synchronous job's "
         "workers host, "
         "unless the graph is placed by hash; 1 mixes them."},
    {"seed", PT_OPTION_COUNT, MEMBER(seed), "N", .initial = "0",
     .help = "Decides the first weights, the batches and the dropout."},
    {0},
};

static const pt_option training_table[] = {
    {"num_epochs", PT_OPTION_COUNT, MEMBER(num_epochs), "N", .least = 1, .most = 1e9,
     .help = "Passes over the train nodes; without it, from 5 on a large graph to 200 on a small one."},
    {"optimizer", PT_OPTION_CHOICE, MEMBER(optimizer.kind), PT_OPTIMIZER_NAMES, .initial = "adam",
     .help = "The update rule."},
    {"learning_rate", PT_OPTION_REAL, MEMBER(optimizer.learning_rate), "X", .initial = "0.003",
     .help = "The optimizer's step size."},
    {"weight_decay", PT_OPTION_REAL, MEMBER(optimizer.weight_decay), "X", .initial = "5e-4",
     .help = "The L2 penalty on every weight."},
    {"dropout", PT_OPTION_REAL, MEMBER(dropout), "X", .initial = "0.2", .most = 0.99,
     .help = "The share of each layer's input that is dropped in training."},
    {"attention_dropout", PT_OPTION_REAL, MEMBER(attention_dropout), "X", .initial = "0", .most = 0.99,
     .help = "gat: the share of edges that each head drops."},
    {"message_dropout", PT_OPTION_REAL, MEMBER(message_dropout), "X", .initial = "0", .most = 0.99,
     .help = "gat: the share that is dropped of the values which attention sums."},
    {"regularization", PT_OPTION_REAL, MEMBER(regularization), "X", .initial = "0",
     .help = "Knowledge graphs: the weight of the N3 penalty on a batch's rows."},
    {"refresh", PT_OPTION_COUNT, MEMBER(refresh), "N", .initial = "2048", .most = 1e9,
     .help = "Scalable models: how many of a batch's stalest neighbours each step recomputes."},
    {"history_type", PT_OPTION_CHOICE, MEMBER(history_type), "float32|float16|bfloat16", .initial = "float32",
     .help = "Scalable models: how the stored rows are kept, sent and saved."},
    {"gradient_max_age", PT_OPTION_COUNT, MEMBER(gradient_max_age), "N", .initial = "32", .least = 1,
     .most = 1e9,
     .help = "With history_gradients: drop the gradients of a row stored more than N batches ago."},
    {"prefetch", PT_OPTION_COUNT, MEMBER(prefetch), "N", .least = 1, .most = 1024,
     .help = "Batches to prepare ahead: by default 2, or on a GPU one for each thread. More can hide a slow "
             "network, and take more memory."},
    {0},
};

void pt_settings_init(pt_settings *settings) {
    *settings = (pt_settings){
        .model_options = {.title = "The model (saved with it)", .table = model_table, .values = settings},
        .training_options = {.title = "Training", .table = training_table, .values = settings}};
}

const char *pt_option_text(const pt_options *options, const pt_option *option, pt_short_text *space) {
    const void *member = (const char *)options->values + option->offset;
    if (option->kind == PT_OPTION_TEXT) return *(const char *const *)member;
    if (option->kind == PT_OPTION_FLAG) return *(const bool *)member ? "true" : "false";
    if (option->kind == PT_OPTION_REAL) {
        *space = pt_double_text(*(const double *)member);
    } else if (option->kind == PT_OPTION_CHOICE) {
        const char *word = option->hint;
        for (int skipped = 0; skipped < *(const int *)member; skipped++) word += strcspn(word, "|") + 1;
        snprintf(space->text, sizeof space->text, "%.*s", (int)strcspn(word, "|"), word);
    } else {
        if ((double)*(const uint64_t *)member < option->least) return NULL; /* it has no default */
        snprintf(space->text, sizeof space->text, "%" PRIu64, *(const uint64_t *)member);
    }
    return space->text;
}

bool pt_name_is_listed(const char *names, const char *name) {
    const size_t length = strlen(name);
    for (const char *at = names; at && (at = strstr(at, name)); at += length)
        if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
    return false;
}

bool pt_setting_may_differ(const pt_option *option) {
    return pt_name_is_listed("eval_fanouts eval_edge_types eval_negatives hits", option->name);
}

pontis_error *pt_settings_suggest(pt_settings *settings, const pt_named_value *defaults) {
    pontis_error *err = NULL;
    for (; !err && defaults && defaults->name; defaults++) {
        pt_options *options = pt_options_find(&settings->model_options, defaults->name)
                                  ? &settings->model_options
                                  : &settings->training_options;
        if (!pt_options_given(options, defaults->name))
            err = pt_options_set(options, defaults->name, defaults->value);
    }
    return err;
}

/* To spell out the default of a model option is harmless. */
static bool is_changed(const pt_settings *settings, const pt_options *options, const pt_option *option) {
    pt_short_text space;
    if (options == &settings->model_options && (settings->restored >> (option - model_table) & 1))
        return false;
    const char *initial = option->kind == PT_OPTION_FLAG && !option->initial ? "false" : option->initial;
    return pt_options_given(options, option->name) &&
           (!initial || options == &settings->training_options ||
            strcmp(pt_option_text(options, option, &space), initial) != 0);
}

pontis_error *pt_settings_refuse_unused(const pt_settings *settings, const char *const *taken, size_t count) {
    const pt_options *tables[] = {&settings->model_options, &settings->training_options};
    for (size_t t = 0; t < PT_COUNT(tables); t++)
        for (const pt_option *option = tables[t]->table; option->name; option++) {
            bool is_unused =
                pt_name_is_listed(optional, option->name) && is_changed(settings, tables[t], option);
            for (size_t i = 0; i < count; i++) is_unused &= !pt_name_is_listed(taken[i], option->name);
            if (is_unused)
                return PT_ERROR(PT_EINVAL, "--%s has no effect on %s with --task %s", option->name,
                                settings->model, settings->task);
        }
    if (settings->balanced_batches && settings->seed_shards > 1)
        return PT_ERROR(PT_EINVAL, "--balanced_batches draws from the whole graph: leave out --seed_shards");
    if (!settings->history_gradients && pt_options_given(&settings->training_options, "gradient_max_age"))
        return PT_ERROR(PT_EINVAL, "--gradient_max_age needs --history_gradients");
    return NULL;
}
