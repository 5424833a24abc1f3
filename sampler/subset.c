#include "sampler/subset.h"

pontis_error *pt_subset_add(pt_subset *set, pt_subset_word word) {
    if (!word.bits) return NULL;
    pt_subset_word *words = set->words.data;
    const size_t count = pt_subset_word_count(set);
    pontis_error *err = NULL;
    if (count && words[count - 1].number == word.number) {
        words[count - 1].bits |= word.bits;
    } else {
        err = pt_buffer_append(&set->before, &set->count, sizeof set->count);
        if (!err) err = pt_buffer_append(&set->words, &word, sizeof word);
    }
    if (!err) set->count += (uint64_t)__builtin_popcountll(word.bits);
    return err;
}

PT_VECTORIZED static uint64_t member_at(const pt_subset *set, uint64_t rank) {
    const uint64_t *before = set->before.data;
    /* Each word has a member, so in a sparse set the rank all but names its word. */
    const size_t words = pt_subset_word_count(set);
    size_t at = rank - PT_MIN(rank, set->count - words);
    for (size_t count = PT_MIN(rank + 1, words) - at; count > 1; count -= count / 2)
        at += before[at + count / 2] <= rank ? count / 2 : 0;
    const pt_subset_word word = ((const pt_subset_word *)set->words.data)[at];
    return 64 * word.number + pt_select_bit(word.bits, rank - before[at]);
}

uint64_t pt_subset_at(const pt_subset *set, uint64_t rank) {
    return member_at(set, rank);
}

uint64_t pt_subset_rank(const pt_subset *set, uint64_t number) {
    const pt_subset_word *words = set->words.data, wanted = pt_subset_word_of(number);
    size_t at = 0;
    for (size_t count = pt_subset_word_count(set); count > 1; count -= count / 2)
        at += words[at + count / 2].number <= wanted.number ? count / 2 : 0;
    if (!set->count || words[at].number != wanted.number || !(words[at].bits & wanted.bits))
        return UINT64_MAX;
    return ((const uint64_t *)set->before.data)[at] +
           (uint64_t)__builtin_popcountll(words[at].bits & (wanted.bits - 1));
}

void pt_subset_free(pt_subset *set) {
    pt_buffer_free(&set->words);
    pt_buffer_free(&set->before);
    set->count = 0;
}
