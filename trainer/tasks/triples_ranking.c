/* An answer is first ranked among all candidates, itself included, and then those that make a known
 * triple are filtered out. Only out-edges are stored, so those come from a pass over the edges. With
 * --eval_negatives, the few candidates that are not behind are looked up instead. */
#include "trainer/tasks/triples_ranking.h"

#include "common/base/stop.h"
#include "trainer/nn/cpu/ranking.h"

#define EVERY_SPLIT "train,valid,test"
#define BLOCK_VALUES ((size_t)1 << 22) /* of queries */
#define MAX_QUESTIONS ((size_t)1 << 15)
#define CHUNK ((size_t)1024) /* candidates */
#define EDGE_CHUNK ((size_t)8192)
#define BUCKETS_A_QUESTION 16
#define SAMPLE_SEED 0 /* not the user's, so that all models of a graph meet the same sample */

/* A block's questions in order, and what ranking them needs. */
typedef struct {
    const pt_model *model;
    const pt_ranking *ranking;
    pontis_options *known, *known_pass; /* the edges of all splits: to look up, and to stream */
    const pt_question *questions;
    pt_rank_counts counts;
    pt_tape tape; /* for one chunk */
    pontis_result *streamed, *found;
} block;

/* Triples, each with a note of the caller's. */
typedef struct {
    size_t count;
    uint64_t *heads, *tails, *notes;
    uint32_t *relations;
} triples;

