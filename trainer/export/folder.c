#include "trainer/export/folder.h"

#include "common/io/file.h"

typedef struct {
    const char *folder, *table;
    pt_text_visitor *visit;
    void *context;
} listing;

static pontis_error *list_if_folder(const char *folder, pt_text_visitor *visit, listing *job) {
    pontis_error *err = NULL;
    return pt_path_inspect(folder, &err) == PT_PATH_FOLDER ? pt_folder_list(folder, visit, job) : err;
}

static pontis_error *visit_part(void *context, const char *name) {
    const listing *job = context;
    return job->visit(job->context, pt_path_join(job->table, name).text);
}

static pontis_error *visit_name(void *context, const char *name) {
    listing *job = context;
    for (pt_export_file file = 0; file < PT_EXPORT_FILES; file++) {
        job->table = pt_export_table_name(file);
        if (job->table && !strcmp(name, job->table))
            return list_if_folder(pt_path_join(job->folder, name).text, visit_part, job);
    }
    return job->visit(job->context, name);
}

/* Visits the names in a folder that may be absent, and those within its tables as "table/name". */
static pontis_error *list_folder(const char *folder, pt_text_visitor *visit, const void *context) {
    listing job = {.folder = folder, .visit = visit, .context = (void *)context};
    return list_if_folder(folder, visit_name, &job);
}

pontis_error *pt_export_make_table(const char *folder, const char *name) {
    pt_path table = pt_path_of(name);
    char *slash = strchr(table.text, '/');
    if (!slash) return NULL;
    *slash = '\0';
    return pt_folder_make(pt_path_join(folder, table.text).text);
}

void pt_export_remove_empty_tables(const char *folder) {
    for (pt_export_file file = 0; file < PT_EXPORT_FILES; file++) {
        if (!pt_export_table_name(file)) continue;
        const pt_path table = pt_path_join(folder, pt_export_table_name(file));
        pontis_error *err = NULL;
        if (pt_path_inspect(table.text, &err) == PT_PATH_FOLDER) err = pt_path_remove(table.text);
        pt_error_free(err);
    }
}

static pontis_error *refuse_file(void *folder, const char *name) {
    return pt_is_export_file_name(name)
               ? PT_ERROR(PT_EINVAL, "%s already holds %s: choose another --output, or add --overwrite",
                          (const char *)folder, name)
               : NULL;
}

pontis_error *pt_export_folder_require_empty(const pt_export_folder *output) {
    pontis_error *err = list_folder(output->path, refuse_file, output->path);
    return err ? err : list_folder(output->replacement, refuse_file, output->replacement);
}

static pontis_error *remove_file(void *folder, const char *name) {
    if (!pt_is_export_file_name(name)) return NULL;
    return pt_path_remove(pt_path_join(folder, name).text);
}

static pontis_error *is_whole(const char *folder, bool *out) {
    pontis_error *err = NULL;
    *out = pt_path_inspect(pt_path_join(folder, PT_EXPORT_MANIFEST).text, &err) == PT_PATH_FILE;
    return err;
}

pontis_error *pt_export_remove_manifest(const char *folder) {
    return remove_file((void *)folder, PT_EXPORT_MANIFEST);
}

static pontis_error *remove_index_file(void *folder, const char *name) {
    const char *ending = strrchr(name, '.');
    const bool is_ours = ending && (!strcmp(ending, PT_INDEX_ENDING) || !strcmp(ending, PT_EFFORT_ENDING));
    return is_ours ? pt_path_remove(pt_path_join(folder, name).text) : NULL;
}

/* Only to free their room: one that stays is known by its key to be of another export. */
static void remove_indexes(const char *folder) {
    pt_path indexes = pt_path_join(folder, PT_EXPORT_INDEXES);
    pontis_error *err = pt_folder_list(indexes.text, remove_index_file, indexes.text);
    pt_error_free(err ? err : pt_path_remove(indexes.text));
}

pontis_error *pt_export_remove(const char *folder) {
    if (!pt_is_url(folder)) remove_indexes(folder);
    bool has_manifest = false;
    pontis_error *err = is_whole(folder, &has_manifest);
    if (!err && has_manifest) err = pt_export_remove_manifest(folder);
    return err ? err : list_folder(folder, remove_file, folder);
}

static pontis_error *remove_replacement(const pt_export_folder *output) {
    pontis_error *err = NULL;
    if (pt_path_inspect(output->replacement, &err) != PT_PATH_FOLDER) return err;
    err = pt_export_remove(output->replacement);
    if (err) return err;
    pt_export_remove_empty_tables(output->replacement);
    pt_error_free(pt_path_remove(output->replacement)); /* a worker's draft may still be in it */
    return NULL;
}

static pontis_error *copy_file(const pt_export_folder *output, const char *name) {
    pontis_error *err = pt_export_make_table(output->path, name);
    return err ? err
               : pt_file_copy(pt_path_join(output->replacement, name).text,
                              pt_path_join(output->path, name).text);
}

static pontis_error *copy_rows(void *output, const char *name) {
    return pt_is_export_file_name(name) && strcmp(name, PT_EXPORT_MANIFEST) != 0 ? copy_file(output, name)
                                                                                 : NULL;
}

pontis_error *pt_export_folder_install(const pt_export_folder *output, pt_export_barrier *barrier) {
    pontis_error *err = pt_export_barrier_check_lease(barrier);
    if (err) return err;
    err = pt_export_remove(output->path);
    if (!err) err = list_folder(output->replacement, copy_rows, output);
    if (!err) err = copy_file(output, PT_EXPORT_MANIFEST);
    if (err)
        return pt_error_prefix(err, "the new export is whole in %s, but not yet in its place",
                               output->replacement);
    pt_export_remove_empty_tables(output->path);
    return remove_replacement(output);
}

pontis_error *pt_export_folder_prepare(pt_export_folder *output, pt_export_barrier *barrier) {
    bool is_pending = false;
    pontis_error *err = is_whole(output->path, &output->replaces);
    if (!err && !output->replaces) err = is_whole(output->replacement, &is_pending);
    if (!err) err = is_pending ? pt_export_folder_install(output, barrier) : remove_replacement(output);
    output->replaces |= is_pending;
    return err || !output->replaces ? err : pt_folder_make(output->replacement);
}
