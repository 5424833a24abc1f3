/* The reply of /v1/recommend. The catalog proposes candidates, which may be a little behind the graph. The
 * request's own version then decides which of them exist, and which the node has already. */
#include "client/queries/lookups.h"
#include "client/queries/neighbors.h"
#include "trainer/serving/call.h"
#include "trainer/serving/item_catalog.h"
#include "trainer/serving/wanted_items.h"

#define LISTED_NEIGHBORS 4096 /* a node's other edges are found by asking about each candidate */
#define MAX_HEAD_PAIRS 20000
#define LISTED_TO_A_SEARCHED 8 /* items that meet a condition, for each that a search would have to give */
#define SPARE_CANDIDATES 50    /* besides as many again, where scores will change */

typedef struct {
    pt_scored_item item;
    uint64_t node;
    bool needs_score;
} candidate;

typedef struct {
    pt_model_runner *runner;
    pt_serving_call *call;
    pontis_graph *graph;
    bool *is_wanted;           /* of each node type */
    pt_item_set **sets;        /* likewise, or NULL */
    pt_wanted_items *matching; /* likewise */
    uint64_t items_version;    /* of the oldest of those */
    bool is_by_head, rescores;
    pontis_options *known; /* selects the edges that a node already has */
    pt_buffer excluded;    /* handles, rising */
    pt_buffer others;      /* candidate: those that no set proposes */

    /* For one of the ids. */
    size_t source;
    bool hides_all_known;
    pt_buffer hidden, hidden_ids; /* handles, rising; and their texts, which are in `found` */
    pt_buffer items, candidates, nodes, ids;
} recommendation;

static size_t candidate_count(const pt_buffer *list) {
    return list->size / sizeof(candidate);
}

static const char *id_at(const pontis_result *ids, size_t row) {
    return (const char *)pontis_result_values(ids) + pontis_result_offsets(ids)[row];
}

static pontis_error *choose_types(recommendation *job) {
    pt_serving_request *request = &job->call->request;
    pt_item_catalog *catalog = job->runner->served->catalog;
    const uint32_t count = pontis_type_count(job->graph, PONTIS_NODES);
    job->is_wanted = pt_arena_alloc(&request->memory, count, sizeof *job->is_wanted);
    job->sets = (pt_item_set **)pt_arena_alloc(&request->memory, count, sizeof(pt_item_set *));
    job->matching = pt_arena_alloc(&request->memory, count, sizeof *job->matching);
    if (!job->is_wanted || !job->sets || !job->matching) return pt_out_of_memory();
    uint32_t named = PONTIS_NO_TYPE, wanted = 0;
    pontis_error *err =
        request->node_type
            ? pt_error_prefix(pontis_type_find(job->graph, PONTIS_NODES, request->node_type, &named),
                              "\"node_type\"")
            : NULL;
    job->items_version = pontis_graph_version(job->graph);
    for (uint32_t type = 0; !err && type < count; type++) {
        job->is_wanted[type] =
            request->node_type ? type == named : request->heads || pt_is_recommended(catalog, type);
        job->matching[type].type = type;
        wanted += job->is_wanted[type];
        if (!job->is_wanted[type] || job->is_by_head) continue;
        err = pt_item_catalog_get(catalog, job->graph, type, &job->sets[type]);
        if (!err && job->runner->model.layers)
            job->items_version = PT_MIN(job->items_version, pt_item_set_version(job->sets[type]));
    }
    return err || wanted ? err : PT_ERROR(PT_EINVAL, "--recommend_types is none");
}

