/* The inside of a roster, shared by the callers' side (roster.c) and its own thread (watcher.c). */
#pragma once

#include "client/remote/roster.h"
#include "common/pool.h"
#include "common/registry/registry.h"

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

struct pt_replica {
    char *address;
    pt_rpc_channel *channel;
    bool listed; /* by ZooKeeper or the user; one that no longer is serves as a last resort */
    pt_replica_state state;
    pontis_error *failure; /* the latest */
    double failed_at;

    /* As it last described itself. */
    pt_deployment deployment;
    uint32_t shard;
    int64_t built_at;

    pt_rpc_call *probe;
    double next_probe;
    size_t outstanding;
    uint64_t last_turn;
    pt_replica *next, *next_of_shard;
};

struct pt_roster {
    char *place; /* where the servers are looked for, for messages */
    double connect_timeout, load_timeout;
    pt_wanted_graph wanted;
    pt_registry *registry;
    pt_rpc_queue *probes;
    pthread_t watcher;
    bool watching;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closing;
    pt_replica *replicas;
    pt_deployment pinned;
    pt_replica **of_shard; /* lists of the pinned deployment's replicas, once there is one */
    uint64_t turns;
};

static inline bool pt_same_deployment(pt_deployment a, pt_deployment b) {
    return a.fingerprint == b.fingerprint && a.shard_num == b.shard_num;
}

static inline bool pt_roster_wants(const pt_roster *roster, pt_deployment deployment) {
    const pt_wanted_graph *wanted = &roster->wanted;
    return (!wanted->one_build || deployment.fingerprint == wanted->fingerprint) &&
           (!wanted->shard_num || deployment.shard_num == wanted->shard_num);
}

/* These three are called with the lock. A `context` is the roster. */
pontis_error *pt_roster_list(void *context, const char *address);
void pt_roster_index(pt_roster *roster);
void pt_replica_fail(pt_replica *replica, pontis_error *failure);

void pt_replica_free(pt_replica *replica);
void *pt_roster_watch(void *context);
