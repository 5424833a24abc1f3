/* Knowledge graphs. An edge is a triple of a head, a relation (its type) and a tail, and asks two questions:
 * which tail goes with this head, and which head with this tail. A model turns the known end, the anchor, and
 * the relation into a query, to which the answer's row should be more alike than any other. */
#pragma once

#include "trainer/tasks/context.h"

size_t pt_triples_relation_width(const pt_model *model);
/* Gives a relation's row of so many values, and how often it has been trained. */
pontis_error *pt_triples_read_relation(const pt_context *context, uint32_t edge_type, float *values,
                                       uint64_t *updates);
