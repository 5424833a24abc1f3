/* What a worker asks of the parameter servers: pulls and pushes of rows, batches, and checkpoints. A key
 * belongs to the group pt_slice_of(key) % ps_num, and each pull or push is one call to every group. */
#pragma once

#include "trainer/ps/batch_leases.h"
#include "trainer/ps/ps_client.h"
#include "trainer/variables/checkpoint.h"

/* The client and the weights are borrowed. */
pontis_error *pt_remote_variables_new(pt_ps_client *client, pt_weights *weights, pt_variables **out);

typedef struct {
    pt_position position;
    uint64_t reassigned; /* batches that were taken from a lost worker, so far */
} pt_lease_reply;

/* Reports one step's batches, and appends up to `wanted` more numbers to `leased`. */
pontis_error *pt_remote_lease(pt_ps_client *client, const uint64_t *finished, size_t count, size_t wanted,
                              pt_batch_preference preference, pt_buffer *leased, pt_lease_reply *out);
/* Has every group take a snapshot for a checkpoint that has an id and a position. In an asynchronous run that
 * may be some steps on, which it notes in the position and in a file of `folder`. */
pontis_error *pt_remote_snapshot(pt_ps_client *client, const char *folder, pt_checkpoint *checkpoint);

typedef enum { PT_BEING_SAVED, PT_SAVED, PT_SAVE_LOST } pt_save_state;

/* Has them write it, and does not wait. Once it is saved the checkpoint has its parts' digests. It is lost if
 * a backup has taken over. */
pontis_error *pt_remote_save(pt_ps_client *client, pt_checkpoint *checkpoint, pt_save_state *out);
/* Tells every server of this worker's incarnation, so that an earlier one can no longer write. */
pontis_error *pt_remote_fence_out_earlier(pt_ps_client *client);
