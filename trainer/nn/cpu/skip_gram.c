/* All pairs of one predicted word share their negatives (Ji et al., "Parallelizing Word2Vec in Shared and
 * Distributed Memory", 2016). Its step is then three small matrix products, which keep their sums in
 * registers where a loop over pairs would load and store two rows for each. */
#include "trainer/nn/cpu/skip_gram.h"

#include <math.h>

#include "sampler/random.h"
#include "trainer/nn/cpu/exponential.h"

#define LANES 8
#define OUTPUTS 6     /* of a block: twice so many sums and their operands fill the 16 registers of AVX2 */
#define MAX_INPUTS 12 /* of a block: even, and few enough that steps from one starting point stay stable */
#define WORDS_PER_TILE 256

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

typedef struct {
    size_t input_count;
    float *inputs[MAX_INPUTS + 1]; /* the last is repeated, to make an even count */
    float *outputs[OUTPUTS];
    float signs[LANES];               /* of each output: 1 if it is the word, -1 a negative, and 0 padding */
    float scores[MAX_INPUTS * LANES]; /* of each input with each output, and later the steps */
    const float *upcoming[OUTPUTS + 1]; /* the next word's rows, prefetched during the arithmetic */
} block;

#define AT(row, d) (*(vector *)((row) + (d)))
#define FOLD(a, b)                                                                                           \
    (__builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14) +                                              \
     __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15))

/* out[k] is the sum of the lanes of sums[k]. */
PT_INLINE void add_lanes(const vector sums[OUTPUTS], float out[LANES]) {
    const vector a = FOLD(sums[0], sums[1]), b = FOLD(sums[2], sums[3]), c = FOLD(sums[4], sums[5]);
    const vector low = FOLD(a, b), high = FOLD(c, c);
    AT(out, 0) = __builtin_shufflevector(low, high, 0, 1, 2, 3, 8, 9, 10, 11) +
                 __builtin_shufflevector(low, high, 4, 5, 6, 7, 12, 13, 14, 15);
}

PT_INLINE void score(block *b, size_t width) {
    for (size_t i = 0; i < b->input_count; i += 2) {
        const float *x = b->inputs[i], *y = b->inputs[i + 1];
        vector of_x[OUTPUTS] = {0}, of_y[OUTPUTS] = {0};
        size_t d = 0;
        for (; d + LANES <= width; d += LANES)
            for (size_t k = 0; k < OUTPUTS; k++) {
                const vector output = AT(b->outputs[k], d);
                of_x[k] += AT(x, d) * output;
                of_y[k] += AT(y, d) * output;
            }
        add_lanes(of_x, b->scores + i * LANES);
        add_lanes(of_y, b->scores + (i + 1) * LANES);
        for (; d < width; d++)
            for (size_t k = 0; k < OUTPUTS; k++) {
                b->scores[i * LANES + k] += x[d] * b->outputs[k][d];
                b->scores[(i + 1) * LANES + k] += y[d] * b->outputs[k][d];
            }
    }
}

/* Replaces each score by its pair's step of SGD, and gives the loss. */
PT_INLINE float scores_to_steps(block *b, float rate) {
    const size_t end = b->input_count * LANES;
    const vector signs = AT(b->signs, 0);
    float losses[MAX_INPUTS * LANES];
    for (size_t at = 0; at < end; at += LANES) AT(b->scores, at) *= signs;
    for (size_t at = 0; at < end; at++) {
        const float margin = b->scores[at], odds = pt_exp_negative(-fabsf(margin));
        b->scores[at] = (margin < 0 ? 1 : odds) / (1 + odds);
        losses[at] = (margin < 0 ? -margin : 0) + pt_log1p_unit(odds);
    }
    vector sums = {0};
    for (size_t at = 0; at < end; at += LANES) {
        AT(b->scores, at) *= rate * signs;
        sums += AT(losses, at) * signs * signs;
    }
    float loss = 0;
    for (size_t k = 0; k < OUTPUTS; k++) loss += sums[k];
    return loss;
}

PT_INLINE void update_column(const block *b, size_t d) {
    float changes[OUTPUTS] = {0};
    for (size_t i = 0; i < b->input_count; i++) {
        float change = 0;
        for (size_t k = 0; k < OUTPUTS; k++) {
            change += b->scores[i * LANES + k] * b->outputs[k][d];
            changes[k] += b->scores[i * LANES + k] * b->inputs[i][d];
        }
        b->inputs[i][d] += change;
    }
    for (size_t k = 0; k < OUTPUTS; k++) b->outputs[k][d] += changes[k];
}

/* Rows may repeat, so each is added to where it lies and never assigned from a copy. */
PT_INLINE void update(const block *b, size_t width) {
    const size_t count = b->input_count;
    size_t d = 0;
    for (; d + LANES <= width; d += LANES) {
        vector outputs[OUTPUTS], changes[OUTPUTS] = {0};
        for (size_t k = 0; k < OUTPUTS; k++) outputs[k] = AT(b->outputs[k], d);
        for (size_t k = 0; k < PT_COUNT(b->upcoming); k++) __builtin_prefetch(b->upcoming[k] + d, 1);
        for (size_t i = 0; i < count; i++) {
            const vector before = AT(b->inputs[i], d);
            vector after = before;
            for (size_t k = 0; k < OUTPUTS; k++) {
                after += b->scores[i * LANES + k] * outputs[k];
                changes[k] += b->scores[i * LANES + k] * before;
            }
            AT(b->inputs[i], d) = after;
        }
        for (size_t k = 0; k < OUTPUTS; k++) AT(b->outputs[k], d) += changes[k];
    }
    for (; d < width; d++) update_column(b, d);
}

