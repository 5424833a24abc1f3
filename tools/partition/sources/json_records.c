/* Reads JSON, and also what Euler's users have under that name: comments, and Python's way of printing a
 * dict. No library takes those, and once the text is in tokens little is left for one to do. */
#include "tools/partition/sources/json_records.h"

#include <utf8proc.h>

#include "tools/partition/sources/float_text.h"

#define LOOKAHEAD 4 /* tells what kind a token is, and holds any one character */

typedef enum { BLANK, COMMENT, STRING, WORD, PUNCTUATION, END } token_kind;

typedef struct {
    pt_stream *input;
    pt_string_view token; /* as the file has it, and not yet taken from the stream */
    token_kind kind;
    uint64_t line, column; /* of the token; columns count characters */
    bool after_return;
    pt_buffer unescaped;
    pt_tree tree;
    pt_record_sink sink;
    bool has_place; /* the error is the stream's or the sink's */
} reader;

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

static bool ends_line(char c) {
    return c == '\n' || c == '\r';
}

static bool is_in_word(char c) {
    return pt_is_digit(c) || c == '.' || c == '-' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '+' ||
           c == '_';
}

static token_kind kind_at(const char *at) {
    if (is_quote(*at) || ((*at == 'u' || *at == 'b') && is_quote(at[1]))) return STRING;
    if (is_in_word(*at)) return WORD;
    /* Files that were joined have byte order marks in the middle. */
    if (pt_is_blank(*at) || (*at == *PT_BYTE_ORDER_MARK && !strncmp(at, PT_BYTE_ORDER_MARK, 3))) return BLANK;
    return *at == '#' || (*at == '/' && (at[1] == '/' || at[1] == '*')) ? COMMENT : PUNCTUATION;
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
    if (kind == PUNCTUATION) return at + 1;
    if (kind == STRING) return string_end(at, end, line_ended);
    if (kind == COMMENT) return comment_end(at, end);
    if (kind == BLANK && !pt_is_blank(*at)) return at + strlen(PT_BYTE_ORDER_MARK);
    while (kind == WORD ? is_in_word(*at) : pt_is_blank(*at)) at++;
    return at;
}

/* Reads on until the window holds the whole token. */
static pontis_error *find_token(reader *json) {
    static const char *const names[] = {[COMMENT] = "comment", [STRING] = "string", [WORD] = "word"};
    pt_stream *input = json->input;
    for (size_t wanted = LOOKAHEAD;; wanted = 2 * json->token.length + 1) {
        pontis_error *err = input->window.size - input->taken < wanted ? pt_stream_fill(input, wanted) : NULL;
        json->has_place = err != NULL;
        const pt_string_view rest = json->token = pt_stream_unread(input);
        const token_kind kind = json->kind = rest.length ? kind_at(rest.text) : END;
        if (err || kind == END) return err;
        bool line_ended = false;
        const char *end = token_end(kind, rest.text, rest.text + rest.length, &line_ended);
        if (end) json->token.length = (size_t)(end - rest.text);
        if (kind == BLANK || kind == PUNCTUATION) return NULL;
        if (line_ended || (!end && input->ended))
            return PT_ERROR(PT_EDATA, "the %s is not closed%s", names[kind],
                            line_ended ? " on its line" : ": is the file cut short?");
        if (json->token.length > PT_MAX_LINE)
            return PT_ERROR(PT_ELIMIT, "a %s is longer than %zu MiB", names[kind], PT_MAX_LINE >> 20);
        if (json->token.length < rest.length || input->ended) return NULL;
    }
}

static void pass_token(reader *json) {
    json->input->taken += json->token.length;
    if (json->kind >= WORD) { /* ASCII on one line, and most of a file */
        json->column += json->token.length;
        json->after_return = false;
        return;
    }
    for (pt_scanner text = pt_scan(json->token); text.at < text.end; text.at++) {
        const char c = *text.at;
        json->column = ends_line(c) ? 1 : json->column + ((c & 0xc0) != 0x80);
        json->line += c == '\r' || (c == '\n' && !json->after_return);
        json->after_return = c == '\r';
    }
}

static pontis_error *refuse_character(const char *at) {
    if (*at == '`') return PT_ERROR(PT_EDATA, "a code fence (```) is not JSON: remove it");
    int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)at, -1, &code);
    if (length < 0 || !code)
        return PT_ERROR(PT_EDATA,
                        "this is not UTF-8 text: name the file's encoding with --encoding, or if it is "
                        "a binary file of Euler's, end its name in .dat");
    const utf8proc_category_t category = utf8proc_category(code);
    const bool curly = category == UTF8PROC_CATEGORY_PI || category == UTF8PROC_CATEGORY_PF;
    return PT_ERROR(PT_EDATA, "the character %s (U+%04X) is not JSON%s",
                    pt_show((pt_string_view){at, (size_t)length}).text, (unsigned)code,
                    curly ? ": quotes must be straight" : "");
}

