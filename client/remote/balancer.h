/* Chooses which replica of a shard gets a call: the one with the fewest open calls, and of those the one that
 * has waited longest. A replica that has cost this client far more time than another is passed over until the
 * other has caught up. Comparing sums of time needs no guess at how long a request should take, and it finds
 * a replica that stalls now and then as well as one that is always slow. Threads: the replica set's lock
 * guards it. */
#pragma once

#include "client/remote/replica.h"

typedef struct {
    pt_replica *replicas; /* linked by next_of_shard */
    double usual_seconds; /* a moving average of a call's time */
} pt_balancer;

/* A replica that has been chosen for one call. */
typedef struct {
    pt_replica *replica; /* NULL for none */
    pt_rpc_channel *channel;
    uint64_t version;           /* that the call needs */
    bool is_without_log;        /* the replica was chosen although it is known to be */
    double started, overdue_at; /* from then on the call is hedged: it goes to another replica too */
} pt_pick;

/* Leaves out the replicas of `overdue`, which become suspect, any that has failed at or after `failed_since`,
 * and any that has no memory for the version. Those that lag behind it come late. *any_backing_off is set if
 * one was left out only because it is busy. */
pt_pick pt_balancer_pick(const pt_balancer *balancer, uint64_t version, const pt_pick *overdue, size_t count,
                         double failed_since, double hedge_after, bool *any_backing_off);
/* Records how the call ended, as pt_replica_set_release() describes. `balancer` is NULL if the replica has
 * left its shard meanwhile. */
pontis_error *pt_balancer_release(pt_balancer *balancer, const pt_pick *pick, pontis_error *outcome);
/* A replica that is new, or back, starts at the others' lowest cost. At 0 they would all look too slow. */
void pt_balancer_admit(const pt_balancer *balancer, pt_replica *replica);
