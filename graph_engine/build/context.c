#include "graph_engine/build/context.h"

#include "graph_engine/build/names.h"

static pontis_error *copy_text(pt_build_context *build, const char **text) {
    *text = pt_arena_strdup(build->memory, *text);
    return *text ? NULL : pt_out_of_memory();
}

static pontis_error *copy_type(pt_build_context *build, pt_entity entity, uint32_t number, pt_type type) {
    pontis_error *err = copy_text(build, &type.name);
    build->schema.types[entity][number] = type;
    return err;
}

static pontis_error *reverse_name(const char *name, pt_buffer *out) {
    out->size = 0;
    return pt_buffer_printf(out, "rev_%s", name);
}

static pontis_error *name_edge_types(const pt_schema *given, bool reverse, pt_names *names, pt_buffer *text) {
    const pt_type *types = given->types[PT_EDGES];
    pontis_error *err = NULL;
    uint32_t number = 0;
    for (uint32_t t = 0; !err && t < given->type_count[PT_EDGES]; t++)
        err = pt_names_add(names, pt_string_view_of(types[t].name), &number);
    for (uint32_t t = 0; !err && reverse && t < given->type_count[PT_EDGES]; t++) {
        err = reverse_name(types[t].name, text);
        if (!err) err = pt_names_add(names, pt_string_view_of(text->data), &number);
        if (!err && number < given->type_count[PT_EDGES])
            err = PT_ERROR(PT_EDATA, "--reverse would add the edge type \"%s\", which the input already has",
                           types[number].name);
    }
    pt_names_sort(names);
    return err;
}

/* Also lists, for each type that results, the importer's type whose columns it has. */
static pontis_error *copy_edge_types(pt_build_context *build, const pt_schema *given, uint32_t *originals) {
    const pt_build_options *options = build->options;
    pt_names names = {0};
    pt_buffer text = {0};
    pontis_error *err = name_edge_types(given, options->reverse, &names, &text);
    for (uint32_t t = 0; !err && t < given->type_count[PT_EDGES]; t++) {
        const char *name = given->types[PT_EDGES][t].name;
        const uint32_t forward = pt_names_find(&names, pt_string_view_of(name));
        uint32_t backward = options->undirected ? forward : PT_NO_TYPE;
        build->edge_types[t] = forward;
        originals[forward] = t;
        if (options->reverse) err = reverse_name(name, &text);
        if (!err && options->reverse) {
            backward = pt_names_find(&names, pt_string_view_of(text.data));
            originals[backward] = t;
            err = copy_type(build, PT_EDGES, backward,
                            (pt_type){.name = text.data, .reverse = forward, .added = true});
        }
        if (!err) err = copy_type(build, PT_EDGES, forward, (pt_type){.name = name, .reverse = backward});
    }
    pt_buffer_free(&text);
    pt_names_free(&names);
    return err;
}

static pontis_error *copy_column(pt_build_context *build, pt_column column, uint32_t type) {
    const char **classes = (const char **)pt_arena_alloc(build->memory, column.class_count, sizeof *classes);
    if (!classes) return pt_out_of_memory();
    pontis_error *err = copy_text(build, &column.name);
    for (size_t i = 0; !err && i < column.class_count; i++) {
        classes[i] = column.classes[i];
        err = copy_text(build, &classes[i]);
    }
    column.type = type;
    column.classes = classes;
    build->schema.columns[build->schema.column_count++] = column;
    return err;
}

static pontis_error *copy_columns(pt_build_context *build, const pt_schema *given, pt_entity entity,
                                  uint32_t original, uint32_t type) {
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < given->column_count; c++)
        if (given->columns[c].entity == entity && given->columns[c].type == original)
            err = copy_column(build, given->columns[c], type);
    return err;
}

static pontis_error *mark_index(pt_schema *schema, const char *name) {
    bool is_found = false;
    for (pt_column *column = schema->columns; column < schema->columns + schema->column_count; column++) {
        if (strcmp(column->name, name) != 0) continue;
        if (!pt_is_scalar(column))
            return PT_ERROR(PT_EINVAL,
                            "an index needs one number, class or text to a row, and this column has several");
        is_found = column->is_indexed = true;
    }
    if (is_found) return NULL;
    if (!strcmp(name, "type") || !strcmp(name, "split"))
        return PT_ERROR(PT_EINVAL, "it needs no index, since nodes and edges are stored by type and split");
    if (!strcmp(name, "weight") || (!strcmp(name, PT_TIME_COLUMN) && schema->timed_edges))
        return PT_ERROR(
            PT_EINVAL,
            "weights, and the times of edges, take no index: give the table a copy under another name");
    return PT_ERROR(PT_ENOTFOUND, "no column of nodes or edges has that name; --dry_run lists them");
}

static pontis_error *mark_indexes(pt_build_context *build) {
    const pt_text_list names = build->options->indexes;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < names.count; i++)
        err = pt_error_prefix(mark_index(&build->schema, names.items[i]), "--index %s", names.items[i]);
    return err;
}

pontis_error *pt_build_copy_schema(pt_build_context *build, const pt_schema *given) {
    pt_schema *ours = &build->schema;
    pt_arena *memory = build->memory;
    *ours = *given;
    ours->held_out_edges = false;
    ours->type_count[PT_EDGES] *= build->options->reverse ? 2 : 1;
    build->given_weights = given->weighted[PT_EDGES];
    ours->weighted[PT_EDGES] |= build->options->merge_edges;
    ours->column_count = 0;
    ours->columns = pt_arena_alloc(memory, 2 * given->column_count, sizeof(pt_column));
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        ours->types[entity] = pt_arena_alloc(memory, ours->type_count[entity], sizeof(pt_type));
    build->edge_types = pt_arena_alloc(memory, given->type_count[PT_EDGES], sizeof(uint32_t));
    uint32_t *originals = pt_arena_alloc(memory, ours->type_count[PT_EDGES], sizeof *originals);
    if (!ours->columns || !ours->types[PT_NODES] || !ours->types[PT_EDGES] || !build->edge_types ||
        !originals)
        return pt_out_of_memory();
    pontis_error *err = copy_edge_types(build, given, originals);
    for (uint32_t t = 0; !err && t < ours->type_count[PT_NODES]; t++) {
        err = copy_type(build, PT_NODES, t,
                        (pt_type){.name = given->types[PT_NODES][t].name, .reverse = PT_NO_TYPE});
        if (!err) err = copy_columns(build, given, PT_NODES, t, t);
    }
    for (uint32_t t = 0; !err && t < ours->type_count[PT_EDGES]; t++)
        err = copy_columns(build, given, PT_EDGES, originals[t], t);
    if (!err) err = mark_indexes(build);
    return err ? err : pt_schema_check(ours);
}

pontis_error *pt_build_keep_schema(pt_build_context *build, const pt_schema *built) {
    build->schema = *built;
    build->given_weights = built->weighted[PT_EDGES];
    build->edge_types = pt_arena_alloc(build->memory, built->type_count[PT_EDGES], sizeof(uint32_t));
    build->schema.columns = pt_arena_alloc(build->memory, built->column_count, sizeof(pt_column));
    if (!build->edge_types || !build->schema.columns) return pt_out_of_memory();
    for (uint32_t t = 0; t < built->type_count[PT_EDGES]; t++) build->edge_types[t] = t;
    for (size_t c = 0; c < built->column_count; c++) build->schema.columns[c] = built->columns[c];
    return mark_indexes(build);
}
