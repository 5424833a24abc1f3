/* Schema inference: decides the types and columns of nodes or of edges from the statistics of all their rows,
 * so a row that differs a million lines in is no surprise. A feature has one kind in all types, and a width
 * and classes in each.
 *
 * What may be misread is refused, with the option that decides. */
#pragma once

#include "tools/partition/schema/column_stats.h"
#include "tools/partition/schema/encoder.h"

/* Zeroed is empty. */
typedef struct {
    pt_names types;        /* in name order */
    pt_buffer encoders;    /* pt_encoder, in the order of the schema's columns */
    size_t *first_encoder; /* of each type, and then their count */
    pt_arena memory;
} pt_inferred;

/* Fills in the schema's types of this entity, and adds its columns; nodes come first. *out owns them; free it
 * in any case. */
pontis_error *pt_infer_schema(const pt_table_stats *stats, pt_schema *schema, pt_inferred *out);
/* For an update, whose statistics have one type. It fills only the encoders of *out: one for each feature
 * that is `known`.
 */
pontis_error *pt_adopt_schema(const pt_table_stats *stats, pt_inferred *out);
pontis_error *pt_refuse_unknown_unit(void);
void pt_inferred_free(pt_inferred *inferred);

static inline const pt_encoder *pt_encoders_of(const pt_inferred *inferred, uint32_t type, size_t *count) {
    *count = inferred->first_encoder[type + 1] - inferred->first_encoder[type];
    return (const pt_encoder *)inferred->encoders.data + inferred->first_encoder[type];
}
