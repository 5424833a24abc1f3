/* The workload that asks a graph_predictor. It shares the CPUs with the server, so it is one thread on bare
 * sockets, and reads no more of a reply than its status and length. */
#include <netdb.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/net/address.h"
#include "sampler/random.h"
#include "tools/bench/bench.h"

#define REPLY_BYTES 16384
#define REPLY_TIMEOUT 60.0 /* seconds */
#define LENGTH_HEADER "\r\nContent-Length:"

typedef struct {
    int socket;
    double due; /* of its request; 0 if it has none */
    size_t size;
    char reply[REPLY_BYTES];
} connection;

typedef struct {
    const pt_request_settings *settings;
    int poller; /* poll() on all sockets would take a tenth of the machine */
    connection *connections;
    pt_random random;
    uint64_t sent, answered, failed;
    pt_buffer micros; /* a uint64_t for each reply */
} request_load;

static pontis_error *connect_all(request_load *load) {
    const char *text = load->settings->predictor;
    pt_address address;
    pontis_error *err = pt_address_parse("--predictor", text, strlen(text), &address);
    if (err) return err;
    struct addrinfo *found = NULL;
    const struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    const int status = getaddrinfo(address.host, strrchr(text, ':') + 1, &wanted, &found);
    if (status) return PT_ERROR(PT_EINVAL, "--predictor %s: %s", text, gai_strerror(status));
    for (size_t c = 0; !err && c < load->settings->connections; c++) {
        const int fd = load->connections[c].socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) ||
            epoll_ctl(load->poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = c}}))
            err = PT_OS_ERROR(errno, "connect to %s", text);
    }
    freeaddrinfo(found);
    return err;
}

static pontis_error *send_request(request_load *load, size_t c, double due) {
    char body[48], text[PT_ADDRESS_TEXT + 160];
    const int body_size = snprintf(body, sizeof body, "{\"ids\":[%" PRIu64 "]}",
                                   pt_random_below(&load->random, load->settings->nodes));
    const int size =
        snprintf(text, sizeof text, "POST /v1/predict HTTP/1.1\r\nHost: %s" LENGTH_HEADER " %d\r\n\r\n%s",
                 load->settings->predictor, body_size, body);
    load->connections[c].due = due;
    load->sent++;
    return send(load->connections[c].socket, text, (size_t)size, MSG_NOSIGNAL) == size
               ? NULL
               : PT_OS_ERROR(errno, "send a request");
}

static pontis_error *receive(request_load *load, size_t c) {
    connection *from = &load->connections[c];
    const size_t room = REPLY_BYTES - 1 - from->size;
    if (!room) return PT_ERROR(PT_ELIMIT, "a reply has more than %d bytes", REPLY_BYTES - 1);
    const ssize_t size = recv(from->socket, from->reply + from->size, room, 0);
    if (size < 0) return PT_OS_ERROR(errno, "read a reply");
    if (!size) return PT_ERROR(PT_EUNAVAILABLE, "the predictor closed a connection");
    from->size += (size_t)size;
    from->reply[from->size] = 0;
    const char *blank_line = strstr(from->reply, "\r\n\r\n"), *length = strstr(from->reply, LENGTH_HEADER);
    if (!blank_line) return NULL;
    if (!length) return PT_ERROR(PT_EDATA, "a reply has no Content-Length");
    if (strlen(blank_line + 4) < strtoull(length + strlen(LENGTH_HEADER), NULL, 10)) return NULL;
    const uint64_t micros = (uint64_t)((pt_now() - from->due) * 1e6);
    load->answered++;
    load->failed += strncmp(from->reply, "HTTP/1.1 200", strlen("HTTP/1.1 200")) != 0;
    from->due = 0;
    from->size = 0;
    return pt_buffer_append(&load->micros, &micros, sizeof micros);
}

/* Takes what arrives within `seconds`. */
static pontis_error *await_replies(request_load *load, double seconds) {
    const struct timespec wait = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    struct epoll_event events[64];
    int ready = ppoll(&(struct pollfd){.fd = load->poller, .events = POLLIN}, 1, &wait, NULL);
    if (ready > 0) ready = epoll_wait(load->poller, events, PT_COUNT(events), 0);
    if (ready < 0) return PT_OS_ERROR(errno, "wait for replies");
    if (!ready && seconds >= REPLY_TIMEOUT) return PT_ERROR(PT_ETIMEOUT, "the predictor does not answer");
    pontis_error *err = NULL;
    for (int e = 0; !err && e < ready; e++) err = receive(load, events[e].data.u64);
    return err;
}

/* With a rate, a request that finds no free connection waits for one, and still counts from when it was due.
 */
static pontis_error *run_load(request_load *load, double started) {
    const pt_request_settings *settings = load->settings;
    pontis_error *err = NULL;
    while (!err) {
        const double now = pt_now(),
                     due = settings->rate > 0 ? started + (double)load->sent / settings->rate : now;
        const bool is_over = load->sent && due >= started + settings->seconds;
        if (is_over && load->answered >= load->sent) break;
        size_t idle = 0;
        while (idle < settings->connections && load->connections[idle].due > 0) idle++;
        if (is_over || idle == settings->connections)
            err = await_replies(load, REPLY_TIMEOUT);
        else
            err = due <= now ? send_request(load, idle, due) : await_replies(load, due - now);
    }
    return err;
}

pontis_error *pt_bench_requests(pt_bench *bench) {
    const pt_request_settings *settings = &bench->requests;
    if (!settings->predictor || !settings->nodes)
        return PT_ERROR(PT_EINVAL, "the workload requests needs --predictor and --nodes");
    /* Each run asks for other nodes, so that no cache has them from the last one. */
    request_load load = {.settings = settings,
                         .poller = epoll_create1(EPOLL_CLOEXEC),
                         .connections = calloc(settings->connections, sizeof *load.connections),
                         .random = pt_random_stream((uint64_t)pt_wall_micros(), 0)};
    pontis_error *err = load.connections ? connect_all(&load) : pt_out_of_memory();
    prctl(PR_SET_TIMERSLACK, 1); /* or each request would start 50 us late */
    const double started = pt_now(), cpu_before = pt_seconds_on(CLOCK_THREAD_CPUTIME_ID);
    if (!err) err = run_load(&load, started);
    if (!err) {
        const double seconds = pt_now() - started, cpu = pt_seconds_on(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
        pt_json_rounded(&bench->json, "seconds", seconds, 6);
        pt_json_string(&bench->json, "items", "requests");
        pt_json_rounded(&bench->json, "items_per_second", (double)(load.sent - load.failed) / seconds, 3);
        pt_json_u64(&bench->json, "requests", load.sent);
        pt_json_u64(&bench->json, "failed", load.failed);
        pt_json_percentiles(&bench->json, "latency", load.micros.data, load.answered);
        pt_json_rounded(&bench->json, "own_cpu_us_per_request", cpu * 1e6 / (double)load.sent, 1);
    }
    for (size_t c = 0; load.connections && c < settings->connections; c++)
        if (load.connections[c].socket > 0) close(load.connections[c].socket);
    close(load.poller);
    free(load.connections);
    pt_buffer_free(&load.micros);
    return err;
}
