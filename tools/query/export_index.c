#include "tools/query/export_index.h"

#include <unistd.h>
#include <xxhash.h>

#include "client/core/graph.h"
#include "common/base/log.h"
#include "sampler/index.h"
#include "sampler/random.h"
#include "tools/query/export_index_build.h"
#include "trainer/export/reader.h"
#include "trainer/search/index_file.h"

#define AUDITED_COUNT 10
#define ROUNDS_BEFORE_SWEEP 4
#define SWEPT_AT_ONCE 65536

struct pt_export_index {
    pt_command_context *cmd;
    pt_embeddings *embeddings;
    pt_pool *pool;
    pt_path folder, path;
    uint64_t name; /* of the file, from what it is an index of */
    pt_index_file *file;
    bool lacks_ids;
    pt_buffer rows, ids, found, values; /* scratch */
    pt_buffer hidden, hidden_offsets;   /* of a batch: for each query the rows that it may not match */
    uint64_t sampled[PT_SAMPLED_QUERIES];
};

static uint64_t with_text(uint64_t key, const char *text) {
    return pt_subkey(key, text ? XXH3_64bits(text, strlen(text)) : 0);
}

static pt_path path_of(const pt_export_index *index, uint64_t name, const char *ending) {
    char text[32];
    snprintf(text, sizeof text, "%016" PRIx64 "%s", name, ending);
    return pt_path_join(index->folder.text, text);
}

/* Several exports may share an --index_dir. */
static uint64_t name_of(const pt_command_context *cmd, const pt_embeddings *all) {
    uint64_t name = pt_subkey(pt_likeness_of_rule(&all->rule), all->rule.is_cosine);
    if (all->rule.normal) name = pt_subkey(with_text(name, all->relation), all->rule.wants_heads);
    const pt_schema *schema = &cmd->graph->manifest->schema;
    for (size_t i = 0; i < all->candidate_types.type_count; i++)
        name = with_text(name, schema->types[PT_NODES][all->candidate_types.types[i]].name);
    return cmd->settings.index_dir ? with_text(name, pt_path_resolve(cmd->settings.export).text) : name;
}

static uint64_t key_of(const pt_export_index *index) {
    const pt_export_manifest *manifest = &index->embeddings->manifest;
    uint64_t key =
        pt_subkey(pt_subkey(index->name, pt_graph_id_of(index->cmd->graph).lineage), manifest->dim);
    for (size_t part = 0; part < manifest->part_count; part++)
        for (pt_export_file file = PT_EMBEDDING_FILE; file <= PT_ID_FILE; file++)
            key = pt_subkey(key, manifest->parts[part].checksums[file]);
    return key;
}

static pontis_error *open_file(pt_export_index *index) {
    const uint64_t key = key_of(index);
    pontis_error *err = pt_index_file_open(index->path.text, key, &index->file);
    if (!err) return NULL;
    if (err->code == PT_EDATA || err->code == PT_EMISMATCH) pt_log(PT_LOG_WARNING, "%s", err->message);
    pt_error_free(err);
    err = pt_export_index_build(index->cmd, index->embeddings, index->pool, index->folder.text,
                                index->path.text, key);
    return err ? err : pt_index_file_open(index->path.text, key, &index->file);
}

pontis_error *pt_export_index_open(pt_command_context *cmd, pt_embeddings *embeddings, pt_pool *pool,
                                   pt_export_index **out) {
    *out = NULL;
    const char *chosen = cmd->settings.index_dir, *export = embeddings->manifest.folder;
    if (!chosen && pt_is_url(export)) {
        pt_log(PT_LOG_INFO, "reading all of %s: a local --index_dir would spare later calls that", export);
        return NULL;
    }
    pontis_error *err = pt_export_check_sizes(&embeddings->manifest);
    if (err) return err;
    pt_export_index *index = calloc(1, sizeof *index);
    if (!index) return pt_out_of_memory();
    *index =
        (pt_export_index){.cmd = cmd,
                          .embeddings = embeddings,
                          .pool = pool,
                          .folder = chosen ? pt_path_of(chosen) : pt_path_join(export, PT_EXPORT_INDEXES),
                          .name = name_of(cmd, embeddings)};
    index->path = path_of(index, index->name, PT_INDEX_ENDING);
    err = open_file(index);
    if (!err) {
        *out = index;
        return NULL;
    }
    pt_export_index_close(index);
    /* The exact search fails with the same words if the fault is the export's. */
    if (err->code != PT_EDATA && err->code != PT_ENOTFOUND)
        pt_log(PT_LOG_WARNING, "reading all of %s, for want of an index (see --index_dir): %s", export,
               err->message);
    pt_error_free(err);
    return NULL;
}

