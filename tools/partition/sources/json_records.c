#include "tools/partition/sources/json_records.h"

#include <string.h>
#include <yajl/yajl_parse.h>

#include "tools/partition/sources/json_tokens.h"

typedef struct {
    pt_json_tokens tokens;
    pt_tree tree;
    pt_record_sink sink;
    pt_tree_record top, inner; /* the value at the top, and the record in one of its lists */
    size_t list_depth;         /* that of the tree inside a list of records, or else 0 */
    pontis_error *refusal;     /* the sink's, which has its place already */
} reader;

static void begin_record(const reader *json, pt_tree_record *record) {
    record->tree = &json->tree;
    record->line = json->tokens.line;
    record->column = json->tokens.column;
}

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
        begin_record(json, tree->depth ? &json->inner : &json->top);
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
    (void)value;
    return add(json, PT_ITEM_BOOLEAN, NULL, 0);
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
        pontis_error *err = pt_json_tokens_next(&json->tokens, &token, in_text);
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

pontis_error *pt_json_read_records(const pt_feed *feed, const char *encoding, pt_record_sink sink) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_list,
                                             .yajl_end_array = on_end};
    reader json = {.tokens = {.input.name = feed->name, .progress = sink.progress, .line = 1, .column = 1},
                   .sink = sink};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &json);
    if (!parser) return pt_out_of_memory();
    yajl_config(parser, yajl_allow_multiple_values, 1);
    yajl_config(parser, yajl_dont_validate_strings, 1); /* the filter has, and b'\xff' may be any bytes */
    bool in_text = false;
    pontis_error *err = pt_stream_open_text(feed, encoding, &json.tokens.input.source);
    if (!err) err = parse(&json, parser, &in_text);
    if (in_text)
        err = pt_error_prefix(err, "%s, line %" PRIu64 ", column %" PRIu64, feed->name, json.tokens.line,
                              json.tokens.column);
    yajl_free(parser);
    pt_tree_free(&json.tree);
    pt_json_tokens_close(&json.tokens);
    return err;
}
