#include "tools/partition/importers/euler_records.h"

#include "tools/partition/sources/euler_dat.h"
#include "tools/partition/sources/json_records.h"

#define EXACT_IN_DOUBLE (UINT64_C(1) << 53)
#define MAX_FEATURES 16384
#define SLOT_KEYS "uint64_feature", "float_feature", "binary_feature"

const char *const pt_euler_kind_names[PT_EULER_KINDS] = {"sparse", "dense", "binary"};

/* The rows of one record, which are held back until all of it is known to be good. After a failure it ignores
 * what it is given, so `err` can be checked, and taken, once. */
typedef struct {
    pt_euler_tables *tables;
    pt_euler_file *file;
    size_t lane;

    const pt_tree *tree;
    pontis_error *err;
    pt_string_view ids[2]; /* of the node or the edge, as far as they are known */
    bool is_node;
    pt_buffer cells; /* pt_stored_cell; column 0 starts a row */
    pt_buffer lists; /* their text, with room for the whole record so that it never moves */

    pt_entity entity; /* of the current row */
    uint64_t row_number;
    pt_names known[PT_ENTITIES]; /* the features that have been met here, */
    pt_buffer uses[PT_ENTITIES]; /* and for each its column and its latest row */
    pt_buffer name, edges[2];
} converter;

typedef struct {
    uint32_t column;
    uint64_t row_number;
} column_use;

/* Loops over the contents of a list or an object end at the first fault. */
static bool is_within(const converter *rows, const pt_item *item, const pt_item *parent) {
    return !rows->err && item < pt_item_after(parent);
}

/* Finds the members of an object by their keys, which NULL ends. found[i] is NULL for one that is absent. */
static void find_members(converter *rows, const pt_item *object, const char *const *keys,
                         const pt_item **found) {
    for (size_t i = 0; keys[i]; i++) found[i] = NULL;
    for (const pt_item *item = object + 1; is_within(rows, item, object); item = pt_item_after(item)) {
        const pt_string_view key = pt_item_key(rows->tree, item);
        size_t i = 0;
        while (keys[i] && !pt_string_view_is(key, keys[i])) i++;
        if (keys[i] && found[i])
            rows->err = PT_ERROR(PT_EDATA, "\"%s\" is given twice", keys[i]);
        else if (keys[i])
            found[i] = item;
        else if (rows->file->unknown_keys.count < PT_EULER_KEYS_LISTED)
            rows->err = pt_names_insert(&rows->file->unknown_keys, pt_string_view_of(pt_show(key).text));
    }
}

static void refuse(converter *rows, const pt_item *item, const char *key, const char *wanted) {
    static const char *const kinds[] = {"null",        "true or false", "the number ",
                                        "the string ", "a list",        "an object"};
    if (rows->err) return;
    if (!item) {
        rows->err = PT_ERROR(PT_EDATA, "\"%s\" is missing", key);
        return;
    }
    const bool has_text = item->kind == PT_ITEM_NUMBER || item->kind == PT_ITEM_STRING;
    rows->err = PT_ERROR(PT_EDATA, "\"%s\" has %s%s where %s should be", key, kinds[item->kind],
                         has_text ? pt_show(pt_item_text(rows->tree, item)).text : "", wanted);
}

/* Whether it is there and of that kind; anything else is a fault. */
static bool require(converter *rows, const pt_item *item, const char *key, pt_item_kind kind) {
    static const char *const wanted[] = {
        [PT_ITEM_STRING] = "a string", [PT_ITEM_LIST] = "a list", [PT_ITEM_OBJECT] = "an object"};
    if (item && item->kind == kind) return !rows->err;
    refuse(rows, item, key, wanted[kind]);
    return false;
}

/* Likewise, but it may be absent or null. */
static bool is_given(converter *rows, const pt_item *item, const char *key, pt_item_kind kind) {
    return item && item->kind != PT_ITEM_NULL && require(rows, item, key, kind);
}

static void refuse_rounded(converter *rows, pt_string_view text, const char *what) {
    if (rows->err) return;
    rows->err = PT_ERROR(
        PT_EDATA,
        "\"%s\" has %s, which is a float and may be rounded: write it as a whole number, with all its digits",
        what, pt_show(text).text);
}

/* 12.0 is 12, unless it is so large that it may have been rounded. */
static pt_string_view exact_integer(converter *rows, pt_string_view text, const char *what) {
    const pt_string_view whole = pt_without_zero_fraction(text);
    const size_t sign = whole.length && *whole.text == '-';
    uint64_t value = 0;
    if (whole.length < text.length &&
        (!pt_parse_u64(whole.text + sign, whole.length - sign, &value) || value >= EXACT_IN_DOUBLE))
        refuse_rounded(rows, text, what);
    if (!text.length && !rows->err) rows->err = PT_ERROR(PT_EDATA, "\"%s\" has an empty string", what);
    return whole;
}

