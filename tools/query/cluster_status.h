/* Every server that ZooKeeper or the user lists, and what each says of itself. The cluster need not be whole.
 */
#pragma once

#include "client/core/conf.h"
#include "common/net/rpc/status.pb-c.h"
#include "graph_engine/server/rollout.h"

typedef struct {
    pt_server_entry
        entry; /* its shard_num is 0 if nobody could say; a parameter server has only an address */
    bool is_ps;
    uint64_t ps_index;
    const char *state; /* as pt_server_state_names; NULL if it did not answer */
    pontis_error *problem;
    bool has_figures; /* a server of an earlier version has none */
    Pontis__Server__StatusReply figures;
} pt_counted_server;

/* Fills `servers` with pt_counted_server. Free it even after a failure. A build that is rolled out is
 * among them even if it has no server left. */
pontis_error *pt_cluster_status_take(const pontis_conf *conf, pt_buffer *servers,
                                     pt_server_entry *rolled_out);
void pt_cluster_status_free(pt_buffer *servers);
