/* Recursive descent. Each step is told whether an odd number of NOTs lie around it, and applies De Morgan's
 * laws as it goes. */
#include "client/core/condition_parser.h"

#include "common/base/scanner.h"

#define SHOWN_BYTES 24

typedef enum { END, WORD, QUOTED_NAME, TEXT, NUMBER, PARAMETER, MARK } token_kind;

typedef struct {
    token_kind kind;
    pt_string_view source;
} token;

typedef struct {
    const pt_manifest *manifest;
    pt_entity entity;
    const pontis_options *options;
    pt_buffer *words;
    token next;
    const char *fault; /* the place of an error, if it is not the next token */
    size_t depth, tests, value_count;
    pt_buffer values; /* of the comparison under way */
    pt_arena memory;
} parser;

/* Tokens */

static bool is_name_byte(char c) {
    return (unsigned char)c >= 0x80 || pt_is_digit(c) || c == '_' || c == '.' ||
           ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static const char *end_of_name(const char *at) {
    while (is_name_byte(*at)) at++;
    return at;
}

/* A quote within is doubled. NULL if it is never closed. */
static const char *end_of_quoted(const char *at) {
    const char quote = *at;
    while (at && *at == quote) {
        at = strchr(at + 1, quote);
        if (at) at++;
    }
    return at;
}

static const char *end_of_number(const char *at) {
    at = end_of_name(at + 1);
    return (at[-1] | 0x20) == 'e' && (*at == '-' || *at == '+') ? end_of_name(at + 1) : at;
}

static pontis_error *advance(parser *self) {
    const char *at = self->next.source.text + self->next.source.length;
    while (pt_is_blank(*at)) at++;
    const char *digit = at + (*at == '-' || *at == '+');
    const token_kind kind = !*at                                ? END
                            : pt_is_digit(digit[*digit == '.']) ? NUMBER
                            : *at == '\''                       ? TEXT
                            : *at == '"' || *at == '`'          ? QUOTED_NAME
                            : *at == ':' && is_name_byte(at[1]) ? PARAMETER
                            : is_name_byte(*at)                 ? WORD
                                                                : MARK;
    const char *end = kind == NUMBER                        ? end_of_number(at)
                      : kind == TEXT || kind == QUOTED_NAME ? end_of_quoted(at)
                      : kind == MARK                        ? at + PT_MAX(strspn(at, "<>=!"), 1)
                      : kind == END                         ? at
                                                            : end_of_name(at + 1);
    self->next = (token){kind, {at, end ? (size_t)(end - at) : 0}};
    return end ? NULL : PT_ERROR(PT_EINVAL, "this quote is never closed");
}

static bool is_next(const parser *self, const char *word) {
    return (self->next.kind == WORD || self->next.kind == MARK) && pt_string_view_is(self->next.source, word);
}

/* Moves past the word if it comes next, and there has been no error. */
static bool take(parser *self, const char *word, pontis_error **err) {
    if (*err || !is_next(self, word)) return false;
    *err = advance(self);
    return true;
}

static pontis_error *expected(const parser *self, const char *what) {
    const char *advice = is_next(self, "&") || is_next(self, "|") || is_next(self, "!") || is_next(self, "~")
                             ? " (write AND, OR and NOT as words)"
                         : is_next(self, "[") || is_next(self, "{") ? " (a list is in round brackets)"
                         : self->next.kind == QUOTED_NAME           ? " (a text is in single quotes)"
                         : is_next(self, "?") || is_next(self, "%") || is_next(self, "$")
                             ? " (a parameter reads :name)"
                             : "";
    return PT_ERROR(PT_EINVAL, "expected %s%s", what, advice);
}

static pontis_error *require(parser *self, const char *word, const char *what) {
    return is_next(self, word) ? advance(self) : expected(self, what);
}

/* A copy of the next token, without its quotes. NULL when memory runs out. */
static const char *spell_next(parser *self) {
    const pt_string_view source = self->next.source;
    const bool is_quoted = self->next.kind == TEXT || self->next.kind == QUOTED_NAME;
    char *text = pt_arena_alloc(&self->memory, source.length + 1, 1), *to = text;
    for (size_t i = is_quoted; text && i < source.length - is_quoted;
         i += 1 + (is_quoted && source.text[i] == *source.text))
        *to++ = source.text[i];
    return text;
}

/* Values */

static bool is_value_next(const parser *self) {
    const token_kind kind = self->next.kind;
    return kind == NUMBER || kind == TEXT || kind == PARAMETER || is_next(self, "null") ||
           is_next(self, "true") || is_next(self, "false");
}

static pontis_error *add_value(parser *self, pt_literal value) {
    if (++self->value_count > PT_MAX_CONDITION_VALUES)
        return PT_ERROR(PT_ELIMIT, "a condition may have at most %s values",
                        pt_count_text(PT_MAX_CONDITION_VALUES).text);
    return pt_buffer_append(&self->values, &value, sizeof value);
}

static pontis_error *add_parameter(parser *self, bool may_be_list) {
    const pt_string_view source = self->next.source;
    const pt_bound_parameter *parameter =
        pt_parameter_find(self->options, (pt_string_view){source.text + 1, source.length - 1});
    if (!parameter) return PT_ERROR(PT_EINVAL, "this parameter has been given no value");
    if (parameter->values.count != 1 && !may_be_list)
        return PT_ERROR(PT_EINVAL, "this parameter has %zu values, and only IN takes a list",
                        parameter->values.count);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < parameter->values.count; i++)
        err = add_value(self, (pt_literal){PT_PARAMETER_VALUE, parameter->values.items[i], source.text});
    return err;
}

