/* A parameter server's side of pontis_ps.proto: it gives each call to its replica of the call's group.
 * Threads: one begins, polls and ends, beside any number of calls. */
#pragma once

#include "common/net/rpc/server.h"
#include "trainer/ps/replica.h"

typedef struct pt_ps_service pt_ps_service;

typedef struct {
    size_t max_reply_bytes, memory_limit;
    double failover_timeout;
    const pt_credentials *credentials; /* for calls to the other servers */
} pt_ps_settings;

typedef struct {
    size_t primaries, backups;
    size_t unprotected; /* of the primaries, those that should have a backup and have none */
    size_t row_bytes;
    bool is_ready; /* each of its groups names it as the primary or the backup */
} pt_ps_status;

/* Outside a run it tells callers to ask again. Free *out even after a failure. */
pontis_error *pt_ps_service_new(const pt_ps_settings *settings, pt_ps_service **out);
void pt_ps_service_free(pt_ps_service *self);
/* What a server of it is started with. */
pt_rpc_service pt_ps_methods(pt_ps_service *self, pt_pool *pool);

/* `map` has listed `server`, and is as for pt_replica_host. End the run even after a failure. */
pontis_error *pt_ps_begin_run(pt_ps_service *self, const pt_ps_server *server, pt_slice_map *map,
                              const pt_ps_machine *machine);
void pt_ps_end_run(pt_ps_service *self);
/* During a run. It fails if a group cannot be opened. */
pontis_error *pt_ps_poll(pt_ps_service *self, pt_ps_status *out);
/* pt_replica_write() for each of its groups. */
pontis_error *pt_ps_write(pt_ps_service *self, const char *method, const Pontis__Ps__Request *request);
