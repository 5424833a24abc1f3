#include "trainer/serving/model_manager.h"

#include <math.h>

#include "client/core/graph.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/serving/answer.h"
#include "trainer/serving/item_catalog.h"

#define TRIAL_NODES 16
#define SECONDS_BETWEEN_CHORES 0.25
#define SECONDS_TO_SEE_A_BUILD 1.0
#define SECONDS_BEFORE_RETRY 10.0 /* of a model that did not load, and has not changed */

typedef struct {
    pt_model_manager *manager;
    pontis_error *(*step)(pt_model_manager *manager);
    pthread_t thread;
    bool is_started;
} chore;

struct pt_model_manager {
    const pt_serving_settings *settings;
    pt_model_listener listener;
    chore chores[3]; /* each has a thread, since any may take minutes */

    /* The watcher's. */
    pontis_graph *graph;
    uint64_t failed_stamp;
    double next_poll_at, retry_at;
    _Atomic uint64_t loads, failed_loads, version;
    _Atomic uint64_t build; /* which is not the model's while that moves */

    pthread_mutex_t lock;
    pthread_cond_t closing;
    bool is_closing;
    pt_served_model *served;
    pontis_error *outage;
};

pt_served_model *pt_model_manager_model(pt_model_manager *manager) {
    pthread_mutex_lock(&manager->lock);
    pt_served_model *served = manager->served ? pt_served_model_share(manager->served) : NULL;
    pthread_mutex_unlock(&manager->lock);
    return served;
}

/* A model that gives no finite result at all is broken. One node's fault, or its size, is that node's. */
static pontis_error *try_out(pt_model_runner *runner) {
    const pt_encoding how = {runner->served->usual, .deadline = INFINITY};
    const pt_model *model = &runner->model;
    const pt_named_value types[] = {{"node_types", model->task->pool ? model->settings->node_types : NULL},
                                    {0}};
    pontis_options *pass = NULL;
    pontis_error *err = pt_options_from(types, &pass);
    if (!err) err = pontis_pass_read(model->graph, PONTIS_NODES, 0, TRIAL_NODES, 0, pass, runner->found);
    pontis_options_free(pass);
    const size_t count = pontis_result_rows(runner->found);
    if (!err) err = pt_encode_nodes(runner, &how, pontis_result_nodes(runner->found), count);
    if (model->task->pool && err)
        return pt_error_ignore(pt_error_ignore(err, PT_EDATA), PT_ELIMIT); /* a faulty graph */
    for (size_t i = 0; !err && i < count; i++) {
        pontis_error *fault =
            pt_require_finite("", pt_embedding_at(runner, i), runner->served->widths.embedding);
        const bool is_finite = !fault;
        pt_error_free(fault);
        if (is_finite) return NULL;
    }
    return err || !count ? pt_error_ignore(err, PT_ELIMIT)
                         : PT_ERROR(PT_EDATA, "the model's results on this graph are not finite");
}

static pontis_error *prepare(pt_served_model *served, const pt_served_model *old) {
    pt_model_runner runner = {0};
    pontis_error *err = pt_model_runner_open(&runner, served, old ? 1 : 0); /* requests come first */
    if (!err) err = try_out(&runner);
    if (!err && old && old->stamp == served->stamp && old->fingerprint == served->fingerprint &&
        !pt_item_catalog_is_worn(old->catalog))
        served->catalog = pt_item_catalog_share(old->catalog);
    else if (!err)
        err = pt_item_catalog_new(&runner, old ? old->catalog : NULL, &served->catalog);
    pt_model_runner_close(&runner);
    return err;
}

