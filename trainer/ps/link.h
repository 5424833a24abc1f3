/* A primary's connection to its follower. Messages go one at a time and are never repeated, so the first
 * failure ends the link. Heartbeats go beside them, on a thread and a connection of their own: a long write
 * is then not taken for a frozen server.
 *
 * A backup takes over only after `failover_timeout` of silence. So a primary that has had an answer within
 * half of that is still the primary, and may serve reads. */
#pragma once

#include "common/net/rpc/client.h"
#include "trainer/ps/protocol.h"
#include "trainer/ps/slice_map.h"

typedef struct pt_link pt_link;

pontis_error *pt_link_open(const pt_ps_server *follower, size_t group, uint64_t id, double failover_timeout,
                           const pt_credentials *credentials, pt_link **out);
void pt_link_close(pt_link *link);

/* Threads: one at a time, for a send and its answer. `write` is a client's request, or NULL. A failure of
 * either is kept by the link. */
void pt_link_send(pt_link *link, Pontis__Ps__Replication *message, const pt_rpc_packed *write);
bool pt_link_await(pt_link *link);

/* Threads: any. */
void pt_link_fail(pt_link *link, pontis_error *cause);
/* Whether the follower has said anything yet, even that it does not follow. */
bool pt_link_is_answered(const pt_link *link);
bool pt_link_has_lease(const pt_link *link);
/* Why it has ended, or NULL. */
const char *pt_link_failure(const pt_link *link);
/* What the follower has left of its memory limit. */
size_t pt_link_room(const pt_link *link);
