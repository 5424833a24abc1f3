#include "tools/cluster/zookeeper.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "common/io/file.h"

#define SERVER_JAR "/usr/share/java/zookeeper.jar"
#define LOGGING_JAR "/usr/share/java/slf4j-simple.jar"

/* Paths are relative, since this file's syntax would read meaning into some folder names. */
#define SETTINGS                                                                                             \
    "tickTime=500\ndataDir=./zookeeper\nclientPort=%u\nclientPortAddress=127.0.0.1\nmaxClientCnxns=0\n"      \
    "admin.enableServer=false\nforceSync=no\n4lw.commands.whitelist=srvr\n"

static const char *const command[] = {
    "java",
    "-Xmx256m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData", /* or it leaves a file in /tmp */
    "-Djava.net.preferIPv4Stack=true",
    "-cp",
    (SERVER_JAR ":" LOGGING_JAR),
    "org.apache.zookeeper.server.ZooKeeperServerMain",
    "./zoo.cfg",
};

static struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* ZooKeeper cannot choose a port. While `holder` is bound the kernel gives its port to nobody else, yet
 * ZooKeeper can listen there, since both allow reuse. */
static pontis_error *reserve_port(int holder, uint16_t *port) {
    const int yes = 1;
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) ||
        bind(holder, (struct sockaddr *)&address, size) ||
        getsockname(holder, (struct sockaddr *)&address, &size))
        return PT_OS_ERROR(errno, "find a free port");
    *port = ntohs(address.sin_port);
    return NULL;
}

/* The port opens some time before ZooKeeper serves, and only then does "srvr" give a version. */
static pontis_error *probe(pt_child *child) {
    static const char serving[] = "Zookeeper version";
    const struct timeval patience = {.tv_usec = 300000};
    const struct sockaddr_in address = loopback((uint16_t)strtoul(strchr(child->address, ':') + 1, NULL, 10));
    const int peer = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (peer < 0) return PT_OS_ERROR(errno, "make a socket");
    char reply[sizeof serving] = "";
    child->ready = !setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) &&
                   !setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) &&
                   !connect(peer, (const struct sockaddr *)&address, sizeof address) &&
                   send(peer, "srvr", 4, MSG_NOSIGNAL) == 4 &&
                   recv(peer, reply, sizeof reply - 1, MSG_WAITALL) > 0 && !strcmp(reply, serving);
    close(peer);
    return NULL;
}

static pontis_error *write_settings(const char *folder, uint16_t port, pt_arena *memory) {
    const char *path = pt_arena_printf(memory, "%s/zoo.cfg", folder);
    const char *text = pt_arena_printf(memory, SETTINGS, port);
    return path && text ? pt_file_write(path, text, strlen(text)) : pt_out_of_memory();
}

static pontis_error *launch(pt_child *child, const char *folder, uint16_t port) {
    child->probe = probe;
    child->process.folder = folder;
    snprintf(child->address, sizeof child->address, "127.0.0.1:%u", port);
    for (size_t i = 0; i < PT_COUNT(command); i++)
        pt_arguments_add(&child->process.command, "%s", command[i]);
    pontis_error *err = access(SERVER_JAR, R_OK) ? PT_OS_ERROR(errno, "read " SERVER_JAR) : NULL;
    if (!err) err = pt_process_start(&child->process);
    if (!err || err->code != PT_ENOTFOUND) return err;
    return pt_error_prefix(err, "ZooKeeper needs the package \"zookeeper\", which tools/setup.sh installs");
}

pontis_error *pt_zookeeper_start(pt_supervisor *supervisor, const char *folder, double seconds,
                                 const char **address) {
    uint16_t port = 0;
    pt_child *child = NULL;
    const int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    pontis_error *err = reserve_port(holder, &port);
    if (!err) err = write_settings(folder, port, &supervisor->memory);
    if (!err) err = pt_supervisor_add(supervisor, PT_STAGE_REGISTRY, "zookeeper", &child);
    if (!err) err = launch(child, folder, port);
    if (!err) err = pt_supervisor_await_ready(supervisor, seconds);
    if (holder >= 0) close(holder);
    *address = err ? NULL : child->address;
    return err;
}
