/* The task of the models of triples. Its seeds are each triple's two ends, after the negatives: as many for
 * each type of node that is asked for. */
#include "trainer/tasks/triples.h"

#include <math.h>
#include <xxhash.h>

#include "trainer/models/queries.h"
#include "trainer/nn/numbering.h"
#include "trainer/tasks/evaluation.h"
#include "trainer/tasks/link.h"
#include "trainer/tasks/triples_ranking.h"

#define FIRST_LENGTH 0.5F /* about that of an untrained row */

typedef struct {
    uint32_t table; /* of the relations */
    pontis_options **nodes_of_type;
} triples_state;

typedef struct {
    size_t examples;
    pt_buffer ends;       /* each edge's head and tail */
    pt_buffer questions;  /* by the type of their answers */
    pt_buffer anchors;    /* of each question before that sorting: its place among the ends, as a uint32_t */
    pt_buffer group_ends; /* among the questions */
} triple_batch;

static void release_batch(void *context) {
    triple_batch *own = context;
    pt_buffer_free(&own->ends);
    pt_buffer_free(&own->questions);
    pt_buffer_free(&own->anchors);
    pt_buffer_free(&own->group_ends);
}

/* In the table of relations. It depends on the name alone, and so holds in another build of the graph. */
static uint64_t relation_key(const pontis_graph *graph, uint32_t edge_type) {
    const char *name = pontis_type_name(graph, PONTIS_EDGES, edge_type);
    return XXH3_64bits(name, strlen(name));
}

static size_t question_count(const triple_batch *own) {
    return own->questions.size / sizeof(pt_question);
}

/* An undirected edge is stored both ways. In scoring each copy asks only for its tail, so that the edge is
 * one example with two questions, whichever way it was written. */
static pontis_error *pose_questions(const pt_batch *batch, triple_batch *own) {
    pontis_graph *graph = batch->model->graph;
    uint64_t *ends = own->ends.data;
    for (size_t i = 0; i < batch->count; i++) {
        ends[2 * i] = pontis_result_sources(batch->read)[i];
        ends[2 * i + 1] = pontis_result_nodes(batch->read)[i];
    }
    own->examples = own->questions.size = own->anchors.size = 0;
    pontis_error *err = pontis_describe_nodes(graph, ends, 2 * batch->count, batch->scratch);
    for (uint32_t at = 0; !err && at < 2 * batch->count; at++) {
        const uint32_t relation = pontis_result_types(batch->read)[at / 2];
        const pt_edge_key edge = {ends[at & ~1U], ends[at | 1], relation};
        if (batch->training && pt_is_overlap(&batch->model->objective.overlaps, edge)) continue;
        const bool is_tail = at % 2,
                   has_twin = !batch->training && pontis_type_reverse(graph, relation) == relation;
        const pt_question question = {.anchor = ends[at],
                                      .answer = ends[at ^ 1],
                                      .relation = relation,
                                      .anchor_type = pontis_result_types(batch->scratch)[at],
                                      .answer_type = pontis_result_types(batch->scratch)[at ^ 1],
                                      .asks_head = is_tail && !has_twin};
        if (has_twin && is_tail && question.anchor != question.answer)
            continue; /* a self loop is its own twin */
        own->examples += !is_tail && (!has_twin || question.anchor <= question.answer);
        err = pt_buffer_append(&own->questions, &question, sizeof question);
        if (!err) err = pt_buffer_append(&own->anchors, &at, sizeof at);
    }
    pt_questions_sort(own->questions.data, question_count(own));
    return err;
}

static pontis_error *draw_negatives(pt_batch *batch, triple_batch *own) {
    const pt_model *model = batch->model;
    const triples_state *state = model->objective.state;
    const size_t negatives = model->settings->negatives, count = question_count(own);
    pontis_error *err = NULL;
    own->group_ends.size = 0;
    for (size_t first = 0, end = 0; !err && first < count; first = end) {
        const uint32_t type = ((const pt_question *)own->questions.data)[first].answer_type;
        end = pt_questions_group_end(own->questions.data, first, count);
        err = pontis_sample_nodes(model->graph, negatives, pt_subkey(batch->key, type),
                                  state->nodes_of_type[type], batch->scratch);
        if (!err)
            err = pt_buffer_append(&batch->seeds, pontis_result_nodes(batch->scratch),
                                   negatives * sizeof(uint64_t));
        if (!err) err = pt_buffer_append(&own->group_ends, &end, sizeof end);
    }
    return err;
}

