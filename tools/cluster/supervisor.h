/* The processes of a cluster: waits until they serve, decides what the end of one means, and stops them. */
#pragma once

#include "common/net/address.h"
#include "tools/cluster/process.h"

/* A stage uses only those before it, so they start in this order and stop in the reverse. */
typedef enum {
    PT_STAGE_REGISTRY,
    PT_STAGE_SERVERS,
    PT_STAGE_TABLES,
    PT_STAGE_PREDICTORS,
    PT_STAGE_JOB,   /* parameter servers, other workers and the evaluator; the chief handles their loss */
    PT_STAGE_CHIEF, /* or the only trainer: its end is the job's */
    PT_STAGES
} pt_stage;

typedef struct pt_child {
    pt_process process;
    pt_stage stage;
    size_t group, replica; /* the children of one stage and group stand in for each other */
    /* Sets `ready` once it serves. NULL for a child of the job, which runs to its end instead. */
    pontis_error *(*probe)(struct pt_child *child);
    bool ready;
    char address[PT_ADDRESS_TEXT];
    bool runs_once; /* the others could not take it in again */
    size_t restarts;
    void (*before_restart)(struct pt_child *child, void *context); /* may be NULL */
    void *context;
    struct pt_child *next;
} pt_child;

/* Set the first three members and leave the rest zero. */
typedef struct {
    const char *log_folder;
    bool distributed;    /* each start is logged, and the chief too has a log file */
    size_t max_restarts; /* of each of our own programs, when a signal ends it */

    const pt_child *first_failed; /* of the job, and for good */
    pt_child *children;           /* in the order added */
    pt_arena memory;
} pt_supervisor;

/* Fill in the new child and start it. Unless it is a lone trainer, it logs to NAME.log. */
pontis_error *pt_supervisor_add(pt_supervisor *supervisor, pt_stage stage, const char *name, pt_child **out);
pontis_error *pt_supervisor_start(const pt_supervisor *supervisor, pt_child *child);

/* Waits until every child serves. Fails as soon as one ends. */
pontis_error *pt_supervisor_await_ready(pt_supervisor *supervisor, double seconds);
/* Waits until the chief has ended for good, or for ever if there is none. Fails on a stop signal, and as soon
 * as a group that serves has lost its last child. */
pontis_error *pt_supervisor_watch(pt_supervisor *supervisor);
/* Stops and frees every child. Fails if a server does not end well. */
pontis_error *pt_supervisor_finish(pt_supervisor *supervisor);
