#include "trainer/tasks/learned_examples.h"

#include "client/core/graph.h"
#include "client/core/options.h"
#include "client/queries/overlaps.h"
#include "common/base/stop.h"
#include "trainer/tasks/graph_id.h"
#include "trainer/tasks/target_edges.h"

#define SMALLEST_SAMPLE 256
#define LARGEST_SAMPLE 2048
#define STRAYS_AMONG 16 /* held-out examples: exact shares move a few whenever a graph grows */
#define CHUNK 4096
#define LEARNED_COUNT "learned_count"

enum { SOURCE, TARGET, TYPE, TIME, FIELDS }; /* the texts of an edge */

static bool learns_nodes(const pt_model *model) {
    return model->task->labels_seeds;
}

static const char *member_of(const pt_model *model) {
    return learns_nodes(model) ? "learned_nodes" : "learned_edges";
}

/* Enough that a split as small as the present ones would hold about 32 of it, were it all learned. */
static size_t sample_size(const pt_model *model) {
    const uint64_t *seeds = model->objective.seeds;
    uint64_t size = SMALLEST_SAMPLE;
    for (size_t split = PONTIS_SPLIT_VALID; split <= PONTIS_SPLIT_TEST; split++)
        if (seeds[split]) size = PT_MAX(size, seeds[PONTIS_SPLIT_TRAIN] * 2 * STRAYS_AMONG / seeds[split]);
    return PT_MIN(size, LARGEST_SAMPLE);
}