/* Adds those of the nodes that are of a wanted type. */
static pontis_error *add_others(recommendation *job, const uint64_t *nodes, size_t count) {
    pt_model_runner *runner = job->runner;
    pontis_error *err = pontis_describe_nodes(job->graph, nodes, count, runner->scratch);
    if (!err) err = pontis_node_ids(job->graph, nodes, count, runner->found);
    for (size_t i = 0; !err && i < count; i++) {
        bool is_offered = job->is_wanted[pontis_result_types(runner->scratch)[i]];
        if (is_offered) err = pt_can_embed(&runner->rows, nodes[i], &is_offered);
        if (!is_offered) continue;
        const candidate other = {
            {pt_arena_strdup(&job->call->request.memory, id_at(runner->found, i)), 0}, nodes[i], true};
        err = other.item.id ? pt_buffer_append(&job->others, &other, sizeof other) : pt_out_of_memory();
    }
    return err;
}

static pontis_error *list_type(recommendation *job, uint32_t type) {
    pontis_result *listed = job->runner->scratch;
    pontis_error *err = pt_list_items(job->call, type, MAX_HEAD_PAIRS + 1, listed);
    if (!err)
        err = pt_buffer_append(&job->nodes, pontis_result_nodes(listed),
                               pontis_result_rows(listed) * sizeof(uint64_t));
    return err || job->nodes.size / sizeof(uint64_t) * job->call->request.ids.count <= MAX_HEAD_PAIRS
               ? err
               : PT_ERROR(PT_ELIMIT,
                          "this model scores one pair at a time, so the ids times the nodes of the type may "
                          "be at most %d: ask about fewer, add a \"where\", or send your own candidates to "
                          "/v1/predict",
                          MAX_HEAD_PAIRS);
}

/* The nodes that the request brings, unless it has a condition, and for a pair head all. */
static pontis_error *list_others(recommendation *job) {
    pontis_graph *stored = job->call->stored;
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && job->is_by_head && type < pontis_type_count(stored, PONTIS_NODES); type++)
        if (job->is_wanted[type]) err = list_type(job, type);
    for (uint64_t node = pontis_graph_node_limit(stored);
         !err && !job->call->request.where && node < pontis_graph_node_limit(job->graph); node++)
        err = pt_buffer_append(&job->nodes, &node, sizeof node);
    return err || !job->nodes.size ? err
                                   : add_others(job, job->nodes.data, job->nodes.size / sizeof(uint64_t));
}

static pontis_error *select_known(recommendation *job) {
    const pt_serving_call *call = job->call;
    pontis_error *err =
        pt_options_from((pt_named_value[]){{"edge_splits", "train,valid,test"}, {0}}, &job->known);
    if (!err && (call->request.edge_type || job->runner->model.architecture->query))
        err = pt_options_set_type(job->known, job->graph, PONTIS_EDGES, call->edge_type);
    return err;
}

/* With a time, a node has only what it had before then. */
static pontis_error *cut_off_known(recommendation *job, size_t count) {
    if (!job->call->how.has_time) return NULL;
    int64_t *times = malloc((count + 1) * sizeof *times);
    for (size_t i = 0; times && i < count; i++) times[i] = job->call->how.time;
    pontis_error *err = times ? pontis_options_set_cutoffs(job->known, times, count) : pt_out_of_memory();
    free(times);
    return err;
}

/* An id that is gone is no fault, but one that could never be a node's is. */
static pontis_error *find_excluded(recommendation *job) {
    const pt_text_list *ids = &job->call->request.exclude;
    pontis_result *found = job->runner->scratch;
    if (!ids->count) return NULL;
    for (size_t i = 0; pontis_graph_has_typed_ids(job->graph) && i < ids->count; i++)
        if (pt_take_id_space(&job->graph->manifest->schema, &(const char *){ids->items[i]}) == PT_NO_ID_SPACE)
            return PT_ERROR(PT_EINVAL,
                            "\"exclude\": %s does not start with a node type: the graph's ids read TYPE:ID",
                            pt_show(pt_string_view_of(ids->items[i])).text);
    pontis_error *err = pontis_find_nodes(job->graph, ids->items, ids->count, found);
    if (!err)
        err = pt_buffer_append(&job->excluded, pontis_result_nodes(found), ids->count * sizeof(uint64_t));
    if (!err) qsort(job->excluded.data, ids->count, sizeof(uint64_t), pt_compare_handles);
    return err;
}

