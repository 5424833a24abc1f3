#include "common/io/object_store/object_store.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/environment.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "common/base/text.h"

#define PATIENCE 300.0      /* a name node's restart takes minutes */
#define FIRST_PATIENCE 20.0 /* before any store has answered: the address may be mistyped */
#define PATIENCE_WHEN_STOPPED 3.0
#define QUIET_SECONDS 2.0
#define SHORTEST_PAUSE 0.05
#define LONGEST_PAUSE 2.0
#define LARGEST_READ ((size_t)64 << 20) /* so that a retry repeats little */

static const struct {
    const char *scheme;
    const pt_object_store_driver *driver;
} schemes[] = {
    {"s3", &pt_s3_driver},           {"s3a", &pt_s3_driver},           {"hdfs", &pt_webhdfs_driver},
    {"webhdfs", &pt_webhdfs_driver}, {"swebhdfs", &pt_webhdfs_driver},
};

static atomic_bool has_answered;

typedef struct {
    pt_object_store_call call;
    const pt_object_store_driver *driver;
    const char *verb;
    double patience, failing_since, pause;
    bool logged;
    pontis_error *err;
} operation;

pontis_error *pt_url_refuse_lookalike(const char *path) {
    for (size_t i = 0; !pt_is_url(path) && i < PT_COUNT(schemes); i++) {
        const size_t length = strlen(schemes[i].scheme);
        /* The rest is not quoted, since it may hold a password. */
        if (!strncasecmp(path, schemes[i].scheme, length) && !strncmp(path + length, ":/", 2))
            return PT_ERROR(
                PT_EINVAL, "a path begins with \"%.*s\": write %s:// for a URL, or ./%.*s for a local folder",
                (int)length + 2, path, schemes[i].scheme, (int)length + 2, path);
    }
    return NULL;
}

/* False if there is nothing to try. */
static bool begin(operation *op, const char *verb, const char *url) {
    *op = (operation){.verb = verb, .patience = has_answered ? PATIENCE : FIRST_PATIENCE};
    op->err = pt_url_parse(url, &op->call.memory, &op->call.url);
    for (size_t i = 0; !op->err && i < PT_COUNT(schemes); i++)
        if (!strcmp(op->call.url.scheme, schemes[i].scheme)) op->driver = schemes[i].driver;
    if (!op->err && !op->driver)
        op->err = PT_ERROR(
            PT_EINVAL, "%s is a URL of no known store: give a path, or s3://, hdfs:// or webhdfs://", url);
    const char *patience = pt_environment("PONTIS_STORE_TIMEOUT");
    if (!op->err && patience && !(pt_parse_double(patience, &op->patience) && op->patience >= 0))
        op->err = PT_ERROR(PT_EINVAL, "PONTIS_STORE_TIMEOUT takes seconds, not \"%s\"", patience);
    return !op->err;
}

/* Takes how a try ended, and waits if there is to be another. */
static bool retries(operation *op, pontis_error *outcome) {
    const double now = pt_now();
    if (!outcome) has_answered = true;
    if (!op->failing_since || op->call.has_progressed) op->failing_since = now, op->pause = SHORTEST_PAUSE;
    op->call.has_progressed = false;
    const double waited = now - op->failing_since;
    const bool may_pass = outcome && outcome->code == PT_EUNAVAILABLE;
    if (!may_pass ||
        waited >= (pt_stop_signal() ? PT_MIN(op->patience, PATIENCE_WHEN_STOPPED) : op->patience)) {
        if (may_pass) {
            /* Callers take "unavailable" for a peer's passing absence, and would try again. */
            outcome = pt_error_prefix(outcome, "gave up after %s (PONTIS_STORE_TIMEOUT)",
                                      pt_seconds_text(waited).text);
            if (outcome->code == PT_EUNAVAILABLE) outcome->code = PT_EIO;
        }
        op->err = pt_error_prefix(outcome, "%s %s", op->verb, op->call.url.text);
        return false;
    }
    if (!op->logged && waited > QUIET_SECONDS)
        pt_log(PT_LOG_WARNING, "%s %s: %s; trying again for up to %g s", op->verb, op->call.url.text,
               outcome->message, op->patience);
    op->logged |= waited > QUIET_SECONDS;
    pt_error_free(outcome);
    pt_sleep(op->pause * (0.5 + fmod(now * 1e6, 1))); /* the clock's low digits keep processes out of step */
    op->pause = PT_MIN(2 * op->pause, LONGEST_PAUSE);
    return true;
}

