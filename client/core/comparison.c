#include "client/core/comparison.h"

#include <math.h>

#include "client/core/times.h"
#include "graph_engine/format/column_key.h"

#define KEYS_END ((pt_u128)1 << 64)

pontis_error *pt_attribute_find(const pt_manifest *manifest, pt_entity entity, const char *name,
                                pt_attribute *out) {
    const pt_schema *schema = &manifest->schema;
    *out =
        (pt_attribute){manifest, entity, name, PT_ON_COLUMN, pt_schema_columns_named(schema, entity, name)};
    if (out->columns.count) return NULL;
    if (!strcmp(name, "type")) out->kind = PT_ON_TYPE;
    if (!strcmp(name, "split")) out->kind = PT_ON_SPLIT;
    if (!strcmp(name, "weight") && schema->weighted[entity]) out->kind = PT_ON_WEIGHT;
    if (!strcmp(name, PT_TIME_COLUMN) && entity == PT_EDGES && schema->timed_edges) out->kind = PT_ON_TIME;
    if (out->kind != PT_ON_COLUMN) return NULL;
    const pt_entity other = entity == PT_NODES ? PT_EDGES : PT_NODES;
    if (pt_schema_columns_named(schema, other, name).count ||
        (!strcmp(name, "weight") && schema->weighted[other]) ||
        (!strcmp(name, PT_TIME_COLUMN) && schema->timed_edges))
        return PT_ERROR(PT_ENOTFOUND, "\"%s\" is a column of %ss, and this is a condition on %ss", name,
                        pt_entity_names[other], pt_entity_names[entity]);
    return pt_schema_refuse_name(schema, entity, "column", name);
}

pontis_error *pt_add_constant_clause(pt_buffer *words, bool is_true) {
    return pt_add_test_clause(words, (pt_clause){.kind = is_true ? PT_ALL_OF : PT_ANY_OF}, NULL);
}

pontis_error *pt_add_test_clause(pt_buffer *words, pt_clause head, const pt_key_range *ranges) {
    head.words += PT_CLAUSE_WORDS + 2 * head.range_count;
    pontis_error *err = pt_buffer_append(words, &head, sizeof head);
    return err || !ranges ? err : pt_buffer_append(words, ranges, head.range_count * sizeof *ranges);
}

typedef struct {
    pt_predicate asked;
    const pt_column *column; /* the first with the name, or NULL */
    const char **place;
    pt_buffer ranges;
} compiler;

static pontis_error *refuse_value(const compiler *self, const pt_literal *value, const char *holds,
                                  const char *advice) {
    *self->place = value->place;
    return PT_ERROR(PT_EINVAL, "\"%s\" holds %s, and cannot be compared with %s%s", self->asked.operand.name,
                    holds, pt_show(pt_string_view_of(value->text)).text, advice);
}

/* Ranges */

/* The keys from `first` up to `end` equal a value. There may be none. */
static pontis_error *add_range(compiler *self, pt_u128 first, pt_u128 end) {
    const pt_relation_kind relation = self->asked.relation;
    const pt_u128 from = relation <= PT_AT_MOST ? 0
                         : relation == PT_ABOVE ? end
                                                : first,
                  to = relation == PT_BELOW                              ? first
                       : relation == PT_ABOVE || relation == PT_AT_LEAST ? KEYS_END
                                                                         : end;
    return from < to ? pt_buffer_append(&self->ranges, &(pt_key_range){(uint64_t)from, (uint64_t)(to - 1)},
                                        sizeof(pt_key_range))
                     : NULL;
}

static size_t range_count(const pt_buffer *ranges) {
    return ranges->size / sizeof(pt_key_range);
}

static void sort_and_join(pt_buffer *buffer) {
    pt_key_range *ranges = buffer->data;
    const size_t count = range_count(buffer);
    size_t kept = 0;
    if (count) qsort(ranges, count, sizeof *ranges, pt_compare_handles);
    for (size_t i = 0; i < count; i++)
        if (kept &&
            (ranges[i].least <= ranges[kept - 1].most || ranges[i].least - 1 == ranges[kept - 1].most))
            ranges[kept - 1].most = PT_MAX(ranges[kept - 1].most, ranges[i].most);
        else
            ranges[kept++] = ranges[i];
    buffer->size = kept * sizeof *ranges;
}

