/* --tables and --write_tables: a JSON file that describes each table by itself. Its keys are options of the
 * command line, which it sets in a copy of the settings. */
#include "common/io/file.h"
#include "tools/partition/importers/importers.h"

static const char *const prefix_keys[PT_TABLE_OPTIONS] = {"type", "type", "split", "type", "type"};

/* An object gives its option once for each member, as the member's key, `joint` and its value. The first are
 * in the order of pt_file_option_kind. */
static const struct {
    const char *key, *option, *joint;
} keys[] = {{"names", "columns", NULL},           {"header", "header", NULL},
            {"skip_rows", "skip_rows", NULL},     {"comments", "comments", NULL},
            {"columns", "column", ":"},           {"vectors", "vector", "="},
            {"delimiter", "delimiter", NULL},     {"encoding", "encoding", NULL},
            {"date_format", "date_format", NULL}, {"decimal", "decimal", NULL},
            {"no_quotes", "no_quotes", NULL},     {"backslash_escapes", "backslash_escapes", NULL}};

static pontis_error *set_option(pt_options *own, const char *key, yajl_val value) {
    size_t k = 0;
    while (k < PT_COUNT(keys) && strcmp(key, keys[k].key) != 0) k++;
    if (k == PT_COUNT(keys))
        return PT_ERROR(PT_EINVAL,
                        "a table cannot have this key: it may have one of nodes, edges and triples, and type "
                        "(split for triples), names, columns, vectors, header, skip_rows, comments, "
                        "delimiter, encoding, date_format, decimal, no_quotes and backslash_escapes");
    pontis_error *err = NULL;
    if (keys[k].joint && !YAJL_IS_OBJECT(value))
        return PT_ERROR(PT_EINVAL, "write an object, such as {\"NAME\": \"%s\"}",
                        k == PT_FILE_OPTIONS ? "category" : "PATTERN");
    for (size_t i = 0; keys[k].joint && !err && i < value->u.object.len; i++) {
        const char *name = value->u.object.keys[i], *text = YAJL_GET_STRING(value->u.object.values[i]);
        if (!text) return PT_ERROR(PT_EINVAL, "the value of \"%s\" must be a text", name);
        text = pt_arena_printf(&own->texts, "%s%s%s", name, keys[k].joint, text);
        err = text ? pt_options_set(own, keys[k].option, text) : pt_out_of_memory();
    }
    if (keys[k].joint) return err;
    const char *text = YAJL_IS_NUMBER(value)  ? value->u.number.r
                       : YAJL_IS_TRUE(value)  ? "yes"
                       : YAJL_IS_FALSE(value) ? "no"
                                              : YAJL_GET_STRING(value);
    for (size_t i = 0; k == PT_COLUMNS && YAJL_IS_ARRAY(value) && i < value->u.array.len; i++) {
        const char *name = YAJL_GET_STRING(value->u.array.values[i]);
        if (!name || strpbrk(name, ",\"="))
            return PT_ERROR(PT_EINVAL, "each name must be a text without , \" or =");
        if (!(text = pt_arena_printf(&own->texts, "%s%s%s", i ? text : "", i ? "," : "", name)))
            return pt_out_of_memory();
    }
    if (!text) return PT_ERROR(PT_EINVAL, "write one text, number, true or false");
    if (!strcmp(key, "delimiter") && (strlen(text) == 1 ? *text != ':' : !strcmp(text, "::")) &&
        pt_delimiter_of(*text)->mark)
        text = pt_delimiter_of(*text)->name;
    return pt_options_set(own, keys[k].option, text);
}

