/* An update log in a Kafka topic of one partition. A record's version is its offset plus 1, so the offset at
 * which the topic ends is its newest version. */
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/stop.h"
#include "graph_engine/updates/kafka_topic.h"
#include "graph_engine/updates/log_backend.h"

#define QUESTION_SECONDS 3.0 /* a broker that is silent for longer counts as away */
#define CHECK_SECONDS 5.0    /* between checks of the topic, which somebody may alter or delete */
#define SPREAD_SECONDS 3.0   /* by then every broker knows of a new topic */
#define RETRY_SECONDS 0.02

typedef struct {
    pt_kafka_address address;

    pthread_mutex_t lock;
    pt_kafka_client *asker;
    double checked_at, missed_at; /* when the topic was last found fit, and first missed since; or 0 */
    uint64_t known_end;

    /* The reader's own. */
    pt_kafka_client *consumer;
    rd_kafka_message_t *message;
    uint64_t version;

    pthread_mutex_t producing; /* one record is under way at a time, so a failure is that record's alone */
    pt_kafka_client *producer;
} kafka_log;

static pontis_error *open_log(const pt_update_log_settings *settings, void **out) {
    kafka_log *log = *out = malloc(sizeof *log);
    if (!log) return pt_out_of_memory();
    *log = (kafka_log){.known_end = settings->build_version,
                       .version = settings->build_version,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .producing = PTHREAD_MUTEX_INITIALIZER};
    pontis_error *err = pt_kafka_address_read(settings->location, settings->kafka_config, &log->address);
    return err ? err : pt_kafka_client_ensure(&log->address, PT_KAFKA_ASKER, &log->asker);
}

static void release_message(kafka_log *log) {
    if (log->message && log->consumer->owner == getpid()) pt_kafka.message_destroy(log->message);
    log->message = NULL;
}

static void stop_consuming(kafka_log *log) {
    release_message(log);
    if (log->consumer && log->consumer->owner == getpid()) pt_kafka.consume_stop(log->consumer->topic, 0);
    pt_kafka_client_free(log->consumer);
    log->consumer = NULL;
}

static void close_log(void *state) {
    kafka_log *log = state;
    stop_consuming(log);
    pt_kafka_client_free(log->producer);
    pt_kafka_client_free(log->asker);
    pt_kafka_address_free(&log->address);
    free(log);
}

static void note_version(kafka_log *log, uint64_t version) {
    pthread_mutex_lock(&log->lock);
    log->known_end = PT_MAX(log->known_end, version);
    pthread_mutex_unlock(&log->lock);
}

/* Connects, and checks the topic if that is due. PT_ENOTFOUND is a log that nobody has written to. */
static pontis_error *find_topic(kafka_log *log, double deadline) {
    const double now = pt_now();
    pthread_mutex_lock(&log->lock);
    pontis_error *err = pt_kafka_client_ensure(&log->address, PT_KAFKA_ASKER, &log->asker);
    const bool is_due = !log->checked_at || log->missed_at || now - log->checked_at > CHECK_SECONDS;
    const uint64_t known = log->known_end;
    pthread_mutex_unlock(&log->lock);
    if (err || !is_due) return err ? err : pt_kafka_client_connect(log->asker, deadline);
    err = pt_kafka_topic_check(log->asker, deadline);
    const bool is_missing = err && err->code == PT_ENOTFOUND;
    pthread_mutex_lock(&log->lock);
    if (!err) log->checked_at = now;
    log->missed_at = !is_missing ? 0 : log->missed_at ? log->missed_at : now;
    const bool may_be_new = log->checked_at && now - log->missed_at < SPREAD_SECONDS;
    pthread_mutex_unlock(&log->lock);
    if (!is_missing || !known) return err;
    pt_error_free(err);
    return PT_ERROR(may_be_new ? PT_EUNAVAILABLE : PT_EDATA,
                    "the update log has a gap: there is no topic %s, which had the versions up to %" PRIu64,
                    log->address.url, known);
}

static pontis_error *ask_end(kafka_log *log, double deadline, uint64_t *version) {
    pthread_mutex_lock(&log->lock);
    const uint64_t known = log->known_end;
    pthread_mutex_unlock(&log->lock);
    pontis_error *err = find_topic(log, deadline);
    if (!err) err = pt_kafka_topic_offset(log->asker, RD_KAFKA_OFFSET_END, deadline, version);
    if (err) return err;
    note_version(log, *version);
    if (*version >= known) return NULL;
    return PT_ERROR(PT_EDATA,
                    "the update log has gone backwards: %s ends at version %" PRIu64
                    ", and had version %" PRIu64,
                    log->address.url, *version, known);
}

