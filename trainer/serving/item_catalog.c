#include "trainer/serving/item_catalog.h"

#include "client/core/graph.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/export/layers.h"

#define SAMPLED_EDGES 4096
#define SECONDS_FOR_AN_ORDER 5.0 /* that requests wait */
#define REST_AFTER_REFRESH 9     /* times as long as it took */
/* A new node's edges may come after it. So it is embedded again at each version, for one or two such periods.
 */
#define YOUNG_SECONDS 10.0
#define MAX_YOUNG_NODES 4096

typedef struct {
    bool is_usual, is_allowed;
    _Atomic double ordered_at; /* or 0 */
    pt_item_set *_Atomic items;

    /* pt_item_catalog_refresh()'s. */
    double next_refresh_at;

    /* pt_item_catalog_add_new()'s, once there are items. Nodes are added in the order of their handles. */
    uint64_t build, seen_version, first_unseen, first_young, next_first_young;
    double aged_at;
} shelf;

struct pt_item_catalog {
    atomic_size_t users;
    uint32_t type_count;
    shelf shelves[];
};

bool pt_ranks_by_head(const pt_model *model) {
    const pt_objective *objective = &model->objective;
    return model->task->has_pair_head && objective->outputs == 1 &&
           (!objective->label_kind || objective->label_kind == PONTIS_LABEL_VALUE) &&
           !model->example_inputs.columns.names.count && !model->example_inputs.reads_weights;
}

typedef struct {
    pt_model_runner *runner;
    pt_item_set *items;
} filling;

/* A node without a result is left out, so that it cannot keep the others from being served. */
static pontis_error *put_items(void *context, const uint64_t *nodes, size_t count, pt_node_results results) {
    const filling *job = context;
    pt_model_runner *runner = job->runner;
    const size_t dim = runner->served->widths.embedding;
    runner->embeddings.size = 0;
    pontis_error *err =
        pt_buffer_append(&runner->embeddings, results.embeddings, count * dim * sizeof(float));
    if (!err) err = pontis_node_ids(runner->model.graph, nodes, count, runner->found);
    for (size_t i = 0; !err && i < count; i++) {
        const char *id =
            (const char *)pontis_result_values(runner->found) + pontis_result_offsets(runner->found)[i];
        float *row = pt_embedding_at(runner, i);
        bool is_learned = false;
        pontis_error *fault = pt_require_finite(id, row, dim);
        if (fault) pt_log(PT_LOG_WARNING, "it cannot be recommended: %s", fault->message);
        if (!fault) err = pt_can_embed(&runner->rows, nodes[i], &is_learned);
        pt_error_free(fault);
        pt_make_candidate(&runner->served->rule, row, dim);
        if (!err && is_learned)
            err = pt_item_set_put(job->items, id, row, pontis_graph_version(runner->model.graph));
    }
    return err;
}

static pontis_error *embed(pt_model_runner *runner, const pt_node_set *nodes, pt_item_set *items) {
    static const pt_job_place alone = {.worker_num = 1};
    return nodes->count ? pt_export_layers(&runner->context, nodes, &alone, NULL,
                                           (pt_result_sink){put_items, &(filling){runner, items}})
                        : NULL;
}

static pontis_error *embed_type(pt_model_runner *runner, uint32_t type, pt_item_set *items) {
    const pontis_graph *graph = runner->model.graph;
    pt_buffer name = {0};
    pt_node_set nodes = {0};
    pontis_error *err = pt_type_list_add(&name, pontis_type_name(graph, PONTIS_NODES, type));
    if (!err) err = pt_nodes_of_types(graph, name.data, &nodes);
    if (!err) err = embed(runner, &nodes, items);
    if (!err) pt_item_set_complete(items, pontis_graph_version(graph));
    pt_node_set_free(&nodes);
    pt_buffer_free(&name);
    return err;
}

static void begin_watch(shelf *own, const pontis_graph *graph) {
    own->build = pontis_graph_fingerprint(graph);
    own->seen_version = pontis_graph_version(graph);
    own->first_unseen = own->first_young = own->next_first_young = pontis_graph_node_limit(graph);
}

/* Makes a type's set, or brings all of it up to the runner's version. */
static pontis_error *stock(pt_model_runner *runner, uint32_t type, shelf *own) {
    const pt_served_model *served = runner->served;
    const pontis_graph *graph = runner->model.graph;
    const double started = pt_now();
    const bool is_new = !own->items;
    pt_item_set *items = own->items;
    pontis_error *err =
        is_new ? pt_item_set_new(served->widths.embedding, pt_likeness_of_rule(&served->rule), &items) : NULL;
    if (!err) err = embed_type(runner, type, items);
    if (is_new && err) {
        pt_item_set_free(items);
        own->ordered_at = 0;
    }
    if (is_new && !err) {
        begin_watch(own, graph);
        own->items = items;
    }
    if (!err) err = pt_item_set_link(items, runner->context.tape.pool);
    const double seconds = pt_now() - started;
    own->next_refresh_at = pt_now() + PT_MAX(served->settings->refresh_every, REST_AFTER_REFRESH * seconds);
    if (!err)
        pt_log(is_new ? PT_LOG_INFO : PT_LOG_DEBUG,
               "items: %s of the type \"%s\" at version %" PRIu64 ", in %s",
               pt_count_text(pontis_graph_count(graph, PONTIS_NODES, type, PONTIS_SPLIT_ANY)).text,
               pontis_type_name(graph, PONTIS_NODES, type), pontis_graph_version(graph),
               pt_seconds_text(seconds).text);
    return pt_error_prefix(err, "embedding the nodes of the type \"%s\"",
                           pontis_type_name(graph, PONTIS_NODES, type));
}

