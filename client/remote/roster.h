/* The servers of a remote graph. The roster pins one build and shard count for good, and hands out a replica
 * for each call. Threads: any number may share it. */
#pragma once

#include "client/conf.h"
#include "common/rpc/client.h"
#include "graph_engine/format/manifest.h"

typedef struct pt_roster pt_roster;
typedef struct pt_replica pt_replica;

/* Which servers will do. Zeroed is any. */
typedef struct {
    bool one_build;
    uint64_t fingerprint; /* of that build */
    uint32_t shard_num;   /* 0 for any */
} pt_wanted_graph;

/* Waits until some wanted build has a server for every shard, and pins the newest such. Its manifest is
 * fetched unless *manifest already is one. */
pontis_error *pt_roster_open(const pontis_conf *conf, pt_wanted_graph wanted, pt_roster **out,
                             pt_manifest **manifest);
void pt_roster_close(pt_roster *roster);
uint32_t pt_roster_shards(const pt_roster *roster);

/* The least busy replica of a shard. Waits for one until connect_timeout has passed `since`. */
pontis_error *pt_roster_acquire(pt_roster *roster, uint32_t shard, double since, pt_replica **out);
/* After a `failure` that is the replica's own, it gets no calls until it has answered a probe. Takes the
 * error, and returns it unless another replica may do better. */
pontis_error *pt_roster_release(pt_roster *roster, pt_replica *replica, pontis_error *failure);
pt_rpc_channel *pt_replica_channel(const pt_replica *replica);
