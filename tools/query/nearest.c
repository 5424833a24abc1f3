/* nearest: the most similar nodes in an export, for a batch of queries at a time. */

#include "client/core/options.h"
#include "common/arrow/parquet_writer.h"
#include "common/base/log.h"
#include "common/cli/progress.h"
#include "common/io/file.h"
#include "sampler/index.h"
#include "tools/query/commands.h"
#include "tools/query/export_index.h"
#include "trainer/options/query_options.h"

/* These bound a batch, unless one query alone needs more. */
#define QUERIES_TO_A_THREAD 1024
#define MAX_VALUES ((size_t)1 << 24)
#define MAX_MATCHES ((size_t)1 << 20)
#define MAX_HIDDEN ((size_t)1 << 23)
#define CANDIDATE_VALUES ((size_t)1 << 20) /* read at once */
/* For each row, where a scan for one query costs 1: loading it, and a query's share of a batch's products. */
#define LOAD_COST 64
#define BATCH_COST 0.15

typedef struct {
    pt_command_context *cmd;
    pt_embeddings embeddings;
    pt_export_index *index; /* or NULL, for an exact search of the embeddings */
    pt_effort effort;
    pontis_options *edges; /* whose targets are left out, or NULL */
    pt_top_k top;
    pt_buffer hidden, biases;
    uint64_t *named;        /* the nodes of a batch whose ids are fetched */
    const char *unexported; /* the first such id */
    pt_output *output;      /* or NULL, to print the matches */
    pt_parquet_writer parquet;
    const char **row_ids; /* these two are for one row of it */
    float *row_scores;
} search;

static pontis_error *check_call(const pt_command_context *cmd) {
    const pt_command_settings *settings = &cmd->settings;
    if (!settings->for_each == !cmd->ids.count)
        return PT_ERROR(PT_EINVAL, "nearest needs ids, or --for_each with a node type, and not both");
    if (!settings->without_neighbors && (cmd->options->edge_types || cmd->options->edge_splits))
        return PT_ERROR(PT_EINVAL,
                        "--edge_types and --edge_splits choose the edges of --without_neighbors: add that");
    if (settings->index_dir && (settings->exact || pt_is_url(settings->index_dir)))
        return PT_ERROR(PT_EINVAL, "--index_dir takes a local folder, and --exact uses none");
    if (settings->overwrite && !settings->output) return PT_ERROR(PT_EINVAL, "--overwrite needs --output");
    const char *ending = settings->output ? strrchr(settings->output, '.') : ".parquet";
    if (!ending || strcmp(ending, ".parquet") != 0)
        return PT_ERROR(PT_EINVAL,
                        "--output writes Parquet, so end its name in .parquet. For text, redirect --json");
    return settings->count ? NULL : PT_ERROR(PT_EINVAL, "nearest needs a --count of at least 1");
}

static pontis_error *write_bytes(void *output, const void *data, size_t bytes) {
    return pt_output_write(output, data, bytes);
}

static pontis_error *open_output(search *job) {
    static const pt_parquet_column columns[] = {
        {"id", PT_PARQUET_TEXT, 0}, {"nearest", PT_PARQUET_TEXTS, 0}, {"scores", PT_PARQUET_FLOATS, 0}};
    const pt_command_settings *settings = &job->cmd->settings;
    pontis_error *err = pt_command_require_ids(job->cmd);
    const pt_path_kind kind = pt_path_inspect(settings->output, &err);
    if (kind == PT_PATH_FOLDER) return PT_ERROR(PT_EINVAL, "--output: %s is a folder", settings->output);
    if (kind == PT_PATH_FILE && !settings->overwrite)
        return PT_ERROR(PT_EINVAL, "%s exists: choose another --output, or add --overwrite",
                        settings->output);
    if (!err) err = pt_output_create(settings->output, &job->output);
    return err ? err : pt_parquet_open(columns, PT_COUNT(columns), write_bytes, job->output, &job->parquet);
}

static pontis_error *publish_output(search *job) {
    pontis_error *err = pt_parquet_finish(&job->parquet);
    if (!err) err = pt_output_publish(job->output);
    if (err) return err;
    pt_json_writer *json = pt_record_begin(&job->cmd->records);
    pt_json_string(json, "output", job->cmd->settings.output);
    pt_json_u64(json, "rows", job->embeddings.queries.count);
    return pt_record_end(&job->cmd->records);
}