/* An id or a name, from a string or a whole number. */
static pt_string_view name_of(converter *rows, const pt_item *item, const char *key) {
    if (!item || (item->kind != PT_ITEM_NUMBER && item->kind != PT_ITEM_STRING)) {
        refuse(rows, item, key, "a whole number or a string");
        return pt_string_view_of("");
    }
    const pt_string_view name = exact_integer(rows, pt_item_text(rows->tree, item), key);
    pt_scanner text = pt_scan(name);
    pt_skip(&text, '-');
    pt_skip_digits(&text);
    if (item->kind == PT_ITEM_NUMBER && text.at < text.end) refuse_rounded(rows, name, key);
    return name;
}

/* The text of a number, which may be in quotes. */
static pt_string_view number_of(converter *rows, const pt_item *item, const char *key) {
    const pt_string_view text = item ? pt_item_text(rows->tree, item) : pt_string_view_of("");
    float value = 0;
    if (!item || (item->kind != PT_ITEM_NUMBER && !pt_parse_float(text, &value)))
        refuse(rows, item, key, "a number");
    return text;
}

static void add_cell(converter *rows, uint32_t column, pt_string_view text) {
    const pt_stored_cell cell = {.column = column, .text = text};
    if (!rows->err && text.length) rows->err = pt_buffer_append(&rows->cells, &cell, sizeof cell);
}

/* `cells` are the one or two ids, the type and the weight. */
static void begin_row(converter *rows, pt_entity entity, const pt_string_view *cells) {
    rows->entity = entity;
    rows->row_number++;
    for (uint32_t column = 0; column < pt_euler_fixed_columns(entity); column++)
        add_cell(rows, column, cells[column]);
}

/* Asks the shared list only the first time. */
static pontis_error *find_use(converter *rows, pt_string_view typed_name, column_use **out) {
    pt_names *known = &rows->known[rows->entity];
    pt_buffer *uses = &rows->uses[rows->entity];
    uint32_t number = pt_names_find(known, typed_name);
    if (number == PT_NO_NAME) {
        column_use use = {0};
        pthread_mutex_lock(&rows->tables->lock);
        pontis_error *err = pt_names_add(&rows->tables->features[rows->entity], typed_name, &use.column);
        pthread_mutex_unlock(&rows->tables->lock);
        if (!err && use.column >= MAX_FEATURES)
            err = PT_ERROR(PT_ELIMIT, "%ss have more than %d different features",
                           pt_entity_names[rows->entity], MAX_FEATURES);
        use.column += pt_euler_fixed_columns(rows->entity);
        if (!err) err = pt_buffer_append(uses, &use, sizeof use);
        if (!err) err = pt_names_add(known, typed_name, &number);
        if (err) return err;
    }
    *out = (column_use *)uses->data + number;
    return NULL;
}

/* Leaves the name with its type in rows->name, ended by NUL. */
static pontis_error *claim_column(converter *rows, pt_euler_kind kind, pt_string_view name,
                                  uint32_t *column) {
    const pt_string_view parts[] = {pt_string_view_of(pt_euler_kind_names[kind]), {"_", 1}, name, {"", 1}};
    pontis_error *err = NULL;
    rows->name.size = 0;
    for (size_t i = 0; !err && i < PT_COUNT(parts); i++)
        err = pt_buffer_append(&rows->name, parts[i].text, parts[i].length);
    column_use *use = NULL;
    if (!err) err = find_use(rows, (pt_string_view){rows->name.data, rows->name.size - 1}, &use);
    if (err) return err;
    if (use->row_number == rows->row_number)
        return PT_ERROR(PT_EDATA, "the feature %s is given twice", pt_show(name).text);
    use->row_number = rows->row_number;
    *column = use->column;
    return NULL;
}

/* A lone number is a list of one. Whole floats lose their ".0", as in a .dat file, since they may name
 * classes. */
static pt_string_view join_list(converter *rows, pt_euler_kind kind, const char *name, const pt_item *value) {
    char *start = (char *)rows->lists.data + rows->lists.size, *at = start;
    for (const pt_item *item = value + (value->kind == PT_ITEM_LIST); is_within(rows, item, value);
         item = pt_item_after(item)) {
        pt_string_view number = number_of(rows, item, name);
        number = kind == PT_EULER_SPARSE ? name_of(rows, item, name) : pt_without_zero_fraction(number);
        if (at > start) *at++ = ' ';
        at = mempcpy(at, number.text, number.length);
    }
    rows->lists.size += (size_t)(at - start);
    return (pt_string_view){start, (size_t)(at - start)};
}

