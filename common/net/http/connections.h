/* The open connections, and hanging up on clients that are idle or slow. libmicrohttpd's own timeout starts
 * again with every byte, and at its limit it lets the idle keep newcomers out. One thread uses all this. */
#pragma once

#include <microhttpd.h>
#include <sys/queue.h>

#include "common/net/http/http_server.h"

typedef enum {
    PT_CONNECTION_IDLE,         /* until a request's headers are in */
    PT_CONNECTION_TRANSFERRING, /* the client sends a body, or takes a reply */
    PT_CONNECTION_WAITING,      /* for us */
} pt_connection_phase;

typedef struct pt_connection {
    TAILQ_ENTRY(pt_connection) link;
    int socket;
    pt_connection_phase phase;
    double since;
    bool has_valid_certificate;
} pt_connection;

typedef struct {
    const pt_http_settings *settings;
    TAILQ_HEAD(, pt_connection) all; /* in the order of `since` */
    _Atomic size_t count;
    size_t limit;
} pt_connections;

/* Raises the process's limit of open files if need be. */
void pt_connections_init(pt_connections *connections, const pt_http_settings *settings);
/* For MHD_OPTION_NOTIFY_CONNECTION, with a pt_connections as its context. */
void pt_connections_notify(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_ConnectionNotificationCode event);
/* NULL if there was no memory for it. */
pt_connection *pt_connection_of(struct MHD_Connection *connection);
void pt_connections_enter(pt_connections *connections, struct MHD_Connection *connection,
                          pt_connection_phase phase);
bool pt_connections_are_full(const pt_connections *connections);
/* `closed_at` is when the server stopped listening, or INFINITY. */
void pt_connections_sweep(pt_connections *connections, double now, double closed_at);
