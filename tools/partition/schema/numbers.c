/* A cell is cut into words at whatever surely separates. Each word is then read both as 1,234.5 and
 * as 1.234,5, and the style chooses among the readings that are valid. */
#include "tools/partition/schema/numbers.h"

#include <math.h>

#define MAX_WORD 127
#define MAX_SHEET_ERROR 20
#define MAX_EXACT_FLOAT 0x1p24F

bool pt_is_whole_float(pt_string_view cell) {
    pt_scanner text = pt_scan(pt_whole_part(cell));
    pt_skip(&text, '-');
    return text.end < cell.text + cell.length - 1 && pt_skip_digits(&text) && text.at == text.end;
}

bool pt_is_sheet_error(pt_string_view cell) {
    if (cell.length < 4 || cell.length > MAX_SHEET_ERROR) return false;
    pt_scanner text = pt_scan(cell);
    if (pt_skip_text(&text, "Err:")) return pt_skip_digits(&text) == 3 && text.at == text.end;
    if (!pt_skip(&text, '#')) return false;
    bool too_narrow = true; /* ##### */
    for (; text.at < text.end; text.at++) {
        if (*text.at == ' ' || (*text.at >= 'a' && *text.at <= 'z')) return false;
        too_narrow &= *text.at == '#';
    }
    return too_narrow || text.end[-1] == '!' || text.end[-1] == '?';
}

static bool skip_fixed_space(pt_scanner *text) {
    return pt_skip_text(text, "\u00a0") || pt_skip_text(text, "\u202f") || pt_skip_text(text, "\u2009");
}

/* What groups digits in some country, and has no other meaning in a number. */
static bool skip_group_mark(pt_scanner *text) {
    return skip_fixed_space(text) || pt_skip(text, '\'') || pt_skip_text(text, "\u2019");
}

static bool skip_minus(pt_scanner *text) {
    return pt_skip(text, '-') || pt_skip_text(text, "\u2212") || pt_skip_text(text, "\u2013");
}

typedef struct {
    bool valid, marked; /* marked: it has a skip_group_mark() */
    size_t length;
    char text[MAX_WORD];
} reading;

PT_INLINE reading read_word(pt_string_view word, char point) {
    const char group = point == '.' ? ',' : '.';
    reading out; /* too large to be zeroed for each word */
    out.valid = out.marked = false;
    out.length = 0;
    if (word.length > MAX_WORD) return out;
    pt_scanner text = pt_scan(word);
    const bool negative = skip_minus(&text);
    if (negative || pt_skip(&text, '+')) out.text[out.length++] = negative ? '-' : '+';
    for (bool first = true, more = true; more; first = false) {
        const char *start = text.at;
        const size_t digits = pt_skip_digits(&text);
        const bool marked = skip_group_mark(&text);
        more = marked || pt_skip(&text, group);
        if (first ? more && (!digits || digits > 3 || *start == '0') : digits != 3) return out;
        memcpy(out.text + out.length, start, digits);
        out.length += digits;
        out.marked |= marked;
    }
    while (text.at < text.end && *text.at != group)
        out.text[out.length++] = pt_skip(&text, point) ? '.' : skip_minus(&text) ? '-' : *text.at++;
    out.valid = text.at == text.end && pt_is_number((pt_string_view){out.text, out.length});
    return out;
}

bool pt_is_decimal_comma(pt_string_view cell) {
    return pt_string_view_has(cell, ',') && pt_is_digit(cell.text[cell.length - 1]) &&
           read_word(cell, ',').valid;
}

typedef struct {
    pt_number_style style;
    bool bracketed; /* so a program wrote it, and programs do not group digits */
    bool one_word;
    char *scratch;
    size_t length;
} normalizer;

static unsigned put(normalizer *job, const reading *number) {
    if (!number->valid) return PT_SAW_TEXT;
    if (job->length) job->scratch[job->length++] = ' ';
    memcpy(job->scratch + job->length, number->text, number->length);
    job->length += number->length;
    return 0;
}

