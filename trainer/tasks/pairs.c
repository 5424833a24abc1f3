#include "trainer/tasks/pairs.h"

#define PAIRS_FOR_EACH_NEGATIVE 2 /* so a group's negatives add a quarter to its ends */
#define GROUPS_IN_TIME 32
#define MAX_PICKS ((size_t)1 << 27)

enum { SOURCE, TARGET, FIRST_NEGATIVE };       /* the columns of the picks */
enum { POOL_STREAM = 1 << 20, STRICT_STREAM }; /* of the batch's key, far from those of the hops */

void pt_pairs_begin(pt_pair_batch *own) {
    own->pairs.size = own->weights.size = own->nodes.size = own->cutoffs.size = 0;
    own->sources.size = own->others.size = own->numbers.size = 0;
}

void pt_pairs_release(void *context) {
    pt_pair_batch *own = context;
    pt_buffer *buffers[] = {&own->pairs,   &own->picks,  &own->nodes,   &own->cutoffs,
                            &own->sources, &own->others, &own->numbers, &own->weights};
    for (size_t i = 0; i < PT_COUNT(buffers); i++) pt_buffer_free(buffers[i]);
    pt_relabel_scratch_free(&own->relabel);
    pontis_options_free(own->options);
}

static uint64_t types_of(const pt_pair *pair) {
    return (uint64_t)pair->target_type << 32 | pair->edge_type;
}

static int by_types_and_time(const void *left, const void *right) {
    const pt_pair *a = left, *b = right;
    if (types_of(a) != types_of(b)) return types_of(a) < types_of(b) ? -1 : 1;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

void pt_pairs_order(pt_pair_batch *own) {
    if (own->pairs.size) qsort(own->pairs.data, pt_pair_count(own), sizeof(pt_pair), by_types_and_time);
}

pontis_error *pt_pairs_sort(const pt_batch *batch) {
    pontis_graph *graph = batch->model->graph;
    pt_pair_batch *own = batch->own;
    pt_pair *pairs = own->pairs.data;
    const size_t count = pt_pair_count(own);
    const bool is_typed = pontis_type_count(graph, PONTIS_NODES) > 1;
    pontis_error *err = pt_buffer_resize(&own->others, count, sizeof(uint64_t));
    if (err || !count) return err;
    for (size_t i = 0; i < count; i++) ((uint64_t *)own->others.data)[i] = pairs[i].target;
    if (is_typed) err = pontis_describe_nodes(graph, own->others.data, count, batch->scratch);
    for (size_t i = 0; !err && i < count; i++) {
        pairs[i].target_type = is_typed ? pontis_result_types(batch->scratch)[i] : 0;
        pairs[i].position = i;
    }
    if (!err) pt_pairs_order(own);
    return err;
}

size_t pt_pairs_run_length(const pt_pair_batch *own, size_t first) {
    const pt_pair *pairs = own->pairs.data;
    size_t end = first + 1;
    while (end < pt_pair_count(own) && types_of(&pairs[end]) == types_of(&pairs[first])) end++;
    return end - first;
}

size_t pt_pairs_group_size(const pt_model *model, size_t run_length, size_t most) {
    if (model->settings->temporal) most = PT_MIN(most, pt_ceil_div(run_length, GROUPS_IN_TIME));
    return PT_MAX(most, 1);
}

pontis_error *pt_pairs_select(const pt_batch *batch, const pt_pair *pair, unsigned filters,
                              pt_named_value more) {
    const pontis_graph *graph = batch->model->graph;
    pontis_options **options = &((pt_pair_batch *)batch->own)->options;
    const char *splits = filters & PT_KNOWN_EDGES ? "train,valid,test" : NULL;
    pontis_options_free(*options);
    pontis_error *err = pt_options_from((pt_named_value[]){{"edge_splits", splits}, more, {0}}, options);
    if (!err && filters & PT_CANDIDATES)
        err = pt_options_set_type(*options, graph, PONTIS_NODES, pair->target_type);
    return err || !splits ? err : pt_options_set_type(*options, graph, PONTIS_EDGES, pair->edge_type);
}

pontis_error *pt_pairs_list_types(const pontis_graph *graph, bool only_held_out, pt_buffer *list) {
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++)
        if (!pt_is_added_reverse(graph, type) &&
            (!only_held_out || pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_ANY) >
                                   pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_TRAIN)))
            err = pt_type_list_add(list, pontis_type_name(graph, PONTIS_EDGES, type));
    return err;
}

