/* The tasks of deepwalk, node2vec, metapath2vec and line. A batch is a set of sentences: random walks, or for
 * LINE (Tang et al., 2015) drawn edges. They become a corpus of numbered words, with negatives for each node
 * type. Skip-gram learns that on the store's own rows where this process has them, and else on copies, whose
 * changes are added on the parameter servers. */
#include <math.h>

#include "common/base/log.h"
#include "trainer/nn/cpu/skip_gram.h"
#include "trainer/nn/numbering.h"
#include "trainer/tasks/training.h"

#define FEWEST_NEGATIVES 256 /* so that a small batch has a choice too */
#define LAST_RATE 1e-4       /* of the first, as in word2vec */
#define CURVATURE 2.0        /* of one pair's loss in a row's stiffest direction, roughly */

/* A node's row has a part for each order of proximity that is learned, in this order. Nodes are alike in the
 * first if they meet, and in the second if they meet the same others, whose rows are in a table of contexts.
 */
typedef enum { FIRST_ORDER = 1, SECOND_ORDER = 2, BOTH_ORDERS = 3 } proximity_orders;

enum { SENTENCE_STREAM, NEGATIVE_STREAM, LEARNING_STREAM }; /* of a batch's key */

typedef struct {
    proximity_orders orders;
    size_t part_width;
    size_t window; /* as in pt_corpus */
    uint32_t context_table;
    pontis_options *sentences; /* for the query that draws them */

    uint32_t node_types;
    pontis_options **negatives; /* for each of those */
    bool may_have_sinks;
} proximity_state;

typedef struct {
    pt_tape memory;
    pt_numbering nodes;    /* the corpus's words */
    size_t sentence_nodes; /* how many of those are in a sentence. The rest are only negatives */
    pt_corpus corpus;
} corpus_batch;

static pontis_error *number_words(corpus_batch *own, const uint64_t *nodes, const uint64_t *offsets,
                                  size_t count) {
    uint64_t *kept = pt_tape_alloc(&own->memory, count + 1, sizeof *kept);
    uint32_t *words = pt_tape_alloc(&own->memory, offsets[count], sizeof *words);
    own->nodes = pt_numbering_new(&own->memory, 2 * offsets[count] + FEWEST_NEGATIVES);
    if (own->memory.error) return pt_tape_end(&own->memory);
    size_t sentences = 0, total = kept[0] = 0;
    for (size_t s = 0; s < count; s++) {
        if (offsets[s + 1] - offsets[s] < 2) continue;
        for (size_t i = offsets[s]; i < offsets[s + 1]; i++)
            words[total++] = pt_number_of(&own->nodes, nodes[i]);
        kept[++sentences] = total;
    }
    own->corpus = (pt_corpus){.sentences = sentences, .offsets = kept, .words = words};
    own->sentence_nodes = own->nodes.count;
    return NULL;
}

static pontis_error *find_types(pt_batch *batch, const proximity_state *state) {
    corpus_batch *own = batch->own;
    const size_t count = own->sentence_nodes;
    uint32_t *types = pt_tape_alloc(&own->memory, count, sizeof *types);
    if (!types) return pt_tape_end(&own->memory);
    own->corpus.range_of_word = memset(types, 0, count * sizeof *types);
    if (state->node_types == 1) return NULL;
    pontis_error *err = pontis_describe_nodes(batch->model->graph, own->nodes.keys, count, batch->scratch);
    if (!err) memcpy(types, pontis_result_types(batch->scratch), count * sizeof *types);
    return err;
}

/* Fills each type's range with the predicted words that have that type, several times over if they are few.
 */
