#include "common/io/object_store/data_nodes.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"

#define MAX_EXCLUDED 8
#define SECONDS_EXCLUDED 600.0 /* about as long as a name node takes to give one up */
#define USUAL_TRANSFER_PORT 9866

static struct {
    pthread_mutex_t lock;
    size_t count;
    struct {
        char names[512];
        double until;
    } nodes[MAX_EXCLUDED];
} excluded = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Hadoop's client sends the URL's host and port. But a name node knows a data node by its IPv4 address, and a
 * router by that and its transfer port, so all three are given. */
void pt_data_node_exclude(const char *url) {
    char host[256], port[6];
    /* Not an IPv6 address: a name node splits at the first colon. */
    if (sscanf(url, "%*[a-z]://%255[A-Za-z0-9._-]:%5[0-9]", host, port) != 2) return;
    char number[INET_ADDRSTRLEN] = "";
    struct addrinfo *found = NULL;
    if (!getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found)) {
        getnameinfo(found->ai_addr, found->ai_addrlen, number, sizeof number, NULL, 0, NI_NUMERICHOST);
        freeaddrinfo(found);
    }
    pthread_mutex_lock(&excluded.lock);
    const size_t at = excluded.count++ % MAX_EXCLUDED, room = sizeof excluded.nodes[at].names;
    if (*number)
        snprintf(excluded.nodes[at].names, room, "%s:%s,%s,%s:%d", host, port, number, number,
                 USUAL_TRANSFER_PORT);
    else
        snprintf(excluded.nodes[at].names, room, "%s:%s", host, port);
    excluded.nodes[at].until = pt_now() + SECONDS_EXCLUDED;
    pthread_mutex_unlock(&excluded.lock);
}

const char *pt_data_nodes_excluded(pt_arena *memory) {
    const char *list = "";
    pthread_mutex_lock(&excluded.lock);
    for (size_t i = 0; list && i < PT_MIN(excluded.count, MAX_EXCLUDED); i++)
        if (pt_now() < excluded.nodes[i].until)
            list = pt_arena_printf(memory, "%s%s%s", list,
                                   *list ? "," : "&excludedatanodes=", excluded.nodes[i].names);
    pthread_mutex_unlock(&excluded.lock);
    return list;
}

void pt_data_nodes_readmit(void) {
    pthread_mutex_lock(&excluded.lock);
    excluded.count = 0;
    pthread_mutex_unlock(&excluded.lock);
}