static pontis_error *add_literal(parser *self) {
    const token next = self->next;
    pt_literal value = {next.kind == TEXT ? PT_TEXT_LITERAL : PT_NUMBER_LITERAL, .place = next.source.text};
    if (next.kind == WORD) {
        value.text = is_next(self, "null") ? NULL : is_next(self, "true") ? "1" : "0";
        return add_value(self, value);
    }
    if (!(value.text = spell_next(self))) return pt_out_of_memory();
    value.text += next.kind == NUMBER && *value.text == '+';
    if (next.kind == NUMBER && !pt_parse_double(value.text, &(double){0}))
        return PT_ERROR(PT_EINVAL,
                        "this is no number, and a name that starts with a digit needs double quotes");
    if (next.kind == NUMBER && next.source.text[next.source.length] == '-')
        return PT_ERROR(PT_EINVAL, "a date needs single quotes");
    return add_value(self, value);
}

static pontis_error *parse_value(parser *self, bool may_be_list) {
    if (!is_value_next(self))
        return expected(
            self,
            self->next.kind == WORD
                ? "a number, a text in single quotes or a :parameter, since two columns cannot be compared"
                : "a value");
    pontis_error *err = self->next.kind == PARAMETER ? add_parameter(self, may_be_list) : add_literal(self);
    return err ? err : advance(self);
}

static pontis_error *parse_list(parser *self) {
    if (self->next.kind == PARAMETER) return parse_value(self, true);
    pontis_error *err = require(self, "(", "a list in brackets, or a :parameter");
    while (!err && !is_next(self, ")")) {
        err = parse_value(self, true);
        if (!take(self, ",", &err)) break;
    }
    return err ? err : require(self, ")", "a comma or a closing bracket");
}

/* Comparisons */

static pontis_error *parse_operand(parser *self, pt_attribute *out) {
    const bool is_name = self->next.kind == QUOTED_NAME ||
                         (self->next.kind == WORD && !is_value_next(self) &&
                          !PT_IS_ONE_OF(self->next.source, "and", "or", "not", "in", "is", "between"));
    if (!is_name) return expected(self, "the name of a column");
    const char *name = spell_next(self);
    pontis_error *err =
        name ? pt_attribute_find(self->manifest, self->entity, name, out) : pt_out_of_memory();
    return err ? err : advance(self);
}

