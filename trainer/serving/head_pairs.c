/* Pairs for a pair head. It reads a pair's columns as it reads an edge's, so the pairs become edges of an
 * overlay that nothing else sees. */
#include <xxhash.h>

#include "common/base/row_map.h"
#include "trainer/serving/call.h"

static void write_pair(const pt_model_runner *runner, const pt_serving_call *call, const char *const ids[2],
                       yajl_val given, pt_json_writer *record) {
    pt_json_begin_object(record, NULL);
    if (call->edge_type != PONTIS_NO_TYPE)
        pt_json_string(record, "type", pontis_type_name(runner->model.graph, PONTIS_EDGES, call->edge_type));
    for (size_t i = 0; YAJL_IS_OBJECT(given) && i < given->u.object.len; i++)
        pt_json_value(record, given->u.object.keys[i], given->u.object.values[i]);
    pt_json_string(record, "src", ids[0]);
    pt_json_string(record, "dst", ids[1]);
    pt_json_end_object(record);
}

static pt_asked_pair pair_of_row(const pt_brought_rows *rows, size_t number) {
    const pt_update_row *row = pt_update_row_at(&rows->batch, PT_ADD_EDGES, number);
    return (pt_asked_pair){{row->handles[0], row->handles[1]},
                           .type = row->type,
                           .time = row->time,
                           .edge = pt_overlay_edge(rows->graph, number)};
}

static pontis_error *check_type(const pt_model *model, uint32_t type) {
    return pt_predicts_edge_type(model, type) && model->example_inputs.columns.reads_type[type]
               ? NULL
               : PT_ERROR(PT_EINVAL, "the model has not learned edges of the type \"%s\"",
                          pontis_type_name(model->graph, PONTIS_EDGES, type));
}

/* A column that the model reads of a pair of this type, and that the pair lacks; or NULL. */
static const char *find_absent_column(const pt_model *model, uint32_t type, yajl_val pair, pt_arena *memory) {
    const pt_inputs *inputs = &model->example_inputs.columns;
    const pt_input_layout *layout = &inputs->layouts[inputs->layout_of_type[type]];
    for (size_t p = 0; p < layout->part_count; p++) {
        const char *name = inputs->names.items[layout->parts[p].column];
        const char *key = pt_is_reserved_key(PT_EDGES, name) ? pt_arena_printf(memory, ":%s", name) : name;
        if (!key || !pt_json_find(pair, key)) return name;
    }
    return model->example_inputs.reads_weights && !pt_json_find(pair, PT_WEIGHT_INPUT) ? PT_WEIGHT_INPUT
                                                                                       : NULL;
}

static uint64_t key_of(const pontis_graph *graph, const uint64_t ends[2], uint32_t type) {
    const bool turns = pontis_type_reverse(graph, type) == type && ends[0] > ends[1];
    return XXH3_64bits_withSeed((uint64_t[]){ends[turns], ends[!turns]}, 2 * sizeof *ends, type);
}

/* From their ends and type to the last such row, as the stamp. */
static pontis_error *index_brought_edges(const pt_brought_rows *rows, pt_row_map *out) {
    const pt_update_batch *batch = &rows->batch;
    for (size_t number = 0; number < pt_update_row_count(batch, PT_ADD_EDGES); number++) {
        const pt_update_row *row = pt_update_row_at(batch, PT_ADD_EDGES, number);
        pt_keyed_row *place =
            pt_row_map_get(out, key_of(rows->graph, row->handles, row->type), &(bool){false});
        if (!place) return pt_out_of_memory();
        place->stamp = number;
    }
    return NULL;
}

/* A pair is the last edge that the request brings between its ends, unless both have times of their own. It
 * takes that edge's time, so as not to have its answer in its past. Two ids alone take its columns too. */