static pontis_error *list_hidden(recommendation *job) {
    const pt_serving_request *request = &job->call->request;
    const uint64_t *source = &job->call->nodes[job->source];
    pontis_result *listed = job->runner->scratch, *ids = job->runner->found;
    job->hidden.size = job->hidden_ids.size = 0;
    job->hides_all_known = request->include_known;
    pontis_error *err = pt_buffer_append(&job->hidden, source, sizeof *source);
    if (!err && !request->include_known && !request->heads) {
        err = cut_off_known(job, 1);
        if (!err) err = pontis_neighbors(job->graph, source, 1, LISTED_NEIGHBORS, job->known, listed);
        if (!err)
            err = pt_buffer_append(&job->hidden, pontis_result_nodes(listed),
                                   pontis_result_items(listed) * sizeof *source);
        job->hides_all_known = !err && *pontis_result_degrees(listed) <= LISTED_NEIGHBORS;
    }
    const size_t count = job->hidden.size / sizeof *source;
    if (err) return err;
    qsort(job->hidden.data, count, sizeof *source, pt_compare_handles);
    err = pontis_node_ids(job->graph, job->hidden.data, count, ids);
    for (size_t i = 0; !err && i < count; i++)
        err =
            pt_buffer_append(&job->hidden_ids, (const void *)&(const char *){id_at(ids, i)}, sizeof(char *));
    return err;
}

static bool is_among(const pt_buffer *nodes, uint64_t node) {
    return nodes->size &&
           bsearch(&node, nodes->data, nodes->size / sizeof node, sizeof node, pt_compare_handles);
}

static pontis_error *offer(recommendation *job, candidate offered) {
    return is_among(&job->hidden, offered.node) || is_among(&job->excluded, offered.node)
               ? NULL
               : pt_buffer_append(&job->candidates, &offered, sizeof offered);
}

/* Drops the candidates from `first` on that the node has an edge with. */
static pontis_error *drop_known(recommendation *job, size_t first) {
    const size_t count = candidate_count(&job->candidates) - first;
    if (job->hides_all_known || !count) return NULL;
    candidate *all = (candidate *)job->candidates.data + first;
    pontis_error *err = pt_buffer_resize(&job->nodes, 2 * count, sizeof(uint64_t));
    uint64_t *ends[] = {job->nodes.data, (uint64_t *)job->nodes.data + count};
    for (size_t i = 0; !err && i < count; i++) {
        ends[0][i] = job->call->nodes[job->source];
        ends[1][i] = all[i].node;
    }
    const bool heads = job->call->request.heads;
    if (!err) err = cut_off_known(job, count);
    if (!err)
        err = pt_find_latest_edges(job->graph, ends[heads], ends[!heads], NULL, count, 0, job->known,
                                   job->runner->scratch);
    size_t kept = 0;
    for (size_t i = 0; !err && i < count; i++)
        if (!pontis_result_degrees(job->runner->scratch)[i]) all[kept++] = all[i];
    job->candidates.size = (first + kept) * sizeof *all;
    return err;
}

static pontis_error *offer_items(recommendation *job) {
    const pt_scored_item *items = job->items.data;
    const size_t count = job->items.size / sizeof *items;
    pontis_error *err = pt_buffer_resize(&job->ids, count, sizeof(char *));
    for (size_t i = 0; !err && i < count; i++) ((const char **)job->ids.data)[i] = items[i].id;
    if (!err)
        err = pontis_find_nodes(job->graph, (const char *const *)job->ids.data, count, job->runner->scratch);
    for (size_t i = 0; !err && i < count; i++) {
        const uint64_t node = pontis_result_nodes(job->runner->scratch)[i];
        if (node < pontis_graph_node_limit(job->call->stored))
            err = offer(job, (candidate){items[i], node, job->rescores});
    }
    return err;
}