/* It asks about no nodes, so that a wrong name is refused before the export is read. */
static pontis_error *choose_edges(search *job) {
    const pontis_options *given = job->cmd->options;
    pontis_error *err = pontis_options_new(&job->edges);
    if (!err && given->edge_types) err = pontis_options_set(job->edges, "edge_types", given->edge_types);
    if (!err && given->edge_splits) err = pontis_options_set(job->edges, "edge_splits", given->edge_splits);
    return err ? err : pontis_degrees(job->cmd->graph, NULL, 0, job->edges, job->cmd->answer);
}

/* What is known already under a relation is that relation's edges, and not those of the others. */
static pontis_error *follow_relation(search *job) {
    pontis_graph *graph = job->cmd->graph;
    const char *name = job->embeddings.relation;
    if (!job->edges || !name || job->cmd->options->edge_types) return NULL;
    uint32_t type = 0;
    pontis_error *err = pontis_type_find(graph, PONTIS_EDGES, name, &type);
    if (err) return err;
    if (job->cmd->settings.heads) type = pontis_type_reverse(graph, type);
    if (type >= pontis_type_count(graph, PONTIS_EDGES))
        return PT_ERROR(
            PT_EINVAL,
            "--without_neighbors with --heads needs the edges that lead back along \"%s\": import "
            "with --reverse, or name them with --edge_types",
            name);
    pt_buffer list = {0};
    err = pt_type_list_add(&list, pontis_type_name(graph, PONTIS_EDGES, type));
    if (!err) err = pontis_options_set(job->edges, "edge_types", list.data);
    pt_buffer_free(&list);
    return err;
}

/* Shortens the batch if its queries have too many. */
static pontis_error *hide_neighbors(search *job) {
    pt_node_rows *queries = &job->top.queries;
    pontis_result *answer = job->cmd->answer;
    pontis_error *err = pontis_degrees(job->cmd->graph, queries->nodes, queries->count, job->edges, answer);
    if (err) return err;
    const uint64_t *degrees = pontis_result_degrees(answer);
    size_t kept = 1;
    for (uint64_t edges = degrees[0]; kept < queries->count && (edges += degrees[kept]) <= MAX_HIDDEN;)
        kept++;
    queries->count = kept;
    job->hidden.size = 0;
    err = pontis_neighbors(job->cmd->graph, queries->nodes, kept, PONTIS_ALL, job->edges, answer);
    if (!err)
        err = pt_buffer_append(&job->hidden, pontis_result_nodes(answer),
                               pontis_result_items(answer) * sizeof(uint64_t));
    if (err) return err;
    const uint64_t *offsets = job->top.hidden_offsets = pontis_result_offsets(answer);
    job->top.hidden = job->hidden.data;
    for (size_t i = 0; i < kept; i++)
        qsort((uint64_t *)job->hidden.data + offsets[i], offsets[i + 1] - offsets[i], sizeof(uint64_t),
              pt_compare_handles);
    return NULL;
}

static pontis_error *search_exactly(search *job) {
    pt_embeddings *all = &job->embeddings;
    pt_top_k *top = &job->top;
    const size_t dim = top->dim, step = pt_ceil_div(CANDIDATE_VALUES, dim);
    memset(top->found, 0, top->queries.count * sizeof *top->found);
    pontis_error *err =
        top->likeness == PT_BY_DISTANCE ? pt_buffer_resize(&job->biases, step, sizeof(float)) : NULL;
    float *biases = job->biases.data;
    pt_node_rows candidates = {0};
    for (uint64_t first = 0; !err && first < all->candidates.count; first += candidates.count) {
        err = pt_row_spool_read(&all->candidates, dim, first, step, &candidates);
        for (size_t i = 0; !err && biases && i < candidates.count; i++)
            biases[i] = (float)(-pt_dot(candidates.values + i * dim, candidates.values + i * dim, dim) / 2);
        if (!err) pt_top_k_offer(top, candidates, biases, all->longest);
    }
    pt_top_k_finish(top);
    return err;
}

/* For up to `most` queries. */
static pontis_error *find_matches(search *job, uint64_t first, size_t most) {
    pt_top_k *top = &job->top;
    pontis_error *err = pt_row_spool_read(&job->embeddings.queries, top->dim, first, most, &top->queries);
    if (!err && job->edges) err = hide_neighbors(job);
    if (err) return err;
    return job->index ? pt_export_index_search(job->index, job->effort.breadth, top) : search_exactly(job);
}

/* Goes on without it. It frees `damage`, which may be NULL. */
static pontis_error *drop_index(search *job, pontis_error *damage) {
    if (damage)
        pt_log(PT_LOG_WARNING, "%s: this call reads the whole export, and the next makes a new index",
               damage->message);
    pt_error_free(damage);
    pt_export_index_close(job->index);
    job->index = NULL;
    return job->embeddings.candidates.count ? NULL : pt_embeddings_load(job->cmd, &job->embeddings);
}