/* Those at which the edges end that it has learned from, and for other models all. */
static pontis_error *find_usual_types(pt_model_runner *runner, pt_item_catalog *catalog) {
    const pt_model *model = &runner->model;
    const bool learns_edges = model->task->has_pair_head || model->task == &pt_link_task ||
                              model->task == &pt_lightgcn_task || model->task == &pt_triples_task;
    pontis_error *err = learns_edges
                            ? pontis_pass_read(model->graph, PONTIS_EDGES, 0, SAMPLED_EDGES, 0,
                                               model->objective.passes[PONTIS_SPLIT_TRAIN], runner->found)
                            : NULL;
    const size_t count = learns_edges && !err ? pontis_result_rows(runner->found) : 0;
    if (count)
        err = pontis_describe_nodes(model->graph, pontis_result_nodes(runner->found), count, runner->scratch);
    for (size_t i = 0; !err && i < count; i++)
        catalog->shelves[pontis_result_types(runner->scratch)[i]].is_usual = true;
    for (uint32_t type = 0; type < catalog->type_count; type++) {
        catalog->shelves[type].is_usual |= !count;
        catalog->shelves[type].is_allowed = true;
    }
    return err;
}

static pontis_error *take_given_types(const pontis_graph *graph, const char *names,
                                      pt_item_catalog *catalog) {
    pt_arena memory = {0};
    pt_edge_group given = {0};
    pontis_error *err = strcmp(names, "none")
                            ? pt_select_types(&graph->manifest->schema, PT_NODES, names, &memory, &given)
                            : NULL;
    for (size_t i = 0; !err && i < given.type_count; i++)
        catalog->shelves[given.types[i]].is_usual = catalog->shelves[given.types[i]].is_allowed = true;
    pt_arena_free(&memory);
    return pt_error_prefix(err, "--recommend_types");
}

pontis_error *pt_item_catalog_new(pt_model_runner *runner, const pt_item_catalog *earlier,
                                  pt_item_catalog **out) {
    const pt_model *model = &runner->model;
    const char *given = runner->served->settings->recommend_types;
    const uint32_t count = pontis_type_count(model->graph, PONTIS_NODES);
    pt_item_catalog *catalog = *out = calloc(1, sizeof *catalog + count * sizeof(shelf));
    if (!catalog) return pt_out_of_memory();
    catalog->users = 1;
    catalog->type_count = count;
    pontis_error *err =
        given ? take_given_types(model->graph, given, catalog) : find_usual_types(runner, catalog);
    for (uint32_t type = 0; !err && !pt_ranks_by_head(model) && type < count; type++) {
        shelf *own = &catalog->shelves[type];
        if (earlier && type < earlier->type_count) own->ordered_at = earlier->shelves[type].ordered_at;
        if (own->ordered_at || (own->is_usual && (given || !model->objective.label_kind)))
            err = stock(runner, type, own);
    }
    return err;
}

pt_item_catalog *pt_item_catalog_share(pt_item_catalog *catalog) {
    catalog->users++;
    return catalog;
}

void pt_item_catalog_release(pt_item_catalog *catalog) {
    if (!catalog || --catalog->users) return;
    for (uint32_t type = 0; type < catalog->type_count; type++)
        pt_item_set_free(catalog->shelves[type].items);
    free(catalog);
}

bool pt_item_catalog_is_worn(const pt_item_catalog *catalog) {
    for (const shelf *own = catalog->shelves; own < catalog->shelves + catalog->type_count; own++)
        if (own->items && pt_item_set_is_worn(own->items)) return true;
    return false;
}

bool pt_item_catalog_has(const pt_item_catalog *catalog, const pontis_graph *graph, const char *node_type) {
    for (uint32_t type = 0; type < catalog->type_count; type++) {
        const shelf *own = &catalog->shelves[type];
        if (!own->items &&
            (node_type ? !strcmp(node_type, pontis_type_name(graph, PONTIS_NODES, type)) : own->is_usual))
            return false;
    }
    return true;
}

bool pt_is_recommended(const pt_item_catalog *catalog, uint32_t type) {
    return catalog->shelves[type].is_usual;
}

