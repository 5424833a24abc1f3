#include "graph_engine/updates/kafka_topic.h"

#define MOST_REPLICAS 3

static pontis_error *count_partitions(pt_kafka_client *client, double deadline, int *partitions,
                                      int *brokers) {
    const struct rd_kafka_metadata *metadata = NULL;
    pontis_error *err = pt_kafka_client_connect(client, deadline);
    if (err) return err;
    rd_kafka_resp_err_t code =
        pt_kafka.metadata(client->handle, 0, client->topic, &metadata, pt_kafka_millis_until(deadline));
    if (!code) {
        code = metadata->topic_cnt ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
        *partitions = code ? 0 : metadata->topics[0].partition_cnt;
        *brokers = metadata->broker_cnt;
        pt_kafka.metadata_destroy(metadata);
    }
    return !code || code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
               ? NULL
               : pt_kafka_client_error(client, code, "read");
}

pontis_error *pt_kafka_topic_find_leader(pt_kafka_client *client, double deadline) {
    return count_partitions(client, deadline, &(int){0}, &(int){0});
}

typedef struct {
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *queue;
    rd_kafka_event_t *reply;
} admin_call;

static admin_call begin_call(pt_kafka_client *client, double deadline) {
    const admin_call call = {pt_kafka.AdminOptions_new(client->handle, RD_KAFKA_ADMIN_OP_ANY),
                             pt_kafka.queue_new(client->handle), NULL};
    char reason[100];
    const int millis = pt_kafka_millis_until(deadline);
    pt_kafka.AdminOptions_set_request_timeout(call.options, PT_MIN(millis, 60000), reason, sizeof reason);
    pt_kafka.AdminOptions_set_operation_timeout(call.options, PT_MIN(millis, 60000), reason, sizeof reason);
    return call;
}

/* The library replies by the request's timeout. */
static rd_kafka_resp_err_t await_reply(admin_call *call) {
    while (!call->reply) call->reply = pt_kafka.queue_poll(call->queue, 1000);
    return pt_kafka.event_error(call->reply);
}

static void end_call(admin_call *call) {
    pt_kafka.event_destroy(call->reply);
    pt_kafka.queue_destroy(call->queue);
    pt_kafka.AdminOptions_destroy(call->options);
}

/* The offsets that Kafka's compaction leaves empty look like those of transactions, so a reader cannot tell.
 */
static pontis_error *refuse_compacted(pt_kafka_client *client, double deadline) {
    rd_kafka_ConfigResource_t *asked =
        pt_kafka.ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, client->address->topic);
    admin_call call = begin_call(client, deadline);
    pt_kafka.DescribeConfigs(client->handle, &asked, 1, call.options, call.queue);
    size_t count = 0;
    rd_kafka_resp_err_t code = await_reply(&call);
    const rd_kafka_ConfigResource_t **told =
        code ? NULL : pt_kafka.DescribeConfigs_result_resources(call.reply, &count);
    if (!code) code = count ? pt_kafka.ConfigResource_error(told[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    const rd_kafka_ConfigEntry_t **entries = code ? NULL : pt_kafka.ConfigResource_configs(told[0], &count);
    pontis_error *err =
        code ? pt_kafka_client_error(client, code, "read the configuration (DescribeConfigs) of") : NULL;
    for (size_t i = 0; entries && !err && i < count; i++) {
        const char *value = pt_kafka.ConfigEntry_value(entries[i]);
        if (!strcmp(pt_kafka.ConfigEntry_name(entries[i]), "cleanup.policy") && value &&
            strstr(value, "compact"))
            err = PT_ERROR(PT_EINVAL,
                           "%s has cleanup.policy=%s, which drops records: an update log needs delete",
                           client->address->url, value);
    }
    end_call(&call);
    pt_kafka.ConfigResource_destroy(asked);
    return err;
}

pontis_error *pt_kafka_topic_check(pt_kafka_client *client, double deadline) {
    const char *url = client->address->url;
    int partitions = 0, brokers = 0;
    pontis_error *err = count_partitions(client, deadline, &partitions, &brokers);
    if (err) return err;
    if (!partitions) return PT_ERROR(PT_ENOTFOUND, "%s: there is no such topic", url);
    if (partitions > 1)
        return PT_ERROR(PT_EINVAL, "%s has %d partitions: an update log has one order, and so one partition",
                        url, partitions);
    return refuse_compacted(client, deadline);
}

pontis_error *pt_kafka_topic_create(pt_kafka_client *client, double deadline) {
    int partitions = 0, brokers = 0;
    pontis_error *err = count_partitions(client, deadline, &partitions, &brokers);
    if (err || partitions) return err;
    const int replicas = PT_MIN(PT_MAX(brokers, 1), MOST_REPLICAS);
    const bool is_replicated = replicas == MOST_REPLICAS;
    const char *const settings[][2] = {
        {"cleanup.policy", "delete"},
        {"retention.ms", "-1"},
        {"retention.bytes", "-1"},
        {"max.message.bytes", PT_KAFKA_MAX_RECORD},
        {"unclean.leader.election.enable", "false"},
        /* Kafka counts on replicas, and not on the disk, for what it has acknowledged. */
        {"min.insync.replicas", is_replicated ? "2" : "1"},
        {is_replicated ? NULL : "flush.messages", "1"},
    };
    char reason[200];
    rd_kafka_NewTopic_t *topic =
        pt_kafka.NewTopic_new(client->address->topic, 1, replicas, reason, sizeof reason);
    if (!topic) return PT_ERROR(PT_EINVAL, "%s: %s", client->address->url, reason);
    for (size_t i = 0; i < PT_COUNT(settings) && settings[i][0]; i++)
        pt_kafka.NewTopic_set_config(topic, settings[i][0], settings[i][1]);
    admin_call call = begin_call(client, deadline);
    pt_kafka.CreateTopics(client->handle, &topic, 1, call.options, call.queue);
    size_t count = 0;
    rd_kafka_resp_err_t code = await_reply(&call);
    const rd_kafka_topic_result_t **results =
        code ? NULL : pt_kafka.CreateTopics_result_topics(call.reply, &count);
    if (count) code = pt_kafka.topic_result_error(results[0]);
    if (code && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        err = pt_kafka_client_error(client, code, "create");
    const char *told = count ? pt_kafka.topic_result_error_string(results[0]) : NULL;
    if (err && told &&
        (code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION || code == RD_KAFKA_RESP_ERR_INVALID_CONFIG))
        err = pt_error_prefix(err, "create the topic yourself, since the broker says \"%s\"", told);
    end_call(&call);
    pt_kafka.NewTopic_destroy(topic);
    return err;
}

/* rd_kafka_query_watermark_offsets() would ask twice, and before version 2.3 it outstays its timeout. */
pontis_error *pt_kafka_topic_offset(pt_kafka_client *client, int64_t which, double deadline, uint64_t *out) {
    pontis_error *err = pt_kafka_client_connect(client, deadline);
    if (err) return err;
    rd_kafka_topic_partition_list_t *list = pt_kafka.topic_partition_list_new(1);
    pt_kafka.topic_partition_list_add(list, client->address->topic, 0)->offset = which;
    rd_kafka_resp_err_t code =
        pt_kafka.offsets_for_times(client->handle, list, pt_kafka_millis_until(deadline));
    if (!code) code = list->elems[0].err;
    if (!code && list->elems[0].offset < 0) code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    if (!code) *out = (uint64_t)list->elems[0].offset;
    pt_kafka.topic_partition_list_destroy(list);
    return code ? pt_kafka_client_error(client, code, "read") : NULL;
}
