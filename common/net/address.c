#include "common/net/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static bool is_host(const char *host) {
    if (host[0] == '[') return !strcmp(host + 1 + strspn(host + 1, NAME_CHARACTERS ":%"), "]");
    return host[0] && !host[strspn(host, NAME_CHARACTERS)];
}

pontis_error *pt_address_parse(const char *what, const char *text, size_t length, pt_address *out) {
    const char *colon = memrchr(text, ':', length);
    const size_t host_length = colon ? (size_t)(colon - text) : 0;
    uint64_t port = 0;
    *out = (pt_address){{0}, 0};
    if (memchr(text, '@', length))
        return PT_ERROR(PT_EINVAL, "%s takes HOST:PORT, without a user or password", what);
    if (host_length < sizeof out->host) memcpy(out->host, text, host_length);
    if (!colon || !is_host(out->host) || !pt_parse_u64(colon + 1, length - host_length - 1, &port) ||
        port > UINT16_MAX)
        return PT_ERROR(PT_EINVAL, "%s takes HOST:PORT%s, not \"%.*s\"", what,
                        strchr(out->host, ':') ? ", with an IPv6 address in brackets" : "",
                        (int)PT_MIN(length, 300), text);
    out->port = (unsigned)port;
    return NULL;
}

pontis_error *pt_address_list_visit(const char *what, const char *list, pt_text_visitor *visit,
                                    void *context) {
    pontis_error *err = NULL;
    for (bool more = true; !err && more;) {
        list += strspn(list, " ");
        const size_t length = strcspn(list, ",");
        pt_address address;
        char text[sizeof address.host + 16];
        err = pt_address_parse(what, list, length, &address);
        snprintf(text, sizeof text, "%s:%u", address.host, address.port);
        if (!err && visit) err = visit(context, text);
        more = list[length] == ',';
        list += length + more;
    }
    return err;
}

static pontis_error *resolve(const pt_address *address, struct addrinfo **out) {
    char host[sizeof address->host], port[8];
    const bool bracketed = address->host[0] == '[';
    snprintf(host, sizeof host, "%.*s", (int)strlen(address->host) - 2 * bracketed,
             address->host + bracketed);
    snprintf(port, sizeof port, "%u", address->port);
    const int failure = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, out);
    return failure
               ? PT_ERROR(PT_EIO, "cannot listen on %s:%s: %s", address->host, port, gai_strerror(failure))
               : NULL;
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
           IN_LOOPBACKNET;
}

bool pt_address_is_loopback(const pt_address *address) {
    struct addrinfo *found = NULL;
    pontis_error *err = resolve(address, &found);
    bool all = !err;
    for (const struct addrinfo *one = found; all && one; one = one->ai_next) all = is_loopback(one->ai_addr);
    if (!err) freeaddrinfo(found);
    pt_error_free(err);
    return all;
}

pontis_error *pt_address_listen(pt_address *address, int *out) {
    struct addrinfo *found = NULL;
    pontis_error *err = resolve(address, &found);
    if (err) return err;
    const int listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), yes = 1;
    struct sockaddr_in6 bound = {0}; /* IPv4 has its port in the same place */
    socklen_t size = sizeof bound;
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) ||
        bind(listener, found->ai_addr, found->ai_addrlen) || listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&bound, &size))
        err = PT_OS_ERROR(errno, "cannot listen on %s:%u", address->host, address->port);
    freeaddrinfo(found);
    if (err && listener >= 0) close(listener);
    if (!err) address->port = ntohs(bound.sin6_port);
    *out = err ? -1 : listener;
    return err;
}
