#include "common/io/object_store/object_store.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/environment.h"
#include "common/base/log.h"
#include "common/base/stop.h"

#define RETRY_SECONDS 300.0      /* a name node's restart takes minutes */
#define FIRST_RETRY_SECONDS 20.0 /* before any store has answered: the address may be mistyped */
#define RETRY_SECONDS_WHEN_STOPPED 3.0
#define QUIET_SECONDS 2.0
#define SHORTEST_PAUSE 0.05
#define MAX_PAUSE 2.0
#define MAX_READ ((size_t)64 << 20) /* so that a retry repeats little */

#define WINDOWS 4 /* a matrix by columns, or several threads, read in as many places */
#define SMALLEST_WINDOW ((size_t)64 << 10)
#define MAX_WINDOW ((size_t)4 << 20)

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
    double timeout, failing_since, pause;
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
    *op = (operation){.verb = verb, .timeout = has_answered ? RETRY_SECONDS : FIRST_RETRY_SECONDS};
    op->err = pt_url_parse(url, &op->call.memory, &op->call.url);
    for (size_t i = 0; !op->err && i < PT_COUNT(schemes); i++)
        if (!strcmp(op->call.url.scheme, schemes[i].scheme)) op->driver = schemes[i].driver;
    if (!op->err && !op->driver)
        op->err = PT_ERROR(
            PT_EINVAL, "%s is a URL of no known store: give a path, or s3://, hdfs:// or webhdfs://", url);
    const char *timeout = pt_environment("PONTIS_STORE_TIMEOUT");
    if (!op->err && timeout && !(pt_parse_double(timeout, &op->timeout) && op->timeout >= 0))
        op->err = PT_ERROR(PT_EINVAL, "PONTIS_STORE_TIMEOUT takes seconds, not \"%s\"", timeout);
    return !op->err;
}

