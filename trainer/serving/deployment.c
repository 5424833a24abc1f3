#include "trainer/serving/deployment.h"

#include <math.h>

#include "client/core/graph.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/serving/answer.h"
#include "trainer/serving/item_catalog.h"

#define TRIAL_NODES 16
#define SECONDS_BETWEEN_CHORES 0.25
#define SECONDS_BEFORE_RETRY 10.0 /* of a model that did not load, and has not changed */

typedef struct {
    pt_deployment *deployment;
    pontis_error *(*step)(pt_deployment *deployment);
    pthread_t thread;
    bool is_started;
} chore;

struct pt_deployment {
    const pt_serving_settings *settings;
    void (*on_swap)(void *context);
    void *context;
    chore chores[3]; /* each has a thread, since any may take minutes */

    /* The watcher's. */
    pontis_graph *graph;
    uint64_t failed_stamp;
    double next_poll_at, retry_at;
    _Atomic uint64_t loads, failed_loads, version;

    pthread_mutex_t lock;
    pthread_cond_t closing;
    bool is_closing;
    pt_served_model *served;
};

pt_served_model *pt_deployment_model(pt_deployment *deployment) {
    pthread_mutex_lock(&deployment->lock);
    pt_served_model *served = deployment->served ? pt_served_model_share(deployment->served) : NULL;
    pthread_mutex_unlock(&deployment->lock);
    return served;
}

/* A model that gives no finite result at all is broken. One node's fault, or its size, is that node's. */
static pontis_error *try_out(pt_encoder *encoder) {
    const pt_encoding how = {encoder->served->usual, .deadline = INFINITY};
    pontis_error *err =
        pontis_pass_read(encoder->model.graph, PONTIS_NODES, 0, TRIAL_NODES, 0, NULL, encoder->found);
    const size_t count = pontis_result_rows(encoder->found);
    if (!err) err = pt_encode_nodes(encoder, &how, pontis_result_nodes(encoder->found), count);
    for (size_t i = 0; !err && i < count; i++) {
        pontis_error *fault =
            pt_require_finite("", pt_embedding_at(encoder, i), encoder->served->widths.embedding);
        const bool is_finite = !fault;
        pt_error_free(fault);
        if (is_finite) return NULL;
    }
    return err || !count ? pt_error_ignore(err, PT_ELIMIT)
                         : PT_ERROR(PT_EDATA, "the model's results on this graph are not finite");
}

static pontis_error *prepare(pt_served_model *served, const pt_served_model *old) {
    pt_encoder encoder = {0};
    pontis_error *err = pt_encoder_open(&encoder, served, old ? 1 : 0); /* requests come first */
    if (!err) err = try_out(&encoder);
    if (!err && old && old->stamp == served->stamp)
        served->catalog = pt_item_catalog_share(old->catalog);
    else if (!err)
        err = pt_item_catalog_new(&encoder, old ? old->catalog : NULL, &served->catalog);
    pt_encoder_close(&encoder);
    return err;
}

static pontis_error *replace_model(pt_deployment *deployment) {
    pt_served_model *served = NULL, *old = deployment->served;
    pontis_error *err = pt_served_model_load(deployment->settings, deployment->graph, &served);
    if (!err) err = prepare(served, old);
    if (err) {
        pt_served_model_release(served);
        return err;
    }
    pthread_mutex_lock(&deployment->lock);
    deployment->served = served;
    pthread_mutex_unlock(&deployment->lock);
    deployment->loads++;
    pt_log(PT_LOG_INFO, "serving the model %016" PRIx64 ": %s after epoch %" PRIu64, served->fingerprint,
           served->session.settings.model, served->saved.file.epoch);
    if (old) deployment->on_swap(deployment->context);
    pt_served_model_release(old);
    return NULL;
}

/* This also applies an embedded graph's updates, so that no request finds many waiting. */
static pontis_error *follow_graph(pt_deployment *deployment) {
    pontis_graph *newest = NULL;
    pontis_error *err =
        deployment->settings->is_pinned ? NULL : pontis_graph_at(deployment->graph, PONTIS_NEWEST, &newest);
    if (!newest) return pt_error_prefix(err, "following the graph");
    pontis_graph_close(deployment->graph);
    deployment->graph = newest;
    deployment->version = pontis_graph_version(newest);
    return NULL;
}

