/* Numbers to and from text, whatever the locale, and sizes and times as people read them. */
#pragma once

#include "common/base/base.h"

/* Each takes the whole text or fails: no spaces, no trailing characters, no overflow. */
bool pt_parse_u64(const char *text, size_t length, uint64_t *out);
bool pt_parse_i64(const char *text, size_t length, int64_t *out);
/* Fails on NaN and the infinities too. */
bool pt_parse_double(const char *text, double *out);

/* The length of the longest start of `text` that is valid UTF-8. */
size_t pt_utf8_prefix(const char *text, size_t length);

/* Returned by value, so that a call can be an argument: printf("%s", pt_bytes_text(n).text). */
typedef struct {
    char text[32];
} pt_short_text;

pt_short_text pt_double_text(double value);    /* the fewest digits that read back exactly */
pt_short_text pt_float_text(float value);      /* likewise */
pt_short_text pt_count_text(uint64_t count);   /* 1,234,567 */
pt_short_text pt_bytes_text(uint64_t bytes);   /* 1.2 GiB */
pt_short_text pt_seconds_text(double seconds); /* 4.2 s, 3 min 05 s, 2 h 10 min */