/* Drops the candidates from `first` on that do not meet the condition. */
static pontis_error *drop_unwanted(recommendation *job, size_t first) {
    const size_t count = candidate_count(&job->candidates) - first;
    if (!count) return NULL;
    candidate *all = (candidate *)job->candidates.data + first;
    pontis_error *err = pt_buffer_resize(&job->nodes, count, sizeof(uint64_t));
    for (size_t i = 0; !err && i < count; i++) ((uint64_t *)job->nodes.data)[i] = all[i].node;
    if (!err)
        err = pontis_matches(job->call->stored, PONTIS_NODES, job->nodes.data, count,
                             job->call->request.condition, job->runner->scratch);
    size_t kept = 0;
    for (size_t i = 0; !err && i < count; i++)
        if (((const uint8_t *)pontis_result_values(job->runner->scratch))[i]) all[kept++] = all[i];
    job->candidates.size = (first + kept) * sizeof *all;
    return err;
}

/* Asks for more until enough are left. Once that is dearer than scoring all that meet the condition, it
 * scores those. */
static pontis_error *search(recommendation *job, uint32_t type, const float *query) {
    const size_t first = candidate_count(&job->candidates), count = job->call->request.count;
    const size_t wanted = job->rescores ? 2 * count + SPARE_CANDIDATES : count;
    const pt_text_list hidden = {(const char **)job->hidden_ids.data, job->hidden_ids.size / sizeof(char *)};
    pt_wanted_items *matching = job->call->request.where ? &job->matching[type] : NULL;
    for (size_t asked = wanted;; asked *= 4) {
        job->items.size = 0;
        job->candidates.size = first * sizeof(candidate);
        pontis_error *err = pt_check_deadline(&job->call->how);
        /* Counting may scan the graph, which a condition that many meet does not need. */
        if (!err && matching && asked > 4 * wanted)
            err = pt_wanted_items_list(matching, job->call, LISTED_TO_A_SEARCHED * asked);
        const pt_text_list *among = matching && matching->is_listed ? &matching->ids : NULL;
        if (!err)
            err = pt_item_set_search(job->sets[type], query, job->runner->rule.normal, asked, hidden, among,
                                     &job->items);
        if (!err) err = offer_items(job);
        if (!err && matching && !among) err = drop_unwanted(job, first);
        if (!err) err = drop_known(job, first);
        if (err || candidate_count(&job->candidates) - first >= wanted ||
            job->items.size / sizeof(pt_scored_item) < asked)
            return err;
    }
}

static pontis_error *score_candidates(recommendation *job, const float *query) {
    pt_model_runner *runner = job->runner;
    candidate *all = job->candidates.data;
    const char *first_id = NULL;
    pontis_error *err = NULL;
    job->nodes.size = 0;
    for (size_t i = 0; !err && i < candidate_count(&job->candidates); i++) {
        if (all[i].needs_score && !first_id) first_id = all[i].item.id;
        if (all[i].needs_score) err = pt_buffer_append(&job->nodes, &all[i].node, sizeof(uint64_t));
    }
    const size_t count = job->nodes.size / sizeof(uint64_t);
    if (err || !count) return err;
    err = job->is_by_head ? pt_score_targets(runner, job->call, job->source, first_id, job->nodes.data, count)
                          : pt_encode_nodes(runner, &job->call->how, job->nodes.data, count);
    for (size_t i = 0, row = 0; !err && row < count; i++) {
        if (!all[i].needs_score) continue;
        all[i].item.score = job->is_by_head ? *pt_output_at(runner, row)
                                            : pt_score_against(runner, query, pt_embedding_at(runner, row));
        err = pt_require_finite(all[i].item.id, &all[i].item.score, 1);
        row++;
    }
    return err;
}

