/* What a parameter server holds for one run, and what each method does with it. Threads: pulls may overlap
 * each other, and nothing else. */
#pragma once

#include "trainer/checkpoint/index.h"
#include "trainer/job/run.h"
#include "trainer/ps/batch_leases.h"
#include "trainer/ps/protocol.h"

typedef struct {
    uint64_t incarnation, sequence;
    Pontis__Ps__Reply reply; /* to that sequence number */
    pt_buffer batches;       /* of that reply */
    bool has_pushed;         /* in a synchronous run, for the step under way */
    uint64_t examples;
    pt_updates updates;
} pt_worker_slot;

typedef struct {
    uint64_t run, server;
    pt_run_shape shape;
    pt_checkpoint_index index;
    pt_table_store *store;
    uint64_t step; /* of a synchronous run */
    pt_batch_leases batch_leases;
    pt_worker_slot *workers;
} pt_ps_state;

/* Loads this server's slices from the latest checkpoint. */
pontis_error *pt_ps_state_load(const char *model_dir, const pt_run *run, uint64_t server, pt_ps_state **out);
void pt_ps_state_free(pt_ps_state *ps_state);
/* Learns that a worker has this incarnation: any earlier one is refused from now on, and loses its leases. */
void pt_ps_state_meet(pt_ps_state *ps_state, uint32_t worker, uint64_t incarnation);

/* The data that a pull would bring. */
size_t pt_ps_state_pull_bytes(const pt_ps_state *ps_state, const Pontis__Ps__Request *request);

/* The caller is a worker of the run in its latest incarnation. A reply points into `memory`. */
typedef pontis_error *pt_ps_method(pt_ps_state *ps_state, const Pontis__Ps__Request *request,
                                   pt_arena *memory, Pontis__Ps__Reply *reply);
pt_ps_method pt_ps_state_pull, pt_ps_state_push, pt_ps_state_lease, pt_ps_state_save;