static pontis_error *sample_nodes(pt_model *model) {
    pt_arena *memory = &model->objective.memory;
    pontis_result *nodes = model->read, *ids = model->scratch;
    pontis_error *err = pontis_pass_read(model->graph, PONTIS_NODES, 0, sample_size(model), 0,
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
    pontis_error *err = pontis_pass_read(graph, PONTIS_EDGES, 0, sample_size(model), 0,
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

static pontis_error *is_node_held_out(pt_model *model, pontis_split split, yajl_val saved, bool *out) {
    const char *id = YAJL_GET_STRING(saved);
    if (!id) return PT_ERROR(PT_EDATA, "the model's learned nodes are damaged");
    pontis_error *err = pontis_find_nodes(model->graph, &id, 1, model->read);
    if (err || *pontis_result_nodes(model->read) == PONTIS_NO_HANDLE) return err;
    err = pontis_describe_nodes(model->graph, pontis_result_nodes(model->read), 1, model->scratch);
    *out = !err && *pontis_result_splits(model->scratch) == split;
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

/* Each example of the sample stands for many that the model has learned. */
static pontis_error *estimate_learned(pt_model *model, pontis_split split, uint64_t *out) {
    yajl_val saved = pt_json_find(model->saved, member_of(model));
    const size_t count = YAJL_IS_ARRAY(saved) ? saved->u.array.len / (learns_nodes(model) ? 1 : FIELDS) : 0;
    pontis_options *held_out = NULL;
    pontis_error *err =
        pt_model_options(model, (pt_named_value[]){{"edge_splits", pt_split_names[split]}, {0}}, &held_out);
    size_t leaked = 0;
    for (size_t i = 0; !err && i < count; i++) {
        bool is_leaked = false;
        err = learns_nodes(model)
                  ? is_node_held_out(model, split, saved->u.array.values[i], &is_leaked)
                  : is_edge_held_out(model, held_out, saved->u.array.values + i * FIELDS, &is_leaked);
        leaked += is_leaked;
    }
    if (err || !leaked) return err;
    const uint64_t *seeds = model->objective.seeds;
    const uint64_t learned = pt_json_find(model->saved, LEARNED_COUNT)
                                 ? pt_json_get_u64(model->saved, LEARNED_COUNT, PT_MAX_HANDLES, &err)
                                 : PT_MAX(seeds[PONTIS_SPLIT_TRAIN], count);
    const uint64_t estimate = PT_MIN(leaked * learned / count, seeds[split]);
    if (estimate > seeds[split] / STRAYS_AMONG) *out = estimate;
    return err;
}

/* A chunk of this version's held-out examples, to be looked up in the model's own. */
typedef struct {
    pt_model *model;
    pontis_graph *own;
    pontis_options *train, *held_out;
    const char *ids[CHUNK];
    size_t count;
    uint64_t ends[2][CHUNK]; /* handles in `own`; a node is only a target */
    uint32_t types[CHUNK];
    int64_t times[CHUNK];
    bool is_learned[CHUNK];
} comparison;

/* In place, and by id, since a node that was removed and added again has another handle. */
static pontis_error *find_in_own(comparison *self, uint64_t *nodes) {
    pontis_result *ids = self->model->scratch, *found = self->model->read;
    pontis_error *err = pontis_node_ids(self->model->graph, nodes, self->count, ids);
    for (size_t i = 0; !err && i < self->count; i++)
        self->ids[i] = (const char *)pontis_result_values(ids) + pontis_result_offsets(ids)[i];
    if (!err) err = pontis_find_nodes(self->own, self->ids, self->count, found);
    if (!err) memcpy(nodes, pontis_result_nodes(found), self->count * sizeof *nodes);
    return err;
}

/* It keeps only the examples whose nodes the model's version has. */
static pontis_error *read_chunk(comparison *self, pontis_split split, uint64_t first) {
    const pt_model *model = self->model;
    const bool of_nodes = learns_nodes(model);
    pontis_result *read = model->read;
    pontis_error *err = pontis_pass_read(model->graph, of_nodes ? PONTIS_NODES : PONTIS_EDGES, first, CHUNK,
                                         0, model->objective.passes[split], read);
    if (err) return err;
    const size_t count = self->count = pontis_result_rows(read);
    for (size_t i = 0; i < count; i++) {
        self->ends[TARGET][i] = pontis_result_nodes(read)[i];
        if (of_nodes) continue;
        self->ends[SOURCE][i] = pontis_result_sources(read)[i];
        self->types[i] = pontis_result_types(read)[i];
        self->times[i] = pontis_result_times(read)[i];
    }
    err = find_in_own(self, self->ends[TARGET]);
    if (!err && !of_nodes) err = find_in_own(self, self->ends[SOURCE]);
    self->count = 0;
    for (size_t i = 0; !err && i < count; i++) {
        if (self->ends[SOURCE][i] == PONTIS_NO_HANDLE || self->ends[TARGET][i] == PONTIS_NO_HANDLE) continue;
        for (size_t end = SOURCE; end <= TARGET; end++) self->ends[end][self->count] = self->ends[end][i];
        self->types[self->count] = self->types[i];
        self->times[self->count] = self->times[i];
        self->is_learned[self->count++] = false;
    }
    return err;
}

/* A train node that had no label yet has taught nothing. */
static pontis_error *mark_nodes(comparison *self) {
    pontis_result *described = self->model->scratch, *labels = self->model->read;
    const uint64_t *nodes = self->ends[TARGET];
    pontis_error *err = pontis_describe_nodes(self->own, nodes, self->count, described);
    if (!err) err = pontis_features(self->own, PONTIS_NODES, PT_LABEL_COLUMN, nodes, self->count, labels);
    for (size_t i = 0; !err && i < self->count; i++)
        self->is_learned[i] = pontis_result_status(labels)[i] == PONTIS_ROW_OK &&
                              pontis_result_splits(described)[i] == PONTIS_SPLIT_TRAIN;
    return err;
}

static pontis_error *mark_copies(comparison *self, bool reversed) {
    const pt_model *model = self->model;
    pontis_result *found = model->scratch;
    const uint64_t *sources = self->ends[reversed], *targets = self->ends[!reversed];
    pontis_error *err = pontis_find_edges(self->own, sources, targets, reversed ? NULL : self->types,
                                          self->count, reversed ? self->train : NULL, found);
    for (size_t i = 0; !err && i < self->count; i++)
        for (size_t e = pontis_result_offsets(found)[i]; e < pontis_result_offsets(found)[i + 1]; e++) {
            const pt_edge_key key = {
                .source = sources[i], .target = targets[i], .type = pontis_result_types(found)[e]};
            self->is_learned[i] |= pt_gives_away(model->graph, key, pontis_result_times(found)[e], reversed,
                                                 self->times[i], pt_overlap_flags(model));
        }
    return err;
}

/* The copies of an edge that was held out already were left out of training. */
static pontis_error *mark_edges(comparison *self) {
    pontis_result *found = self->model->scratch;
    pontis_error *err = mark_copies(self, false);
    if (!err) err = mark_copies(self, true);
    if (!err)
        err = pontis_find_edges(self->own, self->ends[SOURCE], self->ends[TARGET], self->types, self->count,
                                self->held_out, found);
    for (size_t i = 0; !err && i < self->count; i++)
        for (size_t e = pontis_result_offsets(found)[i]; e < pontis_result_offsets(found)[i + 1]; e++)
            self->is_learned[i] &= pontis_result_times(found)[e] != self->times[i];
    return err;
}

static pontis_error *count_learned(pt_model *model, pontis_graph *own, pontis_split split, uint64_t *out) {
    comparison *self = calloc(1, sizeof *self);
    if (!self) return pt_out_of_memory();
    self->model = model;
    self->own = own;
    const char *types = model->objective.passes[PONTIS_SPLIT_TRAIN]->edge_types;
    pontis_error *err = pt_model_options(model, (pt_named_value[]){{"edge_types", types}, {0}}, &self->train);
    if (!err)
        err =
            pt_model_options(model, (pt_named_value[]){{"edge_splits", "valid,test"}, {0}}, &self->held_out);
    for (uint64_t first = 0; !err && first < model->objective.seeds[split]; first += CHUNK) {
        err = pt_check_stop();
        if (!err) err = read_chunk(self, split, first);
        if (!err && self->count) err = learns_nodes(model) ? mark_nodes(self) : mark_edges(self);
        for (size_t i = 0; !err && i < self->count; i++) *out += self->is_learned[i];
    }
    free(self);
    return err;
}

/* *out stays NULL if a compaction has dropped it, or this graph has had other updates. */
static pontis_error *open_own_version(const pt_model *model, pontis_graph **out) {
    pontis_error *err = NULL;
    const pt_graph_id own = pt_graph_id_read(model->saved, &err);
    if (err || !model->is_of_other_version || own.version < pontis_graph_version(model->graph->built))
        return err;
    err = pontis_graph_at(model->graph, own.version, out);
    if (err && err->code != PT_ENOTFOUND) return err;
    pt_error_free(err);
    if (*out && !pt_same_version(own, pt_graph_id_of(*out))) {
        pontis_graph_close(*out);
        *out = NULL;
    }
    return NULL;
}

/* Each split by itself, so that a small one does not hide behind a large one. */
static pontis_error *find_leak(pt_model *model) {
    pontis_graph *own = NULL;
    pontis_error *err = open_own_version(model, &own);
    model->leaked.is_exact = own != NULL;
    for (pontis_split split = PONTIS_SPLIT_TEST; !err && !model->leaked.count && split >= PONTIS_SPLIT_VALID;
         split--) {
        if (!model->objective.seeds[split]) continue;
        model->leaked.split = split;
        err = own ? count_learned(model, own, split, &model->leaked.count)
                  : estimate_learned(model, split, &model->leaked.count);
    }
    pontis_graph_close(own);
    return err;
}

pontis_error *pt_learned_examples_open(pt_model *model) {
    const char *task = model->settings->task;
    const bool learns_edges = model->inputs.embeds_nodes && (!strcmp(task, "link") || !strcmp(task, "edge"));
    if (!learns_edges && !learns_nodes(model)) return NULL;
    pontis_error *err =
        model->is_of_other_version || (learns_edges && model->is_warm_start) ? find_leak(model) : NULL;
    return err ? err : learns_edges ? sample_edges(model) : sample_nodes(model);
}

pontis_error *pt_learned_examples_check(const pt_model *model) {
    if (!model->leaked.count) return NULL;
    const char *examples = learns_nodes(model) ? "nodes" : "edges";
    return PT_ERROR(PT_EMISMATCH,
                    "%s that the model has learned are now held out, as %s%s of the %s in %s, so its scores "
                    "would be too good: keep the old %s in train, %s, or train afresh",
                    examples, model->leaked.is_exact ? "" : "about ", pt_count_text(model->leaked.count).text,
                    pt_count_text(model->objective.seeds[model->leaked.split]).text,
                    pt_split_names[model->leaked.split], examples,
                    model->is_of_other_version ? "stay on the model's --graph_version"
                                               : "import without a split");
}

void pt_learned_examples_describe(const pt_model *model, pt_json_writer *json) {
    if (!model->learned_examples.count) return;
    pt_json_u64(json, LEARNED_COUNT, model->objective.seeds[PONTIS_SPLIT_TRAIN]);
    pt_json_begin_array(json, member_of(model));
    for (size_t i = 0; i < model->learned_examples.count; i++)
        pt_json_string(json, NULL, model->learned_examples.items[i]);
    pt_json_end_array(json);
}
