#include "common/net/http/call_queue.h"

#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/json/json.h"

pt_call_reply pt_call_refusal(unsigned status, pt_limit exceeded, pontis_error *err) {
    pt_call_reply reply = {.status = status, .exceeded = exceeded};
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_text(&json, "error", err->message, strlen(err->message));
    pt_json_end_object(&json);
    pt_error_free(pt_json_finish(&json, &reply.text)); /* without memory the status goes alone */
    pt_error_free(err);
    return reply;
}

pontis_error *pt_call_queue_init(pt_call_queue *queue, const pt_http_settings *settings) {
    *queue = (pt_call_queue){
        .settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&queue->arrivals);
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->taken);
    TAILQ_INIT(&queue->settled);
    queue->wake_file = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return queue->wake_file < 0 ? PT_OS_ERROR(errno, "start the HTTP server") : NULL;
}

void pt_call_queue_free(pt_call_queue *queue) {
    if (queue->wake_file >= 0) close(queue->wake_file);
}

pt_queued_call *pt_queued_call_new(pt_call_queue *queue, struct MHD_Connection *connection) {
    pt_queued_call *call = malloc(sizeof *call);
    if (!call) return NULL;
    *call = (pt_queued_call){.queue = queue, .references = 1, .connection = connection, .arrived = pt_now()};
    return call;
}

void pt_queued_call_release(pt_queued_call *call) {
    if (--call->references) return;
    call->queue->memory -= call->memory;
    call->queue->open_calls -= call->call.body.text != NULL;
    pt_buffer_free(&call->body);
    pt_buffer_free(&call->reply.text);
    free(call);
}

static void charge(pt_queued_call *call, size_t bytes) {
    call->memory += bytes;
    call->queue->memory += bytes;
}

/* A call that is alone is let in whatever its size, so that none is refused for ever. */
static bool fits_in_memory(const pt_queued_call *call, size_t bytes) {
    const size_t others = call->queue->memory - call->memory;
    return !others || others + bytes <= call->queue->settings->max_memory_in_flight;
}

static pt_call_reply memory_refusal(const pt_http_settings *settings) {
    return pt_call_refusal(
        MHD_HTTP_TOO_MANY_REQUESTS, PT_MEMORY_LIMIT,
        PT_ERROR(PT_EBUSY, "the requests and replies under way fill --max_memory_in_flight, which is %s",
                 pt_bytes_text(settings->max_memory_in_flight).text));
}

pt_call_reply pt_queued_call_check(const pt_queued_call *call, size_t body_bytes) {
    const pt_http_settings *settings = call->queue->settings;
    if (body_bytes > settings->max_request_bytes)
        return pt_call_refusal(MHD_HTTP_CONTENT_TOO_LARGE, PT_REQUEST_LIMIT,
                               PT_ERROR(PT_ELIMIT,
                                        "the request is larger than --max_request_bytes, which is %s bytes",
                                        pt_count_text(settings->max_request_bytes).text));
    if (call->queue->length >= settings->max_queue)
        return pt_call_refusal(
            MHD_HTTP_TOO_MANY_REQUESTS, PT_QUEUE_LIMIT,
            PT_ERROR(PT_EBUSY, "the requests that wait fill --max_queue, which is %zu", settings->max_queue));
    return fits_in_memory(call, body_bytes) ? (pt_call_reply){0} : memory_refusal(settings);
}

pt_call_reply pt_queued_call_append(pt_queued_call *call, const void *data, size_t bytes) {
    pt_call_reply refusal = pt_queued_call_check(call, call->body.size + bytes);
    pontis_error *err =
        refusal.status ? NULL : pt_buffer_reserve(&call->body, call->body.size + bytes + 1, 1);
    if (!err && !refusal.status) err = pt_buffer_append(&call->body, data, bytes);
    if (err) refusal = pt_call_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, PT_LIMITS, err);
    if (refusal.status) {
        pt_buffer_free(&call->body);
        call->queue->memory -= call->memory;
        call->memory = 0;
    } else {
        ((char *)call->body.data)[call->body.size] = '\0';
        charge(call, bytes);
    }
    return refusal;
}

void pt_call_queue_add(pt_queued_call *call) {
    pt_call_queue *queue = call->queue;
    call->call.body = (pt_string_view){call->body.data, call->body.size};
    call->call.deadline = pt_now() + queue->settings->request_timeout;
    MHD_suspend_connection(call->connection);
    TAILQ_INSERT_TAIL(&queue->arrivals, call, link);
    queue->length++;
    queue->open_calls++;
}

void pt_call_queue_flush(pt_call_queue *queue) {
    if (TAILQ_EMPTY(&queue->arrivals)) return;
    pthread_mutex_lock(&queue->lock);
    TAILQ_CONCAT(&queue->waiting, &queue->arrivals, link);
    size_t wanted = PT_MIN(queue->sleepers, queue->length);
    pthread_mutex_unlock(&queue->lock);
    while (wanted--) pthread_cond_signal(&queue->filled);
}