static pontis_error *find_effort(search *job, uint32_t type, pt_effort *out) {
    if (pt_export_index_recall_effort(job->index, type, out)) return NULL;
    pontis_error *err = pt_export_index_sample(job->index, type, &job->top.queries);
    if (!err && job->edges && job->top.queries.count) err = hide_neighbors(job);
    return err ? err : pt_export_index_measure_effort(job->index, type, &job->top, out);
}

/* The greatest that any type of the queries needs. */
static pontis_error *choose_effort(search *job) {
    pt_command_context *cmd = job->cmd;
    const uint32_t types = pontis_type_count(cmd->graph, PONTIS_NODES);
    bool *is_asked = pt_arena_alloc(&cmd->memory, types, sizeof *is_asked);
    if (!is_asked) return pt_out_of_memory();
    pontis_error *err = pontis_describe_nodes(cmd->graph, cmd->nodes, cmd->node_count, cmd->more);
    for (size_t i = 0; !err && i < cmd->node_count; i++)
        is_asked[pontis_result_types(cmd->more)[i]] |= job->embeddings.is_exported[i];
    job->effort = (pt_effort){.breadth = 1};
    for (uint32_t type = 0; !err && job->effort.breadth && type < types; type++) {
        if (cmd->node_count ? !is_asked[type] : !pt_group_has_type(&job->embeddings.query_types, type))
            continue;
        pt_effort effort = {0};
        err = find_effort(job, type, &effort);
        if (!effort.breadth || effort.breadth > job->effort.breadth) job->effort = effort;
    }
    return err;
}

static bool is_index_faster(const search *job) {
    const pt_embeddings *all = &job->embeddings;
    const double unread = all->candidates.count ? 0 : (double)pt_export_rows(&all->manifest),
                 scans = (double)all->queries.count * (double)pt_export_index_candidates(job->index);
    return job->effort.cost * scans < BATCH_COST * scans + LOAD_COST * unread;
}

/* Ids use the index of a large export. --for_each reads all of it anyway, and its exact search is so fast
 * that only many queries among many candidates repay an index. An index knows nothing of --where. */
static pontis_error *choose_method(search *job) {
    pt_command_context *cmd = job->cmd;
    pt_embeddings *all = &job->embeddings;
    job->top.dim = all->manifest.dim;
    job->top.likeness = pt_likeness_of_rule(&all->rule);
    pontis_error *err = cmd->node_count ? NULL : pt_embeddings_load(cmd, all);
    const uint64_t size =
        cmd->node_count ? pt_export_rows(&all->manifest) : PT_MIN(all->queries.count, all->candidates.count);
    if (!err && size >= PT_LARGE_SET && !cmd->settings.exact && !all->condition)
        err = pt_export_index_open(cmd, all, job->top.pool, &job->index);
    if (!err && job->index && cmd->node_count) err = pt_export_index_read_queries(job->index);
    if (!err && job->index) err = choose_effort(job);
    if (err) return pt_export_index_is_damaged(job->index) ? drop_index(job, err) : err;
    return job->index && is_index_faster(job) ? NULL : drop_index(job, NULL);
}

/* Of each query, followed by those of its matches. */
static pontis_error *fetch_names(search *job) {
    const pt_top_k *top = &job->top;
    uint64_t *nodes = job->named;
    size_t count = 0;
    for (size_t query = 0; query < top->queries.count; query++) {
        nodes[count++] = top->queries.nodes[query];
        for (size_t i = 0; i < top->found[query]; i++) nodes[count++] = top->matches[query * top->k + i].node;
    }
    return pt_command_fetch_names(job->cmd, nodes, count);
}

static void write_matches(const search *job, size_t query, size_t first_name, pt_json_writer *json) {
    const pt_top_k *top = &job->top;
    pt_json_begin_array(json, "nearest");
    for (size_t i = 0; i < top->found[query]; i++)
        pt_json_string(json, NULL, pt_command_name(job->cmd, first_name + i));
    pt_json_end_array(json);
    pt_json_begin_array(json, "scores");
    for (size_t i = 0; i < top->found[query]; i++)
        pt_json_float(json, NULL, top->matches[query * top->k + i].score);
    pt_json_end_array(json);
}

static pontis_error *add_row(search *job, const char *id, size_t query, size_t first_name) {
    const pt_top_k *top = &job->top;
    const size_t count = top->found[query];
    for (size_t i = 0; i < count; i++) {
        job->row_ids[i] = pt_command_name(job->cmd, first_name + i);
        job->row_scores[i] = top->matches[query * top->k + i].score;
    }
    const pt_parquet_cell row[] = {
        {1, .texts = &id}, {count, .texts = job->row_ids}, {count, .floats = job->row_scores}};
    return pt_parquet_add(&job->parquet, row);
}