static pontis_error *prepare(pt_batch *batch) {
    triple_batch *own = batch->own;
    pontis_error *err = pt_model_read_pass(batch, PONTIS_EDGES);
    if (!err) err = pt_buffer_resize(&own->ends, 2 * batch->count, sizeof(uint64_t));
    if (!err) err = pose_questions(batch, own);
    if (!err) err = draw_negatives(batch, own);
    return err ? err : pt_buffer_append(&batch->seeds, own->ends.data, own->ends.size);
}

/* What the tape needs of a batch's questions, in their order. */
typedef struct {
    pt_adjacency anchors, answers; /* each picks a row for each question */
    uint32_t *relations;           /* likewise, of `relation_rows` */
    bool *asks_head;
    uint64_t *answer_keys, *rival_keys;
    const pt_lookup *relation_rows;
} layout;

/* Looks up the relations too. NULL if the tape has failed. */
static const layout *lay_out(pt_forward *forward) {
    pt_tape *tape = forward->net.tape;
    const pt_model *model = forward->batch->model;
    const triple_batch *own = forward->batch->own;
    const pt_question *questions = own->questions.data;
    const size_t n = question_count(own), seeds = pt_batch_seed_count(forward->batch),
                 negatives = seeds - 2 * forward->batch->count;
    if (seeds > UINT32_MAX) pt_tape_fail(tape, PT_ERROR(PT_ELIMIT, "lower --batch_size or --negatives"));
    uint64_t *keys = pt_tape_alloc(tape, 2 * n, sizeof *keys);
    uint32_t *picks = pt_tape_alloc(tape, 3 * n, sizeof *picks);
    bool *asks_head = pt_tape_alloc(tape, n, sizeof *asks_head);
    pt_numbering types = pt_numbering_new(tape, n);
    layout *out = pt_tape_alloc(tape, 1, sizeof *out);
    if (!out) return NULL;
    for (size_t i = 0; i < n; i++) {
        const uint32_t anchor = ((const uint32_t *)own->anchors.data)[questions[i].position];
        picks[i] = (uint32_t)negatives + anchor;
        picks[n + i] = (uint32_t)negatives + (anchor ^ 1);
        picks[2 * n + i] = pt_number_of(&types, questions[i].relation);
        asks_head[i] = questions[i].asks_head;
        keys[i] = questions[i].answer;
        keys[n + i] = questions[i].anchor_type == questions[i].answer_type ? questions[i].anchor : keys[i];
    }
    for (size_t t = 0; t < types.count; t++)
        types.keys[t] = relation_key(model->graph, (uint32_t)types.keys[t]);
    const triples_state *state = model->objective.state;
    *out =
        (layout){.anchors = pt_row_picker(tape, picks, n, seeds),
                 .answers = pt_row_picker(tape, picks + n, n, seeds),
                 .relations = picks + 2 * n,
                 .asks_head = asks_head,
                 .answer_keys = keys,
                 .rival_keys = keys + n,
                 .relation_rows = pt_lookups_add(&forward->lookups, state->table, types.keys, types.count)};
    return tape->error ? NULL : out;
}

/* Under sigmoids, a score plus this tends to the log of how much likelier the answer is than a random node of
 * its type. A dot product can get there alone. A distance is 0 at best, which must then stand for certainty.
 */
