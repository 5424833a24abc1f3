#include "tools/partition/sources/json_tokens.h"

#include <string.h>
#include <utf8proc.h>

#include "common/base/text.h"

#define LOOKAHEAD 4 /* tells what kind a token is, and holds any one character */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef enum { BLANK, COMMENT, STRING, WORD, MARK } token_kind;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

static bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool ends_line(char c) {
    return c == '\n' || c == '\r';
}

static bool is_in_word(char c) {
    return is_digit(c) || c == '.' || c == '-' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '+' ||
           c == '_';
}

static token_kind kind_at(const char *at) {
    if (is_quote(*at) || ((*at == 'u' || *at == 'b') && is_quote(at[1]))) return STRING;
    if (is_in_word(*at)) return WORD;
    /* Files that were joined have marks in the middle. */
    if (is_blank(*at) || (*at == *BYTE_ORDER_MARK && !strncmp(at, BYTE_ORDER_MARK, 3))) return BLANK;
    return *at == '#' || (*at == '/' && (at[1] == '/' || at[1] == '*')) ? COMMENT : MARK;
}

/* NULL if it is not closed before `end`, or before its line ends. */
static const char *string_end(const char *at, const char *end, bool *line_ended) {
    at += !is_quote(*at);
    for (const char quote = *at++; at < end && !ends_line(*at); at++) {
        if (*at == quote) return at + 1;
        at += *at == '\\' && at + 1 < end && !ends_line(at[1]);
    }
    *line_ended = at < end;
    return NULL;
}

static const char *comment_end(const char *at, const char *end) {
    if (*at == '/' && at[1] == '*') {
        at = memmem(at + 2, (size_t)(end - at) - 2, "*/", 2);
        return at ? at + 2 : NULL;
    }
    while (at < end && !ends_line(*at)) at++;
    return at;
}

static const char *token_end(token_kind kind, const char *at, const char *end, bool *line_ended) {
    if (kind == STRING) return string_end(at, end, line_ended);
    if (kind == COMMENT) return comment_end(at, end);
    if (kind == BLANK && !is_blank(*at)) return at + strlen(BYTE_ORDER_MARK);
    while (kind == WORD ? is_in_word(*at) : is_blank(*at)) at++;
    return at;
}

/* Reads on until the window holds the whole token. */
static pontis_error *find_token(pt_json_tokens *tokens, token_kind kind, bool *in_text) {
    static const char *const names[] = {[COMMENT] = "comment", [STRING] = "string", [WORD] = "word"};
    for (pt_reader *input = &tokens->input;;) {
        const pt_string_view rest = pt_reader_unread(input);
        tokens->original = (pt_string_view){rest.text, 1};
        if (kind == MARK) return NULL;
        bool line_ended = false;
        const char *end = token_end(kind, rest.text, rest.text + rest.length, &line_ended);
        const size_t length = end ? (size_t)(end - rest.text) : rest.length;
        tokens->original.length = length;
        if (kind == BLANK) return NULL;
        if (line_ended || (!end && input->ended))
            return PT_ERROR(PT_EDATA, "the %s is not closed%s", names[kind],
                            line_ended ? " on its line" : ": is the file cut short?");
        if (length > PT_LONGEST_LINE)
            return PT_ERROR(PT_ELIMIT, "a %s is longer than %zu MiB", names[kind], PT_LONGEST_LINE >> 20);
        if (length < rest.length || input->ended) return NULL;
        pontis_error *err = pt_records_fill(input, length + 1, tokens->progress);
        *in_text = !err;
        if (err) return err;
    }
}

static void pass_token(pt_json_tokens *tokens) {
    const pt_string_view token = tokens->original;
    tokens->input.taken += token.length;
    tokens->original.length = 0;
    if (tokens->is_plain) {
        tokens->column += token.length;
        tokens->after_return = tokens->is_plain = false;
        return;
    }
    for (size_t i = 0; i < token.length; i++) {
        const char c = token.text[i];
        tokens->column = ends_line(c) ? 1 : tokens->column + ((c & 0xc0) != 0x80);
        tokens->line += c == '\r' || (c == '\n' && !tokens->after_return);
        tokens->after_return = c == '\r';
    }
}

