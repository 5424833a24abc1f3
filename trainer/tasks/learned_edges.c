#include "trainer/tasks/learned_edges.h"

#define MEMBER "learned_edges"
#define SAMPLE_SIZE 256
#define STRAYS_AMONG 16 /* exact shares move a few edges whenever a graph grows */

enum { SOURCE, TARGET, TYPE, TIME, FIELDS }; /* the texts of an edge */

static pontis_error *take_sample(pt_model *model) {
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
    if (!err) model->learned_edges = (pt_text_list){texts, count * FIELDS};
    return err;
}

static pontis_error *is_held_out(pt_model *model, const pontis_options *held_out, yajl_val *saved,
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

static pontis_error *check_saved_sample(pt_model *model) {
    yajl_val saved = pt_json_find(model->saved, MEMBER);
    const size_t count = YAJL_IS_ARRAY(saved) ? saved->u.array.len / FIELDS : 0;
    pontis_options *held_out = NULL;
    pontis_error *err =
        pt_model_options(model, (pt_named_value[]){{"edge_splits", "valid,test"}, {0}}, &held_out);
    size_t leaked = 0;
    for (size_t i = 0; !err && i < count; i++) {
        bool is_leaked = false;
        err = is_held_out(model, held_out, saved->u.array.values + i * FIELDS, &is_leaked);
        leaked += is_leaked;
    }
    if (err || leaked <= count / STRAYS_AMONG) return err;
    return PT_ERROR(PT_EMISMATCH,
                    "about %zu%% of the edges that the model has learned are now held out, so its scores "
                    "would be too good: "
                    "keep the old edges in train, import without a split, or train afresh",
                    100 * leaked / count);
}

pontis_error *pt_learned_edges_open(pt_model *model) {
    const char *task = model->settings->task;
    if (!model->inputs.embeds_nodes || (strcmp(task, "link") != 0 && strcmp(task, "edge") != 0)) return NULL;
    pontis_error *err = model->is_warm_start || model->has_moved ? check_saved_sample(model) : NULL;
    return err ? err : take_sample(model);
}

void pt_learned_edges_describe(const pt_model *model, pt_json_writer *json) {
    if (!model->learned_edges.count) return;
    pt_json_begin_array(json, MEMBER);
    for (size_t i = 0; i < model->learned_edges.count; i++)
        pt_json_string(json, NULL, model->learned_edges.items[i]);
    pt_json_end_array(json);
}
