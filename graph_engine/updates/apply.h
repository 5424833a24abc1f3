/* Writes a planned batch into a shard's changes. */
#pragma once

#include "graph_engine/updates/plan.h"

/* The stamp is above all so far. It takes the lock, and lets readers in now and then. It fails only for want
 * of memory, or with PT_ELIMIT once the changes take more than `max_bytes`. Earlier versions are then still
 * whole, but no more may be applied. */
pontis_error *pt_changes_apply(pt_changes *changes, pt_stamp stamp, const pt_update_batch *batch,
                               const pt_update_plan *plan, size_t max_bytes);
