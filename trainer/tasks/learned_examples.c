#include "trainer/tasks/learned_examples.h"

#define SAMPLE_SIZE 256
#define STRAYS_AMONG 16 /* exact shares move a few edges whenever a graph grows */

enum { SOURCE, TARGET, TYPE, TIME, FIELDS }; /* the texts of an edge */

static bool learns_nodes(const pt_model *model) {
    return model->task == &pt_node_task;
}

static const char *member_of(const pt_model *model) {
    return learns_nodes(model) ? "learned_nodes" : "learned_edges";
}

static pontis_error *sample_nodes(pt_model *model) {
    pt_arena *memory = &model->objective.memory;
    pontis_result *nodes = model->read, *ids = model->scratch;
    pontis_error *err = pontis_pass_read(model->graph, PONTIS_NODES, 0, SAMPLE_SIZE, 0,
                                         model->objective.passes[PONTIS_SPLIT_TRAIN], nodes);
    const size_t count = pontis_result_rows(nodes);
    const char **texts = (const char **)pt_arena_alloc(memory, count, sizeof *texts);
    if (err || !texts) return err ? err : pt_out_of_memory();
    err = pontis_node_ids(model->graph, pontis_result_nodes(nodes), count, ids);
    for (size_t i = 0; !err && i < count; i++) {
        texts[i] =
            pt_arena_strdup(memory, (const char *)pontis_result_values(ids) + pontis_result_offsets(ids)[i]);
        if (!texts[i]) err = pt_out_of_memory();
    }
    if (!err) model->learned_examples = (pt_text_list){texts, count};
    return err;
}

static pontis_error *sample_edges(pt_model *model) {
    pontis_graph *graph = model->graph;
    pt_arena *memory = &model->objective.memory;
    pontis_result *edges = model->read, *ids = model->scratch;
    pontis_error *err = pontis_pass_read(graph, PONTIS_EDGES, 0, SAMPLE_SIZE, 0,
                                         model->objective.passes[PONTIS_SPLIT_TRAIN], edges);
    const size_t count = pontis_result_rows(edges);
    const char **texts = (const char **)pt_arena_alloc(memory, count * FIELDS, sizeof *texts);
    if (err || !texts) return err ? err : pt_out_of_memory();
    for (size_t end = SOURCE; !err && end <= TARGET; end++) {
        err = pontis_node_ids(graph, (end ? pontis_result_nodes : pontis_result_sources)(edges), count, ids);
        for (size_t i = 0; !err && i < count; i++)
            texts[i * FIELDS + end] = pt_arena_strdup(memory, (const char *)pontis_result_values(ids) +
                                                                  pontis_result_offsets(ids)[i]);
    }
    for (size_t i = 0; !err && i < count; i++) {
        const char **own = texts + i * FIELDS;
        own[TYPE] = pontis_type_name(graph, PONTIS_EDGES, pontis_result_types(edges)[i]);
        own[TIME] = pt_arena_printf(memory, "%" PRId64, pontis_result_times(edges)[i]);
        if (!own[SOURCE] || !own[TARGET] || !own[TIME]) err = pt_out_of_memory();
    }
    if (!err) model->learned_examples = (pt_text_list){texts, count * FIELDS};
    return err;
}

static pontis_error *is_node_held_out(pt_model *model, yajl_val saved, bool *out) {
    const char *id = YAJL_GET_STRING(saved);
    if (!id) return PT_ERROR(PT_EDATA, "the model's learned nodes are damaged");
    pontis_error *err = pontis_find_nodes(model->graph, &id, 1, model->read);
    if (err || *pontis_result_nodes(model->read) == PONTIS_NO_HANDLE) return err;
    err = pontis_describe_nodes(model->graph, pontis_result_nodes(model->read), 1, model->scratch);
    *out = !err && *pontis_result_splits(model->scratch) >= PONTIS_SPLIT_VALID;
    return err;
}

static pontis_error *is_edge_held_out(pt_model *model, const pontis_options *held_out, yajl_val *saved,
                                      bool *out) {
    const char *texts[FIELDS];
    for (size_t f = 0; f < FIELDS; f++)
        if (!(texts[f] = YAJL_GET_STRING(saved[f])))
            return PT_ERROR(PT_EDATA, "the model's learned edges are damaged");
    pontis_error *err = pontis_find_nodes(model->graph, texts, 2, model->read);
    const uint64_t *ends = pontis_result_nodes(model->read);
    if (err || ends[SOURCE] == PONTIS_NO_HANDLE || ends[TARGET] == PONTIS_NO_HANDLE) return err;
    pontis_result *found = model->scratch;
    err = pontis_find_edges(model->graph, ends + SOURCE, ends + TARGET, NULL, 1, held_out, found);
    int64_t time = 0;
    for (size_t e = 0; !err && e < pontis_result_items(found); e++)
        *out |=
            pt_parse_i64(texts[TIME], strlen(texts[TIME]), &time) && time == pontis_result_times(found)[e] &&
            !strcmp(texts[TYPE], pontis_type_name(model->graph, PONTIS_EDGES, pontis_result_types(found)[e]));
    return err;
}

static pontis_error *compare_saved_sample(pt_model *model) {
    yajl_val saved = pt_json_find(model->saved, member_of(model));
    const size_t count = YAJL_IS_ARRAY(saved) ? saved->u.array.len / (learns_nodes(model) ? 1 : FIELDS) : 0;
    pontis_options *held_out = NULL;
    pontis_error *err =
        pt_model_options(model, (pt_named_value[]){{"edge_splits", "valid,test"}, {0}}, &held_out);
    size_t leaked = 0;
    for (size_t i = 0; !err && i < count; i++) {
        bool is_leaked = false;
        err = learns_nodes(model)
                  ? is_node_held_out(model, saved->u.array.values[i], &is_leaked)
                  : is_edge_held_out(model, held_out, saved->u.array.values + i * FIELDS, &is_leaked);
        leaked += is_leaked;
    }
    if (leaked > count / STRAYS_AMONG) model->leaked_percent = 100 * leaked / count;
    return err;
}

pontis_error *pt_learned_examples_open(pt_model *model) {
    const char *task = model->settings->task;
    const bool learns_edges = model->inputs.embeds_nodes && (!strcmp(task, "link") || !strcmp(task, "edge"));
    if (!learns_edges && !learns_nodes(model)) return NULL;
    pontis_error *err = model->is_of_other_version || (learns_edges && model->is_warm_start)
                            ? compare_saved_sample(model)
                            : NULL;
    return err ? err : learns_edges ? sample_edges(model) : sample_nodes(model);
}

pontis_error *pt_learned_examples_check(const pt_model *model) {
    if (!model->leaked_percent) return NULL;
    const char *examples = learns_nodes(model) ? "nodes" : "edges";
    return PT_ERROR(PT_EMISMATCH,
                    "about %zu%% of the %s that the model has learned are now held out, so its scores "
                    "would be too good: keep the old %s in train, %s, or train afresh",
                    model->leaked_percent, examples, examples,
                    model->is_of_other_version ? "stay on the model's --graph_version"
                                               : "import without a split");
}

void pt_learned_examples_describe(const pt_model *model, pt_json_writer *json) {
    if (!model->learned_examples.count) return;
    pt_json_begin_array(json, member_of(model));
    for (size_t i = 0; i < model->learned_examples.count; i++)
        pt_json_string(json, NULL, model->learned_examples.items[i]);
    pt_json_end_array(json);
}
