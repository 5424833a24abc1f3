/* The importer's schema, with what --undirected and --reverse add to it. */
#include <stdlib.h>

#include "graph_engine/build/names.h"
#include "graph_engine/build/parts.h"

static pontis_error *keep_text(pt_builder *builder, const char **text) {
    *text = pt_arena_text(&builder->memory, *text, strlen(*text));
    return *text ? NULL : pt_out_of_memory();
}

static pontis_error *keep_type(pt_builder *builder, pt_entity entity, uint32_t number, pt_type type) {
    pontis_error *err = keep_text(builder, &type.name);
    builder->schema.types[entity][number] = type;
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
static pontis_error *adopt_edge_types(pt_builder *builder, const pt_schema *given, uint32_t *originals) {
    const pt_build_options *options = builder->options;
    pt_names names = {0};
    pt_buffer text = {0};
    pontis_error *err = name_edge_types(given, options->reverse, &names, &text);
    for (uint32_t t = 0; !err && t < given->type_count[PT_EDGES]; t++) {
        const char *name = given->types[PT_EDGES][t].name;
        const uint32_t forward = pt_names_find(&names, pt_string_view_of(name));
        uint32_t backward = options->undirected ? forward : PT_NO_TYPE;
        builder->edge_types[t] = forward;
        originals[forward] = t;
        if (options->reverse) err = reverse_name(name, &text);
        if (!err && options->reverse) {
            backward = pt_names_find(&names, pt_string_view_of(text.data));
            originals[backward] = t;
            err = keep_type(builder, PT_EDGES, backward, (pt_type){text.data, forward, true});
        }
        if (!err) err = keep_type(builder, PT_EDGES, forward, (pt_type){name, backward, false});
    }
    pt_buffer_free(&text);
    pt_names_free(&names);
    return err;
}

static pontis_error *keep_column(pt_builder *builder, pt_column column, uint32_t type) {
    const char **classes =
        (const char **)pt_arena_alloc(&builder->memory, column.class_count, sizeof *classes);
    if (!classes) return pt_out_of_memory();
    pontis_error *err = keep_text(builder, &column.name);
    for (size_t i = 0; !err && i < column.class_count; i++) {
        classes[i] = column.classes[i];
        err = keep_text(builder, &classes[i]);
    }
    column.type = type;
    column.classes = classes;
    builder->schema.columns[builder->schema.column_count++] = column;
    return err;
}

static pontis_error *keep_columns(pt_builder *builder, const pt_schema *given, pt_entity entity,
                                  uint32_t original, uint32_t type) {
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < given->column_count; c++)
        if (given->columns[c].entity == entity && given->columns[c].type == original)
            err = keep_column(builder, given->columns[c], type);
    return err;
}

pontis_error *pt_builder_adopt_schema(pt_builder *builder, const pt_schema *schema) {
    pt_schema *ours = &builder->schema;
    pt_arena *memory = &builder->memory;
    *ours = *schema;
    ours->held_out_edges = false;
    ours->type_count[PT_EDGES] *= builder->options->reverse ? 2 : 1;
    builder->given_weights = schema->weighted[PT_EDGES];
    ours->weighted[PT_EDGES] |= builder->options->merge_edges;
    while (UINT64_C(1) << builder->type_bits < ours->type_count[PT_EDGES]) builder->type_bits++;
    ours->column_count = 0;
    ours->columns = pt_arena_alloc(memory, 2 * schema->column_count, sizeof(pt_column));
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        ours->types[entity] = pt_arena_alloc(memory, ours->type_count[entity], sizeof(pt_type));
    builder->edge_types = pt_arena_alloc(memory, schema->type_count[PT_EDGES], sizeof(uint32_t));
    uint32_t *originals = pt_arena_alloc(memory, ours->type_count[PT_EDGES], sizeof *originals);
    if (!ours->columns || !ours->types[PT_NODES] || !ours->types[PT_EDGES] || !builder->edge_types ||
        !originals)
        return pt_out_of_memory();
    pontis_error *err = adopt_edge_types(builder, schema, originals);
    for (uint32_t t = 0; !err && t < ours->type_count[PT_NODES]; t++) {
        err = keep_type(builder, PT_NODES, t, (pt_type){schema->types[PT_NODES][t].name, PT_NO_TYPE, false});
        if (!err) err = keep_columns(builder, schema, PT_NODES, t, t);
    }
    for (uint32_t t = 0; !err && t < ours->type_count[PT_EDGES]; t++)
        err = keep_columns(builder, schema, PT_EDGES, originals[t], t);
    return err ? err : pt_schema_check(ours);
}
