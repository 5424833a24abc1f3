#include "sampler/row.h"

/* A selection under way. Each step below narrows a range of positions and hands the pieces to the next. */
typedef struct {
    const pt_out_edges *adjacency;
    const pt_row_filter *filter;
    const pt_edge_key *excluded; /* those of this node, ordered by target */
    size_t excluded_count;
    pt_buffer *spans;
    pt_buffer *hidden; /* if set, `spans` gets whole runs, and this their excluded edges */
    uint64_t size;
} selection;

PT_INLINE pontis_error *add_span(selection *chosen, uint64_t begin, uint64_t end) {
    if (begin >= end) return NULL;
    const pt_span span = {.begin = begin, .end = end, .before = chosen->size};
    chosen->size += end - begin;
    return pt_buffer_append(chosen->spans, &span, sizeof span);
}

static pontis_error *keep_masked(selection *chosen, uint64_t begin, uint64_t end) {
    const pt_edge_mask *mask = &chosen->filter->masks[chosen->adjacency->partition];
    pontis_error *err = NULL;
    while (!err && begin < end) {
        const uint64_t first = pt_mask_find(mask, begin, end, true);
        begin = pt_mask_find(mask, first, end, false);
        err = add_span(chosen, first, begin);
    }
    return err;
}

PT_INLINE pontis_error *keep(selection *chosen, uint64_t begin, uint64_t end) {
    return chosen->filter->masks ? keep_masked(chosen, begin, end) : add_span(chosen, begin, end);
}

/* In a range whose times rise. */
static uint64_t first_from(const int64_t *times, uint64_t begin, uint64_t end, int64_t time) {
    while (begin < end) {
        const uint64_t middle = begin + (end - begin) / 2;
        if (times[middle] < time)
            begin = middle + 1;
        else
            end = middle;
    }
    return end;
}

void pt_row_keep_since(pt_row *row, const int64_t *times, int64_t start, pt_span *room) {
    pt_row kept = {.spans = room, .heaviest = row->heaviest};
    for (const pt_span *span = row->spans; span < row->spans + row->span_count; span++) {
        const uint64_t timed = times[span->begin] > INT64_MIN
                                   ? span->begin
                                   : first_from(times, span->begin, span->end, INT64_MIN + 1);
        const uint64_t bounds[][2] = {{span->begin, timed},
                                      {first_from(times, timed, span->end, start), span->end}};
        for (size_t i = 0; i < PT_COUNT(bounds); i++) {
            if (bounds[i][0] < bounds[i][1])
                room[kept.span_count++] = (pt_span){bounds[i][0], bounds[i][1], kept.size};
            kept.size += bounds[i][1] - bounds[i][0];
        }
    }
    *row = kept;
}

/* Where the cut-off ends a range of edges to one target, which rise by time. */
static uint64_t end_of_earlier(const selection *chosen, uint64_t begin, uint64_t end) {
    const int64_t *times = chosen->adjacency->times, *cutoff = chosen->filter->cutoff;
    return cutoff && times ? first_from(times, begin, end, *cutoff) : end;
}

static pontis_error *keep_in_time_to_target(selection *chosen, uint64_t begin, uint64_t end) {
    end = end_of_earlier(chosen, begin, end);
    pt_span spans[2];
    pt_row row = {.spans = &(pt_span){.begin = begin, .end = end}, .span_count = begin < end};
    if (chosen->filter->has_start)
        pt_row_keep_since(&row, chosen->adjacency->times, chosen->filter->start, spans);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < row.span_count; i++)
        err = keep(chosen, row.spans[i].begin, row.spans[i].end);
    return err;
}

static pontis_error *keep_in_time(selection *chosen, uint64_t begin, uint64_t end) {
    const int64_t *times = chosen->adjacency->times;
    const pt_row_filter *filter = chosen->filter;
    if (!(filter->cutoff || filter->has_start) || !times) return keep(chosen, begin, end);
    if (filter->target) return keep_in_time_to_target(chosen, begin, end);
    pontis_error *err = NULL;
    while (!err && begin < end) {
        uint64_t unseen = begin;
        while (unseen < end && pt_filter_sees_time(filter, times[unseen])) unseen++;
        err = keep(chosen, begin, unseen);
        begin = unseen + 1;
    }
    return err;
}

/* Narrows a range of one type to its edges to `target`. */
static void narrow(pt_packed neighbors, uint64_t target, uint64_t *begin, uint64_t *end) {
    *begin = pt_packed_lower_bound(neighbors, *begin, *end, target);
    if (*begin == *end || pt_packed_at(neighbors, *begin) != target)
        *end = *begin;
    else
        *end = pt_packed_lower_bound(neighbors, *begin, *end, target + 1);
}

