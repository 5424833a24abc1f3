#include "trainer/export/writer.h"

#include <math.h>
#include <xxhash.h>

#include "trainer/export/fields.h"
#include "trainer/tasks/triples.h"

/* Printing numbers costs as much as computing them, so the threads each take slices of the rows. */
#define SLICES 64
#define VALUES_TO_A_SLICE 16384

typedef struct {
    pt_path path;
    pt_output *output;
    XXH3_state_t *checksum;
    bool is_published;
} sealed_file;

typedef struct {
    pt_buffer text;
    pontis_error *error;
} slice;

struct pt_export_writer {
    const pt_export_manifest *manifest;
    const pt_model *model;
    pt_pool *pool;
    sealed_file files[PT_EXPORT_FILES];
    pt_export_part part;
    pontis_result *ids, *types;
    slice slices[SLICES];
};

/* Lines of one file: an id and `width` values each. */
typedef struct {
    pt_export_writer *writer;
    pt_export_file file;
    const float *values;
    size_t width, first, end, rows_to_a_slice;
} printing;

static pontis_error *put(pt_export_writer *writer, pt_export_file file, const void *data, size_t bytes) {
    XXH3_64bits_update(writer->files[file].checksum, data, bytes);
    writer->part.bytes[file] += bytes;
    return pt_output_write(writer->files[file].output, data, bytes);
}

static const char *id_of(const pt_export_writer *writer, size_t row) {
    return (const char *)pontis_result_values(writer->ids) + pontis_result_offsets(writer->ids)[row];
}

/* The positions of a 0/1 vector or of values have no names but their numbers. */
static const char *output_name(const pt_objective *objective, size_t output, pt_short_text *space) {
    snprintf(space->text, sizeof space->text, "%zu", output);
    return objective->classes.count ? objective->classes.items[output] : space->text;
}

static pontis_error *head_predictions(pt_export_writer *writer) {
    const pt_objective *objective = &writer->model->objective;
    const bool are_values = objective->label_kind == PONTIS_LABEL_VALUE;
    const char *labels = objective->label_kind == PONTIS_LABEL_CLASS ? "\tlabel" : "\tlabels";
    pt_buffer *text = &writer->slices[0].text, *column = &writer->slices[1].text;
    pontis_error *err = pt_buffer_printf(text, "id%s", are_values ? "" : labels);
    for (size_t j = 0; !err && j < objective->outputs; j++) {
        pt_short_text space;
        column->size = 0;
        err = are_values && objective->outputs == 1
                  ? pt_buffer_printf(column, "value")
                  : pt_buffer_printf(column, "%s_%s", are_values ? "value" : "p",
                                     output_name(objective, j, &space));
        if (!err) err = pt_buffer_append(text, "\t", 1);
        if (!err) err = pt_field_append(text, column->data, '\t');
    }
    if (!err) err = pt_buffer_append(text, "\n", 1);
    return err ? err : put(writer, PT_PREDICTIONS_FILE, text->data, text->size);
}

/* Those whose rows have been trained. */
static pontis_error *put_relations(pt_export_writer *writer, const pt_context *context) {
    const pontis_graph *graph = writer->model->graph;
    const size_t dim = writer->model->settings->dim;
    pt_buffer *text = &writer->slices[0].text, *row = &writer->slices[1].text;
    pontis_error *err = pt_buffer_resize(row, dim, sizeof(float));
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++) {
        uint64_t updates = 0;
        err = pt_triples_read_relation(context, type, row->data, &updates);
        if (err || !updates) continue;
        text->size = 0;
        err = pt_field_append(text, pontis_type_name(graph, PONTIS_EDGES, type), '\t');
        if (!err) err = pt_numbers_append(text, row->data, dim, '\t');
        if (!err) err = put(writer, PT_RELATION_FILE, text->data, text->size);
    }
    return err;
}

pontis_error *pt_export_writer_open(const char *folder, const pt_export_manifest *manifest,
                                    const pt_context *context, size_t part, uint64_t rows,
                                    pt_export_writer **out) {
    pt_export_writer *writer = *out = calloc(1, sizeof *writer);
    if (!writer) return pt_out_of_memory();
    writer->manifest = manifest;
    writer->model = context->model;
    writer->pool = context->tape.pool;
    pontis_error *err = pontis_result_new(&writer->ids);
    if (!err) err = pontis_result_new(&writer->types);
    for (pt_export_file kind = 0; !err && kind < PT_EXPORT_FILES; kind++) {
        if (!pt_export_has_file(manifest, kind, part)) continue;
        sealed_file *file = &writer->files[kind];
        file->path = pt_path_join(folder, pt_export_file_name(manifest, kind, part).text);
        file->checksum = XXH3_createState();
        if (!file->checksum) return pt_out_of_memory();
        XXH3_64bits_reset(file->checksum);
        err = pt_output_create(file->path.text, &file->output);
    }
    const pt_export_text heading = pt_export_heading(manifest, rows);
    if (!err) err = put(writer, PT_EMBEDDING_FILE, heading.text, heading.size);
    if (!err && manifest->has_predictions) err = head_predictions(writer);
    if (!err && writer->files[PT_RELATION_FILE].output) err = put_relations(writer, context);
    return err;
}

/* How much a class weighed in training. */
static double weight_of(const pt_objective *objective, size_t output) {
    return objective->shifts ? exp((double)objective->shifts[output]) : 1;
}

/* As in scoring: the class whose chance weighs most, or all labels whose chance outweighs that of their
 * absence. */
