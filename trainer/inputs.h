/* A model's input: which columns of the graph it reads, and their values for a batch as one matrix. */
#pragma once

#include "trainer/columns.h"
#include "trainer/nn/tape.h"
#include "trainer/settings.h"

typedef struct {
    pt_text_list names;
    size_t *widths, width; /* of each, and of all */
    pt_buffer summary;     /* "x (100), y (3)" */
    bool normalize;
    pt_arena memory;
} pt_inputs;

/* If the settings name no features, chooses them, says what it leaves out, and notes its choice there.
 * `inputs` starts zeroed, and is to be freed even after a failure. */
pontis_error *pt_inputs_choose(pt_inputs *inputs, const pontis_graph *graph, pt_settings *settings);
/* [nodes of the batch, width]. A missing value fails the tape, naming the node. */
pt_tensor *pt_inputs_read(const pt_inputs *inputs, pontis_graph *graph, const pontis_batch *batch,
                          pt_tape *tape);
void pt_inputs_free(pt_inputs *inputs);