/* False if none comes next. With `is_mirrored`, the value is on its left. */
static bool take_operator(parser *self, bool is_mirrored, pt_predicate *test, pontis_error **err) {
    static const struct {
        const char *mark;
        pt_relation_kind relation, mirrored;
        bool negates;
    } operators[] = {{"=", PT_AMONG, PT_AMONG, false}, {"==", PT_AMONG, PT_AMONG, false},
                     {"!=", PT_AMONG, PT_AMONG, true}, {"<>", PT_AMONG, PT_AMONG, true},
                     {"<", PT_BELOW, PT_ABOVE, false}, {"<=", PT_AT_MOST, PT_AT_LEAST, false},
                     {">", PT_ABOVE, PT_BELOW, false}, {">=", PT_AT_LEAST, PT_AT_MOST, false}};
    for (size_t i = 0; i < PT_COUNT(operators); i++) {
        if (!take(self, operators[i].mark, err)) continue;
        test->relation = is_mirrored ? operators[i].mirrored : operators[i].relation;
        test->is_negated ^= operators[i].negates;
        return true;
    }
    return false;
}

/* It uses the values up. */
static pontis_error *add_comparison(parser *self, pt_predicate test, const char *place) {
    test.values = self->values.data;
    test.count = self->values.size / sizeof(pt_literal);
    self->values.size = 0;
    pontis_error *err = pt_predicate_compile(test, self->words, &place);
    if (!err && self->words->size / sizeof(uint64_t) > PT_MAX_CONDITION_WORDS / 2)
        err = PT_ERROR(PT_ELIMIT, "the condition's values, or the classes that they match, take over %s",
                       pt_bytes_text(PT_MAX_CONDITION_WORDS / 2 * sizeof(uint64_t)).text);
    if (err) self->fault = place;
    return err;
}

/* Ends a clause that began at `start`. One that joins a single other is left out. */
static void end_joining(pt_buffer *words, size_t start) {
    pt_clause *clause = (pt_clause *)((char *)words->data + start);
    clause->words = (words->size - start) / sizeof(uint64_t);
    if (clause[1].words + PT_CLAUSE_WORDS < clause->words) return;
    words->size -= sizeof *clause;
    memmove(clause, clause + 1, words->size - start);
}

static pontis_error *parse_between(parser *self, pt_predicate test, const char *place) {
    const size_t start = self->words->size;
    pontis_error *err = pt_add_constant_clause(self->words, !test.is_negated);
    test.relation = PT_AT_LEAST;
    if (!err) err = parse_value(self, false);
    if (!err) err = add_comparison(self, test, place);
    test.relation = PT_AT_MOST;
    if (!err) err = require(self, "and", "AND");
    if (!err) err = parse_value(self, false);
    if (!err) err = add_comparison(self, test, place);
    if (!err) end_joining(self->words, start);
    return err;
}

/* After IS. */
static pontis_error *parse_null_test(parser *self, pt_predicate *test) {
    pontis_error *err = NULL;
    test->relation = PT_IS_NULL;
    test->is_negated ^= take(self, "not", &err);
    return err ? err : require(self, "null", "NULL or NOT NULL");
}

static bool is_at_end_of_test(const parser *self) {
    return self->next.kind == END || is_next(self, ")") || is_next(self, "and") || is_next(self, "or");
}

static pontis_error *parse_from_column(parser *self, pt_predicate test) {
    const char *place = self->next.source.text;
    pontis_error *err = parse_operand(self, &test.operand);
    if (!err && is_at_end_of_test(self)) { /* a flag */
        test.relation = PT_AMONG;
        test.is_negated ^= true;
        err = add_value(self, (pt_literal){PT_NUMBER_LITERAL, "0", place});
    } else if (take_operator(self, false, &test, &err)) {
        if (!err) err = parse_value(self, false);
    } else if (take(self, "is", &err)) {
        if (!err) err = parse_null_test(self, &test);
    } else {
        test.is_negated ^= take(self, "not", &err);
        if (take(self, "between", &err)) return err ? err : parse_between(self, test, place);
        test.relation = PT_AMONG;
        if (!err) err = require(self, "in", "a comparison, IN, BETWEEN or IS NULL");
        if (!err) err = parse_list(self);
    }
    return err ? err : add_comparison(self, test, place);
}

