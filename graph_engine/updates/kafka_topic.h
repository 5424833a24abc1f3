/* Questions to the brokers about a log's topic, and its creation. Each call waits no longer than its
 * deadline. Threads: any. */
#pragma once

#include "graph_engine/updates/kafka_client.h"

/* Refuses a topic that cannot keep every record in one order. PT_ENOTFOUND if there is none. */
pontis_error *pt_kafka_topic_check(pt_kafka_client *client, double deadline);
/* Has a new client learn the partition's leader now, and not at its next round a second later. */
pontis_error *pt_kafka_topic_find_leader(pt_kafka_client *client, double deadline);
/* It is no error if somebody else has just done so. */
pontis_error *pt_kafka_topic_create(pt_kafka_client *client, double deadline);
/* `which` is RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. The end is before any open transaction. */
pontis_error *pt_kafka_topic_offset(pt_kafka_client *client, int64_t which, double deadline, uint64_t *out);