static pontis_error *find_end(void *state, double timeout, uint64_t *version) {
    return pt_error_ignore(ask_end(state, pt_now() + PT_MIN(timeout, QUESTION_SECONDS), version),
                           PT_ENOTFOUND);
}

/* Why the broker does not have the next offset. NULL if it has it after all. */
static pontis_error *explain_gap(kafka_log *log) {
    const double deadline = pt_now() + QUESTION_SECONDS;
    uint64_t first = 0, end = 0;
    pontis_error *err = ask_end(log, deadline, &end);
    if (!err) err = pt_kafka_topic_offset(log->asker, RD_KAFKA_OFFSET_BEGINNING, deadline, &first);
    if (err || first <= log->version) return pt_error_ignore(err, PT_ENOTFOUND);
    return PT_ERROR(PT_EDATA,
                    "the update log has a gap: %s has deleted the versions from %" PRIu64 " to %" PRIu64
                    ", as its retention may; use a build that includes them",
                    log->address.url, log->version + 1, first);
}

static pontis_error *start_consuming(kafka_log *log) {
    stop_consuming(log);
    pontis_error *err = find_topic(log, pt_now() + QUESTION_SECONDS);
    if (!err) err = pt_kafka_client_ensure(&log->address, PT_KAFKA_CONSUMER, &log->consumer);
    if (!err) err = pt_kafka_topic_find_leader(log->consumer, pt_now() + QUESTION_SECONDS);
    if (!err && pt_kafka.consume_start(log->consumer->topic, 0, (int64_t)log->version))
        err = pt_kafka_client_error(log->consumer, pt_kafka.last_error(), "read");
    if (!err) return NULL;
    pt_kafka_client_free(log->consumer);
    log->consumer = NULL;
    return err;
}

static pontis_error *handle_failure(kafka_log *log, rd_kafka_resp_err_t code) {
    pontis_error *err = pt_kafka_client_error(log->consumer, code, "read");
    stop_consuming(log); /* it may have skipped what it could not read */
    if (code == RD_KAFKA_RESP_ERR__BAD_MSG || code == RD_KAFKA_RESP_ERR__BAD_COMPRESSION) {
        pt_error_free(err);
        return PT_ERROR(PT_EDATA, "%s is damaged after version %" PRIu64 ": %s", log->address.url,
                        log->version, pt_kafka.err2str(code));
    }
    return err->code == PT_EIO ? err : pt_error_first(explain_gap(log), err);
}

static pontis_error *read_record(void *state, double seconds, pt_update_record *out) {
    kafka_log *log = state;
    const double deadline = pt_now() + seconds;
    pontis_error *err = log->consumer && log->consumer->owner == getpid() ? NULL : start_consuming(log);
    if (err && err->code == PT_ENOTFOUND) pt_sleep(deadline - pt_now());
    while (!err && !out->version) {
        release_message(log);
        const rd_kafka_message_t *message = log->message =
            pt_kafka.consume(log->consumer->topic, 0, pt_kafka_millis_until(deadline));
        if (!message) {
            pt_kafka.poll(log->consumer->handle, 0);
            err = find_topic(log, pt_now() + QUESTION_SECONDS);
            break;
        }
        const uint64_t offset = (uint64_t)message->offset;
        if (!message->err && offset >= log->version)
            *out = (pt_update_record){offset + 1, {message->payload ? message->payload : "", message->len}};
        else if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
            out->version = offset > log->version ? offset : 0; /* it ends in the marker of a transaction */
        else if (message->err)
            err = handle_failure(log, message->err);
    }
    if (out->version) note_version(log, log->version = out->version);
    return pt_error_ignore(err, PT_ENOTFOUND);
}

static bool is_worth_another_try(const pontis_error *err, double deadline) {
    return err && (err->code == PT_EUNAVAILABLE || err->code == PT_ETIMEOUT || err->code == PT_ENOTFOUND) &&
           pt_now() + RETRY_SECONDS < deadline && !pt_stop_signal();
}