static pontis_error *add_table(pt_table_set *set, yajl_val object) {
    pt_named_table named = {.options = pt_arena_alloc(&set->memory, 1, sizeof *named.options)};
    pt_partition_settings *settings = pt_arena_alloc(&set->memory, 1, sizeof *settings);
    if (!named.options || !settings) return pt_out_of_memory();
    while (named.option < PT_TABLE_OPTIONS && !pt_json_find(object, pt_table_option_names[named.option]))
        named.option++;
    if (named.option == PT_TABLE_OPTIONS)
        return PT_ERROR(PT_EINVAL, "%s: each table needs its path, as \"nodes\", \"edges\" or \"triples\"",
                        set->settings->tables);
    *settings = *set->settings;
    settings->nodes = settings->edges = settings->triples = settings->remove_nodes = settings->remove_edges =
        settings->column = settings->vector = settings->columns = settings->header = settings->skip_rows =
            settings->comments = (pt_text_list){0};
    pontis_error *err = NULL;
    const char *path_key = pt_table_option_names[named.option], *prefix_key = prefix_keys[named.option],
               *path = pt_json_get_string(object, path_key, &err), *description = settings->tables;
    const bool is_relative = *path != '/' && !pt_is_url(path) && strcmp(path, "-") != 0;
    named.path =
        pt_arena_printf(&set->memory, "%.*s%s", is_relative ? (int)(basename(description) - description) : 0,
                        description, path);
    if (pt_json_find(object, prefix_key) &&
        !(named.prefix = pt_arena_strdup(&set->memory, pt_json_get_string(object, prefix_key, &err))))
        named.path = NULL;
    if (!err && !named.path) err = pt_out_of_memory();
    pt_options own = {.table = settings->table_options, .values = settings, .texts = set->memory};
    for (size_t i = 0; !err && i < object->u.object.len; i++) {
        const char *key = object->u.object.keys[i];
        if (pt_json_find(object, key) != object->u.object.values[i])
            err = PT_ERROR(PT_EINVAL, "\"%s\" is there twice", key);
        else if (strcmp(key, path_key) != 0 && strcmp(key, prefix_key) != 0)
            err = pt_error_prefix(set_option(&own, key, object->u.object.values[i]), "\"%s\"", key);
    }
    set->memory = own.texts;
    if (!err) err = pt_table_options_parse(settings, &set->options, &set->memory, named.options);
    return err ? pt_error_prefix(err, "%s, table %s", description, path) : pt_add_named_table(set, named);
}

pontis_error *pt_add_described_tables(pt_table_set *set) {
    const char *path = set->settings->tables;
    yajl_val document = NULL;
    pontis_error *err = pt_json_file_read(path, &document);
    if (err || !document) return err ? err : PT_OS_ERROR(ENOENT, "open %s", path);
    yajl_val tables = pt_json_find(document, "tables");
    if (!YAJL_IS_ARRAY(tables) || !tables->u.array.len || document->u.object.len > 1)
        err =
            PT_ERROR(PT_EINVAL,
                     "%s: write {\"tables\": [{\"edges\": \"FILE\"}]}, with an object for each table", path);
    for (size_t i = 0; !err && i < tables->u.array.len; i++)
        set->settings->described_edges += !pt_json_find(tables->u.array.values[i], "nodes");
    for (size_t i = 0; !err && i < tables->u.array.len; i++) err = add_table(set, tables->u.array.values[i]);
    yajl_tree_free(document);
    return err;
}

static const char *kind_of(const pt_field *field, pt_entity entity, const pt_schema *schema) {
    if (field->role != PT_ROLE_FEATURE) return pt_role_names[field->role];
    for (size_t c = 0; schema && c < schema->column_count; c++)
        if (schema->columns[c].entity == entity && !strcmp(schema->columns[c].name, field->feature.name))
            return pt_column_kind_names[schema->columns[c].kind];
    return field->feature.kind == PT_INFER_KIND ? "auto" : pt_column_kind_names[field->feature.kind];
}

