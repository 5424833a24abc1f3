/* A parameter server's gRPC side: it lets in only the present workers of the present run, and does each of
 * their mutations once. */
#pragma once

#include "common/net/rpc/server.h"
#include "trainer/job/peers.h"
#include "trainer/ps/ps_state.h"

typedef struct {
    size_t max_reply_bytes;
    pthread_rwlock_t lock;
    uint64_t incarnation;
    pt_ps_state *ps_state; /* NULL between runs, and while loading */
} pt_ps_service;

/* A pt_rpc_service's handler. */
pontis_error *pt_ps_handle(void *context, pt_rpc_exchange *exchange);
/* Frees the earlier holding. */
void pt_ps_hold(pt_ps_service *service, uint64_t incarnation, pt_ps_state *ps_state);
/* Fences out replaced workers, and takes back the leases of absent ones. */
void pt_ps_follow(pt_ps_service *service, pt_peers *peers);
