/* The scanner, with the escapes that sources' strings have. */
#pragma once

#include <utf8proc.h>

#include "common/base/scanner.h"

/* Takes an escape such as \u00e9, with this letter and so many digits, or else takes nothing. */
static inline bool pt_scan_hex_escape(pt_scanner *text, char letter, size_t digits, long *code) {
    char hex[9] = "";
    if (pt_scan_rest(*text).length < 2 + digits || text->at[0] != '\\' || text->at[1] != letter) return false;
    if (strspn(memcpy(hex, text->at + 2, digits), "0123456789abcdefABCDEF") < digits) return false;
    *code = strtol(hex, NULL, 16);
    text->at += 2 + digits;
    return true;
}

/* Takes an escape of JSON or Python, and writes what it stands for. Returns how many bytes that is, or 0 for
 * a bad one. \xe9 is one byte, as in Python 2, unless the string is `unicode`. */
static inline size_t pt_unescape(pt_scanner *text, bool unicode, char *out) {
    static const char letters[] = "'\"\\/bfnrt", meanings[] = "'\"\\/\b\f\n\r\t";
    const char *letter = text->at[1] ? strchr(letters, text->at[1]) : NULL;
    long code = letter ? meanings[letter - letters] : -1, low = 0;
    text->at += letter ? 2 : 0;
    if (!letter && pt_scan_hex_escape(text, 'x', 2, &code) && !unicode) {
        *out = (char)code;
        return 1;
    }
    if (code < 0 && !pt_scan_hex_escape(text, 'u', 4, &code)) pt_scan_hex_escape(text, 'U', 8, &code);
    if (code >> 10 == 0xd800 >> 10 && pt_scan_hex_escape(text, 'u', 4, &low) && low >> 10 == 0xdc00 >> 10)
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff); /* a pair of UTF-16 */
    return utf8proc_codepoint_valid((int32_t)code)
               ? (size_t)utf8proc_encode_char((int32_t)code, (uint8_t *)out)
               : 0;
}