/* A run of pairs, while it gets its picks. */
typedef struct {
    const pt_batch *batch;
    pt_pair_batch *own;
    const pt_pair *pairs;
    uint32_t *picks;
    size_t first, length, width, group;
    size_t first_shared; /* the column. In scoring each pair has its own first negative, for the AUC */
} pair_run;

static uint64_t run_key(const pair_run *run, uint64_t stream) {
    return pt_subkey(pt_subkey(run->batch->key, stream), run->first);
}

static uint32_t seed_count(const pt_pair_batch *own) {
    return (uint32_t)(own->nodes.size / sizeof(uint64_t));
}

static pontis_error *add_seed(pt_pair_batch *own, uint64_t node, int64_t cutoff, uint32_t *pick) {
    *pick = seed_count(own);
    pontis_error *err = pt_buffer_append(&own->nodes, &node, sizeof node);
    return err ? err : pt_buffer_append(&own->cutoffs, &cutoff, sizeof cutoff);
}

static int64_t group_cutoff(const pair_run *run, size_t pair) {
    return run->pairs[pair - pair % run->group].time;
}

static pontis_error *draw_pools(const pair_run *run, bool by_degree) {
    const size_t count = pt_ceil_div(run->length, run->group) * (run->width - run->first_shared);
    const pt_named_value weighting = {"by_degree", by_degree ? "true" : NULL};
    pontis_error *err = pt_pairs_select(run->batch, run->pairs, PT_CANDIDATES, weighting);
    if (err) return err;
    return pontis_sample_nodes(run->batch->model->graph, count, run_key(run, POOL_STREAM), run->own->options,
                               run->batch->scratch);
}

static pontis_error *pick_from_pools(const pair_run *run, bool by_degree) {
    pt_pair_batch *own = run->own;
    pontis_error *err = draw_pools(run, by_degree);
    if (err && by_degree && err->code == PT_ENOTFOUND) { /* edges only lead to this type */
        pt_error_free(err);
        err = draw_pools(run, false);
    }
    const size_t shared = run->width - run->first_shared;
    const uint64_t *pools = pontis_result_nodes(run->batch->scratch);
    const uint32_t first_row = seed_count(own);
    uint32_t row = 0;
    for (size_t first = 0, at = 0; first < run->length; first += run->group)
        for (size_t j = 0; !err && j < shared; j++)
            err = add_seed(own, pools[at++], run->pairs[first].time, &row);
    for (size_t i = 0; !err && i < run->length; i++) {
        const pt_pair *pair = &run->pairs[i];
        uint32_t *picks = run->picks + i * run->width;
        picks[FIRST_NEGATIVE] = PT_NO_ROW;
        for (size_t j = run->first_shared, at = i / run->group * shared; j < run->width; j++, at++)
            picks[j] =
                pools[at] == pair->source || pools[at] == pair->target ? PT_NO_ROW : first_row + (uint32_t)at;
        err = add_seed(own, pair->source, pair->time, &picks[SOURCE]);
        if (!err) err = add_seed(own, pair->target, group_cutoff(run, i), &picks[TARGET]);
    }
    return err;
}

/* Lists the negatives that are there, or else the gaps: their places among the picks and their sources. */
static pontis_error *list_picks(const pair_run *run, bool gaps, size_t *count) {
    pt_pair_batch *own = run->own;
    const size_t most = run->length * run->width;
    pontis_error *err = pt_buffer_resize(&own->numbers, most, sizeof(uint32_t));
    if (!err) err = pt_buffer_resize(&own->sources, most, sizeof(uint64_t));
    *count = 0;
    for (size_t i = 0; !err && i < run->length; i++)
        for (size_t at = i * run->width + FIRST_NEGATIVE; at < (i + 1) * run->width; at++) {
            if ((run->picks[at] == PT_NO_ROW) != gaps) continue;
            ((uint32_t *)own->numbers.data)[*count] = (uint32_t)at;
            ((uint64_t *)own->sources.data)[(*count)++] = run->pairs[i].source;
        }
    return err;
}

