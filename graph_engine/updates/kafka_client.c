#include "graph_engine/updates/kafka_client.h"

#include <dlfcn.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/pool.h"
#include "common/base/stop.h"
#include "common/io/file.h"

#define LIBRARY "librdkafka.so.1"
#define SCHEME "kafka://"
#define TOPIC_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define MAX_CONFIG ((size_t)1 << 20)
#define PROBE_MILLIS 5

pt_kafka_calls pt_kafka;
static char load_failure[300];

static void load_library(void) {
    static const struct {
        const char *name;
        void *slot;
    } symbols[] = {
#define SYMBOL(name) {"rd_kafka_" #name, &pt_kafka.name},
        PT_KAFKA_CALLS(SYMBOL)};
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE), *found = library;
    for (size_t i = 0; found && i < PT_COUNT(symbols); i++) {
        found = dlsym(library, symbols[i].name);
        memcpy(symbols[i].slot, (const void *)&found, sizeof found);
    }
    if (!found) snprintf(load_failure, sizeof load_failure, "%s", dlerror());
}

#define ALL_ROLES 7U
#define FOR(role) (1U << PT_KAFKA_##role)

/* The user's file comes after the defaults, and before what our promises rest on. */
static const struct {
    const char *name, *value;
    unsigned roles;
    bool is_fixed;
} own_properties[] = {
    {"client.id", "pontis", ALL_ROLES, false},
    {"reconnect.backoff.ms", "50", ALL_ROLES, false},
    {"reconnect.backoff.max.ms", "300", ALL_ROLES, false},
    {"topic.metadata.refresh.fast.interval.ms", "100", ALL_ROLES, false},
    {"socket.keepalive.enable", "true", ALL_ROLES, false},
    {"socket.nagle.disable", "true", ALL_ROLES, false},
    {"socket.timeout.ms", "10000", FOR(ASKER), false},
    {"ssl.endpoint.identification.algorithm", "https", ALL_ROLES, false},
    {"fetch.error.backoff.ms", "100", FOR(CONSUMER), false},
    {"receive.message.max.bytes", "1100000000", FOR(CONSUMER), false},
    {"message.max.bytes", PT_KAFKA_MAX_RECORD, FOR(PRODUCER), false},
    {"compression.type", "lz4", FOR(PRODUCER), false},

    {"allow.auto.create.topics", "false", ALL_ROLES, true}, /* it would get the broker's retention */
    {"isolation.level", "read_committed", ALL_ROLES, true},
    {"log.queue", "false", ALL_ROLES, true},
    {"enable.sparse.connections", "false", FOR(ASKER), true}, /* so that it knows which brokers are up */
    {"enable.idempotence", "false", FOR(ASKER), true},
    {"auto.offset.reset", "error", FOR(CONSUMER), true},
    {"auto.commit.enable", "false", FOR(CONSUMER), true},
    {"enable.auto.commit", "false", FOR(CONSUMER), true},
    {"enable.partition.eof", "true", FOR(CONSUMER), true},
    {"check.crcs", "true", FOR(CONSUMER), true},
    {"fetch.min.bytes", "1", FOR(CONSUMER), true},
    {"enable.idempotence", "true", FOR(PRODUCER), true},
    {"acks", "all", FOR(PRODUCER), true},
    {"linger.ms", "0", FOR(PRODUCER), true},
    {"delivery.report.only.error", "false", FOR(PRODUCER), true},
};

static pontis_error *set_own(rd_kafka_conf_t *conf, const char *name, const char *value) {
    char reason[300];
    return pt_kafka.conf_set(conf, name, value, reason, sizeof reason) == RD_KAFKA_CONF_OK
               ? NULL
               : PT_ERROR(PT_EUNSUPPORTED, "librdkafka: %s", reason);
}

static pontis_error *set_all_own(rd_kafka_conf_t *conf, pt_kafka_role role, bool is_fixed) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < PT_COUNT(own_properties); i++)
        if (own_properties[i].is_fixed == is_fixed && own_properties[i].roles >> role & 1)
            err = set_own(conf, own_properties[i].name, own_properties[i].value);
    return err;
}