static int best_first(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->item.score != b->item.score ? (a->item.score < b->item.score) - (a->item.score > b->item.score)
                                          : pt_compare_handles(&a->node, &b->node);
}

static pontis_error *write_list(recommendation *job) {
    pt_json_writer *json = &job->call->json;
    candidate *all = job->candidates.data;
    const size_t count = PT_MIN(candidate_count(&job->candidates), job->call->request.count);
    if (count) qsort(all, candidate_count(&job->candidates), sizeof *all, best_first);
    pontis_error *err = NULL;
    pt_json_begin_object(json, NULL);
    pt_json_begin_array(json, "ids");
    for (size_t i = 0; i < count; i++) pt_json_string(json, NULL, all[i].item.id);
    pt_json_end_array(json);
    pt_json_begin_array(json, "scores");
    for (size_t i = 0; !err && i < count; i++) {
        err = pt_require_finite(job->call->request.ids.items[job->source], &all[i].item.score, 1);
        pt_reply_float(json, NULL, all[i].item.score);
    }
    pt_json_end_array(json);
    pt_json_end_object(json);
    return err;
}

static pontis_error *recommend(recommendation *job, float *query) {
    const pt_serving_call *call = job->call;
    job->candidates.size = 0;
    pontis_error *err = job->is_by_head ? NULL
                                        : pt_model_runner_make_query(job->runner, call->edge_type,
                                                                     call->request.heads, query);
    if (!err) err = list_hidden(job);
    for (size_t i = 0; !err && i < candidate_count(&job->others); i++)
        err = offer(job, ((const candidate *)job->others.data)[i]);
    if (!err) err = drop_known(job, 0);
    for (uint32_t type = 0; !err && type < pontis_type_count(job->graph, PONTIS_NODES); type++)
        if (job->sets[type]) err = search(job, type, query);
    if (!err) err = score_candidates(job, query);
    return err ? err : write_list(job);
}

pontis_error *pt_write_recommendations(pt_model_runner *runner, pt_serving_call *call) {
    const size_t dim = runner->served->widths.embedding, count = call->request.ids.count;
    recommendation job = {.runner = runner,
                          .call = call,
                          .graph = runner->model.graph,
                          .is_by_head = pt_ranks_by_head(&runner->model)};
    /* Scoring candidates overwrites the runner's results. */
    float *queries = pt_arena_alloc(&call->request.memory, count * dim + 1, sizeof *queries);
    if (!queries) return pt_out_of_memory();
    if (count && !job.is_by_head)
        memcpy(queries, pt_embedding_at(runner, call->first_row), count * dim * sizeof *queries);
    pontis_error *err = runner->model.architecture->query ? pt_require_edge_type(call) : NULL;
    if (!err && call->request.condition)
        err = pontis_matches(call->stored, PONTIS_NODES, NULL, 0, call->request.condition, runner->scratch);
    if (!err) err = choose_types(&job);
    const bool is_behind = call->brought.graph || job.items_version != pontis_graph_version(job.graph);
    job.rescores =
        call->how.has_time || (call->request.fanouts && call->how.neighbors.is_as_exported && is_behind);
    if (!err) err = select_known(&job);
    if (!err) err = find_excluded(&job);
    if (!err) err = list_others(&job);
    pt_json_u64(&call->json, "items_version", job.items_version);
    pt_json_begin_array(&call->json, "recommendations");
    for (; !err && job.source < count; job.source++) err = recommend(&job, queries + job.source * dim);
    pt_json_end_array(&call->json);
    pontis_options_free(job.known);
    pt_buffer *buffers[] = {&job.excluded, &job.others,     &job.hidden, &job.hidden_ids,
                            &job.items,    &job.candidates, &job.nodes,  &job.ids};
    for (size_t i = 0; i < PT_COUNT(buffers); i++) pt_buffer_free(buffers[i]);
    return err;
}
