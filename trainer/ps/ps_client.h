/* A worker's calls to the parameter servers of one run: all at once, and each repeated until it is answered,
 * by the same server or by its restart. */
#pragma once

#include "common/net/rpc/client.h"
#include "trainer/job/job.h"
#include "trainer/ps/protocol.h"

typedef struct {
    bool wanted; /* set it, and fill `request`, before a call */
    Pontis__Ps__Request request;
    const Pontis__Ps__Reply *reply; /* after it, until the next */

    uint64_t incarnation; /* that the channel leads to */
    pt_rpc_channel *channel;
    pt_rpc_call *call;
    pt_rpc_inbox inbox;
    double retry_at, failing_since, not_yet_at;
    bool has_answered, is_refused;
} pt_ps_line;

typedef struct pt_ps_client {
    pt_job *job;
    uint64_t step; /* in a synchronous run, the steps that this worker has pushed */
    uint64_t sequence;
    pt_rpc_queue *queue;
    size_t count;
    pt_ps_line lines[];
} pt_ps_client;

pontis_error *pt_link_open(pt_job *job, uint64_t step, pt_ps_client **out);
void pt_link_close(pt_ps_client *link);
/* Gives every line an empty request. The first `wanted` are to be called. */
void pt_link_begin(pt_ps_client *link, size_t wanted);
/* After a call that was given up: whether it only waited for another worker's push of the step before. */
bool pt_link_is_ahead(const pt_ps_client *link);
/* `method` is such as "Pull". */
pontis_error *pt_link_call(pt_ps_client *link, const char *method);
