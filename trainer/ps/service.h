/* A parameter server's side of pontis_ps.proto. It admits only the latest incarnation of each worker of the
 * present run. It does each change once, however often the call is repeated. Threads: any. */
#pragma once

#include "common/net/rpc/server.h"
#include "trainer/ps/protocol.h"
#include "trainer/variables/checkpoint.h"

typedef struct pt_ps_service pt_ps_service;

/* Outside a run it tells callers to ask again. */
pontis_error *pt_ps_service_new(size_t max_reply_bytes, pt_ps_service **out);
void pt_ps_service_free(pt_ps_service *self);
/* What a server of it is started with. */
pt_rpc_service pt_ps_methods(pt_ps_service *self, pt_pool *pool);

/* `store` has this server's slices as of `start`. It and the checkpoints' folder are borrowed for the run. */
pontis_error *pt_ps_begin_run(pt_ps_service *self, const pt_ps_run *run, pt_position start,
                              const char *folder, pt_table_store *store);
void pt_ps_end_run(pt_ps_service *self);
/* During a run: fences out replaced workers, and takes back the leases of absent ones. `absence` gives the
 * seconds for which a worker has been missing, and its latest incarnation. */
void pt_ps_follow_workers(pt_ps_service *self,
                          double (*absence)(void *context, uint32_t worker, uint64_t *incarnation),
                          void *context);