static pontis_error *replace_model(pt_model_manager *manager) {
    pt_served_model *served = NULL, *old = manager->served;
    pontis_error *err = pt_served_model_load(manager->settings, manager->graph, &served);
    if (!err) err = prepare(served, old);
    if (err) {
        pt_served_model_release(served);
        return err;
    }
    pthread_mutex_lock(&manager->lock);
    manager->served = served;
    pthread_mutex_unlock(&manager->lock);
    manager->loads++;
    pt_log(PT_LOG_INFO, "serving the model %016" PRIx64 ": %s after epoch %" PRIu64, served->fingerprint,
           served->session.settings.model, served->saved.file.epoch);
    if (old) manager->listener.has_swapped(manager->listener.context);
    pt_served_model_release(old);
    return NULL;
}

pontis_error *pt_model_manager_outage(pt_model_manager *manager) {
    pthread_mutex_lock(&manager->lock);
    pontis_error *err = pt_error_copy(manager->outage);
    pthread_mutex_unlock(&manager->lock);
    return err;
}

bool pt_model_manager_await_move(pt_model_manager *manager, const pt_served_model *old, double deadline) {
    const double started = pt_now();
    for (;;) {
        pt_served_model *served = pt_model_manager_model(manager);
        const bool is_moving = manager->build != pontis_graph_fingerprint(old->session.graph),
                   has_moved = served != old;
        pt_served_model_release(served);
        pontis_error *outage = pt_model_manager_outage(manager);
        const double patience = is_moving ? INFINITY : outage ? 0 : SECONDS_TO_SEE_A_BUILD;
        pt_error_free(outage);
        if (has_moved || !pt_poll_again(started, PT_MIN(patience, deadline - started))) return has_moved;
    }
}

static void note_outage(pt_model_manager *manager, const pontis_error *err) {
    if (!err && !manager->outage) return;
    pthread_mutex_lock(&manager->lock);
    pt_error_free(manager->outage);
    manager->outage = pt_error_copy(err);
    pthread_mutex_unlock(&manager->lock);
    manager->listener.graph_is(manager->listener.context, err ? err->message : NULL);
}

/* This also applies an embedded graph's updates, so that no request finds many waiting. Without memory for
 * more of them, the last version is still served. */
static pontis_error *follow_graph(pt_model_manager *manager) {
    pontis_graph *newest = NULL;
    if (manager->settings->is_pinned) return NULL;
    pontis_error *err = pontis_graph_at(manager->graph, PONTIS_NEWEST, &newest);
    if (newest) {
        pontis_graph_close(manager->graph);
        manager->graph = newest;
        manager->version = pontis_graph_version(newest);
        manager->build = pontis_graph_fingerprint(newest);
    }
    note_outage(manager, err && err->code != PT_ELIMIT ? err : NULL);
    return pt_error_prefix(err, "following the graph");
}

static pontis_error *look_for_model(pt_model_manager *manager) {
    const bool must_load = manager->graph->built != manager->served->session.graph->built ||
                           pt_item_catalog_is_worn(manager->served->catalog);
    if (manager->outage || (!must_load && pt_now() < manager->next_poll_at)) return NULL;
    manager->next_poll_at = pt_now() + manager->settings->poll_every;
    uint64_t stamp = 0;
    pontis_error *err = pt_model_stamp_read(manager->settings->model_dir, &stamp);
    if (!err && stamp == manager->served->stamp && !must_load) return NULL;
    if (stamp == manager->failed_stamp && pt_now() < manager->retry_at) {
        pt_error_free(err);
        return NULL;
    }
    if (!err) err = replace_model(manager);
    if (!err) return NULL;
    manager->failed_loads++;
    manager->failed_stamp = stamp;
    manager->retry_at = pt_now() + (pt_is_outage(err) ? 0 : SECONDS_BEFORE_RETRY);
    return pt_error_prefix(err, "staying with the model %016" PRIx64, manager->served->fingerprint);
}

static pontis_error *watch(pt_model_manager *manager) {
    pontis_error *err = follow_graph(manager);
    return pt_error_first(look_for_model(manager), err);
}

static pontis_error *with_model(pt_model_manager *manager, pontis_error *(*step)(pt_served_model *served)) {
    pt_served_model *served = pt_model_manager_model(manager);
    pontis_error *err = step(served);
    pt_served_model_release(served);
    return err;
}