void pt_export_index_close(pt_export_index *index) {
    if (!index) return;
    if (pt_export_index_is_damaged(index)) pt_error_free(pt_path_remove(index->path.text));
    if (index->lacks_ids)
        pt_log(PT_LOG_WARNING,
               "%s is from another build or version: this graph lacks some of its ids, which are left out",
               index->cmd->settings.export);
    pt_index_file_close(index->file);
    pt_buffer *buffers[] = {&index->rows,   &index->ids,    &index->found,
                            &index->values, &index->hidden, &index->hidden_offsets};
    for (size_t i = 0; i < PT_COUNT(buffers); i++) pt_buffer_free(buffers[i]);
    free(index);
}

bool pt_export_index_is_damaged(const pt_export_index *index) {
    return index && index->file && pt_index_file_is_damaged(index->file);
}

size_t pt_export_index_candidates(const pt_export_index *index) {
    return pt_index_file_set(index->file)->count;
}

/* Appends to `rows`: PT_ABSENT_ID for a node that is not exported. */
static pontis_error *find_rows(pt_export_index *index, const uint64_t *nodes, size_t count) {
    const size_t before = index->rows.size / sizeof(uint64_t);
    pontis_error *err = pt_buffer_resize(&index->rows, before + count, sizeof(uint64_t));
    if (!err && count) err = pt_command_fetch_names(index->cmd, nodes, count);
    for (size_t i = 0; !err && i < count; i++)
        err = pt_index_file_find(index->file, pt_command_name(index->cmd, i),
                                 (uint64_t *)index->rows.data + before + i);
    return err;
}

/* The other way, into `found`. */
static pontis_error *find_nodes(pt_export_index *index, const uint64_t *rows, size_t count) {
    pontis_error *err = pt_buffer_resize(&index->ids, count, sizeof(const char *));
    const char **ids = (const char **)index->ids.data;
    for (size_t i = 0; !err && i < count; i++) err = pt_index_file_id(index->file, rows[i], &ids[i]);
    return err ? err : pt_find_typed_nodes(index->cmd, ids, count, &index->found);
}

/* The file's rows are scaled and projected already. */
static pontis_error *read_query(const pt_export_index *index, uint64_t row, float *values) {
    pt_scoring_rule rule = index->embeddings->rule;
    rule.is_cosine = false;
    rule.normal = NULL;
    pontis_error *err = pt_index_file_values(index->file, row, values);
    return err ? err
               : pt_make_query(&rule, &index->embeddings->tape, values, index->embeddings->manifest.dim);
}

pontis_error *pt_export_index_read_queries(pt_export_index *index) {
    const pt_command_context *cmd = index->cmd;
    pt_embeddings *all = index->embeddings;
    const size_t dim = all->manifest.dim;
    index->rows.size = 0;
    pontis_error *err = find_rows(index, cmd->nodes, cmd->node_count);
    if (!err) err = pt_buffer_resize(&index->values, dim, sizeof(float));
    for (size_t i = 0; !err && i < cmd->node_count; i++) {
        const uint64_t row = ((const uint64_t *)index->rows.data)[i];
        float *values = memset(index->values.data, 0, index->values.size);
        all->is_exported[i] = row != PT_ABSENT_ID;
        if (all->is_exported[i]) err = read_query(index, row, values);
        if (!err) err = pt_row_spool_add(&all->queries, cmd->nodes[i], values, dim);
    }
    return err;
}

/* Each query's own row, and those of its hidden nodes. PT_ABSENT_ID hides nothing. */
static pontis_error *hide_rows(pt_export_index *index, const pt_top_k *top) {
    const size_t count = top->queries.count, others = top->hidden ? top->hidden_offsets[count] : 0;
    index->rows.size = 0;
    pontis_error *err = find_rows(index, top->queries.nodes, count);
    if (!err) err = find_rows(index, top->hidden, others);
    if (!err) err = pt_buffer_resize(&index->hidden, count + others, sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&index->hidden_offsets, count + 1, sizeof(uint64_t));
    if (err) return err;
    const uint64_t *rows = index->rows.data;
    uint64_t *offsets = index->hidden_offsets.data;
    for (size_t i = 0; i <= count; i++) offsets[i] = i + (others ? top->hidden_offsets[i] : 0);
    for (size_t i = 0; i < count; i++) {
        uint64_t *own = (uint64_t *)index->hidden.data + offsets[i];
        const size_t size = offsets[i + 1] - offsets[i];
        own[0] = rows[i];
        memcpy(own + 1, rows + count + offsets[i] - i, (size - 1) * sizeof *own);
        qsort(own, size, sizeof *own, pt_compare_handles);
    }
    return NULL;
}