static pontis_error *drop_linked(const pair_run *run) {
    pt_pair_batch *own = run->own;
    pontis_result *found = run->batch->scratch;
    size_t count = 0;
    pontis_error *err = list_picks(run, false, &count);
    const uint32_t *places = own->numbers.data;
    if (!err) err = pt_buffer_resize(&own->others, count, sizeof(uint64_t));
    for (size_t i = 0; !err && i < count; i++)
        ((uint64_t *)own->others.data)[i] = ((const uint64_t *)own->nodes.data)[run->picks[places[i]]];
    if (!err) err = pt_pairs_select(run->batch, run->pairs, PT_KNOWN_EDGES, (pt_named_value){0});
    if (!err)
        err = pontis_find_edges(run->batch->model->graph, own->sources.data, own->others.data, NULL, count,
                                own->options, found);
    const uint8_t *status = pontis_result_status(found);
    for (size_t i = 0; !err && i < count; i++)
        if (status[i] == PONTIS_ROW_OK) run->picks[places[i]] = PT_NO_ROW;
    return err;
}

/* Gaps stay only where the source is linked to every candidate. */
static pontis_error *fill_gaps(const pair_run *run) {
    pt_pair_batch *own = run->own;
    pontis_result *found = run->batch->scratch;
    size_t count = 0;
    pontis_error *err = list_picks(run, true, &count);
    if (!err)
        err = pt_pairs_select(run->batch, run->pairs, PT_CANDIDATES | PT_KNOWN_EDGES,
                              (pt_named_value){"strict", "true"});
    if (!err)
        err = pontis_sample_negatives(run->batch->model->graph, own->sources.data, count, 1,
                                      run_key(run, STRICT_STREAM), own->options, found);
    for (size_t i = 0; !err && i < count; i++) {
        const uint32_t place = ((const uint32_t *)own->numbers.data)[i];
        if (pontis_result_status(found)[i] == PONTIS_ROW_OK)
            err = add_seed(own, pontis_result_nodes(found)[pontis_result_offsets(found)[i]],
                           group_cutoff(run, place / run->width), &run->picks[place]);
    }
    return err;
}

/* Without cut-offs a node's row is the same wherever it is picked, so it is a seed only once. */
static pontis_error *merge_seeds(pt_batch *batch, pt_pair_batch *own) {
    const uint64_t limit = pontis_graph_node_limit(batch->model->graph);
    pontis_error *err = pt_buffer_resize(&own->numbers, seed_count(own), sizeof(uint32_t));
    if (!err)
        err = pt_relabel(&batch->seeds, own->nodes.data, seed_count(own), limit, &own->relabel,
                         own->numbers.data);
    uint32_t *picks = own->picks.data;
    for (size_t i = 0; !err && i < own->picks.size / sizeof *picks; i++)
        if (picks[i] != PT_NO_ROW) picks[i] = ((const uint32_t *)own->numbers.data)[picks[i]];
    return err;
}

pontis_error *pt_pairs_choose_seeds(pt_batch *batch, bool by_degree) {
    const pt_settings *settings = batch->model->settings;
    pt_pair_batch *own = batch->own;
    const size_t count = pt_pair_count(own);
    own->negatives = batch->training ? settings->negatives : PT_MAX(settings->eval_negatives, 1);
    pair_run run = {batch, own, .width = FIRST_NEGATIVE + own->negatives,
                    .first_shared = FIRST_NEGATIVE + !batch->training};
    if (count > MAX_PICKS / run.width)
        return PT_ERROR(PT_ELIMIT, "%zu pairs with %zu negatives each are too many for a batch: lower --%s",
                        count, own->negatives,
                        batch->training ? "negatives or --batch_size" : "eval_negatives, or set it to 0");
    pontis_error *err = pt_buffer_resize(&own->picks, count * run.width, sizeof(uint32_t));
    for (; !err && run.first < count; run.first += run.length) {
        run.pairs = (const pt_pair *)own->pairs.data + run.first;
        run.picks = (uint32_t *)own->picks.data + run.first * run.width;
        run.length = pt_pairs_run_length(own, run.first);
        run.group = pt_pairs_group_size(batch->model, run.length, PAIRS_FOR_EACH_NEGATIVE * own->negatives);
        err = pick_from_pools(&run, by_degree);
        if (!err && !batch->training) err = drop_linked(&run);
        if (!err && !batch->training) err = fill_gaps(&run);
    }
    if (err || !count) return err;
    if (!settings->temporal) return merge_seeds(batch, own);
    err = pt_buffer_append(&batch->seeds, own->nodes.data, own->nodes.size);
    return err ? err : pontis_options_set_cutoffs(batch->sampling, own->cutoffs.data, seed_count(own));
}