void pt_call_queue_resume(pt_call_queue *queue, int file, double seconds) {
    struct pt_call_list settled = TAILQ_HEAD_INITIALIZER(settled);
    pthread_mutex_lock(&queue->lock);
    if (seconds > 0 && TAILQ_EMPTY(&queue->settled)) {
        queue->is_network_asleep = true;
        pthread_mutex_unlock(&queue->lock);
        struct pollfd files[] = {{queue->wake_file, POLLIN, 0}, {file, POLLIN, 0}};
        eventfd_t wake_ups = 0;
        if (poll(files, PT_COUNT(files), (int)ceil(seconds * 1e3)) > 0 && files[0].revents)
            eventfd_read(queue->wake_file, &wake_ups);
        pthread_mutex_lock(&queue->lock);
        queue->is_network_asleep = false;
    }
    TAILQ_CONCAT(&settled, &queue->settled, link);
    pthread_mutex_unlock(&queue->lock);
    for (pt_queued_call *call = TAILQ_FIRST(&settled); call; call = TAILQ_NEXT(call, link))
        MHD_resume_connection(call->connection);
}

/* Ends a worker's hold on the call. */
static void settle(pt_queued_call *call, pt_call_reply reply) {
    pt_call_queue *queue = call->queue;
    pthread_mutex_lock(&queue->lock);
    if (call->reply.status) { /* the deadline came first */
        pthread_mutex_unlock(&queue->lock);
        pt_buffer_free(&reply.text);
        pt_queued_call_release(call);
        return;
    }
    TAILQ_REMOVE(&queue->taken, call, link);
    TAILQ_INSERT_TAIL(&queue->settled, call, link);
    call->reply = reply;
    charge(call, reply.text.size);
    call->references--; /* never the last, while its connection is suspended */
    const bool wakes = queue->is_network_asleep;
    queue->is_network_asleep = false;
    pthread_mutex_unlock(&queue->lock);
    if (wakes) eventfd_write(queue->wake_file, 1);
}

void pt_http_answer(pt_http_call *call, const void *json, size_t bytes) {
    pt_call_reply reply = {.status = MHD_HTTP_OK, .exceeded = PT_LIMITS};
    pontis_error *err = pt_buffer_append(&reply.text, json, bytes);
    settle((pt_queued_call *)call,
           err ? pt_call_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, PT_LIMITS, err) : reply);
}

void pt_http_refuse(pt_http_call *call, unsigned status, pontis_error *err) {
    settle((pt_queued_call *)call, pt_call_refusal(status, PT_LIMITS, err));
}

static pt_queued_call *take_oldest(pt_call_queue *queue, bool wait) {
    pthread_mutex_lock(&queue->lock);
    queue->sleepers++;
    while (wait && !queue->is_closed && TAILQ_EMPTY(&queue->waiting))
        pthread_cond_wait(&queue->filled, &queue->lock);
    queue->sleepers--;
    pt_queued_call *call = TAILQ_FIRST(&queue->waiting);
    if (call) {
        TAILQ_REMOVE(&queue->waiting, call, link);
        TAILQ_INSERT_TAIL(&queue->taken, call, link);
        queue->length--;
        call->references++;
    }
    pthread_mutex_unlock(&queue->lock);
    return call;
}

pt_http_call *pt_call_queue_take(pt_call_queue *queue, bool wait) {
    for (pt_queued_call *call; (call = take_oldest(queue, wait));) {
        /* Replies that slow readers have not taken may have filled the memory since it was queued. */
        if (fits_in_memory(call, call->memory)) return &call->call;
        settle(call, memory_refusal(queue->settings));
    }
    return NULL;
}

/* Gives how many it refused. Under the lock. */
static size_t refuse_until(struct pt_call_list *list, double time) {
    size_t count = 0;
    for (pt_queued_call *call; (call = TAILQ_FIRST(list)) && call->call.deadline <= time; count++) {
        pt_call_queue *queue = call->queue;
        TAILQ_REMOVE(list, call, link);
        pontis_error *err =
            queue->is_closed
                ? PT_ERROR(PT_EUNAVAILABLE, "the server is stopping, and --drain_timeout has passed")
                : PT_ERROR(PT_ETIMEOUT, "the request %s for all of --request_timeout, which is %g s",
                           list == &queue->waiting ? "waited in the queue" : "went unanswered",
                           queue->settings->request_timeout);
        call->reply =
            pt_call_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, queue->is_closed ? PT_LIMITS : PT_TIME_LIMIT, err);
        TAILQ_INSERT_TAIL(&queue->settled, call, link);
    }
    return count;
}

void pt_call_queue_expire(pt_call_queue *queue, double now) {
    pthread_mutex_lock(&queue->lock);
    refuse_until(&queue->taken, now);
    queue->length -= refuse_until(&queue->waiting, now);
    pthread_mutex_unlock(&queue->lock);
}

void pt_call_queue_close(pt_call_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_mutex_unlock(&queue->lock);
    pt_call_queue_expire(queue, INFINITY);
    pthread_cond_broadcast(&queue->filled);
    pt_call_queue_resume(queue, -1, 0);
}
