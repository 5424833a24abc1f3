/* From a batch's sentences to a corpus: nodes become numbers, and negatives are drawn for each node type. */

#include "trainer/tasks/proximity.h"

#define FEWEST_NEGATIVES 256 /* so that a small batch has a choice too */

pontis_error *pt_proximity_batch_begin(pt_proximity_batch *own) {
    pt_tape_begin(&own->memory, false);
    pontis_error *err = own->drawn ? NULL : pontis_result_new(&own->drawn);
    return err || own->scratch ? err : pontis_result_new(&own->scratch);
}

void pt_proximity_batch_release(void *own) {
    pt_proximity_batch *batch = own;
    pontis_result_free(batch->drawn);
    pontis_result_free(batch->scratch);
    pt_tape_free(&batch->memory);
}

static pontis_error *number_words(pt_proximity_batch *own, const uint64_t *nodes, const uint64_t *offsets,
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
    own->corpus = (pt_corpus){sentences, kept, .words = words};
    own->sentence_nodes = own->nodes.count;
    return NULL;
}

static pontis_error *find_types(pt_batch *batch, const pt_proximity *state) {
    pt_proximity_batch *own = batch->own;
    const size_t count = own->sentence_nodes;
    uint32_t *types = pt_tape_alloc(&own->memory, count, sizeof *types);
    if (!types) return pt_tape_end(&own->memory);
    own->corpus.range_of_word = memset(types, 0, count * sizeof *types);
    if (state->node_types == 1) return NULL;
    pontis_error *err = pontis_describe_nodes(batch->model->graph, own->nodes.keys, count, own->scratch);
    if (!err) memcpy(types, pontis_result_types(own->scratch), count * sizeof *types);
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
static pontis_error *draw_negatives(pt_batch *batch, const pt_proximity *state, uint32_t type,
                                    uint32_t *negatives, size_t count) {
    pt_proximity_batch *own = batch->own;
    const uint64_t key = pt_subkey(pt_subkey(batch->key, PT_NEGATIVE_STREAM), type);
    pontis_error *err =
        pontis_sample_nodes(batch->model->graph, count, key, state->negatives[type], own->scratch);
    if (err) return pt_error_ignore(err, PT_ENOTFOUND);
    const uint64_t *drawn = pontis_result_nodes(own->scratch);
    for (size_t i = 0; i < count; i++)
        if (!state->may_have_sinks || pt_subkey(key, i) & 1)
            negatives[i] = pt_number_of(&own->nodes, drawn[i]);
    return NULL;
}

pontis_error *pt_proximity_batch_end(pt_batch *batch, const uint64_t *nodes, const uint64_t *offsets,
                                     size_t count) {
    const pt_proximity *state = batch->model->objective.state;
    pt_proximity_batch *own = batch->own;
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
