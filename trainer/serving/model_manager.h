/* The model that is being served. Threads of its own replace it when its folder has another or the graph has
 * a new build, and keep its catalog up with the graph. */
#pragma once

#include "common/net/monitor/monitor.h"
#include "trainer/serving/served_model.h"

typedef struct pt_model_manager pt_model_manager;

/* Loads the first model. It takes over the graph, and the settings outlive it. `on_swap` is called after each
 * replacement. Close *out even after a failure. */
pontis_error *pt_model_manager_open(const pt_serving_settings *settings, pontis_graph *graph,
                                    void (*on_swap)(void *context), void *context, pt_model_manager **out);
/* It waits for a load that is under way, which a request to stop cuts short. */
void pt_model_manager_close(pt_model_manager *manager);

/* Shares it with the caller. Threads: any, here and below. */
pt_served_model *pt_model_manager_model(pt_model_manager *manager);
void pt_model_manager_write_metrics(pt_model_manager *manager, pt_exposition *metrics);