static pontis_error *refresh_items(pt_model_manager *manager) {
    return with_model(manager, pt_item_catalog_refresh);
}

static pontis_error *add_new_items(pt_model_manager *manager) {
    return with_model(manager, pt_item_catalog_add_new);
}

/* False once it is closing. */
static bool rest(pt_model_manager *manager) {
    const double until = pt_now() + SECONDS_BETWEEN_CHORES;
    pthread_mutex_lock(&manager->lock);
    while (!manager->is_closing && pt_wait_until(&manager->closing, &manager->lock, until)) continue;
    const bool goes_on = !manager->is_closing;
    pthread_mutex_unlock(&manager->lock);
    return goes_on;
}

/* A failure that goes on is logged once. */
static void *repeat(void *context) {
    const chore *own = context;
    pontis_error *last = NULL;
    while (rest(own->manager)) {
        pontis_error *err = pt_error_ignore(own->step(own->manager), PT_ECANCELLED);
        if (!err) continue;
        if (!last || strcmp(last->message, err->message) != 0) pt_log(PT_LOG_WARNING, "%s", err->message);
        pt_error_free(last);
        last = err;
    }
    pt_error_free(last);
    return NULL;
}

pontis_error *pt_model_manager_open(const pt_serving_settings *settings, pontis_graph *graph,
                                    pt_model_listener listener, pt_model_manager **out) {
    pt_model_manager *manager = *out = malloc(sizeof *manager);
    if (!manager) {
        pontis_graph_close(graph);
        return pt_out_of_memory();
    }
    *manager = (pt_model_manager){.settings = settings,
                                  .listener = listener,
                                  .build = pontis_graph_fingerprint(graph),
                                  .chores = {{manager, .step = watch},
                                             {manager, .step = refresh_items},
                                             {manager, .step = add_new_items}},
                                  .graph = graph,
                                  .version = pontis_graph_version(graph),
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .closing = PTHREAD_COND_INITIALIZER};
    pontis_error *err = replace_model(manager);
    for (chore *own = manager->chores; !err && own < manager->chores + PT_COUNT(manager->chores); own++) {
        err = pt_thread_start(&own->thread, repeat, own);
        own->is_started = !err;
    }
    return err;
}

void pt_model_manager_stop(pt_model_manager *manager) {
    if (!manager) return;
    pthread_mutex_lock(&manager->lock);
    manager->is_closing = true;
    pthread_cond_broadcast(&manager->closing);
    pthread_mutex_unlock(&manager->lock);
    for (size_t i = 0; i < PT_COUNT(manager->chores); i++)
        if (manager->chores[i].is_started) pthread_join(manager->chores[i].thread, NULL);
}

void pt_model_manager_close(pt_model_manager *manager) {
    if (!manager) return;
    pt_served_model_release(manager->served);
    pontis_graph_close(manager->graph);
    pt_error_free(manager->outage);
    free(manager);
}

void pt_model_manager_write_metrics(pt_model_manager *manager, pt_exposition *metrics) {
    pt_served_model *served = pt_model_manager_model(manager);
    char labels[96];
    snprintf(labels, sizeof labels, "{model=\"%016" PRIx64 "\",fingerprint=\"%016" PRIx64 "\"}",
             served->fingerprint, pontis_graph_fingerprint(served->session.graph));
    pt_exposition_gauge(metrics, "pontis_model_info", labels, 1,
                        "The model that it serves, and the build of the graph.");
    pt_exposition_counter(metrics, "pontis_model_loads_total", (double)manager->loads,
                          "Models that have taken over.");
    pt_exposition_counter(metrics, "pontis_model_load_failures_total", (double)manager->failed_loads,
                          "Loads that failed, after which the old model stayed.");
    pt_exposition_gauge(metrics, "pontis_graph_version", "", (double)manager->version,
                        "The newest version that it has seen.");
    pt_served_model_release(served);
}