pt_string_view pt_without_numpy(pt_string_view word) {
    pt_scanner text = pt_scan(word);
    if (!pt_skip_text(&text, "np.") || text.at == text.end || pt_string_view_has(word, ',')) return word;
    if (text.end[-1] == '_')
        return (pt_string_view){text.at, (size_t)(text.end - text.at) - 1}; /* np.True_ */
    const char *opening = memchr(text.at, '(', (size_t)(text.end - text.at)),
               *closing = memchr(text.at, ')', (size_t)(text.end - text.at));
    return opening && closing == text.end - 1 ? (pt_string_view){opening + 1, (size_t)(closing - opening) - 1}
                                              : word;
}

static unsigned put_with_point(normalizer *job, pt_string_view word) {
    word = pt_without_numpy(word);
    if (job->style.use == PT_LIST_OF_WHOLES && pt_is_na(word)) word = pt_string_view_of("nan");
    const reading point = read_word(pt_boolean_as_digit(word), '.');
    return put(job, &point);
}

static unsigned put_without_comma(normalizer *job, pt_string_view word) {
    const pt_decimal decimal = job->style.decimal;
    if (job->bracketed || decimal == PT_DECIMAL_POINT || !pt_string_view_has(word, '.'))
        return put_with_point(job, word);
    const reading point = read_word(word, '.'), grouped = read_word(word, ',');
    const bool likely = decimal == PT_DECIMAL_LIKELY_COMMA;
    if (grouped.valid && (decimal == PT_DECIMAL_COMMA || (likely && !point.valid))) return put(job, &grouped);
    if (point.valid ? decimal == PT_DECIMAL_COMMA || (likely && grouped.valid) : grouped.valid)
        return PT_SAW_AMBIGUITY;
    return put(job, &point);
}

static unsigned put_list(normalizer *job, pt_string_view word) {
    for (pt_scanner text = pt_scan(word);; text.at++) {
        const char *start = text.at;
        while (text.at < text.end && *text.at != ',') text.at++;
        if (put_with_point(job, (pt_string_view){start, (size_t)(text.at - start)})) return PT_SAW_TEXT;
        if (text.at == text.end) return 0;
    }
}

static bool commas_separate(const normalizer *job) {
    const pt_number_style style = job->style;
    if (style.decimal == PT_DECIMAL_POINT) return true;
    if (style.decimal == PT_DECIMAL_UNKNOWN && style.use >= PT_LIST_OF_FLOATS) return true;
    return style.decimal != PT_DECIMAL_COMMA && job->one_word &&
           (job->bracketed || style.use == PT_LIST_OF_WHOLES);
}

static unsigned put_with_comma(normalizer *job, pt_string_view word) {
    const pt_number_style style = job->style;
    const reading point = read_word(word, '.'), comma = read_word(word, ',');
    if (style.use == PT_ONE_NUMBER && style.decimal == PT_DECIMAL_POINT) return put(job, &point);
    const bool separate = commas_separate(job);
    if (separate && job->bracketed) return put_list(job, word);
    const bool likely = style.decimal == PT_DECIMAL_LIKELY_COMMA;
    const unsigned thousands = point.valid ? PT_SAW_THOUSANDS : 0;
    if (comma.valid && separate) {
        const pt_string_view number = {comma.text, comma.length};
        if (likely && pt_whole_part(number).length < number.length) return PT_SAW_AMBIGUITY; /* 12,0 */
        return put_list(job, word) | thousands | PT_SAW_LIKELY_LIST;
    }
    if (comma.valid && style.decimal == PT_DECIMAL_COMMA) return put(job, &comma) | PT_SAW_DECIMAL_COMMA;
    if (comma.valid &&
        (likely || comma.marked || (style.decimal == PT_DECIMAL_EITHER && !pt_string_view_has(word, '.'))))
        return put(job, &comma) | (thousands ? thousands : PT_SAW_DECIMAL_COMMA);
    if (comma.valid || (point.valid && !separate && style.use < PT_LIST_OF_FLOATS)) return PT_SAW_AMBIGUITY;
    return put_list(job, word) | thousands | (job->bracketed ? 0 : PT_SAW_LISTING_COMMA);
}

