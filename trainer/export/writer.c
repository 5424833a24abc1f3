#include "trainer/export/writer.h"

#include <math.h>
#include <xxhash.h>

#include "common/arrow/parquet_writer.h"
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
    const char **names;  /* of the model's outputs */
    const char **labels; /* these two are for one row of Parquet */
    pt_parquet_cell *cells;
    pt_arena memory;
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
    const size_t dim = kind == PT_RELATION_FILE ? writer->model->settings->dim : writer->manifest->dim;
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

/* Names the outputs, and lists the columns of the predictions. */
static pontis_error *name_columns(pt_export_writer *writer, pt_parquet_column *columns, size_t *count) {
    const pt_objective *objective = &writer->model->objective;
    const bool are_values = objective->label_kind == PONTIS_LABEL_VALUE;
    columns[(*count)++] = (pt_parquet_column){"id", PT_PARQUET_TEXT, 0};
    if (!are_values)
        columns[(*count)++] = objective->label_kind == PONTIS_LABEL_CLASS
                                  ? (pt_parquet_column){"label", PT_PARQUET_TEXT, 0}
                                  : (pt_parquet_column){"labels", PT_PARQUET_TEXTS, 0};
    for (size_t j = 0; j < objective->outputs; j++) {
        /* The positions of a 0/1 vector or of values have no names but their numbers. */
        const char *name = writer->names[j] = objective->classes.count
                                                  ? objective->classes.items[j]
                                                  : pt_arena_printf(&writer->memory, "%zu", j);
        if (name) name = pt_arena_printf(&writer->memory, "%s_%s", are_values ? "value" : "p", name);
        if (!name) return pt_out_of_memory();
        columns[(*count)++] =
            (pt_parquet_column){are_values && objective->outputs == 1 ? "value" : name, PT_PARQUET_FLOAT, 0};
    }
    return NULL;
}

static pontis_error *head_predictions(pt_export_writer *writer) {
    const size_t outputs = writer->model->objective.outputs;
    pt_parquet_column *columns = pt_arena_alloc(&writer->memory, outputs + 2, sizeof *columns);
    writer->cells = pt_arena_alloc(&writer->memory, outputs + 2, sizeof *writer->cells);
    writer->names = (const char **)pt_arena_alloc(&writer->memory, 2 * outputs, sizeof *writer->names);
    if (!columns || !writer->cells || !writer->names) return pt_out_of_memory();
    writer->labels = writer->names + outputs;
    size_t count = 0;
    pontis_error *err = name_columns(writer, columns, &count);
    sealed_file *file = &writer->files[PT_PREDICTIONS_FILE];
    if (!err && is_parquet(writer))
        return pt_parquet_open(columns, count, write_sealed, file, &file->parquet);
    pt_buffer *text = &writer->slices[0].text;
    for (size_t c = 0; !err && c < count; c++) {
        err = pt_field_append(text, columns[c].name, '\t');
        if (!err) err = pt_buffer_append(text, c + 1 < count ? "\t" : "\n", 1);
    }
    return err ? err : write_sealed(file, text->data, text->size);
}

