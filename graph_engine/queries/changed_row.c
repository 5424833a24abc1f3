#include "graph_engine/queries/changed_row.h"

#include "graph_engine/format/time_order.h"
#include "sampler/timeline.h"

/* Selecting */

static bool is_excluded(const pt_row_filter *filter, uint64_t source, const pt_edge *edge) {
    const pt_edge_key *key = filter->excluded, *end = key + filter->excluded_count;
    for (size_t count = filter->excluded_count; count;) {
        const pt_edge_key *middle = key + count / 2;
        const bool is_before =
            middle->source != source ? middle->source < source : middle->target < edge->target;
        key = is_before ? middle + 1 : key;
        count = is_before ? count - count / 2 - 1 : count / 2;
    }
    for (; key < end && key->source == source && key->target == edge->target; key++)
        if (key->type == PT_ANY_TYPE || key->type == edge->type) return true;
    return false;
}

bool pt_is_visible(const pt_row_filter *filter, uint64_t source, const pt_edge *edge) {
    return pt_group_has_type(&(pt_edge_group){.type_count = filter->type_count, .types = filter->types},
                             edge->type) &&
           pt_filter_sees_time(filter, edge->time) &&
           (!filter->excluded_count || !is_excluded(filter, source, edge));
}

static uint64_t position_of(const pt_changed_row *row, uint64_t place) {
    return row->is_by_time ? pt_packed_at(row->partition->adjacency.by_time.positions, place) : place;
}

/* Notes the place of the edge at a position, if `built` may have it. */
static pontis_error *add_hole(pt_changed_row *row, uint64_t position) {
    if (!row->is_by_time) return pt_buffer_append(&row->holes, &position, sizeof position);
    const pt_span *run = row->built.spans;
    for (size_t count = row->built.span_count; count > 1; count -= count / 2)
        run = run[count / 2].begin <= position ? run + count / 2 : run;
    uint64_t slot = run->begin;
    for (uint64_t end = run->end; slot < end;) {
        const uint64_t middle = slot + (end - slot) / 2;
        if (pt_time_order_precedes(row->partition->adjacency.times, position_of(row, middle), position))
            slot = middle + 1;
        else
            end = middle;
    }
    return slot < run->end && position_of(row, slot) == position
               ? pt_buffer_append(&row->holes, &slot, sizeof slot)
               : NULL;
}

/* Goes through the row's removals or through the selected edges, whichever are fewer. */
static pontis_error *add_removed(pt_changed_row *row, const pt_row_changes *changed) {
    const uint32_t removals = pt_stamped_count(&changed->removed, sizeof(pt_stamped), row->at.stamp);
    pontis_error *err = NULL;
    for (uint32_t i = 0; !err && removals < row->built.size && i < removals; i++) {
        const uint64_t position =
            ((const pt_stamped *)pt_stamped_at(&changed->removed, sizeof(pt_stamped), i))->key;
        if (position != PT_KEY_MASK) err = add_hole(row, position);
    }
    for (uint64_t i = 0; !err && removals >= row->built.size && i < row->built.size; i++) {
        const uint64_t place = pt_row_position(&row->built, i);
        if (pt_stamped_find(&changed->removed, sizeof(pt_stamped), position_of(row, place), row->at.stamp))
            err = pt_buffer_append(&row->holes, &place, sizeof place);
    }
    return err;
}

static pontis_error *cut_out_holes(pt_changed_row *row) {
    const uint64_t *hole = row->holes.data, *last = hole + row->holes.size / sizeof *hole;
    qsort(row->holes.data, (size_t)(last - hole), sizeof *hole, pt_compare_handles);
    pontis_error *err =
        pt_buffer_reserve(&row->kept, row->built.span_count + (size_t)(last - hole), sizeof(pt_span));
    if (err) return err;
    pt_row kept = {.spans = row->kept.data, .heaviest = row->built.heaviest};
    for (const pt_span *span = row->built.spans; span < row->built.spans + row->built.span_count; span++)
        for (uint64_t begin = span->begin, end = 0; begin < span->end; begin = end + 1) {
            while (hole < last && *hole < begin) hole++;
            end = hole < last ? PT_MIN(*hole, span->end) : span->end;
            if (end == begin) continue;
            ((pt_span *)row->kept.data)[kept.span_count++] = (pt_span){begin, end, kept.size};
            kept.size += end - begin;
        }
    row->built = kept;
    return NULL;
}

