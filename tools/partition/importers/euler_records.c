/* The records of Euler 1 and Euler 2, as rows of nodes and edges. */

#include "common/base/text.h"
#include "tools/partition/importers/euler.h"

#define SLOT_KEYS "uint64_feature", "float_feature", "binary_feature"

/* The two accounts that Euler 1 keeps of a node's edges. */
enum { NEIGHBORS, EDGE_RECORDS };

typedef struct {
    pt_string_view type, dst;
    const pt_item *item; /* a neighbour's weight, or an edge's record */
} edge_link;

enum { SRC_ID, DST_ID, EDGE_TYPE, EDGE_WEIGHT, EDGE_SLOTS, EDGE_KEYS = EDGE_SLOTS + PT_EULER_KINDS };
static const char *const edge_keys[] = {"src_id", "dst_id", "edge_type", "weight", SLOT_KEYS, NULL};

static bool is_within(const pt_euler_rows *rows, const pt_item *item, const pt_item *parent) {
    return !rows->err && item < pt_item_after(parent);
}

static void add_slot(pt_euler_rows *rows, pt_euler_kind kind, const char *group, const pt_item *slot) {
    const pt_string_view key = pt_item_key(rows->tree, slot);
    uint64_t number = 0;
    if (key.length > 10 || !pt_parse_u64(key.text, key.length, &number)) {
        rows->err = PT_ERROR(PT_EDATA, "\"%s\" has the key %s where a slot's number should be", group,
                             pt_show(key).text);
        return;
    }
    char name[32];
    const size_t prefix = strcspn(group, "_") + 1;
    memcpy(name, group, prefix);
    memcpy(name + prefix, key.text, key.length);
    pt_euler_add_feature(rows, kind, (pt_string_view){name, prefix + key.length}, slot);
}

static void add_slots(pt_euler_rows *rows, const pt_item *const *groups) {
    static const char *const keys[] = {SLOT_KEYS};
    for (pt_euler_kind kind = 0; kind < PT_EULER_KINDS; kind++) {
        if (!pt_euler_given(rows, groups[kind], keys[kind], PT_ITEM_OBJECT)) continue;
        for (const pt_item *slot = groups[kind] + 1; is_within(rows, slot, groups[kind]);
             slot = pt_item_after(slot))
            add_slot(rows, kind, keys[kind], slot);
    }
}

static int compare_texts(pt_string_view a, pt_string_view b) {
    return a.length != b.length ? (a.length > b.length) - (a.length < b.length)
                                : memcmp(a.text, b.text, a.length);
}

static int compare_ends(const edge_link *a, const edge_link *b) {
    const int order = compare_texts(a->type, b->type);
    return order ? order : compare_texts(a->dst, b->dst);
}

static int by_ends_and_place(const void *x, const void *y) {
    const edge_link *a = x, *b = y;
    const int order = compare_ends(a, b);
    return order ? order : (a->item > b->item) - (a->item < b->item);
}

static void add_link(pt_euler_rows *rows, int account, edge_link link) {
    if (!rows->err) rows->err = pt_buffer_append(&rows->links[account], &link, sizeof link);
}

static const edge_link *sort_links(pt_euler_rows *rows, int account, size_t *count) {
    *count = rows->links[account].size / sizeof(edge_link);
    if (*count) qsort(rows->links[account].data, *count, sizeof(edge_link), by_ends_and_place);
    return rows->links[account].data;
}

/* Each type has a link without a dst too, so that sorting finds repeated keys of both levels. */
static void list_neighbors(pt_euler_rows *rows, const pt_item *types) {
    if (!pt_euler_require(rows, types, "neighbor", PT_ITEM_OBJECT)) return;
    for (const pt_item *group = types + 1; is_within(rows, group, types); group = pt_item_after(group)) {
        const pt_string_view type = pt_euler_exact(rows, pt_item_key(rows->tree, group), "neighbor");
        add_link(rows, NEIGHBORS, (edge_link){type, pt_string_view_of(""), group});
        if (!pt_euler_given(rows, group, "neighbor", PT_ITEM_OBJECT)) continue;
        for (const pt_item *item = group + 1; is_within(rows, item, group); item = pt_item_after(item))
            add_link(
                rows, NEIGHBORS,
                (edge_link){type, pt_euler_exact(rows, pt_item_key(rows->tree, item), "neighbor"), item});
    }
}

