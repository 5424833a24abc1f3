/* A saved model, loaded on one build of a graph. It never changes, and goes when its last user lets it go. */
#pragma once

#include "client/queries/time_split.h"
#include "trainer/export/encoding.h"
#include "trainer/loop/saved.h"
#include "trainer/models/query_vector.h"

typedef struct {
    const char *model_dir, *fanouts, *recommend_types;
    size_t workers, request_memory;
    double poll_every, refresh_every;
    pt_precision precision;
    bool is_pinned; /* to the version that the graph was opened at */
} pt_serving_settings;

/* How a node's neighbours are chosen. */
typedef struct {
    const char *fanouts; /* NULL for those of scoring */
    bool replace;
    bool is_as_exported;
} pt_neighbor_choice;

typedef struct pt_served_model {
    atomic_size_t users;
    const pt_serving_settings *settings;
    pt_session session;
    pt_saved_model saved;
    uint64_t stamp; /* pt_model_stamp_read() before it was loaded */
    uint64_t fingerprint;

    pt_layer_widths widths;
    pt_neighbor_choice usual, as_exported;
    pt_scoring_rule rule; /* without a relation */
    pt_period period;     /* of the train edges, if it reads times. So are the next two */
    int64_t latest_time;  /* of any edge of the build */
    bool *has_times;      /* of each edge type; else NULL */
    struct pt_item_catalog *catalog;

    pthread_mutex_t lock;
    pontis_graph *newest;
    pt_arena memory;
} pt_served_model;

/* Changes with anything that a load would read. */
pontis_error *pt_model_stamp_read(const char *model_dir, uint64_t *out);
/* The settings outlive it. Release *out even after a failure. */
pontis_error *pt_served_model_load(const pt_serving_settings *settings, pontis_graph *graph,
                                   pt_served_model **out);
void pt_served_model_release(pt_served_model *served);

static inline pt_served_model *pt_served_model_share(pt_served_model *served) {
    served->users++;
    return served;
}

/* Opens the newest version of its build. Threads: any. */
pontis_error *pt_served_model_newest(pt_served_model *served, pontis_graph **out);
/* For fan-outs as a request gives them, which *out borrows; or for NULL. */
pontis_error *pt_choose_neighbors(const pt_served_model *served, const char *fanouts,
                                  pt_neighbor_choice *out);
