/* An int64 column may hold quantities, codes or dates, and only its name and values say which. A mistake
 * costs least where the column is left out and named. So one that may tell the time, the split or the order
 * of the table's rows is never a default. */
#include "graph_engine/format/column_use.h"

#include <ctype.h>
#include <math.h>

#define LEAST_USES 5     /* of a category, on average */
#define OUTLIER_RATIO 20 /* one value in so many may break a rule */
#define NO_COINCIDENCE 8 /* so many values do not share a pattern by chance */
#define EDGE_COLUMNS_NAMED 8

/* Sorted by value. */
typedef struct {
    const pt_sampled_value *at;
    size_t count;
} value_list;

static int by_value(const void *left, const void *right) {
    const int64_t a = ((const pt_sampled_value *)left)->value, b = ((const pt_sampled_value *)right)->value;
    return (a > b) - (a < b);
}

static value_list sorted(pt_buffer *values) {
    const size_t count = values->size / sizeof(pt_sampled_value);
    if (count) qsort(values->data, count, sizeof(pt_sampled_value), by_value);
    return (value_list){values->data, count};
}

static bool is_first(value_list values, size_t i) {
    return !i || values.at[i].value != values.at[i - 1].value;
}

static size_t count_distinct(value_list values) {
    size_t distinct = 0;
    for (size_t i = 0; i < values.count; i++) distinct += is_first(values, i);
    return distinct;
}

static bool repeats(value_list values) {
    return count_distinct(values) * LEAST_USES <= values.count;
}

/* Of a quantity only zero and the small values recur. `middle` is the median of the distinct values. */
static bool large_values_repeat(value_list values, int64_t middle) {
    size_t distinct = 0, uses = 0, run = 0, longest = 0;
    for (size_t i = 0; i < values.count; i++) {
        if (values.at[i].value < middle) continue;
        run = is_first(values, i) ? 1 : run + 1;
        distinct += run == 1;
        longest = PT_MAX(longest, run);
        uses++;
    }
    return distinct < NO_COINCIDENCE / 2 || uses - longest >= 2 * (distinct - 1);
}

/* Whether nearly all values of a held-out split lie to one side of the train ones. */
static bool follows_split(value_list values, pt_split held_out) {
    double train = 0, others = 0, pairs_in_order = 0, tied_train = 0, tied_others = 0;
    for (size_t i = 0; i < values.count; i++) {
        if (is_first(values, i)) tied_train = tied_others = 0;
        if (values.at[i].split == PT_TRAIN) {
            pairs_in_order += tied_others / 2;
            train++, tied_train++;
        } else if (values.at[i].split == held_out) {
            pairs_in_order += train - tied_train / 2;
            others++, tied_others++;
        }
    }
    return fmin(train, others) >= NO_COINCIDENCE &&
           fabs(pairs_in_order / (train * others) - 0.5) > 0.5 - 0.5 / OUTLIER_RATIO;
}

/* The distinct values in order, without 0 and -1, which often stand for none. */
typedef struct {
    int64_t *at;
    size_t count;
} value_set;

static int64_t percentile(value_set set, size_t percent) {
    return set.at[((set.count - 1) * percent + 50) / 100];
}

static double spread(value_set set, size_t from, size_t to) {
    return (double)((uint64_t)percentile(set, to) - (uint64_t)percentile(set, from));
}

static bool nearly_all(value_set set, bool (*holds)(int64_t)) {
    size_t exceptions = 0;
    for (size_t i = 0; i < set.count; i++) exceptions += !holds(set.at[i]);
    return exceptions <= set.count / OUTLIER_RATIO;
}

/* 20240131, perhaps followed by the time of day. */
static bool spells_date(int64_t value) {
    while (value > 99999999) value /= 100;
    const int64_t year = value / 10000, month = value / 100 % 100, day = value % 100;
    return ((year >= 1900 && year <= 2100) || year == 9999) && month >= 1 && month <= 12 && day >= 1 &&
           day <= 31;
}

static bool is_midnight(int64_t value) {
    return value % 86400 == 0;
}

/* A count of s, ms, us or ns since 1970 is known by its range: from 1985 to 2060, and over an hour or more.
 */
static bool holds_dates(value_set set) {
    const double first = (double)percentile(set, 10), last = (double)percentile(set, 90);
    for (int64_t second = 1; second <= 1000000000; second *= 1000)
        if (first >= 4.7e8 * (double)second && last <= 2.84e9 * (double)second &&
            spread(set, 0, 100) >= 3600 * (double)second)
            return true;
    return nearly_all(set, spells_date) || nearly_all(set, is_midnight);
}