static pontis_error *watch(pt_deployment *deployment) {
    pontis_error *err = follow_graph(deployment);
    const bool has_moved = deployment->graph->built != deployment->served->session.graph->built;
    if (err || (!has_moved && pt_now() < deployment->next_poll_at)) return err;
    deployment->next_poll_at = pt_now() + deployment->settings->poll_every;
    uint64_t stamp = 0;
    err = pt_model_stamp_read(deployment->settings->model_dir, &stamp);
    if (!err && stamp == deployment->served->stamp && !has_moved) return NULL;
    if (stamp == deployment->failed_stamp && pt_now() < deployment->retry_at) {
        pt_error_free(err);
        return NULL;
    }
    if (!err) err = replace_model(deployment);
    if (!err) return NULL;
    deployment->failed_loads++;
    deployment->failed_stamp = stamp;
    deployment->retry_at = pt_now() + (pt_is_outage(err) ? 0 : SECONDS_BEFORE_RETRY);
    return pt_error_prefix(err, "staying with the model %016" PRIx64, deployment->served->fingerprint);
}

static pontis_error *with_model(pt_deployment *deployment, pontis_error *(*step)(pt_served_model *served)) {
    pt_served_model *served = pt_deployment_model(deployment);
    pontis_error *err = step(served);
    pt_served_model_release(served);
    return err;
}

static pontis_error *refresh_items(pt_deployment *deployment) {
    return with_model(deployment, pt_item_catalog_refresh);
}

static pontis_error *add_new_items(pt_deployment *deployment) {
    return with_model(deployment, pt_item_catalog_add_new);
}

/* False once it is closing. */
static bool rest(pt_deployment *deployment) {
    const double until = pt_now() + SECONDS_BETWEEN_CHORES;
    pthread_mutex_lock(&deployment->lock);
    while (!deployment->is_closing && pt_wait_until(&deployment->closing, &deployment->lock, until)) continue;
    const bool goes_on = !deployment->is_closing;
    pthread_mutex_unlock(&deployment->lock);
    return goes_on;
}

/* A failure that goes on is logged once. */
static void *repeat(void *context) {
    const chore *own = context;
    pontis_error *last = NULL;
    while (rest(own->deployment)) {
        pontis_error *err = pt_error_ignore(own->step(own->deployment), PT_ECANCELLED);
        if (!err) continue;
        if (!last || strcmp(last->message, err->message) != 0) pt_log(PT_LOG_WARNING, "%s", err->message);
        pt_error_free(last);
        last = err;
    }
    pt_error_free(last);
    return NULL;
}

pontis_error *pt_deployment_open(const pt_serving_settings *settings, pontis_graph *graph,
                                 void (*on_swap)(void *context), void *context, pt_deployment **out) {
    pt_deployment *deployment = *out = malloc(sizeof *deployment);
    if (!deployment) {
        pontis_graph_close(graph);
        return pt_out_of_memory();
    }
    *deployment = (pt_deployment){.settings = settings,
                                  .on_swap = on_swap,
                                  .context = context,
                                  .chores = {{deployment, .step = watch},
                                             {deployment, .step = refresh_items},
                                             {deployment, .step = add_new_items}},
                                  .graph = graph,
                                  .version = pontis_graph_version(graph),
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .closing = PTHREAD_COND_INITIALIZER};
    pontis_error *err = replace_model(deployment);
    for (chore *own = deployment->chores; !err && own < deployment->chores + PT_COUNT(deployment->chores);
         own++) {
        err = pt_thread_start(&own->thread, repeat, own);
        own->is_started = !err;
    }
    return err;
}

void pt_deployment_close(pt_deployment *deployment) {
    if (!deployment) return;
    pthread_mutex_lock(&deployment->lock);
    deployment->is_closing = true;
    pthread_cond_broadcast(&deployment->closing);
    pthread_mutex_unlock(&deployment->lock);
    for (size_t i = 0; i < PT_COUNT(deployment->chores); i++)
        if (deployment->chores[i].is_started) pthread_join(deployment->chores[i].thread, NULL);
    pt_served_model_release(deployment->served);
    pontis_graph_close(deployment->graph);
    free(deployment);
}

void pt_deployment_write_metrics(pt_deployment *deployment, pt_exposition *metrics) {
    pt_served_model *served = pt_deployment_model(deployment);
    char labels[96];
    snprintf(labels, sizeof labels, "{model=\"%016" PRIx64 "\",fingerprint=\"%016" PRIx64 "\"}",
             served->fingerprint, pontis_graph_fingerprint(served->session.graph));
    pt_exposition_gauge(metrics, "pontis_model_info", labels, 1,
                        "The model that it serves, and the build of the graph.");
    pt_exposition_counter(metrics, "pontis_model_loads_total", (double)deployment->loads,
                          "Models that have taken over.");
    pt_exposition_counter(metrics, "pontis_model_load_failures_total", (double)deployment->failed_loads,
                          "Loads that failed, after which the old model stayed.");
    pt_exposition_gauge(metrics, "pontis_graph_version", "", (double)deployment->version,
                        "The newest version that it has seen.");
    pt_served_model_release(served);
}
