#include "trainer/export/manifest.h"

#include "common/io/file.h"
#include "trainer/checkpoint/saved_model.h"

#define VERSION 1
#define PART_DIGITS 4
#define PARQUET_STEM "/part"
#define PARQUET_ENDING ".parquet"
#define MAX_ROW_WIDTH ((uint64_t)1 << 24)

static const char *const format_names[] = {"npy", "tsv", "word2vec", "parquet"};
static const char *const similarity_names[PT_SIMILARITIES] = {"dot", "cosine"};
static const char *const stems[PT_EXPORT_FILES] = {"embedding", "id", "predictions", "relation"};
static const char *const endings[PT_EXPORT_FILES][PT_FORMAT_PARQUET] = {
    {".npy", ".tsv", ".txt"}, {".txt", ".txt", ".txt"}, {".tsv", ".tsv", ".tsv"}, {".tsv", ".tsv", ".tsv"}};

uint64_t pt_export_rows(const pt_export_manifest *manifest) {
    uint64_t rows = 0;
    for (size_t part = 0; part < manifest->part_count; part++) rows += manifest->parts[part].rows;
    return rows;
}

bool pt_export_has_file(const pt_export_manifest *manifest, pt_export_file file, size_t part) {
    if (file == PT_RELATION_FILE) return manifest->has_relations && !part;
    if (file == PT_ID_FILE) return manifest->format == PT_FORMAT_NPY;
    return file == PT_EMBEDDING_FILE || manifest->has_predictions;
}

pt_export_text pt_export_file_name(const pt_export_manifest *manifest, pt_export_file file, size_t part) {
    const bool is_parquet = manifest->format == PT_FORMAT_PARQUET;
    char number[24] = "";
    if (is_parquet || (manifest->part_count > 1 && file != PT_RELATION_FILE))
        snprintf(number, sizeof number, "-%0*zu", PART_DIGITS, part);
    pt_export_text name;
    name.size =
        (size_t)snprintf(name.text, sizeof name.text, "%s%s%s%s", stems[file], is_parquet ? PARQUET_STEM : "",
                         number, is_parquet ? PARQUET_ENDING : endings[file][manifest->format]);
    return name;
}

const char *pt_export_table_name(pt_export_file file) {
    return file == PT_ID_FILE ? NULL : stems[file];
}

bool pt_is_export_file_name(const char *name) {
    for (size_t file = 0; file < PT_EXPORT_FILES; file++) {
        if (strncmp(name, stems[file], strlen(stems[file])) != 0) continue;
        const char *rest = name + strlen(stems[file]);
        const bool is_parquet = !strncmp(rest, PARQUET_STEM "-", strlen(PARQUET_STEM "-"));
        if (is_parquet) rest += strlen(PARQUET_STEM);
        if (*rest == '-' && strspn(rest + 1, "0123456789") == PART_DIGITS) rest += 1 + PART_DIGITS;
        if (is_parquet) return !strcmp(rest, PARQUET_ENDING);
        for (size_t format = 0; format < PT_COUNT(*endings); format++)
            if (!strcmp(rest, endings[file][format])) return true;
    }
    return !strcmp(name, PT_EXPORT_MANIFEST);
}

pt_export_text pt_export_heading(const pt_export_manifest *manifest, uint64_t rows) {
    pt_export_text heading = {0};
    if (manifest->format == PT_FORMAT_WORD2VEC)
        heading.size =
            (size_t)snprintf(heading.text, sizeof heading.text, "%" PRIu64 " %zu\n", rows, manifest->dim);
    if (manifest->format != PT_FORMAT_NPY) return heading;
    enum { OPENING = 10, DICTIONARY = PT_NPY_HEADER_BYTES - OPENING };
    char dictionary[DICTIONARY];
    snprintf(dictionary, sizeof dictionary,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRIu64 ", %zu), }", rows, manifest->dim);
    heading.size = (size_t)snprintf(heading.text, sizeof heading.text, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0,
                                    DICTIONARY, 0, DICTIONARY - 1, dictionary);
    return heading;
}

static void write_part(const pt_export_manifest *manifest, size_t index, pt_json_writer *json) {
    const pt_export_part *part = &manifest->parts[index];
    pt_json_begin_object(json, NULL);
    pt_json_u64(json, "rows", part->rows);
    for (pt_export_file file = 0; file < PT_EXPORT_FILES; file++) {
        if (!pt_export_has_file(manifest, file, index)) continue;
        pt_json_begin_object(json, stems[file]);
        pt_json_string(json, "file", pt_export_file_name(manifest, file, index).text);
        pt_json_u64(json, "bytes", part->bytes[file]);
        pt_json_hex(json, "xxh3", part->checksums[file]);
        pt_json_end_object(json);
    }
    pt_json_end_object(json);
}

pontis_error *pt_export_manifest_text(const pt_export_manifest *manifest, pt_buffer *out) {
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "version", VERSION);
    pt_json_string(&json, "model", manifest->model);
    pt_json_string(&json, "task", manifest->task);
    pt_json_u64(&json, "epoch", manifest->epoch);
    pt_json_hex(&json, "graph_fingerprint", manifest->graph.build);
    pt_graph_version_write(manifest->graph, &json);
    pt_json_string(&json, "model_dir", manifest->model_dir);
    pt_json_hex(&json, "model_fingerprint", manifest->model_fingerprint);
    pt_json_string(&json, "similarity", similarity_names[manifest->similarity]);
    pt_json_string(&json, "format", format_names[manifest->format]);
    pt_json_u64(&json, "rows", pt_export_rows(manifest));
    pt_json_u64(&json, "dim", manifest->dim);
    if (manifest->has_relations) pt_json_u64(&json, "relation_dim", manifest->relation_dim);
    pt_json_begin_array(&json, "parts");
    for (size_t part = 0; part < manifest->part_count; part++) write_part(manifest, part, &json);
    pt_json_end_array(&json);
    pt_json_end_object(&json);
    return pt_json_finish(&json, out);
}