/* Luhn's check digit. */
static bool is_card_number(int64_t value) {
    int64_t sum = 0, digits = 0;
    for (; value > 0; value /= 10, digits++) {
        const int64_t term = value % 10 * (1 + digits % 2);
        sum += term / 10 + term % 10;
    }
    return digits >= 12 && sum % 10 == 0;
}

/* As prices and salaries are. */
static bool is_round(int64_t value) {
    return value % 100 == 0 || value % 100 == 99;
}

/* Values that are one apart so often would also coincide, unless they were handed out in turn. */
static bool are_unique_by_design(value_set set, size_t duplicates) {
    size_t adjacent = 0;
    for (size_t i = 1; i < set.count; i++) adjacent += set.at[i] - 1 == set.at[i - 1];
    return adjacent >= (duplicates + 1) * OUTLIER_RATIO;
}

/* Quantities thin out towards their extremes. Codes fill their range evenly, or have very many digits. */
static bool holds_codes(value_set set, const pt_column_sample *sample, size_t duplicates) {
    const double least = (double)percentile(set, 0), low = (double)percentile(set, 10);
    const double high = (double)percentile(set, 90), most = (double)percentile(set, 100);
    const double range = spread(set, 0, 100);
    const bool is_even = range < 3 * spread(set, 25, 75);
    const bool follows_ids = fabs((double)sample->rises / (double)set.count - 0.5) > 0.3;
    const bool is_serial = !duplicates && (is_even || set.count < NO_COINCIDENCE) &&
                           (follows_ids || range < 4 * (double)sample->population);
    const bool has_one_length = least >= 1e8 && floor(log10(least)) == floor(log10(most)) && range >= 1e6;
    const bool fills_32_bits =
        (most > 0.95 * 0x1p31 && most < 0x1p31) || (most > 0.95 * 0x1p32 && most < 0x1p32);
    const bool is_long = fmax(-low, high) >= 1e14 && range >= 1e9 && (low < 0 || high < 30 * low);
    return is_serial || are_unique_by_design(set, duplicates) || is_long || nearly_all(set, is_card_number) ||
           (is_even && (has_one_length || fills_32_bits) && !nearly_all(set, is_round));
}

/* Whether the last word of user_id, userId or "user ID" is one of `words`. */
static bool ends_in(const char *name, const char *const *words) {
    const unsigned char *letters = (const unsigned char *)name;
    size_t end = strlen(name);
    while (end && !isalpha(letters[end - 1])) end--;
    size_t first = end;
    while (first && isalpha(letters[first - 1]) &&
           !(first < end && isupper(letters[first]) && islower(letters[first - 1])))
        first--;
    for (; *words; words++)
        if (pt_string_view_is((pt_string_view){name + first, end - first}, *words)) return true;
    return false;
}

static pontis_error *leave_out(const char *name, const char *reason, pt_column_use *out) {
    out->is_default = false;
    return pt_buffer_printf(&out->advice, "not using the column \"%s\": %s", name, reason);
}

static pontis_error *leave_out_int64(const char *name, const char *reason, pt_column_use *out) {
    pontis_error *err = leave_out(name, reason, out);
    return err ? err
               : pt_buffer_printf(&out->advice, "; to use it, train with --numerical %s or --categorical %s",
                                  name, name);
}

static pontis_error *judge_int64(const char *name, value_list values, value_set set,
                                 const pt_column_sample *sample, pt_column_use *out) {
    static const char *const date_words[] = {"date", "datetime", "timestamp", "ts", "at", NULL};
    static const char *const code_words[] = {"id",     "uid",   "key",   "code",    "hash", "no",
                                             "number", "index", "phone", "account", "zip",  "card",
                                             "sku",    "ean",   "isbn",  "ip",      NULL};
    const bool is_named_code = ends_in(name, code_words), recurs = repeats(values),
               is_code = is_named_code || !set.count ||
                         holds_codes(set, sample, values.count - count_distinct(values));
    const bool is_category =
        recurs && (is_code || (large_values_repeat(values, percentile(set, 50)) &&
                               (set.count < (size_t)2 * NO_COINCIDENCE || !nearly_all(set, is_round))));
    const bool is_date = ends_in(name, date_words) || (!is_named_code && set.count && holds_dates(set));
    out->is_numeric = is_date ? !recurs : !is_category && !is_code;
    if (is_date) return leave_out_int64(name, "it seems to hold dates, which may tell the future", out);
    if (follows_split(values, PT_VALID) || follows_split(values, PT_TEST))
        return leave_out_int64(name, "its values follow the split", out);
    return is_code && !recurs
               ? leave_out_int64(name, "it seems to hold ids or hashes, which seldom repeat", out)
               : NULL;
}