static void sort_by_type(const pt_corpus *corpus, size_t types, pt_negative_range *ranges,
                         uint32_t *negatives) {
    const size_t words = corpus->offsets[corpus->sentences], step = corpus->window ? 1 : 2;
    const size_t copies = pt_ceil_div(FEWEST_NEGATIVES, words / step);
    memset(ranges, 0, types * sizeof *ranges);
    for (size_t i = step - 1; i < words; i += step)
        ranges[corpus->range_of_word[corpus->words[i]]].count += copies;
    for (uint32_t type = 0, first = 0; type < types; type++) {
        ranges[type].first = first;
        first += ranges[type].count;
        ranges[type].count = 0;
    }
    for (size_t copy = 0; copy < copies; copy++)
        for (size_t i = step - 1; i < words; i += step) {
            pt_negative_range *range = &ranges[corpus->range_of_word[corpus->words[i]]];
            negatives[range->first + range->count++] = corpus->words[i];
        }
}

/* Replaces those words by draws. The graph draws by out-degree, so it never gives a sink, whose row would
 * then only ever be attracted. Where there may be sinks, half of the words stay, and all in a type of nothing
 * else. */
static pontis_error *draw_negatives(pt_batch *batch, const proximity_state *state, uint32_t type,
                                    uint32_t *negatives, size_t count) {
    corpus_batch *own = batch->own;
    const uint64_t key = pt_subkey(pt_subkey(batch->key, NEGATIVE_STREAM), type);
    pontis_error *err =
        pontis_sample_nodes(batch->model->graph, count, key, state->negatives[type], batch->scratch);
    if (err) return pt_error_ignore(err, PT_ENOTFOUND);
    const uint64_t *drawn = pontis_result_nodes(batch->scratch);
    for (size_t i = 0; i < count; i++)
        if (!state->may_have_sinks || pt_subkey(key, i) & 1)
            negatives[i] = pt_number_of(&own->nodes, drawn[i]);
    return NULL;
}

/* Sentence i is nodes[offsets[i]] to nodes[offsets[i + 1]]. One with a single node is left out. */
static pontis_error *make_corpus(pt_batch *batch, const uint64_t *nodes, const uint64_t *offsets,
                                 size_t count) {
    const proximity_state *state = batch->model->objective.state;
    corpus_batch *own = batch->own;
    pontis_error *err = number_words(own, nodes, offsets, count);
    if (err || !own->corpus.sentences) return err;
    err = find_types(batch, state);
    if (err) return err;
    pt_negative_range *ranges = pt_tape_alloc(&own->memory, state->node_types, sizeof *ranges);
    uint32_t *negatives = pt_tape_alloc(&own->memory, offsets[count] + FEWEST_NEGATIVES, sizeof *negatives);
    if (!negatives) return pt_tape_end(&own->memory);
    own->corpus.window = state->window;
    own->corpus.ranges = ranges;
    own->corpus.negatives = negatives;
    sort_by_type(&own->corpus, state->node_types, ranges, negatives);
    for (uint32_t type = 0; !err && type < state->node_types; type++)
        if (ranges[type].count)
            err = draw_negatives(batch, state, type, negatives + ranges[type].first, ranges[type].count);
    return err;
}

/* An epoch is --walks_per_node shuffled passes over the start nodes. */
static pontis_error *choose_starts(pt_batch *batch, uint64_t *starts) {
    const pt_model *model = batch->model;
    const pontis_options *pass = model->objective.passes[PONTIS_SPLIT_TRAIN];
    pontis_result *read = batch->scratch;
    const uint64_t per_pass = model->objective.seeds[PONTIS_SPLIT_TRAIN] / model->settings->walks_per_node;
    for (size_t done = 0; done < batch->count; done += pontis_result_items(read)) {
        const uint64_t at = batch->first + done;
        pontis_error *err = pontis_pass_read(model->graph, PONTIS_NODES, at % per_pass, batch->count - done,
                                             pt_subkey(batch->pass_seed, at / per_pass), pass, read);
        if (err) return err;
        memcpy(starts + done, pontis_result_nodes(read), pontis_result_items(read) * sizeof *starts);
    }
    return NULL;
}

