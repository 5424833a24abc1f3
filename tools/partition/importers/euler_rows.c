/* Checks the values of a record, and makes cells of them. */

#include "common/base/text.h"
#include "tools/partition/importers/euler.h"
#include "tools/partition/schema/cell.h"

#define EXACT_IN_DOUBLE (UINT64_C(1) << 53)

typedef struct {
    uint32_t column;
    uint64_t row_number;
} column_use;

static void note_unknown(pt_euler_rows *rows, pt_string_view key) {
    uint32_t number = 0;
    if (rows->file->unknown_keys.count < PT_EULER_KEYS_LISTED)
        rows->err = pt_names_add(&rows->file->unknown_keys, pt_string_view_of(pt_show(key).text), &number);
}

void pt_euler_members(pt_euler_rows *rows, const pt_item *object, const char *const *keys,
                      const pt_item **found) {
    for (size_t i = 0; keys[i]; i++) found[i] = NULL;
    for (const pt_item *item = object + 1; !rows->err && item < pt_item_after(object);
         item = pt_item_after(item)) {
        const pt_string_view key = pt_item_key(rows->tree, item);
        size_t i = 0;
        while (keys[i] && !pt_string_view_is(key, keys[i])) i++;
        if (!keys[i])
            note_unknown(rows, key);
        else if (found[i])
            rows->err = PT_ERROR(PT_EDATA, "\"%s\" is given twice", keys[i]);
        else
            found[i] = item;
    }
}

static void refuse(pt_euler_rows *rows, const pt_item *item, const char *key, const char *wanted) {
    static const char *const kinds[] = {"null", "true or false", "", "the string ", "a list", "an object"};
    if (rows->err) return;
    if (!item) {
        rows->err = PT_ERROR(PT_EDATA, "\"%s\" is missing", key);
        return;
    }
    const bool has_text = item->kind == PT_ITEM_NUMBER || item->kind == PT_ITEM_STRING;
    rows->err = PT_ERROR(PT_EDATA, "\"%s\" has %s%s where %s should be", key,
                         item->kind == PT_ITEM_NUMBER ? "the number " : kinds[item->kind],
                         has_text ? pt_show(pt_item_text(rows->tree, item)).text : "", wanted);
}

bool pt_euler_require(pt_euler_rows *rows, const pt_item *item, const char *key, pt_item_kind kind) {
    static const char *const wanted[] = {
        [PT_ITEM_STRING] = "a string", [PT_ITEM_LIST] = "a list", [PT_ITEM_OBJECT] = "an object"};
    if (item && item->kind == kind) return !rows->err;
    refuse(rows, item, key, wanted[kind]);
    return false;
}

bool pt_euler_given(pt_euler_rows *rows, const pt_item *item, const char *key, pt_item_kind kind) {
    return item && item->kind != PT_ITEM_NULL && pt_euler_require(rows, item, key, kind);
}

static size_t skip_digits(pt_string_view text) {
    size_t i = text.length && *text.text == '-';
    while (i < text.length && text.text[i] >= '0' && text.text[i] <= '9') i++;
    return i;
}

static pt_string_view without_zero_fraction(pt_string_view text) {
    const size_t point = skip_digits(text);
    if (!point || point + 1 >= text.length || text.text[point] != '.') return text;
    for (size_t i = point + 1; i < text.length; i++)
        if (text.text[i] != '0') return text;
    return (pt_string_view){text.text, point};
}

static void refuse_rounded(pt_euler_rows *rows, pt_string_view text, const char *what) {
    if (rows->err) return;
    rows->err = PT_ERROR(
        PT_EDATA,
        "\"%s\" has %s, which is a float and may be rounded: write it as a whole number, with all its digits",
        what, pt_show(text).text);
}

pt_string_view pt_euler_exact(pt_euler_rows *rows, pt_string_view text, const char *what) {
    const pt_string_view whole = without_zero_fraction(text);
    const size_t sign = whole.length && *whole.text == '-';
    uint64_t value = 0;
    if (whole.length < text.length &&
        (!pt_parse_u64(whole.text + sign, whole.length - sign, &value) || value >= EXACT_IN_DOUBLE))
        refuse_rounded(rows, text, what);
    if (!text.length && !rows->err) rows->err = PT_ERROR(PT_EDATA, "\"%s\" has an empty string", what);
    return whole;
}

pt_string_view pt_euler_name(pt_euler_rows *rows, const pt_item *item, const char *key) {
    if (!item || (item->kind != PT_ITEM_NUMBER && item->kind != PT_ITEM_STRING)) {
        refuse(rows, item, key, "a whole number or a string");
        return pt_string_view_of("");
    }
    const pt_string_view name = pt_euler_exact(rows, pt_item_text(rows->tree, item), key);
    if (item->kind == PT_ITEM_NUMBER && skip_digits(name) < name.length) refuse_rounded(rows, name, key);
    return name;
}

