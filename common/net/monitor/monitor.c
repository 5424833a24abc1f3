#include "common/net/monitor/monitor.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/signal_mask.h"
#include "common/net/address.h"

#define MAX_CONNECTIONS 256
#define IDLE_SECONDS 10

struct pt_monitor {
    struct MHD_Daemon *daemon;
    pt_rpc_server *server;
    pt_own_metrics *own;
    void *context;
};

static unsigned write_page(const pt_monitor *monitor, const char *method, const char *path,
                           pt_exposition *page) {
    pt_traffic traffic;
    pt_rpc_server_traffic(monitor->server, &traffic);
    const char *line = "there are /metrics, /healthz and /readyz, to GET";
    unsigned status = MHD_HTTP_OK;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
    } else if (!strcmp(path, "/metrics")) {
        pt_exposition_of_server(page, &traffic);
        monitor->own(monitor->context, page);
        return status;
    } else if (!strcmp(path, "/healthz")) {
        line = "ok";
    } else if (!strcmp(path, "/readyz")) {
        line = pt_server_state_names[traffic.state];
        if (traffic.state != PT_SERVER_SERVING) status = MHD_HTTP_SERVICE_UNAVAILABLE;
    } else {
        status = MHD_HTTP_NOT_FOUND;
    }
    page->err = pt_buffer_printf(&page->text, "%s\n", line);
    return status;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state) {
    (void)version, (void)upload, (void)upload_bytes, (void)state;
    pt_exposition page = {0};
    const unsigned status = write_page(context, method, path, &page);
    struct MHD_Response *response =
        page.err ? NULL
                 : MHD_create_response_from_buffer(page.text.size, page.text.data, MHD_RESPMEM_MUST_COPY);
    pt_error_free(page.err);
    pt_buffer_free(&page.text);
    if (!response) return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Daemon *start_daemon(pt_monitor *monitor, int listener) {
    const sigset_t mask = pt_block_signals();
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, monitor,
                         MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    pt_restore_signals(&mask);
    return daemon;
}

pontis_error *pt_monitor_start(const char *listen, pt_rpc_server *server, pt_own_metrics *own, void *context,
                               pt_monitor **out) {
    *out = NULL;
    if (!listen) return NULL;
    pt_address address;
    int listener = -1;
    pontis_error *err = pt_address_parse("http_listen", listen, strlen(listen), &address);
    if (!err) err = pt_error_prefix(pt_address_listen(&address, &listener), "http_listen");
    if (err) return err;
    pt_monitor *monitor = malloc(sizeof *monitor);
    if (monitor) {
        *monitor = (pt_monitor){NULL, server, own, context};
        monitor->daemon = start_daemon(monitor, listener);
    }
    if (!monitor || !monitor->daemon) {
        close(listener);
        free(monitor);
        return PT_ERROR(PT_EIO, "cannot start the HTTP server on %s", listen);
    }
    pt_log(PT_LOG_INFO, "monitoring at http://%s:%u", address.host, address.port);
    *out = monitor;
    return NULL;
}

void pt_monitor_stop(pt_monitor *monitor) {
    if (monitor) MHD_stop_daemon(monitor->daemon);
    free(monitor);
}
