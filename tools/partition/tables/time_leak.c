/* The evidence is a sample of each split's rows. A slot keeps the row with the highest key among those that
 * hash to it, so the sample does not depend on the threads. A second sample is hashed by source: a slot then
 * tends to hold one source's edges in every split, which shows a split by each source's own time. */
#include "tools/partition/tables/time_leak.h"

#include <fnmatch.h>
#include <math.h>
#include <xxhash.h>

#include "tools/partition/schema/dates.h"

#define SLOTS 256
#define OUTLIER_RATIO 20              /* one row in so many may be out of order, as the trainer allows */
#define NO_COINCIDENCE 16             /* so many rows are not in order by chance */
#define MIN_TIMESTAMP 19000101        /* dates without their dashes, and counts since 1970, are above it */
#define SECONDS_BEFORE_1970 6.2136e10 /* added to dates, to tell them from numbers */

enum { BY_ROW, BY_SOURCE, SAMPLES };

typedef struct {
    _Atomic uint64_t key; /* 0 while the slot is empty */
    uint64_t type;
    double places[2]; /* its line and its first id */
    double *values;   /* of each feature, and then its time; NaN for what is no number or date */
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

static double value_at(const pt_table_row *row, size_t field) {
    if (field == PT_NO_FIELD || !row->cells[field].length) return NAN;
    const pt_string_view cell = row->cells[field];
    int64_t whole = 0;
    float number = 0;
    pt_date date;
    if (pt_parse_i64(cell.text, cell.length, &whole)) return (double)whole;
    if (pt_parse_date(cell, &date)) return (double)date.seconds + SECONDS_BEFORE_1970;
    return pt_parse_float(cell, &number) ? number : NAN;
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
            slot->places[0] = (double)row->origin;
            slot->places[1] = value_at(row, id);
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
    bool counts_rows;           /* they rise evenly with the lines or the ids, and no faster */
} period;

static int by_value(const void *a, const void *b, void *column) {
    const double one = (*(const sampled_row *const *)a)->values[*(size_t *)column],
                 other = (*(const sampled_row *const *)b)->values[*(size_t *)column];
    return (one > other) - (one < other);
}

static bool has_type(const sampled_row *rows, uint64_t type) {
    for (size_t i = 0; i < SLOTS; i++)
        if (rows[i].key && rows[i].type == type) return true;
    return false;
}

/* Of the rows whose types are among those of `peers`. */
static period period_of(const sampled_row *rows, size_t column, const sampled_row *peers) {
    const sampled_row *known[SLOTS];
    size_t n = 0;
    for (size_t i = 0; i < SLOTS; i++)
        if (rows[i].key && isfinite(rows[i].values[column]) && has_type(peers, rows[i].type))
            known[n++] = &rows[i];
    if (!n) return (period){.first = NAN, .median = NAN, .last = NAN};
    qsort_r((void *)known, n, sizeof(sampled_row *), by_value, &column);
    period out = {.count = n,
                  .first = known[n / OUTLIER_RATIO]->values[column],
                  .median = known[n / 2]->values[column],
                  .last = known[n - 1 - n / OUTLIER_RATIO]->values[column]};
    const double low = known[0]->values[column], range = known[n - 1]->values[column] - low;
    for (size_t p = 0; p < 2; p++) {
        const double start = known[0]->places[p], step = range / (known[n - 1]->places[p] - start);
        bool is_even = fabs(step) <= 1;
        for (size_t i = 0; i < n; i++)
            is_even &=
                fabs(known[i]->values[column] - low - step * (known[i]->places[p] - start)) <= range / 1e3;
        out.counts_rows |= is_even;
    }
    return out;
}

static bool holds_ids(const char *name) {
    return pt_names_ids(name) || pt_name_is(name, "id") || pt_name_is(name, "index");
}

static bool resembles_time(const pt_time_check *check, pt_entity entity, size_t column, const char *name) {
    static const char *const patterns[] = {"*time*", "*date*",    "*stamp*",  "*year*", "*month*", "*week*",
                                           "*day*",  "*created*", "*period*", "*step*", "*epoch*", "*_at",
                                           "*_ts",   "ts",        "t",        "when"};
    bool has_word = false;
    for (size_t i = 0; i < PT_COUNT(patterns); i++) has_word |= !fnmatch(patterns[i], name, FNM_CASEFOLD);
    for (pt_split split = 0; split < PT_SPLITS; split++) {
        const sampled_row *rows = check->rows[entity][BY_ROW][split];
        const period seen = period_of(rows, column, rows);
        const bool are_dates = fabs(seen.median - SECONDS_BEFORE_1970) <= UINT32_MAX,
                   are_counts = seen.first >= MIN_TIMESTAMP || (seen.first >= 1900 && seen.last <= 2100);
        if (seen.count && (has_word || are_dates || (are_counts && !holds_ids(name)))) return true;
    }
    return false;
}

/* Whether the held-out rows follow the train ones: all of them, or each source's own. A column that shows no
 * other sign of being a time must show this one clearly, and be no counter. */
static bool orders_split(const pt_time_check *check, pt_entity entity, size_t column, bool is_timelike) {
    const sampled_row(*rows)[SLOTS] = check->rows[entity][BY_ROW];
    const pt_split split = period_of(rows[PT_TEST], column, rows[PT_TEST]).count ? PT_TEST : PT_VALID;
    const period train = period_of(rows[PT_TRAIN], column, rows[split]),
                 held_out = period_of(rows[split], column, rows[split]);
    if (!is_timelike && (train.counts_rows || !(train.first < train.last))) return false;
    const bool is_clear = train.median < held_out.first && train.count >= NO_COINCIDENCE &&
                          held_out.count >= NO_COINCIDENCE / 2;
    if (train.last <= held_out.first && train.first < held_out.last) return is_timelike || is_clear;
    size_t earlier = 0, later = 0;
    rows = check->rows[entity][BY_SOURCE];
    for (size_t i = 0; i < SLOTS; i++) {
        const sampled_row *one = &rows[PT_TRAIN][i], *other = &rows[split][i];
        if (!one->key || !other->key || one->key >> 32 != other->key >> 32) continue;
        earlier += one->values[column] < other->values[column];
        later += one->values[column] > other->values[column];
    }
    return earlier >= NO_COINCIDENCE && later <= earlier / OUTLIER_RATIO;
}

typedef struct {
    bool is_split_by_time;
    const pt_column *timelike, *ordering; /* a feature that resembles a time, and one that orders the split */
} time_evidence;

/* An edge's column that has the name of `node_time` counts as resembling a time. */
static time_evidence examine(const pt_time_check *check, const pt_schema *schema, pt_entity entity,
                             const pt_column *node_time) {
    const pt_table_set *set = check->set;
    const pt_names *names = &set->feature_names[entity];
    const pt_split_rule *rule = &set->settings->build.splits[entity];
    time_evidence found = {.is_split_by_time =
                               rule->text ? rule->by_time : orders_split(check, entity, names->count, true)};
    for (const pt_column *column = schema->columns + schema->column_count; column != schema->columns;) {
        const char *name = (--column)->name;
        if (column->entity != entity || column->label_kind ||
            pt_column_options_find(&set->options, entity, name))
            continue;
        const size_t feature = pt_names_find(names, pt_string_view_of(name));
        const bool is_timelike = resembles_time(check, entity, feature, name);
        if (is_timelike || (node_time && !strcmp(name, node_time->name))) found.timelike = column;
        if (!rule->text && !found.is_split_by_time && (is_timelike || !(found.ordering || holds_ids(name))) &&
            orders_split(check, entity, feature, is_timelike))
            found.ordering = column;
    }
    return found;
}

static pontis_error *refuse(const pt_column *column, const char *evidence) {
    return PT_ERROR(PT_EMISMATCH,
                    "the %s column %s may be the time, and %s, so training would see the future: say that it "
                    "is with --column %s:time, or that it is not with --column %s:%s",
                    pt_entity_names[column->entity], column->name, evidence, column->name, column->name,
                    pt_column_kind_names[column->kind]);
}

pontis_error *pt_time_check_finish(const pt_time_check *check, const pt_schema *schema) {
    const time_evidence nodes = examine(check, schema, PT_NODES, NULL),
                        edges = examine(check, schema, PT_EDGES, nodes.ordering);
    if (edges.ordering) return refuse(edges.ordering, "the split follows it");
    if (nodes.ordering && (schema->timed_edges || edges.timelike))
        return refuse(nodes.ordering, "the split follows it");
    if (!edges.timelike || !(nodes.is_split_by_time || edges.is_split_by_time)) return NULL;
    return refuse(edges.timelike,
                  nodes.is_split_by_time ? "the nodes are split by time" : "other edges are split by time");
}
