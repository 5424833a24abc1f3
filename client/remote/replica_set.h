/* The servers of a remote graph. Opening pins one deployment for good, so that every answer is of one build.
 * From then on the set hands out a replica for each call, while a thread of its own follows ZooKeeper's list
 * and probes the servers that are not known to be serving. Threads: any number may share it. */
#pragma once

#include "client/core/conf.h"
#include "client/remote/balancer.h"
#include "graph_engine/format/manifest.h"

typedef struct pt_replica_set pt_replica_set;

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
void pt_replica_set_close(pt_replica_set *set);
uint32_t pt_replica_set_shards(const pt_replica_set *set);
/* The lowest limit that any of the servers has stated. */
size_t pt_replica_set_largest_request(const pt_replica_set *set);
void pt_replica_set_limit_requests(pt_replica_set *set, size_t bytes);

/* How long a caller has been without an answer from a shard. Zeroed is not at all. */
typedef struct {
    double since, last_seen_loading;
    bool logged;
} pt_shard_wait;

/* The best replica of a shard. It does not wait: with none in *out, ask again shortly. Fails once the shard
 * has been without a server for connect_timeout. */
pontis_error *pt_replica_set_pick(pt_replica_set *set, uint32_t shard, pt_shard_wait *wait, pt_pick *out);
/* For a hedge: the best replica besides those of `overdue`, or none. Those come last until they answer. */
pt_pick pt_replica_set_pick_other(pt_replica_set *set, uint32_t shard, const pt_pick *overdue, size_t count);
/* Takes how the call ended; PT_ECANCELLED is no fault of the replica. One that failed gets no calls until it
 * has answered a probe, and a busy one none for a moment. Returns the error unless asking again may help. */
pontis_error *pt_replica_set_release(pt_replica_set *set, pt_pick *pick, pontis_error *outcome);
