/* Calls on their way from the network's thread to the program's threads and back. While a call is here its
 * connection is suspended. Whoever settles the call first, a worker or the deadline, gives it its reply. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "common/net/http/http_server.h"

typedef struct pt_call_queue pt_call_queue;

/* Zeroed is none yet. */
typedef struct {
    unsigned status;
    pt_limit exceeded;
    pt_buffer text;
} pt_call_reply;

typedef struct pt_queued_call {
    pt_http_call call; /* what a worker sees */
    pt_call_queue *queue;
    TAILQ_ENTRY(pt_queued_call) link;
    atomic_uint references; /* the connection's, and a worker's */
    size_t memory;
    pt_buffer body;
    pt_call_reply reply;

    /* The network thread's own. */
    struct MHD_Connection *connection;
    double arrived;
    size_t received;
    bool is_metrics, has_replied;
} pt_queued_call;

TAILQ_HEAD(pt_call_list, pt_queued_call);

struct pt_call_queue {
    const pt_http_settings *settings;
    struct pt_call_list arrivals; /* the network thread's own */
    atomic_size_t length, memory, open_calls;
    int wake_file; /* an eventfd, on which the network's thread sleeps too */

    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct pt_call_list waiting, taken; /* each in the order of the deadlines */
    struct pt_call_list settled;
    size_t sleepers;
    bool is_network_asleep, is_closed;
};

/* It takes the error. `exceeded` is PT_LIMITS if no limit was the cause. */
pt_call_reply pt_call_refusal(unsigned status, pt_limit exceeded, pontis_error *err);

/* Free it even after a failure. */
pontis_error *pt_call_queue_init(pt_call_queue *queue, const pt_http_settings *settings);
void pt_call_queue_free(pt_call_queue *queue);
pt_http_call *pt_call_queue_take(pt_call_queue *queue, bool wait);

/* The rest is for the network's thread. */

/* NULL when memory runs out. */
pt_queued_call *pt_queued_call_new(pt_call_queue *queue, struct MHD_Connection *connection);
void pt_queued_call_release(pt_queued_call *call);
/* A refusal if the limits have no room for the call with a body of this size. */
pt_call_reply pt_queued_call_check(const pt_queued_call *call, size_t body_bytes);
pt_call_reply pt_queued_call_append(pt_queued_call *call, const void *data, size_t bytes);
/* Suspends its connection. Workers see it after the next flush, so those that came together cost one wake-up.
 */
void pt_call_queue_add(pt_queued_call *call);
void pt_call_queue_flush(pt_call_queue *queue);
/* Resumes the connections of settled calls. If there is none, it first waits for one, or until `file` can be
 * read. */
void pt_call_queue_resume(pt_call_queue *queue, int file, double seconds);
/* Refuses the calls that are past their deadline, whether or not a worker has them. */
void pt_call_queue_expire(pt_call_queue *queue, double now);
/* Refuses all calls and sends the workers home. Afterwards no connection is suspended. */
void pt_call_queue_close(pt_call_queue *queue);
