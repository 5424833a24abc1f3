/* A tokenizer stands before yajl. It drops comments, rewrites Python's way of printing a dict as JSON, and
 * names the usual mistakes. It passes on whole tokens, so that an error has its place in the original, and
 * because yajl reads a token that comes in pieces again for each piece. */
#include "tools/partition/sources/json_records.h"

#include <utf8proc.h>
#include <yajl/yajl_parse.h>

#include "tools/partition/sources/scanner.h"

#define LOOKAHEAD 4 /* tells what kind a token is, and holds any one character */

typedef enum { BLANK, COMMENT, STRING, WORD, PUNCTUATION } token_kind;

typedef struct {
    pt_stream *input;
    uint64_t line, column;   /* of the last token, or of the fault; columns count characters */
    pt_string_view original; /* the last token, as the file has it */
    bool is_plain;           /* it is ASCII, on one line */
    bool after_comma, after_return;
    pt_buffer rewritten;
} tokenizer;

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
    if (kind == STRING) return string_end(at, end, line_ended);
    if (kind == COMMENT) return comment_end(at, end);
    if (kind == BLANK && !pt_is_blank(*at)) return at + strlen(PT_BYTE_ORDER_MARK);
    while (kind == WORD ? is_in_word(*at) : pt_is_blank(*at)) at++;
    return at;
}

/* Reads on until the window holds the whole token. */
static pontis_error *find_token(tokenizer *tokens, token_kind kind, bool *in_text) {
    static const char *const names[] = {[COMMENT] = "comment", [STRING] = "string", [WORD] = "word"};
    for (pt_stream *input = tokens->input;;) {
        const pt_string_view rest = pt_stream_unread(input);
        tokens->original = (pt_string_view){rest.text, 1};
        if (kind == PUNCTUATION) return NULL;
        bool line_ended = false;
        const char *end = token_end(kind, rest.text, rest.text + rest.length, &line_ended);
        const size_t length = end ? (size_t)(end - rest.text) : rest.length;
        tokens->original.length = length;
        if (kind == BLANK) return NULL;
        if (line_ended || (!end && input->ended))
            return PT_ERROR(PT_EDATA, "the %s is not closed%s", names[kind],
                            line_ended ? " on its line" : ": is the file cut short?");
        if (length > PT_MAX_LINE)
            return PT_ERROR(PT_ELIMIT, "a %s is longer than %zu MiB", names[kind], PT_MAX_LINE >> 20);
        if (length < rest.length || input->ended) return NULL;
        pontis_error *err = pt_stream_fill(input, 2 * length + 1);
        *in_text = !err;
        if (err) return err;
    }
}

