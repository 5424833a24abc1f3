/* One handle of librdkafka, and what is known about its connections. The library is loaded when the first is
 * made, so a program that uses no Kafka neither needs it nor pays for it. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <pthread.h>

#include "common/base/buffer.h"

/* clang-format off */
#define PT_KAFKA_CALLS(X) \
    X(AdminOptions_destroy) X(AdminOptions_new) X(AdminOptions_set_operation_timeout) \
    X(AdminOptions_set_request_timeout) X(ConfigEntry_name) X(ConfigEntry_value) X(ConfigResource_configs) \
    X(ConfigResource_destroy) X(ConfigResource_error) X(ConfigResource_new) X(CreateTopics) \
    X(CreateTopics_result_topics) X(DescribeConfigs) X(DescribeConfigs_result_resources) X(NewTopic_destroy) \
    X(NewTopic_new) X(NewTopic_set_config) X(conf_destroy) X(conf_new) X(conf_set) X(conf_set_dr_msg_cb) \
    X(conf_set_error_cb) X(conf_set_log_cb) X(conf_set_opaque) X(consume) X(consume_start) X(consume_stop) \
    X(destroy) X(err2str) X(event_destroy) X(event_error) X(fatal_error) X(last_error) X(message_destroy) \
    X(message_status) X(metadata) X(metadata_destroy) X(new) X(offsets_for_times) X(poll) X(produce) \
    X(queue_destroy) X(queue_new) X(queue_poll) X(topic_destroy) X(topic_new) X(topic_partition_list_add) \
    X(topic_partition_list_destroy) X(topic_partition_list_new) X(topic_result_error) \
    X(topic_result_error_string)
/* clang-format on */

/* pt_kafka.poll is rd_kafka_poll, once pt_kafka_address_read() has succeeded. */
typedef struct {
#define PT_KAFKA_MEMBER(name) __typeof__(rd_kafka_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    PT_KAFKA_CALLS(PT_KAFKA_MEMBER)
} pt_kafka_calls;

extern pt_kafka_calls pt_kafka;

#define PT_KAFKA_MAX_RECORD "100000000" /* a broker hangs up on a request of over 100 MiB */

typedef struct {
    const char *url;
    char *brokers;
    const char *topic;
    pt_buffer properties; /* the user's, as a name and a value in turn, each ending in NUL */
} pt_kafka_address;

/* Loads the library, and checks the URL and the file, which may be NULL. Free it even after a failure. */
pontis_error *pt_kafka_address_read(const char *url, const char *config_file, pt_kafka_address *out);
void pt_kafka_address_free(pt_kafka_address *address);

/* A broker answers a connection's requests in turn, so a fetch that waits would hold up a question. And an
 * idempotent producer needs rights that a reader lacks. Hence three kinds. */
typedef enum { PT_KAFKA_ASKER, PT_KAFKA_CONSUMER, PT_KAFKA_PRODUCER } pt_kafka_role;

typedef struct {
    const pt_kafka_address *address;
    rd_kafka_t *handle;
    rd_kafka_topic_t *topic;
    pid_t owner; /* a forked child has none of its threads */

    pthread_mutex_t lock;
    bool is_connected, is_down, is_refused;
    char complaint[400]; /* the library's last */

    /* A producer's report on its one message, set while it is polled. */
    bool is_reported, may_be_stored;
    rd_kafka_resp_err_t outcome;
    int64_t offset;
} pt_kafka_client;

/* Keeps *client if this process made it, and else makes one. That waits for nothing. */
pontis_error *pt_kafka_client_ensure(const pt_kafka_address *address, pt_kafka_role role,
                                     pt_kafka_client **client);
void pt_kafka_client_free(pt_kafka_client *client);

/* Waits for a connection, but fails at once if every broker is down or one refuses us. Threads: any. */
pontis_error *pt_kafka_client_connect(pt_kafka_client *client, double deadline);
/* The error for a failed request; `action` reads like "read". Threads: any. */
pontis_error *pt_kafka_client_error(pt_kafka_client *client, rd_kafka_resp_err_t code, const char *action);
/* The time left, as the library takes it. */
int pt_kafka_millis_until(double deadline);