pontis_error *pt_item_catalog_get(pt_item_catalog *catalog, const pontis_graph *graph, uint32_t type,
                                  pt_item_set **out) {
    shelf *own = &catalog->shelves[type];
    const char *name = pontis_type_name(graph, PONTIS_NODES, type);
    if (!own->is_allowed) return PT_ERROR(PT_EINVAL, "the type \"%s\" is not among --recommend_types", name);
    if (!own->ordered_at) own->ordered_at = pt_now();
    while (!own->items && pt_poll_again(own->ordered_at, SECONDS_FOR_AN_ORDER)) continue;
    *out = own->items;
    if (!*out && !own->ordered_at)
        return PT_ERROR(
            PT_EIO, "the nodes of the type \"%s\" could not be embedded: the server's log says why", name);
    return *out ? NULL
                : PT_ERROR(PT_EBUSY,
                           "the nodes of the type \"%s\" are being embedded: ask again later, or name the "
                           "type in --recommend_types",
                           name);
}

typedef pontis_error *shelf_step(pt_model_runner *runner, uint32_t type, shelf *own);

/* Takes the step, at the newest version, for each shelf that may need it. */
static pontis_error *attend(pt_served_model *served, bool (*may_need)(const pt_model *, const shelf *),
                            shelf_step *step) {
    pt_model_runner runner = {0};
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < served->catalog->type_count; type++) {
        shelf *own = &served->catalog->shelves[type];
        if (!may_need(&served->session.model, own)) continue;
        pontis_graph *graph = NULL;
        err = pt_served_model_newest(served, &graph);
        const bool is_current =
            !err && own->items && pt_item_set_version(own->items) >= pontis_graph_version(graph);
        if (!err && !is_current && !runner.served) err = pt_model_runner_open(&runner, served, 1);
        if (!err && !is_current) pt_model_runner_look_at(&runner, graph);
        if (!err && !is_current) err = step(&runner, type, own);
        pontis_graph_close(graph);
    }
    pt_model_runner_close(&runner);
    return err;
}

/* No update changes a shallow model's rows. */
static bool is_due(const pt_model *model, const shelf *own) {
    return own->items ? model->layers && pt_now() >= own->next_refresh_at : own->ordered_at > 0;
}

pontis_error *pt_item_catalog_refresh(pt_served_model *served) {
    return attend(served, is_due, stock);
}

/* Appends those of a run of handles that are of the type. Where one has been removed, the run is halved. */
static pontis_error *list_of_type(pt_model_runner *runner, uint32_t type, uint64_t first, size_t count,
                                  pt_buffer *out) {
    const size_t listed = out->size / sizeof first;
    pontis_error *err = pt_buffer_reserve(out, listed + count, sizeof first);
    if (err) return err;
    uint64_t *nodes = (uint64_t *)out->data + listed;
    pt_count_up(nodes, first, count);
    err = pontis_describe_nodes(runner->model.graph, nodes, count, runner->scratch);
    size_t kept = 0;
    for (size_t i = 0; !err && i < count; i++)
        if (pontis_result_types(runner->scratch)[i] == type) nodes[kept++] = first + i;
    out->size += kept * sizeof first;
    if (!err || err->code != PT_ERANGE || count == 1) return pt_error_ignore(err, PT_ERANGE);
    pt_error_free(err);
    err = list_of_type(runner, type, first, count / 2, out);
    return err ? err : list_of_type(runner, type, first + count / 2, count - count / 2, out);
}

static pontis_error *add_new(pt_model_runner *runner, uint32_t type, shelf *own) {
    const pontis_graph *graph = runner->model.graph;
    if (own->build != pontis_graph_fingerprint(graph)) {
        /* What came just before the compaction now has a handle among all the others. */
        pontis_error *err = own->seen_version < pontis_graph_version(graph->built)
                                ? embed_type(runner, type, own->items)
                                : NULL;
        if (err) return err;
        begin_watch(own, graph->built);
    }
    if (pt_now() > own->aged_at + YOUNG_SECONDS) {
        own->first_young = own->next_first_young;
        own->next_first_young = own->first_unseen;
        own->aged_at = pt_now();
    }
    if (own->seen_version >= pontis_graph_version(graph)) return NULL;
    const uint64_t end = pontis_graph_node_limit(graph),
                   first = PT_MIN(own->first_unseen,
                                  PT_MAX(own->first_young, end - PT_MIN(end, MAX_YOUNG_NODES)));
    pt_node_set nodes = {0};
    pontis_error *err = first < end ? list_of_type(runner, type, first, end - first, &nodes.listed) : NULL;
    nodes.count = nodes.listed.size / sizeof first;
    if (!err) err = embed(runner, &nodes, own->items);
    pt_node_set_free(&nodes);
    if (err) return err;
    own->first_unseen = end;
    own->seen_version = pontis_graph_version(graph);
    return NULL;
}

static bool may_gain(const pt_model *model, const shelf *own) {
    (void)model;
    return own->items;
}

pontis_error *pt_item_catalog_add_new(pt_served_model *served) {
    return attend(served, may_gain, add_new);
}
