/* Knowledge graphs. An edge is a triple of a head, a relation (its type) and a tail, and asks two questions:
 * which tail goes with this head, and which head with this tail. A model turns the known end, the anchor, and
 * the relation into a query, to which the answer's row should be more alike than any other. */
#pragma once

#include "trainer/tasks/context.h"

/* `values` are --dim numbers. */
typedef pontis_error *pt_relation_writer(void *context, const char *name, const float *values);
/* Calls `write` for each edge type whose row has been trained, in order. */
pontis_error *pt_triples_write_relations(const pt_context *reader, pt_relation_writer *write, void *context);