/* Numbers */

/* A long double holds every whole number of 64 bits. */
static bool parse_number(const char *text, long double *out) {
    int64_t whole = 0;
    uint64_t large = 0;
    double real = 0;
    if (pt_parse_i64(text, strlen(text), &whole))
        *out = (long double)whole;
    else if (pt_parse_u64(text, strlen(text), &large))
        *out = (long double)large;
    else if (pt_parse_double(text, &real))
        *out = real;
    else
        return false;
    return true;
}

/* It is rounded as the column's values were, so that 9.99 finds the rows that had 9.99. */
static pontis_error *add_float(compiler *self, long double number, pt_float_type type) {
    float rounded = fabsl(number) <= pt_float_max(PT_F32) ? (float)number
                                                          : copysignf(INFINITY, (float)copysignl(1, number)),
          stored = 0;
    if (pt_narrow(&stored, &rounded, type, 1)) pt_widen(&rounded, &stored, type, 1);
    const pt_u128 key = pt_float_key(rounded);
    if (rounded || !number) return add_range(self, key, key + 1);
    return add_range(self, key + (number > 0), key + (number > 0)); /* too small to store, and yet not 0 */
}

static pt_u128 clamped_key(long double key) {
    return key < 0 ? 0 : key < 0x1p64L ? (uint64_t)key : KEYS_END;
}

static pontis_error *add_number(compiler *self, const pt_literal *value) {
    const pt_attribute *operand = &self->asked.operand;
    const pt_column_kind kind = self->column                  ? self->column->kind
                                : operand->kind == PT_ON_TIME ? PT_INT64
                                                              : PT_DENSE;
    long double number = 0;
    pt_date date;
    if (value->kind == PT_TEXT_LITERAL || !parse_number(value->text, &number)) {
        if (kind != PT_INT64) return refuse_value(self, value, "numbers", "");
        if (!pt_parse_date(pt_string_view_of(value->text), &date))
            return refuse_value(self, value, "whole numbers, or dates such as '2024-01-31'", "");
        int64_t time = 0;
        pontis_error *err = pt_date_in_column(operand->manifest, operand->entity, operand->name, date, &time);
        if (err) *self->place = value->place;
        if (err) return err;
        number = (long double)time;
    }
    if (kind == PT_DENSE || kind == PT_FLOAT_LIST)
        return add_float(self, number, self->column ? self->column->float_type : PT_F32);
    const long double shift = kind == PT_INT64 ? 0x1p63L : 0;
    return add_range(self, clamped_key(ceill(number) + shift), clamped_key(floorl(number) + 1 + shift));
}

/* Texts and classes. Each has its place among the sorted values as its key. */

static int by_text(const void *left, const void *right) {
    return strcmp(((const pt_literal *)left)->text, ((const pt_literal *)right)->text);
}

static int by_number(const void *left, const void *right) {
    long double a = 0, b = 0;
    parse_number(((const pt_literal *)left)->text, &a);
    parse_number(((const pt_literal *)right)->text, &b);
    return (a > b) - (a < b);
}

typedef int literal_order(const void *left, const void *right);

static void sort_values(pt_predicate *asked, literal_order *order) {
    qsort(asked->values, asked->count, sizeof *asked->values, order);
    size_t kept = 0;
    for (size_t i = 0; i < asked->count; i++)
        if (!kept || order(&asked->values[kept - 1], &asked->values[i]))
            asked->values[kept++] = asked->values[i];
    asked->count = kept;
}

