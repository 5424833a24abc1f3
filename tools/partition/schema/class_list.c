#include "tools/partition/schema/class_list.h"

static bool is_punctuation(const pt_class_list *items, char c) {
    return (c == ',' && items->commas) || c == ';' || c == '|' || c == PT_HIVE_ITEMS ||
           (c == ':' && items->colons);
}

pt_class_list pt_class_list_of(pt_string_view cell, pt_separators separators, bool colons, char *scratch) {
    pt_class_list items = {
        .spaces = true, .colons = colons, .bracketed = pt_unwrap(&cell), .scratch = scratch};
    items.text = pt_scan(cell);
    items.commas = separators != PT_BY_BARS || items.bracketed;
    for (const char *at = cell.text; separators && items.spaces && at < items.text.end; at++)
        items.spaces =
            pt_is_digit(*at) || pt_is_blank(*at) || is_punctuation(&items, *at) || *at == '-' || *at == '.';
    return items;
}

/* One byte, or what the escape of a quote or a character stands for. Returns how many it wrote. */
static size_t unescape(pt_scanner *text, char *out) {
    pt_scanner after = *text;
    const bool is_escape = *text->at == '\\' && text->end - text->at > 1 && strchr("u\"'\\/", text->at[1]);
    const size_t length = is_escape ? pt_unescape(&after, true, out) : 0;
    if (length && *out) {
        *text = after;
        return length;
    }
    *out = *text->at++;
    return 1;
}

/* A quote that does not close where an item may end is part of a name, as in '90s. */
static bool scan_quoted(pt_class_list *items, pt_string_view *item) {
    pt_scanner text = items->text;
    const char quote = *text.at++;
    if (quote != '"' && quote != '\'') return false;
    size_t length = 0;
    while (text.at < text.end && *text.at != quote) length += unescape(&text, items->scratch + length);
    if (!pt_skip(&text, quote)) return false;
    if (text.at < text.end && !pt_is_blank(*text.at) && !is_punctuation(items, *text.at)) return false;
    items->text = text;
    items->saw |= PT_SAW_PUNCTUATION;
    *item = (pt_string_view){items->scratch, length};
    return true;
}

static pt_string_view scan_bare(pt_class_list *items) {
    pt_scanner *text = &items->text;
    pt_string_view item = {text->at, 0};
    for (; text->at < text->end && !is_punctuation(items, *text->at); text->at++)
        if (!pt_is_blank(*text->at))
            item.length = (size_t)(text->at + 1 - item.text);
        else if (items->spaces)
            break;
    const pt_string_view inner = pt_without_numpy(item);
    const bool is_quoted = inner.length < item.length && inner.length > 2 && inner.text[0] == '\'';
    return is_quoted ? (pt_string_view){inner.text + 1, inner.length - 2} : inner;
}

bool pt_class_list_next(pt_class_list *items, pt_string_view *item) {
    pt_scanner *text = &items->text;
    *item = (pt_string_view){text->at, 0};
    while (text->at < text->end && !item->length) {
        if (is_punctuation(items, *text->at))
            items->saw |= PT_SAW_PUNCTUATION | (*text->at++ != ',' ? PT_SAW_BARS
                                                : items->bracketed ? 0
                                                                   : PT_SAW_BARE_COMMAS);
        else if (pt_is_blank(*text->at))
            text->at++;
        else if (!scan_quoted(items, item))
            *item = scan_bare(items);
    }
    return item->length > 0;
}