static pontis_error *hide(selection *chosen, uint64_t begin, uint64_t end) {
    const pt_span span = {.begin = begin, .end = end_of_earlier(chosen, begin, end)};
    return span.end > begin ? pt_buffer_append(chosen->hidden, &span, sizeof span) : NULL;
}

static pontis_error *keep_of_type(selection *chosen, uint32_t type, uint64_t begin, uint64_t end) {
    const pt_packed neighbors = chosen->adjacency->neighbors;
    if (chosen->filter->target) narrow(neighbors, *chosen->filter->target, &begin, &end);
    pontis_error *err = chosen->hidden ? keep(chosen, begin, end) : NULL;
    for (size_t i = 0; !err && i < chosen->excluded_count; i++) {
        const pt_edge_key *edge = &chosen->excluded[i];
        if (edge->type != type && edge->type != PT_ANY_TYPE) continue;
        uint64_t gap_begin = begin, gap_end = end;
        narrow(neighbors, edge->target, &gap_begin, &gap_end);
        err = chosen->hidden ? hide(chosen, gap_begin, gap_end) : keep_in_time(chosen, begin, gap_begin);
        begin = gap_end;
    }
    return err || chosen->hidden ? err : keep_in_time(chosen, begin, end);
}

static uint64_t first_of_type(const uint16_t *types, uint64_t begin, uint64_t end, uint32_t type) {
    if (!types) return type ? end : begin;
    if (begin == end || types[end - 1] < type) return end; /* most rows have one type */
    if (types[begin] >= type) return begin;
    while (begin < end) {
        const uint64_t middle = begin + (end - begin) / 2;
        if (types[middle] < type)
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}

PT_INLINE pontis_error *keep_row(selection *chosen, uint64_t begin, uint64_t end) {
    const pt_row_filter *filter = chosen->filter;
    const uint16_t *types = chosen->adjacency->types;
    if (!filter->type_count && !filter->target && !chosen->excluded_count && !chosen->hidden)
        return keep_in_time(chosen, begin, end);
    pontis_error *err = NULL;
    for (size_t t = 0; !err && begin < end && (!filter->type_count || t < filter->type_count); t++) {
        uint32_t type = types ? types[begin] : 0;
        if (filter->type_count) {
            type = filter->types[t];
            begin = first_of_type(types, begin, end, type);
        }
        const uint64_t type_end = first_of_type(types, begin, end, type + 1);
        err = keep_of_type(chosen, type, begin, type_end);
        begin = type_end;
    }
    return err;
}

static size_t first_from_source(const pt_edge_key *edges, size_t count, uint64_t source) {
    if (!count) return 0;
    size_t first = 0;
    for (; count > 1; count -= count / 2)
        first += edges[first + count / 2 - 1].source < source ? count / 2 : 0;
    return first + (edges[first].source < source);
}

PT_INLINE pontis_error *keep_rows(selection *chosen, uint64_t node, float *heaviest) {
    const pt_out_edges *adjacency = chosen->adjacency;
    const pt_row_filter *filter = chosen->filter;
    const uint64_t source = adjacency->first_node + node;
    for (size_t i = first_from_source(filter->excluded, filter->excluded_count, source);
         i < filter->excluded_count && filter->excluded[i].source == source; i++)
        if (!chosen->excluded_count++) chosen->excluded = &filter->excluded[i];

    *heaviest = 0;
    pontis_error *err = NULL;
    for (unsigned sets = filter->row_sets; !err && sets; sets &= sets - 1) {
        const uint64_t row = (uint64_t)__builtin_ctz(sets) * adjacency->nodes + node;
        err =
            keep_row(chosen, pt_index_at(adjacency->offsets, row), pt_index_at(adjacency->offsets, row + 1));
        if (adjacency->heaviest) *heaviest = PT_MAX(*heaviest, adjacency->heaviest[row]);
    }
    return err;
}

pontis_error *pt_row_select(const pt_out_edges *adjacency, uint64_t node, const pt_row_filter *filter,
                            pt_buffer *memory, pt_row *out) {
    selection chosen = {.adjacency = adjacency, .filter = filter, .spans = memory};
    memory->size = 0;
    pontis_error *err = keep_rows(&chosen, node, &out->heaviest);
    out->spans = memory->data;
    out->span_count = memory->size / sizeof(pt_span);
    out->size = chosen.size;
    return err;
}

pontis_error *pt_row_list_runs(const pt_out_edges *adjacency, uint64_t node, const pt_row_filter *filter,
                               pt_buffer *runs, pt_buffer *hidden, float *heaviest) {
    selection chosen = {.adjacency = adjacency, .filter = filter, .spans = runs, .hidden = hidden};
    return keep_rows(&chosen, node, heaviest);
}