PT_VECTORIZED static float learn_block(block *b, size_t width, float rate) {
    b->inputs[b->input_count] = b->inputs[b->input_count - 1];
    score(b, width);
    const float loss = scores_to_steps(b, rate);
    update(b, width);
    return loss;
}

typedef struct {
    const pt_skip_gram *model;
    const pt_corpus *corpus;
    pthread_mutex_t *lock;
    pt_skip_gram_sum *sum;
} job;

/* A range is in random order already, so the words take their negatives from it in turn, round and round. */
typedef struct {
    const uint32_t *words;
    size_t at, count;
} negatives;

static negatives negatives_at(const job *work, size_t position) {
    const pt_corpus *corpus = work->corpus;
    const pt_negative_range range = corpus->ranges[corpus->range_of_word[corpus->words[position]]];
    const size_t predicted = corpus->window ? position : position / 2;
    const size_t at = ((uint32_t)work->model->key + predicted * work->model->negatives) % range.count;
    return (negatives){corpus->negatives + range.first, at, range.count};
}

static uint32_t next_negative(negatives *from) {
    if (from->at == from->count) from->at = 0;
    return from->words[from->at++];
}

/* The rows that the word at this position is the first to need. */
static void look_ahead(const job *work, size_t position, const float *rows[OUTPUTS + 1]) {
    const pt_skip_gram *model = work->model;
    const pt_corpus *corpus = work->corpus;
    const size_t last = corpus->offsets[corpus->sentences] - 1;
    position = PT_MIN(position, last);
    const size_t newest_input = corpus->window ? PT_MIN(position + corpus->window, last) : position - 1;
    negatives from = negatives_at(work, position);
    rows[0] = model->outputs[corpus->words[position]];
    for (size_t k = 1; k < OUTPUTS; k++)
        rows[k] = k <= model->negatives ? model->outputs[next_negative(&from)] : rows[0];
    rows[OUTPUTS] = model->inputs[corpus->words[newest_input]];
    /* And the addresses of the negatives after those. */
    for (size_t k = 1; k < OUTPUTS; k++)
        __builtin_prefetch((const void *)&model->outputs[next_negative(&from)]);
}

/* Sets the block's inputs against the word and its negatives. A negative that is the word is left out. */
static double learn_inputs(const job *work, block *b, size_t position, float rate) {
    const pt_skip_gram *model = work->model;
    const uint32_t word = work->corpus->words[position];
    negatives from = negatives_at(work, position);
    double loss = 0;
    for (size_t first = 0; first <= model->negatives; first += OUTPUTS) {
        for (size_t k = 0; k < OUTPUTS; k++) {
            const uint32_t output = first + k && first + k <= model->negatives ? next_negative(&from) : word;
            b->outputs[k] = model->outputs[output];
            b->signs[k] = output != word ? -1.0F : (float)(first + k == 0);
        }
        loss += learn_block(b, model->width, rate);
    }
    return loss;
}

static void learn_sentence(const job *work, size_t sentence, pt_skip_gram_sum *sum) {
    const pt_skip_gram *model = work->model;
    const pt_corpus *corpus = work->corpus;
    const size_t first = corpus->offsets[sentence], end = corpus->offsets[sentence + 1];
    const float progress = (float)sentence / (float)corpus->sentences,
                rate = model->first_rate + (model->last_rate - model->first_rate) * progress;
    block b;
    memset(b.signs, 0, sizeof b.signs);
    for (size_t position = first + !corpus->window; position < end; position++) {
        look_ahead(work, position + 1 + !corpus->window, b.upcoming);
        const size_t reach = 1 + pt_scale(pt_subkey(model->key, position), corpus->window);
        const size_t from = position - PT_MIN(reach, position - first),
                     to = PT_MIN(position + reach + 1, end);
        for (size_t done = 0, pairs = to - from - 1; done < pairs; done += b.input_count) {
            b.input_count = PT_MIN(pairs - done, MAX_INPUTS);
            for (size_t i = 0, at = from + done; i < b.input_count; i++, at++)
                b.inputs[i] = model->inputs[corpus->words[at + (at >= position)]];
            sum->loss += learn_inputs(work, &b, position, rate);
            sum->pairs += b.input_count;
        }
    }
}

static void learn_tile(const void *context, pt_tile tile) {
    const job *work = context;
    pt_skip_gram_sum own = {0};
    for (size_t sentence = tile.first; sentence < tile.end; sentence++) learn_sentence(work, sentence, &own);
    pthread_mutex_lock(work->lock);
    work->sum->pairs += own.pairs;
    work->sum->loss += own.loss;
    pthread_mutex_unlock(work->lock);
}

pontis_error *pt_skip_gram_learn(const pt_skip_gram *model, const pt_corpus *corpus, pt_pool *pool,
                                 pt_watch *watch, pt_skip_gram_sum *sum) {
    const size_t words = corpus->offsets[corpus->sentences];
    if (!words) return NULL;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pontis_error *err = pt_for_watched_tiles(pool, watch, corpus->sentences,
                                             pt_ceil_div(WORDS_PER_TILE * corpus->sentences, words),
                                             learn_tile, &(job){model, corpus, &lock, sum});
    pthread_mutex_destroy(&lock);
    return err;
}
