#include "trainer/export/writer.h"

#include <math.h>
#include <xxhash.h>

#include "trainer/export/edge_predictions.h"
#include "trainer/export/fields.h"
#include "trainer/export/folder.h"
#include "trainer/tasks/triples.h"

/* Printing numbers costs as much as computing them, so the threads each take slices of the rows. */
#define SLICES 64
#define VALUES_TO_A_SLICE 16384

typedef struct {
    pt_path path;
    pt_output *output;
    XXH3_state_t *checksum;
    uint64_t bytes;
    pt_parquet_writer parquet;
    bool is_published;
} sealed_file;

typedef struct {
    pt_buffer text;
    pontis_error *error;
} slice;

struct pt_export_writer {
    const char *folder;
    const pt_export_manifest *manifest;
    const pt_model *model;
    pt_pool *pool;
    sealed_file files[PT_EXPORT_FILES];
    pt_export_part part;
    pontis_result *ids, *types;
    slice slices[SLICES];
    pt_prediction_table predictions;
};

/* Lines of one file: an id and `width` values each. */
typedef struct {
    pt_export_writer *writer;
    pt_export_file file;
    const float *values;
    size_t width, first, end, rows_to_a_slice;
} printing;

static pontis_error *write_sealed(void *context, const void *data, size_t bytes) {
    sealed_file *file = context;
    XXH3_64bits_update(file->checksum, data, bytes);
    file->bytes += bytes;
    return pt_output_write(file->output, data, bytes);
}

static pontis_error *put(pt_export_writer *writer, pt_export_file file, const void *data, size_t bytes) {
    return write_sealed(&writer->files[file], data, bytes);
}

static bool is_parquet(const pt_export_writer *writer) {
    return writer->manifest->format == PT_FORMAT_PARQUET;
}

static pontis_error *head_vectors(pt_export_writer *writer, pt_export_file kind, const char *key) {
    const size_t dim = kind == PT_RELATION_FILE ? writer->manifest->relation_dim : writer->manifest->dim;
    const pt_parquet_column columns[] = {{key, PT_PARQUET_TEXT, 0}, {"embedding", PT_PARQUET_VECTOR, dim}};
    sealed_file *file = &writer->files[kind];
    return pt_parquet_open(columns, PT_COUNT(columns), write_sealed, file, &file->parquet);
}

static pontis_error *add_vector(sealed_file *file, const char *key, const float *values, size_t dim) {
    return pt_parquet_add(&file->parquet, (pt_parquet_cell[]){{1, .texts = &key}, {dim, .floats = values}});
}

static const char *id_of(const pt_export_writer *writer, size_t row) {
    return (const char *)pontis_result_values(writer->ids) + pontis_result_offsets(writer->ids)[row];
}

static bool predicts_nodes(const pt_export_writer *writer) {
    return writer->manifest->has_predictions && writer->model->task->examples == PONTIS_NODES;
}

static pontis_error *head_predictions(pt_export_writer *writer) {
    static const char *id[] = {"id"};
    writer->predictions = (pt_prediction_table){
        .objective = &writer->model->objective,
        .keys = predicts_nodes(writer) ? (pt_text_list){id, 1} : pt_edge_prediction_keys(writer->model),
        .is_parquet = is_parquet(writer),
        .sink = write_sealed,
        .context = &writer->files[PT_PREDICTIONS_FILE]};
    return pt_prediction_table_open(&writer->predictions);
}

pt_prediction_table *pt_export_writer_predictions(pt_export_writer *writer) {
    return &writer->predictions;
}

/* Those whose rows have been trained. */
static pontis_error *put_relations(pt_export_writer *writer, const pt_context *context) {
    const pontis_graph *graph = writer->model->graph;
    const size_t dim = writer->manifest->relation_dim;
    pt_buffer *text = &writer->slices[0].text, *row = &writer->slices[1].text;
    pontis_error *err = pt_buffer_resize(row, dim, sizeof(float));
    if (!err && is_parquet(writer)) err = head_vectors(writer, PT_RELATION_FILE, "type");
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++) {
        uint64_t updates = 0;
        err = pt_triples_read_relation(context, type, row->data, &updates);
        if (err || !updates) continue;
        const char *name = pontis_type_name(graph, PONTIS_EDGES, type);
        if (is_parquet(writer)) {
            err = add_vector(&writer->files[PT_RELATION_FILE], name, row->data, dim);
            continue;
        }
        text->size = 0;
        err = pt_field_append(text, name, '\t');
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
    writer->folder = folder;
    writer->manifest = manifest;
    writer->model = context->model;
    writer->pool = context->tape.pool;
    pontis_error *err = pontis_result_new(&writer->ids);
    if (!err) err = pontis_result_new(&writer->types);
    for (pt_export_file kind = 0; !err && kind < PT_EXPORT_FILES; kind++) {
        if (!pt_export_has_file(manifest, kind, part)) continue;
        sealed_file *file = &writer->files[kind];
        const pt_export_text name = pt_export_file_name(manifest, kind, part);
        file->path = pt_path_join(folder, name.text);
        file->checksum = XXH3_createState();
        if (!file->checksum) return pt_out_of_memory();
        XXH3_64bits_reset(file->checksum);
        err = pt_export_make_table(folder, name.text);
        if (!err) err = pt_output_create(file->path.text, &file->output);
    }
    const pt_export_text heading = pt_export_heading(manifest, rows);
    if (!err)
        err = is_parquet(writer) ? head_vectors(writer, PT_EMBEDDING_FILE, "id")
                                 : put(writer, PT_EMBEDDING_FILE, heading.text, heading.size);
    if (!err && manifest->has_predictions) err = head_predictions(writer);
    if (!err && writer->files[PT_RELATION_FILE].output) err = put_relations(writer, context);
    return err;
}

