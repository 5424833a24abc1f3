/* The evidence is a sample of each split's rows. A slot keeps the row with the highest key among those that
 * hash to it, so the sample does not depend on the threads. A second sample is hashed by source: a slot then
 * tends to hold one source's edges in every split, which shows a split by each source's own time. */
#include "tools/partition/tables/time_leak.h"

#include <math.h>

#include "tools/partition/tables/number_columns.h"

#define SLOTS 256
#define OUTLIER_RATIO 20  /* one row in so many may be out of order, as the trainer allows */
#define NO_COINCIDENCE 16 /* so many rows are not in order by chance */

enum { BY_ROW, BY_SOURCE, SAMPLES };

typedef struct {
    _Atomic uint64_t key; /* 0 while the slot is empty */
    uint64_t type;
    double *values; /* of each feature, and then its time; see value_at() */
} sampled_row;

struct pt_time_check {
    pt_table_set *set;
    pthread_mutex_t lock; /* for the slots, and the set's memory */
    sampled_row rows[PT_ENTITIES][SAMPLES][PT_SPLITS][SLOTS];
};

pontis_error *pt_time_check_new(pt_table_set *set, pt_time_check **out) {
    if (!(*out = pt_arena_alloc(&set->memory, 1, sizeof **out))) return pt_out_of_memory();
    (*out)->set = set;
    (*out)->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return NULL;
}

/* A text is ordered by the numbers in it, which suits any spelling that starts with the largest unit, such as
 * 2020-01-31 or 2020Q1. NaN is a missing value, and infinity a text that cannot be a time. */
static double value_at(const pt_table_row *row, size_t field) {
    pt_row_fetch(row, field);
    const pt_string_view cell =
        field == PT_NO_FIELD ? (pt_string_view){0} : pt_spell_cell(pt_row_cell(row, field), row->texts);
    if (!cell.length || pt_is_na(cell)) return NAN;
    int64_t whole = 0;
    float number = 0;
    if (pt_parse_i64(cell.text, cell.length, &whole)) return (double)whole;
    if (pt_parse_float(cell, &number)) return number;
    double value = 0, worth = 1;
    for (pt_scanner text = pt_scan(cell); text.at < text.end;) {
        uint64_t part = 0;
        if (!pt_scan_digits(&text, &part)) {
            text.at++;
            continue;
        }
        value += worth * (double)part;
        worth /= 1000;
    }
    return worth < 1 ? value : INFINITY;
}

pontis_error *pt_time_check_add(pt_time_check *check, const pt_table *table, const size_t *fields,
                                const pt_table_row *row, pt_string_view type, pt_split split) {
    const pt_entity entity = table->plan.entity;
    const bool edges = entity == PT_EDGES;
    if (!edges && !split) return NULL;
    const size_t count = check->set->feature_names[entity].count, time = table->fields.of_role[PT_ROLE_TIME],
                 id = pt_table_id_field(table, 0);
    const uint64_t source = XXH3_64bits(row->cells[id].text, row->cells[id].length),
                   own = XXH3_64bits_withSeed(&row->origin, sizeof row->origin, source),
                   keys[] = {own, source << 32 | own >> 32};
    pontis_error *err = NULL;
    for (size_t s = 0; !err && s < (edges ? SAMPLES : 1); s++) {
        sampled_row *slot = &check->rows[entity][s][split][(keys[s] >> 32) % SLOTS];
        if (keys[s] <= slot->key) continue;
        pthread_mutex_lock(&check->lock);
        if (!slot->values) slot->values = pt_arena_alloc(&check->set->memory, count + 1, sizeof(double));
        if (!slot->values) {
            err = pt_out_of_memory();
        } else if (keys[s] > slot->key) {
            slot->key = keys[s];
            slot->type = XXH3_64bits(type.text, type.length);
            for (size_t f = 0; f < count; f++) /* edges that have their time need no other */
                slot->values[f] = edges && time != PT_NO_FIELD ? NAN : value_at(row, fields[f]);
            slot->values[count] = value_at(row, time);
        }
        pthread_mutex_unlock(&check->lock);
    }
    return err;
}

/* The sampled values of one column in one split. */
typedef struct {
    size_t count;
    double first, median, last; /* without the outliers at either end */
} period;

static int by_value(const void *a, const void *b) {
    const double one = *(const double *)a, other = *(const double *)b;
    return (one > other) - (one < other);
}

static bool has_type(const sampled_row *rows, uint64_t type) {
    for (size_t i = 0; i < SLOTS; i++)
        if (rows[i].key && rows[i].type == type) return true;
    return false;
}

/* Of the rows whose types are among those of `peers`. */
static period period_of(const sampled_row *rows, size_t column, const sampled_row *peers) {
    double known[SLOTS];
    size_t n = 0;
    for (size_t i = 0; i < SLOTS; i++)
        if (rows[i].key && !isnan(rows[i].values[column]) && has_type(peers, rows[i].type))
            known[n++] = rows[i].values[column];
    if (!n) return (period){.first = NAN, .median = NAN, .last = NAN};
    qsort(known, n, sizeof *known, by_value);
    return (period){.count = n,
                    .first = known[n / OUTLIER_RATIO],
                    .median = known[n / 2],
                    .last = known[n - 1 - n / OUTLIER_RATIO]};
}

