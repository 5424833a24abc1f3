/* The batches of one split, made ahead on the graph's threads. A batch depends only on the options, its split
 * and its number, so any worker can make any batch, and a resumed run sees the same ones. */
#pragma once

#include "trainer/batches/batch.h"
#include "trainer/batches/epochs.h"

typedef struct pt_batches pt_batches;

/* An epoch has so many `examples`. Close *out even after a failure. */
pontis_error *pt_batches_open(const pt_batch_source *source, pontis_split split, uint64_t examples,
                              pt_batches **out);
uint64_t pt_batches_per_epoch(const pt_batches *batches);
/* For a run that has had epochs of another length. Call it first. */
void pt_batches_set_epochs(pt_batches *batches, pt_epochs epochs);
/* For a caller that wants only their nodes. Call it first. */
void pt_batches_leave_out_inputs(pt_batches *batches);
/* They are delivered in the order asked for. False if as many are waiting as `prefetch` allows. */
bool pt_batches_request(pt_batches *batches, uint64_t number);
/* Instead: all of [first, end), each asked for when there is room. */
void pt_batches_request_range(pt_batches *batches, uint64_t first, uint64_t end);
/* *out is NULL if none is waiting. It is valid until the next call. */
pontis_error *pt_batches_next(pt_batches *batches, const pt_batch **out);
void pt_batches_close(pt_batches *batches);
