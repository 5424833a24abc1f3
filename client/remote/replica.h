/* One graph server, as a client knows it. It gets requests only while it is SERVING. A failed call takes it
 * out of that state, and only a probe (a Describe call) brings it back, so no caller's request is ever used
 * to find out whether a server is up. Threads: the replica set's lock guards it. */
#pragma once

#include "common/net/rpc/client.h"

/* One build of a graph, cut into one number of shards. A client uses the servers of a single deployment. */
typedef struct {
    uint64_t fingerprint;
    uint32_t shard_num; /* 0 if unknown */
} pt_deployment;

static inline bool pt_same_deployment(pt_deployment a, pt_deployment b) {
    return a.fingerprint == b.fingerprint && a.shard_num == b.shard_num;
}

/* A later state is nearer to serving. */
typedef enum {
    PT_REPLICA_UNTRIED,
    PT_REPLICA_FAILED,
    PT_REPLICA_LOADING,
    PT_REPLICA_SERVING
} pt_replica_state;

/* What a replica's calls have taken of this client's time. Both sums decay as the shard gets more calls. */
typedef struct {
    double seconds, calls;
} pt_replica_cost;

typedef struct pt_replica pt_replica;
struct pt_replica {
    pt_rpc_channel *channel;
    bool listed; /* by ZooKeeper or the user; one that no longer is serves as a last resort */
    double unlisted_since;
    pt_replica_state state;
    pontis_error *failure; /* the latest */
    double failed_at;
    double down_since;  /* 0 unless it served, has failed, and the warning is yet to be logged */
    pt_rpc_call *probe; /* NULL unless one is open */
    double probed_at;

    /* As it last described itself. */
    pt_deployment deployment;
    uint32_t shard;
    int64_t built_at, started_at;
    size_t max_request_bytes;
    char *log;               /* where it reads updates, or NULL */
    uint64_t version;        /* the newest that it has applied */
    uint64_t refused;        /* the latest version that it has been busy for */
    bool lags;               /* then it is probed until it has caught up */
    bool is_without_log;     /* so it cannot tell which version is the newest */
    pontis_error *exhausted; /* set if it has no memory for a later version */

    /* For the balancer. */
    size_t open_calls;
    double last_picked_at, last_answer_at;
    bool is_suspect;                       /* one of its calls is overdue */
    double backoff_seconds, backoff_until; /* after it said that it is busy */
    pt_replica_cost cost;

    pt_replica *next, *next_of_shard;
    char address[];
};

/* A call for the build's own version asks for version 0, which every replica has. */
static inline bool pt_replica_may_lack(const pt_replica *replica, uint64_t version) {
    return replica->lags && replica->version < version;
}

static inline bool pt_replica_cannot_reach(const pt_replica *replica, uint64_t version) {
    return replica->exhausted && replica->version < version;
}

/* NULL if memory runs out. */
pt_replica *pt_replica_new(const char *address);
void pt_replica_free(pt_replica *replica);
/* Takes `failure`. */
void pt_replica_fail(pt_replica *replica, pontis_error *failure);
/* The call's tag is the replica. */
void pt_replica_start_probe(pt_replica *replica, pt_rpc_queue *queue, const pt_credentials *credentials);
/* Whether it has described itself. The failure of a probe that was cancelled is not held against it. */
bool pt_replica_finish_probe(pt_replica *replica, const pt_credentials *credentials, bool was_cancelled,
                             pt_rpc_inbox *inbox);
