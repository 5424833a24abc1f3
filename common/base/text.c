#include "common/base/text.h"

#include <ctype.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>

#define WHITE_SPACE " \t\n\v\f\r"
#define BYTES_SHOWN 40

static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* A program that embeds the library may have set a locale with decimal commas. */
static locale_t enter_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}

bool pt_parse_u64(const char *text, size_t length, uint64_t *out) {
    uint64_t value = 0;
    size_t i = 0;
    /* Four digits at a time, while they cannot overflow: ids in tables are most of an import's parsing. */
    for (uint32_t four = 0; i + sizeof four <= PT_MIN(length, 16); i += sizeof four) {
        memcpy(&four, text + i, sizeof four);
        four ^= 0x30303030U;
        if ((four | (four + 0x06060606U)) & 0xf0f0f0f0U) return false;
        four = (four * 10 + (four >> 8)) & 0x00ff00ffU;
        value = value * 10000 + ((four * 100 + (four >> 16)) & 0xffffU);
    }
    for (; i < length; i++) {
        const unsigned digit = (unsigned char)text[i] - (unsigned)'0';
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value)) return false;
        if (__builtin_add_overflow(value, digit, &value)) return false;
    }
    *out = value;
    return length > 0;
}

bool pt_parse_i64(const char *text, size_t length, int64_t *out) {
    const bool negative = length && text[0] == '-';
    const size_t sign = negative || (length && text[0] == '+');
    uint64_t magnitude = 0;
    if (!pt_parse_u64(text + sign, length - sign, &magnitude)) return false;
    if (magnitude > (uint64_t)INT64_MAX + negative) return false;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool pt_parse_double(const char *text, double *out) {
    char *end = NULL;
    const locale_t before = enter_c_locale();
    *out = strtod(text, &end);
    uselocale(before);
    return end != text && !*end && !isspace((unsigned char)*text) && isfinite(*out);
}

bool pt_parse_finite_float(const char *text, float *out) {
    char *end = NULL;
    const locale_t before = enter_c_locale();
    *out = strtof(text, &end);
    uselocale(before);
    return end != text && !*end && !isspace((unsigned char)*text) && isfinite(*out);
}

size_t pt_utf8_prefix(const char *text, size_t length) {
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t at = 0;
    while (at < length) {
        const unsigned lead = bytes[at];
        const size_t more = (size_t)(lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
        if (lead >= 0x80 && (!more || lead > 0xf4 || more >= length - at)) break;
        uint32_t point = more ? lead & (0x3fU >> more) : lead;
        for (size_t i = 1; i <= more; i++) {
            if ((bytes[at + i] & 0xc0) != 0x80) return at;
            point = point << 6 | (bytes[at + i] & 0x3fU);
        }
        if (point < smallest[more] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) break;
        at += 1 + more;
    }
    return at;
}

pt_string_view pt_string_view_of(const char *text) {
    return (pt_string_view){text, strlen(text)};
}

bool pt_string_view_is(pt_string_view view, const char *word) {
    return view.length == strlen(word) && !strncasecmp(view.text, word, view.length);
}

char *pt_trim(char *text) {
    text += strspn(text, WHITE_SPACE);
    for (size_t end = strlen(text); end && strchr(WHITE_SPACE, text[end - 1]); end--) text[end - 1] = '\0';
    return text;
}

pontis_error *pt_require_text(pt_string_view view, const char *what) {
    if (memchr(view.text, 0, view.length))
        return PT_ERROR(PT_EDATA, "%s %s has a NUL byte", what, pt_show(view).text);
    if (pt_utf8_prefix(view.text, view.length) == view.length) return NULL;
    return PT_ERROR(PT_EDATA, "%s %s is not UTF-8: name the file's encoding with --encoding", what,
                    pt_show(view).text);
}

pt_shown pt_show(pt_string_view view) {
    pt_shown shown = {"\""};
    size_t at = 1, i = 0;
    for (size_t valid_end = 0; i < view.length && i < BYTES_SHOWN; i++) {
        if (i >= valid_end)
            valid_end = i + pt_utf8_prefix(view.text + i, PT_MIN(view.length, BYTES_SHOWN) - i);
        const unsigned char byte = (unsigned char)view.text[i];
        const bool plain = i < valid_end && byte >= ' ' && byte != 0x7f;
        at += (size_t)snprintf(shown.text + at, sizeof shown.text - at, plain ? "%c" : "\\x%02x", byte);
    }
    snprintf(shown.text + at, sizeof shown.text - at, "%s\"", i < view.length ? "..." : "");
    return shown;
}

static pt_short_text shortest(double value, bool single) {
    pt_short_text out;
    const locale_t before = enter_c_locale();
    for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value);
        if ((single ? strtof(out.text, NULL) : strtod(out.text, NULL)) == value) break;
    }
    uselocale(before);
    return out;
}

pt_short_text pt_double_text(double value) {
    return shortest(value, false);
}

pt_short_text pt_float_text(float value) {
    return shortest(value, true);
}

pt_short_text pt_count_text(uint64_t count) {
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    pt_short_text out = {{0}};
    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0) out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

pt_short_text pt_bytes_text(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    while (bytes >> (10 * unit) >= 1024) unit++;
    pt_short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, ldexp((double)bytes, -10 * (int)unit),
             units[unit]);
    return out;
}

pt_short_text pt_seconds_text(double seconds) {
    pt_short_text out;
    const int whole = seconds > 0 ? (int)PT_MIN(seconds, 1e9) : 0;
    if (whole < 60)
        snprintf(out.text, sizeof out.text, "%.1f s", seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%d min %02d s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%d h %02d min", whole / 3600, whole / 60 % 60);
    return out;
}
