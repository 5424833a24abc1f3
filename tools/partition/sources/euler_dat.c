/* All is little-endian and unpadded, and lengths are int32:
 *
 *   block     its length, the node's length, node, E, the lengths of E edges, E edges
 *   node      u64 id, i32 type, f32 weight, T, T counts, T sums of weights, u64 neighbours, f32 weights,
 *             features
 *   edge      u64 src, u64 dst, i32 type, f32 weight, features
 *   features  for u64, then f32, then bytes: S, the lengths of S slots, their values */
#include "tools/partition/sources/float_text.h"
#include "tools/partition/sources/json_tree.h"

typedef enum { U64, F32, BYTE, I32 } value_type;

static const size_t sizes[] = {[U64] = 8, [F32] = 4, [BYTE] = 1, [I32] = 4};

/* Part of a block. Once the tree has an error, all that is taken from one is empty. */
typedef pt_scanner range;

typedef struct {
    pt_tree tree;
    const char *fault; /* the byte that the tree's error is about */
} decoder;

static range take(decoder *dat, range *from, size_t count, value_type type, const char *what) {
    const size_t left = pt_scan_rest(*from).length;
    if (!dat->tree.err && count > left / sizes[type]) {
        dat->fault = from->at;
        dat->tree.err = PT_ERROR(PT_EDATA, "%zu bytes are needed for %s, and %zu are left",
                                 count * sizes[type], what, left);
    }
    const char *start = from->at;
    if (!dat->tree.err) from->at += count * sizes[type];
    return (range){start, from->at};
}

static size_t take_length(decoder *dat, range *from, const char *what) {
    int32_t length = 0;
    const range bytes = take(dat, from, 1, I32, what);
    if (!dat->tree.err) memcpy(&length, bytes.at, sizeof length);
    if (length >= 0) return (size_t)length;
    dat->fault = bytes.at;
    dat->tree.err = PT_ERROR(PT_EDATA, "%s is negative (%d)", what, length);
    return 0;
}

static bool has_more(const decoder *dat, range part) {
    return !dat->tree.err && part.at < part.end;
}

static void expect_end(decoder *dat, range part, const char *what) {
    if (!has_more(dat, part)) return;
    dat->fault = part.at;
    dat->tree.err = PT_ERROR(PT_EDATA, "%td bytes are left over at the end of %s", part.end - part.at, what);
}

static pt_string_view take_number(decoder *dat, range *from, value_type type, const char *what,
                                  char text[static 24]) {
    if (type == I32) return pt_write_decimal(take_length(dat, from, what), 0, text);
    union {
        uint64_t whole;
        float real;
    } value = {0};
    const range bytes = take(dat, from, 1, type, what);
    memcpy(&value, bytes.at, (size_t)(bytes.end - bytes.at));
    if (type == U64) return pt_write_decimal(value.whole, 0, text);
    return (pt_string_view){text, pt_write_float(value.real, text)};
}

static void add_number(decoder *dat, const char *key, range *from, value_type type) {
    char text[24];
    pt_tree_add(&dat->tree, pt_string_view_of(key), PT_ITEM_NUMBER, take_number(dat, from, type, key, text));
}

static void open_member(decoder *dat, const char *key, pt_item_kind kind) {
    pt_tree_add(&dat->tree, pt_string_view_of(key), kind, (pt_string_view){0});
}

static void add_slots(decoder *dat, const char *key, range *from, value_type type) {
    range lengths =
        take(dat, from, take_length(dat, from, "the number of slots"), I32, "the lengths of slots");
    open_member(dat, key, PT_ITEM_OBJECT);
    char text[24];
    for (uint64_t slot = 0; has_more(dat, lengths); slot++) {
        const size_t length = take_length(dat, &lengths, "the length of a slot");
        range values = take(dat, from, length, type, "the values of a slot");
        pt_tree_add(&dat->tree, pt_write_decimal(slot, 0, text), type == BYTE ? PT_ITEM_STRING : PT_ITEM_LIST,
                    (pt_string_view){values.at, type == BYTE ? length : 0});
        if (type == BYTE) continue;
        while (has_more(dat, values)) add_number(dat, "", &values, type);
        pt_tree_close(&dat->tree);
    }
    pt_tree_close(&dat->tree);
}

/* They end a node or an edge. */
static void add_features(decoder *dat, range rest, const char *what) {
    add_slots(dat, "uint64_feature", &rest, U64);
    add_slots(dat, "float_feature", &rest, F32);
    add_slots(dat, "binary_feature", &rest, BYTE);
    expect_end(dat, rest, what);
}