static bool is_predicted(const pt_export_writer *writer, size_t row) {
    return pt_predicts_type(writer->model, pontis_result_types(writer->types)[row]);
}

static pontis_error *print_line(const printing *job, size_t row, pt_buffer *text) {
    const pt_export_writer *writer = job->writer;
    const float *values = job->values + row * job->width;
    const char *id = id_of(writer, row);
    if (job->file == PT_PREDICTIONS_FILE)
        return is_predicted(writer, row) ? pt_prediction_table_print(&writer->predictions, &id, values, text)
                                         : NULL;
    const char separator = writer->manifest->format == PT_FORMAT_WORD2VEC ? ' ' : '\t';
    pontis_error *err = pt_field_append(text, id, separator);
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
    const size_t dim = manifest->dim, outputs = predicts_nodes(writer) ? writer->model->objective.outputs : 0;
    const bool is_binary = manifest->format == PT_FORMAT_NPY;
    writer->part.rows += count;
    pontis_error *err = pontis_node_ids(writer->model->graph, nodes, count, writer->ids);
    if (!err && outputs) err = pontis_describe_nodes(writer->model->graph, nodes, count, writer->types);
    if (!err) err = require_finite(writer, embeddings, count, dim);
    if (!err) err = require_finite(writer, predictions, count, outputs);
    for (size_t row = 0; !err && is_parquet(writer) && row < count; row++) {
        const char *id = id_of(writer, row);
        err = add_vector(&writer->files[PT_EMBEDDING_FILE], id, embeddings + row * dim, dim);
        if (!err && outputs && is_predicted(writer, row))
            err = pt_prediction_table_add(&writer->predictions, &id, predictions + row * outputs);
    }
    if (is_parquet(writer)) return err;
    if (!err && is_binary) err = put(writer, PT_EMBEDDING_FILE, embeddings, count * dim * sizeof(float));
    if (!err)
        err =
            print(writer, is_binary ? PT_ID_FILE : PT_EMBEDDING_FILE, embeddings, count, is_binary ? 0 : dim);
    return err || !outputs ? err : print(writer, PT_PREDICTIONS_FILE, predictions, count, outputs);
}

pontis_error *pt_export_writer_finish(pt_export_writer *writer) {
    pontis_error *err = pt_prediction_table_finish(&writer->predictions);
    for (sealed_file *file = writer->files; !err && file < writer->files + PT_EXPORT_FILES; file++)
        if (file->parquet.file) err = pt_parquet_finish(&file->parquet);
    return err;
}

pontis_error *pt_export_writer_publish(pt_export_writer *writer, pt_export_part *out) {
    pontis_error *err = NULL;
    for (size_t kind = 0; !err && kind < PT_EXPORT_FILES; kind++) {
        sealed_file *file = &writer->files[kind];
        if (!file->output) continue;
        writer->part.checksums[kind] = XXH3_64bits_digest(file->checksum);
        writer->part.bytes[kind] = file->bytes;
        err = pt_output_publish(file->output);
        file->is_published = !err;
    }
    *out = writer->part;
    return err;
}

void pt_export_writer_close(pt_export_writer *writer, bool keep) {
    if (!writer) return;
    pt_prediction_table_close(&writer->predictions);
    for (sealed_file *file = writer->files; file < writer->files + PT_EXPORT_FILES; file++) {
        pt_parquet_close(&file->parquet);
        pt_output_close(file->output);
        if (file->is_published && !keep) pt_error_free(pt_path_remove(file->path.text));
        XXH3_freeState(file->checksum);
    }
    if (!keep && is_parquet(writer)) pt_export_remove_empty_tables(writer->folder);
    for (size_t i = 0; i < SLICES; i++) pt_buffer_free(&writer->slices[i].text);
    pontis_result_free(writer->ids);
    pontis_result_free(writer->types);
    free(writer);
}
