#include "trainer/export/reader.h"

#include <xxhash.h>

#include "common/arrow/module.h"
#include "trainer/export/fields.h"

#define VALUES_AT_ONCE ((size_t)1 << 20)
#define ROWS_AT_ONCE 16384

typedef struct {
    const pt_export_manifest *manifest;
    char separator; /* of a text file's fields */
    pt_lines embedding, ids;
    pt_buffer names, starts, values, numbers;
} reader;

static pt_path path_of(const pt_export_manifest *manifest, size_t part, pt_export_file file) {
    return pt_path_join(manifest->folder, pt_export_file_name(manifest, file, part).text);
}

static pontis_error *not_listed(const char *path) {
    return PT_ERROR(
        PT_EDATA,
        "%s is not the file that " PT_EXPORT_MANIFEST " lists: it is damaged, or from another export", path);
}

static pontis_error *open_verified(const reader *in, size_t part, pt_export_file file, pt_lines *out) {
    const pt_export_part *expected = &in->manifest->parts[part];
    const pt_path path = path_of(in->manifest, part, file);
    pontis_error *err = pt_lines_open(path.text, out);
    if (!err && (pt_input_size(out->input) != expected->bytes[file] ||
                 XXH3_64bits(out->next, expected->bytes[file]) != expected->checksums[file]))
        err = not_listed(path.text);
    return err;
}

pontis_error *pt_export_check_sizes(const pt_export_manifest *manifest) {
    pontis_error *err = NULL;
    for (size_t part = 0; part < manifest->part_count; part++)
        for (pt_export_file file = PT_EMBEDDING_FILE; !err && file <= PT_ID_FILE; file++) {
            if (!pt_export_has_file(manifest, file, part)) continue;
            const pt_path path = path_of(manifest, part, file);
            pt_input *input = NULL;
            err = pt_input_open(path.text, &input);
            if (!err && pt_input_size(input) != manifest->parts[part].bytes[file])
                err = not_listed(path.text);
            pt_input_close(input);
        }
    return err;
}

static pontis_error *unlike_manifest(void) {
    return PT_ERROR(PT_EDATA, "its rows are not as " PT_EXPORT_MANIFEST " describes them");
}

static pontis_error *read_binary_row(reader *in, float *row) {
    const size_t bytes = in->manifest->dim * sizeof *row;
    const char *line = NULL;
    size_t length = 0;
    if ((size_t)(in->embedding.end - in->embedding.next) < bytes || !pt_lines_take(&in->ids, &line, &length))
        return unlike_manifest();
    memcpy(row, in->embedding.next, bytes);
    in->embedding.next += bytes;
    return pt_field_read(line, length, &in->names);
}

static pontis_error *read_text_row(reader *in, float *row) {
    const char *line = NULL;
    size_t length = 0;
    const char *id_end =
        pt_lines_take(&in->embedding, &line, &length) ? memchr(line, in->separator, length) : NULL;
    if (!id_end) return unlike_manifest();
    in->numbers.size = 0; /* a copy, since strtof() needs an end */
    pontis_error *err = pt_buffer_append(&in->numbers, id_end, (size_t)(line + length - id_end));
    if (!err) err = pt_buffer_append(&in->numbers, "", 1);
    if (err) return err;
    char *at = in->numbers.data;
    for (size_t j = 0; j < in->manifest->dim; j++) {
        const char *before = at;
        row[j] = strtof(before, &at);
        if (at == before) return unlike_manifest();
    }
    return *at ? unlike_manifest() : pt_field_read(line, (size_t)(id_end - line), &in->names);
}

static pontis_error *read_rows(reader *in, size_t rows) {
    const size_t dim = in->manifest->dim;
    in->names.size = 0;
    pontis_error *err = pt_buffer_resize(&in->values, rows * dim, sizeof(float));
    for (size_t i = 0; !err && i < rows; i++)
        err = (in->ids.input ? read_binary_row : read_text_row)(in, (float *)in->values.data + i * dim);
    return err ? err : pt_fields_list(&in->names, &in->starts);
}

static pontis_error *pass_heading(reader *in, uint64_t rows) {
    const pt_export_text heading = pt_export_heading(in->manifest, rows);
    if (pt_input_size(in->embedding.input) < heading.size ||
        memcmp(in->embedding.next, heading.text, heading.size) != 0)
        return unlike_manifest();
    in->embedding.next += heading.size;
    return NULL;
}

static bool copy_bytes(void *file, uint64_t offset, void *into, size_t bytes) {
    memcpy(into, (const char *)file + offset, bytes);
    return true;
}

