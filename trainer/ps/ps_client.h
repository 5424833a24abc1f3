/* A client's calls to the parameter servers of one run. It calls all groups at once, and repeats each call
 * until the group's primary has answered, whichever server that is by then. Sequence numbers make the repeats
 * harmless. */
#pragma once

#include "common/net/rpc/client.h"
#include "trainer/ps/protocol.h"
#include "trainer/ps/slice_map.h"

typedef struct pt_ps_client pt_ps_client;

typedef enum {
    PT_PS_WAITING, /* for the servers */
    PT_PS_FENCED,  /* a server has seen a later incarnation of this worker */
    PT_PS_PUSHED,  /* a push has ended, and may have changed the variables even if it failed */
} pt_ps_event;

/* What the client needs of the worker's job. */
typedef struct {
    pt_ps_run run;
    double peer_timeout, step_timeout;
    const pt_credentials *credentials;
    pt_slice_map *map;

    void *context;
    /* Is called throughout every wait. An error ends the call. */
    pontis_error *(*poll)(void *context);
    /* `started` is when the call under way began. */
    void (*notify)(void *context, pt_ps_event event, double started);
} pt_ps_job;

/* `step` is the step that the run starts from. */
pontis_error *pt_ps_client_open(const pt_ps_job *job, uint64_t step, pt_ps_client **out);
void pt_ps_client_close(pt_ps_client *client);
const pt_ps_run *pt_ps_client_run(const pt_ps_client *client);
/* Begins a call to the first `count` groups. Gives their requests, to be filled in. */
Pontis__Ps__Request *pt_ps_client_begin(pt_ps_client *client, size_t count);
/* Gives a group's request its rows. Large arrays are sent from `owners`, as by pt_rpc_answer_from(), and
 * nothing of either is borrowed. */
pontis_error *pt_ps_client_set_rows(pt_ps_client *client, size_t group, Pontis__Ps__Rows **rows, size_t count,
                                    pt_buffer *const *owners);
/* `method` is such as "Pull". */
pontis_error *pt_ps_client_call(pt_ps_client *client, const char *method);
/* The same at a cut: every group answers when it has had just the same pushes. For a push that is under way
 * the others wait, at first up to 50 ms. One whose client has died midway stays as it is, in some groups
 * only. `fill` gives each request its own fields. The method may run more than once, and the last time
 * counts. */
pontis_error *pt_ps_client_call_at_cut(pt_ps_client *client, const char *method,
                                       void (*fill)(const void *context, Pontis__Ps__Request *request),
                                       const void *context);
/* After a call that succeeded, and until the next. */
const Pontis__Ps__Reply *pt_ps_client_reply(const pt_ps_client *client, size_t group);
/* Likewise, the fields of one of the reply's rows, which the message itself lacks. */
pontis_error *pt_ps_client_rows(const pt_ps_client *client, size_t group, size_t entry, pt_rpc_fields *out);
/* After a call that was given up: whether it only waited for another worker's push of the step before. */
bool pt_ps_client_is_ahead(const pt_ps_client *client);