static bool is_plain_string(pt_string_view string) {
    bool plain = *string.text == '"';
    for (size_t i = 0; i < string.length; i++)
        plain &= ((signed char)string.text[i] >= ' ') & (string.text[i] != '\\');
    return plain;
}

/* Takes an escape such as \u00e9, with this letter and so many digits. A quote ends the text before it runs
 * out. */
static bool take_hex(const char **at, char letter, int digits, uint32_t *value) {
    if ((*at)[0] != '\\' || (*at)[1] != letter) return false;
    *value = 0;
    for (int i = 0; i < digits; i++) {
        const char c = (*at)[2 + i], lower = (char)(c | 0x20);
        if (!is_digit(c) && (lower < 'a' || lower > 'f')) return false;
        *value = *value * 16 + (uint32_t)(is_digit(c) ? c - '0' : lower - 'a' + 10);
    }
    *at += 2 + digits;
    return true;
}

static pontis_error *put_byte(pt_buffer *json, unsigned char byte) {
    if (byte < ' ' || byte == '"' || byte == '\\') return pt_buffer_printf(json, "\\u%04x", byte);
    return pt_buffer_append(json, &byte, 1);
}

/* \xe9 is a byte, as in Python 2, unless the string is marked as u''. */
static pontis_error *put_escape(pt_buffer *json, const char **at, bool unicode) {
    const char *start = *at;
    uint32_t code = 0, low = 0;
    if (start[1] && strchr("'\"\\/bfnrt", start[1])) {
        *at += 2;
        return start[1] == '\'' ? put_byte(json, '\'') : pt_buffer_append(json, start, 2);
    }
    if (!take_hex(at, 'x', 2, &code) && !take_hex(at, 'u', 4, &code) && !take_hex(at, 'U', 8, &code))
        return PT_ERROR(PT_EDATA, "the string has the bad escape %s: a backslash is written \\\\",
                        pt_show((pt_string_view){start, 2}).text);
    if (code < 0x80 || (start[1] == 'x' && !unicode)) return put_byte(json, (unsigned char)code);
    if (code >> 10 == 0xd800 >> 10 && take_hex(at, 'u', 4, &low) && low >> 10 == 0xdc00 >> 10)
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    if (code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        return PT_ERROR(PT_EDATA, "the string has the escape %.*s, which is not a character",
                        (int)(*at - start), start);
    uint8_t bytes[4];
    return pt_buffer_append(json, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
}

static pontis_error *rewrite_string(pt_string_view string, pt_buffer *json) {
    if (pt_utf8_prefix(string.text, string.length) < string.length)
        return PT_ERROR(PT_EDATA, "the string %s is not UTF-8: name the file's encoding with --encoding",
                        pt_show(string).text);
    const char *at = string.text + 1 + !is_quote(*string.text), *end = string.text + string.length - 1;
    pontis_error *err = pt_buffer_append(json, "\"", 1);
    while (!err && at < end) {
        const char *plain = at;
        while (at < end && (unsigned char)*at >= ' ' && *at != '"' && *at != '\\') at++;
        err = pt_buffer_append(json, plain, (size_t)(at - plain));
        if (!err && at < end)
            err = *at == '\\' ? put_escape(json, &at, *string.text == 'u')
                              : put_byte(json, (unsigned char)*at++);
    }
    return err ? err : pt_buffer_append(json, "\"", 1);
}

/* Python 2 ends long integers with L, and a dict may have numbers for keys. A blank tells yajl that the
 * number is over. */
static pontis_error *rewrite_number(pt_string_view number, pt_buffer *json) {
    const bool is_key = number.text[number.length] == ':';
    number.length -= number.text[number.length - 1] == 'L';
    if (is_key) return pt_buffer_printf(json, "\"%.*s\"", (int)number.length, number.text);
    pontis_error *err = pt_buffer_append(json, number.text, number.length + 1);
    if (!err) ((char *)json->data)[number.length] = ' ';
    return err;
}

static pontis_error *rewrite_word(pt_string_view word, pt_buffer *json) {
    static const char *const known[][2] = {
        {"true", "true"}, {"false", "false"}, {"null", "null"}, {"None", "null"}};
    const size_t sign = *word.text == '-';
    if (is_digit(word.text[sign])) return rewrite_number(word, json);
    for (size_t i = 0; i < PT_COUNT(known); i++)
        if (pt_string_view_is(word, known[i][0])) return pt_buffer_printf(json, "%s", known[i][1]);
    const pt_string_view bare = {word.text + sign, word.length - sign};
    if (pt_string_view_is(bare, "nan") || pt_string_view_is(bare, "inf") ||
        pt_string_view_is(bare, "infinity"))
        return PT_ERROR(PT_EDATA, "%.*s is not JSON: numbers must be finite", (int)word.length, word.text);
    return PT_ERROR(PT_EDATA, "%s is not JSON: %s", pt_show(word).text,
                    *bare.text == '.' || *bare.text == '+' ? "a number starts with a digit or a minus"
                                                           : "keys and texts go in quotes");
}

static pontis_error *check_mark(const pt_json_tokens *tokens) {
    const char *at = tokens->original.text;
    if (*at == ']' || *at == '}')
        return tokens->after_comma ? PT_ERROR(PT_EDATA, "a trailing comma stands before this %c", *at) : NULL;
    if (*at == ',' || *at == ':' || *at == '[' || *at == '{') return NULL;
    if (*at == '`') return PT_ERROR(PT_EDATA, "a code fence (```) is not JSON: remove it");
    int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)at, -1, &code);
    if (length < 0 || !code)
        return PT_ERROR(PT_EDATA, "this is not text: the name of a binary file of Euler's must end in .dat");
    const utf8proc_category_t category = utf8proc_category(code);
    const bool curly = category == UTF8PROC_CATEGORY_PI || category == UTF8PROC_CATEGORY_PF;
    return PT_ERROR(PT_EDATA, "the character %s (U+%04X) is not JSON%s",
                    pt_show((pt_string_view){at, (size_t)length}).text, (unsigned)code,
                    curly ? ": quotes must be straight" : "");
}

