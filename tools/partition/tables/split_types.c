#include "tools/partition/tables/split_types.h"

#include "tools/partition/schema/cell.h"

pontis_error *pt_split_types_parse(const char *text, pt_split_types *out) {
    if (!text) return NULL;
    char *rest = pt_arena_text(&out->memory, text, strlen(text));
    out->types = pt_arena_alloc(&out->memory, strlen(text) + 1, sizeof *out->types);
    pontis_error *err = rest && out->types ? NULL : pt_out_of_memory();
    while (!err && rest) {
        char *name = strsep(&rest, ",");
        pt_split split = PT_NO_SPLIT;
        uint32_t number = 0;
        pt_error_free(pt_cell_split(pt_string_view_of(strsep(&name, "=")), &split));
        if (!split || !name || !*name || pt_names_find(&out->names, pt_string_view_of(name)) != PT_NO_NAME)
            return PT_ERROR(PT_EINVAL,
                            "--split_types %s: write train=TYPE,valid=TYPE,test=TYPE, each type once", text);
        err = pt_names_add(&out->names, pt_string_view_of(name), &number);
        if (!err) out->types[number].split = split;
    }
    return err;
}

pt_split pt_split_types_find(const pt_split_types *types, pt_string_view name) {
    const uint32_t number = pt_names_find(&types->names, name);
    if (number == PT_NO_NAME) return PT_NO_SPLIT;
    if (!types->types[number].seen) types->types[number].seen = true;
    return types->types[number].split;
}

pontis_error *pt_split_types_check_use(const pt_split_types *types) {
    for (uint32_t i = 0; i < types->names.count; i++)
        if (!types->types[i].seen)
            return PT_ERROR(PT_EINVAL, "--split_types: no node has %s in a column of types",
                            pt_show(pt_names_at(&types->names, i)).text);
    return NULL;
}

void pt_split_types_free(pt_split_types *types) {
    pt_names_free(&types->names);
    pt_arena_free(&types->memory);
}
