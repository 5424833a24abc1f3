/* One server's copy of one group: its primary, a follower, or nothing yet.
 *
 * The primary passes each write to its follower, in order, and answers only when both have done it. A new
 * follower gets a summary of the state, and then the rows a few at a time between the writes. Once it has
 * them all, the view names it as the backup. If either then falls silent, the other claims the next view for
 * itself alone, and acknowledges nothing until it has won. Threads: any. */
#pragma once

#include "common/net/security/credentials.h"
#include "trainer/ps/machine.h"
#include "trainer/ps/slice_map.h"

typedef struct pt_replica pt_replica;

/* What the replicas of one server share. */
typedef struct {
    pt_ps_server self;
    pt_slice_map *map; /* NULL makes it the primary at once, and for good */
    pt_ps_machine machine;
    const pt_credentials *credentials;
    double failover_timeout;
    size_t memory_limit;
    _Atomic size_t row_bytes;
} pt_replica_host;

typedef struct {
    bool is_primary, is_backup;
    bool has_backup; /* as the primary */
} pt_replica_status;

/* The host outlives it. Close *out even after a failure. */
pontis_error *pt_replica_open(pt_replica_host *host, size_t group, pt_replica **out);
/* No call is under way. */
void pt_replica_close(pt_replica *replica);
/* Fails if the group's first state could not be opened. It does not wait. */
pontis_error *pt_replica_poll(pt_replica *replica, pt_replica_status *out);

/* Each answers through call->exchange. Only a primary does the machine's methods, and Cut. */
pontis_error *pt_replica_serve(pt_replica *replica, const char *method, pt_ps_call *call);
pontis_error *pt_replica_follow(pt_replica *replica, pt_ps_call *call);
/* It does not wait. */
pontis_error *pt_replica_heartbeat(pt_replica *replica, pt_ps_call *call);
/* Does a method of the kind PT_PS_OWN, if it is the primary. */
pontis_error *pt_replica_write(pt_replica *replica, const char *method, const Pontis__Ps__Request *request);