static const char *copy_string(yajl_val document, const char *key, pt_arena *memory, pontis_error **err) {
    const char *copy = pt_arena_strdup(memory, pt_json_get_string(document, key, err));
    if (!copy && !*err) *err = pt_out_of_memory();
    return copy;
}

static pontis_error *parse(yajl_val document, pt_arena *memory, pt_export_manifest *out) {
    pontis_error *err = NULL;
    const uint64_t version = pt_json_get_u64(document, "version", UINT64_MAX, &err);
    if (!err && version != VERSION)
        return PT_ERROR(PT_EMISMATCH, "it is of version %" PRIu64 ", and this program reads %d", version,
                        VERSION);
    out->graph.build = pt_json_get_hex(document, "graph_fingerprint", &err);
    out->model = copy_string(document, "model", memory, &err);
    out->epoch = pt_json_get_u64(document, "epoch", UINT64_MAX, &err);
    out->model_dir = "..";
    if (pt_json_find(document, "model_dir")) {
        out->model_dir = copy_string(document, "model_dir", memory, &err);
        out->model_fingerprint = pt_json_get_hex(document, "model_fingerprint", &err);
    }
    out->format =
        (pt_export_format)pt_json_get_choice(document, "format", format_names, PT_COUNT(format_names), &err);
    out->similarity =
        (pt_similarity)pt_json_get_choice(document, "similarity", similarity_names, PT_SIMILARITIES, &err);
    out->dim = pt_json_get_u64(document, "dim", MAX_ROW_WIDTH, &err);
    out->relation_dim = pt_json_find(document, "relation_dim")
                            ? pt_json_get_u64(document, "relation_dim", MAX_ROW_WIDTH, &err)
                            : out->dim;
    yajl_val *parts = pt_json_get_array(document, "parts", &out->part_count, &err);
    if (err) return err;
    if (!out->dim || !out->part_count) return PT_ERROR(PT_EDATA, "it has no parts, or rows without values");
    out->parts = pt_arena_alloc(memory, out->part_count, sizeof *out->parts);
    if (!out->parts) return pt_out_of_memory();
    out->has_predictions = pt_json_find(parts[0], stems[PT_PREDICTIONS_FILE]) != NULL;
    out->has_relations = pt_json_find(parts[0], stems[PT_RELATION_FILE]) != NULL;
    for (size_t part = 0; part < out->part_count; part++) {
        out->parts[part].rows =
            pt_json_get_u64(parts[part], "rows", UINT64_MAX / sizeof(float) / MAX_ROW_WIDTH, &err);
        for (pt_export_file file = 0; file < PT_EXPORT_FILES; file++) {
            if (!pt_export_has_file(out, file, part)) continue;
            yajl_val seal = pt_json_find(parts[part], stems[file]);
            out->parts[part].bytes[file] = pt_json_get_u64(seal, "bytes", UINT64_MAX, &err);
            out->parts[part].checksums[file] = pt_json_get_hex(seal, "xxh3", &err);
        }
    }
    return err;
}

/* Leaves out->folder NULL if there is no export.json. */
static pontis_error *read_from(const char *folder, pt_arena *memory, pt_export_manifest *out) {
    yajl_val document = NULL;
    const pt_path path = pt_path_join(folder, PT_EXPORT_MANIFEST);
    pontis_error *err = pt_json_file_read(path.text, &document);
    *out = (pt_export_manifest){.folder = document ? folder : NULL};
    if (document) err = pt_error_prefix(parse(document, memory, out), "%s", path.text);
    yajl_tree_free(document);
    return err;
}

pontis_error *pt_export_manifest_read(const char *folder, pt_arena *memory, pt_export_manifest *out) {
    pontis_error *err = read_from(folder, memory, out);
    if (err || out->folder) return err;
    const char *replacement = pt_arena_printf(memory, "%s/" PT_EXPORT_REPLACEMENT, folder);
    err = replacement ? read_from(replacement, memory, out) : pt_out_of_memory();
    return err || out->folder
               ? err
               : PT_ERROR(PT_ENOTFOUND,
                          "%s has no " PT_EXPORT_MANIFEST ": it is not an export, or not a whole one",
                          folder);
}

pontis_error *pt_export_find_newer_model(const char *folder, const pt_export_manifest *manifest,
                                         pt_arena *memory, const char **model_dir) {
    *model_dir = NULL;
    const bool is_within = !strcmp(manifest->model_dir, "..");
    const pt_path place = is_within ? pt_path_parent(folder) : pt_path_of(manifest->model_dir);
    if (is_within && !*place.text) return PT_ERROR(PT_ENOTFOUND, "%s has been removed", folder);
    uint64_t fingerprint = 0, epoch = 0;
    pontis_error *err = pt_model_fingerprint_read(place.text, &fingerprint, &epoch);
    const bool differs =
        manifest->model_fingerprint ? fingerprint != manifest->model_fingerprint : epoch != manifest->epoch;
    if (err || !fingerprint || !differs) return err;
    *model_dir = pt_arena_strdup(memory, place.text);
    return *model_dir ? NULL : pt_out_of_memory();
}