static pontis_error *translate(pt_json_tokens *tokens, token_kind kind, pt_string_view *json) {
    const pt_string_view token = *json = tokens->original;
    tokens->is_plain = kind != STRING || is_plain_string(token);
    if (kind == MARK) return check_mark(tokens);
    if (kind == STRING && tokens->is_plain) return NULL;
    pt_buffer *rewritten = &tokens->rewritten;
    rewritten->size = 0;
    pontis_error *err = kind == STRING ? rewrite_string(token, rewritten) : rewrite_word(token, rewritten);
    *json = (pt_string_view){rewritten->data, rewritten->size};
    return err;
}

pontis_error *pt_json_tokens_next(pt_json_tokens *tokens, pt_string_view *json, bool *in_text) {
    *json = (pt_string_view){0};
    pt_reader *input = &tokens->input;
    token_kind kind = BLANK;
    pontis_error *err = NULL;
    while (kind <= COMMENT) {
        pass_token(tokens);
        if (input->window.size - input->taken < LOOKAHEAD)
            err = pt_records_fill(input, LOOKAHEAD, tokens->progress);
        *in_text = !err;
        if (err || input->taken == input->window.size) return err;
        kind = kind_at((const char *)input->window.data + input->taken);
        err = find_token(tokens, kind, in_text);
        if (err) return err;
    }
    err = translate(tokens, kind, json);
    tokens->after_comma = *tokens->original.text == ',';
    return err;
}

void pt_json_tokens_close(pt_json_tokens *tokens) {
    pt_reader_close(&tokens->input);
    pt_buffer_free(&tokens->rewritten);
}
