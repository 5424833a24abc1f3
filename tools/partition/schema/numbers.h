/* Cells of numbers. Most are plain, such as `1 2 3` or `[1, 2]`, and are read as they stand, by inline code.
 * pt_normalize() rewrites the others as plain ones, or says that they can be read in several ways. */
#pragma once

#include "tools/partition/schema/settings.h"
#include "tools/partition/sources/float_text.h"

#define PT_HIVE_ITEMS '\2' /* between the items of an array */

/* What a cell can show, as bits. Those below PT_SAW_NUMBERS are rare, and an example of each is kept. */
enum {
    PT_SAW_TEXT = 1 << 0,
    PT_SAW_AMBIGUITY = 1 << 1,   /* numbers that --decimal must decide */
    PT_SAW_NA = 1 << 2,          /* NA, or a vector of NaN */
    PT_SAW_SHEET_ERROR = 1 << 3, /* #DIV/0! */
    PT_SAW_DATE = 1 << 4,
    PT_SAW_LOCAL_DATE = 1 << 5,     /* 31/01/2024 */
    PT_SAW_AMOUNT = 1 << 6,         /* $12, 12% */
    PT_SAW_PADDING = 1 << 7,        /* 007 */
    PT_SAW_ROUNDING = 1 << 8,       /* a whole number that a float does not hold */
    PT_SAW_DECIMAL_COMMA = 1 << 9,  /* 0,5 */
    PT_SAW_LISTING_COMMA = 1 << 10, /* 1,2,3 */
    PT_SAW_LIKELY_LIST = 1 << 11,   /* 1,5, taken for two numbers */
    PT_SAW_THOUSANDS = 1 << 12,     /* 1,234, taken for something else */
    PT_SAW_WORDS = 1 << 13,         /* a label of several, between spaces */
    PT_SAW_BARE_COMMAS = 1 << 14,   /* likewise, between commas, without brackets */
    PT_SAW_NUMBERS = 1 << 15,
    PT_SAW_FRACTION = 1 << 16,
    PT_SAW_NON_BINARY = 1 << 17,
    PT_SAW_ITEMS = 1 << 18,       /* a label of several, even if spaces separate nothing */
    PT_SAW_PUNCTUATION = 1 << 19, /* a label with ; | , or quotes */
    PT_SAW_NAME = 1 << 20,        /* any label but NA, where each is one class */
    PT_SAW_FLOAT = 1 << 21,       /* a number that is not written as a whole one */
    PT_SAW_NEGATIVE = 1 << 22,
    PT_SAW_UNSIGNED = 1 << 23, /* a whole number beyond int64 */
    PT_SAW_BARS = 1 << 24,     /* a list with | or ; */
};

/* What the column expects, which decides what some commas mean. */
typedef enum { PT_VECTOR, PT_ONE_NUMBER, PT_LIST_OF_FLOATS, PT_LIST_OF_WHOLES } pt_number_use;

typedef struct {
    pt_decimal decimal;
    pt_number_use use;
    bool colons; /* they separate */
} pt_number_style;

/* Writes the numbers of `cell` with decimal points and between spaces, into twice as many bytes of `scratch`
 * at most. Returns what it saw; with PT_SAW_TEXT or PT_SAW_AMBIGUITY, *plain is of no use. */
unsigned pt_normalize(pt_string_view cell, pt_number_style style, char *scratch, pt_string_view *plain);
#define PT_SEVERAL_READINGS                                                                                  \
    "can be read in several ways: --decimal comma reads 1,5 as a fraction and 1.234 as thousands; "          \
    "--decimal point reads 1.5 as a fraction and 1,5 as a list"
/* Why pt_normalize() gave nothing. */
pontis_error *pt_refuse_numbers(pt_string_view cell, unsigned saw);

typedef struct {
    unsigned saw;
    size_t width;       /* with PT_SAW_NUMBERS; and if all are 0 or 1, */
    size_t ones, where; /* how many are 1, and the last of them */
} pt_cell_shape;

/* Sees one of PT_SAW_NUMBERS, PT_SAW_NA, PT_SAW_AMBIGUITY and PT_SAW_TEXT. `scratch` is twice the cell. */
pt_cell_shape pt_shape_of(pt_string_view cell, pt_number_style style, char *scratch);

static inline bool pt_is_binary_vector(pt_cell_shape shape) {
    return shape.saw & PT_SAW_NUMBERS && !(shape.saw & PT_SAW_NON_BINARY) && shape.width > 1;
}

/* Such as "12.0". */
bool pt_is_whole_float(pt_string_view cell);
/* #DIV/0!, #VALUE! and the like, in any language. */
bool pt_is_sheet_error(pt_string_view cell);
/* One number such as -0,5 or 1.234,5. */
bool pt_is_decimal_comma(pt_string_view cell);
/* Digits with nothing but signs and symbols around them, such as $1,200 or 12 % or (3.5). */
bool pt_resembles_amount(pt_string_view cell);

/* "0.5" of "np.float64(0.5)", as NumPy 2 prints the items of a list. */
pt_string_view pt_without_numpy(pt_string_view word);

/* Takes away [...], {...}, or (...) around several items. */
bool pt_unwrap(pt_string_view *cell);

/* NA, NaN, null and the like: how programs write a missing value. */
PT_INLINE bool pt_is_na(pt_string_view cell) {
    return cell.length && cell.length <= 4 && !pt_is_digit(cell.text[0]) &&
           PT_IS_ONE_OF(cell, "na", "nan", "nat", "n/a", "#n/a", "<na>", "null", "none", "\\n");
}

/* "12" of "12.0", which is how data frames write integers once one is missing. */
PT_INLINE pt_string_view pt_whole_part(pt_string_view token) {
    size_t end = token.length;
    while (end && token.text[end - 1] == '0') end--;
    return end && token.text[end - 1] == '.' ? (pt_string_view){token.text, end - 1} : token;
}

/* Likewise, but "v1.0" stays. */
PT_INLINE pt_string_view pt_without_zero_fraction(pt_string_view cell) {
    return pt_is_whole_float(cell) ? pt_whole_part(cell) : cell;
}

PT_INLINE pt_string_view pt_boolean_as_digit(pt_string_view word) {
    if (!word.length || pt_is_digit(*word.text) || !PT_IS_ONE_OF(word, "true", "false")) return word;
    return pt_string_view_of(word.length == strlen("true") ? "1" : "0");
}

/* False if a point in the cell may separate thousands. */
PT_INLINE bool pt_may_be_plain(pt_string_view cell, pt_decimal decimal) {
    return (decimal != PT_DECIMAL_COMMA && decimal != PT_DECIMAL_LIKELY_COMMA) ||
           !pt_string_view_has(cell, '.');
}

/* The tokens of a plain cell: `1 2 3` or `[1, 2, 3]`. */
PT_INLINE pt_scanner pt_tokens_of(pt_string_view cell) {
    const size_t bracketed = cell.length > 1 && cell.text[0] == '[' && cell.text[cell.length - 1] == ']';
    return (pt_scanner){cell.text + bracketed, cell.text + cell.length - bracketed};
}

PT_INLINE bool pt_tokens_next(pt_scanner *tokens, pt_string_view *token) {
    const char *at = tokens->at;
    while (at < tokens->end && pt_is_blank(*at)) at++;
    token->text = at;
    while (at < tokens->end && !pt_is_blank(*at)) at++;
    token->length = (size_t)(at - token->text);
    token->length -= token->length > 1 && at[-1] == ',';
    tokens->at = at;
    return token->length > 0;
}
