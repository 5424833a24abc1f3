#include "common/net/http/connections.h"

#include <sys/resource.h>

#include "common/base/clock.h"
#include "common/base/log.h"

#define OTHER_FILES 512        /* for the graph, the model and gRPC */
#define SECONDS_WHEN_FULL 1.0  /* a client that has kept us this long makes room for a new one */
#define SECONDS_TO_HANG_UP 0.5 /* when draining, since a request may be on its way */

void pt_connections_init(pt_connections *connections, const pt_http_settings *settings) {
    *connections = (pt_connections){.settings = settings, .limit = settings->max_connections};
    TAILQ_INIT(&connections->all);
    const rlim_t wanted = settings->max_connections + OTHER_FILES;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) || files.rlim_cur >= wanted) return;
    const struct rlimit raised = {PT_MIN(wanted, files.rlim_max), files.rlim_max};
    if (!setrlimit(RLIMIT_NOFILE, &raised)) files = raised;
    connections->limit = PT_MIN(connections->limit, files.rlim_cur - PT_MIN(OTHER_FILES, files.rlim_cur / 2));
    if (connections->limit < settings->max_connections)
        pt_log(PT_LOG_WARNING,
               "ulimit -n leaves room for %zu connections, which is less than --max_connections",
               connections->limit);
}

void pt_connections_notify(void *context, struct MHD_Connection *connection, void **own,
                           enum MHD_ConnectionNotificationCode event) {
    pt_connections *connections = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        const int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        pt_connection *one = *own = malloc(sizeof *one);
        if (!one) {
            shutdown(socket, SHUT_RDWR);
            return;
        }
        *one = (pt_connection){.socket = socket, .since = pt_now()};
        TAILQ_INSERT_TAIL(&connections->all, one, link);
        connections->count++;
    } else if (*own) {
        pt_connection *one = *own;
        TAILQ_REMOVE(&connections->all, one, link);
        connections->count--;
        free(one);
        *own = NULL;
    }
}

pt_connection *pt_connection_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void pt_connections_enter(pt_connections *connections, struct MHD_Connection *connection,
                          pt_connection_phase phase) {
    pt_connection *one = pt_connection_of(connection);
    one->phase = phase;
    one->since = pt_now();
    TAILQ_REMOVE(&connections->all, one, link);
    TAILQ_INSERT_TAIL(&connections->all, one, link);
}

bool pt_connections_are_full(const pt_connections *connections) {
    return connections->count >= connections->limit;
}

static bool is_overdue(const pt_http_settings *settings, const pt_connection *one, double now,
                       double closed_at) {
    if (one->phase == PT_CONNECTION_TRANSFERRING) return now > one->since + settings->request_timeout;
    return now > one->since + settings->idle_timeout ||
           now > PT_MAX(one->since, closed_at) + SECONDS_TO_HANG_UP;
}

void pt_connections_sweep(pt_connections *connections, double now, double closed_at) {
    size_t surplus = pt_connections_are_full(connections) ? pt_ceil_div(connections->limit, 8) : 0;
    for (pt_connection *one = TAILQ_FIRST(&connections->all); one; one = TAILQ_NEXT(one, link)) {
        const bool is_in_the_way = surplus && now > one->since + SECONDS_WHEN_FULL;
        if (one->phase == PT_CONNECTION_WAITING ||
            !(is_in_the_way || is_overdue(connections->settings, one, now, closed_at)))
            continue;
        shutdown(one->socket, SHUT_RDWR); /* libmicrohttpd then closes it */
        surplus -= surplus > 0;
    }
}