static pontis_error *print_labels(const pt_objective *objective, const float *chances, pt_buffer *text) {
    pontis_error *err = pt_buffer_append(text, "\t", 1);
    size_t best = 0, printed = 0;
    for (size_t j = 0; j < objective->outputs; j++)
        if (chances[j] * weight_of(objective, j) > chances[best] * weight_of(objective, best)) best = j;
    const bool is_single = objective->label_kind == PONTIS_LABEL_CLASS;
    for (size_t j = 0; !err && j < objective->outputs; j++) {
        if (is_single ? j != best : chances[j] * weight_of(objective, j) <= 1 - (double)chances[j]) continue;
        pt_short_text space;
        if (printed++) err = pt_buffer_append(text, ",", 1);
        if (!err) err = pt_field_append(text, output_name(objective, j, &space), is_single ? '\t' : ',');
    }
    return err;
}

static pontis_error *print_line(const printing *job, size_t row, pt_buffer *text) {
    const pt_objective *objective = &job->writer->model->objective;
    const float *values = job->values + row * job->width;
    if (job->file == PT_PREDICTIONS_FILE &&
        !pt_predicts_type(job->writer->model, pontis_result_types(job->writer->types)[row]))
        return NULL;
    const char separator =
        job->file == PT_EMBEDDING_FILE && job->writer->manifest->format == PT_FORMAT_WORD2VEC ? ' ' : '\t';
    pontis_error *err = pt_field_append(text, id_of(job->writer, row), separator);
    if (!err && job->file == PT_PREDICTIONS_FILE && objective->label_kind != PONTIS_LABEL_VALUE)
        err = print_labels(objective, values, text);
    return err ? err : pt_numbers_append(text, values, job->width, separator);
}

static void print_slice(void *context, size_t index, size_t lane) {
    (void)lane;
    const printing *job = context;
    slice *own = &job->writer->slices[index];
    const size_t first = job->first + index * job->rows_to_a_slice;
    own->text.size = 0;
    own->error = NULL;
    for (size_t row = first; !own->error && row < PT_MIN(first + job->rows_to_a_slice, job->end); row++)
        own->error = print_line(job, row, &own->text);
}

static pontis_error *print(pt_export_writer *writer, pt_export_file file, const float *values, size_t rows,
                           size_t width) {
    printing job = {.writer = writer,
                    .file = file,
                    .values = values,
                    .width = width,
                    .rows_to_a_slice = pt_ceil_div(VALUES_TO_A_SLICE, width + 1)};
    pontis_error *err = NULL;
    for (; !err && job.first < rows; job.first = job.end) {
        job.end = PT_MIN(rows, job.first + SLICES * job.rows_to_a_slice);
        const size_t count = pt_ceil_div(job.end - job.first, job.rows_to_a_slice);
        pt_parallel_for(writer->pool, count, print_slice, &job);
        for (const slice *done = writer->slices; done < writer->slices + count; done++) {
            err = pt_error_first(err, done->error);
            if (!err) err = put(writer, file, done->text.data, done->text.size);
        }
    }
    return err;
}

static pontis_error *require_finite(const pt_export_writer *writer, const float *values, size_t rows,
                                    size_t width) {
    for (size_t i = 0; i < rows * width; i++)
        if (!isfinite(values[i]))
            return PT_ERROR(PT_EDATA,
                            "the model's result for node \"%s\" is not finite: look for huge or NaN feature "
                            "values, there or among its neighbours",
                            id_of(writer, i / width));
    return NULL;
}

pontis_error *pt_export_writer_add(pt_export_writer *writer, const uint64_t *nodes, size_t count,
                                   const float *embeddings, const float *predictions) {
    const pt_export_manifest *manifest = writer->manifest;
    const size_t dim = manifest->dim,
                 outputs = manifest->has_predictions ? writer->model->objective.outputs : 0;
    const bool is_binary = manifest->format == PT_FORMAT_NPY;
    writer->part.rows += count;
    pontis_error *err = pontis_node_ids(writer->model->graph, nodes, count, writer->ids);
    if (!err && outputs) err = pontis_describe_nodes(writer->model->graph, nodes, count, writer->types);
    if (!err) err = require_finite(writer, embeddings, count, dim);
    if (!err) err = require_finite(writer, predictions, count, outputs);
    if (!err && is_binary) err = put(writer, PT_EMBEDDING_FILE, embeddings, count * dim * sizeof(float));
    if (!err)
        err =
            print(writer, is_binary ? PT_ID_FILE : PT_EMBEDDING_FILE, embeddings, count, is_binary ? 0 : dim);
    return err || !outputs ? err : print(writer, PT_PREDICTIONS_FILE, predictions, count, outputs);
}

pontis_error *pt_export_writer_publish(pt_export_writer *writer, pt_export_part *out) {
    pontis_error *err = NULL;
    for (size_t kind = 0; !err && kind < PT_EXPORT_FILES; kind++) {
        sealed_file *file = &writer->files[kind];
        if (!file->output) continue;
        writer->part.checksums[kind] = XXH3_64bits_digest(file->checksum);
        err = pt_output_publish(file->output);
        file->is_published = !err;
    }
    *out = writer->part;
    return err;
}

void pt_export_writer_close(pt_export_writer *writer, bool keep) {
    if (!writer) return;
    for (sealed_file *file = writer->files; file < writer->files + PT_EXPORT_FILES; file++) {
        pt_output_close(file->output);
        if (file->is_published && !keep) pt_error_free(pt_path_remove(file->path.text));
        XXH3_freeState(file->checksum);
    }
    for (size_t i = 0; i < SLICES; i++) pt_buffer_free(&writer->slices[i].text);
    pontis_result_free(writer->ids);
    pontis_result_free(writer->types);
    free(writer);
}
