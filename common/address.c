#include "common/address.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/text.h"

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
    if (host_length < sizeof out->host) memcpy(out->host, text, host_length);
    if (!colon || !is_host(out->host) || !pt_parse_u64(colon + 1, length - host_length - 1, &port) ||
        port > UINT16_MAX)
        return PT_ERROR(PT_EINVAL, "%s takes HOST:PORT, not \"%.*s\"", what, (int)PT_MIN(length, 300), text);
    out->port = (unsigned)port;
    return NULL;
}

pontis_error *pt_address_list_visit(const char *what, const char *list,
                                    pontis_error *(*visit)(void *context, const char *address),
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

pontis_error *pt_address_why_not_listen(const pt_address *address) {
    char host[sizeof address->host], port[8];
    const bool bracketed = address->host[0] == '[';
    snprintf(host, sizeof host, "%.*s", (int)strlen(address->host) - 2 * bracketed,
             address->host + bracketed);
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo *found = NULL;
    const int failure = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return PT_ERROR(PT_EIO, "cannot listen on %s:%s: %s", address->host, port, gai_strerror(failure));
    const int probe = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const int cause = probe < 0 || bind(probe, found->ai_addr, found->ai_addrlen) ? errno : 0;
    if (probe >= 0) close(probe);
    freeaddrinfo(found);
    return PT_OS_ERROR(cause, "cannot listen on %s:%s", address->host, port);
}