typedef struct {
    pt_export_index *index;
    const pt_top_k *top;
    size_t breadth;
    size_t *pending; /* the queries that are still to be answered */
    pt_audit *audits;
} batch;

static pt_vector_query query_of(const batch *job, size_t query, size_t count) {
    const uint64_t *offsets = job->index->hidden_offsets.data;
    return (pt_vector_query){.values = job->top->queries.values + query * job->top->dim,
                             .count = count,
                             .hidden = (const uint64_t *)job->index->hidden.data + offsets[query],
                             .hidden_count = offsets[query + 1] - offsets[query]};
}

static pontis_error *try_walk(const void *set, const pt_vector_query *query, size_t breadth, pt_best *best,
                              double *cost) {
    return pt_vector_walk(set, query, breadth, best, cost);
}

static pontis_error *audit_query(void *context, size_t i, size_t lane) {
    (void)lane;
    const batch *job = context;
    const pt_vector_set *set = pt_index_file_set(job->index->file);
    const pt_vector_query query = query_of(job, i, AUDITED_COUNT);
    pt_best exact = {.matches = (pt_match[AUDITED_COUNT]){{0}}, .capacity = AUDITED_COUNT};
    pontis_error *err = pt_vector_scan(set, &query, 0, set->count, &exact);
    pt_best_sort(&exact);
    return err ? err : pt_audit_run(&query, &exact, 0, try_walk, set, &job->audits[i]);
}

typedef struct {
    pt_effort effort;
    uint64_t checksum;
} effort_file;

static uint64_t question_of(const pt_export_index *index, uint32_t type) {
    const pt_command_context *cmd = index->cmd;
    const uint64_t flags =
        (uint64_t)type << 2 | (uint64_t)cmd->settings.heads << 1 | cmd->settings.without_neighbors;
    const uint64_t key = with_text(pt_subkey(index->name, flags), index->embeddings->relation);
    return with_text(with_text(key, cmd->options->edge_types), cmd->options->edge_splits);
}

static effort_file seal(const pt_export_index *index, uint64_t question, pt_effort effort) {
    const uint64_t seed = pt_subkey(pt_index_file_stamp(index->file), question);
    return (effort_file){effort, XXH3_64bits_withSeed(&effort, sizeof effort, seed)};
}

bool pt_export_index_recall_effort(const pt_export_index *index, uint32_t type, pt_effort *out) {
    *out = (pt_effort){.cost = 1};
    if (!pt_index_file_set(index->file)->linked) return true;
    const uint64_t question = question_of(index, type);
    pt_buffer bytes = {0};
    pontis_error *err =
        pt_file_read(path_of(index, question, PT_EFFORT_ENDING).text, sizeof(effort_file), &bytes);
    const effort_file *kept = bytes.data;
    const bool is_known =
        !err && bytes.size == sizeof *kept && kept->checksum == seal(index, question, kept->effort).checksum;
    if (is_known) *out = kept->effort;
    pt_error_free(err);
    pt_buffer_free(&bytes);
    return is_known || access(index->folder.text, W_OK); /* one scan costs less than a measure that is lost */
}

pontis_error *pt_export_index_sample(pt_export_index *index, uint32_t type, pt_node_rows *queries) {
    const size_t dim = index->embeddings->manifest.dim;
    uint64_t rows[PT_SAMPLED_QUERIES];
    size_t count = 0;
    pontis_error *err = pt_index_file_sample(index->file, type, PT_SAMPLED_QUERIES, rows, &count);
    if (!err) err = find_nodes(index, rows, count);
    if (!err) err = pt_buffer_resize(&index->values, count, dim * sizeof(float));
    const pt_typed_node *found = index->found.data;
    *queries = (pt_node_rows){.nodes = index->sampled, .values = index->values.data};
    for (size_t i = 0; !err && i < count; i++) {
        if (found[i].node == PONTIS_NO_HANDLE) continue;
        err = read_query(index, rows[i], (float *)index->values.data + queries->count * dim);
        index->sampled[queries->count++] = found[i].node;
    }
    return err;
}

