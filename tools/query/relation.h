/* `nearest` on a knowledge graph's export. Its rows mean nothing without a relation, so each node asks the
 * model's own question: which tails go with this head, or which heads with this tail. The rows are changed so
 * that the dot product of a query and a candidate is the model's score of their triple. */
#pragma once

#include "tools/query/command_context.h"
#include "trainer/export/manifest.h"

/* Zeroed is none, and leaves rows as they are. */
typedef struct {
    const char *name;
    size_t dim;
    float *values;
    bool is_translation; /* or else a scaling */
} pt_relation;

/* The one that the options name, or the only one. None if the export has none, or --similarity is given. */
pontis_error *pt_relation_choose(const pt_command_context *inquiry, const pt_export_manifest *manifest,
                                 pt_arena *memory, pt_relation *out);

/* How many values the next two add to a row, which must have room for them. */
static inline size_t pt_relation_extra_values(const pt_relation *relation) {
    return relation->is_translation ? 2 : 0;
}

void pt_relation_make_query(const pt_relation *relation, float *row);
void pt_relation_make_candidate(const pt_relation *relation, float *row);