/* Gives their count, which includes those that start at another node. */
static size_t list_edge_records(pt_euler_rows *rows, const pt_item *list) {
    size_t count = 0;
    if (!pt_euler_given(rows, list, "edge", PT_ITEM_LIST)) return 0;
    for (const pt_item *edge = list + 1; is_within(rows, edge, list); edge = pt_item_after(edge)) {
        if (!pt_euler_require(rows, edge, "edge", PT_ITEM_OBJECT)) break;
        const pt_item *found[EDGE_KEYS];
        pt_euler_members(rows, edge, edge_keys, found);
        const pt_string_view type = pt_euler_name(rows, found[EDGE_TYPE], edge_keys[EDGE_TYPE]);
        const pt_string_view dst = pt_euler_name(rows, found[DST_ID], edge_keys[DST_ID]);
        if (!found[SRC_ID] ||
            !compare_texts(pt_euler_name(rows, found[SRC_ID], edge_keys[SRC_ID]), rows->ids[0]))
            add_link(rows, EDGE_RECORDS, (edge_link){type, dst, edge});
        rows->err = pt_error_prefix(rows->err, "edge record %zu", ++count);
    }
    return count;
}

static void add_neighbor(pt_euler_rows *rows, const edge_link *neighbor, const pt_item *edge_record) {
    const pt_string_view cells[] = {rows->ids[0], neighbor->dst, neighbor->type,
                                    pt_euler_number(rows, neighbor->item, "neighbor")};
    pt_euler_begin_row(rows, PT_EDGES, cells);
    if (edge_record) {
        const pt_item *found[EDGE_KEYS];
        pt_euler_members(rows, edge_record, edge_keys, found);
        add_slots(rows, found + EDGE_SLOTS);
    }
    if (rows->err) rows->err = pt_error_prefix(rows->err, "the edge to %s", pt_show(neighbor->dst).text);
}

/* Gives how many edge records were used. A neighbour can be repeated in a .dat file, but not as a key. */
static size_t add_neighbors(pt_euler_rows *rows, bool may_repeat) {
    size_t count = 0, record_count = 0, next = 0, matched = 0;
    const edge_link *neighbors = sort_links(rows, NEIGHBORS, &count);
    const edge_link *records = sort_links(rows, EDGE_RECORDS, &record_count);
    for (size_t i = 0; !rows->err && i < count; i++) {
        const edge_link *neighbor = &neighbors[i];
        if (i && !may_repeat && !compare_ends(neighbor - 1, neighbor))
            rows->err = PT_ERROR(PT_EDATA, "\"neighbor\" has the key %s twice",
                                 pt_show(neighbor->dst.length ? neighbor->dst : neighbor->type).text);
        if (rows->err || !neighbor->dst.length) continue;
        while (next < record_count && compare_ends(&records[next], neighbor) < 0) next++;
        const bool matches = next < record_count && !compare_ends(&records[next], neighbor);
        add_neighbor(rows, neighbor, matches ? records[next++].item : NULL);
        matched += matches;
    }
    return matched;
}

static void take_id(pt_euler_rows *rows, size_t end, const pt_item *item, const char *key) {
    const pt_string_view id = pt_euler_name(rows, item, key);
    if (!rows->err) rows->ids[end] = id;
}

/* Both versions list the keys of the ids, the type and the weight first. */
static void begin_own_row(pt_euler_rows *rows, pt_entity entity, const char *const *keys,
                          const pt_item *const *found) {
    const size_t ids = entity == PT_NODES ? 1 : 2;
    rows->is_node = entity == PT_NODES;
    for (size_t end = 0; end < ids; end++) take_id(rows, end, found[end], keys[end]);
    pt_string_view cells[4] = {rows->ids[0], rows->ids[1]};
    cells[ids] = pt_euler_name(rows, found[ids], keys[ids]);
    cells[ids + 1] = pt_euler_number(rows, found[ids + 1], keys[ids + 1]);
    pt_euler_begin_row(rows, entity, cells);
}

static void convert_block(pt_euler_rows *rows, const pt_tree_record *record) {
    enum { NEIGHBOR = 3, EDGE, SLOTS };
    static const char *const keys[] = {"node_id", "node_type", "node_weight", "neighbor",
                                       "edge",    SLOT_KEYS,   NULL};
    const pt_item *found[PT_COUNT(keys)];
    pt_euler_members(rows, record->root, keys, found);
    begin_own_row(rows, PT_NODES, keys, found);
    add_slots(rows, found + SLOTS);
    rows->links[NEIGHBORS].size = rows->links[EDGE_RECORDS].size = 0;
    list_neighbors(rows, found[NEIGHBOR]);
    const size_t records = list_edge_records(rows, found[EDGE]);
    const size_t unmatched = records - add_neighbors(rows, !record->column);
    if (rows->err) return;
    if (!rows->file->unmatched_edges)
        rows->file->first_unmatched = rows->file->origins[PT_EDGES] + record->line;
    rows->file->unmatched_edges += unmatched;
}