static pontis_error *take_batch(reader *in, const pt_typed_batch *batch) {
    const pt_typed_column *ids = &batch->columns[0], *vectors = &batch->columns[1];
    const size_t dim = in->manifest->dim;
    if (ids->type != PT_VALUE_TEXT || vectors->type != PT_VALUE_FLOAT || !vectors->offsets)
        return unlike_manifest();
    pontis_error *err = NULL;
    in->names.size = in->values.size = 0;
    for (size_t row = 0; !err && row < batch->rows; row++) {
        const char *id = ids->values + ids->offsets[row];
        const size_t length = (size_t)(ids->offsets[row + 1] - ids->offsets[row]);
        if (!length || memchr(id, '\0', length) ||
            vectors->offsets[row + 1] - vectors->offsets[row] != (int64_t)dim)
            return unlike_manifest();
        err = pt_buffer_append(&in->names, id, length);
        if (!err) err = pt_buffer_append(&in->names, "", 1);
        if (!err)
            err = pt_buffer_append(&in->values, vectors->values + vectors->offsets[row] * sizeof(float),
                                   dim * sizeof(float));
    }
    return err ? err : pt_fields_list(&in->names, &in->starts);
}

/* The file that is open as `embedding`: a name and a vector in each row. */
static pontis_error *read_parquet(reader *in, const char *name, pt_export_visitor *visit, void *context) {
    const pt_arrow_reading *arrow = NULL;
    pontis_error *err = pt_arrow_load_reading(&arrow), *fault = NULL;
    if (err) return err;
    const pt_arrow_input input = {.format = PT_PARQUET,
                                  .size = pt_input_size(in->embedding.input),
                                  .read = copy_bytes,
                                  .context = (void *)in->embedding.next};
    const bool wanted[] = {true, true};
    pt_typed_schema schema;
    pt_arrow_reader *file = NULL;
    pt_typed_batch batch = {0};
    pt_arrow_message why;
    bool is_read = arrow->open(input, &file, &schema, &why);
    if (is_read && schema.count != PT_COUNT(wanted)) fault = unlike_manifest();
    while (is_read && !fault && !err && (is_read = arrow->next(file, wanted, &batch, &why)) && batch.rows) {
        fault = take_batch(in, &batch);
        if (!fault) err = visit(context, (const char *const *)in->starts.data, in->values.data, batch.rows);
    }
    if (!is_read) fault = PT_ERROR(PT_EDATA, "%s", why.text);
    arrow->release(&batch);
    arrow->close(file);
    return err ? err : pt_error_prefix(fault, "%s in %s", name, in->manifest->folder);
}

static pontis_error *read_part(reader *in, size_t part, pt_export_visitor *visit, void *context) {
    const pt_export_manifest *manifest = in->manifest;
    const uint64_t rows = manifest->parts[part].rows;
    const size_t step = PT_MIN(ROWS_AT_ONCE, pt_ceil_div(VALUES_AT_ONCE, manifest->dim));
    pontis_error *err = open_verified(in, part, PT_EMBEDDING_FILE, &in->embedding);
    if (!err && pt_export_has_file(manifest, PT_ID_FILE, part))
        err = open_verified(in, part, PT_ID_FILE, &in->ids);
    if (err) return err;
    const pt_export_text name = pt_export_file_name(manifest, PT_EMBEDDING_FILE, part);
    if (manifest->format == PT_FORMAT_PARQUET) return read_parquet(in, name.text, visit, context);
    pontis_error *fault = pass_heading(in, rows);
    for (uint64_t first = 0; !fault && !err && first < rows; first += step) {
        const size_t count = PT_MIN(step, rows - first);
        fault = read_rows(in, count);
        if (!fault) err = visit(context, (const char *const *)in->starts.data, in->values.data, count);
    }
    if (!fault && !err && in->embedding.next != in->embedding.end) fault = unlike_manifest();
    return err ? err : pt_error_prefix(fault, "%s in %s", name.text, manifest->folder);
}

static void free_reader(reader *in) {
    pt_buffer_free(&in->names);
    pt_buffer_free(&in->starts);
    pt_buffer_free(&in->values);
    pt_buffer_free(&in->numbers);
}

pontis_error *pt_export_read(const pt_export_manifest *manifest, pt_export_visitor *visit, void *context) {
    reader in = {manifest, .separator = manifest->format == PT_FORMAT_TSV ? '\t' : ' '};
    pontis_error *err = NULL;
    for (size_t part = 0; !err && part < manifest->part_count; part++) {
        err = read_part(&in, part, visit, context);
        pt_lines_close(&in.embedding);
        pt_lines_close(&in.ids);
    }
    free_reader(&in);
    return err;
}

pontis_error *pt_export_read_relations(const pt_export_manifest *manifest, pt_export_visitor *visit,
                                       void *context) {
    pt_export_manifest of_relations = *manifest;
    of_relations.dim = manifest->relation_dim;
    reader in = {&of_relations, .separator = '\t'};
    pontis_error *err = open_verified(&in, 0, PT_RELATION_FILE, &in.embedding);
    const bool is_parquet = manifest->format == PT_FORMAT_PARQUET;
    if (!err && is_parquet) err = read_parquet(&in, "the relations", visit, context);
    while (!err && !is_parquet && in.embedding.next != in.embedding.end) {
        err = pt_error_prefix(read_rows(&in, 1), "the relations in %s", manifest->folder);
        if (!err) err = visit(context, (const char *const *)in.starts.data, in.values.data, 1);
    }
    pt_lines_close(&in.embedding);
    free_reader(&in);
    return err;
}
