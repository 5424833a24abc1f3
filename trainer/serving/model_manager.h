/* The model that is being served. Threads of its own replace it when its folder has another or the graph has
 * a new build, and keep its catalog up with the graph. */
#pragma once

#include "common/net/monitor/monitor.h"
#include "trainer/serving/served_model.h"

typedef struct pt_model_manager pt_model_manager;

/* What it tells its owner, on one of its threads. */
typedef struct {
    void (*has_swapped)(void *context);
    void (*graph_is)(void *context, const char *outage); /* NULL when it answers again */
    void *context;
} pt_model_listener;

/* Loads the first model. It takes over the graph, and the settings outlive it. Close *out even after a
 * failure. */
pontis_error *pt_model_manager_open(const pt_serving_settings *settings, pontis_graph *graph,
                                    pt_model_listener listener, pt_model_manager **out);
/* Ends its threads. It waits for a load that is under way, which a request to stop cuts short. */
void pt_model_manager_stop(pt_model_manager *manager);
/* After that. */
void pt_model_manager_close(pt_model_manager *manager);

/* Shares it with the caller. Threads: any, here and below. */
pt_served_model *pt_model_manager_model(pt_model_manager *manager);
/* Why the graph has no newest version just now, or NULL. It does not wait. */
pontis_error *pt_model_manager_outage(pt_model_manager *manager);
/* The servers of an old build may be gone before the model has been loaded on the new one. This waits for
 * that, and tells whether another model has taken over. */
bool pt_model_manager_await_move(pt_model_manager *manager, const pt_served_model *old, double deadline);
void pt_model_manager_write_metrics(pt_model_manager *manager, pt_exposition *metrics);