static int by_answer_type(const void *left, const void *right) {
    const pt_question *a = left, *b = right;
    if (a->answer_type != b->answer_type) return a->answer_type < b->answer_type ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

void pt_questions_sort(pt_question *questions, size_t count) {
    bool in_order = true;
    for (size_t i = 0; i < count; i++) {
        questions[i].position = i;
        in_order &= !i || questions[i - 1].answer_type <= questions[i].answer_type;
    }
    if (!in_order) qsort(questions, count, sizeof *questions, by_answer_type);
}

size_t pt_questions_group_end(const pt_question *questions, size_t first, size_t count) {
    size_t end = first + 1;
    while (end < count && questions[end].answer_type == questions[first].answer_type) end++;
    return end;
}

static triples triples_new(pt_tape *tape, size_t most) {
    uint64_t *words = pt_tape_alloc(tape, 3 * most, sizeof *words);
    uint32_t *relations = pt_tape_alloc(tape, most, sizeof *relations);
    if (!relations) return (triples){0};
    return (triples){
        .heads = words, .tails = words + most, .notes = words + 2 * most, .relations = relations};
}

static void triples_add(triples *list, uint64_t head, uint32_t relation, uint64_t tail, uint64_t note) {
    list->heads[list->count] = head;
    list->relations[list->count] = relation;
    list->tails[list->count] = tail;
    list->notes[list->count++] = note;
}

/* Leaves each one's edges in `found`. */
static bool find_triples(block *b, const triples *list) {
    if (!b->tape.error)
        pt_tape_fail(&b->tape, pontis_find_edges(b->model->graph, list->heads, list->tails, list->relations,
                                                 list->count, b->known, b->found));
    return !b->tape.error;
}

static const float *read_rows(block *b, const uint64_t *nodes, size_t count) {
    pt_lookups lookups = {.tape = &b->tape, .variables = b->ranking->context->variables};
    const pt_lookup *lookup = pt_lookups_add(&lookups, b->model->inputs.node_table, nodes, count);
    pt_lookups_fetch(&lookups);
    return b->tape.error ? NULL : lookup->read.values;
}

/* `each` has the half places of the `count` candidates, for the questions from `first` to `end`. */
static void filter_rivals(block *b, size_t first, size_t end, const uint64_t *nodes, const float *rows,
                          size_t count, const uint8_t *each) {
    triples rivals = triples_new(&b->tape, EDGE_CHUNK + count);
    if (!rivals.heads) return;
    for (size_t q = first; !b->tape.error && q < end; q++, each += count) {
        const pt_question *asked = &b->questions[q];
        for (size_t j = 0; j < count; j++)
            if (each[j] != PT_BEHIND)
                triples_add(&rivals, asked->asks_head ? nodes[j] : asked->anchor, asked->relation,
                            asked->asks_head ? asked->anchor : nodes[j], q * count + j);
        if ((rivals.count < EDGE_CHUNK && q + 1 < end) || !find_triples(b, &rivals)) continue;
        for (size_t i = 0; i < rivals.count; i++)
            if (pontis_result_status(b->found)[i] == PONTIS_ROW_OK)
                pt_rank_counts_filter(&b->counts, rivals.notes[i] / count,
                                      rows + rivals.notes[i] % count * b->counts.cols);
        rivals.count = 0;
    }
}

static uint64_t candidate_count(const pt_model *model, uint32_t type) {
    const uint64_t sample = model->settings->eval_negatives,
                   all = pontis_graph_count(model->graph, PONTIS_NODES, type, PONTIS_SPLIT_ANY);
    return sample ? PT_MIN(sample, all) : all;
}

/* The questions from `first` to `end`, whose answers are of one type, against the candidates of that type. */
static pontis_error *compare_with_candidates(block *b, size_t first, size_t end) {
    pontis_graph *graph = b->model->graph;
    const uint32_t type = b->questions[first].answer_type;
    const uint64_t sample = b->model->settings->eval_negatives, total = candidate_count(b->model, type);
    pontis_error *err = NULL;
    for (uint64_t done = 0; !err && done < total; done += CHUNK) {
        const size_t count = PT_MIN(total - done, CHUNK);
        err = pontis_pass_read(graph, PONTIS_NODES, done, count, SAMPLE_SEED, b->ranking->nodes_of_type[type],
                               b->streamed);
        if (!err) err = pt_check_stop();
        if (err) break;
        const uint64_t *nodes = pontis_result_nodes(b->streamed);
        pt_tape_begin(&b->tape, false);
        uint8_t *each = sample ? pt_tape_alloc(&b->tape, end - first, count) : NULL;
        const float *rows = read_rows(b, nodes, count);
        pt_rank_counts_compare(&b->counts, first, end, &b->tape, rows, count, each);
        if (each) filter_rivals(b, first, end, nodes, rows, count, each);
        err = pt_tape_end(&b->tape);
    }
    return err;
}

/* An end of a known triple, as the answer to the question that the other end asks. */
typedef struct known_end {
    pt_question question;
    const struct known_end *next;
} known_end;

typedef struct {
    bool is_asked;
    const known_end *ends; /* of the chunk */
} bucket;

/* A hash table by question, which has no keys: its readers compare the questions. */
typedef struct {
    block *b;
    bucket *buckets;
    size_t size;
    const float *rows; /* by the ends' positions */
} filter;

static bucket *bucket_of(const filter *f, const pt_question *question) {
    const uint64_t hash =
        pt_subkey(question->anchor, (uint64_t)question->relation << 1 | question->asks_head);
    return &f->buckets[pt_scale(hash, f->size)];
}

static pt_question question_of(uint64_t head, uint32_t relation, uint64_t tail, bool asks_head) {
    return (pt_question){asks_head ? tail : head, asks_head ? head : tail, relation, .asks_head = asks_head};
}

static void filter_tile(const void *context, pt_tile tile) {
    const filter *f = context;
    pt_rank_counts *counts = &f->b->counts;
    for (size_t q = tile.first; q < tile.end; q++) {
        const pt_question *asked = &f->b->questions[q];
        for (const known_end *end = bucket_of(f, asked)->ends; end; end = end->next) {
            const pt_question *known = &end->question;
            if (known->anchor == asked->anchor && known->relation == asked->relation &&
                known->asks_head == asked->asks_head && known->answer_type == asked->answer_type)
                pt_rank_counts_filter(counts, q, f->rows + known->position * counts->cols);
        }
    }
}

/* Of the streamed edges, those that may answer a question. A triple that has several edges, in one split or
 * in more, is listed only for the first that is found. */
static triples pick_triples(block *b, const filter *f) {
    const size_t count = pontis_result_rows(b->streamed);
    const uint64_t *heads = pontis_result_sources(b->streamed), *tails = pontis_result_nodes(b->streamed);
    const uint32_t *relations = pontis_result_types(b->streamed);
    triples list = triples_new(&b->tape, count);
    if (!list.heads) return list;
    for (size_t i = 0; i < count; i++) {
        const pt_question forwards = question_of(heads[i], relations[i], tails[i], false),
                          backwards = question_of(heads[i], relations[i], tails[i], true);
        if (bucket_of(f, &forwards)->is_asked || bucket_of(f, &backwards)->is_asked)
            triples_add(&list, heads[i], relations[i], tails[i], pontis_result_edges(b->streamed)[i]);
    }
    const size_t listed = list.count && find_triples(b, &list) ? list.count : 0;
    list.count = 0;
    for (size_t i = 0; i < listed; i++)
        if (list.notes[i] == pontis_result_edges(b->found)[pontis_result_offsets(b->found)[i]])
            triples_add(&list, list.heads[i], list.relations[i], list.tails[i], list.notes[i]);
    return list;
}

static void filter_chunk(block *b, filter *f) {
    pt_tape *tape = &b->tape;
    const triples list = pick_triples(b, f);
    known_end *ends = pt_tape_alloc(tape, 2 * list.count, sizeof *ends);
    uint64_t *answers = pt_tape_alloc(tape, 2 * list.count, sizeof *answers);
    size_t count = 0;
    for (size_t i = 0; answers && i < 2 * list.count; i++) {
        pt_question known = question_of(list.heads[i / 2], list.relations[i / 2], list.tails[i / 2], i % 2);
        bucket *place = bucket_of(f, &known);
        if (!place->is_asked) continue;
        known.position = count;
        answers[count] = known.answer;
        ends[count] = (known_end){known, place->ends};
        place->ends = &ends[count++];
    }
    if (!count) return;
    pt_tape_fail(tape, pontis_describe_nodes(b->model->graph, answers, count, b->found));
    for (size_t i = 0; !tape->error && i < count; i++)
        ends[i].question.answer_type = pontis_result_types(b->found)[i];
    f->rows = read_rows(b, answers, count);
    pt_tape_tiles(tape, b->counts.count, CHUNK, filter_tile, f);
    for (size_t i = 0; i < count; i++) bucket_of(f, &ends[i].question)->ends = NULL;
}

static pontis_error *filter_known(block *b) {
    const pontis_options *pass = b->known_pass;
    filter f = {.b = b, .size = BUCKETS_A_QUESTION * b->counts.count};
    if (!f.size) return NULL;
    f.buckets = calloc(f.size, sizeof *f.buckets);
    if (!f.buckets) return pt_out_of_memory();
    for (size_t q = 0; q < b->counts.count; q++) bucket_of(&f, &b->questions[q])->is_asked = true;
    uint64_t total = 0;
    pontis_error *err = pontis_pass_length(b->model->graph, PONTIS_EDGES, pass, &total);
    for (uint64_t done = 0; !err && done < total; done += EDGE_CHUNK) {
        err = pontis_pass_read(b->model->graph, PONTIS_EDGES, done, EDGE_CHUNK, 0, pass, b->streamed);
        pt_tape_begin(&b->tape, false);
        if (!err) err = pt_check_stop();
        if (!err) filter_chunk(b, &f);
        err = pt_error_first(err, pt_tape_end(&b->tape));
    }
    free(f.buckets);
    return err;
}

static pontis_error *open_block(block *b, pt_ranking *ranking) {
    const pt_model *model = ranking->context->model;
    const size_t count = ranking->questions.size / sizeof(pt_question), cols = model->settings->dim;
    pt_question *questions = ranking->questions.data;
    *b = (block){.model = model,
                 .ranking = ranking,
                 .questions = questions,
                 .counts = {.likeness = model->architecture->likeness, .cols = cols},
                 .tape.pool = ranking->context->tape.pool};
    pt_questions_sort(questions, count);
    const pt_named_value streamed[] = {{"edge_types", model->settings->target_edge_type},
                                       {"edge_splits", EVERY_SPLIT},
                                       {"shuffle", "false"},
                                       {0}};
    pontis_error *err = pt_options_from(streamed, &b->known_pass);
    if (!err) err = pt_options_from((pt_named_value[]){{"edge_splits", EVERY_SPLIT}, {0}}, &b->known);
    if (!err) err = pontis_result_new(&b->streamed);
    const bool has_normals = model->architecture->normals;
    for (size_t q = 0; !err && q < count; q++) {
        const float *query =
            (const float *)ranking->rows.data + questions[q].position * (2 + has_normals) * cols;
        err = pt_rank_counts_append_in_plane(&b->counts, query, has_normals ? query + 2 * cols : NULL,
                                             query + cols);
    }
    return err ? err : pontis_result_new(&b->found);
}

pontis_error *pt_ranking_flush(pt_ranking *ranking) {
    if (!ranking->rows.size) return NULL;
    block b;
    pontis_error *err = open_block(&b, ranking);
    for (size_t first = 0, end = 0; !err && first < b.counts.count; first = end) {
        end = pt_questions_group_end(b.questions, first, b.counts.count);
        err = compare_with_candidates(&b, first, end);
    }
    if (!err && !ranking->context->model->settings->eval_negatives) err = filter_known(&b);
    for (size_t first = 0, end = 0; !err && first < b.counts.count; first = end) {
        end = pt_questions_group_end(b.questions, first, b.counts.count);
        const uint64_t candidates = candidate_count(ranking->context->model, b.questions[first].answer_type);
        for (size_t q = first; q < end; q++)
            pt_note_rank(ranking->card, pt_rank_counts_of(&b.counts, q), candidates);
    }
    ranking->questions.size = ranking->rows.size = 0;
    pt_rank_counts_free(&b.counts);
    pontis_options_free(b.known);
    pontis_options_free(b.known_pass);
    pontis_result_free(b.streamed);
    pontis_result_free(b.found);
    pt_tape_free(&b.tape);
    return err;
}

pontis_error *pt_ranking_add(pt_ranking *ranking, const pt_question *question, const float *query,
                             const float *normal, const float *answer) {
    const size_t cols = ranking->context->model->settings->dim;
    pontis_error *err = pt_buffer_append(&ranking->questions, question, sizeof *question);
    if (!err) err = pt_buffer_append(&ranking->rows, query, cols * sizeof *query);
    if (!err) err = pt_buffer_append(&ranking->rows, answer, cols * sizeof *answer);
    if (!err && normal) err = pt_buffer_append(&ranking->rows, normal, cols * sizeof *normal);
    const bool is_full =
        ranking->questions.size / sizeof *question >= PT_MIN(BLOCK_VALUES / cols, MAX_QUESTIONS);
    return err || !is_full ? err : pt_ranking_flush(ranking);
}

void pt_ranking_free(pt_ranking *ranking) {
    pt_buffer_free(&ranking->questions);
    pt_buffer_free(&ranking->rows);
}
