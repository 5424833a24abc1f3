#include "graph_engine/filters/condition.h"

#include "graph_engine/format/column_key.h"

/* Each bracket may hold an OR of ANDs, each test may be two, and a request adds its own. */
#define MAX_DEPTH (2 * PT_MAX_CONDITION_NESTING + 6)
#define MAX_CLAUSES (8 * PT_MAX_CONDITION_TESTS)

static const uint64_t *text_ends(const pt_clause *clause) {
    return (const uint64_t *)(pt_clause_ranges(clause) + clause->range_count);
}

pt_string_view pt_clause_text(const pt_clause *clause, size_t number) {
    const uint64_t *ends = text_ends(clause), begin = number ? ends[number - 1] : 0;
    return (pt_string_view){(const char *)(ends + clause->text_count) + begin, ends[number] - begin};
}

/* Checking */

static bool is_sound_test(const pt_schema *schema, pt_entity entity, const pt_clause *clause) {
    const uint64_t room = clause->words - PT_CLAUSE_WORDS;
    if (clause->range_count > room / 2 || clause->text_count > room - 2 * clause->range_count) return false;
    const pt_key_range *ranges = pt_clause_ranges(clause);
    const uint64_t *ends = text_ends(clause),
                   bytes = (room - 2 * clause->range_count - clause->text_count) * sizeof *ends;
    bool is_sound = clause->if_missing <= 1 && clause->is_negated <= 1;
    for (size_t i = 0; i < clause->range_count; i++)
        is_sound &= ranges[i].least <= ranges[i].most && (!i || ranges[i - 1].most < ranges[i].least);
    for (size_t i = 0; i < clause->text_count; i++)
        is_sound &= ends[i] <= bytes && (!i || ends[i - 1] <= ends[i]);
    if (clause->kind == PT_ON_TIME) return is_sound && entity == PT_EDGES && schema->timed_edges;
    return is_sound && (clause->kind != PT_ON_COLUMN || (clause->column < schema->column_count &&
                                                         schema->columns[clause->column].entity == entity));
}

static bool is_sound(const pt_schema *schema, pt_entity entity, pt_words room, size_t depth,
                     size_t *clauses) {
    const pt_clause *clause = (const pt_clause *)room.items;
    if (room.count < PT_CLAUSE_WORDS || clause->words < PT_CLAUSE_WORDS || clause->words > room.count ||
        clause->kind >= PT_CLAUSE_KINDS || depth > MAX_DEPTH || ++*clauses > MAX_CLAUSES)
        return false;
    if (clause->kind >= PT_ON_COLUMN) return is_sound_test(schema, entity, clause);
    for (size_t at = PT_CLAUSE_WORDS; at < clause->words; at += ((const pt_clause *)(room.items + at))->words)
        if (!is_sound(schema, entity, (pt_words){room.items + at, clause->words - at}, depth + 1, clauses))
            return false;
    return true;
}

pontis_error *pt_condition_check(const pt_schema *schema, pt_words condition) {
    if (condition.count && condition.count <= PT_MAX_CONDITION_WORDS && condition.items[0] < PT_ENTITIES &&
        is_sound(schema, pt_condition_entity(condition), (pt_words){condition.items + 1, condition.count - 1},
                 0, &(size_t){0}) &&
        pt_condition_root(condition)->words == condition.count - 1)
        return NULL;
    return PT_ERROR(PT_EINVAL, "the condition is absent, malformed or too large");
}

static bool reads_weight(const pt_clause *clause) {
    bool reads = clause->kind == PT_ON_WEIGHT;
    for (const pt_clause *part = clause + 1; clause->kind < PT_ON_COLUMN && part < pt_clause_after(clause);
         part = pt_clause_after(part))
        reads |= reads_weight(part);
    return reads;
}

bool pt_condition_reads_edge_weights(pt_words condition) {
    return condition.count && pt_condition_entity(condition) == PT_EDGES &&
           reads_weight(pt_condition_root(condition));
}

/* One node or edge */

bool pt_ranges_hold(const pt_key_range *ranges, size_t count, uint64_t key) {
    if (!count) return false;
    for (; count > 1; count -= count / 2) ranges += ranges[count / 2].least <= key ? count / 2 : 0;
    return key - ranges->least <= ranges->most - ranges->least;
}

static bool key_passes(const pt_clause *clause, uint64_t key) {
    return pt_ranges_hold(pt_clause_ranges(clause), clause->range_count, key) != clause->is_negated;
}

