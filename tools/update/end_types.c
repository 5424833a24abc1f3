#include "tools/update/end_types.h"

enum { SOURCE, EDGE, TARGET };

pontis_error *pt_end_types_open(const pt_manifest *graph, pt_end_types *out) {
    const pt_import_settings *import = &graph->import;
    *out = (pt_end_types){.schema = &graph->schema,
                          .relations = calloc(import->relation_count + 1, sizeof *out->relations)};
    if (!out->relations) return pt_out_of_memory();
    for (size_t i = 0; i < import->relation_count; i++) {
        pontis_error *absent = NULL;
        for (size_t k = SOURCE; !absent && k <= TARGET; k++) {
            const char *name = import->relations[i].types[k];
            uint32_t *number = &out->relations[out->count][k];
            *number = PT_NO_TYPE;
            if (name)
                absent = pt_schema_find_type(out->schema, k == EDGE ? PT_EDGES : PT_NODES, name, number);
        }
        out->count += !absent; /* no row can have a type that the graph lacks */
        pt_error_free(absent);
    }
    return NULL;
}

void pt_end_types_free(pt_end_types *self) {
    free((void *)self->relations);
}

static bool fits(uint32_t one, uint32_t other) {
    return one == other || one == PT_NO_TYPE || other == PT_NO_TYPE;
}

static const char *name_of(const pt_end_types *self, pt_entity entity, uint32_t type) {
    return type == PT_NO_TYPE ? "" : self->schema->types[entity][type].name;
}

pontis_error *pt_end_types_check(const pt_end_types *self, const pt_loaded_row *row) {
    if (!self->count || row->table->plan.entity != PT_EDGES) return NULL;
    const pt_input_edge *edge = &row->record;
    const pt_type *types = self->schema->types[PT_EDGES];
    const bool is_reverse = edge->type != PT_NO_TYPE && types[edge->type].added;
    const uint32_t type = is_reverse ? types[edge->type].reverse : edge->type;
    const uint32_t *declared = NULL;
    for (size_t i = 0; i < self->count; i++) {
        const uint32_t *relation = self->relations[i];
        if (!fits(relation[EDGE], type)) continue;
        if (fits(relation[SOURCE], edge->ends[is_reverse].space) &&
            fits(relation[TARGET], edge->ends[!is_reverse].space))
            return NULL;
        if (!declared || (relation[SOURCE] == edge->ends[!is_reverse].space &&
                          relation[TARGET] == edge->ends[is_reverse].space))
            declared = relation;
    }
    if (!declared) return NULL;
    return PT_ERROR(PT_EDATA, "the graph was imported with the edges %s:%s:%s, and with no %s:%s:%s",
                    name_of(self, PT_NODES, declared[SOURCE]), name_of(self, PT_EDGES, declared[EDGE]),
                    name_of(self, PT_NODES, declared[TARGET]),
                    name_of(self, PT_NODES, edge->ends[is_reverse].space), name_of(self, PT_EDGES, type),
                    name_of(self, PT_NODES, edge->ends[!is_reverse].space));
}
