/* Cells of numbers. Most are plain, and are read as they stand. pt_respell() makes the others plain. */
#pragma once

#include "tools/partition/schema/settings.h"
#include "tools/partition/sources/scanner.h"

#define PT_HIVE_ITEMS '\2' /* between the items of an array */

/* What a cell can show, as bits. Those below PT_SAW_NUMBERS are rare, and a survey keeps an example of each.
 */
enum {
    PT_SAW_TEXT = 1 << 0,
    PT_SAW_AMBIGUITY = 1 << 1,   /* numbers that --decimal must decide */
    PT_SAW_MARK = 1 << 2,        /* NA, or a vector of NaN */
    PT_SAW_SHEET_ERROR = 1 << 3, /* #DIV/0! */
    PT_SAW_DATE = 1 << 4,
    PT_SAW_ODD_DATE = 1 << 5,       /* 31/01/2024 */
    PT_SAW_AMOUNT = 1 << 6,         /* $12, 12% */
    PT_SAW_PADDING = 1 << 7,        /* 007 */
    PT_SAW_ROUNDING = 1 << 8,       /* a whole number that a float does not hold */
    PT_SAW_DECIMAL_COMMA = 1 << 9,  /* 0,5 */
    PT_SAW_LISTING_COMMA = 1 << 10, /* 1,2,3 */
    PT_SAW_DOUBTFUL_LIST = 1 << 11, /* 1,5, taken for two numbers */
    PT_SAW_THOUSANDS = 1 << 12,     /* 1,234, taken for something else */
    PT_SAW_WORDS = 1 << 13,         /* a label of several, between spaces */
    PT_SAW_BARE_COMMAS = 1 << 14,   /* likewise, between commas, without brackets */
    PT_SAW_NUMBERS = 1 << 15,
    PT_SAW_FRACTION = 1 << 16,
    PT_SAW_NON_BINARY = 1 << 17,
    PT_SAW_ITEMS = 1 << 18,       /* a label of several, even if spaces separate nothing */
    PT_SAW_PUNCTUATION = 1 << 19, /* a label with ; | , or quotes */
    PT_SAW_NAME = 1 << 20,        /* any label but a mark, where each is one class */
};

/* What is expected of a cell settles some of its commas. */
typedef enum { PT_VECTOR, PT_ONE_NUMBER, PT_LIST_OF_FLOATS, PT_LIST_OF_WHOLES } pt_number_use;

typedef struct {
    pt_decimal decimal;
    pt_number_use use;
    bool colons; /* they separate */
} pt_number_style;

/* Writes the numbers of `cell` with decimal points and between spaces, into twice as many bytes of `room` at
 * most. Returns what it saw; with PT_SAW_TEXT or PT_SAW_AMBIGUITY, *plain is of no use. */
unsigned pt_respell(pt_string_view cell, pt_number_style style, char *room, pt_string_view *plain);
/* Why pt_respell() gave nothing. */
pontis_error *pt_refuse_numbers(pt_string_view cell, unsigned saw);

/* Digits with nothing but signs and symbols around them, such as $1,200 or 12 % or (3.5). */
bool pt_resembles_amount(pt_string_view cell);

/* "0.5" of "np.float64(0.5)", as NumPy 2 prints the items of a list. */
pt_string_view pt_without_numpy(pt_string_view word);

/* Takes away [...], {...}, or (...) around several items. */
bool pt_unwrap(pt_string_view *cell);

/* Whether tokens that parse mean what they seem to. */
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
