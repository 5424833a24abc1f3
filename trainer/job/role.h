/* Which process of a job this is, and how many of each role the job has. Options come first, then TF_CONFIG,
 * then the rank that MPI or Slurm gave. */
#pragma once

#include "common/cli/options.h"

#define PT_MAX_WORKERS 4096

/* The chief is worker 0. */
typedef enum { PT_WORKER, PT_PARAMETER_SERVER, PT_EVALUATOR, PT_JOB_ROLES } pt_job_role;

extern const char *const pt_job_role_names[PT_JOB_ROLES]; /* "worker", "ps", "evaluator" */

typedef struct {
    pt_options options; /* job_name, task_index, the counts, evaluator, and the timeouts */
    const char *job_name;
    pt_job_role role;
    uint64_t task_index, worker_num, ps_num, ps_replicas;
    bool evaluator;        /* the job has one */
    bool admits_evaluator; /* it may have one: TF_CONFIG need not list it, so nobody waits for it */
    bool is_collective;    /* its workers are also the ranks of an MPI job */
    double peer_timeout;   /* how long a process that is needed may be absent */
    double step_timeout;   /* and how long one that is there may keep the others waiting */
} pt_job_place;

/* Only sets up the table: its defaults and texts are left to pt_program_main(). */
void pt_job_place_init(pt_job_place *place);
pontis_error *pt_job_place_check_replicas(const pt_job_place *place);
/* Fills in what the options left open from TF_CONFIG, or else the MPI or Slurm environment, and checks the
 * whole. `is_server` is for graph_ps, whose role is known and which need not know worker_num. */
pontis_error *pt_job_place_resolve(pt_job_place *place, bool is_server);