static pontis_error *choose_for_int64(const char *name, value_list values, const pt_column_sample *sample,
                                      pt_column_use *out) {
    value_set set = {.at = calloc(values.count + 1, sizeof *set.at)};
    if (!set.at) return pt_out_of_memory();
    for (size_t i = 0; i < values.count; i++)
        if (is_first(values, i) && values.at[i].value != 0 && values.at[i].value != -1)
            set.at[set.count++] = values.at[i].value;
    pontis_error *err = judge_int64(name, values, set, sample, out);
    free(set.at);
    return err;
}

/* A bar seldom means anything else. Commas and semicolons do, unless what is between them recurs. */
static bool holds_lists(pt_column_sample *texts) {
    const value_list whole = sorted(&texts->values), items = sorted(&texts->items);
    return texts->with_bars > whole.count / OUTLIER_RATIO ||
           (items.count > whole.count + whole.count / OUTLIER_RATIO && repeats(items) &&
            count_distinct(items) < count_distinct(whole));
}

static pontis_error *advise_categories(const char *name, pt_column_use *out) {
    pontis_error *err =
        out->is_default
            ? pt_buffer_printf(
                  &out->advice,
                  "each cell of the column \"%s\" is read as one category, but seems to be a list", name)
            : leave_out(name, "its texts seem to be lists", out);
    return err ? err
               : pt_buffer_printf(&out->advice, "; to read the items, import it with --column %s:categories",
                                  name);
}

static pontis_error *choose_for_texts(const char *name, pt_column_sample *sample, pt_column_use *out) {
    out->is_default = repeats(sorted(&sample->values));
    if (holds_lists(sample)) return advise_categories(name, out);
    if (out->is_default) return NULL;
    pontis_error *err = leave_out(name, "it holds texts that seldom repeat", out);
    return err ? err
               : pt_buffer_printf(&out->advice,
                                  "; to use it, embed them as vectors, or train with --categorical %s", name);
}

static pontis_error *check_classes(const pt_schema *schema, pt_named_columns named, pt_column_use *out) {
    pt_column_sample names = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; i < named.count; i++) {
        const pt_column *column = &schema->columns[named.numbers[i]];
        for (size_t c = 0; !err && c < column->class_count; c += column->class_count / 1024 + 1)
            err = pt_column_sample_add(&names, PT_BYTES, pt_string_view_of(column->classes[c]), PT_NO_SPLIT);
    }
    if (!err && holds_lists(&names)) err = advise_categories(schema->columns[named.numbers[0]].name, out);
    pt_column_sample_free(&names);
    return err;
}

pontis_error *pt_column_use_choose(const pt_schema *schema, const char *name, pt_column_sample *sample,
                                   pt_column_use *out) {
    const pt_named_columns named = pt_schema_columns_named(schema, sample->entity, name);
    const pt_column_kind kind = schema->columns[named.numbers[0]].kind;
    *out = (pt_column_use){.is_default = true, .is_numeric = kind == PT_DENSE};
    if (strchr(name, ',')) return leave_out(name, "its name has a comma; to use it, rename it", out);
    if (kind == PT_FLOAT_LIST) {
        pontis_error *err = leave_out(name, "it holds lists of unequal length", out);
        return err ? err
                   : pt_buffer_printf(
                         &out->advice,
                         "; to use it, give them one length and import it with --column %s:dense", name);
    }
    if (kind == PT_CATEGORY) return check_classes(schema, named, out);
    if (!pt_use_needs_sample(kind)) return NULL;
    const value_list values = sorted(&sample->values);
    if (count_distinct(values) + (sample->missing > 0) < 2) {
        pontis_error *err = leave_out(name, "its values are all the same in a sample", out);
        return err ? err : pt_buffer_printf(&out->advice, "; to use it, train with --categorical %s", name);
    }
    return kind == PT_INT64 ? choose_for_int64(name, values, sample, out)
                            : choose_for_texts(name, sample, out);
}

pontis_error *pt_edge_columns_advise(const pt_schema *schema, pt_buffer *advice) {
    pontis_error *err = NULL;
    size_t count = 0;
    for (size_t c = 0; !err && c < schema->column_count; c++) {
        const pt_column *column = &schema->columns[c];
        if (column->entity != PT_EDGES ||
            pt_schema_columns_named(schema, PT_EDGES, column->name).numbers[0] != c ||
            count++ >= EDGE_COLUMNS_NAMED)
            continue;
        err = pt_buffer_printf(
            advice, "%s\"%s\"",
            count > 1 ? ", " : "most models do not use the columns of edges by default: ", column->name);
    }
    if (!err && count > EDGE_COLUMNS_NAMED)
        err = pt_buffer_printf(advice, " and %zu more", count - EDGE_COLUMNS_NAMED);
    if (err || !count) return err;
    return pt_buffer_printf(advice, "; --task edge and --pair_head do, and --edge_features names them");
}