/* The library's own message would show the value, and a line that is no property may be part of a secret. */
static pontis_error *add_property(rd_kafka_conf_t *trial, char *line, pt_buffer *properties) {
    char *equals = strchr(line, '='), reason[300];
    if (!equals) return PT_ERROR(PT_EINVAL, "a line is NAME=VALUE");
    *equals = '\0';
    const char *name = pt_trim(line), *value = pt_trim(equals + 1);
    if (!strcmp(name, "transactional.id") || !strcmp(name, "group.id"))
        return PT_ERROR(PT_EINVAL, "%s cannot be set: Pontis has neither transactions nor consumer groups",
                        name);
    const rd_kafka_conf_res_t result = pt_kafka.conf_set(trial, name, value, reason, sizeof reason);
    if (result == RD_KAFKA_CONF_UNKNOWN) return PT_ERROR(PT_EINVAL, "librdkafka has no such property");
    if (result != RD_KAFKA_CONF_OK) return PT_ERROR(PT_EINVAL, "librdkafka does not take this %s", name);
    pontis_error *err = pt_buffer_append(properties, name, strlen(name) + 1);
    return err ? err : pt_buffer_append(properties, value, strlen(value) + 1);
}

static pontis_error *read_properties(const char *path, pt_buffer *properties) {
    pt_buffer file = {0};
    rd_kafka_conf_t *trial = pt_kafka.conf_new();
    pontis_error *err = pt_error_prefix(pt_file_read(path, MAX_CONFIG, &file), "kafka_config");
    char *rest = file.data;
    for (size_t number = 1; !err && rest; number++) {
        char *line = pt_trim(strsep(&rest, "\n"));
        if (*line && *line != '#')
            err = pt_error_prefix(add_property(trial, line, properties), "%s:%zu", path, number);
    }
    pt_kafka.conf_destroy(trial);
    pt_buffer_free(&file);
    return err;
}

pontis_error *pt_kafka_address_read(const char *url, const char *config_file, pt_kafka_address *out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *out = (pt_kafka_address){.url = url};
    if (strchr(url, '@'))
        return PT_ERROR(PT_EINVAL,
                        "a user and password belong in the file of kafka_config, not in update_log");
    const char *brokers = strncmp(url, SCHEME, strlen(SCHEME)) ? "" : url + strlen(SCHEME),
               *slash = strchr(brokers, '/');
    if (!slash || slash == brokers || !slash[1] || slash[1 + strspn(slash + 1, TOPIC_LETTERS)])
        return PT_ERROR(PT_EINVAL, "%s is not of the form " SCHEME "HOST:PORT[,HOST:PORT...]/TOPIC", url);
    out->topic = slash + 1;
    out->brokers = strndup(brokers, (size_t)(slash - brokers));
    if (!out->brokers) return pt_out_of_memory();
    pthread_once(&once, load_library);
    if (*load_failure)
        return PT_ERROR(PT_EUNSUPPORTED, "%s needs librdkafka, which is Debian's librdkafka1: %s", url,
                        load_failure);
    return config_file ? read_properties(config_file, &out->properties) : NULL;
}

void pt_kafka_address_free(pt_kafka_address *address) {
    free(address->brokers);
    pt_buffer_free(&address->properties);
}

/* A broker that dies during a handshake is reported under the same codes as a wrong password or certificate.
 */
static bool is_refusal(rd_kafka_resp_err_t code, const char *reason) {
    if (code == RD_KAFKA_RESP_ERR__SSL)
        return strstr(reason, "certificate") || strstr(reason, "alert") || strstr(reason, "wrong version");
    return code == RD_KAFKA_RESP_ERR__AUTHENTICATION && !strstr(reason, "Local: ") &&
           !strstr(reason, "Disconnected");
}

static void note_error(rd_kafka_t *handle, int code, const char *reason, void *context) {
    (void)handle;
    pt_kafka_client *client = context;
    pthread_mutex_lock(&client->lock);
    client->is_connected = false;
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        client->is_down = true;
    } else if (!client->is_refused) {
        client->is_refused = is_refusal(code, reason);
        snprintf(client->complaint, sizeof client->complaint, "%s", reason);
    }
    pthread_mutex_unlock(&client->lock);
}

static void note_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *context) {
    (void)handle;
    pt_kafka_client *client = context;
    client->is_reported = true;
    client->may_be_stored = pt_kafka.message_status(message) != RD_KAFKA_MSG_STATUS_NOT_PERSISTED;
    client->outcome = message->err;
    client->offset = message->offset;
}

