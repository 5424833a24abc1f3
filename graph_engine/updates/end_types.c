#include "graph_engine/updates/end_types.h"

enum { SOURCE, EDGE, TARGET };

static bool fits(const char *declared, const char *name) {
    return !declared || !name || !strcmp(declared, name);
}

static const char *shown(const char *name) {
    return name ? name : "";
}

pontis_error *pt_check_end_types(const pt_manifest *manifest, uint32_t type, const pt_id ends[2]) {
    const pt_schema *schema = &manifest->schema;
    if (!schema->id_space_per_type) return NULL;
    const pt_type *types = schema->types[PT_EDGES];
    const bool is_reverse = type != PT_NO_TYPE && types[type].added;
    const char *edge = type == PT_NO_TYPE ? NULL : types[is_reverse ? types[type].reverse : type].name,
               *source = schema->types[PT_NODES][ends[is_reverse].space].name,
               *target = schema->types[PT_NODES][ends[!is_reverse].space].name;
    const char *const *declared = NULL;
    for (size_t i = 0; i < manifest->import.relation_count; i++) {
        const char *const *relation = manifest->import.relations[i].types;
        if (!fits(relation[EDGE], edge)) continue;
        if (fits(relation[SOURCE], source) && fits(relation[TARGET], target)) return NULL;
        if (!declared || (fits(relation[SOURCE], target) && fits(relation[TARGET], source)))
            declared = relation;
    }
    if (!declared) return NULL;
    return PT_ERROR(PT_EDATA, "the graph was imported with the edges %s:%s:%s, and with no %s:%s:%s",
                    shown(declared[SOURCE]), shown(declared[EDGE]), shown(declared[TARGET]), source,
                    shown(edge), target);
}