/* `open_line` has the bracket that is open, or is 0 between records. */
static pontis_error *next_token(reader *json, uint64_t open_line) {
    pontis_error *err = NULL;
    do {
        pass_token(json);
        err = find_token(json);
    } while (!err && json->kind <= COMMENT);
    if (err) return err;
    if (json->kind == END && open_line)
        return PT_ERROR(PT_EDATA,
                        "the file ends before the bracket of line %" PRIu64 " is closed: is it cut short?",
                        open_line);
    const char c = *json->token.text;
    const bool is_known = c == ',' || c == ':' || c == '[' || c == ']' || c == '{' || c == '}';
    return json->kind == PUNCTUATION && !is_known ? refuse_character(json->token.text) : NULL;
}

static pontis_error *unexpected(const reader *json, const char *wanted) {
    return PT_ERROR(PT_EDATA, "%s stands where %s", pt_show(json->token).text, wanted);
}

/* \xe9 is a byte, as in Python 2, unless the string is marked as u''. */
static pontis_error *put_escape(pt_buffer *into, pt_scanner *text, bool unicode) {
    static const char letters[] = "'\"\\/bfnrt", meanings[] = "'\"\\/\b\f\n\r\t";
    const char *start = text->at, *letter = start[1] ? strchr(letters, start[1]) : NULL;
    uint32_t code = 0;
    if (letter) {
        text->at += 2;
        return pt_buffer_append(into, &meanings[letter - letters], 1);
    }
    if (!pt_scan_hex_escape(text, 'x', 2, &code) && !pt_scan_hex_escape(text, 'u', 4, &code) &&
        !pt_scan_hex_escape(text, 'U', 8, &code))
        return PT_ERROR(PT_EDATA, "the string has the bad escape %s: a backslash is written \\\\",
                        pt_show((pt_string_view){start, 2}).text);
    uint8_t bytes[4] = {(uint8_t)code};
    if (start[1] == 'x' && !unicode) return pt_buffer_append(into, bytes, 1);
    code = pt_scan_surrogate(text, code);
    if (code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        return PT_ERROR(PT_EDATA, "the string has the escape %.*s, which is not a character",
                        (int)(text->at - start), start);
    return pt_buffer_append(into, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
}

static pontis_error *read_string(reader *json, pt_string_view *out) {
    const pt_string_view string = json->token;
    if (pt_utf8_prefix(string.text, string.length) < string.length)
        return PT_ERROR(PT_EDATA, "the string %s is not UTF-8: name the file's encoding with --encoding",
                        pt_show(string).text);
    pt_scanner text = {string.text + 1 + !is_quote(*string.text), string.text + string.length - 1};
    pt_buffer *into = &json->unescaped;
    pontis_error *err = NULL;
    for (into->size = 0; !err && text.at < text.end;) {
        const char *plain = text.at;
        while (text.at < text.end && *text.at != '\\') text.at++;
        err = pt_buffer_append(into, plain, (size_t)(text.at - plain));
        if (!err && text.at < text.end) err = put_escape(into, &text, *string.text == 'u');
    }
    *out = (pt_string_view){into->data, into->size};
    return err;
}

/* Python 2 ends long integers with L. */
static pontis_error *read_number(pt_string_view word, pt_string_view *out) {
    *out = (pt_string_view){word.text, word.length - (word.text[word.length - 1] == 'L')};
    const char *digits = word.text + (*word.text == '-');
    if (*digits == '0' && pt_is_digit(digits[1]))
        return PT_ERROR(PT_EDATA, "the number %s starts with 0: put an id in quotes", pt_show(word).text);
    return pt_parse_float(*out, &(float){0}) ? NULL
                                             : PT_ERROR(PT_EDATA, "%s is not a number", pt_show(word).text);
}

static pontis_error *read_scalar(reader *json, pt_item_kind *kind, pt_string_view *text) {
    const pt_string_view word = *text = json->token;
    if (json->kind == PUNCTUATION) return unexpected(json, "a key or a value should be");
    *kind = json->kind == STRING ? PT_ITEM_STRING : PT_ITEM_NUMBER;
    if (json->kind == STRING) return read_string(json, text);
    const size_t sign = *word.text == '-';
    const pt_string_view bare = {word.text + sign, word.length - sign};
    if (pt_is_digit(*bare.text)) return read_number(word, text);
    *kind = PT_IS_ONE_OF(word, "null", "None") ? PT_ITEM_NULL : PT_ITEM_BOOLEAN;
    if (*kind == PT_ITEM_NULL) text->length = 0;
    if (*kind == PT_ITEM_NULL || PT_IS_ONE_OF(word, "true", "false")) return NULL;
    if (PT_IS_ONE_OF(bare, "nan", "inf", "infinity"))
        return PT_ERROR(PT_EDATA, "%.*s is not JSON: numbers must be finite", (int)word.length, word.text);
    return PT_ERROR(PT_EDATA, "%s is not JSON: %s", pt_show(word).text,
                    *bare.text == '.' || *bare.text == '+' ? "a number starts with a digit or a minus"
                                                           : "keys and texts go in quotes");
}

/* A dict may have numbers for keys. *list is the key if it names a list of records, and otherwise NULL. */
static pontis_error *read_key(reader *json, uint64_t open_line, const char **list) {
    pt_item_kind kind = PT_ITEM_NULL;
    pt_string_view key;
    pontis_error *err = read_scalar(json, &kind, &key);
    if (err || kind < PT_ITEM_NUMBER) return err ? err : unexpected(json, "a key should be");
    pt_tree_key(&json->tree, key);
    *list = json->tree.depth > 1              ? NULL
            : pt_string_view_is(key, "nodes") ? "nodes"
            : pt_string_view_is(key, "edges") ? "edges"
                                              : NULL;
    err = next_token(json, open_line);
    if (err) return err;
    return *json->token.text == ':' ? next_token(json, open_line) : unexpected(json, "a colon should be");
}

static pontis_error *read_record(reader *json, const char *list);

/* From its first token to its last. If it is a list, and `list` gives it a name, it holds records. */
static pontis_error *read_value(reader *json, const char *list, const pt_item **out) {
    const char opening = *json->token.text, closing = opening == '{' ? '}' : ']';
    const uint64_t line = json->line;
    pt_item_kind kind = opening == '{' ? PT_ITEM_OBJECT : PT_ITEM_LIST;
    pt_string_view text = {0};
    pontis_error *err = opening == '{' || opening == '[' ? NULL : read_scalar(json, &kind, &text);
    if (!err) pt_tree_add(&json->tree, kind, text);
    if (!err && json->tree.err) err = pt_error_copy(json->tree.err);
    if (err || kind < PT_ITEM_LIST) return err;
    for (err = next_token(json, line); !err && *json->token.text != closing;) {
        const char *inner_list = NULL;
        if (kind == PT_ITEM_OBJECT) err = read_key(json, line, &inner_list);
        if (!err)
            err = kind == PT_ITEM_LIST && list ? read_record(json, list) : read_value(json, inner_list, out);
        if (!err) err = next_token(json, line);
        if (err || *json->token.text == closing) break;
        err = *json->token.text == ',' ? next_token(json, line)
                                       : unexpected(json, "a comma or the closing bracket should be");
        if (!err && *json->token.text == closing)
            err = PT_ERROR(PT_EDATA, "a trailing comma stands before this %c", closing);
    }
    if (!err) *out = pt_tree_close(&json->tree);
    return err;
}

/* At the top it may also be a list of records. */
static pontis_error *read_record(reader *json, const char *list) {
    const char opening = *json->token.text;
    if (opening == ',' && !json->tree.depth)
        return PT_ERROR(PT_EDATA, "a comma follows a record: remove it, or put the records between [ and ]");
    if (opening != '{' && (opening != '[' || json->tree.depth))
        return unexpected(json, "a record should start with {");
    pt_tree_record record = {
        .tree = &json->tree, .list = pt_string_view_of(list), .line = json->line, .column = json->column};
    pontis_error *err = read_value(json, list, &record.root);
    if (err) return err;
    if (opening == '{') err = json->sink.take(json->sink.context, &record);
    json->has_place = err != NULL;
    pt_tree_drop(&json->tree, record.root);
    return err;
}

static pontis_error *read_records(reader *json) {
    json->input->progress = json->sink.progress;
    pontis_error *err = next_token(json, 0);
    while (!err && json->kind != END) {
        err = read_record(json, "");
        if (!err) err = next_token(json, 0);
    }
    return json->has_place ? err
                           : pt_error_prefix(err, "%s, line %" PRIu64 ", column %" PRIu64, json->input->name,
                                             json->line, json->column);
}

pontis_error *pt_json_read_records(const pt_input_file *file, const char *encoding, pt_record_sink sink) {
    reader json = {.token.text = "", .line = 1, .column = 1, .sink = sink};
    pontis_error *err = pt_stream_open_text(file, encoding, &json.input);
    if (!err) err = read_records(&json);
    pt_tree_free(&json.tree);
    pt_stream_close(json.input);
    pt_buffer_free(&json.unescaped);
    return err;
}
