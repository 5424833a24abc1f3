/* A cursor over text, for the parsers of cells and tokens. It is all inline, since it runs for every cell. */
#pragma once

#include "common/base/text.h"

typedef struct {
    const char *at, *end;
} pt_scanner;

PT_INLINE pt_scanner pt_scan(pt_string_view text) {
    return (pt_scanner){text.text, text.text + text.length};
}

PT_INLINE pt_string_view pt_scan_rest(pt_scanner text) {
    return (pt_string_view){text.at, (size_t)(text.end - text.at)};
}

PT_INLINE bool pt_is_digit(char c) {
    return c >= '0' && c <= '9';
}

PT_INLINE bool pt_is_blank(char c) {
    return c <= ' ' && (c == ' ' || (c >= '\t' && c <= '\r'));
}

PT_INLINE bool pt_string_view_has(pt_string_view text, char c) {
    return text.length && memchr(text.text, c, text.length);
}

PT_INLINE bool pt_same_text(pt_string_view a, pt_string_view b) {
    return a.length == b.length && !memcmp(a.text, b.text, a.length);
}

/* Without any of `marks` at its end. */
PT_INLINE pt_string_view pt_trim_end(pt_string_view text, const char *marks) {
    while (text.length && *strchrnul(marks, text.text[text.length - 1])) text.length--;
    return text;
}

/* Whether it is one of the words, in any letter case. NULL ends them. */
PT_INLINE bool pt_is_one_of(pt_string_view text, const char *const *words) {
    while (*words && !pt_string_view_is(text, *words)) words++;
    return *words != NULL;
}
#define PT_IS_ONE_OF(text, ...) pt_is_one_of(text, (const char *const[]){__VA_ARGS__, NULL})

PT_INLINE bool pt_skip(pt_scanner *text, char c) {
    const bool found = text->at < text->end && *text->at == c;
    text->at += found;
    return found;
}

PT_INLINE bool pt_skip_text(pt_scanner *text, const char *word) {
    const bool found = pt_scan_rest(*text).length >= strlen(word) && !memcmp(text->at, word, strlen(word));
    if (found) text->at += strlen(word);
    return found;
}

/* Returns how many there were. With too many, *value wraps. */
PT_INLINE size_t pt_scan_digits(pt_scanner *text, uint64_t *value) {
    const char *start = text->at;
    for (; text->at < text->end && pt_is_digit(*text->at); text->at++)
        *value = *value * 10 + (uint64_t)(*text->at - '0');
    return (size_t)(text->at - start);
}

PT_INLINE size_t pt_skip_digits(pt_scanner *text) {
    uint64_t unused = 0;
    return pt_scan_digits(text, &unused);
}
