#include "tools/query/export_index_build.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/cli/progress.h"
#include "trainer/export/reader.h"
#include "trainer/search/index_file.h"
#include "trainer/search/vector_index.h"

/* Of memory, beside the values. A candidate's are there three times: as read, in the set, and in hnswlib. */
#define BYTES_OF_A_ROW 100
#define BYTES_OF_A_CANDIDATE 400
#define ROWS_AT_ONCE 4096

typedef struct {
    pt_index_row row;
    uint64_t node;
    bool is_candidate;
} exported_row;

typedef struct {
    pt_command_context *cmd;
    const pt_embeddings *embeddings;
    pt_arena memory;
    exported_row *rows;
    size_t count, candidates;
    pt_buffer found;
} builder;

/* An id that the graph lacks may be added to it later, with any type. */
static pontis_error *keep_rows(void *context, const char *const *ids, float *values, size_t count) {
    builder *job = context;
    const pt_embeddings *all = job->embeddings;
    const size_t dim = all->manifest.dim;
    if (count > pt_export_rows(&all->manifest) - job->count)
        return PT_ERROR(PT_EDATA, "it has more rows than " PT_EXPORT_MANIFEST " lists");
    float *copy = pt_arena_alloc(&job->memory, count, dim * sizeof *copy);
    pontis_error *err = copy ? pt_find_typed_nodes(job->cmd, ids, count, &job->found) : pt_out_of_memory();
    const pt_typed_node *found = job->found.data;
    for (size_t i = 0; !err && i < count; i++) {
        float *own = memcpy(copy + i * dim, values + i * dim, dim * sizeof *copy);
        const char *id = pt_arena_strdup(&job->memory, ids[i]);
        const bool is_candidate =
            found[i].node == PONTIS_NO_HANDLE || pt_group_has_type(&all->candidate_types, found[i].type);
        if (!id) return pt_out_of_memory();
        pt_make_candidate(&all->rule, own, dim);
        job->rows[job->count++] = (exported_row){{id, own, found[i].type}, found[i].node, is_candidate};
        job->candidates += is_candidate;
    }
    return err;
}

/* Candidates first, and by handle, so that ties fall as they do without an index. */
static int compare_rows(const void *left, const void *right) {
    const exported_row *a = left, *b = right;
    if (a->is_candidate != b->is_candidate) return a->is_candidate ? -1 : 1;
    return a->node == b->node ? strcmp(a->row.id, b->row.id) : a->node < b->node ? -1 : 1;
}

static pontis_error *require_memory(size_t rows, size_t bytes_each) {
    return rows <= pt_free_memory() / bytes_each
               ? NULL
               : PT_ERROR(PT_ELIMIT, "making it needs %zu MiB more of memory", rows * bytes_each >> 20);
}

static pontis_error *link_rows(pt_vector_index *index, pt_pool *pool) {
    size_t left = 0;
    pontis_error *err = pt_vector_index_link(index, 0, pool, &left);
    if (err || !left) return err;
    pt_progress progress;
    pt_progress_start(&progress, "indexing", "nodes", left);
    while (!err && left) {
        const size_t count = PT_MIN(left, ROWS_AT_ONCE);
        err = pt_vector_index_link(index, count, pool, &left);
        pt_progress_add(&progress, count, NULL);
    }
    if (!err) pt_progress_finish(&progress);
    return err;
}

static pontis_error *write_index(builder *job, pt_pool *pool, pt_output *output, uint64_t key) {
    const size_t dim = job->embeddings->manifest.dim;
    pt_index_row *rows = pt_arena_alloc(&job->memory, job->count, sizeof *rows);
    if (!rows) return pt_out_of_memory();
    qsort(job->rows, job->count, sizeof *job->rows, compare_rows);
    for (size_t i = 0; i < job->count; i++) rows[i] = job->rows[i].row;
    pt_vector_index *index = NULL;
    pontis_error *err = require_memory(job->candidates, 2 * dim * sizeof(float) + BYTES_OF_A_CANDIDATE);
    if (!err) err = pt_vector_index_new(dim, pt_likeness_of_rule(&job->embeddings->rule), &index);
    if (!err) err = pt_vector_index_reserve(index, job->candidates);
    for (size_t i = 0; !err && i < job->candidates; i++) err = pt_vector_index_add(index, rows[i].values, 1);
    if (!err) err = link_rows(index, pool);
    if (!err) err = pt_index_file_write(output, key, pt_vector_index_set(index), rows, job->count);
    pt_vector_index_free(index);
    return err;
}

pontis_error *pt_export_index_build(pt_command_context *cmd, const pt_embeddings *embeddings, pt_pool *pool,
                                    const char *folder, const char *path, uint64_t key) {
    const pt_export_manifest *manifest = &embeddings->manifest;
    const uint64_t rows = pt_export_rows(manifest);
    builder job = {.cmd = cmd, .embeddings = embeddings};
    pt_claim *claim = NULL;
    pt_output *output = NULL;
    pontis_error *err = rows < UINT32_MAX
                            ? require_memory(rows, manifest->dim * sizeof(float) + BYTES_OF_A_ROW)
                            : PT_ERROR(PT_ELIMIT, "it has too many rows");
    if (!err) err = pt_folder_make(folder);
    if (!err) err = pt_folder_claim(folder, false, &claim);
    if (!err) err = pt_output_create(path, &output);
    if (!err && !(job.rows = pt_arena_alloc(&job.memory, rows, sizeof *job.rows))) err = pt_out_of_memory();
    if (!err)
        pt_log(PT_LOG_INFO, "making an index in %s, for this and later calls (--exact needs none)", folder);
    if (!err) err = pt_export_read(manifest, keep_rows, &job);
    if (!err && !job.candidates) err = PT_ERROR(PT_ENOTFOUND, "it has no nodes of --node_types");
    if (!err) err = write_index(&job, pool, output, key);
    if (!err) err = pt_output_publish(output);
    pt_output_close(output);
    pt_claim_release(claim);
    pt_buffer_free(&job.found);
    pt_arena_free(&job.memory);
    return err;
}