static void add_feature(converter *rows, pt_euler_kind kind, pt_string_view name, const pt_item *value) {
    uint32_t column = 0;
    if (!rows->err) rows->err = claim_column(rows, kind, name, &column);
    if (rows->err || value->kind == PT_ITEM_NULL) return;
    const char *key = (const char *)rows->name.data + rows->name.size - 1 - name.length;
    if (kind != PT_EULER_BINARY)
        add_cell(rows, column, join_list(rows, kind, key, value));
    else if (require(rows, value, key, PT_ITEM_STRING))
        add_cell(rows, column, pt_item_text(rows->tree, value));
}

static pontis_error *store_rows(converter *rows, uint64_t line) {
    const pt_stored_cell *cells = rows->cells.data;
    const size_t count = rows->cells.size / sizeof *cells;
    pontis_error *err = NULL;
    for (size_t first = 0, i = 0; !err && i < count; i++) {
        if (i + 1 < count && cells[i + 1].column) continue;
        const pt_entity entity = rows->is_node && !first ? PT_NODES : PT_EDGES;
        if (!rows->tables->has_rows[entity]) rows->tables->has_rows[entity] = true;
        err = pt_row_store_add(rows->tables->stored[entity]->store, rows->lane,
                               rows->file->origins[entity] + line, cells + first, i + 1 - first);
        first = i + 1;
    }
    return err;
}

/* Euler 1 lists a node's edges twice: under "neighbor" with their weights, and under "edge" with their
 * features. Both lists are sorted, and then merged. */
enum { NEIGHBORS, EDGE_RECORDS };

typedef struct {
    pt_string_view type, dst;
    const pt_item *item; /* a neighbour's weight, or an edge's record */
} listed_edge;

enum { SRC_ID, DST_ID, EDGE_TYPE, EDGE_WEIGHT, EDGE_SLOTS, EDGE_KEYS = EDGE_SLOTS + PT_EULER_KINDS };
static const char *const edge_keys[] = {"src_id", "dst_id", "edge_type", "weight", SLOT_KEYS, NULL};

static void add_slot(converter *rows, pt_euler_kind kind, const char *group, const pt_item *slot) {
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
    add_feature(rows, kind, (pt_string_view){name, prefix + key.length}, slot);
}

static void add_slots(converter *rows, const pt_item *const *groups) {
    static const char *const keys[] = {SLOT_KEYS};
    for (pt_euler_kind kind = 0; kind < PT_EULER_KINDS; kind++) {
        if (!is_given(rows, groups[kind], keys[kind], PT_ITEM_OBJECT)) continue;
        for (const pt_item *slot = groups[kind] + 1; is_within(rows, slot, groups[kind]);
             slot = pt_item_after(slot))
            add_slot(rows, kind, keys[kind], slot);
    }
}

static int compare_texts(pt_string_view a, pt_string_view b) {
    return a.length != b.length ? (a.length > b.length) - (a.length < b.length)
                                : memcmp(a.text, b.text, a.length);
}

static int compare_ends(const listed_edge *a, const listed_edge *b) {
    const int order = compare_texts(a->type, b->type);
    return order ? order : compare_texts(a->dst, b->dst);
}

static int by_ends_and_place(const void *x, const void *y) {
    const listed_edge *a = x, *b = y;
    const int order = compare_ends(a, b);
    return order ? order : (a->item > b->item) - (a->item < b->item);
}

static void list_edge(converter *rows, int list, listed_edge edge) {
    if (!rows->err) rows->err = pt_buffer_append(&rows->edges[list], &edge, sizeof edge);
}

/* Each type has an entry without a dst too, so that sorting finds repeated keys of both levels. */
static void list_neighbors(converter *rows, const pt_item *types) {
    if (!require(rows, types, "neighbor", PT_ITEM_OBJECT)) return;
    for (const pt_item *group = types + 1; is_within(rows, group, types); group = pt_item_after(group)) {
        const pt_string_view type = exact_integer(rows, pt_item_key(rows->tree, group), "neighbor");
        list_edge(rows, NEIGHBORS, (listed_edge){type, pt_string_view_of(""), group});
        if (!is_given(rows, group, "neighbor", PT_ITEM_OBJECT)) continue;
        for (const pt_item *item = group + 1; is_within(rows, item, group); item = pt_item_after(item))
            list_edge(
                rows, NEIGHBORS,
                (listed_edge){type, exact_integer(rows, pt_item_key(rows->tree, item), "neighbor"), item});
    }
}

