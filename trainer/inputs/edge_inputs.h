/* What a model reads of an edge: a row of --dim values from its type, its columns, its weight and its age.
 * The last two are named "weight" and "time" among the columns. */
#pragma once

#include "trainer/inputs/reader.h"

#define PT_WEIGHT_INPUT "weight"
#define PT_AGE_WIDTH 16

/* Ages are measured against the length of the train period, so the unit of the times does not matter. */
typedef struct {
    double tick;        /* the shortest age that is told from none */
    int64_t now;        /* for what has no cut-off: about the time of the newest train edge */
    int64_t window_end; /* likewise, but a stray time would leave a window empty, and does not count */
} pt_clock;

/* The period is saved with the model. */
pontis_error *pt_clock_set(pt_clock *clock, const pt_input_setup *setup);
/* A fixed encoding, as in GraphMixer (Cong et al., 2023): cosines of the age's logarithm. An edge without a
 * time gets zeros. */
void pt_encode_age(const pt_clock *clock, int64_t time, int64_t cutoff, float out[static PT_AGE_WIDTH]);

/* Zeroed is unused. */
typedef struct {
    pt_inputs columns;
    const pt_clock *clock; /* NULL unless ages are read */
    bool reads_weights;
    pt_variable of_facts; /* projects ages and weights */
    pt_arena memory;
} pt_edge_inputs;

static inline bool pt_edge_inputs_are_used(const pt_edge_inputs *inputs) {
    return inputs->columns.layout_count > 0;
}

/* `names` are the value of `option`, or NULL for the type alone. The setup's own `inputs` are ignored. */
pontis_error *pt_edge_inputs_open(pt_edge_inputs *inputs, pt_input_setup setup, const char *scope,
                                  const char *option, const char *names, const pt_clock *clock);
void pt_edge_inputs_free(pt_edge_inputs *inputs);

typedef struct {
    uint64_t handle;
    uint32_t type;
    float weight;
    int64_t time, cutoff;
} pt_listed_edge;

/* Some edges of a batch, and their inputs. Zeroed is empty. Threads: one at a time. */
typedef struct {
    const pt_edge_inputs *inputs;
    pt_buffer handles, types, facts;
    pt_fetched_inputs columns;
} pt_edge_list;

/* Makes room for `count` edges, each of which must be set before the list is fetched. */
pontis_error *pt_edge_list_resize(pt_edge_list *list, const pt_edge_inputs *inputs, size_t count);
void pt_edge_list_set(pt_edge_list *list, size_t i, pt_listed_edge edge);
pontis_error *pt_edge_list_fetch(pt_edge_list *list);
/* [edges, dim]. `reader` is that of the list's columns; the rest is as for pt_inputs_read(). */
pt_tensor *pt_edge_list_read(const pt_edge_list *list, pt_input_reader *reader, const pt_weights *weights,
                             pt_lookups *lookups, uint64_t key);
void pt_edge_list_free(pt_edge_list *list);
