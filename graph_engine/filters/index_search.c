#include "graph_engine/filters/index_search.h"

#include "graph_engine/format/column_key.h"

#define ROWS_TO_A_LOOKUP 64 /* so many are scanned in the time that one is found and tested */
#define ANY UINT64_MAX      /* rows, where no index narrows them */

/* Entries of one column's index. */
typedef struct {
    const pt_column_data *data;
    uint64_t begin, end;
} slice;

typedef struct {
    const pt_stretch *stretch;
    pt_buffer slices;
    bool is_exact;
    pontis_error *err;
} search;

static size_t slice_count(const search *self) {
    return self->slices.size / sizeof(slice);
}

static uint64_t add_slice(search *self, slice entries) {
    if (!self->err) self->err = pt_buffer_append(&self->slices, &entries, sizeof entries);
    return entries.end - entries.begin;
}

/* Whether the entry is missing, or has a key below `bound`. */
static bool is_below(const pt_column *column, const pt_column_data *data, uint64_t entry, pt_u128 bound) {
    const uint64_t row = pt_index_at(data->index, entry);
    return pt_column_is_missing(data, row) || pt_index_key_at(column, data, row) < bound;
}

static uint64_t first_from(const pt_column *column, const pt_column_data *data, uint64_t begin, uint64_t end,
                           pt_u128 bound) {
    while (begin < end) {
        const uint64_t middle = begin + (end - begin) / 2;
        if (is_below(column, data, middle, bound))
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}

/* Each step is two cache misses, so the end is looked for near the beginning. */
static slice find_range(const pt_column *column, const pt_column_data *data, pt_key_range range) {
    const pt_u128 bound = (pt_u128)range.most + 1;
    const uint64_t begin = first_from(column, data, 0, data->rows, range.least);
    uint64_t low = begin, step = ROWS_TO_A_LOOKUP;
    for (; low + step < data->rows && is_below(column, data, low + step, bound); step *= 2) low += step;
    return (slice){data, begin, first_from(column, data, low, PT_MIN(low + step, data->rows), bound)};
}

static uint64_t search_column(search *self, const pt_clause *clause, uint32_t number) {
    const pt_column *column = &self->stretch->schema->columns[number];
    const pt_column_data *data = &self->stretch->partition->columns[number];
    const pt_key_range *ranges = pt_clause_ranges(clause);
    const bool by_hash = column->kind == PT_BYTES;
    if (!data->index.data || clause->is_negated ||
        clause->range_count > self->stretch->count / ROWS_TO_A_LOOKUP + 1)
        return ANY;
    uint64_t rows = clause->if_missing
                        ? add_slice(self, (slice){data, 0, first_from(column, data, 0, data->rows, 0)})
                        : 0;
    for (size_t i = 0; i < clause->range_count; i++) {
        pt_key_range range = ranges[i];
        if (by_hash &&
            (range.least != range.most || !(range.least % 2) || range.least / 2 >= clause->text_count))
            return ANY;
        if (by_hash) {
            const pt_string_view text = pt_clause_text(clause, range.least / 2);
            range.least = range.most = pt_index_key(column, text.text, text.length);
        }
        rows += add_slice(self, find_range(column, data, range));
    }
    self->is_exact &= !by_hash;
    return rows;
}

static uint64_t search_clause(search *self, const pt_clause *clause);

static uint64_t search_any(search *self, const pt_clause *clause) {
    uint64_t rows = 0;
    for (const pt_clause *part = clause + 1; rows != ANY && part < pt_clause_after(clause);
         part = pt_clause_after(part))
        if (__builtin_add_overflow(rows, search_clause(self, part), &rows)) rows = ANY;
    return rows;
}

/* It keeps the slices of the part with the fewest rows. Bounds on one column, as of BETWEEN, narrow each
 * other. */
static uint64_t search_all(search *self, const pt_clause *clause) {
    const size_t first = slice_count(self);
    slice bounds[PT_MAX_CONDITION_NESTING];
    size_t bound_count = 0;
    uint64_t fewest = ANY;
    self->is_exact = false;
    for (const pt_clause *part = clause + 1; fewest && part < pt_clause_after(clause);
         part = pt_clause_after(part)) {
        const size_t own = slice_count(self);
        uint64_t rows = search_clause(self, part);
        slice *slices = self->slices.data;
        const size_t count = slice_count(self) - own;
        if (rows != ANY && count == 1) {
            slice *entries = &slices[own];
            for (const slice *other = bounds; other < bounds + bound_count; other++) {
                if (other->data != entries->data) continue;
                entries->begin = PT_MAX(entries->begin, other->begin);
                entries->end = PT_MAX(entries->begin, PT_MIN(entries->end, other->end));
            }
            if (bound_count < PT_COUNT(bounds)) bounds[bound_count++] = *entries;
            rows = entries->end - entries->begin;
        }
        if (rows < fewest && count) memmove(slices + first, slices + own, count * sizeof *slices);
        self->slices.size = (rows < fewest ? first + count : own) * sizeof *slices;
        fewest = PT_MIN(fewest, rows);
    }
    return fewest;
}

/* Adds slices that hold all of its matches, and gives their rows. */
static uint64_t search_clause(search *self, const pt_clause *clause) {
    const pt_group *group = self->stretch->group;
    if (clause->kind == PT_ALL_OF) return search_all(self, clause);
    if (clause->kind == PT_ANY_OF) return search_any(self, clause);
    if (clause->kind == PT_ON_TYPE || clause->kind == PT_ON_SPLIT)
        return pt_subject_meets(&(pt_subject){.type = group->type, .split = group->split}, clause) ? ANY : 0;
    if (clause->kind != PT_ON_COLUMN) return ANY;
    const uint32_t column =
        pt_schema_column_of_type(self->stretch->schema, (uint32_t)clause->column, group->type);
    return column != PT_ABSENT_COLUMN ? search_column(self, clause, column) : clause->if_missing ? ANY : 0;
}

/* An index has all splits of a type. */
static pontis_error *list_ranks(const search *self, uint64_t rows, pt_buffer *out) {
    pontis_error *err = pt_buffer_reserve(out, rows, sizeof(uint64_t));
    if (err) return err;
    uint64_t *ranks = out->data;
    size_t count = 0, kept = 0;
    bool rises = true;
    for (size_t s = 0; s < slice_count(self); s++) {
        const slice entries = ((const slice *)self->slices.data)[s];
        for (uint64_t entry = entries.begin; entry < entries.end; entry++) {
            const uint64_t rank = entries.data->first_rank + pt_index_at(entries.data->index, entry);
            if (rank - self->stretch->first >= self->stretch->count) continue;
            rises &= !count || ranks[count - 1] <= rank;
            ranks[count++] = rank;
        }
    }
    if (!rises) qsort(ranks, count, sizeof *ranks, pt_compare_handles);
    for (size_t i = 0; i < count; i++)
        if (!kept || ranks[kept - 1] != ranks[i]) ranks[kept++] = ranks[i];
    out->size = kept * sizeof *ranks;
    return NULL;
}

pontis_error *pt_index_search(const pt_stretch *whole_group, pt_words condition, pt_buffer *ranks,
                              pt_search_outcome *out) {
    search self = {.stretch = whole_group, .is_exact = true};
    const uint64_t rows = search_clause(&self, pt_condition_root(condition));
    *out = rows > whole_group->count / ROWS_TO_A_LOOKUP + ROWS_TO_A_LOOKUP ? PT_MUST_SCAN
           : self.is_exact                                                 ? PT_DO_MATCH
                                                                           : PT_MAY_MATCH;
    ranks->size = 0;
    if (!self.err && *out) self.err = list_ranks(&self, rows, ranks);
    pt_buffer_free(&self.slices);
    return self.err;
}
