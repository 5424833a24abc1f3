#include "trainer/serving/server.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "trainer/serving/answer.h"
#include "trainer/serving/model_manager.h"

#define MAX_BATCH 64
#define SECONDS_OF_A_LONG_BATCH 0.005
#define SECONDS_BETWEEN_CHECKS 0.2 /* a signal cuts the sleep short */

#define AT(member) offsetof(pt_serving_settings, member)

const pt_option pt_serving_options[] = {
    {"fanouts", PT_OPTION_TEXT, AT(fanouts), "N,N,...",
     .help = "For requests that give none; without it, those that the model was scored with."},
    {"recommend_types", PT_OPTION_TEXT, AT(recommend_types), "A,B|none",
     .help = "The only node types to recommend. They are embedded before it is ready."},
    {"refresh_every", PT_OPTION_REAL, AT(refresh_every), "SECONDS", .initial = "10",
     .help = "The shortest pause before all items of a changing graph are embedded again."},
    {"poll_every", PT_OPTION_REAL, AT(poll_every), "SECONDS", .initial = "1",
     .help = "How often it looks for a new model."},
    {"workers", PT_OPTION_COUNT, AT(workers), "N", .initial = "0", .most = 1024,
     .help = "Threads that answer requests; 0 is one for each CPU, and at least 2."},
    {"request_memory", PT_OPTION_BYTES, AT(request_memory), "BYTES", .initial = "1G", .least = 1,
     .help = "About the most that each of those may use. A node that reaches more of the graph is refused."},
    {0},
};

typedef struct server server;

typedef struct {
    server *owner;
    pthread_t thread;
    pthread_mutex_t lock; /* of the runner */
    pt_model_runner runner;
    size_t count;
    pt_http_call *taken[MAX_BATCH + 1];
    pt_serving_call calls[MAX_BATCH + 1];
} worker;

struct server {
    pt_http_server *http;
    pt_model_manager *_Atomic manager;
    _Atomic uint64_t swaps;
    size_t worker_count;
    worker *workers;
    pthread_mutex_t lock;
    pthread_cond_t turns_changed;
    size_t turns, listening, working; /* the last two have a turn */
    double backlog_at;                /* from when more workers may have one */
};

/* False if it was refused. */
static bool admit(worker *self, pt_http_call *taken) {
    pt_serving_call *call = &self->calls[self->count];
    *call = (pt_serving_call){.how.deadline = taken->deadline};
    pontis_error *err = pt_serving_request_read((pt_endpoint)taken->route, taken->body, &call->request);
    if (!err) self->taken[self->count++] = taken;
    if (!err) return true;
    pt_serving_request_free(&call->request);
    pt_http_refuse(taken, err->code == PT_ELIMIT ? 413 : err->code == PT_ENOMEM ? 500 : 400, err);
    return false;
}

static pontis_error *use_current_model(worker *self) {
    pt_served_model *served = pt_model_manager_model(self->owner->manager);
    pontis_error *err = NULL;
    if (served != self->runner.served) {
        pt_model_runner_close(&self->runner);
        err = pt_model_runner_open(&self->runner, served, 1);
    }
    if (err) pt_model_runner_close(&self->runner);
    pt_served_model_release(served);
    return err;
}

/* The version is chosen after the requests have come, so they see every update that was acknowledged by then.
 */
static void answer_at_newest(worker *self, pt_serving_call *calls, size_t count) {
    pontis_graph *graph = NULL;
    /* Several share a batch only under the model that let them. */
    pontis_error *err = count == 1 ? use_current_model(self) : NULL;
    if (!err) err = pt_model_manager_outage(self->owner->manager);
    if (!err) err = pt_served_model_newest(self->runner.served, &graph);
    if (err) err->code = PT_EUNAVAILABLE;
    if (!err) pt_answer_calls(&self->runner, graph, calls, count);
    for (size_t i = 0; err && i < count; i++) calls[i].err = pt_error_copy(err);
    pt_error_free(err);
    pontis_graph_close(graph);
}

static void reply(worker *self, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        pt_serving_call *call = &self->calls[i];
        if (call->err && pt_status_of(call->err) == 500) pt_log(PT_LOG_ERROR, "%s", call->err->message);
        if (call->err)
            pt_http_refuse(self->taken[i], pt_status_of(call->err), call->err);
        else
            pt_http_answer(self->taken[i], call->reply.data, call->reply.size);
        pt_serving_request_free(&call->request);
        pt_buffer_free(&call->reply);
    }
}

static bool found_no_graph(const pt_serving_call *call) {
    return call->err && call->err->code == PT_EUNAVAILABLE;
}

static void answer(worker *self, size_t first, size_t end) {
    pt_serving_call *call = self->calls + first, *last = self->calls + end;
    if (call < last) answer_at_newest(self, call, end - first);
    while (call < last && !found_no_graph(call)) call++;
    const bool has_moved =
        call < last && self->runner.served &&
        pt_model_manager_await_move(self->owner->manager, self->runner.served, call->how.deadline);
    for (; has_moved && call < last; call++) {
        if (!found_no_graph(call)) continue;
        pt_error_free(call->err);
        call->err = NULL;
        call->reply.size = 0;
        answer_at_newest(self, call, 1);
    }
    reply(self, first, end);
}