static pontis_error *select_timeline(pt_changed_row *row, uint64_t node, const pt_row_filter *filter) {
    pt_timeline line;
    row->spans.size = row->hidden.size = 0;
    pontis_error *err = pt_buffer_reserve(&row->spans, 1, sizeof(pt_span));
    if (!err) err = pt_buffer_reserve(&row->hidden, 1, sizeof(pt_span));
    if (!err)
        err = pt_timeline_begin(&row->partition->adjacency, node, filter, &row->spans, &row->hidden, &line);
    if (err) return err;
    pt_timelines_cut(&line, 1, row->spans.data, row->hidden.data);
    row->built = line.slots;
    for (uint64_t i = 0; !err && line.slots.size && i < line.hidden.size; i++)
        err = add_hole(row, pt_row_position(&line.hidden, i));
    return err;
}

static pontis_error *add_changes(pt_changed_row *row, pt_location node, uint64_t source,
                                 const pt_row_filter *filter, size_t set) {
    const pt_row_changes *changed =
        pt_changes_row(node.partition, node.index * row->at.changes->rows_per_node + set);
    pontis_error *err = add_removed(row, changed);
    for (const pt_added_edge *added = NULL;
         !err && (added = pt_next_added_edge(row->at, changed, filter->target, added));) {
        const pt_edge edge =
            pt_gained_edge(row->at.changes, node.partition, added, (pt_split)(PT_TRAIN + set));
        if (pt_is_visible(filter, source, &edge) &&
            (!filter->masks || pt_masks_admit(filter->masks, row->at, &edge)))
            err = pt_buffer_append(&row->added, &edge, sizeof edge);
    }
    return err;
}

/* `node` counts from the partition's first, and may be one that it has gained. */
static pontis_error *select_built(const pt_partition *partition, uint64_t node, const pt_row_filter *filter,
                                  pt_choice choice, pt_changed_row *row) {
    row->partition = partition;
    row->is_by_time =
        !filter->target && !filter->masks &&
        (((filter->cutoff || filter->has_start) && choice < PT_TAKE_STORED) || choice == PT_TAKE_LATEST);
    row->built = (pt_row){0};
    row->added.size = row->holes.size = 0;
    if (node >= partition->adjacency.nodes) return NULL;
    return row->is_by_time ? select_timeline(row, node, filter)
                           : pt_row_select(&partition->adjacency, node, filter, &row->spans, &row->built);
}

static pontis_error *trim_built(pt_changed_row *row, const pt_row_filter *filter) {
    pontis_error *err = row->holes.size ? cut_out_holes(row) : NULL;
    if (err || !row->is_by_time || !filter->has_start) return err;
    err = pt_buffer_reserve(&row->recent, 2 * row->built.span_count, sizeof(pt_span));
    if (!err)
        pt_row_keep_since(&row->built, row->partition->adjacency.by_time.times, filter->start,
                          row->recent.data);
    return err;
}

pontis_error *pt_built_row_select(const pt_partition *partition, uint64_t node, const pt_row_filter *filter,
                                  pt_changed_row *row) {
    pontis_error *err =
        select_built(partition, node - partition->adjacency.first_node, filter, PT_DRAW_UNIFORM, row);
    if (!err) err = trim_built(row, filter);
    row->size = row->built.size;
    return err;
}

pontis_error *pt_changed_row_select(pt_snapshot at, uint64_t node, const pt_row_filter *filter,
                                    pt_choice choice, pt_changed_row *row) {
    const pt_location place = pt_changes_locate(at.changes, PT_NODES, node);
    row->at = at;
    pontis_error *err = select_built(place.partition->built, place.index, filter, choice, row);
    for (unsigned sets = filter->row_sets; !err && sets; sets &= sets - 1)
        err = add_changes(row, place, node, filter, (size_t)__builtin_ctz(sets));
    if (!err) err = trim_built(row, filter);
    row->size = row->built.size + row->added.size / sizeof(pt_edge);
    return err;
}

/* Drawing */

static pt_edge edge_at(const pt_changed_row *row, uint64_t index) {
    if (index >= row->built.size) return ((const pt_edge *)row->added.data)[index - row->built.size];
    return pt_built_edge(row->at.changes, row->partition,
                         position_of(row, pt_row_position(&row->built, index)));
}

static const pt_weight_tree *tree_of(const pt_changed_row *row) {
    return row->is_by_time ? &row->partition->adjacency.by_time.weights : &row->partition->adjacency.weights;
}

