/* Skip-gram with negative sampling (Mikolov et al., 2013), as steps of SGD on rows that are changed in place.
 */
#pragma once

#include "trainer/nn/tiles.h"

/* A range of a corpus's negatives. */
typedef struct {
    uint32_t first, count;
} pt_negative_range;

/* Sentences of words, which are numbers of rows. */
typedef struct {
    size_t sentences;
    const uint64_t *offsets; /* sentences + 1, from 0 */
    const uint32_t *words;
    /* Each word is predicted from those within a reach of 1 to `window`, drawn for it. With 0, every sentence
     * has two words, and only the second is predicted, from the first. */
    size_t window;
    const uint32_t *negatives;
    const pt_negative_range *ranges; /* that a predicted word's negatives come from. None of those is empty */
    const uint32_t *range_of_word;
} pt_corpus;

typedef struct {
    float *const *inputs, *const *outputs; /* by word. They may be the same rows */
    size_t width, negatives;
    float first_rate, last_rate;
    uint64_t key;
} pt_skip_gram;

typedef struct {
    uint64_t pairs;
    double loss; /* summed over them, each with its negatives. NaN once the rows have diverged */
} pt_skip_gram_sum;

/* Adds to `sum`. The pool's threads write rows without locks (Hogwild), so with several the result varies.
 * If the watch fails, the sentences that were learned until then stay learned. */
pontis_error *pt_skip_gram_learn(const pt_skip_gram *model, const pt_corpus *corpus, pt_pool *pool,
                                 pt_watch *watch, pt_skip_gram_sum *sum);
