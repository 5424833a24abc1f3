/* The processes of a cluster: waits until they serve, decides what the end of one means, and stops them. */
#pragma once

#include "tools/cluster/process.h"

/* A stage uses only those before it, so they start in this order and stop in the reverse. */
typedef enum { PT_STAGE_REGISTRY, PT_STAGE_SERVERS, PT_STAGE_JOB, PT_STAGES } pt_stage;

typedef struct pt_member {
    pt_process process;
    pt_stage stage;
    size_t group, replica; /* the members of one stage and group stand in for each other */
    /* Sets `ready` once it serves. NULL for a member of the job, which runs to its end instead. */
    pontis_error *(*probe)(struct pt_member *member);
    bool ready;
    char address[64];
    struct pt_member *next;
} pt_member;

/* Set `log_folder` and leave the rest zero. */
typedef struct {
    const char *log_folder;
    pt_member *members; /* in the order added */
    pt_arena memory;
} pt_supervisor;

/* Fill in the new member and start its process. Outside the job, it logs to NAME.log. */
pontis_error *pt_supervisor_add(pt_supervisor *supervisor, pt_stage stage, const char *name, pt_member **out);

/* Waits until every member serves. Fails as soon as one ends. */
pontis_error *pt_supervisor_await_ready(pt_supervisor *supervisor, double seconds);
/* Waits until the job has ended, or for ever if there is none. Fails on a stop signal, and as soon as a
 * group that serves has lost its last member. */
pontis_error *pt_supervisor_watch(pt_supervisor *supervisor);
/* Stops and frees every member. Fails if a server does not end well. */
pontis_error *pt_supervisor_finish(pt_supervisor *supervisor);