/* Those whose rows have been trained. */
static pontis_error *put_relations(pt_export_writer *writer, const pt_context *context) {
    const pontis_graph *graph = writer->model->graph;
    const size_t dim = writer->model->settings->dim;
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

/* How much a class weighed in training. */
static double weight_of(const pt_objective *objective, size_t output) {
    return objective->shifts ? exp((double)objective->shifts[output]) : 1;
}

/* As in scoring: the class whose chance weighs most, or all labels whose chance outweighs that of their
 * absence. Gives the first of them from `from` on, or else the number of outputs. */
static size_t next_label(const pt_objective *objective, const float *chances, size_t from) {
    size_t j = from;
    if (objective->label_kind != PONTIS_LABEL_CLASS) {
        while (j < objective->outputs && chances[j] * weight_of(objective, j) <= 1 - (double)chances[j]) j++;
        return j;
    }
    if (from) return objective->outputs;
    for (size_t other = 1; other < objective->outputs; other++)
        if (chances[other] * weight_of(objective, other) > chances[j] * weight_of(objective, j)) j = other;
    return j;
}

static pontis_error *print_labels(const pt_export_writer *writer, const float *chances, pt_buffer *text) {
    const pt_objective *objective = &writer->model->objective;
    const char separator = objective->label_kind == PONTIS_LABEL_CLASS ? '\t' : ',';
    pontis_error *err = pt_buffer_append(text, "\t", 1);
    for (size_t j = 0, printed = 0; !err && (j = next_label(objective, chances, j)) < objective->outputs;
         j++) {
        if (printed++) err = pt_buffer_append(text, ",", 1);
        if (!err) err = pt_field_append(text, writer->names[j], separator);
    }
    return err;
}

static bool is_predicted(const pt_export_writer *writer, size_t row) {
    return pt_predicts_type(writer->model, pontis_result_types(writer->types)[row]);
}

static pontis_error *add_prediction(pt_export_writer *writer, const char *id, const float *values) {
    const pt_objective *objective = &writer->model->objective;
    pt_parquet_cell *cell = writer->cells;
    *cell++ = (pt_parquet_cell){1, .texts = &id};
    if (objective->label_kind != PONTIS_LABEL_VALUE) {
        size_t count = 0;
        for (size_t j = 0; (j = next_label(objective, values, j)) < objective->outputs; j++)
            writer->labels[count++] = writer->names[j];
        *cell++ = (pt_parquet_cell){count, .texts = writer->labels};
    }
    for (size_t j = 0; j < objective->outputs; j++) *cell++ = (pt_parquet_cell){1, .floats = values + j};
    return pt_parquet_add(&writer->files[PT_PREDICTIONS_FILE].parquet, writer->cells);
}

static pontis_error *print_line(const printing *job, size_t row, pt_buffer *text) {
    const pt_objective *objective = &job->writer->model->objective;
    const float *values = job->values + row * job->width;
    if (job->file == PT_PREDICTIONS_FILE && !is_predicted(job->writer, row)) return NULL;
    const char separator =
        job->file == PT_EMBEDDING_FILE && job->writer->manifest->format == PT_FORMAT_WORD2VEC ? ' ' : '\t';
    pontis_error *err = pt_field_append(text, id_of(job->writer, row), separator);
    if (!err && job->file == PT_PREDICTIONS_FILE && objective->label_kind != PONTIS_LABEL_VALUE)
        err = print_labels(job->writer, values, text);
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
    for (size_t row = 0; !err && is_parquet(writer) && row < count; row++) {
        const char *id = id_of(writer, row);
        err = add_vector(&writer->files[PT_EMBEDDING_FILE], id, embeddings + row * dim, dim);
        if (!err && outputs && is_predicted(writer, row))
            err = add_prediction(writer, id, predictions + row * outputs);
    }
    if (is_parquet(writer)) return err;
    if (!err && is_binary) err = put(writer, PT_EMBEDDING_FILE, embeddings, count * dim * sizeof(float));
    if (!err)
        err =
            print(writer, is_binary ? PT_ID_FILE : PT_EMBEDDING_FILE, embeddings, count, is_binary ? 0 : dim);
    return err || !outputs ? err : print(writer, PT_PREDICTIONS_FILE, predictions, count, outputs);
}

pontis_error *pt_export_writer_finish(pt_export_writer *writer) {
    pontis_error *err = NULL;
    for (sealed_file *file = writer->files; !err && file < writer->files + PT_EXPORT_FILES; file++)
        if (file->output && is_parquet(writer)) err = pt_parquet_finish(&file->parquet);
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
    for (sealed_file *file = writer->files; file < writer->files + PT_EXPORT_FILES; file++) {
        pt_parquet_close(&file->parquet);
        pt_output_close(file->output);
        if (file->is_published && !keep) pt_error_free(pt_path_remove(file->path.text));
        XXH3_freeState(file->checksum);
    }
    if (!keep && is_parquet(writer)) pt_export_remove_empty_tables(writer->folder);
    pt_arena_free(&writer->memory);
    for (size_t i = 0; i < SLICES; i++) pt_buffer_free(&writer->slices[i].text);
    pontis_result_free(writer->ids);
    pontis_result_free(writer->types);
    free(writer);
}