static void add_named_feature(pt_euler_rows *rows, const pt_item *feature) {
    enum { NAME, TYPE, VALUE };
    static const char *const keys[] = {"name", "type", "value", NULL};
    const pt_item *found[PT_COUNT(keys)];
    pt_euler_members(rows, feature, keys, found);
    const pt_string_view name = pt_euler_name(rows, found[NAME], keys[NAME]);
    if (!pt_euler_require(rows, found[TYPE], keys[TYPE], PT_ITEM_STRING)) return;
    const pt_string_view type = pt_item_text(rows->tree, found[TYPE]);
    pt_euler_kind kind = 0;
    while (kind < PT_EULER_KINDS && !pt_string_view_is(type, pt_euler_kind_names[kind])) kind++;
    if (kind == PT_EULER_KINDS)
        rows->err = PT_ERROR(PT_EDATA, "the type is %s, and not sparse, dense or binary", pt_show(type).text);
    else if (found[VALUE])
        pt_euler_add_feature(rows, kind, name, found[VALUE]);
    else
        pt_euler_require(rows, NULL, keys[VALUE], PT_ITEM_LIST);
}

static void convert_named(pt_euler_rows *rows, pt_entity entity, const pt_item *object) {
    static const char *const keys[PT_ENTITIES][6] = {{"id", "type", "weight", "features"},
                                                     {"src", "dst", "type", "weight", "features"}};
    const pt_item *found[PT_COUNT(*keys)];
    pt_euler_members(rows, object, keys[entity], found);
    begin_own_row(rows, entity, keys[entity], found);
    const pt_item *list = found[pt_euler_fixed_columns(entity)];
    if (!pt_euler_given(rows, list, "features", PT_ITEM_LIST)) return;
    size_t number = 0;
    for (const pt_item *feature = list + 1; is_within(rows, feature, list);
         feature = pt_item_after(feature)) {
        if (pt_euler_require(rows, feature, "features", PT_ITEM_OBJECT)) add_named_feature(rows, feature);
        rows->err = pt_error_prefix(rows->err, "feature %zu", ++number);
    }
}

/* Its lists have been read. One may stand alone, but beside another key the other may be misnamed. */
static void check_document(pt_euler_rows *rows, const pt_item *object) {
    static const char *const keys[] = {"nodes", "edges", NULL};
    const pt_item *found[PT_COUNT(keys)];
    pt_euler_members(rows, object, keys, found);
    const bool alone = pt_item_after(object + 1) == pt_item_after(object);
    for (size_t i = 0; keys[i]; i++)
        if (found[i] || !alone) pt_euler_require(rows, found[i], keys[i], PT_ITEM_LIST);
    if (rows->err && rows->err->code == PT_EDATA)
        rows->err->code = PT_EMISMATCH; /* there is no row to skip */
}

static bool has_key(const pt_tree_record *record, const char *key) {
    for (const pt_item *item = record->root + 1; item < pt_item_after(record->root);
         item = pt_item_after(item))
        if (pt_string_view_is(pt_item_key(record->tree, item), key)) return true;
    return false;
}

/* Euler 1's has counts, and Euler 2's lists indexes under "node" and "edge". */
static bool is_meta(const pt_tree_record *record) {
    const pt_item *first = record->root + 1;
    return has_key(record, "node_type_num") ||
           ((has_key(record, "node") || has_key(record, "edge")) && first->kind == PT_ITEM_OBJECT);
}

void pt_euler_convert(pt_euler_rows *rows, const pt_tree_record *record) {
    rows->tree = record->tree;
    rows->text.size = rows->cells.size = 0;
    rows->ids[0] = rows->ids[1] = (pt_string_view){0};
    if (pt_string_view_is(record->list, "edges"))
        convert_named(rows, PT_EDGES, record->root);
    else if (has_key(record, "node_id") || has_key(record, "neighbor"))
        convert_block(rows, record);
    else if (record->list.length)
        convert_named(rows, PT_NODES, record->root);
    else if (has_key(record, "nodes") || has_key(record, "edges"))
        check_document(rows, record->root);
    else if (has_key(record, "src") || has_key(record, "id"))
        convert_named(rows, has_key(record, "src") ? PT_EDGES : PT_NODES, record->root);
    else if (is_meta(record))
        rows->file->is_meta = true;
    else
        rows->err =
            PT_ERROR(PT_EDATA, "this is no record of Euler's: it has neither \"node_id\" (Euler 1) nor "
                               "\"nodes\", \"id\" or \"src\" (Euler 2)");
}
