/* An HTTP server for a JSON API. Its own thread does the network, the credentials, the limits, and GET
 * /ready, /healthz and /metrics. What is POSTed to a route waits in a bounded queue for the program's
 * threads. */
#pragma once

#include "common/base/text.h"
#include "common/net/monitor/monitor.h"

typedef struct {
    const char *listen, *http_listen;
    size_t max_request_bytes, max_queue, max_memory_in_flight, max_connections;
    double request_timeout, idle_timeout, drain_delay, drain_timeout;
    pt_listener_security security;
} pt_http_settings;

extern const pt_option pt_http_options[]; /* for those */

typedef struct {
    const char *const *routes; /* fewer than PT_MAX_METHODS paths, and then NULL */
    const pt_security *security;
    pt_own_metrics
        *metrics; /* or NULL. Two threads may call it, also before it is ready. It must not wait. */
    void *context;
} pt_http_api;

typedef struct pt_http_server pt_http_server;

/* A request. It belongs to the thread that took it, until that answers or refuses it. */
typedef struct {
    size_t route;
    pt_string_view body; /* a NUL follows it */
    double deadline;     /* as pt_now() counts. Then the server sends a 503, and drops a later answer. */
} pt_http_call;

/* It listens at once, and answers 503 until it is ready. The settings and the API outlive it. */
pontis_error *pt_http_server_start(const pt_http_settings *settings, const pt_http_api *api,
                                   pt_http_server **out);
/* HOST:PORT */
const char *pt_http_server_address(const pt_http_server *server);
/* NULL makes it ready. Otherwise /ready gives 503 and this reason, which is copied. Once it has been ready it
 * takes calls in either case. */
void pt_http_server_set_ready(pt_http_server *server, const char *why_not);
/* Stops being ready, and returns when the calls under way have been answered, or at the drain timeout. */
void pt_http_server_drain(pt_http_server *server);
/* After the threads that take calls have ended. It accepts NULL, as draining does. */
void pt_http_server_free(pt_http_server *server);

/* The oldest call. NULL once the server has drained, or without `wait` if there is none. Threads: any. */
pt_http_call *pt_http_take(pt_http_server *server, bool wait);
/* 200, with a copy of this JSON. */
void pt_http_answer(pt_http_call *call, const void *json, size_t bytes);
/* {"error": "the message"}. It frees the error. */
void pt_http_refuse(pt_http_call *call, unsigned status, pontis_error *err);