/* Leaves in `sums` the running weight through the spans, and then through the added edges. */
pontis_error *pt_changed_row_weight(pt_changed_row *row, double *out) {
    const size_t spans = row->built.span_count, count = spans + row->added.size / sizeof(pt_edge);
    pontis_error *err = pt_buffer_resize(&row->sums, count, sizeof(double));
    *out = 0;
    for (size_t i = 0; !err && i < count; i++) {
        *out += i < spans
                    ? pt_weight_tree_sum(tree_of(row), row->built.spans[i].begin, row->built.spans[i].end)
                    : ((const pt_edge *)row->added.data)[i - spans].weight;
        ((double *)row->sums.data)[i] = *out;
    }
    return err;
}

/* The total is above zero. */
static uint64_t draw_by_weight(const pt_changed_row *row, double total, pt_random *random) {
    const double *sums = row->sums.data, target = pt_random_unit(random) * total;
    const size_t piece = pt_running_sum_find(sums, row->sums.size / sizeof *sums, target);
    if (piece >= row->built.span_count) return row->built.size + (piece - row->built.span_count);
    const pt_span *span = &row->built.spans[piece];
    return span->before +
           pt_weight_tree_find(tree_of(row), span->begin, span->end, target - (piece ? sums[piece - 1] : 0)) -
           span->begin;
}

/* Draws the rest from a copy of all weights, without those that it has. */
static pontis_error *draw_from_copy(pt_changed_row *row, pt_random *random, size_t have, size_t *count,
                                    uint64_t *out) {
    const uint64_t sum_count = pt_weight_tree_sum_count(row->size);
    pontis_error *err = pt_buffer_resize(&row->weights, 2 * sum_count + row->size + 1, sizeof(float));
    if (err) return err;
    float *weights = (float *)((double *)row->weights.data + sum_count);
    for (uint64_t i = 0; i < row->size; i++)
        weights[i] = i < row->built.size ? pt_tree_weight(tree_of(row), pt_row_position(&row->built, i))
                                         : edge_at(row, i).weight;
    for (size_t i = 0; i < have; i++) weights[out[i]] = 0;
    const pt_weight_tree tree = pt_weight_tree_build(weights, row->weights.data, row->size);
    pt_row all = {.spans = &(pt_span){.end = row->size}, .span_count = 1, .size = row->size};
    for (uint64_t i = 0; i < row->size; i++) all.heaviest = PT_MAX(all.heaviest, weights[i]);
    size_t more = *count - have;
    err = pt_pick_weighted_distinct(random, &all, &tree, &row->scratch, &more, out + have);
    *count = have + more;
    return err;
}

/* A repeat is drawn again, until the picks hold most of the weight. */
static pontis_error *pick_by_weight(pt_changed_row *row, bool replace, pt_random *random, size_t *count,
                                    uint64_t *out) {
    double total = 0;
    pontis_error *err = pt_changed_row_weight(row, &total);
    if (!(total > 0)) *count = 0;
    const bool by_rejection = *count <= PT_FEW_PICKS && 2 * *count <= row->size;
    size_t have = 0;
    for (size_t tries = replace ? *count : by_rejection * (2 * *count + PT_SPARE_TRIES);
         !err && tries && have < *count; tries--) {
        out[have] = draw_by_weight(row, total, random);
        have += replace || !pt_among(out, have, out[have]);
    }
    return err || have == *count ? err : draw_from_copy(row, random, have, count, out);
}

static pontis_error *draw(pt_changed_row *row, pt_choice choice, bool replace, size_t count,
                          pt_random *random) {
    uint64_t *indexes = row->indexes.data;
    pontis_error *err = NULL;
    if (choice == PT_DRAW_BY_WEIGHT)
        err = pick_by_weight(row, replace, random, &count, indexes);
    else if (replace || count == row->size)
        for (size_t i = 0; i < count; i++) indexes[i] = replace ? pt_random_below(random, row->size) : i;
    else if (count <= PT_FEW_PICKS)
        pt_pick_few(random, row->size, count, indexes);
    else
        err = pt_pick_many(random, row->size, count, &row->scratch, indexes);
    if (!err) err = pt_buffer_resize(&row->chosen, count, sizeof(pt_edge));
    for (size_t i = 0; !err && i < count; i++) ((pt_edge *)row->chosen.data)[i] = edge_at(row, indexes[i]);
    return err;
}

