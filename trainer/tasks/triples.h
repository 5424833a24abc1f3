/* Knowledge graphs. An edge is a triple of a head, a relation (its type) and a tail, and asks two questions:
 * which tail goes with this head, and which head with this tail. A model turns the known end, the anchor, and
 * the relation into a query, to which the answer's row should be more alike than any other. */
#pragma once

#include "trainer/nn/ops.h"
#include "trainer/tasks/shallow.h"

/* A model's `form`. */
typedef struct {
    /* A row for each question. `directions` is diagonal: 1 where the tail is asked for, and else -1. */
    pt_tensor *(*ask)(pt_tape *tape, pt_tensor *anchors, pt_tensor *relations,
                      const pt_adjacency *directions);
    pt_likeness likeness;
} pt_triple_form;

extern const pt_learning_task pt_triples_task;

/* `values` are --dim numbers. */
typedef pontis_error *pt_relation_writer(void *context, const char *name, const float *values);
/* Calls `write` for each edge type whose row has been trained, in order. */
pontis_error *pt_triples_write_relations(pt_trainer *trainer, pt_relation_writer *write, void *context);
