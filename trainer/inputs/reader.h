/* A batch's input matrix. Each group's numbers and embeddings are joined, and perhaps projected.
 *
 * A category, a list of categories or ids, or the node itself is a bag of keys, and its embedding is the mean
 * of their rows in a learned table. In scoring, a key that was never trained gets the unknown row. */
#pragma once

#include "trainer/inputs/groups.h"
#include "trainer/variables/lookups.h"

/* [count, width], on the tape of `lookups`. It fetches all waiting lookups with its own. `key` is the batch's
 * randomness. */
pt_tensor *pt_inputs_read(pt_input_reader *reader, const pt_input_nodes *nodes, const pt_weights *weights,
                          pt_lookups *lookups, uint64_t key);
/* Scoring counts the keys that were never trained. The first starts the count again. */
void pt_inputs_forget_unseen(pt_input_reader *reader);
void pt_inputs_warn_of_unseen(const pt_input_reader *reader);