/* The sign of a forgotten --undirected, or of a metapath whose steps do not join. */
static void warn_if_all_end_early(const pt_settings *settings, const uint64_t *offsets, size_t count) {
    uint64_t longest = 0;
    for (size_t i = 0; i < count; i++) longest = PT_MAX(longest, offsets[i + 1] - offsets[i]);
    if (longest > 1 && longest < settings->walk_length)
        pt_log(PT_LOG_WARNING,
               "every walk of the first batch met a dead end, the longest after %" PRIu64 " of %" PRIu64
               " nodes: %s",
               longest, settings->walk_length,
               settings->metapath
                   ? "a --metapath should end on the node type that it starts from"
                   : "walks follow out-edges, so consider graph_partition --undirected or --reverse");
}

static pontis_error *prepare_walks(pt_batch *batch) {
    const pt_model *model = batch->model;
    const proximity_state *state = model->objective.state;
    corpus_batch *own = batch->own;
    pt_tape_begin(&own->memory, false);
    uint64_t *starts = pt_tape_alloc(&own->memory, batch->count, sizeof *starts);
    pontis_error *err = starts ? choose_starts(batch, starts) : pt_tape_end(&own->memory);
    if (!err)
        err = pontis_walk(model->graph, starts, batch->count, model->settings->walk_length - 1,
                          pt_subkey(batch->key, SENTENCE_STREAM), state->sentences, batch->read);
    if (err) return err;
    const uint64_t *offsets = pontis_result_offsets(batch->read);
    if (!batch->number) warn_if_all_end_early(model->settings, offsets, batch->count);
    return make_corpus(batch, pontis_result_nodes(batch->read), offsets, batch->count);
}

/* An epoch draws as many as there are. */
static pontis_error *prepare_edges(pt_batch *batch) {
    const proximity_state *state = batch->model->objective.state;
    corpus_batch *own = batch->own;
    pt_tape_begin(&own->memory, false);
    pontis_error *err =
        pontis_sample_edges(batch->model->graph, batch->count, pt_subkey(batch->key, SENTENCE_STREAM),
                            state->sentences, batch->read);
    if (err) return err;
    uint64_t *ends = pt_tape_alloc(&own->memory, 2 * batch->count, sizeof *ends),
             *offsets = pt_tape_alloc(&own->memory, batch->count + 1, sizeof *offsets);
    if (!offsets) return pt_tape_end(&own->memory);
    const uint64_t *sources = pontis_result_sources(batch->read), *targets = pontis_result_nodes(batch->read);
    offsets[0] = 0;
    for (size_t i = 0; i < batch->count; i++) {
        ends[2 * i] = sources[i];
        ends[2 * i + 1] = targets[i];
        offsets[i + 1] = 2 * i + 2;
    }
    return make_corpus(batch, ends, offsets, batch->count);
}

static void release_batch(void *own) {
    pt_tape_free(&((corpus_batch *)own)->memory);
}

/* One table's rows for the first `count` of a batch's nodes. */
typedef struct {
    uint32_t table;
    size_t width, count;
    float **rows;
    float *copies, *pulled; /* with parameter servers */
} table_rows;

typedef struct {
    pt_context *context;
    const corpus_batch *batch;
    size_t table_count;
    table_rows tables[2]; /* the nodes', and the contexts' if there are any */
} step;

static pontis_error *locate_rows(step *self) {
    pt_tape *tape = &self->context->tape;
    pontis_error *err = NULL;
    for (table_rows *t = self->tables; !err && t < self->tables + self->table_count; t++)
        err = pt_table_store_locate(self->context->variables->own_store, tape->pool, t->table,
                                    self->batch->nodes.keys, t->count, t->rows);
    return err;
}

static pontis_error *pull_rows(step *self) {
    pt_tape *tape = &self->context->tape;
    pt_row_read reads[PT_COUNT(self->tables)];
    for (size_t i = 0; i < self->table_count; i++) {
        table_rows *t = &self->tables[i];
        t->copies = pt_tape_alloc(tape, t->count, t->width * sizeof(float));
        t->pulled = pt_tape_alloc(tape, t->count, t->width * sizeof(float));
        if (!t->pulled) return pt_tape_end(tape);
        for (size_t row = 0; row < t->count; row++) t->rows[row] = t->copies + row * t->width;
        reads[i] = (pt_row_read){t->table, t->count, self->batch->nodes.keys, t->pulled, NULL};
    }
    pontis_error *err = pt_variables_read(self->context->variables, reads, self->table_count);
    for (table_rows *t = self->tables; !err && t < self->tables + self->table_count; t++)
        memcpy(t->copies, t->pulled, t->count * t->width * sizeof(float));
    return err;
}