pontis_error *pt_export_index_measure_effort(pt_export_index *index, uint32_t type, const pt_top_k *sample,
                                             pt_effort *out) {
    pt_calibration *calibration = calloc(1, sizeof *calibration);
    if (!calibration) return pt_out_of_memory();
    batch job = {.index = index, .top = sample, .audits = calibration->latest};
    calibration->count = sample->queries.count;
    pontis_error *err = calibration->count ? hide_rows(index, sample) : NULL;
    if (!err) err = pt_try_each(index->pool, calibration->count, audit_query, &job);
    *out = pt_calibration_effort(calibration);
    free(calibration);
    if (err) return err;
    const uint64_t question = question_of(index, type);
    const effort_file file = seal(index, question, *out);
    err = pt_file_write(path_of(index, question, PT_EFFORT_ENDING).text, &file, sizeof file);
    if (err) pt_log(PT_LOG_WARNING, "the next call must measure the index again: %s", err->message);
    pt_error_free(err);
    return NULL;
}

static pontis_error *search_query(void *context, size_t i, size_t lane) {
    (void)lane;
    const batch *job = context;
    const pt_top_k *top = job->top;
    const pt_vector_set *set = pt_index_file_set(job->index->file);
    const pt_vector_query query = query_of(job, job->pending[i], top->k);
    pt_best best = {.matches = top->matches + job->pending[i] * top->k, .capacity = top->k};
    double cost = 1;
    pontis_error *err = job->breadth ? pt_vector_walk(set, &query, job->breadth, &best, &cost) : NULL;
    if (!err && cost >= 1) err = pt_vector_scan(set, &query, 0, set->count, &best);
    pt_best_sort(&best);
    top->found[job->pending[i]] = best.count;
    return err;
}

/* Looks up `rows` in the graph, and removes those that are no candidates there. */
static pontis_error *check_rows(pt_export_index *index) {
    const uint64_t *rows = index->rows.data;
    const size_t count = index->rows.size / sizeof *rows;
    pontis_error *err = find_nodes(index, rows, count);
    const pt_typed_node *found = index->found.data;
    for (size_t i = 0; !err && i < count; i++) {
        const bool is_gone = found[i].node == PONTIS_NO_HANDLE;
        index->lacks_ids |= is_gone;
        if (is_gone || !pt_group_has_type(&index->embeddings->candidate_types, found[i].type))
            pt_index_file_set(index->file)->states[rows[i]] = PT_ROW_REMOVED;
    }
    return err;
}

static pontis_error *check_all_rows(pt_export_index *index) {
    const size_t count = pt_export_index_candidates(index);
    pontis_error *err = NULL;
    for (uint64_t row = 0; !err && row < count;) {
        for (index->rows.size = 0; !err && row < count && index->rows.size < SWEPT_AT_ONCE * sizeof row;
             row++)
            err = pt_buffer_append(&index->rows, &row, sizeof row);
        if (!err) err = check_rows(index);
    }
    return err;
}

/* Turns the matches' rows into handles. A query stays pending if one of them is gone. */
static pontis_error *name_matches(const batch *job, size_t *pending_count) {
    pt_export_index *index = job->index;
    const pt_top_k *top = job->top;
    const size_t count = *pending_count;
    pontis_error *err = NULL;
    index->rows.size = *pending_count = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; !err && j < top->found[job->pending[i]]; j++)
            err = pt_buffer_append(&index->rows, &top->matches[job->pending[i] * top->k + j].node,
                                   sizeof(uint64_t));
    if (!err) err = check_rows(index);
    const pt_typed_node *found = index->found.data;
    for (size_t i = 0; !err && i < count; i++) {
        pt_match *matches = top->matches + job->pending[i] * top->k;
        bool is_short = false;
        for (size_t j = 0; j < top->found[job->pending[i]]; j++) {
            is_short |= pt_index_file_set(index->file)->states[matches[j].node] == PT_ROW_REMOVED;
            matches[j].node = found++->node;
        }
        if (is_short) job->pending[(*pending_count)++] = job->pending[i];
    }
    return err;
}

pontis_error *pt_export_index_search(pt_export_index *index, size_t breadth, pt_top_k *top) {
    size_t count = top->queries.count;
    batch job = {.index = index, .top = top, .breadth = breadth, .pending = calloc(count, sizeof(size_t))};
    if (!job.pending) return pt_out_of_memory();
    for (size_t i = 0; i < count; i++) job.pending[i] = i;
    pontis_error *err = hide_rows(index, top);
    for (size_t round = 0; !err && count; round++) {
        if (round == ROUNDS_BEFORE_SWEEP) err = check_all_rows(index);
        if (!err) err = pt_try_each(index->pool, count, search_query, &job);
        if (!err) err = name_matches(&job, &count);
    }
    free(job.pending);
    return err;
}