/* Gives their count, which includes those that start at another node. */
static size_t list_edge_records(converter *rows, const pt_item *list) {
    size_t count = 0;
    if (!is_given(rows, list, "edge", PT_ITEM_LIST)) return 0;
    for (const pt_item *edge = list + 1; is_within(rows, edge, list); edge = pt_item_after(edge)) {
        if (!require(rows, edge, "edge", PT_ITEM_OBJECT)) break;
        const pt_item *found[EDGE_KEYS];
        find_members(rows, edge, edge_keys, found);
        const pt_string_view type = name_of(rows, found[EDGE_TYPE], edge_keys[EDGE_TYPE]);
        const pt_string_view dst = name_of(rows, found[DST_ID], edge_keys[DST_ID]);
        if (!found[SRC_ID] || !compare_texts(name_of(rows, found[SRC_ID], edge_keys[SRC_ID]), rows->ids[0]))
            list_edge(rows, EDGE_RECORDS, (listed_edge){type, dst, edge});
        rows->err = pt_error_prefix(rows->err, "edge record %zu", ++count);
    }
    return count;
}

static void add_neighbor(converter *rows, const listed_edge *neighbor, const pt_item *edge_record) {
    const pt_string_view cells[] = {rows->ids[0], neighbor->dst, neighbor->type,
                                    number_of(rows, neighbor->item, "neighbor")};
    begin_row(rows, PT_EDGES, cells);
    if (edge_record) {
        const pt_item *found[EDGE_KEYS];
        find_members(rows, edge_record, edge_keys, found);
        add_slots(rows, found + EDGE_SLOTS);
    }
    if (rows->err) rows->err = pt_error_prefix(rows->err, "the edge to %s", pt_show(neighbor->dst).text);
}

