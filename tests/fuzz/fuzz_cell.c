/* Every reader of a cell, on one text, in every style. */
#include <math.h>
#include <stdlib.h>

#include "tests/fuzz/import.h"
#include "tools/partition/schema/cell.h"
#include "tools/partition/schema/class_list.h"

static void require(bool holds) {
    if (!holds) abort();
}

static void check_written_float(pt_string_view bytes) {
    float value = 0, back = 0;
    memcpy(&value, bytes.text, PT_MIN(bytes.length, sizeof value));
    char text[24];
    require(pt_parse_float((pt_string_view){text, pt_write_float(value, text)}, &back));
    require(isnan(value) ? isnan(back) : back == value && !signbit(back) == !signbit(value));
}

/* What is respelled parses as floats, as many as the cell's shape says. */
static void check_numbers(pt_string_view cell, pt_number_style style, char *scratch) {
    const pt_cell_shape shape = pt_shape_of(cell, style, scratch);
    pt_string_view plain = {0};
    if (pt_normalize(cell, style, scratch, &plain) & (PT_SAW_TEXT | PT_SAW_AMBIGUITY)) return;
    size_t count = 0;
    float value = 0;
    pt_scanner tokens = pt_tokens_of(plain);
    for (pt_string_view token; pt_tokens_next(&tokens, &token); count++)
        require(pt_parse_float(token, &value));
    require(shape.saw & PT_SAW_NA || (shape.saw & PT_SAW_NUMBERS && shape.width == count));
}

static void check_items(pt_string_view cell, bool spaces, bool colons, char *scratch) {
    pt_class_list items = pt_class_list_of(cell,
                                           spaces            ? PT_BY_SPACES
                                           : cell.length % 2 ? PT_BY_BARS
                                                             : PT_BY_PUNCTUATION,
                                           colons, scratch);
    size_t count = 0;
    for (pt_string_view item; pt_class_list_next(&items, &item);) require(++count <= cell.length / 2 + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const pt_string_view cell = {(const char *)data, size};
    char *scratch = malloc(PT_MAX(2 * size, 1)); /* no larger than promised, so that ASan sees an overrun */
    require(scratch);
    int64_t whole = 0;
    float weight = 0;
    pt_split split = PT_NO_SPLIT;
    for (pt_decimal decimal = 0; decimal <= PT_DECIMAL_LIKELY_COMMA; decimal++) {
        for (pt_number_use use = 0; use <= PT_LIST_OF_WHOLES; use++)
            check_numbers(cell, (pt_number_style){decimal, use, size % 2}, scratch);
        pontis_error *err = pt_cell_weight(cell, decimal, &weight);
        require(err ? !(decimal == PT_DECIMAL_COMMA && pt_is_decimal_comma(cell) && err->code != PT_EDATA)
                    : weight >= 0 && isfinite(weight));
        pt_error_free(err);
        pt_error_free(pt_cell_int64(cell, decimal, PT_SECONDS, &whole));
    }
    for (pt_time_unit unit = 0; unit <= PT_NANOSECONDS; unit++)
        pt_error_free(pt_cell_time(cell, unit, &whole));
    if (size) pt_error_free(pt_check_text_id(cell, false, true));
    for (int way = 0; way < 4; way++) check_items(cell, way % 2, way / 2, scratch);
    pt_error_free(pt_cell_split(cell, &split));
    require(!pt_is_decimal_comma(cell) || pt_resembles_amount(cell));
    check_written_float(cell);
    free(scratch);
    return 0;
}