static uint64_t text_key(const pt_clause *clause, pt_string_view text) {
    size_t low = 0;
    for (size_t high = clause->text_count; low < high;) {
        const size_t middle = (low + high) / 2;
        const pt_string_view other = pt_clause_text(clause, middle);
        const int order = text.length ? memcmp(text.text, other.text, PT_MIN(text.length, other.length)) : 0;
        if (!order && text.length == other.length) return 2 * middle + 1;
        if (order ? order > 0 : text.length > other.length)
            low = middle + 1;
        else
            high = middle;
    }
    return 2 * low;
}

static bool cell_passes(const pt_clause *clause, const pt_column *column, const char *values,
                        uint64_t count) {
    if (!values) return clause->if_missing;
    if (column->kind == PT_BYTES)
        return key_passes(clause, text_key(clause, (pt_string_view){values, count}));
    bool is_held = false;
    for (uint64_t i = 0; clause->range_count && !is_held && i < count; i++)
        is_held = pt_ranges_hold(pt_clause_ranges(clause), clause->range_count,
                                 pt_value_key(column, values + i * pt_column_value_size(column)));
    return is_held != clause->is_negated;
}

static bool column_passes(const pt_subject *subject, const pt_clause *clause) {
    const uint32_t column =
        pt_schema_column_of_type(subject->schema, (uint32_t)clause->column, subject->type);
    if (column == PT_ABSENT_COLUMN) return clause->if_missing;
    uint64_t count = 0;
    const char *values = subject->cell(subject->context, column, &count);
    return cell_passes(clause, &subject->schema->columns[column], values, count);
}

bool pt_subject_meets(const pt_subject *subject, const pt_clause *clause) {
    switch (clause->kind) {
    case PT_ON_COLUMN:
        return column_passes(subject, clause);
    case PT_ON_WEIGHT:
        return key_passes(clause, pt_float_key(subject->weight));
    case PT_ON_TIME:
        return subject->time == PT_NO_TIME ? clause->if_missing
                                           : key_passes(clause, pt_time_order(subject->time));
    case PT_ON_TYPE:
        return key_passes(clause, subject->type);
    case PT_ON_SPLIT:
        return subject->split == PT_NO_SPLIT ? clause->if_missing : key_passes(clause, subject->split);
    default:
        for (const pt_clause *part = clause + 1; part < pt_clause_after(clause); part = pt_clause_after(part))
            if (pt_subject_meets(subject, part) == (clause->kind == PT_ANY_OF))
                return clause->kind == PT_ANY_OF;
        return clause->kind == PT_ALL_OF;
    }
}

typedef struct {
    pt_snapshot at;
    uint64_t handle;
} stored_subject;

static const void *stored_cell(const void *context, size_t column, uint64_t *count) {
    const stored_subject *subject = context;
    return pt_snapshot_cell(subject->at, column, subject->handle, count);
}

bool pt_node_meets(pt_snapshot at, uint64_t handle, pt_words condition) {
    const pt_node node = pt_snapshot_node(at, handle);
    const pt_subject subject = {
        &at.changes->manifest->schema, node.type, node.split, node.weight, PT_NO_TIME, stored_cell,
        &(stored_subject){at, handle}};
    return pt_subject_meets(&subject, pt_condition_root(condition));
}

bool pt_edge_meets(pt_snapshot at, const pt_edge *edge, pt_words condition) {
    const pt_subject subject = {
        &at.changes->manifest->schema,      edge->type, edge->split, edge->weight, edge->time, stored_cell,
        &(stored_subject){at, edge->handle}};
    return pt_subject_meets(&subject, pt_condition_root(condition));
}

/* A stretch */

PT_INLINE void test_keys(const pt_clause *clause, const uint64_t *keys, size_t count, bool *restrict out) {
    if (clause->range_count != 1) {
        for (size_t i = 0; i < count; i++) out[i] = key_passes(clause, keys[i]);
        return;
    }
    const pt_key_range range = *pt_clause_ranges(clause);
    const bool is_negated = clause->is_negated;
    for (size_t i = 0; i < count; i++)
        out[i] = (keys[i] - range.least <= range.most - range.least) != is_negated;
}