/* Takes how a try ended, and waits if there is to be another. */
static bool should_retry(operation *op, pontis_error *outcome) {
    const double now = pt_now();
    if (!outcome) has_answered = true;
    if (!op->failing_since || op->call.has_progressed) op->failing_since = now, op->pause = SHORTEST_PAUSE;
    op->call.has_progressed = false;
    const double waited = now - op->failing_since;
    const bool is_transient = outcome && outcome->code == PT_EUNAVAILABLE;
    if (!is_transient ||
        waited >= (pt_stop_signal() ? PT_MIN(op->timeout, RETRY_SECONDS_WHEN_STOPPED) : op->timeout)) {
        if (is_transient) {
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
               outcome->message, op->timeout);
    op->logged |= waited > QUIET_SECONDS;
    pt_error_free(outcome);
    pt_sleep(op->pause * (0.5 + fmod(now * 1e6, 1))); /* the clock's low digits keep processes out of step */
    op->pause = PT_MIN(2 * op->pause, MAX_PAUSE);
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
        again = should_retry(&op, op.driver->inspect(&op.call, out));
    return end(&op);
}

pontis_error *pt_url_read_whole(const char *url, size_t most_bytes, pt_buffer *out) {
    operation op;
    for (bool again = begin(&op, "read", url); again;)
        again = should_retry(&op, op.driver->read_whole(&op.call, most_bytes));
    if (!op.err) {
        const pt_buffer earlier = *out;
        *out = op.call.reply.body;
        op.call.reply.body = earlier;
    }
    return end(&op);
}

/* Of the version in `file`. */
static pontis_error *read_range(const char *url, const pt_stored_file *file, uint64_t offset, void *into,
                                size_t bytes) {
    pontis_error *err = NULL;
    for (size_t done = 0; !err && done < bytes; done += MAX_READ) {
        operation op;
        for (bool again = begin(&op, "read", url); again;)
            again = should_retry(&op, op.driver->read(&op.call, file, offset + done, (char *)into + done,
                                                      PT_MIN(bytes - done, MAX_READ)));
        err = end(&op);
    }
    return err;
}

static bool begin_change(operation *op, const char *verb, const char *url, const char *staging) {
    pt_url parsed = {0};
    if (begin(op, verb, url) && *staging) op->err = pt_url_parse(staging, &op->call.memory, &parsed);
    op->call.staging = parsed.path;
    return !op->err;
}

pontis_error *pt_url_write(const char *url, const char *staging, const void *data, size_t bytes) {
    operation op;
    for (bool again = begin_change(&op, "write", url, staging); again;)
        again = should_retry(&op, op.driver->write(&op.call, data, bytes));
    if (op.err && op.call.progress) pt_error_free(op.driver->abandon_write(&op.call));
    return end(&op);
}

pontis_error *pt_url_remove(const char *url, const char *staging) {
    operation op;
    for (bool again = begin_change(&op, "remove", url, staging); again;)
        again = should_retry(&op, op.driver->remove(&op.call));
    return end(&op);
}

pontis_error *pt_url_revoke(const char *staging) {
    operation op;
    for (bool again = begin(&op, "remove", staging); again;)
        again = should_retry(&op, op.driver->revoke(&op.call));
    return end(&op);
}

pontis_error *pt_url_make_folder(const char *url) {
    operation op;
    for (bool again = begin(&op, "make the folder", url); again;)
        again = should_retry(&op, op.driver->make_folder(&op.call));
    return end(&op);
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static pontis_error *visit_in_order(const pt_buffer *names, pt_text_visitor *visit, void *context) {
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

pontis_error *pt_url_list(const char *url, pt_text_visitor *visit, void *context) {
    operation op;
    pt_buffer names = {0};
    for (bool again = begin(&op, "list", url); again;) {
        names.size = 0;
        again = should_retry(&op, op.driver->list(&op.call, &names));
    }
    pontis_error *err = end(&op);
    if (!err) err = visit_in_order(&names, visit, context);
    pt_buffer_free(&names);
    return err;
}

typedef struct {
    uint64_t offset, last_use;
    pt_buffer bytes;
} window;

struct pt_url_reader {
    pt_stored_file file;
    pthread_mutex_t lock;
    window windows[WINDOWS];
    uint64_t uses;
    char url[];
};

pontis_error *pt_url_reader_open(const char *url, pt_url_reader **out, uint64_t *size) {
    pt_stored_file file;
    pontis_error *err = pt_url_inspect(url, &file);
    if (err) return err;
    if (file.kind == PT_PATH_ABSENT) return PT_OS_ERROR(ENOENT, "open %s", url);
    if (file.kind == PT_PATH_FOLDER) return PT_ERROR(PT_EIO, "open %s: it is a folder", url);
    pt_url_reader *reader = *out = calloc(1, sizeof *reader + strlen(url) + 1);
    if (!reader) return pt_out_of_memory();
    *reader = (pt_url_reader){.file = file, .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(reader->url, url, strlen(url) + 1);
    *size = file.size;
    return NULL;
}

/* Gives a window that holds `offset`. One that ends there moves on, and grows. */
static pontis_error *find_window(pt_url_reader *reader, uint64_t offset, size_t wanted, window **out) {
    window *oldest = reader->windows, *before = NULL;
    for (window *each = reader->windows; each < reader->windows + WINDOWS; each++) {
        *out = each;
        if (offset >= each->offset && offset - each->offset < each->bytes.size) return NULL;
        if (offset == each->offset + each->bytes.size) before = each;
        if (each->last_use < oldest->last_use) oldest = each;
    }
    window *chosen = *out = before ? before : oldest;
    size_t bytes = PT_MAX(wanted, before ? PT_MIN(4 * before->bytes.size, MAX_WINDOW) : 0);
    bytes = PT_MIN(PT_MAX(bytes, SMALLEST_WINDOW), reader->file.size - offset);
    chosen->offset = offset;
    chosen->bytes.size = 0;
    pontis_error *err = pt_buffer_reserve(&chosen->bytes, bytes, 1);
    if (!err) err = read_range(reader->url, &reader->file, offset, chosen->bytes.data, bytes);
    if (!err) chosen->bytes.size = bytes;
    return err;
}

pontis_error *pt_url_reader_read(pt_url_reader *reader, uint64_t offset, void *into, size_t bytes) {
    if (bytes >= MAX_WINDOW) return read_range(reader->url, &reader->file, offset, into, bytes);
    pontis_error *err = NULL;
    pthread_mutex_lock(&reader->lock);
    while (bytes) {
        window *found = NULL;
        err = find_window(reader, offset, bytes, &found);
        if (err) break;
        const size_t skipped = offset - found->offset, taken = PT_MIN(bytes, found->bytes.size - skipped);
        into = mempcpy(into, (const char *)found->bytes.data + skipped, taken);
        found->last_use = ++reader->uses;
        offset += taken;
        bytes -= taken;
    }
    pthread_mutex_unlock(&reader->lock);
    return err;
}

void pt_url_reader_close(pt_url_reader *reader) {
    if (!reader) return;
    for (size_t i = 0; i < WINDOWS; i++) pt_buffer_free(&reader->windows[i].bytes);
    free(reader);
}