static pontis_error *add_texts(compiler *self, pt_clause head, pt_buffer *words) {
    const pt_predicate *asked = &self->asked;
    for (const pt_literal *value = asked->values; value < asked->values + asked->count; value++)
        if (value->kind == PT_NUMBER_LITERAL)
            return refuse_value(self, value, "texts", ": put that in single quotes");
    sort_values(&self->asked, by_text);
    pt_buffer ends = {0}, texts = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < asked->count; i++) {
        err = add_range(self, 2 * i + 1, 2 * i + 2);
        if (!err) err = pt_buffer_append(&texts, asked->values[i].text, strlen(asked->values[i].text));
        if (!err) err = pt_buffer_append(&ends, &texts.size, sizeof texts.size);
    }
    if (!err) err = pt_buffer_append(&texts, &(uint64_t){0}, -texts.size % sizeof(uint64_t));
    head.range_count = range_count(&self->ranges);
    head.text_count = asked->count;
    head.words = (ends.size + texts.size) / sizeof(uint64_t);
    if (!err) err = pt_add_test_clause(words, head, self->ranges.data);
    if (!err) err = pt_buffer_append(words, ends.data, ends.size);
    if (!err) err = pt_buffer_append(words, texts.data, texts.size);
    pt_buffer_free(&ends);
    pt_buffer_free(&texts);
    return err;
}

static bool name_passes(const pt_predicate *asked, literal_order *order, const char *name) {
    const pt_literal probe = {.text = name};
    if (asked->relation >= PT_AMONG)
        return bsearch(&probe, asked->values, asked->count, sizeof probe, order) != NULL;
    const int sign = order(&probe, asked->values);
    return asked->relation == PT_BELOW     ? sign < 0
           : asked->relation == PT_AT_MOST ? sign <= 0
           : asked->relation == PT_ABOVE   ? sign > 0
                                           : sign >= 0;
}

static pontis_error *add_key(compiler *self, uint64_t key) {
    return pt_buffer_append(&self->ranges, &(pt_key_range){key, key}, sizeof(pt_key_range));
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static pontis_error *add_classes_of(compiler *self, const pt_column *column, literal_order *order) {
    const pt_predicate *asked = &self->asked;
    const size_t sorted = order == by_text && asked->relation >= PT_AMONG ? column->sorted_classes : 0;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && sorted && i < asked->count; i++) {
        const char **found =
            (const char **)bsearch((const void *)&asked->values[i].text, (const void *)column->classes,
                                   sorted, sizeof *found, by_name);
        if (found) err = add_key(self, pt_class_key(column->type, (uint64_t)(found - column->classes)));
    }
    for (size_t i = sorted; !err && i < column->class_count; i++)
        if ((order == by_text || parse_number(column->classes[i], &(long double){0})) &&
            name_passes(asked, order, column->classes[i]))
            err = add_key(self, pt_class_key(column->type, i));
    return err;
}

/* Whether some class is a number, or is not. */
static bool has_class(const pt_attribute *operand, bool is_number) {
    for (size_t c = 0; c < operand->columns.count; c++) {
        const pt_column *column = &operand->manifest->schema.columns[operand->columns.numbers[c]];
        for (size_t i = 0; i < column->class_count; i++)
            if (parse_number(column->classes[i], &(long double){0}) == is_number) return true;
    }
    return false;
}

/* Classes that are numbers compare as such with a number, so 10 is above 9. */
static pontis_error *add_classes(compiler *self) {
    const pt_predicate *asked = &self->asked;
    const pt_attribute *operand = &asked->operand;
    const bool is_ordering = asked->relation < PT_AMONG;
    bool are_numbers = true;
    for (size_t i = 0; i < asked->count; i++) are_numbers &= asked->values[i].kind == PT_NUMBER_LITERAL;
    if (are_numbers && has_class(operand, false) && (is_ordering || !has_class(operand, true)))
        return refuse_value(self, asked->values, "texts", ": put that in single quotes");
    if (is_ordering && asked->values->kind == PT_PARAMETER_VALUE)
        are_numbers = parse_number(asked->values->text, &(long double){0}) && !has_class(operand, false);
    literal_order *order = are_numbers ? by_number : by_text;
    sort_values(&self->asked, order);
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < operand->columns.count; c++)
        err = add_classes_of(self, &operand->manifest->schema.columns[operand->columns.numbers[c]], order);
    return err;
}

