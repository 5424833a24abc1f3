/* A training job's variables on a parameter server, as a machine (machine.h). It admits only the latest
 * incarnation of each worker. In an asynchronous run it notes which batches it has learned, and learns none
 * of them again. */
#pragma once

#include "trainer/ps/machine.h"
#include "trainer/variables/checkpoint.h"

typedef struct {
    pt_ps_run run;
    pt_table_store_plan plan;
    const char *folder;         /* of the checkpoints */
    const pt_checkpoint *start; /* NULL for empty tables */
} pt_run_plan;

/* The plan, and all that it points to, is borrowed. */
pt_ps_machine pt_run_machine(pt_run_plan *plan);

/* A method of the kind PT_PS_OWN. It fences out replaced workers, and takes back the leases of absent ones.
 * Its marks have each worker's latest incarnation, and as their age the time for which it has been missing.
 */
#define PT_FOLLOW_WORKERS "FollowWorkers"