/* Takes what is waiting, up to the first request that must go alone. */
static void serve_batch(worker *self, pt_http_call *taken) {
    pontis_error *err = use_current_model(self);
    if (err) {
        pt_http_refuse(taken, 500, err);
        return;
    }
    size_t shared = self->count = 0;
    for (; taken;
         taken = shared == self->count && shared < MAX_BATCH ? pt_http_take(self->owner->http, false) : NULL)
        if (admit(self, taken))
            shared += pt_may_share_batch(self->runner.served, &self->calls[shared].request);
    answer(self, 0, shared);
    answer(self, shared, self->count);
}

/* An idle worker would keep the old model in memory. A busy one does this itself. */
static void let_go_of_model(worker *self) {
    if (pthread_mutex_trylock(&self->lock)) return;
    pt_model_runner_close(&self->runner);
    pthread_mutex_unlock(&self->lock);
}

/* A batch makes ten calls to graph servers whatever its size, and they cost more than a few requests do. So
 * only some workers have a turn, and requests collect meanwhile. The others help once a batch has taken long.
 */
static pt_http_call *take_in_turn(server *self) {
    pthread_mutex_lock(&self->lock);
    while (self->listening + self->working >= self->turns && (self->listening || pt_now() < self->backlog_at))
        if (self->listening)
            pthread_cond_wait(&self->turns_changed, &self->lock);
        else
            pt_wait_until(&self->turns_changed, &self->lock, self->backlog_at);
    self->listening++;
    pthread_mutex_unlock(&self->lock);
    pt_http_call *taken = pt_http_take(self->http, true);
    pthread_mutex_lock(&self->lock);
    self->listening--;
    self->working += taken != NULL;
    self->backlog_at = pt_now() + SECONDS_OF_A_LONG_BATCH;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->turns_changed);
    return taken;
}

static void *work(void *context) {
    worker *self = context;
    for (pt_http_call *taken = NULL; (taken = take_in_turn(self->owner));) {
        const uint64_t swaps = self->owner->swaps;
        pthread_mutex_lock(&self->lock);
        serve_batch(self, taken);
        pthread_mutex_unlock(&self->lock);
        if (swaps != self->owner->swaps) let_go_of_model(self);
        pthread_mutex_lock(&self->owner->lock);
        self->owner->working--;
        pthread_mutex_unlock(&self->owner->lock);
    }
    return NULL;
}

static void note_swap(void *context) {
    server *self = context;
    self->swaps++;
    for (size_t i = 0; i < self->worker_count; i++) let_go_of_model(&self->workers[i]);
}

static void note_graph(void *context, const char *outage) {
    pt_http_server_set_ready(((server *)context)->http, outage);
}

static void add_metrics(void *context, pt_exposition *metrics) {
    pt_model_manager *manager = ((server *)context)->manager;
    if (manager) pt_model_manager_write_metrics(manager, metrics);
}

static pontis_error *load(server *self, const pontis_conf *conf, const pt_serving_settings *settings,
                          pt_model_manager **manager) {
    pontis_graph *graph = NULL;
    /* A wrong folder is refused before a graph is loaded. */
    pontis_error *err = pt_model_stamp_read(settings->model_dir, &(uint64_t){0});
    if (!err) err = pontis_graph_open(conf, &graph);
    if (!err)
        err =
            pt_model_manager_open(settings, graph, (pt_model_listener){note_swap, note_graph, self}, manager);
    if (!err) self->manager = *manager;
    return pt_stop_as_success(err);
}

pontis_error *pt_serve(const pontis_conf *conf, const pt_serving_settings *settings,
                       const pt_http_settings *http) {
    server self = {.worker_count = settings->workers ? settings->workers : PT_MAX(pt_cpu_count(), 2),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .turns_changed = PTHREAD_COND_INITIALIZER};
    self.turns = conf->data_dir && !conf->zk_addr ? self.worker_count : pt_ceil_div(self.worker_count, 2);
    const pt_http_api api = {
        .routes = pt_endpoint_paths, .security = &conf->security, .metrics = add_metrics, .context = &self};
    self.workers = calloc(self.worker_count, sizeof *self.workers);
    if (!self.workers) return pt_out_of_memory();
    for (size_t i = 0; i < self.worker_count; i++) {
        self.workers[i].owner = &self;
        pthread_mutex_init(&self.workers[i].lock, NULL);
    }
    pt_model_manager *manager = NULL;
    pt_catch_stop_signals();
    pontis_error *err = pt_http_server_start(http, &api, &self.http);
    if (!err) err = load(&self, conf, settings, &manager);
    pt_defer_stop_signals();
    size_t started = 0;
    for (; !err && self.manager && started < self.worker_count; started += !err)
        err = pt_thread_start(&self.workers[started].thread, work, &self.workers[started]);
    if (!err && self.manager) {
        pt_http_server_set_ready(self.http, NULL);
        printf("serving %s\n", pt_http_server_address(self.http));
        fflush(stdout);
        while (!pt_stop_signal()) pt_sleep(SECONDS_BETWEEN_CHECKS);
    }
    pt_http_server_drain(self.http);
    pt_request_stop("the server is stopping");
    for (size_t i = 0; i < started; i++) pthread_join(self.workers[i].thread, NULL);
    pt_model_manager_stop(manager);
    pt_http_server_free(self.http);
    pt_model_manager_close(manager);
    for (size_t i = 0; i < started; i++) let_go_of_model(&self.workers[i]);
    free(self.workers);
    return err;
}
