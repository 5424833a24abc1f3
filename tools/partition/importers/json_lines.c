/* JSON Lines: each object is a row, and each key a column. A key may first appear in the last row, so the
 * rows are stored as they are parsed, and the columns named afterwards. */
#include "tools/partition/importers/importers.h"
#include "tools/partition/schema/dates.h"
#include "tools/partition/sources/json_records.h"
#include "tools/partition/tables/typed_table.h"

#define MAX_KEYS 65536

/* What a key's values were. */
typedef struct {
    bool numbers, fractions, words, lists, names, nested;
    uint64_t last_row;
} key_facts;

typedef struct {
    pt_table *table;
    pt_folder_columns folders;
    pt_names keys;
    pt_buffer facts, cells, texts;
    uint64_t rows;
} json_table;

/* `facts` is NULL for a folder's column, which gives way to a key. */
static pontis_error *add_cell(json_table *job, pt_string_view key, pt_stored_cell cell, key_facts **facts) {
    pontis_error *err = pt_names_add(&job->keys, key, &cell.column);
    if (!err && cell.column == MAX_KEYS)
        err = PT_ERROR(PT_ELIMIT, "a table may have %d keys at most", MAX_KEYS);
    if (!err && cell.column * sizeof(key_facts) == job->facts.size)
        err = pt_buffer_append(&job->facts, &(key_facts){0}, sizeof(key_facts));
    if (err) return err;
    key_facts *known = (key_facts *)job->facts.data + cell.column;
    if (facts && known->last_row == job->rows)
        return PT_ERROR(PT_EDATA, "the key %s is there twice", pt_show(key).text);
    known->last_row = job->rows;
    if (facts) *facts = known;
    return pt_buffer_append(&job->cells, &cell, sizeof cell);
}

static void note_value(key_facts *facts, const pt_item *item, pt_string_view text) {
    facts->numbers |= item->kind == PT_ITEM_NUMBER || item->kind == PT_ITEM_BOOLEAN;
    facts->fractions |=
        item->kind == PT_ITEM_NUMBER &&
        (pt_string_view_has(text, '.') || pt_string_view_has(text, 'e') || pt_string_view_has(text, 'E'));
    facts->words |= item->kind == PT_ITEM_STRING && text.length && !pt_resembles_date(text);
    facts->nested |= item->kind >= PT_ITEM_LIST;
}

/* A list becomes names if it has any string, and otherwise the text of numbers. */
static pontis_error *spell_list(const pt_tree *tree, const pt_item *list, key_facts *facts, pt_buffer *out,
                                pt_value_type *type) {
    for (const pt_item *item = list + 1; item < pt_item_after(list); item++)
        if (item->kind == PT_ITEM_STRING) *type = PT_VALUE_NAMES;
    facts->lists = true;
    facts->names |= *type;
    pontis_error *err = *type ? NULL : pt_buffer_append(out, "[", 1);
    for (const pt_item *item = list + 1; !err && item < pt_item_after(list); item++) {
        const pt_string_view text =
            item->kind == PT_ITEM_NULL && !*type ? pt_string_view_of("nan") : pt_item_text(tree, item);
        note_value(facts, item, text);
        err = pt_buffer_append(out, text.text, text.length);
        if (!err) err = pt_buffer_append(out, *type ? "" : " ", 1);
    }
    return err || *type ? err : pt_buffer_append(out, "]", 1);
}

static pontis_error *add_members(json_table *job, const pt_tree *tree, const pt_item *root) {
    pontis_error *err = NULL;
    for (const pt_item *item = root + 1; !err && item < pt_item_after(root); item = pt_item_after(item)) {
        key_facts *facts = NULL;
        if ((err = add_cell(job, pt_item_key(tree, item), (pt_stored_cell){.text = pt_item_text(tree, item)},
                            &facts)))
            break;
        pt_stored_cell *cell = (pt_stored_cell *)((char *)job->cells.data + job->cells.size) - 1;
        const size_t start = job->texts.size;
        if (item->kind != PT_ITEM_LIST) note_value(facts, item, cell->text);
        if (item->kind != PT_ITEM_LIST) continue;
        err = spell_list(tree, item, facts, &job->texts, &cell->type);
        cell->text = (pt_string_view){(char *)job->texts.data + start, job->texts.size - start};
    }
    for (size_t i = 0; !err && i < job->folders.count; i++)
        err = add_cell(job, job->folders.names[i], (pt_stored_cell){.text = job->folders.values[i]}, NULL);
    return err;
}