static pontis_error *write_records(search *job, uint64_t first) {
    pt_command_context *cmd = job->cmd;
    pontis_error *err = fetch_names(job);
    for (size_t query = 0, name = 0; !err && query < job->top.queries.count;
         name += 1 + job->top.found[query++]) {
        const size_t row = first + query;
        const char *given = cmd->ids.count ? cmd->ids.items[row] : NULL;
        const char *id = given ? given : pt_command_name(cmd, name);
        if (job->output && (!given || job->embeddings.is_exported[row])) {
            err = add_row(job, id, query, name + 1);
            continue;
        }
        pt_json_writer *json = pt_record_begin(&cmd->records);
        pt_json_string(json, "id", id);
        if (given && pontis_result_status(cmd->found)[row] != PONTIS_ROW_OK) {
            pt_json_string(json, "error", "unknown id");
        } else if (given && !job->embeddings.is_exported[row]) {
            pt_json_string(json, "error", "not exported");
            if (!job->unexported) job->unexported = given;
        } else {
            write_matches(job, query, name + 1, json);
        }
        err = pt_record_end(&cmd->records);
    }
    return err;
}

static pontis_error *answer_all(search *job) {
    pt_embeddings *all = &job->embeddings;
    pt_top_k *top = &job->top;
    top->k = PT_MIN(job->cmd->settings.count,
                    job->index ? pt_export_index_candidates(job->index) : all->candidates.count);
    const size_t most = PT_MIN(QUERIES_TO_A_THREAD * pt_pool_threads(top->pool),
                               PT_MIN(pt_ceil_div(MAX_VALUES, top->dim), pt_ceil_div(MAX_MATCHES, top->k)));
    const size_t batch = PT_MIN(most, all->queries.count);
    top->matches = pt_arena_alloc(&job->cmd->memory, batch * top->k, sizeof *top->matches);
    top->found = pt_arena_alloc(&job->cmd->memory, batch, sizeof *top->found);
    job->named = pt_arena_alloc(&job->cmd->memory, batch * (top->k + 1), sizeof *job->named);
    job->row_ids = (const char **)pt_arena_alloc(&job->cmd->memory, top->k, sizeof *job->row_ids);
    job->row_scores = pt_arena_alloc(&job->cmd->memory, top->k, sizeof *job->row_scores);
    if (!top->matches || !top->found || !job->named || !job->row_ids || !job->row_scores)
        return pt_out_of_memory();
    const bool is_long = all->queries.count > most;
    pt_progress progress;
    pt_progress_start(&progress, "searching", "nodes", all->queries.count);
    pontis_error *err = NULL;
    for (uint64_t first = 0; !err && first < all->queries.count; first += top->queries.count) {
        err = find_matches(job, first, most);
        if (pt_export_index_is_damaged(job->index)) {
            err = drop_index(job, err);
            if (!err) err = find_matches(job, first, most);
        }
        if (!err) err = write_records(job, first);
        if (is_long) pt_progress_add(&progress, top->queries.count, NULL);
    }
    if (!err && is_long) pt_progress_finish(&progress);
    return err;
}

pontis_error *pt_command_nearest(pt_command_context *cmd) {
    search job = {.cmd = cmd};
    pontis_error *err = check_call(cmd);
    if (err) return err;
    if (cmd->ids.count && !cmd->node_count) return pt_command_each_id(cmd, NULL);
    if (cmd->settings.output) err = open_output(&job);
    if (!err && cmd->settings.without_neighbors) err = choose_edges(&job);
    if (!err) err = pt_embeddings_open(cmd, &job.embeddings);
    if (!err) err = follow_relation(&job);
    if (!err) err = pt_pool_new(0, &job.top.pool);
    if (!err) err = choose_method(&job);
    if (!err) err = answer_all(&job);
    if (!err && job.unexported)
        err =
            PT_ERROR(PT_ENOTFOUND, "%s has no row for the node \"%s\"", cmd->settings.export, job.unexported);
    if (!err && job.output) err = publish_output(&job);
    pt_parquet_close(&job.parquet);
    pt_output_close(job.output);
    pt_export_index_close(job.index);
    pt_pool_free(job.top.pool);
    pt_embeddings_free(&job.embeddings);
    pontis_options_free(job.edges);
    pt_buffer_free(&job.hidden);
    pt_buffer_free(&job.biases);
    return err;
}