/* Unlike a class, a type or split that does not exist can only be a slip. */
static pontis_error *add_types_or_splits(compiler *self) {
    const pt_attribute *operand = &self->asked.operand;
    const pt_schema *schema = &operand->manifest->schema;
    if (self->asked.relation < PT_AMONG)
        return PT_ERROR(PT_EINVAL, "%ss have no order: use =, != or IN", operand->name);
    pontis_error *err = NULL;
    for (const pt_literal *value = self->asked.values; !err && value < self->asked.values + self->asked.count;
         value++) {
        uint32_t key = PT_TRAIN;
        if (operand->kind == PT_ON_TYPE)
            err = pt_schema_find_type(schema, operand->entity, value->text, &key);
        while (operand->kind == PT_ON_SPLIT && key < PT_SPLITS &&
               strcmp(value->text, pt_split_names[key]) != 0)
            key++;
        if (operand->kind == PT_ON_SPLIT && key == PT_SPLITS)
            err = PT_ERROR(PT_ENOTFOUND, "a split is 'train', 'valid' or 'test', or else null, and not %s",
                           pt_show(pt_string_view_of(value->text)).text);
        if (err) *self->place = value->place;
        if (!err) err = add_key(self, key);
    }
    return err;
}

static pontis_error *check_shape(const pt_predicate *asked) {
    const pt_attribute *operand = &asked->operand;
    bool is_scalar = true, is_list = operand->columns.count > 0;
    for (size_t c = 0; c < operand->columns.count; c++) {
        const pt_column *column = &operand->manifest->schema.columns[operand->columns.numbers[c]];
        is_scalar &= pt_is_scalar(column);
        is_list &= !pt_is_scalar(column) && !column->width;
    }
    if (asked->relation == PT_CONTAINS ? is_list : is_scalar || asked->relation == PT_IS_NULL) return NULL;
    return PT_ERROR(PT_EINVAL,
                    is_list     ? "\"%s\" holds lists: ask whether a value is IN it"
                    : is_scalar ? "\"%s\" holds no lists: compare it with ="
                                : "\"%s\" holds vectors, which can only be tested by IS NULL",
                    operand->name);
}

/* Says whether there were any. */
static bool drop_nulls(pt_predicate *asked) {
    const size_t count = asked->count;
    asked->count = 0;
    for (size_t i = 0; i < count; i++)
        if (asked->values[i].text) asked->values[asked->count++] = asked->values[i];
    return asked->count < count;
}

static pontis_error *add_clause(compiler *self, pt_clause head, pt_buffer *words) {
    const pt_predicate *asked = &self->asked;
    if (self->column && self->column->kind == PT_BYTES) return add_texts(self, head, words);
    pontis_error *err = NULL;
    if (head.kind == PT_ON_TYPE || head.kind == PT_ON_SPLIT)
        err = add_types_or_splits(self);
    else if (self->column && pt_has_classes(self->column))
        err = add_classes(self);
    else
        for (size_t i = 0; !err && i < asked->count; i++) err = add_number(self, &asked->values[i]);
    sort_and_join(&self->ranges);
    head.range_count = range_count(&self->ranges);
    return err ? err : pt_add_test_clause(words, head, self->ranges.data);
}

pontis_error *pt_predicate_compile(pt_predicate comparison, pt_buffer *words, const char **place) {
    const pt_attribute *operand = &comparison.operand;
    pontis_error *err = check_shape(&comparison);
    if (err) return err;
    pt_clause head = {.kind = operand->kind,
                      .column = operand->columns.count ? operand->columns.numbers[0] : 0,
                      .is_negated = comparison.is_negated};
    if (comparison.relation == PT_IS_NULL) {
        head.if_missing = !comparison.is_negated;
        return pt_add_test_clause(words, head, NULL);
    }
    /* As in SQL, nothing is in an empty list, and nothing is known to differ from NULL. */
    if (!comparison.count) return pt_add_constant_clause(words, comparison.is_negated);
    if (drop_nulls(&comparison) && (comparison.is_negated || !comparison.count))
        return pt_add_constant_clause(words, false);
    if (comparison.is_negated && comparison.relation < PT_AMONG) { /* so that an index can serve it */
        comparison.relation = PT_AT_LEAST - comparison.relation;
        head.is_negated = false;
    }
    compiler self = {comparison,
                     operand->columns.count ? &operand->manifest->schema.columns[head.column] : NULL,
                     place,
                     {0}};
    err = add_clause(&self, head, words);
    pt_buffer_free(&self.ranges);
    return err;
}