pt_string_view pt_euler_number(pt_euler_rows *rows, const pt_item *item, const char *key) {
    const pt_string_view text = item ? pt_item_text(rows->tree, item) : pt_string_view_of("");
    float value = 0;
    if (!text.length || (item->kind == PT_ITEM_STRING && !pt_parse_float(text, &value)))
        refuse(rows, item, key, "a number");
    return text;
}

static void add_text(pt_euler_rows *rows, pt_string_view text) {
    if (!rows->err) rows->err = pt_buffer_append(&rows->text, text.text, text.length);
}

/* Its text is what has been added since `start`. */
static void end_cell(pt_euler_rows *rows, uint32_t column, size_t start) {
    const pt_stored_cell cell = {column, {NULL, rows->text.size - start}};
    if (!rows->err) rows->err = pt_buffer_append(&rows->cells, &cell, sizeof cell);
}

void pt_euler_begin_row(pt_euler_rows *rows, pt_entity entity, const pt_string_view *cells) {
    rows->entity = entity;
    rows->row_number++;
    for (uint32_t column = 0; column < pt_euler_fixed_columns(entity); column++) {
        const size_t start = rows->text.size;
        add_text(rows, cells[column]);
        end_cell(rows, column, start);
    }
}

/* Asks the shared list only the first time. */
static pontis_error *find_use(pt_euler_rows *rows, pt_string_view typed_name, column_use **out) {
    pt_names *known = &rows->known[rows->entity];
    pt_buffer *uses = &rows->uses[rows->entity];
    uint32_t number = pt_names_find(known, typed_name);
    if (number == PT_NO_NAME) {
        column_use use = {0};
        pontis_error *err =
            pt_euler_column(&rows->columns[rows->entity], rows->entity, typed_name, &use.column);
        if (!err) err = pt_buffer_append(uses, &use, sizeof use);
        if (!err) err = pt_names_add(known, typed_name, &number);
        if (err) return err;
    }
    *out = (column_use *)uses->data + number;
    return NULL;
}

/* Leaves the name with its type in rows->name, ended by NUL. */
static pontis_error *claim_column(pt_euler_rows *rows, pt_euler_kind kind, pt_string_view name,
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
static void add_list(pt_euler_rows *rows, pt_euler_kind kind, const char *name, const pt_item *value) {
    const pt_item *first = value + (value->kind == PT_ITEM_LIST);
    for (const pt_item *item = first; !rows->err && item < pt_item_after(value); item = pt_item_after(item)) {
        if (item != first) add_text(rows, (pt_string_view){" ", 1});
        const pt_string_view number = pt_euler_number(rows, item, name);
        add_text(rows,
                 kind == PT_EULER_SPARSE ? pt_euler_name(rows, item, name) : without_zero_fraction(number));
    }
}

void pt_euler_add_feature(pt_euler_rows *rows, pt_euler_kind kind, pt_string_view name,
                          const pt_item *value) {
    uint32_t column = 0;
    if (!rows->err) rows->err = claim_column(rows, kind, name, &column);
    if (rows->err || value->kind == PT_ITEM_NULL) return;
    const char *key = (const char *)rows->name.data + rows->name.size - 1 - name.length;
    const size_t start = rows->text.size;
    if (kind != PT_EULER_BINARY)
        add_list(rows, kind, key, value);
    else if (pt_euler_require(rows, value, key, PT_ITEM_STRING))
        add_text(rows, pt_item_text(rows->tree, value));
    if (rows->text.size > start) end_cell(rows, column, start);
}

pontis_error *pt_euler_store_rows(pt_euler_rows *rows, pt_row_store *const *stores, size_t lane,
                                  uint64_t line) {
    pt_stored_cell *cells = rows->cells.data;
    const size_t count = rows->cells.size / sizeof *cells;
    const char *text = rows->text.data;
    pontis_error *err = NULL;
    for (size_t first = 0, i = 0; !err && i < count; i++) {
        cells[i].text.text = text;
        text += cells[i].text.length;
        if (i + 1 < count && cells[i + 1].column) continue;
        const pt_entity entity = rows->is_node && !first ? PT_NODES : PT_EDGES;
        err = pt_row_store_add(stores[entity], lane, rows->file->origins[entity] + line, cells + first,
                               i + 1 - first);
        first = i + 1;
    }
    return err;
}

void pt_euler_rows_free(pt_euler_rows *rows) {
    for (size_t i = 0; i < 2; i++) {
        pt_names_free(&rows->known[i]);
        pt_buffer_free(&rows->uses[i]);
        pt_buffer_free(&rows->links[i]);
    }
    pt_buffer_free(&rows->text);
    pt_buffer_free(&rows->cells);
    pt_buffer_free(&rows->name);
}
