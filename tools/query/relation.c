#include "tools/query/relation.h"

#include <string.h>

#include "tools/query/top_k.h"
#include "trainer/export/reader.h"

#define MAX_NAMED 8

typedef struct {
    const char *wanted; /* or NULL */
    pt_arena *memory;
    pt_relation *out;
    size_t count;
    pt_buffer names;
} search;

static pontis_error *consider(void *context, const char *const *names, float *values, size_t rows) {
    search *job = context;
    pt_relation *out = job->out;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < rows; i++, job->count++) {
        if (job->wanted ? !strcmp(job->wanted, names[i]) : !job->count) {
            out->name = pt_arena_text(job->memory, names[i], strlen(names[i]));
            if (!out->name) return pt_out_of_memory();
            memcpy(out->values, values + i * out->dim, out->dim * sizeof *values);
        }
        if (job->count <= MAX_NAMED)
            err = pt_buffer_printf(&job->names, "%s%s", job->count ? ", " : "",
                                   job->count < MAX_NAMED ? names[i] : "...");
    }
    return err;
}

static pontis_error *check_call(const pt_command_settings *settings, const pt_export_manifest *manifest) {
    if (!settings->relation && !settings->heads) return NULL;
    if (!manifest->has_relations)
        return PT_ERROR(PT_EINVAL,
                        "--relation and --heads are for a knowledge graph's model, and %s is of %s",
                        settings->export, manifest->model);
    return settings->similarity < 0
               ? NULL
               : PT_ERROR(PT_EINVAL, "--similarity compares rows without any relation: it "
                                     "takes no --relation or --heads");
}

pontis_error *pt_relation_choose(const pt_command_context *inquiry, const pt_export_manifest *manifest,
                                 pt_arena *memory, pt_relation *out) {
    const pt_command_settings *settings = &inquiry->settings;
    pontis_error *err = check_call(settings, manifest);
    if (err || !manifest->has_relations || settings->similarity >= 0) return err;
    *out = (pt_relation){NULL, manifest->dim, pt_arena_alloc(memory, manifest->dim, sizeof(float)),
                         !strcmp(manifest->model, "transe")};
    if (!out->values) return pt_out_of_memory();
    if (!out->is_translation && strcmp(manifest->model, "distmult") != 0)
        return PT_ERROR(PT_EUNSUPPORTED, "this version does not know the relations of %s", manifest->model);
    search job = {settings->relation, memory, .out = out};
    err = pt_export_read_relations(manifest, consider, &job);
    const char *names = job.count ? job.names.data : "none";
    if (!err && job.wanted && !out->name)
        err = PT_ERROR(PT_EINVAL, "--relation: the model has not learned \"%s\" (it has: %s)", job.wanted,
                       names);
    if (!err && !job.wanted && job.count != 1)
        err =
            PT_ERROR(PT_EINVAL,
                     "%s ranks nodes by a relation: choose one with --relation (it has: %s), or compare the "
                     "rows alone with --similarity",
                     manifest->model, names);
    for (size_t j = 0; !err && settings->heads && out->is_translation && j < out->dim; j++)
        out->values[j] *= -1;
    pt_buffer_free(&job.names);
    return err;
}

/* -|q - e|^2 is the dot product of (2q, -1, -|q|^2) and (e, |e|^2, 1). */
void pt_relation_make_query(const pt_relation *relation, float *row) {
    const size_t dim = relation->dim;
    for (size_t j = 0; j < dim; j++)
        row[j] = relation->is_translation ? 2 * (row[j] + relation->values[j]) : row[j] * relation->values[j];
    if (!relation->is_translation) return;
    row[dim] = -1;
    row[dim + 1] = (float)(-pt_dot(row, row, dim) / 4);
}

void pt_relation_make_candidate(const pt_relation *relation, float *row) {
    if (!relation->is_translation) return;
    row[relation->dim] = (float)pt_dot(row, row, relation->dim);
    row[relation->dim + 1] = 1;
}