static pontis_error *complete_pair(const pt_model *model, pt_serving_call *call, yajl_val given,
                                   const pt_row_map *brought, pt_asked_pair *pair) {
    const char *absent = find_absent_column(model, pair->type, given, &call->request.memory);
    const pt_keyed_row *last =
        pt_row_map_find_next(brought, &(uint64_t){key_of(model->graph, pair->ends, pair->type)}, 1);
    if (absent && !(last && YAJL_IS_ARRAY(given)))
        return PT_ERROR(PT_EINVAL,
                        "the model reads the column \"%s\": write the pair as an object with \"src\", "
                        "\"dst\" and that, or null for it",
                        absent);
    if (!last) return NULL;
    const pt_update_row *edge = pt_update_row_at(&call->brought.batch, PT_ADD_EDGES, last->stamp);
    if (model->settings->temporal && edge->time == PT_NO_TIME)
        return PT_ERROR(PT_EINVAL, "its row of \"edges\" has a time of null, and so would be its own past");
    if (absent) pair->edge = pt_overlay_edge(call->brought.graph, last->stamp);
    const bool has_time = pair->time != PT_NO_TIME || call->how.has_time;
    if (absent || !has_time || !edge->has_time)
        pair->time = pair->time == PT_NO_TIME ? edge->time : PT_MIN(pair->time, edge->time);
    return NULL;
}

static pontis_error *score(pt_model_runner *runner, const pt_serving_call *call,
                           const pt_brought_rows *examples, pt_asked_pair *pairs, size_t count) {
    const int64_t usual_time =
        call->how.has_time ? call->how.time : pt_time_now(runner->served, runner->model.graph);
    for (size_t i = 0; i < count; i++)
        if (pairs[i].time == PT_NO_TIME) pairs[i].time = usual_time;
    runner->model.example_inputs.columns.graph = examples->graph;
    pontis_error *err = pt_encode_pairs(runner, &call->how, pairs, count);
    runner->model.example_inputs.columns.graph = runner->model.graph;
    return err;
}

static pontis_error *open_examples(const pt_model_runner *runner, const pt_serving_call *call,
                                   const char *const *ids, const yajl_val *given, size_t count,
                                   pt_brought_rows *out) {
    pt_json_writer record = {0};
    pt_brought_rows_begin(&record);
    pt_json_begin_array(&record, "edges");
    for (size_t i = 0; i < count; i++) write_pair(runner, call, ids + 2 * i, given[i], &record);
    pt_json_end_array(&record);
    return pt_error_prefix(
        pt_brought_rows_open(runner->served, runner->model.graph, &record, PT_NO_TIME, out),
        "reading the pairs as edges");
}

pontis_error *pt_score_asked_pairs(pt_model_runner *runner, pt_serving_call *call) {
    const size_t count = call->request.ids.count / 2;
    const yajl_val *given = call->request.pairs->u.array.values;
    pt_asked_pair *pairs = pt_arena_alloc(&call->request.memory, count + 1, sizeof *pairs);
    if (!pairs) return pt_out_of_memory();
    pt_brought_rows examples = {0};
    pt_row_map brought = {.row_bytes = pt_keyed_row_bytes(0)};
    pontis_error *err = open_examples(runner, call, call->request.ids.items, given, count, &examples);
    if (!err) err = index_brought_edges(&call->brought, &brought);
    for (size_t i = 0; !err && i < count; i++) {
        pairs[i] = pair_of_row(&examples, i);
        err = check_type(&runner->model, pairs[i].type);
        if (!err) err = complete_pair(&runner->model, call, given[i], &brought, &pairs[i]);
        err = pt_error_prefix(err, "\"pairs\": item %zu", i + 1);
    }
    if (!err) err = score(runner, call, &examples, pairs, count);
    pt_row_map_free(&brought);
    pt_brought_rows_close(&examples);
    return err;
}

/* They show nothing of themselves but their type, so one edge stands for all. */
pontis_error *pt_score_targets(pt_model_runner *runner, pt_serving_call *call, size_t source,
                               const char *first_id, const uint64_t *targets, size_t count) {
    pt_asked_pair *pairs = malloc(count * sizeof *pairs);
    pt_brought_rows example = {0};
    pontis_error *err = pairs ? pt_require_edge_type(call) : pt_out_of_memory();
    if (!err) err = check_type(&runner->model, call->edge_type);
    if (!err)
        err = open_examples(runner, call, (const char *[]){call->request.ids.items[source], first_id},
                            &(yajl_val){NULL}, 1, &example);
    for (size_t i = 0; !err && i < count; i++) {
        pairs[i] = pair_of_row(&example, 0);
        pairs[i].ends[1] = targets[i];
    }
    if (!err) err = score(runner, call, &example, pairs, count);
    pt_brought_rows_close(&example);
    free(pairs);
    return err;
}
