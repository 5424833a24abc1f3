/* The graph's side of a training step with history: one more hop, from the nodes whose stored rows are
 * stalest. */
#pragma once

#include "trainer/batches/batch.h"
#include "trainer/models/history.h"

/* Chooses the history's stale nodes, samples from them as the batch was sampled, and merges that hop into it.
 * `blocks` holds the hop until the step ends. */
void pt_refresh(pt_history *history, const pt_batch *batch, uint64_t seed, pontis_blocks *blocks);
