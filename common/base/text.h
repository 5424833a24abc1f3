/* Views of text, numbers to and from text, and sizes and times as people read them. Nothing here depends on
 * the locale. */
#pragma once

#include "common/base/error.h"

/* Text that is not owned, and need not end in NUL. */
typedef struct {
    const char *text;
    size_t length;
} pt_string_view;

typedef struct {
    const char **items;
    size_t count;
} pt_text_list;

/* Gets each text of a listing, until it fails. */
typedef pontis_error *pt_text_visitor(void *context, const char *text);

pt_string_view pt_string_view_of(const char *text);
/* Whether it is `word`, in any letter case. */
bool pt_string_view_is(pt_string_view view, const char *word);

/* Each takes the whole text or fails: no spaces, no trailing characters, no overflow. */
bool pt_parse_u64(const char *text, size_t length, uint64_t *out);
bool pt_parse_i64(const char *text, size_t length, int64_t *out);
/* Fails on NaN and the infinities too. */
bool pt_parse_double(const char *text, double *out);
bool pt_parse_finite_float(const char *text, float *out);

/* The length of the longest start of `text` that is valid UTF-8. */
size_t pt_utf8_prefix(const char *text, size_t length);
/* Cuts the white space from both ends, in place. */
char *pt_trim(char *text);
/* Refuses what is not UTF-8 without NUL. `what` reads like "the id". */
pontis_error *pt_require_text(pt_string_view view, const char *what);

/* A user's text in quotes, for a message: cut short, and with odd bytes escaped. */
typedef struct {
    char text[200];
} pt_shown;

pt_shown pt_show(pt_string_view view);

/* Returned by value, so that a call can be an argument: printf("%s", pt_bytes_text(n).text). */
typedef struct {
    char text[32];
} pt_short_text;

pt_short_text pt_double_text(double value);    /* the fewest digits that read back exactly */
pt_short_text pt_float_text(float value);      /* likewise */
pt_short_text pt_count_text(uint64_t count);   /* 1,234,567 */
pt_short_text pt_bytes_text(uint64_t bytes);   /* 1.2 GiB */
pt_short_text pt_seconds_text(double seconds); /* 4.2 s, 3 min 05 s, 2 h 10 min */
