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
    double patience;      /* unless 0, opening waits so long for servers, loading or not */
    pt_buffer known;      /* the pt_registration of servers to try, even if ZooKeeper is away */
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

/* What could take the place of the pinned deployment: the one that a new client would choose, if it descends
 * from the same import. */
typedef struct {
    pt_wanted_graph wanted; /* free its buffer */
    uint64_t build_version;
    bool is_later;  /* it has been rolled out since */
    bool is_needed; /* a shard of the pinned one has lost its servers, or they are retiring */
} pt_successor;

/* Zeroes *out if there is none. It waits for nothing. */
pontis_error *pt_replica_set_find_successor(pt_replica_set *set, pt_successor *out);

/* What a call asks of its replica. */
typedef struct {
    uint64_t version; /* 0 for the build's own, or PT_NEWEST */
    /* Unless 0, the caller can go to a successor that was built at this version or before. It then does not
     * wait for a shard that has no server. */
    uint64_t movable_up_to;
} pt_call_needs;

/* How long a caller has been without an answer from a shard. Zeroed is not at all. */
typedef struct {
    double since, last_seen_loading;
    bool logged;
} pt_shard_wait;

/* The best replica of a shard. It does not wait: with none in *out, ask again shortly. Fails once the shard
 * has been without a server for connect_timeout, and at once if none has the memory for the version. */
pontis_error *pt_replica_set_pick(pt_replica_set *set, uint32_t shard, pt_call_needs needs,
                                  pt_shard_wait *wait, pt_pick *out);
/* For a hedge: the best replica besides those of `overdue`, or none. Those come last until they answer. */
pt_pick pt_replica_set_pick_other(pt_replica_set *set, uint32_t shard, uint64_t version,
                                  const pt_pick *overdue, size_t count);
/* Takes how the call ended; PT_ECANCELLED is no fault of the replica. One that failed gets no calls until it
 * has answered a probe, and a busy one none for a moment. Returns the error unless asking again may help. */
pontis_error *pt_replica_set_release(pt_replica_set *set, pt_pick *pick, pontis_error *outcome);

/* These two refuse a writer of `log` if a server reads another. One that is down or slow is passed over.
 * The first goes by the places that the servers have named, and asks none of them. */
pontis_error *pt_replica_set_check_log(pt_replica_set *set, const char *log);
/* The second asks every replica whether its folder log has this version. That also finds a copy on another
 * machine. A caller that has read the version gives its history, and a shard's only server is then left out;
 * any other gives 0. */
pontis_error *pt_replica_set_check_version(pt_replica_set *set, const char *log, uint64_t version,
                                           uint64_t history);