static pontis_error *end(operation *op) {
    pt_buffer_free(&op->call.reply.body);
    pt_arena_free(&op->call.memory);
    return op->err;
}

pontis_error *pt_url_inspect(const char *url, pt_stored_file *out) {
    operation op;
    *out = (pt_stored_file){0};
    for (bool again = begin(&op, "inspect", url); again;)
        again = retries(&op, op.driver->inspect(&op.call, out));
    return end(&op);
}

pontis_error *pt_url_read_whole(const char *url, size_t most_bytes, pt_buffer *out) {
    operation op;
    for (bool again = begin(&op, "read", url); again;)
        again = retries(&op, op.driver->read_whole(&op.call, most_bytes));
    if (!op.err) {
        const pt_buffer earlier = *out;
        *out = op.call.reply.body;
        op.call.reply.body = earlier;
    }
    return end(&op);
}

pontis_error *pt_url_read(const char *url, const pt_stored_file *file, uint64_t offset, void *into,
                          size_t bytes) {
    pontis_error *err = NULL;
    for (size_t done = 0; !err && done < bytes; done += LARGEST_READ) {
        operation op;
        for (bool again = begin(&op, "read", url); again;)
            again = retries(&op, op.driver->read(&op.call, file, offset + done, (char *)into + done,
                                                 PT_MIN(bytes - done, LARGEST_READ)));
        err = end(&op);
    }
    return err;
}

pontis_error *pt_url_write(const char *url, const void *data, size_t bytes) {
    operation op;
    for (bool again = begin(&op, "write", url); again;)
        again = retries(&op, op.driver->write(&op.call, data, bytes));
    if (op.err && op.call.progress) pt_error_free(op.driver->abandon_write(&op.call));
    return end(&op);
}

pontis_error *pt_url_remove(const char *url) {
    operation op;
    for (bool again = begin(&op, "remove", url); again;) again = retries(&op, op.driver->remove(&op.call));
    return end(&op);
}

pontis_error *pt_url_make_folder(const char *url) {
    operation op;
    for (bool again = begin(&op, "make the folder", url); again;)
        again = retries(&op, op.driver->make_folder(&op.call));
    return end(&op);
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static pontis_error *visit_in_order(const pt_buffer *names,
                                    pontis_error *(*visit)(void *context, const char *name), void *context) {
    pt_buffer order = {0};
    pontis_error *err = pt_buffer_reserve(&order, 1, sizeof(char *));
    for (size_t at = 0; !err && at < names->size; at += strlen((char *)names->data + at) + 1)
        err = pt_buffer_append(&order, &(const char *){(char *)names->data + at}, sizeof(char *));
    const char **sorted = order.data;
    const size_t count = order.size / sizeof *sorted;
    if (!err) qsort(sorted, count, sizeof *sorted, by_name);
    /* An object store may have a file and a folder of one name. */
    for (size_t i = 0; !err && i < count; i++)
        if (!i || strcmp(sorted[i - 1], sorted[i]) != 0) err = visit(context, sorted[i]);
    pt_buffer_free(&order);
    return err;
}

pontis_error *pt_url_list(const char *url, pontis_error *(*visit)(void *context, const char *name),
                          void *context) {
    operation op;
    pt_buffer names = {0};
    for (bool again = begin(&op, "list", url); again;) {
        names.size = 0;
        again = retries(&op, op.driver->list(&op.call, &names));
    }
    pontis_error *err = end(&op);
    if (!err) err = visit_in_order(&names, visit, context);
    pt_buffer_free(&names);
    return err;
}