static void add_neighbors(decoder *dat, range *node) {
    const size_t types = take_length(dat, node, "the number of edge types");
    range counts = take(dat, node, types, I32, "the counts of neighbours");
    take(dat, node, types, F32, "the sums of weights");
    size_t total = 0;
    for (range rest = counts; has_more(dat, rest);) total += take_length(dat, &rest, "a count of neighbours");
    range ids = take(dat, node, total, U64, "the neighbours");
    range weights = take(dat, node, total, F32, "the weights of neighbours");
    char key[24], text[24];
    open_member(dat, "neighbor", PT_ITEM_OBJECT);
    for (uint64_t type = 0; has_more(dat, counts); type++) {
        pt_tree_add(&dat->tree, pt_write_decimal(type, 0, key), PT_ITEM_OBJECT, (pt_string_view){0});
        for (size_t left = take_length(dat, &counts, "a count of neighbours"); left; left--)
            pt_tree_add(&dat->tree, take_number(dat, &ids, U64, "a neighbour", key), PT_ITEM_NUMBER,
                        take_number(dat, &weights, F32, "a weight", text));
        pt_tree_close(&dat->tree);
    }
    pt_tree_close(&dat->tree);
}

static void add_edge(decoder *dat, range *block, size_t length) {
    range edge = take(dat, block, length, BYTE, "an edge");
    open_member(dat, "", PT_ITEM_OBJECT);
    add_number(dat, "src_id", &edge, U64);
    add_number(dat, "dst_id", &edge, U64);
    add_number(dat, "edge_type", &edge, I32);
    add_number(dat, "weight", &edge, F32);
    add_features(dat, edge, "an edge");
    pt_tree_close(&dat->tree);
}

static const pt_item *decode(decoder *dat, range block) {
    range node = take(dat, &block, take_length(dat, &block, "the length of the node"), BYTE, "the node");
    open_member(dat, "", PT_ITEM_OBJECT);
    add_number(dat, "node_id", &node, U64);
    add_number(dat, "node_type", &node, I32);
    add_number(dat, "node_weight", &node, F32);
    add_neighbors(dat, &node);
    add_features(dat, node, "the node");
    range lengths =
        take(dat, &block, take_length(dat, &block, "the number of edges"), I32, "the lengths of edges");
    open_member(dat, "edge", PT_ITEM_LIST);
    while (has_more(dat, lengths)) add_edge(dat, &block, take_length(dat, &lengths, "the length of an edge"));
    expect_end(dat, block, "the block");
    pt_tree_close(&dat->tree);
    return pt_tree_close(&dat->tree);
}

static pontis_error *place_fault(const decoder *dat, const pt_stream *input, uint64_t block,
                                 uint64_t offset) {
    const char *hint =
        ". If the file is Euler 2's, which has another layout, import the JSON that it was made from";
    if (dat->fault) offset += (uint64_t)(dat->fault - pt_stream_unread(input).text);
    return PT_ERROR(dat->tree.err->code, "%s, block %" PRIu64 ", byte %" PRIu64 ": %s%s", input->name, block,
                    offset, dat->tree.err->message, block == 1 ? hint : "");
}

static pontis_error *read_blocks(decoder *dat, pt_stream *input, pt_record_sink sink) {
    input->progress = sink.progress;
    pt_tree_record record = {.tree = &dat->tree, .line = 1};
    for (uint64_t offset = 0;; record.line++) {
        pontis_error *err = pt_stream_fill(input, sizes[I32]);
        if (err || !pt_stream_unread(input).length) return err;
        range rest = pt_scan(pt_stream_unread(input));
        const size_t length = take_length(dat, &rest, "the length of the block");
        if (length > PT_MAX_RECORD)
            dat->tree.err = PT_ERROR(PT_ELIMIT, "the block claims %zu bytes, and the limit is %zu MiB",
                                     length, PT_MAX_RECORD >> 20);
        if (!dat->tree.err && (err = pt_stream_fill(input, sizes[I32] + length))) return err;
        rest = pt_scan(pt_stream_unread(input));
        take(dat, &rest, 1, I32, "the length of the block");
        record.root = decode(dat, take(dat, &rest, length, BYTE, "the block (is the file cut short?)"));
        if (dat->tree.err) return place_fault(dat, input, record.line, offset);
        err = sink.take(sink.context, &record);
        if (err) return err;
        pt_tree_drop(&dat->tree, record.root);
        offset += sizes[I32] + length;
        input->taken += sizes[I32] + length;
    }
}

pontis_error *pt_euler_dat_read(const pt_input_file *file, pt_record_sink sink) {
    decoder dat = {0};
    pt_stream *input = NULL;
    pontis_error *err = pt_stream_open(file, &input);
    if (!err) err = read_blocks(&dat, input, sink);
    pt_stream_close(input);
    pt_tree_free(&dat.tree);
    return err;
}