static void write_columns(pt_json_writer *json, const pt_table *table, const pt_schema *schema) {
    if (table->fields.has_vectors) pt_json_begin_object(json, "vectors");
    for (const pt_column_options *each = &table->options->columns; table->fields.has_vectors && each;
         each = each->shared)
        for (size_t i = 0; i < each->vectors.count; i++) {
            pt_path spec = pt_path_of(each->vectors.items[i]);
            char *pattern = spec.text, *name = strsep(&pattern, "=");
            for (const pt_field *field = table->fields.at; field < table->fields.at + table->fields.count;
                 field++)
                if (field->parts && !strcmp(field->feature.name, name)) pt_json_string(json, name, pattern);
        }
    if (table->fields.has_vectors) pt_json_end_object(json);
    pt_json_begin_object(json, "columns");
    for (const pt_field *field = table->fields.at; field < table->fields.at + table->fields.count; field++) {
        /* Some headings say all by themselves, and the first row of a refused table may be no header. */
        const bool is_plain = !strcmp(field->heading, field->feature.name) &&
                              (*field->heading || field->role != PT_ROLE_SKIP) &&
                              (table->fields.has_ids || !pt_is_digit(*field->heading));
        if (is_plain && !field->parts && field->role != PT_ROLE_PART)
            pt_json_string(json, field->heading, kind_of(field, table->plan.entity, schema));
    }
    pt_json_end_object(json);
}

static void write_spelling(pt_json_writer *json, const pt_table *table) {
    const pt_partition_settings *settings = table->settings;
    if (settings->date_format) pt_json_string(json, "date_format", settings->date_format);
    if (table->open_batches) return;
    if (settings->encoding) pt_json_string(json, "encoding", settings->encoding);
    if (!table->dialect.delimiter || table->plan.delimiter) return;
    pt_json_string(json, "delimiter", pt_delimiter_of(table->dialect.delimiter)->name);
    for (pt_file_option_kind o = 0; o < PT_FILE_OPTIONS; o++) {
        const pt_file_option *choice =
            pt_file_options_find(&table->options->files, o, &table->plan, table->file->name);
        if (choice &&
            (o != PT_COLUMNS || !table->has_header ||
             (table->fields.has_ids && table->fields.at[pt_table_id_field(table, 0)].replaced_heading)))
            pt_json_string(json, keys[o].key, choice->value);
    }
    if (settings->decimal)
        pt_json_string(json, "decimal", settings->decimal == PT_DECIMAL_POINT ? "point" : "comma");
    if (settings->no_quotes) pt_json_bool(json, "no_quotes", true);
    if (settings->backslash_escapes) pt_json_bool(json, "backslash_escapes", true);
}

pontis_error *pt_write_description(const pt_table_set *set, const pt_schema *schema) {
    const char *output = set->settings->write_tables;
    pontis_error *err = NULL;
    if (pt_path_inspect(output, &err) != PT_PATH_ABSENT && !set->settings->build.overwrite)
        return PT_ERROR(PT_EINVAL, "%s is there already: --overwrite replaces it", output);
    pt_json_writer json = {.pretty = true};
    pt_json_begin_object(&json, NULL);
    pt_json_begin_array(&json, "tables");
    for (size_t i = 0; i < set->named.size / sizeof(pt_named_table); i++) {
        const pt_named_table *named = (const pt_named_table *)set->named.data + i;
        const bool stays = basename(output) == output || *named->path == '/' || pt_is_url(named->path) ||
                           !strcmp(named->path, "-");
        pt_json_begin_object(&json, NULL);
        pt_json_string(&json, pt_table_option_names[named->option],
                       stays ? named->path : pt_path_join(pt_path_resolve(".").text, named->path).text);
        if (named->prefix) pt_json_string(&json, prefix_keys[named->option], named->prefix);
        size_t t = named->first;
        while (t < named->end &&
               (!set->all_tables.at[t]->fields.count || set->all_tables.at[t]->plan.generated))
            t++;
        if (t < named->end) write_spelling(&json, set->all_tables.at[t]);
        if (t < named->end) write_columns(&json, set->all_tables.at[t], schema);
        pt_json_end_object(&json);
    }
    pt_json_end_array(&json);
    pt_json_end_object(&json);
    return pt_error_first(err, pt_json_file_write(&json, output));
}
