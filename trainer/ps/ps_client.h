/* A worker's calls to the parameter servers of one run. It calls all at once, and repeats each call until it
 * is answered, by the same server or by its restart. Sequence numbers make the repeats harmless. */
#pragma once

#include "common/net/rpc/client.h"
#include "trainer/ps/protocol.h"

typedef struct pt_ps_client pt_ps_client;

typedef enum {
    PT_PS_WAITING, /* for the servers, and not because they are writing a checkpoint */
    PT_PS_FENCED,  /* a server has seen a later incarnation of this worker */
    PT_PS_PUSHED,  /* a push has ended, and may have changed the variables even if it failed */
} pt_ps_event;

/* What the client needs of the worker's job. */
typedef struct {
    pt_ps_run run;
    double peer_timeout, step_timeout;
    const pt_credentials *credentials;

    void *context;
    /* Is called throughout every wait. An error ends the call. */
    pontis_error *(*poll)(void *context);
    /* Gives a server's address and its latest incarnation, which is 0 until one has registered. */
    const char *(*find_server)(void *context, size_t server, uint64_t *incarnation);
    /* `started` is when the call under way began. */
    void (*notify)(void *context, pt_ps_event event, double started);
} pt_ps_job;

/* `step` is the step that the run starts from. */
pontis_error *pt_ps_client_open(const pt_ps_job *job, uint64_t step, pt_ps_client **out);
void pt_ps_client_close(pt_ps_client *client);
const pt_ps_run *pt_ps_client_run(const pt_ps_client *client);
/* Begins a call to the first `count` servers. Gives their requests, to be filled in. */
Pontis__Ps__Request *pt_ps_client_begin(pt_ps_client *client, size_t count);
/* Gives a server's request its rows. Large arrays are sent from `owners`, as by pt_rpc_answer_from(), and
 * nothing of either is borrowed. */
pontis_error *pt_ps_client_set_rows(pt_ps_client *client, size_t server, Pontis__Ps__Rows **rows,
                                    size_t count, pt_buffer *const *owners);
/* `method` is such as "Pull". */
pontis_error *pt_ps_client_call(pt_ps_client *client, const char *method);
/* After a call that succeeded, and until the next. */
const Pontis__Ps__Reply *pt_ps_client_reply(const pt_ps_client *client, size_t server);
/* Likewise, the fields of one of the reply's rows, which the message itself lacks. */
pontis_error *pt_ps_client_rows(const pt_ps_client *client, size_t server, size_t entry, pt_rpc_fields *out);
/* After a call that was given up: whether it only waited for another worker's push of the step before. */
bool pt_ps_client_is_ahead(const pt_ps_client *client);
