/* JSON as people and Python write it. A tokenizer drops comments, reads strings and names the usual mistakes.
 * yajl checks the grammar, one whole token at a time, so that an error has its place. */
#include <yajl/yajl_parse.h>

#include "tools/partition/sources/json_tree.h"

#define LOOKAHEAD 4 /* tells what kind a token is, and holds any one character */

typedef enum { BLANK, COMMENT, STRING, WORD, PUNCTUATION } token_kind;

typedef struct {
    pt_stream *input;
    yajl_handle grammar;
    pt_string_view token;
    uint64_t line, column; /* of the token; columns count characters */
    bool after_return;
    char previous; /* how the token before it starts, blanks and comments aside */
    pt_buffer key, value;

    pt_tree tree; /* its `err` is any fault in the text, which is yet to get its place */
    pt_record_sink sink;
    pt_tree_record top, inner; /* the value at the top, and the record in one of its lists */
    size_t list_depth;         /* that of the tree inside a list of records, or else 0 */
} reader;

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

static bool ends_line(char c) {
    return c == '\n' || c == '\r';
}

PT_INLINE bool is_in_word(char c) {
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

/* Where the token would end. That is `end`, or in a string the line's end, if it is not closed. */
static const char *token_end(token_kind kind, const char *at, const char *end, bool *is_closed) {
    *is_closed = true;
    if (kind == STRING) {
        at += !is_quote(*at);
        const char quote = *at++;
        for (; at < end && *at != quote && !ends_line(*at); at++)
            at += *at == '\\' && at + 1 < end && !ends_line(at[1]);
        *is_closed = *at == quote;
        return at + *is_closed;
    }
    if (kind == COMMENT && *at == '/' && at[1] == '*') {
        at = memmem(at + 2, (size_t)(end - at) - 2, "*/", 2);
        *is_closed = at;
        return at ? at + 2 : end;
    }
    if (kind == PUNCTUATION) return at + 1;
    if (kind == BLANK) return at + (pt_is_blank(*at) ? 1 : strlen(PT_BYTE_ORDER_MARK));
    while (at < end && (kind == WORD ? is_in_word(*at) : !ends_line(*at))) at++;
    return at;
}

/* And the blanks that the window has after it. */
static void pass_token(reader *json) {
    const char *at = json->token.text, *end = at + json->token.length;
    for (; at < end || pt_is_blank(*at); at++) {
        const char c = *at;
        json->column += (c & 0xc0) != 0x80;
        if (ends_line(c)) {
            json->column = 1;
            json->line += c == '\r' || !json->after_return;
        }
        json->after_return = c == '\r';
    }
    json->input->taken += (size_t)(at - json->token.text);
}

/* Reads on until the window holds the whole token, which is empty at the end. */
static pontis_error *find_token(reader *json, token_kind *kind) {
    pt_stream *input = json->input;
    bool is_closed = true;
    size_t left = 0, length = 0;
    do {
        const size_t wanted = 2 * length + LOOKAHEAD;
        pontis_error *err = input->window.size - input->taken < wanted ? pt_stream_fill(input, wanted) : NULL;
        json->token = pt_stream_unread(input);
        if (err || !(left = json->token.length)) return err;
        const char *start = json->token.text;
        *kind = kind_at(start);
        length = json->token.length = (size_t)(token_end(*kind, start, start + left, &is_closed) - start);
    } while (length == left && length <= PT_MAX_LINE && !input->ended);
    const char *name = *kind == STRING ? "string" : *kind == COMMENT ? "comment" : "word";
    if (length > PT_MAX_LINE)
        json->tree.err = PT_ERROR(PT_ELIMIT, "a %s is longer than %zu MiB", name, PT_MAX_LINE >> 20);
    else if (!is_closed)
        json->tree.err = PT_ERROR(PT_EDATA, "the %s is not closed%s", name,
                                  length < left ? " on its line" : ": is the file cut short?");
    return NULL;
}

/* `out` has room for the token. */
static pontis_error *read_string(pt_string_view token, pt_buffer *out) {
    if (pt_utf8_prefix(token.text, token.length) < token.length)
        return PT_ERROR(PT_EDATA, "the string %s is not UTF-8: name the file's encoding with --encoding",
                        pt_show(token).text);
    pt_scanner text = {token.text + 1 + !is_quote(*token.text), token.text + token.length - 1};
    for (size_t length = 0; text.at < text.end; out->size += length) {
        const pt_string_view rest = pt_scan_rest(text);
        const char *escape = memchr(rest.text, '\\', rest.length);
        char *into = (char *)out->data + out->size;
        if (escape != rest.text) {
            text.at = escape ? escape : text.end;
            length = (size_t)(text.at - rest.text);
            memcpy(into, rest.text, length);
        } else if (!(length = pt_unescape(&text, *token.text == 'u', into))) {
            return PT_ERROR(
                PT_EDATA,
                "the string has the bad escape at %s, which is not a character: a backslash is written \\\\",
                pt_show(rest).text);
        }
    }
    return NULL;
}

/* Likewise. Python 2 ends long integers with L. */
static pontis_error *read_word(pt_string_view word, pt_buffer *out, pt_item_kind *kind) {
    const pt_string_view bare = {word.text + (*word.text == '-'), word.length - (*word.text == '-')};
    *kind = pt_is_digit(*bare.text)               ? PT_ITEM_NUMBER
            : PT_IS_ONE_OF(word, "true", "false") ? PT_ITEM_BOOLEAN
                                                  : PT_ITEM_NULL;
    if (*kind) return pt_buffer_append(out, word.text, word.length - (word.text[word.length - 1] == 'L'));
    if (PT_IS_ONE_OF(word, "null", "none")) return NULL;
    if (PT_IS_ONE_OF(bare, "nan", "inf", "infinity"))
        return PT_ERROR(PT_EDATA, "%.*s is not JSON: numbers must be finite", (int)word.length, word.text);
    return PT_ERROR(PT_EDATA, "%s is not JSON: %s", pt_show(word).text,
                    *bare.text == '.' || *bare.text == '+' ? "a number starts with a digit or a minus"
                                                           : "keys and texts go in quotes");
}

static pontis_error *check_punctuation(const char *at, char previous) {
    if (*at == ']' || *at == '}')
        return previous == ',' ? PT_ERROR(PT_EDATA, "a trailing comma stands before this %c", *at) : NULL;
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

/* `like` is the token, or what stands for it in JSON. */
static pontis_error *check_grammar(const reader *json, const void *like, size_t length) {
    if (yajl_parse(json->grammar, like, length) == yajl_status_ok) return NULL;
    const pt_string_view token = json->token;
    const size_t sign = *token.text == '-';
    if (!json->tree.depth && *token.text == ',')
        return PT_ERROR(PT_EDATA, "a comma follows a record: remove it, or put the records between [ and ]");
    if (token.text[sign] == '0' && pt_is_digit(token.text[sign + 1]))
        return PT_ERROR(PT_EDATA, "the number %s starts with 0: put an id in quotes", pt_show(token).text);
    unsigned char *message = yajl_get_error(json->grammar, false, NULL, 0);
    if (!message) return pt_out_of_memory();
    const char *cause = strchrnul((const char *)message, ':'); /* "parse error: CAUSE\n" */
    pontis_error *err =
        PT_ERROR(PT_EDATA, "not valid JSON at %s%.*s", pt_show(token).text, (int)strcspn(cause, "\n"), cause);
    yajl_free_error(json->grammar, message);
    return err;
}

static void add_item(reader *json, pt_item_kind kind) {
    pt_tree *tree = &json->tree;
    const pt_string_view key = {json->key.data, json->key.size};
    if (!tree->depth || tree->depth == json->list_depth) {
        pt_tree_record *record = tree->depth ? &json->inner : &json->top;
        record->line = json->line;
        record->column = json->column;
        if (kind != PT_ITEM_OBJECT && (tree->depth || kind != PT_ITEM_LIST))
            tree->err =
                PT_ERROR(PT_EDATA, "%s stands where a record should start with {", pt_show(json->token).text);
    }
    if (kind == PT_ITEM_LIST && (!tree->depth || (tree->depth == 1 && PT_IS_ONE_OF(key, "nodes", "edges")))) {
        json->list_depth = tree->depth + 1;
        const char *name = pt_string_view_is(key, "nodes") ? "nodes" : "edges";
        json->inner.list = pt_string_view_of(tree->depth ? name : "");
    }
    pt_tree_add(tree, key, kind, (pt_string_view){json->value.data, json->value.size});
    json->key.size = 0;
}

/* Gives the sink's error, which has its place already. */
static pontis_error *close_item(reader *json) {
    const pt_item *item = pt_tree_close(&json->tree);
    const size_t depth = json->tree.depth;
    if (depth < json->list_depth) json->list_depth = 0;
    if (depth && depth != json->list_depth) return NULL;
    pt_tree_record *record = depth ? &json->inner : &json->top;
    record->tree = &json->tree;
    record->root = item;
    pontis_error *err = item->kind == PT_ITEM_OBJECT ? json->sink.take(json->sink.context, record) : NULL;
    pt_tree_drop(&json->tree, item);
    return err;
}

/* A string or a word, as a key or a value. A dict may have numbers for keys. */
static pontis_error *take_text(reader *json, bool is_string) {
    const pt_item *items = json->tree.items.data;
    const size_t depth = json->tree.depth, *open = json->tree.open;
    const bool is_key = json->previous != ':' && depth && items[open[depth - 1]].kind == PT_ITEM_OBJECT;
    pt_buffer *text = is_key ? &json->key : &json->value;
    pt_item_kind kind = PT_ITEM_STRING;
    text->size = 0;
    pontis_error *err =
        json->token.length < text->capacity ? NULL : pt_buffer_reserve(text, json->token.length + 1, 1);
    if (!err) err = is_string ? read_string(json->token, text) : read_word(json->token, text, &kind);
    if (err) return err;
    ((char *)text->data)[text->size] = ' '; /* tells yajl that a number is over */
    const char *like = is_string || kind == PT_ITEM_NUMBER ? "\"\"" : "0 ";
    err = kind == PT_ITEM_NUMBER && !is_key ? check_grammar(json, text->data, text->size + 1)
                                            : check_grammar(json, like, 2);
    if (!err && !is_key) add_item(json, kind);
    return err;
}

static pontis_error *take_token(reader *json, token_kind kind) {
    const char first = *json->token.text;
    json->value.size = 0;
    pontis_error *fault = kind == PUNCTUATION ? check_punctuation(json->token.text, json->previous)
                                              : take_text(json, kind == STRING);
    if (!fault && kind == PUNCTUATION) fault = check_grammar(json, &first, 1);
    json->previous = first;
    if (fault)
        json->tree.err = fault;
    else if (first == '{' || first == '[')
        add_item(json, first == '{' ? PT_ITEM_OBJECT : PT_ITEM_LIST);
    return !fault && (first == '}' || first == ']') ? close_item(json) : NULL;
}

static pontis_error *parse(reader *json) {
    json->input->progress = json->sink.progress;
    do {
        token_kind kind = BLANK;
        pontis_error *err = find_token(json, &kind);
        if (!err && !json->tree.err && json->token.length && kind > COMMENT) err = take_token(json, kind);
        if (err) return err;
        if (!json->tree.err) pass_token(json);
    } while (json->token.length && !json->tree.err);
    if (!json->tree.err && json->tree.depth)
        json->tree.err = PT_ERROR(
            PT_EDATA, "the file ends before the bracket of line %" PRIu64 " is closed: is it cut short?",
            json->list_depth && json->tree.depth > json->list_depth ? json->inner.line : json->top.line);
    if (!json->tree.err) return NULL;
    return pt_error_prefix(pt_error_copy(json->tree.err), "%s, line %" PRIu64 ", column %" PRIu64,
                           json->input->name, json->line, json->column);
}

pontis_error *pt_json_read_records(const pt_input_file *file, const char *encoding, pt_record_sink sink) {
    reader json = {.grammar = yajl_alloc(NULL, NULL, NULL), .line = 1, .column = 1, .sink = sink};
    if (!json.grammar) return pt_out_of_memory();
    yajl_config(json.grammar, yajl_allow_multiple_values, 1);
    pontis_error *err = pt_stream_open_text(file, encoding, &json.input);
    if (!err) err = parse(&json);
    yajl_free(json.grammar);
    pt_tree_free(&json.tree);
    pt_stream_close(json.input);
    pt_buffer_free(&json.key);
    pt_buffer_free(&json.value);
    return err;
}