/* Any single number could be, and any text with digits, unless it is a constant or a flag. */
static bool could_be_time(const pt_time_check *check, const pt_column *column, size_t feature) {
    if ((column->kind != PT_BYTES && column->kind != PT_INT64 &&
         (column->kind != PT_DENSE || column->width > 1)) ||
        PT_NAME_IS(column->name, "id") || PT_NAME_IS(column->name, "index") ||
        pt_names_known_kind(column->name))
        return false;
    double first = NAN;
    size_t values = 0, words = 0;
    bool varies = false, is_flag = true;
    for (size_t i = 0; i < (size_t)PT_SPLITS * SLOTS; i++) {
        const sampled_row *row = &check->rows[column->entity][BY_ROW][i / SLOTS][i % SLOTS];
        const double value = row->key ? row->values[feature] : NAN;
        words += isinf(value) != 0;
        if (!isfinite(value)) continue;
        if (!values++) first = value;
        varies |= value != first;
        is_flag &= value == 0 || value == 1;
    }
    return varies && !is_flag && words <= values / OUTLIER_RATIO;
}

/* Whether the held-out rows follow the train ones: all of them, or each source's own. A feature must show it
 * by more than ties, and unless it holds dates, in enough rows. `column` is NULL for the time itself. */
static bool orders_split(const pt_time_check *check, pt_entity entity, size_t feature,
                         const pt_column *column) {
    const sampled_row(*rows)[SLOTS] = check->rows[entity][BY_ROW];
    const pt_split split = period_of(rows[PT_TEST], feature, rows[PT_TEST]).count ? PT_TEST : PT_VALID;
    const period train = period_of(rows[PT_TRAIN], feature, rows[split]),
                 held_out = period_of(rows[split], feature, rows[split]);
    const bool are_many = train.count >= NO_COINCIDENCE && held_out.count >= NO_COINCIDENCE / 2;
    if (train.last <= held_out.first && train.first < held_out.last)
        return !column || (train.median < held_out.first && (are_many || column->kind == PT_INT64));
    size_t earlier = 0, later = 0;
    rows = check->rows[entity][BY_SOURCE];
    for (size_t i = 0; i < SLOTS; i++) {
        const sampled_row *one = &rows[PT_TRAIN][i], *other = &rows[split][i];
        if (!one->key || !other->key || one->key >> 32 != other->key >> 32) continue;
        earlier += one->values[feature] < other->values[feature];
        later += one->values[feature] > other->values[feature];
    }
    return earlier >= NO_COINCIDENCE && later <= earlier / OUTLIER_RATIO;
}

typedef struct {
    bool is_split_by_time;
    const pt_column *suspect, *ordering; /* a feature that could be the time, and one that orders the split */
    pt_buffer denials;                   /* the options that say that no suspect is the time */
    pt_names suspects;
} time_evidence;

static pontis_error *examine(const pt_time_check *check, const pt_schema *schema, pt_entity entity,
                             time_evidence *found) {
    const pt_table_set *set = check->set;
    const pt_names *names = &set->feature_names[entity];
    const pt_split_rule *rule = &set->settings->build.splits[entity];
    found->is_split_by_time = rule->text ? rule->by_time : orders_split(check, entity, names->count, NULL);
    pontis_error *err = NULL;
    for (const pt_column *column = schema->columns; !err && column < schema->columns + schema->column_count;
         column++) {
        const pt_string_view name = pt_string_view_of(column->name);
        const size_t feature = pt_names_find(names, name);
        if (column->entity != entity || column->label_kind ||
            pt_names_find(&found->suspects, name) != PT_NO_NAME ||
            pt_column_options_find(&set->options.columns, entity, column->name) ||
            !could_be_time(check, column, feature))
            continue;
        if (!found->suspect) found->suspect = column;
        if (!rule->text && !found->is_split_by_time && !found->ordering &&
            orders_split(check, entity, feature, column))
            found->ordering = column;
        err = pt_names_insert(&found->suspects, name);
        if (!err)
            err = pt_buffer_printf(&found->denials, " --column %s:%s", column->name,
                                   pt_column_kind_names[column->kind]);
    }
    return err;
}

static pontis_error *check_column(const pt_schema *schema, const time_evidence *nodes,
                                  const time_evidence *edges) {
    const pt_column *column = edges->ordering;
    if (!column && (schema->timed_edges || edges->suspect)) column = nodes->ordering;
    if (column)
        return PT_ERROR(PT_EMISMATCH,
                        "the split follows the %s column %s. If that is the time, add --column %s:time, or "
                        "training would see the future. Only if it is not the time, add --column %s:%s",
                        pt_entity_names[column->entity], column->name, column->name, column->name,
                        pt_column_kind_names[column->kind]);
    if (!edges->suspect || !(nodes->is_split_by_time || edges->is_split_by_time)) return NULL;
    return PT_ERROR(
        PT_EMISMATCH,
        "the %ss are split by time, and a table of edges has no time. If one of its columns is the "
        "time, add --column %s:time, or training would see the future. Only if none is the time, add%s",
        pt_entity_names[nodes->is_split_by_time ? PT_NODES : PT_EDGES],
        edges->suspects.count > 1 ? "NAME" : edges->suspect->name, (const char *)edges->denials.data);
}

pontis_error *pt_time_check_finish(const pt_time_check *check, const pt_schema *schema) {
    time_evidence found[PT_ENTITIES] = {0};
    pontis_error *err = examine(check, schema, PT_NODES, &found[PT_NODES]);
    if (!err) err = examine(check, schema, PT_EDGES, &found[PT_EDGES]);
    if (!err) err = check_column(schema, &found[PT_NODES], &found[PT_EDGES]);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        pt_buffer_free(&found[entity].denials);
        pt_names_free(&found[entity].suspects);
    }
    return err;
}