static pontis_error *parse_from_value(parser *self, pt_predicate test) {
    const bool is_truth = is_next(self, "true") || is_next(self, "false");
    pontis_error *err = parse_value(self, false);
    if (err) return err;
    const char *text = ((const pt_literal *)self->values.data)->text;
    const bool is_constant = is_truth && is_at_end_of_test(self);
    if (is_constant || take(self, "is", &err)) {
        if (!err && !is_constant) err = parse_null_test(self, &test);
        self->values.size = 0;
        return err ? err
                   : pt_add_constant_clause(self->words,
                                            (is_constant ? *text == '1' : !text) != test.is_negated);
    }
    if (!take_operator(self, true, &test, &err)) {
        test.relation = PT_CONTAINS;
        test.is_negated ^= take(self, "not", &err);
        if (!err) err = require(self, "in", "a comparison, IN or IS NULL");
    }
    const char *place = self->next.source.text;
    if (!err) err = parse_operand(self, &test.operand);
    return err ? err : add_comparison(self, test, place);
}

/* AND, OR, NOT and brackets */

static pontis_error *parse_joined(parser *self, bool by_or, bool is_negated);

static pontis_error *parse_factor(parser *self, bool is_negated) {
    if (!is_next(self, "not") && !is_next(self, "(")) {
        if (++self->tests > PT_MAX_CONDITION_TESTS)
            return PT_ERROR(PT_ELIMIT,
                            "a condition may have at most %d comparisons; IN with a list counts as one",
                            PT_MAX_CONDITION_TESTS);
        return (is_value_next(self) ? parse_from_value
                                    : parse_from_column)(self, (pt_predicate){.is_negated = is_negated});
    }
    if (++self->depth > PT_MAX_CONDITION_NESTING)
        return PT_ERROR(PT_ELIMIT, "brackets and NOT may be nested at most %d deep",
                        PT_MAX_CONDITION_NESTING);
    const bool negates = is_next(self, "not");
    pontis_error *err = advance(self);
    if (!err) err = negates ? parse_factor(self, !is_negated) : parse_joined(self, true, is_negated);
    if (!err && !negates) err = require(self, ")", "AND, OR or a closing bracket");
    self->depth--;
    return err;
}

static pontis_error *parse_joined(parser *self, bool by_or, bool is_negated) {
    const size_t start = self->words->size;
    pontis_error *err = pt_add_constant_clause(self->words, by_or == is_negated);
    for (bool goes_on = true; !err && goes_on; goes_on = take(self, by_or ? "or" : "and", &err))
        err = by_or ? parse_joined(self, false, is_negated) : parse_factor(self, is_negated);
    if (!err) end_joining(self->words, start);
    return err;
}

static pontis_error *point_at(pontis_error *err, const char *text, const char *place) {
    if (!*place) return pt_error_prefix(err, "at its end");
    size_t characters = 1;
    for (const char *at = text; at < place; at++) characters += (*at & 0xc0) != 0x80;
    const pt_string_view rest = {place, pt_utf8_prefix(place, strnlen(place, SHOWN_BYTES))};
    return pt_error_prefix(err, "at character %zu, %s%s", characters, pt_show(rest).text,
                           place[rest.length] ? "..." : "");
}

pontis_error *pt_condition_parse(const pt_manifest *manifest, pt_entity entity, const char *text,
                                 const pontis_options *options, pt_buffer *words) {
    if (strnlen(text, PT_MAX_CONDITION_BYTES + 1) > PT_MAX_CONDITION_BYTES)
        return PT_ERROR(PT_ELIMIT, "a condition may have at most %s bytes: pass a long list as a parameter",
                        pt_count_text(PT_MAX_CONDITION_BYTES).text);
    parser self = {
        .manifest = manifest, .entity = entity, .options = options, .words = words, .next.source.text = text};
    pontis_error *err = advance(&self);
    if (!err) err = parse_joined(&self, true, false);
    if (!err && self.next.kind != END) err = expected(&self, "AND, OR or the end");
    pt_buffer_free(&self.values);
    pt_arena_free(&self.memory);
    return err ? point_at(err, text, self.fault ? self.fault : self.next.source.text) : NULL;
}
