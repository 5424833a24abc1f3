/* The inside of a roster, shared by its opening (roster.c), its own thread (watcher.c), the choice of a
 * replica (turns.c) and the wait for one (missing.c). */
#pragma once

#include "client/remote/replica_set.h"
#include "common/base/pool.h"
#include "graph_engine/server/rollout.h"

/* Servers that make up one answer to "which graph?". */
typedef struct {
    uint64_t fingerprint;
    uint32_t shard_num; /* 0 if unknown */
} pt_deployment;

typedef enum {
    PT_REPLICA_UNTRIED,
    PT_REPLICA_FAILED,
    PT_REPLICA_LOADING,
    PT_REPLICA_SERVING
} pt_replica_state;

/* What a replica's calls have taken of this client's time. Earlier ones fade as the shard gets more. */
typedef struct {
    double seconds, calls;
} pt_cost;

struct pt_replica {
    char *address;
    pt_rpc_channel *channel;
    bool listed; /* by ZooKeeper or the user; one that no longer is serves as a last resort */
    double needless_since;
    pt_replica_state state;
    pontis_error *failure; /* the latest */
    double failed_at;
    double down_since; /* 0 unless it served, has failed, and is yet to be warned of */

    /* As it last described itself. */
    pt_deployment deployment;
    uint32_t shard;
    int64_t built_at, started_at;

    pt_rpc_call *probe;
    double probed_at;

    size_t outstanding;
    double last_turn_at, last_answer_at;
    bool is_suspect;                    /* a call of its is overdue */
    double rest_seconds, resting_until; /* after it said that it is busy */
    pt_cost cost;
    pt_replica *next, *next_of_shard;
};

typedef struct {
    pt_replica *replicas;
    double usual_seconds; /* of a call */
} pt_shard_replicas;

struct pt_replica_set {
    char *place; /* where the servers are looked for, for messages */
    double connect_timeout, load_timeout, call_timeout, hedge_after;
    pt_wanted_graph wanted;
    pt_credentials credentials;
    pt_registry *registry;
    pt_rpc_queue *probes;
    pthread_t watcher;
    bool watching;
    _Atomic size_t largest_request;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closing;
    pt_replica *replicas;
    pt_deployment pinned;
    pt_server_entry rolled_out;
    pt_buffer others;            /* the pt_server_entry of each ready server of another deployment */
    pt_shard_replicas *of_shard; /* of the pinned deployment, once there is one */
};

static inline bool pt_same_deployment(pt_deployment a, pt_deployment b) {
    return a.fingerprint == b.fingerprint && a.shard_num == b.shard_num;
}

static inline bool pt_replica_set_wants(const pt_replica_set *replica_set, pt_deployment deployment) {
    const pt_wanted_graph *wanted = &replica_set->wanted;
    return (!wanted->one_build || deployment.fingerprint == wanted->fingerprint) &&
           (!wanted->shard_num || deployment.shard_num == wanted->shard_num);
}

/* Whether it serves a build that a roll-out has replaced, and that was not asked for. */
static inline bool pt_replica_set_shuns(const pt_replica_set *replica_set, const pt_replica *replica) {
    return !replica_set->wanted.one_build &&
           pt_rollout_supersedes(&replica_set->rolled_out, replica->deployment.fingerprint,
                                 replica->built_at);
}

/* These are called with the lock. A `context` is the roster. */
pontis_error *pt_replica_set_list(void *context, const char *address);
void pt_replica_set_index(pt_replica_set *replica_set);
void pt_replica_fail(pt_replica *replica, pontis_error *failure);
/* Gives a replica that is new, or back, the standing of the best of its shard. */
void pt_replica_start_level(const pt_replica_set *replica_set, pt_replica *replica);
/* How far the best replica of a shard has got. */
pt_replica_state pt_replica_set_shard_state(const pt_replica_set *replica_set, pt_deployment deployment,
                                            uint32_t shard);
/* Fails with `code`, saying what is missing, once a wait for the shard has gone on too long. */
pontis_error *pt_replica_set_check_wait(const pt_replica_set *replica_set, pt_shard_wait *wait,
                                        pt_deployment deployment, uint32_t shard, pt_code code);

void pt_replica_free(pt_replica *replica);
void *pt_replica_set_watch(void *context);
