/* All is little-endian and unpadded, and lengths are int32:
 *
 *   block     its length, the node's length, node, E, the lengths of E edges, E edges
 *   node      u64 id, i32 type, f32 weight, T, T counts, T sums of weights, u64 neighbours, f32 weights,
 *             features
 *   edge      u64 src, u64 dst, i32 type, f32 weight, features
 *   features  for u64, then f32, then bytes: S, the lengths of S slots, their values */
#include "tools/partition/sources/euler_dat.h"

#include "tools/partition/sources/float_text.h"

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

static pt_string_view write_whole(uint64_t value, char text[static 24]) {
    return (pt_string_view){text, (size_t)(pt_write_decimal(value, 0, text) - text)};
}

static pt_string_view take_number(decoder *dat, range *from, value_type type, const char *what,
                                  char text[static 24]) {
    if (type == I32) return write_whole(take_length(dat, from, what), text);
    union {
        uint64_t whole;
        float real;
    } value = {0};
    const range bytes = take(dat, from, 1, type, what);
    memcpy(&value, bytes.at, (size_t)(bytes.end - bytes.at));
    return type == U64 ? write_whole(value.whole, text)
                       : (pt_string_view){text, pt_write_float(value.real, text)};
}

static void add_number(decoder *dat, pt_string_view key, range *from, value_type type, const char *what) {
    char text[24];
    pt_tree_key(&dat->tree, key);
    pt_tree_add(&dat->tree, PT_ITEM_NUMBER, take_number(dat, from, type, what, text));
}

static void add_member(decoder *dat, const char *key, range *from, value_type type) {
    add_number(dat, pt_string_view_of(key), from, type, key);
}

static void open_member(decoder *dat, pt_string_view key, pt_item_kind kind) {
    pt_tree_key(&dat->tree, key);
    pt_tree_add(&dat->tree, kind, (pt_string_view){0});
}

static void add_slot(decoder *dat, pt_string_view key, range values, value_type type) {
    if (type == BYTE) {
        pt_tree_key(&dat->tree, key);
        pt_tree_add(&dat->tree, PT_ITEM_STRING, pt_scan_rest(values));
        return;
    }
    open_member(dat, key, PT_ITEM_LIST);
    while (has_more(dat, values)) add_number(dat, (pt_string_view){0}, &values, type, "a value");
    pt_tree_close(&dat->tree);
}

static void add_features(decoder *dat, range *from) {
    static const char *const keys[] = {
        [U64] = "uint64_feature", [F32] = "float_feature", [BYTE] = "binary_feature"};
    char text[24];
    for (value_type type = U64; type <= BYTE; type++) {
        range lengths =
            take(dat, from, take_length(dat, from, "the number of slots"), I32, "the lengths of slots");
        open_member(dat, pt_string_view_of(keys[type]), PT_ITEM_OBJECT);
        for (uint64_t slot = 0; has_more(dat, lengths); slot++) {
            const size_t length = take_length(dat, &lengths, "the length of a slot");
            add_slot(dat, write_whole(slot, text), take(dat, from, length, type, "the values of a slot"),
                     type);
        }
        pt_tree_close(&dat->tree);
    }
}

static void add_neighbors(decoder *dat, range *node) {
    const size_t types = take_length(dat, node, "the number of edge types");
    range counts = take(dat, node, types, I32, "the counts of neighbours");
    take(dat, node, types, F32, "the sums of weights");
    size_t total = 0;
    for (range rest = counts; has_more(dat, rest);) total += take_length(dat, &rest, "a count of neighbours");
    range ids = take(dat, node, total, U64, "the neighbours");
    range weights = take(dat, node, total, F32, "the weights of neighbours");
    char text[24];
    open_member(dat, pt_string_view_of("neighbor"), PT_ITEM_OBJECT);
    for (uint64_t type = 0; has_more(dat, counts); type++) {
        open_member(dat, write_whole(type, text), PT_ITEM_OBJECT);
        for (size_t left = take_length(dat, &counts, "a count of neighbours"); left; left--)
            add_number(dat, take_number(dat, &ids, U64, "a neighbour", text), &weights, F32, "a weight");
        pt_tree_close(&dat->tree);
    }
    pt_tree_close(&dat->tree);
}

static void add_edge(decoder *dat, range edge) {
    open_member(dat, (pt_string_view){0}, PT_ITEM_OBJECT);
    add_member(dat, "src_id", &edge, U64);
    add_member(dat, "dst_id", &edge, U64);
    add_member(dat, "edge_type", &edge, I32);
    add_member(dat, "weight", &edge, F32);
    add_features(dat, &edge);
    expect_end(dat, edge, "an edge");
    pt_tree_close(&dat->tree);
}

static const pt_item *decode(decoder *dat, range block) {
    range node = take(dat, &block, take_length(dat, &block, "the length of the node"), BYTE, "the node");
    open_member(dat, (pt_string_view){0}, PT_ITEM_OBJECT);
    add_member(dat, "node_id", &node, U64);
    add_member(dat, "node_type", &node, I32);
    add_member(dat, "node_weight", &node, F32);
    add_neighbors(dat, &node);
    add_features(dat, &node);
    expect_end(dat, node, "the node");
    range lengths =
        take(dat, &block, take_length(dat, &block, "the number of edges"), I32, "the lengths of edges");
    open_member(dat, pt_string_view_of("edge"), PT_ITEM_LIST);
    while (has_more(dat, lengths))
        add_edge(dat,
                 take(dat, &block, take_length(dat, &lengths, "the length of an edge"), BYTE, "an edge"));
    expect_end(dat, block, "the block");
    pt_tree_close(&dat->tree);
    return pt_tree_close(&dat->tree);
}

/* Gives what follows the length of the next block. */
static pontis_error *fetch_block(decoder *dat, pt_stream *input, range *block) {
    *block = pt_scan(pt_stream_unread(input));
    const size_t length = take_length(dat, block, "the length of the block");
    if (length > PT_MAX_RECORD)
        dat->tree.err = PT_ERROR(PT_ELIMIT, "the block claims %zu bytes, and the limit is %zu MiB", length,
                                 PT_MAX_RECORD >> 20);
    pontis_error *err = dat->tree.err ? NULL : pt_stream_fill(input, sizes[I32] + length);
    if (err || dat->tree.err) return err;
    range rest = pt_scan(pt_stream_unread(input));
    rest.at += sizes[I32];
    *block = take(dat, &rest, length, BYTE, "the block (is the file cut short?)");
    return NULL;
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
        range block;
        err = fetch_block(dat, input, &block);
        if (err) return err;
        record.root = decode(dat, block);
        if (dat->tree.err) return place_fault(dat, input, record.line, offset);
        err = sink.take(sink.context, &record);
        if (err) return err;
        pt_tree_drop(&dat->tree, record.root);
        const size_t used = (size_t)(block.end - pt_stream_unread(input).text);
        offset += used;
        input->taken += used;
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
