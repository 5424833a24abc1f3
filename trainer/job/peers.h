/* The processes of a job, as ZooKeeper lists them. Each start of a process is a new incarnation, numbered
 * above all that it replaces; of several for one place, only the highest counts.
 *
 * ZooKeeper lists a dead process for a while, so a newcomer cannot tell from the list whether its place is
 * free. It registers first as a candidate, which counts for nothing. A process that is at work answers, and
 * the candidate is refused; one that is dead or frozen drops off the list, and the candidate takes over. */
#pragma once

#include "common/net/address.h"
#include "common/net/registry/membership.h"
#include "trainer/job/process_id.h"
#include "trainer/job/run.h"

#define PT_JOB_REGISTRY_ROLE "job"
#define PT_SECONDS_TO_EXPIRE 12.0 /* for which ZooKeeper may list a dead process */

typedef struct {
    uint64_t incarnation; /* the highest ever seen */
    bool present, is_stopping;
    double absent_since;                       /* 0 until its absence is noticed */
    uint64_t run;                              /* that it has joined, or 0 */
    uint64_t answered;                         /* the candidate that it has last answered */
    bool has_ended;                            /* surely, though it is listed. Only a candidate finds out */
    uint64_t earlier_incarnation, earlier_run; /* of the one that it replaced, if that was seen */
} pt_peer;

typedef struct {
    char text[32];
} pt_peer_name;

/* Zeroed is closed. */
typedef struct {
    pt_credentials credentials;
    pt_membership membership;
    pt_job_role role;
    uint64_t index, incarnation, ps_num;
    const char *address;
    double timeout, step_timeout;
    pt_process_id process;
    uint64_t candidacy;   /* this process's number as a candidate */
    uint64_t predecessor; /* the incarnation that it has replaced, if that was seen */
    uint64_t run, answered;
    bool is_stopping;

    pt_peer workers[PT_MAX_WORKERS], servers[PT_SLICES], evaluator;
    char addresses[PT_SLICES][PT_ADDRESS_TEXT]; /* of the servers */
    char chiefs_refusal[1000];                  /* why it will begin no run, or empty */
    double chiefs_step_timeout;                 /* 0 until a chief has been seen */
    uint64_t challenger;                        /* a candidate that this process should answer, or 0 */
    uint64_t contender;                         /* the earliest other candidate for its place, or 0 */
} pt_peers;

/* Registers this process as a candidate. `address`, which is kept, is a server's own. */
pontis_error *pt_peers_open(pt_peers *peers, const pt_job_place *place, const char *zk_addr,
                            const char *zk_path, const pt_security *security, const char *address);
/* Takes this process's place once it is free. `folder_run` is the run in its model_dir, or 0. */
pontis_error *pt_peers_take_place(pt_peers *peers, uint64_t folder_run);
/* For a process that is at work in a run: shows a candidate that the place is taken. It does not wait. */
void pt_peers_answer_candidates(pt_peers *peers);
/* It does not wait. */
void pt_peers_say_stopping(pt_peers *peers);
/* Says which run this process is in or, for a chief, why there will be none. */
pontis_error *pt_peers_announce(pt_peers *peers, uint64_t run, const char *refusal);
/* Takes in ZooKeeper's latest list. It does not wait. */
void pt_peers_refresh(pt_peers *peers);
void pt_peers_close(pt_peers *peers);

pt_peer *pt_peers_at(pt_peers *peers, pt_job_role role, uint64_t index);
/* Seconds since it was first missed; 0 while it is there. */
double pt_peer_absence(pt_peer *peer);
/* "worker 1", "ps 0", "evaluator" */
pt_peer_name pt_peer_named(pt_job_role role, uint64_t index);
/* The role and index of a run's member. */
pt_job_role pt_member_role(const pt_run_shape *shape, size_t member, uint64_t *index);
