/* The servers of a remote graph. The roster pins one build and shard count for good, and hands out a replica
 * for each call. Threads: any number may share it. */
#pragma once

#include "client/core/conf.h"
#include "common/net/rpc/client.h"
#include "graph_engine/format/manifest.h"

typedef struct pt_replica_set pt_replica_set;
typedef struct pt_replica pt_replica;

/* Which servers will do. Zeroed is any. */
typedef struct {
    bool one_build;
    uint64_t fingerprint; /* of that build */
    uint32_t shard_num;   /* 0 for any */
} pt_wanted_graph;

/* Waits until some wanted build has a server for every shard, and pins the newest such, but none older than
 * one that has been rolled out. Its manifest is fetched unless *manifest already is one. */
pontis_error *pt_replica_set_open(const pontis_conf *conf, pt_wanted_graph wanted, pt_replica_set **out,
                                  pt_manifest **manifest);
void pt_replica_set_close(pt_replica_set *replica_set);
uint32_t pt_replica_set_shards(const pt_replica_set *replica_set);
/* The lowest limit that any of the servers has stated. */
size_t pt_replica_set_largest_request(const pt_replica_set *replica_set);
void pt_replica_set_limit_requests(pt_replica_set *replica_set, size_t bytes);

/* How long a caller has been without an answer from a shard. Zeroed is not at all. */
typedef struct {
    double since, last_seen_loading;
    bool logged;
} pt_shard_wait;

/* A replica that has been handed out for one call. */
typedef struct {
    pt_replica *replica; /* NULL for none */
    pt_rpc_channel *channel;
    double started, overdue_at;
} pt_turn;

/* The best replica of a shard. It does not wait: with none in *out, ask again shortly. Fails once the shard
 * has been without a server for connect_timeout. */
pontis_error *pt_replica_set_take_turn(pt_replica_set *replica_set, uint32_t shard, pt_shard_wait *wait,
                                       pt_turn *out);
/* The best replica besides those of `overdue`, or none. Those get no more calls until they show life. */
pt_turn pt_replica_set_take_other_turn(pt_replica_set *replica_set, uint32_t shard, const pt_turn *overdue,
                                       size_t count);
/* Takes how the call ended; PT_ECANCELLED says nothing of the replica. One that failed gets no calls until it
 * has answered a probe, and a busy one none for a moment. Returns the error unless asking again may help. */
pontis_error *pt_replica_set_end_turn(pt_replica_set *replica_set, pt_turn *turn, pontis_error *outcome);