/* How much of each node's change to push. A hub's row gets most of the way to its optimum within one batch,
 * so the sum of n batches that start from the same values would overshoot n times. If one batch leaves the
 * share r of the way, n in turn would leave r^n, and so each pushes (1 - r^n) / (n (1 - r)) of its change:
 * all for a rare node, 1/n for a hub. */
static const float *find_shares(step *self, double rate_per_word) {
    const pt_corpus *corpus = &self->batch->corpus;
    const size_t count = self->batch->nodes.count;
    float *shares = pt_tape_alloc(&self->context->tape, count, sizeof *shares);
    if (!shares) return NULL;
    memset(shares, 0, count * sizeof *shares);
    for (size_t i = 0; i < corpus->offsets[corpus->sentences]; i++) shares[corpus->words[i]]++;
    const double batches = (double)self->context->variables->rival_batches + 1;
    for (size_t node = 0; node < count; node++) {
        /* One use is why the node is here, and says nothing of the other batches. */
        const double log_left = -CURVATURE * rate_per_word * (shares[node] - 1);
        shares[node] = log_left < 0 ? (float)(expm1(batches * log_left) / (batches * expm1(log_left))) : 1;
    }
    return shares;
}

static pontis_error *write_changes(step *self, double rate_per_word) {
    const float *shares = find_shares(self, rate_per_word);
    if (!shares) return pt_tape_end(&self->context->tape);
    pontis_error *err = NULL;
    for (table_rows *t = self->tables; !err && t < self->tables + self->table_count; t++) {
        for (size_t row = 0; row < t->count; row++)
            for (size_t at = row * t->width; at < (row + 1) * t->width; at++)
                t->copies[at] = shares[row] * (t->copies[at] - t->pulled[at]);
        err = pt_variables_write(self->context->variables, &(pt_row_update){.table = t->table,
                                                                            .kind = PT_ADD,
                                                                            .count = t->count,
                                                                            .keys = self->batch->nodes.keys,
                                                                            .values = t->copies});
    }
    return err;
}

static float rate_at(const pt_training *training, uint64_t batch) {
    const double left = 1 - (double)batch / (double)training->end_batch;
    return (float)(training->context->model->settings->optimizer.learning_rate * PT_MAX(left, LAST_RATE));
}

static pontis_error *learn_orders(step *self, pt_skip_gram skip_gram, pt_watch *watch,
                                  pt_skip_gram_sum *sum) {
    const proximity_state *state = self->context->model->objective.state;
    const table_rows *nodes = &self->tables[0];
    pt_pool *pool = self->context->tape.pool;
    pontis_error *err = NULL;
    skip_gram.inputs = skip_gram.outputs = nodes->rows;
    if (state->orders & FIRST_ORDER)
        err = pt_skip_gram_learn(&skip_gram, &self->batch->corpus, pool, watch, sum);
    if (err || !(state->orders & SECOND_ORDER)) return err;
    for (size_t row = 0; row < nodes->count; row++) nodes->rows[row] += nodes->width - state->part_width;
    skip_gram.outputs = self->tables[1].rows;
    return pt_skip_gram_learn(&skip_gram, &self->batch->corpus, pool, watch, sum);
}

