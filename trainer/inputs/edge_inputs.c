#include "trainer/inputs/edge_inputs.h"

#include <math.h>

#include "client/queries/time_split.h"
#include "graph_engine/format/schema.h"

#define TICKS_IN_PERIOD 0x1p24 /* a second in half a year */
/* Ages past a quarter of the period are alike. Training has few of them, and a cosine that it has not seen
 * would mean anything to the model later on, when they are common. */
#define OCTAVES 22
/* A clock that counts from 1970 does not advance by such a factor, so the unit has changed. */
#define LEAST_EPOCH 1e8F
#define OTHER_UNIT 300

pontis_error *pt_clock_set(pt_clock *clock, const pt_input_setup *setup) {
    float *length = NULL, *end = NULL;
    bool known = false;
    pt_period train;
    pontis_error *err = pt_statistics_get(setup->statistics, "period", 1, &length, &known);
    if (!err) err = pt_statistics_get(setup->statistics, "period_end", 1, &end, &known);
    if (!err) err = pt_edge_period(setup->graph, NULL, PONTIS_SPLIT_TRAIN, &train);
    if (err) return err;
    /* Without the strays, since one time of 0 would stretch it by decades. */
    if (!known) *length = (float)fmax((double)train.usual_last - (double)train.usual_first, 1);
    if (!known) *end = (float)train.usual_last;
    const float larger = fmaxf(*end, (float)train.usual_last), smaller = fminf(*end, (float)train.usual_last);
    if (train.first <= train.last && larger >= LEAST_EPOCH && larger > OTHER_UNIT * smaller)
        return PT_ERROR(
            PT_EMISMATCH,
            "the model has learned from times such as %.0f, and this graph has times such as %" PRId64
            ": import it with the same unit or --time_unit",
            *end, train.usual_last);
    *clock =
        (pt_clock){.tick = *length / TICKS_IN_PERIOD, .now = train.last, .window_end = train.likely_last};
    return NULL;
}

void pt_encode_age(const pt_clock *clock, int64_t time, int64_t cutoff, float out[static PT_AGE_WIDTH]) {
    if (cutoff == INT64_MAX) cutoff = clock->now;
    const uint64_t age = cutoff > time ? (uint64_t)cutoff - (uint64_t)time : 0;
    const float first = cosf((float)M_PI * fminf(log2f(1 + (float)((double)age / clock->tick)) / OCTAVES, 1));
    out[0] = time != PT_NO_TIME;
    out[1] = out[0] * first;
    for (size_t k = 2; k < PT_AGE_WIDTH; k++) out[k] = 2 * first * out[k - 1] - out[k - 2];
}

static size_t fact_count(const pt_edge_inputs *inputs) {
    return (inputs->clock ? PT_AGE_WIDTH : 0U) + inputs->reads_weights;
}

/* Leaves only the columns among the names. A column of the graph's own that is named weight comes first. */
static pontis_error *take_facts(pt_edge_inputs *inputs, const pt_input_setup *setup, const pt_clock *clock,
                                pt_text_list *names) {
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const bool is_column = pt_first_column(setup->graph, PONTIS_EDGES, name) != PT_NO_COLUMN;
        if (!is_column && !strcmp(name, PT_TIME_COLUMN)) {
            if (!pontis_graph_has_edge_times(setup->graph))
                return PT_ERROR(PT_EINVAL, "the edges have no time");
            inputs->clock = clock;
        } else if (!is_column && !strcmp(name, PT_WEIGHT_INPUT)) {
            if (!pontis_graph_has_weights(setup->graph, PONTIS_EDGES))
                return PT_ERROR(PT_EINVAL, "the edges have no weight");
            inputs->reads_weights = true;
        } else {
            names->items[kept++] = name;
        }
    }
    names->count = kept;
    return NULL;
}

pontis_error *pt_edge_inputs_open(pt_edge_inputs *inputs, pt_input_setup setup, const char *scope,
                                  const char *option, const char *names, const pt_clock *clock) {
    pt_text_list columns = {0};
    setup.inputs = &inputs->columns;
    pontis_error *err = names && *names ? pt_names_split(&inputs->memory, option, names, &columns) : NULL;
    if (err) return err;
    err = take_facts(inputs, &setup, clock, &columns);
    if (!err) err = pt_inputs_open_for_edges(&setup, scope, columns);
    inputs->of_facts = (pt_variable){.name = pt_arena_printf(&inputs->memory, "%s/facts", scope),
                                     .rows = fact_count(inputs),
                                     .cols = setup.settings->dim,
                                     .initializer = PT_INIT_GLOROT};
    if (!err && !inputs->of_facts.name) err = pt_out_of_memory();
    if (!err && fact_count(inputs)) err = pt_weights_declare(setup.weights, inputs->of_facts);
    return pt_error_prefix(err, "%s", option);
}

void pt_edge_inputs_free(pt_edge_inputs *inputs) {
    pt_inputs_free(&inputs->columns);
    pt_arena_free(&inputs->memory);
}

pontis_error *pt_edge_list_resize(pt_edge_list *list, const pt_edge_inputs *inputs, size_t count) {
    pontis_error *err = list->inputs ? NULL : pt_fetched_inputs_init(&list->columns, &inputs->columns);
    list->inputs = inputs;
    if (!err) err = pt_buffer_resize(&list->handles, count, sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&list->types, count, sizeof(uint32_t));
    return err ? err : pt_buffer_resize(&list->facts, count * fact_count(inputs), sizeof(float));
}

void pt_edge_list_set(pt_edge_list *list, size_t i, pt_listed_edge edge) {
    const pt_edge_inputs *inputs = list->inputs;
    ((uint64_t *)list->handles.data)[i] = edge.handle;
    ((uint32_t *)list->types.data)[i] = edge.type;
    if (!fact_count(inputs)) return;
    float *facts = (float *)list->facts.data + i * fact_count(inputs);
    if (inputs->reads_weights) *facts++ = log1pf(edge.weight);
    if (inputs->clock) pt_encode_age(inputs->clock, edge.time, edge.cutoff, facts);
}

static size_t edge_count(const pt_edge_list *list) {
    return list->handles.size / sizeof(uint64_t);
}

pontis_error *pt_edge_list_fetch(pt_edge_list *list) {
    return pt_inputs_fetch(&list->inputs->columns, list->handles.data, edge_count(list), &list->columns);
}

pt_tensor *pt_edge_list_read(const pt_edge_list *list, pt_input_reader *reader, const pt_weights *weights,
                             pt_lookups *lookups, uint64_t key) {
    pt_tape *tape = lookups->tape;
    const size_t count = edge_count(list), facts = fact_count(list->inputs);
    const pt_input_nodes edges = {.fetched = &list->columns,
                                  .nodes = list->handles.data,
                                  .types = list->types.data,
                                  .count = count,
                                  .batch_count = count};
    pt_tensor *rows = pt_inputs_read(reader, &edges, weights, lookups, key);
    if (!facts) return rows;
    const pt_term terms[] = {{rows, NULL},
                             {pt_constant(tape, list->facts.data, count, facts),
                              pt_weights_tensor(weights, tape, list->inputs->of_facts)}};
    return pt_linear(tape, count, terms, PT_COUNT(terms), NULL, PT_IDENTITY);
}

void pt_edge_list_free(pt_edge_list *list) {
    if (list->inputs) pt_fetched_inputs_free(&list->columns, &list->inputs->columns);
    pt_buffer_free(&list->handles);
    pt_buffer_free(&list->types);
    pt_buffer_free(&list->facts);
}