static void pass_token(tokenizer *tokens) {
    const pt_string_view token = tokens->original;
    tokens->input->taken += token.length;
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

static pontis_error *put_byte(pt_buffer *json, unsigned char byte) {
    if (byte < ' ' || byte == '"' || byte == '\\') return pt_buffer_printf(json, "\\u%04x", byte);
    return pt_buffer_append(json, &byte, 1);
}

/* \xe9 is a byte, as in Python 2, unless the string is marked as u''. */
static pontis_error *put_escape(pt_buffer *json, pt_scanner *text, bool unicode) {
    const char *start = text->at;
    uint32_t code = 0;
    if (start[1] && strchr("'\"\\/bfnrt", start[1])) {
        text->at += 2;
        return start[1] == '\'' ? put_byte(json, '\'') : pt_buffer_append(json, start, 2);
    }
    if (!pt_scan_hex_escape(text, 'x', 2, &code) && !pt_scan_hex_escape(text, 'u', 4, &code) &&
        !pt_scan_hex_escape(text, 'U', 8, &code))
        return PT_ERROR(PT_EDATA, "the string has the bad escape %s: a backslash is written \\\\",
                        pt_show((pt_string_view){start, 2}).text);
    if (code < 0x80 || (start[1] == 'x' && !unicode)) return put_byte(json, (unsigned char)code);
    code = pt_scan_surrogate(text, code);
    if (code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        return PT_ERROR(PT_EDATA, "the string has the escape %.*s, which is not a character",
                        (int)(text->at - start), start);
    uint8_t bytes[4];
    return pt_buffer_append(json, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
}

static pontis_error *rewrite_string(pt_string_view string, pt_buffer *json) {
    if (pt_utf8_prefix(string.text, string.length) < string.length)
        return PT_ERROR(PT_EDATA, "the string %s is not UTF-8: name the file's encoding with --encoding",
                        pt_show(string).text);
    pt_scanner text = {string.text + 1 + !is_quote(*string.text), string.text + string.length - 1};
    pontis_error *err = pt_buffer_append(json, "\"", 1);
    while (!err && text.at < text.end) {
        const char *plain = text.at;
        while (text.at < text.end && (unsigned char)*text.at >= ' ' && *text.at != '"' && *text.at != '\\')
            text.at++;
        err = pt_buffer_append(json, plain, (size_t)(text.at - plain));
        if (!err && text.at < text.end)
            err = *text.at == '\\' ? put_escape(json, &text, *string.text == 'u')
                                   : put_byte(json, (unsigned char)*text.at++);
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
    if (pt_is_digit(word.text[sign])) return rewrite_number(word, json);
    for (size_t i = 0; i < PT_COUNT(known); i++)
        if (pt_string_view_is(word, known[i][0])) return pt_buffer_printf(json, "%s", known[i][1]);
    const pt_string_view bare = {word.text + sign, word.length - sign};
    if (PT_IS_ONE_OF(bare, "nan", "inf", "infinity"))
        return PT_ERROR(PT_EDATA, "%.*s is not JSON: numbers must be finite", (int)word.length, word.text);
    return PT_ERROR(PT_EDATA, "%s is not JSON: %s", pt_show(word).text,
                    *bare.text == '.' || *bare.text == '+' ? "a number starts with a digit or a minus"
                                                           : "keys and texts go in quotes");
}

static pontis_error *check_punctuation(const tokenizer *tokens) {
    const char *at = tokens->original.text;
    if (*at == ']' || *at == '}')
        return tokens->after_comma ? PT_ERROR(PT_EDATA, "a trailing comma stands before this %c", *at) : NULL;
    if (*at == ',' || *at == ':' || *at == '[' || *at == '{') return NULL;
    if (*at == '`') return PT_ERROR(PT_EDATA, "a code fence (```) is not JSON: remove it");
    int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)at, -1, &code);
    if (length < 0 || !code)
        return PT_ERROR(PT_EDATA, "this is not UTF-8 text: name its encoding with --encoding, or end the "
                                  "name of a binary file of Euler's with .dat");
    const utf8proc_category_t category = utf8proc_category(code);
    const bool curly = category == UTF8PROC_CATEGORY_PI || category == UTF8PROC_CATEGORY_PF;
    return PT_ERROR(PT_EDATA, "the character %s (U+%04X) is not JSON%s",
                    pt_show((pt_string_view){at, (size_t)length}).text, (unsigned)code,
                    curly ? ": quotes must be straight" : "");
}

static pontis_error *translate(tokenizer *tokens, token_kind kind, pt_string_view *json) {
    const pt_string_view token = *json = tokens->original;
    tokens->is_plain = kind != STRING || is_plain_string(token);
    if (kind == PUNCTUATION) return check_punctuation(tokens);
    if (kind == STRING && tokens->is_plain) return NULL;
    pt_buffer *rewritten = &tokens->rewritten;
    rewritten->size = 0;
    pontis_error *err = kind == STRING ? rewrite_string(token, rewritten) : rewrite_word(token, rewritten);
    *json = (pt_string_view){rewritten->data, rewritten->size};
    return err;
}

/* *json is empty at the end, and lasts until the next call. *in_text says whether an error is a fault in the
 * text, which lacks the file and the place. */
static pontis_error *next_token(tokenizer *tokens, pt_string_view *json, bool *in_text) {
    *json = (pt_string_view){0};
    pt_stream *input = tokens->input;
    token_kind kind = BLANK;
    pontis_error *err = NULL;
    while (kind <= COMMENT) {
        pass_token(tokens);
        if (input->window.size - input->taken < LOOKAHEAD) err = pt_stream_fill(input, LOOKAHEAD);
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

typedef struct {
    tokenizer tokens;
    pt_tree tree;
    pt_record_sink sink;
    pt_tree_record top, inner; /* the value at the top, and the record in one of its lists */
    size_t list_depth;         /* that of the tree inside a list of records, or else 0 */
    pontis_error *refusal;     /* the sink's, which has its place already */
} reader;

static void notice_list(reader *json) {
    static const char *const names[] = {"nodes", "edges"};
    const pt_tree *tree = &json->tree;
    if (!tree->depth) {
        json->list_depth = 1;
        json->inner.list = (pt_string_view){0};
    }
    for (size_t i = 0; tree->depth == 1 && tree->key_length && i < PT_COUNT(names); i++) {
        const pt_string_view key = {(const char *)tree->text.data + tree->text.size - tree->key_length,
                                    tree->key_length};
        if (!pt_string_view_is(key, names[i])) continue;
        json->list_depth = 2;
        json->inner.list = pt_string_view_of(names[i]);
    }
}

static int add(reader *json, pt_item_kind kind, const void *text, size_t length) {
    pt_tree *tree = &json->tree;
    if (!tree->depth || tree->depth == json->list_depth) {
        pt_tree_record *record = tree->depth ? &json->inner : &json->top;
        record->line = json->tokens.line;
        record->column = json->tokens.column;
        if (kind != PT_ITEM_OBJECT && (tree->depth || kind != PT_ITEM_LIST))
            tree->err = PT_ERROR(PT_EDATA, "%s stands where a record should start with {",
                                 pt_show(json->tokens.original).text);
    }
    if (kind == PT_ITEM_LIST) notice_list(json);
    pt_tree_add(tree, kind, (pt_string_view){text, length});
    return !tree->err;
}

static int on_null(void *json) {
    return add(json, PT_ITEM_NULL, NULL, 0);
}

static int on_boolean(void *json, int value) {
    return add(json, PT_ITEM_BOOLEAN, value ? "true" : "false", strlen(value ? "true" : "false"));
}

static int on_number(void *json, const char *text, size_t length) {
    return add(json, PT_ITEM_NUMBER, text, length);
}

static int on_string(void *json, const unsigned char *text, size_t length) {
    return add(json, PT_ITEM_STRING, text, length);
}

static int on_object(void *json) {
    return add(json, PT_ITEM_OBJECT, NULL, 0);
}

static int on_list(void *json) {
    return add(json, PT_ITEM_LIST, NULL, 0);
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    reader *json = context;
    pt_tree_key(&json->tree, (pt_string_view){(const char *)text, length});
    return !json->tree.err;
}

static int on_end(void *context) {
    reader *json = context;
    const pt_item *item = pt_tree_close(&json->tree);
    const size_t depth = json->tree.depth;
    if (depth < json->list_depth) json->list_depth = 0;
    if (depth && depth != json->list_depth) return true;
    pt_tree_record *record = depth ? &json->inner : &json->top;
    record->tree = &json->tree;
    record->root = item;
    if (item->kind == PT_ITEM_OBJECT) json->refusal = json->sink.take(json->sink.context, record);
    pt_tree_drop(&json->tree, item);
    return !json->refusal;
}

static pontis_error *syntax_error(const reader *json, yajl_handle parser) {
    const pt_string_view token = json->tokens.original;
    const size_t sign = *token.text == '-';
    if (!json->tree.depth && *token.text == ',')
        return PT_ERROR(PT_EDATA, "a comma follows a record: remove it, or put the records between [ and ]");
    if (token.text[sign] == '0' && token.text[sign + 1] >= '0' && token.text[sign + 1] <= '9')
        return PT_ERROR(PT_EDATA, "the number %s starts with 0: put an id in quotes", pt_show(token).text);
    unsigned char *message = yajl_get_error(parser, false, NULL, 0);
    if (!message) return pt_out_of_memory();
    const char *cause = (const char *)message; /* "parse error: CAUSE\n" */
    cause += strcspn(cause, ":");
    pontis_error *err =
        PT_ERROR(PT_EDATA, "not valid JSON at %s%.*s", pt_show(token).text, (int)strcspn(cause, "\n"), cause);
    yajl_free_error(parser, message);
    return err;
}

static pontis_error *parse(reader *json, yajl_handle parser, bool *in_text) {
    for (;;) {
        pt_string_view token;
        pontis_error *err = next_token(&json->tokens, &token, in_text);
        if (err || (!token.length && !json->tree.depth)) return err;
        if (!token.length)
            return PT_ERROR(
                PT_EDATA, "the file ends before the bracket of line %" PRIu64 " is closed: is it cut short?",
                json->list_depth && json->tree.depth > json->list_depth ? json->inner.line : json->top.line);
        const yajl_status status = yajl_parse(parser, (const unsigned char *)token.text, token.length);
        if (status == yajl_status_ok) continue;
        if (status == yajl_status_error) return syntax_error(json, parser);
        *in_text = !json->refusal;
        return json->refusal ? json->refusal : pt_error_copy(json->tree.err);
    }
}

pontis_error *pt_json_read_records(const pt_input_file *file, const char *encoding, pt_record_sink sink) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_list,
                                             .yajl_end_array = on_end};
    reader json = {.tokens = {.line = 1, .column = 1}, .sink = sink};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &json);
    if (!parser) return pt_out_of_memory();
    yajl_config(parser, yajl_allow_multiple_values, 1);
    yajl_config(parser, yajl_dont_validate_strings, 1); /* the tokenizer has, and b'\xff' may be any bytes */
    bool in_text = false;
    pontis_error *err = pt_stream_open_text(file, encoding, &json.tokens.input);
    if (!err) json.tokens.input->progress = sink.progress;
    if (!err) err = parse(&json, parser, &in_text);
    if (in_text)
        err = pt_error_prefix(err, "%s, line %" PRIu64 ", column %" PRIu64, file->name, json.tokens.line,
                              json.tokens.column);
    yajl_free(parser);
    pt_tree_free(&json.tree);
    pt_stream_close(json.tokens.input);
    pt_buffer_free(&json.tokens.rewritten);
    return err;
}