static pontis_error *learn(pt_training *training, const pt_batch *batch, pt_tally *tally) {
    pt_context *context = training->context;
    const pt_model *model = context->model;
    const proximity_state *state = model->objective.state;
    const corpus_batch *own = batch->own;
    const size_t words = own->corpus.offsets[own->corpus.sentences];
    tally->seeds += batch->count;
    if (!words) return NULL;
    step self = {.context = context, .batch = own, .table_count = state->orders & SECOND_ORDER ? 2 : 1};
    self.tables[0] =
        (table_rows){.table = model->inputs.node_table,
                     .width = model->settings->dim,
                     .count = state->orders & FIRST_ORDER ? own->nodes.count : own->sentence_nodes};
    self.tables[1] =
        (table_rows){.table = state->context_table, .width = state->part_width, .count = own->nodes.count};
    pt_tape_begin(&context->tape, false);
    for (size_t t = 0; t < self.table_count; t++)
        self.tables[t].rows = (float **)pt_tape_alloc(&context->tape, self.tables[t].count, sizeof(float *));
    const bool in_place = context->variables->own_store != NULL;
    pontis_error *err = pt_tape_end(&context->tape);
    if (!err) err = in_place ? locate_rows(&self) : pull_rows(&self);
    if (err) return err;

    const pt_skip_gram skip_gram = {.width = state->part_width,
                                    .negatives = model->settings->negatives,
                                    .first_rate = rate_at(training, batch->number),
                                    .last_rate = rate_at(training, batch->number + 1),
                                    .key = pt_subkey(batch->key, LEARNING_STREAM)};
    pt_skip_gram_sum sum = {0};
    err = learn_orders(&self, skip_gram, &training->watch, &sum);
    if (!isfinite(sum.loss))
        err = pt_error_first(PT_ERROR(PT_EDATA, "the loss is not finite: lower --learning_rate"), err);
    if (err) return err;
    tally->examples += sum.pairs;
    tally->loss += sum.loss;
    training->sampled_edges += words - own->corpus.sentences;
    return in_place ? NULL : write_changes(&self, skip_gram.first_rate * (double)sum.pairs / (double)words);
}

/* The orders are learned apart, so their lengths cannot be compared. */
static void normalize_parts(const pt_model *model, float *row) {
    const size_t width = ((const proximity_state *)model->objective.state)->part_width;
    for (float *part = row; part < row + model->objective.outputs; part += width) {
        float squares = 0;
        for (size_t i = 0; i < width; i++) squares += part[i] * part[i];
        const float scale = squares > 0 ? 1 / sqrtf(squares) : 0;
        for (size_t i = 0; i < width; i++) part[i] *= scale;
    }
}

static pontis_error *check_settings(const pt_settings *settings, proximity_orders orders) {
    if (settings->optimizer.kind != PT_SGD)
        return PT_ERROR(PT_EINVAL, "%s learns only by --optimizer sgd", settings->model);
    if (settings->optimizer.weight_decay > 0)
        return PT_ERROR(PT_EINVAL, "--weight_decay has no effect on %s", settings->model);
    if (orders == BOTH_ORDERS && settings->dim % 2)
        return PT_ERROR(PT_EINVAL, "--order both gives half of --dim to each order, so it must be even");
    return NULL;
}

/* Ends either task's `open`. */
static pontis_error *open_tables(pt_model *model) {
    proximity_state *state = model->objective.state;
    const size_t dim = model->objective.outputs = model->settings->dim;
    state->part_width = state->orders == BOTH_ORDERS ? dim / 2 : dim;
    const pt_table_spec nodes = {"", PT_TABLE_LEARNED, (uint32_t)dim, 1 / (float)dim, PT_F32},
                        contexts = {PT_NODE_TABLE "/context", PT_TABLE_LEARNED, (uint32_t)state->part_width,
                                    0, PT_F32};
    pontis_error *err = check_settings(model->settings, state->orders);
    if (!err) err = pt_model_offer_metrics(model, 0, PT_LOSS);
    if (!err) err = pt_inputs_choose_ids(&model->inputs, model->graph, nodes, &model->weights);
    if (!err && state->orders & SECOND_ORDER)
        err = pt_weights_table(&model->weights, &contexts, &state->context_table);
    state->node_types = pontis_type_count(model->graph, PONTIS_NODES);
    for (uint32_t type = 0; type < pontis_type_count(model->graph, PONTIS_EDGES); type++)
        state->may_have_sinks |= pontis_type_reverse(model->graph, type) == PONTIS_NO_TYPE;
    const pt_named_value by_degree[] = {{"by_degree", "true"}, {0}};
    return err ? err : pt_model_options_by_type(model, by_degree, &state->negatives);
}