bool pt_changed_row_try(pt_snapshot at, uint64_t node, pt_random *random, uint64_t *target) {
    const pt_location place = pt_changes_locate(at.changes, PT_NODES, node);
    const pt_out_edges *edges = &place.partition->built->adjacency;
    const pt_row_changes *changed = pt_changes_row(place.partition, place.index * at.changes->rows_per_node);
    pt_span span = {0};
    const uint64_t built = place.is_added ? 0 : pt_whole_row(edges, place.index, &span).size,
                   candidates = built + pt_stamped_count(&changed->added, at.changes->edge_bytes, at.stamp);
    for (int tries = 0; candidates && tries < PT_TRIES_PER_PICK; tries++) {
        const uint64_t pick = pt_random_below(random, candidates);
        const pt_added_edge *added =
            pick < built ? NULL : pt_added_edge_at(at.changes, changed, (uint32_t)(pick - built));
        *target = added ? added->head.key : pt_packed_at(edges->neighbors, span.begin + pick);
        if (added ? added->removed_at > at.stamp
                  : !pt_is_removed(place.partition, changed, span.begin + pick, at.stamp))
            return true;
    }
    return false;
}

/* Taking the first in some order */

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int pt_compare_edges(const void *left, const void *right, void *context) {
    const pt_edge *a = left, *b = right;
    const pt_choice choice = *(const pt_choice *)context;
    if (choice == PT_TAKE_HEAVIEST && a->weight != b->weight) return COMPARE(b->weight, a->weight);
    if (choice == PT_TAKE_LATEST && a->time != b->time) return COMPARE(b->time, a->time);
    if (a->split != b->split) return COMPARE(a->split, b->split);
    if (a->type != b->type) return COMPARE(a->type, b->type);
    if (a->target != b->target) return COMPARE(a->target, b->target);
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->handle, b->handle);
}

/* The places of the build's first edges. */
static pontis_error *take_built(pt_changed_row *row, pt_choice choice, size_t *count, uint64_t *out) {
    const pt_out_edges *edges = &row->partition->adjacency;
    if (!*count) return NULL;
    if (row->is_by_time)
        return pt_timeline_latest(
            &(pt_timeline){.adjacency = edges, .has_holes = row->holes.size > 0, .slots = row->built}, count,
            &row->scratch, out);
    if (choice == PT_TAKE_LATEST)
        pt_pick_best(&row->built, NULL, edges->times, *count, out);
    else if (choice == PT_TAKE_HEAVIEST && pt_has_weights(&edges->weights))
        pt_pick_best(&row->built, &edges->weights.weights, NULL, *count, out);
    else
        for (size_t i = 0; i < *count; i++) out[i] = pt_row_position(&row->built, i);
    return NULL;
}

static pontis_error *take(pt_changed_row *row, pt_choice choice, size_t count) {
    uint64_t *places = row->indexes.data;
    size_t built_count = PT_MIN(count, row->built.size);
    const size_t added_count = row->added.size / sizeof(pt_edge);
    const pt_edge *added = row->added.data;
    if (added_count) qsort_r(row->added.data, added_count, sizeof *added, pt_compare_edges, &choice);
    pontis_error *err = take_built(row, choice, &built_count, places);
    if (!err) err = pt_buffer_resize(&row->chosen, PT_MIN(count, built_count + added_count), sizeof(pt_edge));
    pt_edge *out = row->chosen.data;
    for (size_t b = 0, a = 0; !err && b + a < row->chosen.size / sizeof *out; out++) {
        if (b < built_count)
            *out = pt_built_edge(row->at.changes, row->partition, position_of(row, places[b]));
        if (b < built_count && (a == added_count || pt_compare_edges(out, &added[a], &choice) < 0))
            b++;
        else
            *out = added[a++];
    }
    return err;
}

pontis_error *pt_changed_row_choose(pt_changed_row *row, pt_choice choice, bool replace, uint64_t fanout,
                                    pt_random *random) {
    const size_t count = replace && choice < PT_TAKE_STORED && row->size ? fanout : PT_MIN(fanout, row->size);
    row->chosen.size = 0;
    pontis_error *err = pt_buffer_reserve(&row->indexes, count + 1, sizeof(uint64_t));
    if (err || !count) return err;
    return choice < PT_TAKE_STORED ? draw(row, choice, replace, count, random) : take(row, choice, count);
}

void pt_changed_row_free(pt_changed_row *row) {
    pt_buffer *buffers[] = {&row->added,   &row->spans,   &row->hidden, &row->holes,
                            &row->kept,    &row->recent,  &row->sums,   &row->weights,
                            &row->scratch, &row->indexes, &row->chosen};
    for (size_t i = 0; i < PT_COUNT(buffers); i++) pt_buffer_free(buffers[i]);
}