/* Gives how many edge records were used. A neighbour can be repeated in a .dat file, but not as a key. */
static size_t add_neighbors(converter *rows, bool may_repeat) {
    listed_edge *neighbors = rows->edges[NEIGHBORS].data, *records = rows->edges[EDGE_RECORDS].data;
    const size_t count = rows->edges[NEIGHBORS].size / sizeof *neighbors,
                 record_count = rows->edges[EDGE_RECORDS].size / sizeof *records;
    if (count) qsort(neighbors, count, sizeof *neighbors, by_ends_and_place);
    if (record_count) qsort(records, record_count, sizeof *records, by_ends_and_place);
    size_t next = 0, matched = 0;
    for (size_t i = 0; !rows->err && i < count; i++) {
        const listed_edge *neighbor = &neighbors[i];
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

/* Both versions list the keys of the ids, the type and the weight first. */
static void begin_own_row(converter *rows, pt_entity entity, const char *const *keys,
                          const pt_item *const *found) {
    const size_t ids = entity == PT_NODES ? 1 : 2;
    rows->is_node = entity == PT_NODES;
    for (size_t end = 0; end < ids; end++) {
        const pt_string_view id = name_of(rows, found[end], keys[end]);
        if (!rows->err) rows->ids[end] = id;
    }
    pt_string_view cells[4] = {rows->ids[0], rows->ids[1]};
    cells[ids] = name_of(rows, found[ids], keys[ids]);
    cells[ids + 1] = number_of(rows, found[ids + 1], keys[ids + 1]);
    begin_row(rows, entity, cells);
}

static void convert_block(converter *rows, const pt_tree_record *record) {
    enum { NEIGHBOR = 3, EDGE, SLOTS };
    static const char *const keys[] = {"node_id", "node_type", "node_weight", "neighbor",
                                       "edge",    SLOT_KEYS,   NULL};
    const pt_item *found[PT_COUNT(keys)];
    find_members(rows, record->root, keys, found);
    begin_own_row(rows, PT_NODES, keys, found);
    add_slots(rows, found + SLOTS);
    rows->edges[NEIGHBORS].size = rows->edges[EDGE_RECORDS].size = 0;
    list_neighbors(rows, found[NEIGHBOR]);
    const size_t records = list_edge_records(rows, found[EDGE]);
    const size_t unmatched = records - add_neighbors(rows, !record->column);
    if (rows->err) return;
    if (!rows->file->unmatched_edges)
        rows->file->first_unmatched = rows->file->origins[PT_EDGES] + record->line;
    rows->file->unmatched_edges += unmatched;
}

static void add_named_feature(converter *rows, const pt_item *feature) {
    enum { NAME, TYPE, VALUE };
    static const char *const keys[] = {"name", "type", "value", NULL};
    const pt_item *found[PT_COUNT(keys)];
    find_members(rows, feature, keys, found);
    const pt_string_view name = name_of(rows, found[NAME], keys[NAME]);
    if (!require(rows, found[TYPE], keys[TYPE], PT_ITEM_STRING)) return;
    const pt_string_view type = pt_item_text(rows->tree, found[TYPE]);
    pt_euler_kind kind = 0;
    while (kind < PT_EULER_KINDS && !pt_string_view_is(type, pt_euler_kind_names[kind])) kind++;
    if (kind == PT_EULER_KINDS)
        rows->err = PT_ERROR(PT_EDATA, "the type is %s, and not sparse, dense or binary", pt_show(type).text);
    else if (found[VALUE])
        add_feature(rows, kind, name, found[VALUE]);
    else
        require(rows, NULL, keys[VALUE], PT_ITEM_LIST);
}

static void convert_named(converter *rows, pt_entity entity, const pt_item *object) {
    static const char *const keys[PT_ENTITIES][6] = {{"id", "type", "weight", "features"},
                                                     {"src", "dst", "type", "weight", "features"}};
    const pt_item *found[PT_COUNT(*keys)];
    find_members(rows, object, keys[entity], found);
    begin_own_row(rows, entity, keys[entity], found);
    const pt_item *list = found[pt_euler_fixed_columns(entity)];
    if (!is_given(rows, list, "features", PT_ITEM_LIST)) return;
    size_t number = 0;
    for (const pt_item *feature = list + 1; is_within(rows, feature, list);
         feature = pt_item_after(feature)) {
        if (require(rows, feature, "features", PT_ITEM_OBJECT)) add_named_feature(rows, feature);
        rows->err = pt_error_prefix(rows->err, "feature %zu", ++number);
    }
}

/* Its lists have been read. One may stand alone, but beside another key the other may be misnamed. */
static void check_document(converter *rows, const pt_item *object) {
    static const char *const keys[] = {"nodes", "edges", NULL};
    const pt_item *found[PT_COUNT(keys)];
    find_members(rows, object, keys, found);
    const bool alone = pt_item_after(object + 1) == pt_item_after(object);
    for (size_t i = 0; keys[i]; i++)
        if (found[i] || !alone) require(rows, found[i], keys[i], PT_ITEM_LIST);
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

static void convert_record(converter *rows, const pt_tree_record *record) {
    rows->tree = record->tree;
    rows->lists.size = rows->cells.size = 0;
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

static pontis_error *place_fault(const converter *rows, const pt_tree_record *record, pontis_error *err) {
    const pt_string_view *ids = rows->ids;
    const pt_place place =
        pt_builder_place(rows->tables->set->builder, rows->file->origins[PT_NODES] + record->line);
    if (rows->is_node && ids[0].length)
        return pt_error_prefix(err, "%s, node %s", place.text, pt_show(ids[0]).text);
    if (ids[1].length)
        return pt_error_prefix(err, "%s, edge from %s to %s", place.text, pt_show(ids[0]).text,
                               pt_show(ids[1]).text);
    return pt_error_prefix(err, "%s, column %" PRIu64, place.text, record->column);
}

static pontis_error *take_record(void *context, const pt_tree_record *record) {
    converter *rows = context;
    pontis_error *err = pt_buffer_reserve(&rows->lists, record->tree->text.size + record->root->size, 1);
    if (err) return err;
    convert_record(rows, record);
    err = rows->err;
    rows->err = NULL;
    if (!err) return store_rows(rows, record->line);
    return pt_builder_bad_row(rows->tables->set->builder, rows->file->origins[PT_NODES] + record->line,
                              place_fault(rows, record, err));
}

pontis_error *pt_euler_read_file(pt_euler_tables *tables, pt_euler_file *file, size_t lane) {
    converter rows = {.tables = tables, .file = file, .lane = lane};
    const pt_record_sink sink = {.take = take_record, .context = &rows, .progress = &tables->progress};
    pontis_error *err = file->is_binary
                            ? pt_euler_dat_read(file->input, sink)
                            : pt_json_read_records(file->input, tables->set->settings->encoding, sink);
    for (size_t i = 0; i < 2; i++) {
        pt_names_free(&rows.known[i]);
        pt_buffer_free(&rows.uses[i]);
        pt_buffer_free(&rows.edges[i]);
    }
    pt_buffer_free(&rows.lists);
    pt_buffer_free(&rows.cells);
    pt_buffer_free(&rows.name);
    return err;
}