static float margin(const pt_model *model) {
    const pt_architecture *architecture = model->architecture;
    const uint64_t nodes = pontis_graph_count(model->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    const uint32_t types = pontis_type_count(model->graph, PONTIS_NODES);
    return architecture->likeness == PT_BY_DISTANCE ? log1pf((float)nodes / (float)PT_MAX(types, 1)) : 0;
}

/* In training the anchor is a negative of its own question. It is often the likeliest wrong answer, and a
 * draw from a large graph would seldom meet it. But one translation cannot lead away from it in both
 * directions. */
static pt_tensor *contrast(pt_forward *forward, const layout *laid, pt_queries asked, pt_tensor *anchors,
                           pt_tensor *answers, pt_tensor *rows) {
    const pt_settings *settings = forward->net.settings;
    const pt_architecture *architecture = forward->batch->model->architecture;
    const triple_batch *own = forward->batch->own;
    const bool has_rivals =
        forward->net.tape->training && (settings->reciprocal || !architecture->translates);
    /* The offset makes up for there being so many negatives to one answer. */
    const pt_contrast_plan plan = {.likeness = architecture->likeness,
                                   .by_sigmoids = !pt_loss_is_softmax(settings),
                                   .offset = margin(forward->batch->model) - logf((float)settings->negatives),
                                   .negatives = settings->negatives,
                                   .groups = own->group_ends.size / sizeof(size_t),
                                   .group_ends = own->group_ends.data,
                                   .normals = asked.normals,
                                   .rivals = has_rivals ? anchors : NULL,
                                   .rival_keys = laid->rival_keys,
                                   .answer_keys = laid->answer_keys,
                                   .candidate_keys = forward->batch->seeds.data};
    return pt_contrast(forward->net.tape, asked.queries, answers, rows, &plan);
}

static void rank_later(pt_forward *forward, pt_queries asked, const pt_tensor *answers) {
    pt_tape *tape = forward->net.tape;
    const triple_batch *own = forward->batch->own;
    const float *queries = pt_download(tape, asked.queries), *rows = pt_download(tape, answers);
    const float *normals = asked.normals ? pt_download(tape, asked.normals) : NULL;
    for (size_t i = 0, at = 0; !tape->error && i < answers->rows; i++, at += answers->cols)
        pt_tape_fail(tape, pt_ranking_add(forward->own, (const pt_question *)own->questions.data + i,
                                          queries + at, normals ? normals + at : NULL, rows + at));
}

static pt_tensor *loss(pt_forward *forward, pt_tensor *rows) {
    pt_tape *tape = forward->net.tape;
    const pt_architecture *architecture = forward->batch->model->architecture;
    const triple_batch *own = forward->batch->own;
    if (!question_count(own)) return pt_tensor_new(tape, 0, 1); /* all its triples were overlaps */
    const layout *laid = lay_out(forward);
    pt_lookups_fetch(&forward->lookups);
    if (tape->error) return &tape->empty;
    pt_tensor *anchors = pt_aggregate(tape, rows, &laid->anchors);
    pt_tensor *answers = pt_aggregate(tape, rows, &laid->answers);
    const pt_queries asked =
        pt_ask(tape, architecture, anchors, laid->relation_rows->rows, laid->relations, laid->asks_head);
    pt_tensor *losses = contrast(forward, laid, asked, anchors, answers, rows);
    forward->tally.examples = own->examples;
    if (forward->own) rank_later(forward, asked, answers);
    const float weight = (float)forward->net.settings->regularization;
    if (!tape->training || !weight) return losses;
    /* N3 (Lacroix, Usunier and Obozinski, 2018), on each question's three rows. Every answer is an anchor
     * too. */
    pt_tensor *parts[] = {losses, pt_cubed_norms(tape, anchors, 2 * weight),
                          pt_cubed_norms(tape, asked.relations, weight)};
    return pt_concatenate(tape, parts, PT_COUNT(parts) - architecture->has_angles, PT_DOWN);
}

static pontis_error *score(pt_context *context, pontis_split split, pt_scorecard *card) {
    const triples_state *state = context->model->objective.state;
    pt_ranking ranking = {.context = context, .card = card, .nodes_of_type = state->nodes_of_type};
    pontis_error *err = pt_evaluate_batches(context, split, UINT64_MAX, card, &ranking);
    if (!err) err = pt_ranking_flush(&ranking);
    pt_ranking_free(&ranking);
    return err;
}

static pontis_error *check_options(const pt_model *model) {
    const pt_settings *settings = model->settings;
    if (model->architecture->is_complex && settings->dim % 2)
        return PT_ERROR(PT_EINVAL, "%s has two values for each complex number, so --dim must be even",
                        settings->model);
    if (pt_triples_relation_width(model) > PT_MAX_ROW_WIDTH)
        return PT_ERROR(PT_EINVAL, "a relation would have %zu values, and may have %d: lower --dim",
                        pt_triples_relation_width(model), PT_MAX_ROW_WIDTH);
    const char *idle = settings->edge_types ? "edge_types" : settings->node_types ? "node_types" : NULL;
    if (idle)
        return PT_ERROR(PT_EINVAL, "--%s has no effect on %s: choose its triples with --target_edge_type",
                        idle, settings->model);
    return settings->weighted ? PT_ERROR(PT_EINVAL, "--weighted has no effect on %s", settings->model) : NULL;
}

/* Under sigmoids, distances begin at about the margin. Or all negatives would be wrong at first, and Adagrad
 * would never forget those gradients. */
static pt_table_spec node_table(const pt_model *model) {
    const float length =
        pt_loss_is_softmax(model->settings) ? FIRST_LENGTH : fmaxf(FIRST_LENGTH, margin(model) / sqrtf(3));
    const uint32_t dim = (uint32_t)model->settings->dim;
    return (pt_table_spec){"", PT_TABLE_LEARNED, dim, length * sqrtf(3 / (float)dim), PT_F32};
}

/* The scale is saved with the model, since a relation that was never trained is scored by its first row. In a
 * model without the note it is that of the nodes. */
static pontis_error *open_relations(pt_model *model, uint32_t *out) {
    const pt_architecture *architecture = model->architecture;
    float *scale = NULL;
    bool known = false;
    pontis_error *err = pt_statistics_get(&model->statistics, "relation_scale", 1, &scale, &known);
    if (err) return err;
    const bool keeps_margin = architecture->translates && !pt_loss_is_softmax(model->settings);
    if (!known)
        *scale = model->saved || keeps_margin ? node_table(model).scale : architecture->relation_scale;
    const pt_table_spec table = {"relations", PT_TABLE_LEARNED, (uint32_t)pt_triples_relation_width(model),
                                 *scale, PT_F32};
    return pt_weights_table(&model->weights, &table, out);
}

static pontis_error *open_task(pt_model *model) {
    pt_objective *objective = &model->objective;
    triples_state *state = objective->state;
    pontis_error *err = check_options(model);
    /* Only ranks are measured, so the link task's metrics are replaced. */
    if (!err) err = pt_model_offer_metrics(model, 1U << PT_MRR | 1U << PT_HITS, PT_MRR);
    const pt_metrics metrics = objective->metrics;
    if (!err) err = pt_link_task_open(model, model->settings->target_edge_type);
    objective->metrics = metrics;
    objective->tally_name = NULL;
    if (!err) err = pt_model_options_by_type(model, (pt_named_value[]){{0}}, &state->nodes_of_type);
    if (!err) err = pt_inputs_choose_ids(&model->inputs, model->graph, node_table(model), &model->weights);
    return err ? err : open_relations(model, &state->table);
}

size_t pt_triples_relation_width(const pt_model *model) {
    return pt_relation_width(model->architecture, model->settings->dim) * (1 + model->settings->reciprocal);
}

pontis_error *pt_triples_read_relation(const pt_context *context, uint32_t edge_type, float *values,
                                       uint64_t *updates) {
    const triples_state *state = context->model->objective.state;
    const uint64_t key = relation_key(context->model->graph, edge_type);
    pt_row_read read = {.table = state->table, .count = 1, .keys = &key, .values = values, .stamps = updates};
    return pt_variables_read(context->variables, &read, 1);
}

static const pt_named_value defaults[] = {{"loss", "softmax"},    {"optimizer", "adagrad"},
                                          {"weight_decay", "0"},  {"learning_rate", "0.2"},
                                          {"batch_size", "1024"}, {0}};

const pt_learning_task pt_triples_task = {
    .options = "target_edge_type target_where loss negatives eval_negatives hits regularization reciprocal",
    .defaults = defaults,
    .state_bytes = sizeof(triples_state),
    .batch_bytes = sizeof(triple_batch),
    .open = open_task,
    .release_batch = release_batch,
    .prepare = prepare,
    .loss = loss,
    .score = score};
