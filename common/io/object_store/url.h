/* Locations in a store: SCHEME://AUTHORITY/PATH. The path is taken as typed, without percent-decoding. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

typedef struct {
    const char *text; /* as given, for messages */
    const char *scheme, *authority;
    const char *path; /* without a slash at either end, or two in a row; "" for the top */
} pt_url;

bool pt_is_url(const char *location);
/* `location` is a URL, and is kept. */
pontis_error *pt_url_parse(const char *location, pt_arena *memory, pt_url *out);
/* Percent-encodes all but letters, digits, "-._~" and the characters in `kept`. NULL when memory runs out. */
char *pt_url_encode(pt_arena *memory, const char *text, const char *kept);
/* Undoes that in place, reading "+" as a space. */
void pt_url_decode(char *text);