static pontis_error *prepare(kafka_log *log, double deadline) {
    for (;; pt_sleep(RETRY_SECONDS)) {
        const double soon = PT_MIN(deadline, pt_now() + QUESTION_SECONDS);
        uint64_t end = 0;
        pontis_error *err = ask_end(log, soon, &end);
        if (err && err->code == PT_ENOTFOUND)
            err = pt_error_first(pt_kafka_topic_create(log->asker, deadline), err);
        if (!err && !(log->producer && log->producer->owner == getpid())) {
            err = pt_kafka_client_ensure(&log->address, PT_KAFKA_PRODUCER, &log->producer);
            if (!err) err = pt_kafka_topic_find_leader(log->producer, soon);
        }
        if (!is_worth_another_try(err, deadline)) return err;
        pt_error_free(err);
    }
}

static pontis_error *produce(pt_kafka_client *producer, pt_string_view record, double deadline) {
    const char *url = producer->address->url;
    producer->is_reported = producer->may_be_stored = false;
    if (pt_kafka.produce(producer->topic, 0, RD_KAFKA_MSG_F_COPY, (void *)record.text, record.length, NULL, 0,
                         NULL)) {
        producer->is_reported = true;
        producer->outcome = pt_kafka.last_error();
    }
    char reason[400];
    rd_kafka_resp_err_t fatal = 0;
    while (!producer->is_reported && !fatal && pt_now() < deadline && !pt_stop_signal()) {
        pt_kafka.poll(producer->handle, PT_MIN(pt_kafka_millis_until(deadline), 50));
        fatal = pt_kafka.fatal_error(producer->handle, reason, sizeof reason);
    }
    if (producer->is_reported && !producer->outcome && producer->offset >= 0) return NULL;
    if (!fatal) fatal = pt_kafka.fatal_error(producer->handle, reason, sizeof reason);
    const rd_kafka_resp_err_t code = fatal                   ? fatal
                                     : producer->is_reported ? producer->outcome
                                                             : RD_KAFKA_RESP_ERR__TIMED_OUT;
    const bool is_denied = code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED ||
                           code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    /* Without the right to write it gets no producer id, and so has sent nothing. */
    if (producer->may_be_stored || (!producer->is_reported && !is_denied))
        return PT_ERROR(PT_ETIMEOUT, "%s has not confirmed the record, which may be in the log or not: %s",
                        url, pt_kafka.err2str(code));
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE)
        return PT_ERROR(PT_ELIMIT,
                        "a record of %s is too large for %s: use smaller batches, or raise the topic's "
                        "max.message.bytes",
                        pt_bytes_text(record.length).text, url);
    return pt_kafka_client_error(producer, code, "write to");
}

/* Readers see nothing after the start of another producer's open transaction. */
static pontis_error *await_stable(kafka_log *log, uint64_t version, double deadline) {
    for (uint64_t end = 0;; pt_sleep(RETRY_SECONDS)) {
        pontis_error *err = ask_end(log, PT_MIN(deadline, pt_now() + QUESTION_SECONDS), &end);
        const bool is_known = !err;
        pt_error_free(err);
        if (!is_known || end >= version) return NULL; /* it is durable, whatever has happened since */
        if (pt_now() > deadline || pt_stop_signal())
            return PT_ERROR(PT_ETIMEOUT,
                            "%s has the record as version %" PRIu64
                            ", behind a transaction that is still open",
                            log->address.url, version);
    }
}

static pontis_error *append(void *state, pt_string_view record, double timeout, uint64_t *version) {
    kafka_log *log = state;
    const double deadline = pt_now() + timeout;
    while (pthread_mutex_trylock(&log->producing))
        if (!pt_poll_again(deadline - timeout, timeout))
            return PT_ERROR(PT_ETIMEOUT, "earlier records are still on their way to %s", log->address.url);
    pontis_error *err = prepare(log, deadline);
    if (!err) err = produce(log->producer, record, deadline);
    if (!err) *version = (uint64_t)log->producer->offset + 1;
    if (err) { /* so that it tries no more */
        pt_kafka_client_free(log->producer);
        log->producer = NULL;
    }
    pthread_mutex_unlock(&log->producing);
    if (err && err->code == PT_EIO) return pt_error_prefix(err, "writing needs its own permission");
    return err ? err : await_stable(log, *version, deadline);
}

const pt_log_backend pt_kafka_log = {open_log, close_log, read_record, find_end, append};