static pontis_error *open_walks(pt_model *model) {
    const pt_settings *settings = model->settings;
    pt_objective *objective = &model->objective;
    proximity_state *state = objective->state;
    if (model->architecture == &pt_metapath2vec && !settings->metapath)
        return PT_ERROR(PT_EINVAL, "metapath2vec needs a --metapath, such as buys,rev_buys");
    state->orders = SECOND_ORDER;
    state->window = settings->window;
    objective->unit = "walks";
    objective->if_empty = "there is no node to start a walk from";
    const pt_short_text p = pt_double_text(settings->p), q = pt_double_text(settings->q);
    const pt_named_value walks[] = {{"edge_types", settings->edge_types},
                                    {"edge_where", settings->edge_where},
                                    {"metapath", settings->metapath},
                                    {"weighted", settings->weighted ? "true" : NULL},
                                    {"p", p.text},
                                    {"q", q.text},
                                    {0}};
    const pt_named_value starts[] = {{"node_types", settings->node_types}, {0}};
    pontis_error *err = pt_model_options(model, walks, &state->sentences);
    /* A trial of no walks, or a mistake would show only once files have been written. */
    if (!err)
        err = pontis_walk(model->graph, NULL, 0, settings->walk_length - 1, 0, state->sentences, model->read);
    if (!err) err = pt_model_select_pass(model, PONTIS_SPLIT_TRAIN, PONTIS_NODES, starts);
    objective->seeds[PONTIS_SPLIT_TRAIN] *= settings->walks_per_node;
    return err ? err : open_tables(model);
}

static pontis_error *open_line(pt_model *model) {
    static const char *const names[] = {[FIRST_ORDER] = "1", [SECOND_ORDER] = "2", [BOTH_ORDERS] = "both"};
    const pt_settings *settings = model->settings;
    pt_objective *objective = &model->objective;
    proximity_state *state = objective->state;
    for (proximity_orders orders = FIRST_ORDER; orders <= BOTH_ORDERS; orders++)
        if (!strcmp(settings->order, names[orders])) state->orders = orders;
    if (!state->orders) return PT_ERROR(PT_EINVAL, "--order is 1, 2 or both, not \"%s\"", settings->order);
    if (settings->node_types)
        return PT_ERROR(PT_EINVAL, "--node_types has no effect on line: choose with --edge_types");
    objective->unit = "edges";
    objective->if_empty = "no edge of these types is in the train split";
    const pt_named_value edges[] = {{"edge_types", settings->edge_types}, {"edge_splits", "train"}, {0}};
    pontis_error *err = pt_model_select_pass(model, PONTIS_SPLIT_TRAIN, PONTIS_EDGES, edges);
    state->sentences = objective->passes[PONTIS_SPLIT_TRAIN];
    if (!err && settings->weighted) err = pontis_options_set(state->sentences, "weighted", "true");
    return err ? err : open_tables(model);
}

static const pt_named_value defaults[] = {
    {"dim", "128"}, {"optimizer", "sgd"}, {"learning_rate", "0.025"}, {"weight_decay", "0"}, {0}};

const pt_learning_task pt_walk_task = {.options = "where walk_length walks_per_node window negatives",
                                       .defaults = defaults,
                                       .state_bytes = sizeof(proximity_state),
                                       .batch_bytes = sizeof(corpus_batch),
                                       .open = open_walks,
                                       .release_batch = release_batch,
                                       .prepare = prepare_walks,
                                       .learn = learn};

const pt_learning_task pt_line_task = {.options = "order negatives",
                                       .defaults = defaults,
                                       .state_bytes = sizeof(proximity_state),
                                       .batch_bytes = sizeof(corpus_batch),
                                       .open = open_line,
                                       .release_batch = release_batch,
                                       .prepare = prepare_edges,
                                       .learn = learn,
                                       .embed = normalize_parts};
