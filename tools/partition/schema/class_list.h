/* The names in a list of classes: `a b`, `a;b`, `a|b`, `a,b`, `[a, b]` or `["New York", 'x']`. */
#pragma once

#include "tools/partition/schema/numbers.h"

typedef struct {
    pt_scanner text;
    bool spaces, commas, colons; /* they separate */
    bool bracketed;
    char *scratch;
    unsigned saw; /* so far: PT_SAW_PUNCTUATION, PT_SAW_BARE_COMMAS and PT_SAW_BARS */
} pt_class_list;

/* Between numbers, spaces separate in any case. `scratch` is as long as the cell. */
pt_class_list pt_class_list_of(pt_string_view cell, pt_separators separators, bool colons, char *scratch);
/* The item lasts until the next call. */
bool pt_class_list_next(pt_class_list *items, pt_string_view *item);

/* Whether a label is the one that stands for none. 7.0 is 7, since an array may hold classes as floats. */
static inline bool pt_is_missing_class(pt_string_view cell, pt_string_view missing) {
    return missing.length && pt_same_text(pt_without_zero_fraction(cell), pt_without_zero_fraction(missing));
}