PT_VECTORIZED static void test_column(const pt_stretch *stretch, const pt_clause *clause, uint32_t number,
                                      bool *out) {
    const pt_column *column = &stretch->schema->columns[number];
    const pt_column_data *data = &stretch->partition->columns[number];
    const size_t count = stretch->count, first = stretch->first - data->first_rank;
    if (column->width != 1 || column->float_type) {
        for (size_t i = 0; i < count; i++) {
            uint64_t length = 0;
            const char *values =
                pt_partition_cell(stretch->partition, stretch->schema, number, stretch->first + i, &length);
            out[i] = cell_passes(clause, column, values, length);
        }
        return;
    }
    uint64_t keys[PT_MAX_STRETCH];
    const void *values = data->values.data + first * pt_column_value_size(column);
    if (column->kind == PT_DENSE)
        for (size_t i = 0; i < count; i++) keys[i] = pt_float_key(((const float *)values)[i]);
    else if (column->kind == PT_INT64)
        for (size_t i = 0; i < count; i++) keys[i] = pt_time_order(((const int64_t *)values)[i]);
    else
        for (size_t i = 0; i < count; i++)
            keys[i] = pt_class_key(column->type, ((const uint32_t *)values)[i]);
    test_keys(clause, keys, count, out);
    for (size_t i = 0; data->missing && i < count; i++)
        out[i] = pt_column_is_missing(data, first + i) ? clause->if_missing : out[i];
}

PT_VECTORIZED static void test_weights(const pt_stretch *stretch, const pt_clause *clause,
                                       const pt_weight_tree *weights, bool *out) {
    uint64_t keys[PT_MAX_STRETCH];
    for (size_t i = 0; i < stretch->count; i++)
        keys[i] = pt_float_key(pt_tree_weight(weights, stretch->first + i));
    test_keys(clause, keys, stretch->count, out);
}

static void test_times(const pt_stretch *stretch, const pt_clause *clause, bool *out) {
    const pt_packed ranked = stretch->partition->ranked_edges;
    for (size_t i = 0; i < stretch->count; i++) {
        const int64_t time =
            stretch->partition->adjacency
                .times[ranked.data ? pt_packed_at(ranked, stretch->first + i) : stretch->first + i];
        out[i] = time == PT_NO_TIME ? clause->if_missing : key_passes(clause, pt_time_order(time));
    }
}

static void test_stretch(const pt_stretch *stretch, pt_entity entity, const pt_clause *clause, bool *out) {
    const pt_weight_tree *weights =
        entity == PT_NODES ? &stretch->partition->node_weights : &stretch->partition->ranked_weights;
    const uint32_t column =
        clause->kind == PT_ON_COLUMN
            ? pt_schema_column_of_type(stretch->schema, (uint32_t)clause->column, stretch->group->type)
            : PT_ABSENT_COLUMN;
    if (column != PT_ABSENT_COLUMN) {
        test_column(stretch, clause, column, out);
    } else if (clause->kind == PT_ON_WEIGHT && pt_has_weights(weights)) {
        test_weights(stretch, clause, weights, out);
    } else if (clause->kind == PT_ON_TIME) {
        test_times(stretch, clause, out);
    } else if (clause->kind >= PT_ON_COLUMN) {
        const pt_group *group = stretch->group;
        const bool is_missing =
            clause->kind == PT_ON_COLUMN || (clause->kind == PT_ON_SPLIT && group->split == PT_NO_SPLIT);
        const uint64_t key = clause->kind == PT_ON_WEIGHT ? pt_float_key(1)
                             : clause->kind == PT_ON_TYPE ? group->type
                                                          : group->split;
        memset(out, is_missing ? (bool)clause->if_missing : key_passes(clause, key), stretch->count);
    } else {
        const bool is_any = clause->kind == PT_ANY_OF;
        bool passes[PT_MAX_STRETCH];
        memset(out, !is_any, stretch->count);
        /* It stops once all are decided. */
        for (const pt_clause *part = clause + 1;
             part < pt_clause_after(clause) && memchr(out, !is_any, stretch->count);
             part = pt_clause_after(part)) {
            test_stretch(stretch, entity, part, passes);
            for (size_t i = 0, count = stretch->count; i < count; i++)
                out[i] = is_any ? out[i] | passes[i] : out[i] & passes[i];
        }
    }
}

void pt_stretch_test(const pt_stretch *stretch, pt_words condition, bool *out) {
    test_stretch(stretch, pt_condition_entity(condition), pt_condition_root(condition), out);
}