PT_INLINE bool skip_spaces(pt_scanner *text) {
    const char *start = text->at;
    while (text->at < text->end &&
           (pt_is_blank(*text->at) ? pt_skip(text, *text->at) : skip_fixed_space(text)))
        continue;
    return text->at > start;
}

static bool skip_punctuation(pt_scanner *text, bool colons) {
    pt_scanner after = *text;
    if (!pt_skip(&after, ','))
        return pt_skip(text, ';') || pt_skip(text, '|') || pt_skip(text, PT_HIVE_ITEMS) ||
               (colons && pt_skip(text, ':'));
    return (after.at == after.end || skip_spaces(&after)) && pt_skip(text, ',');
}

static pt_string_view scan_word(pt_scanner *text, bool colons) {
    const char *start = text->at;
    for (; text->at < text->end; text->at++) {
        if (pt_is_digit(*text->at)) continue;
        pt_scanner after = *text;
        const bool may_group = skip_fixed_space(&after);
        if (may_group ? pt_skip_digits(&after) != 3
                      : pt_is_blank(*text->at) || skip_punctuation(&after, colons))
            break;
    }
    return (pt_string_view){start, (size_t)(text->at - start)};
}

bool pt_unwrap(pt_string_view *cell) {
    if (cell->length < 2) return false;
    const char first = cell->text[0], last = cell->text[cell->length - 1];
    const pt_string_view inner = {cell->text + 1, cell->length - 2};
    bool wrapped = (first == '[' && last == ']') || (first == '{' && last == '}');
    if (first == '(' && last == ')') /* (3) is an accountant's -3, and (no genre) a remark */
        wrapped = !inner.length || pt_string_view_has(inner, ',') || pt_string_view_has(inner, ';') ||
                  (pt_string_view_has(inner, ' ') && pt_is_digit(inner.text[inner.length - 1]));
    if (wrapped) *cell = inner;
    return wrapped;
}

/* Such as (1,234.50), or (1,5) where that is a fraction: a negative amount, perhaps. */
static bool is_amount(pt_string_view inner, pt_decimal decimal) {
    return (read_word(inner, '.').valid && decimal != PT_DECIMAL_POINT) ||
           ((decimal == PT_DECIMAL_COMMA || decimal == PT_DECIMAL_LIKELY_COMMA) &&
            pt_is_decimal_comma(inner));
}

unsigned pt_normalize(pt_string_view cell, pt_number_style style, char *scratch, pt_string_view *plain) {
    normalizer job = {.style = style, .bracketed = pt_unwrap(&cell), .scratch = scratch};
    *plain = (pt_string_view){scratch, 0};
    if (job.bracketed && cell.text[-1] == '(' && is_amount(cell, style.decimal)) return PT_SAW_TEXT;
    pt_scanner text = pt_scan(cell);
    skip_spaces(&text);
    unsigned saw = text.at == text.end && !job.bracketed ? PT_SAW_TEXT : 0;
    for (bool first = true; text.at < text.end && !(saw & PT_SAW_TEXT); first = false) {
        const pt_string_view word = pt_without_numpy(scan_word(&text, style.colons));
        skip_spaces(&text);
        if (skip_punctuation(&text, style.colons)) skip_spaces(&text);
        job.one_word = first && text.at == text.end;
        saw |= pt_string_view_has(word, ',') ? put_with_comma(&job, word) : put_without_comma(&job, word);
    }
    plain->length = job.length;
    return saw & PT_SAW_TEXT ? PT_SAW_TEXT : saw & PT_SAW_AMBIGUITY ? PT_SAW_AMBIGUITY : saw;
}

static bool is_symbol(char c) {
    return (unsigned char)c >= 0x80 || pt_string_view_has(pt_string_view_of("$%()+- "), c);
}

