/* What Euler's features are called in a table. */

#include "tools/partition/importers/euler.h"

#define MAX_FEATURES 16384

const char *const pt_euler_kind_names[PT_EULER_KINDS] = {"sparse", "dense", "binary"};

pontis_error *pt_euler_column(pt_euler_columns *columns, pt_entity entity, pt_string_view typed_name,
                              uint32_t *column) {
    pthread_mutex_lock(&columns->lock);
    pontis_error *err = pt_names_add(&columns->features, typed_name, column);
    pthread_mutex_unlock(&columns->lock);
    if (!err && *column >= MAX_FEATURES)
        err = PT_ERROR(PT_ELIMIT, "%ss have more than %d different features", pt_entity_names[entity],
                       MAX_FEATURES);
    *column += pt_euler_fixed_columns(entity);
    return err;
}

static bool is_reserved(const char *name) {
    for (pt_role role = 0; role < PT_ROLE_LABEL; role++)
        if (!strcasecmp(name, pt_role_names[role])) return true;
    return false;
}

static pontis_error *is_shared(const pt_names *features, const char *name, pt_buffer *scratch, bool *shared) {
    size_t owners = 0;
    for (pt_euler_kind kind = 0; kind < PT_EULER_KINDS; kind++) {
        scratch->size = 0;
        pontis_error *err = pt_buffer_printf(scratch, "%s_%s", pt_euler_kind_names[kind], name);
        if (err) return err;
        owners += pt_names_find(features, (pt_string_view){scratch->data, scratch->size}) != PT_NO_NAME;
    }
    *shared = owners > 1;
    return NULL;
}

/* Nodes and edges number their slots alike, and --column float_0:label is about the nodes. */
static bool is_meant_for_nodes(const pt_table_set *set, const pt_euler_columns *nodes, const char *typed,
                               const char *name) {
    const pt_override *wish = pt_column_options_find(&set->options, PT_NODES, name);
    return wish && wish->role < PT_ROLE_FEATURE &&
           pt_names_find(&nodes->features, pt_string_view_of(typed)) != PT_NO_NAME;
}

static pontis_error *write_name(const pt_table_set *set, const pt_euler_columns *columns, pt_entity entity,
                                uint32_t number, pt_buffer *text) {
    const pt_names *features = &columns[entity].features;
    static const char *const kinds[PT_EULER_KINDS] = {":ids", ":numbers", ":bytes"};
    static const char *const label_kinds[PT_EULER_KINDS] = {"", "", ":class"};
    const char *typed = pt_names_at(features, number).text, *name = strchr(typed, '_') + 1;
    pt_euler_kind kind = 0;
    while (kind < PT_EULER_BINARY && *typed != *pt_euler_kind_names[kind]) kind++;
    bool shared = false;
    pontis_error *err = is_shared(features, name, text, &shared);
    if (err) return err;
    text->size = 0;
    if (!shared && !strcasecmp(name, PT_LABEL_COLUMN))
        return pt_buffer_printf(text, "%s%s", name, label_kinds[kind]);
    if (shared || is_reserved(name)) name = typed;
    const bool steps_aside = entity == PT_EDGES && is_meant_for_nodes(set, &columns[PT_NODES], typed, name);
    return pt_buffer_printf(text, "%s%s%s", steps_aside ? "edge_" : "", name, kinds[kind]);
}

pontis_error *pt_euler_header(pt_table_set *set, const pt_euler_columns *columns, pt_entity entity,
                              pt_string_view **names, size_t *count) {
    static const char *const fixed[PT_ENTITIES][4] = {{"id", "type", "weight"},
                                                      {"src", "dst", "type", "weight"}};
    const uint32_t first = pt_euler_fixed_columns(entity);
    *count = (size_t)first + columns[entity].features.count;
    *names = pt_arena_alloc(&set->memory, *count, sizeof **names);
    if (!*names) return pt_out_of_memory();
    for (uint32_t i = 0; i < first; i++) (*names)[i] = pt_string_view_of(fixed[entity][i]);
    pt_buffer text = {0};
    pontis_error *err = NULL;
    for (uint32_t i = first; !err && i < *count; i++) {
        err = write_name(set, columns, entity, i - first, &text);
        if (!err)
            (*names)[i] = (pt_string_view){pt_arena_text(&set->memory, text.data, text.size), text.size};
        if (!err && !(*names)[i].text) err = pt_out_of_memory();
    }
    pt_buffer_free(&text);
    return err;
}
