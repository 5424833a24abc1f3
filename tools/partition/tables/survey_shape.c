/* What the numbers of one cell are like. */
#include <math.h>

#include "common/base/text.h"
#include "tools/partition/schema/cell.h"
#include "tools/partition/tables/survey_parts.h"

#define LARGEST_EXACT_FLOAT 0x1p24F

static bool is_rounded_integer(pt_string_view token, float size) {
    pt_scanner text = pt_scan(pt_whole_part(token));
    if (!pt_skip(&text, '-')) pt_skip(&text, '+');
    const pt_string_view digits = pt_scan_rest(text);
    if (pt_skip_digits(&text) != digits.length) return false;
    uint64_t exact = 0;
    return !pt_parse_u64(digits.text, digits.length, &exact) || (long double)exact != (long double)size;
}

static unsigned look_at(pt_string_view token, float value) {
    const float size = fabsf(value);
    const unsigned saw = value != 0 && value != 1 ? PT_SAW_NON_BINARY : 0;
    if (!(size < LARGEST_EXACT_FLOAT)) return saw | (is_rounded_integer(token, size) ? PT_SAW_ROUNDING : 0);
    if (size != (float)(int32_t)size) return saw | PT_SAW_FRACTION;
    return saw |
           (token.length > 1 && token.text[0] == '0' && pt_is_digit(token.text[1]) ? PT_SAW_PADDING : 0);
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
            if (!isnan(value)) shape->saw |= look_at(token, value);
        }
        shape->ones += value == 1;
        shape->where = value == 1 ? shape->width : shape->where;
    }
    shape->saw = nans && nans == shape->width ? PT_SAW_MARK : shape->saw | PT_SAW_NUMBERS;
    return true;
}

pt_cell_shape pt_shape_of(pt_string_view cell, pt_number_style style, char *room) {
    pt_cell_shape shape = {0};
    if (pt_may_be_plain(cell, style.decimal) && measure_plain(cell, &shape)) return shape;
    if (pt_is_missing_mark(cell)) return (pt_cell_shape){.saw = PT_SAW_MARK};
    pt_string_view plain = {0};
    shape = (pt_cell_shape){.saw = pt_respell(cell, style, room, &plain)};
    if (!(shape.saw & (PT_SAW_TEXT | PT_SAW_AMBIGUITY))) measure_plain(plain, &shape);
    /* Where no comma is a decimal one, those that separate contradict nothing. */
    if (style.decimal < PT_DECIMAL_COMMA && style.use != PT_LIST_OF_WHOLES)
        shape.saw &= ~(unsigned)PT_SAW_LISTING_COMMA;
    return shape;
}