static pontis_error *start(pt_kafka_client *client, pt_kafka_role role) {
    const pt_kafka_address *address = client->address;
    rd_kafka_conf_t *conf = pt_kafka.conf_new();
    pontis_error *err = set_all_own(conf, role, false);
    for (size_t at = 0; !err && at < address->properties.size;) {
        const char *name = (const char *)address->properties.data + at, *value = name + strlen(name) + 1;
        err = set_own(conf, name, value);
        at += strlen(name) + strlen(value) + 2;
    }
    if (!err) err = set_all_own(conf, role, true);
    if (!err) err = set_own(conf, "bootstrap.servers", address->brokers);
    pt_kafka.conf_set_opaque(conf, client);
    pt_kafka.conf_set_log_cb(conf, NULL);
    pt_kafka.conf_set_error_cb(conf, note_error);
    if (role == PT_KAFKA_PRODUCER) pt_kafka.conf_set_dr_msg_cb(conf, note_delivery);
    char reason[400] = "";
    const sigset_t mask = pt_block_signals();
    if (!err)
        client->handle = pt_kafka.new(role == PT_KAFKA_CONSUMER ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER, conf,
                                      reason, sizeof reason);
    pt_restore_signals(&mask);
    if (!client->handle) {
        pt_kafka.conf_destroy(conf);
        return err ? err : PT_ERROR(PT_EINVAL, "kafka_config: %s", reason);
    }
    client->topic = pt_kafka.topic_new(client->handle, address->topic, NULL);
    return client->topic
               ? NULL
               : PT_ERROR(PT_EINVAL, "%s: %s", address->url, pt_kafka.err2str(pt_kafka.last_error()));
}

pontis_error *pt_kafka_client_ensure(const pt_kafka_address *address, pt_kafka_role role,
                                     pt_kafka_client **client) {
    if (*client && (*client)->owner == getpid()) return NULL;
    pt_kafka_client_free(*client);
    *client = malloc(sizeof **client);
    if (!*client) return pt_out_of_memory();
    **client = (pt_kafka_client){.address = address, .owner = getpid(), .lock = PTHREAD_MUTEX_INITIALIZER};
    pontis_error *err = start(*client, role);
    if (!err) return NULL;
    pt_kafka_client_free(*client);
    *client = NULL;
    return err;
}

void pt_kafka_client_free(pt_kafka_client *client) {
    if (client && client->owner == getpid()) {
        if (client->topic) pt_kafka.topic_destroy(client->topic);
        if (client->handle) pt_kafka.destroy(client->handle);
    }
    free(client);
}

int pt_kafka_millis_until(double deadline) {
    const double millis = (deadline - pt_now()) * 1000;
    return (int)PT_MIN(PT_MAX(millis, 0), 1e9) + 1;
}

/* The library has no call that says whether a broker is up, but this one fails differently if none is. */
static bool probe(pt_kafka_client *client) {
    const struct rd_kafka_metadata *metadata = NULL;
    const rd_kafka_resp_err_t code =
        pt_kafka.metadata(client->handle, 0, client->topic, &metadata, PROBE_MILLIS);
    if (!code) pt_kafka.metadata_destroy(metadata);
    return code != RD_KAFKA_RESP_ERR__TRANSPORT;
}

pontis_error *pt_kafka_client_connect(pt_kafka_client *client, double deadline) {
    const char *url = client->address->url;
    pontis_error *err = NULL;
    for (bool is_connected = false; !err && !is_connected;) {
        pt_kafka.poll(client->handle, 0);
        pthread_mutex_lock(&client->lock);
        is_connected = client->is_connected;
        pthread_mutex_unlock(&client->lock);
        if (is_connected) break;
        is_connected = probe(client);
        if (!is_connected) pt_kafka.poll(client->handle, 0);
        pthread_mutex_lock(&client->lock);
        const char *cause = *client->complaint ? client->complaint : "it has not answered";
        client->is_connected = is_connected;
        if (is_connected)
            client->is_down = client->is_refused = false;
        else if (client->is_refused)
            err = PT_ERROR(PT_EIO, "%s: authentication failed, so check kafka_config: %s", url, cause);
        else if (client->is_down || pt_now() > deadline)
            err = PT_ERROR(PT_EUNAVAILABLE, "%s: no broker can be reached: %s", url, cause);
        else
            err = pt_check_stop();
        pthread_mutex_unlock(&client->lock);
    }
    return err;
}

pontis_error *pt_kafka_client_error(pt_kafka_client *client, rd_kafka_resp_err_t code, const char *action) {
    const char *url = client->address->url, *reason = pt_kafka.err2str(code);
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return PT_ERROR(PT_EIO, "the user of kafka_config may not %s %s: %s", action, url, reason);
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        return PT_ERROR(PT_EIO, "%s %s: %s", action, url, reason);
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
        return PT_ERROR(PT_ETIMEOUT, "%s %s: the broker has not answered in time", action, url);
    default:
        return PT_ERROR(PT_EUNAVAILABLE, "%s %s: %s", action, url, reason);
    }
}