bool pt_resembles_amount(pt_string_view cell) {
    pt_scanner text = pt_scan(cell);
    while (text.at < text.end && is_symbol(*text.at)) text.at++;
    while (text.at < text.end && is_symbol(text.end[-1])) text.end--;
    const pt_string_view inner = pt_scan_rest(text);
    if (!inner.length || !pt_is_digit(text.end[-1])) return false;
    return read_word(inner, '.').valid || pt_is_decimal_comma(inner);
}

pontis_error *pt_refuse_numbers(pt_string_view cell, unsigned saw) {
    if (saw & PT_SAW_AMBIGUITY) return PT_ERROR(PT_EMISMATCH, "%s " PT_SEVERAL_READINGS, pt_show(cell).text);
    if (pt_is_sheet_error(cell))
        return PT_ERROR(PT_EDATA, "%s is a spreadsheet's error: mend the cell, or empty it",
                        pt_show(cell).text);
    return PT_ERROR(PT_EDATA, "%s is not a number%s", pt_show(cell).text,
                    pt_is_decimal_comma(cell) ? " without --decimal comma" : "");
}

static unsigned number_flags(pt_string_view token, float value) {
    const float size = fabsf(value);
    unsigned saw = (value != 0 && value != 1 ? PT_SAW_NON_BINARY : 0) | (value < 0 ? PT_SAW_NEGATIVE : 0);
    if (size < MAX_EXACT_FLOAT && size != (float)(int32_t)size) return saw | PT_SAW_FRACTION | PT_SAW_FLOAT;
    pt_scanner text = pt_scan(pt_whole_part(token));
    if (!pt_skip(&text, '-')) pt_skip(&text, '+');
    const pt_string_view digits = pt_scan_rest(text);
    if (pt_skip_digits(&text) != digits.length) return saw | PT_SAW_FLOAT;
    if (digits.length > 1 && token.text[0] == '0') saw |= PT_SAW_PADDING;
    uint64_t exact = 0;
    if (size < MAX_EXACT_FLOAT) return saw;
    if (!pt_parse_u64(digits.text, digits.length, &exact)) return saw | PT_SAW_ROUNDING | PT_SAW_FLOAT;
    return saw | ((long double)exact != size ? PT_SAW_ROUNDING : 0) |
           (exact > INT64_MAX && value > 0 ? PT_SAW_UNSIGNED : 0);
}

PT_INLINE bool measure_plain(pt_string_view cell, pt_cell_shape *shape) {
    size_t nans = 0;
    pt_scanner tokens = pt_tokens_of(cell);
    for (pt_string_view token; pt_tokens_next(&tokens, &token); shape->width++) {
        float value = 1;
        if (token.length == 1 && token.text[0] == '0') continue;
        if (token.length > 1 || token.text[0] != '1') {
            if (!pt_parse_float(token, &value)) return false;
            nans += isnan(value) != 0;
            if (!isnan(value)) shape->saw |= number_flags(token, value);
        }
        shape->ones += value == 1;
        shape->where = value == 1 ? shape->width : shape->where;
    }
    shape->saw = nans && nans == shape->width ? PT_SAW_NA : shape->saw | PT_SAW_NUMBERS;
    return true;
}

pt_cell_shape pt_shape_of(pt_string_view cell, pt_number_style style, char *scratch) {
    pt_cell_shape shape = {0};
    if (pt_may_be_plain(cell, style.decimal) && measure_plain(cell, &shape)) return shape;
    if (pt_is_na(cell)) return (pt_cell_shape){.saw = PT_SAW_NA};
    pt_string_view plain = {0};
    shape = (pt_cell_shape){.saw = pt_normalize(cell, style, scratch, &plain)};
    if (!(shape.saw & (PT_SAW_TEXT | PT_SAW_AMBIGUITY))) measure_plain(plain, &shape);
    /* Where no comma is a decimal one, those that separate contradict nothing. */
    if (style.decimal < PT_DECIMAL_COMMA && style.use != PT_LIST_OF_WHOLES)
        shape.saw &= ~(unsigned)PT_SAW_LISTING_COMMA;
    return shape;
}
