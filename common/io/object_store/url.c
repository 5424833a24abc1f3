#include "common/io/object_store/url.h"

#include <ctype.h>
#include <limits.h>

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define UNRESERVED LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._~"

bool pt_is_url(const char *location) {
    const size_t scheme = strspn(location, LOWER_AND_DIGITS);
    return scheme && !strncmp(location + scheme, "://", 3);
}

/* A secret key may have a slash, which ends the authority before the "@". */
static bool has_credentials(const pt_url *url, const char *rest) {
    const char *colon = strrchr(url->authority, ':');
    if (strchr(url->authority, '@')) return true;
    if (!colon || !strchr(rest, '@') || strchr(colon, ']')) return false;
    return !strncmp(url->scheme, "s3", 2) || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")];
}

pontis_error *pt_url_parse(const char *location, pt_arena *memory, pt_url *out) {
    const char *authority = strchr(location, ':') + 3, *rest = authority + strcspn(authority, "/");
    char *path = pt_arena_alloc(memory, strlen(rest) + 1, 1);
    *out = (pt_url){.text = location,
                    .scheme = pt_arena_text(memory, location, strcspn(location, ":")),
                    .authority = pt_arena_text(memory, authority, (size_t)(rest - authority)),
                    .path = path};
    if (!path || !out->scheme || !out->authority) return pt_out_of_memory();
    if (has_credentials(out, rest))
        return PT_ERROR(PT_EINVAL, "a %s:// URL takes no user or password: they go in the environment",
                        out->scheme);
    /* It may be a pt_path that was cut. */
    if (strlen(location) >= PATH_MAX) return PT_OS_ERROR(ENAMETOOLONG, "%.200s...", location);
    if (out->authority[strspn(out->authority, UNRESERVED ":[]")])
        return PT_ERROR(PT_EINVAL, "%s: \"%s\" is no bucket or host", location, out->authority);
    for (char *end = path; *(rest += strspn(rest, "/"));) {
        const size_t length = strcspn(rest, "/");
        if (length <= 2 && strspn(rest, ".") == length)
            return PT_ERROR(PT_EINVAL, "%s: a URL cannot have . or .. in its path", location);
        if (end > path) *end++ = '/';
        end = mempcpy(end, rest, length);
        rest += length;
    }
    return NULL;
}

char *pt_url_encode(pt_arena *memory, const char *text, const char *kept) {
    char *encoded = text ? pt_arena_alloc(memory, 3 * strlen(text) + 1, 1) : NULL;
    for (char *end = encoded; end && *text; text++)
        if (strchr(UNRESERVED, *text) || strchr(kept, *text))
            *end++ = *text;
        else
            end += sprintf(end, "%%%02X", (unsigned char)*text);
    return encoded;
}

void pt_url_decode(char *text) {
    char *end = text;
    for (; *text; text++)
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *end++ = (char)strtoul((const char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        } else {
            *end++ = *text == '+' ? (char)' ' : *text;
        }
    *end = '\0';
}