static pontis_error *add_row(void *context, const pt_tree_record *record) {
    json_table *job = context;
    const pt_origin origin = job->table->origin + record->line;
    job->rows++;
    job->cells.size = job->texts.size = 0;
    /* So that the texts of lists never move. */
    pontis_error *err =
        pt_buffer_reserve(&job->texts, record->tree->text.size + record->root->size * sizeof "nan", 1);
    if (!err && record->list.length)
        err = PT_ERROR(PT_EDATA,
                       "this JSON has a list of %s, and is no table: give Euler's to --euler, and save any "
                       "other with one object a line",
                       record->list.text);
    if (!err) err = add_members(job, record->tree, record->root);
    if (err) return pt_error_prefix(err, "%s", pt_builder_place(job->table->builder, origin).text);
    return pt_row_store_add(job->table->store, 0, origin, job->cells.data,
                            job->cells.size / sizeof(pt_stored_cell));
}

/* Strings that are all dates, or that stand among numbers, are left to inference. */
static pontis_error *name_columns(pt_table_set *set, json_table *job) {
    pt_typed_heading *headings = pt_arena_alloc(&set->memory, job->keys.count, sizeof *headings);
    if (!headings) return pt_out_of_memory();
    for (uint32_t k = 0; k < job->keys.count; k++) {
        const key_facts *facts = (const key_facts *)job->facts.data + k;
        headings[k] = (pt_typed_heading){.name = pt_names_at(&job->keys, k).text,
                                         .type_name = facts->nested ? "of an object or a nested list" : NULL,
                                         .type = facts->nested      ? PT_VALUE_UNREADABLE
                                                 : facts->names     ? PT_VALUE_NAMES
                                                 : facts->fractions ? PT_VALUE_DOUBLE
                                                                    : PT_VALUE_INT64,
                                         .is_string = facts->names ||
                                                      (facts->words && !facts->numbers && !facts->lists),
                                         .is_list = facts->lists};
    }
    pontis_error *err = pt_row_store_finish(job->table->store);
    if (!err) err = pt_name_typed_fields(job->table, headings, job->keys.count);
    return err ? err : pt_table_list_add(&set->tables[job->table->plan.entity], job->table);
}

/* Spark writes a part even for a partition without rows. */
static pontis_error *is_json(const char *encoding, const pt_input_file *parts, size_t count, bool *out) {
    pontis_error *err = NULL;
    pt_string_view start = {0};
    for (size_t i = 0; !err && !start.length && i < count; i++) {
        pt_stream *stream = NULL;
        err = pt_stream_open_text(&parts[i], encoding, &stream);
        if (!err) start = pt_stream_unread(stream);
        const char *at = start.length ? start.text + strspn(start.text, "[ \t\r\n") : "";
        *out = *at == '{' && at[1 + strspn(at + 1, " \t\r\n")] == '"';
        pt_stream_close(stream);
    }
    return err;
}

pontis_error *pt_add_json_lines(pt_table_set *set, pt_table_plan plan, const pt_input_file *parts,
                                size_t count, bool *added) {
    const char *encoding = (plan.options ? plan.options : &set->options)->settings->encoding;
    pontis_error *err = is_json(encoding, parts, count, added);
    if (err || !*added) return err;
    json_table job = {0};
    if ((err = pt_table_set_new_table(set, plan, &job.table))) return err;
    job.table->file = parts;
    err = pt_row_store_new(set->builder, &job.table->store);
    for (size_t i = 0; !err && i < count; i++) {
        err = pt_folder_columns_of(&parts[i], &set->memory, &job.folders);
        if (!err)
            err = pt_builder_add_source(
                set->builder, (pt_source){.path = parts[i].name, .unit = "line", .tag = PT_DECIMAL_POINT},
                &job.table->origin);
        if (!err)
            err =
                pt_json_read_records(&parts[i], encoding, (pt_record_sink){.take = add_row, .context = &job});
    }
    if (!err) err = name_columns(set, &job);
    if (!err) err = pt_sample_ids(job.table);
    if (!err) err = pt_builder_note(set->builder, "%s: JSON Lines", plan.path);
    pt_names_free(&job.keys);
    pt_buffer_free(&job.facts);
    pt_buffer_free(&job.cells);
    pt_buffer_free(&job.texts);
    return err;
}
