/* --euler: Euler's files become a table of nodes and one of edges. This finds the files and names the
 * columns. */
#include "common/base/log.h"
#include "tools/partition/importers/euler_records.h"
#include "tools/partition/importers/importers.h"

typedef struct {
    pt_euler_tables tables;
    pt_euler_file *files;
    size_t file_count;
} importer;

static bool is_binary(const pt_input_file *input) {
    const char *dot = strrchr(input->name, '.');
    const bool packed = dot && PT_IS_ONE_OF(pt_string_view_of(dot), ".gz", ".zst", ".xz", ".bz2", ".lz4");
    const size_t stem = packed ? (size_t)(dot - input->name) : strlen(input->name);
    return stem >= 4 && !strncasecmp(input->name + stem - 4, ".dat", 4);
}

static pontis_error *add_file(importer *job, const pt_input_file *input) {
    pt_euler_file *files = reallocarray(job->files, job->file_count + 1, sizeof *files);
    if (!files) return pt_out_of_memory();
    job->files = files;
    pt_euler_file *file = &files[job->file_count++];
    *file = (pt_euler_file){.input = input, .is_binary = is_binary(input)};
    const char *unit = file->is_binary ? "block" : "line";
    const pt_source nodes = {
        .path = input->name, .unit = unit, .id_columns = {{"id"}}, .tag = PT_DECIMAL_POINT};
    const pt_source edges = {
        .path = input->name, .unit = unit, .id_columns = {{"src"}, {"dst"}}, .tag = PT_DECIMAL_POINT};
    pontis_error *err = pt_builder_add_source(job->tables.set->builder, nodes, &file->origins[PT_NODES]);
    return err ? err : pt_builder_add_source(job->tables.set->builder, edges, &file->origins[PT_EDGES]);
}

/* Beside .dat files often lies the JSON that they were made from. */
static pontis_error *add_files(importer *job, const char *word) {
    const pt_input_file *files = NULL;
    size_t count = 0, binary = 0;
    pontis_error *err = pt_find_files(&job->tables.set->finder, word, &files, &count);
    for (size_t i = 0; !err && i < count; i++) binary += is_binary(&files[i]);
    for (size_t i = 0; !err && i < count; i++)
        if (!binary || is_binary(&files[i])) err = add_file(job, &files[i]);
    if (err || !binary || binary == count) return err;
    return pt_builder_note(job->tables.set->builder, "%s: only the .dat files are read, %zu of %zu", word,
                           binary, count);
}

static pontis_error *read_file(void *context, size_t index, size_t lane) {
    importer *job = context;
    return pt_euler_read_file(&job->tables, &job->files[index], lane);
}

static pontis_error *note_unknown_keys(const importer *job) {
    pt_names keys = {0};
    pt_buffer list = {0};
    pontis_error *err = NULL;
    for (size_t f = 0; f < job->file_count && keys.count < PT_EULER_KEYS_LISTED; f++) {
        const pt_names *more = &job->files[f].unknown_keys;
        for (uint32_t i = 0; !err && i < more->count; i++) {
            const pt_string_view key = pt_names_at(more, i);
            if (pt_names_find(&keys, key) != PT_NO_NAME) continue;
            err = pt_buffer_printf(&list, "%s%s", keys.count ? ", " : "", key.text);
            if (!err) err = pt_names_insert(&keys, key);
        }
    }
    if (!err && keys.count)
        err = pt_builder_note(job->tables.set->builder, "keys that Euler does not have are ignored: %s%s",
                              (const char *)list.data,
                              keys.count < PT_EULER_KEYS_LISTED ? "" : " and perhaps more");
    pt_names_free(&keys);
    pt_buffer_free(&list);
    return err;
}

static pontis_error *report(const importer *job) {
    pt_builder *builder = job->tables.set->builder;
    uint64_t unmatched = 0;
    pt_origin first = 0;
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < job->file_count; f++) {
        const pt_euler_file *file = &job->files[f];
        if (!unmatched) first = file->first_unmatched;
        unmatched += file->unmatched_edges;
        if (file->is_meta)
            err = pt_builder_note(builder, "%s: Euler's meta file is not needed, and is skipped",
                                  file->input->name);
    }
    if (unmatched)
        pt_log(
            PT_LOG_WARNING,
            "%s \"edge\" record%s no match in \"neighbor\", and so no place in the graph; the first is in %s",
            pt_count_text(unmatched).text, unmatched == 1 ? " has" : "s have",
            pt_builder_place(builder, first).text);
    return err ? err : note_unknown_keys(job);
}

static bool is_reserved(const char *name) {
    for (pt_role role = 0; role < PT_ROLE_LABEL; role++)
        if (!strcasecmp(name, pt_role_names[role])) return true;
    return false;
}

/* "f3:numbers" of "dense_f3". The prefix stays if the name is reserved, or if another kind has it too. NULL
 * when memory runs out. */
static char *heading_of(const pt_euler_tables *tables, pt_entity entity, pt_string_view typed) {
    static const char *const suffixes[PT_EULER_KINDS] = {":ids", ":numbers", ":bytes"};
    pt_arena *memory = &tables->set->memory;
    const char *name = strchr(typed.text, '_') + 1;
    pt_euler_kind kind = 0;
    bool shared = false;
    for (pt_euler_kind k = 0; k < PT_EULER_KINDS; k++) {
        const char *other = pt_arena_printf(memory, "%s_%s", pt_euler_kind_names[k], name);
        if (!other) return NULL;
        if (!strcmp(other, typed.text))
            kind = k;
        else
            shared |= pt_names_find(&tables->features[entity], pt_string_view_of(other)) != PT_NO_NAME;
    }
    if (!shared && !strcasecmp(name, PT_LABEL_COLUMN))
        return pt_arena_printf(memory, "%s%s", name, kind == PT_EULER_BINARY ? ":class" : "");
    if (shared || is_reserved(name)) name = typed.text;
    /* Nodes and edges number their slots alike, and --column float_0:label is about the nodes. */
    const pt_override *override = pt_column_options_find(&tables->set->options.columns, PT_NODES, name);
    const bool is_taken = entity == PT_EDGES && override && override->role < PT_ROLE_FEATURE &&
                          pt_names_find(&tables->features[PT_NODES], typed) != PT_NO_NAME;
    return pt_arena_printf(memory, "%s%s%s", is_taken ? "edge_" : "", name, suffixes[kind]);
}

static pontis_error *add_table(pt_euler_tables *tables, pt_entity entity) {
    static const char *const fixed[PT_ENTITIES][4] = {{"id", "type", "weight"},
                                                      {"src", "dst", "type", "weight"}};
    if (!tables->has_rows[entity]) return NULL;
    const pt_names *features = &tables->features[entity];
    const uint32_t first = pt_euler_fixed_columns(entity), count = first + features->count;
    pt_string_view *names = pt_arena_alloc(&tables->set->memory, count, sizeof *names);
    for (uint32_t i = 0; i < count; i++) {
        const char *name =
            i < first ? fixed[entity][i] : heading_of(tables, entity, pt_names_at(features, i - first));
        if (!names || !name) return pt_out_of_memory();
        names[i] = pt_string_view_of(name);
    }
    return pt_table_set_add_stored(tables->set, tables->stored[entity], names, count);
}

static pontis_error *import(importer *job) {
    const pt_text_list words = job->tables.set->settings->euler;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < words.count; i++) err = add_files(job, words.items[i]);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        err = pt_table_set_new_table(job->tables.set, (pt_table_plan){.entity = entity},
                                     &job->tables.stored[entity]);
        if (!err) err = pt_row_store_new(job->tables.set->builder, &job->tables.stored[entity]->store);
    }
    if (err) return err;
    pt_progress_start(&job->tables.progress, "reading Euler's files", "bytes", 0);
    err = pt_try_each(pt_builder_pool(job->tables.set->builder), job->file_count, read_file, job);
    pt_progress_finish(&job->tables.progress);
    if (!err && !job->tables.has_rows[PT_NODES] && !job->tables.has_rows[PT_EDGES])
        err = PT_ERROR(PT_EDATA, "%s has no nodes or edges%s", words.count == 1 ? words.items[0] : "--euler",
                       job->files[0].is_meta ? ": it is Euler's meta file, which is not needed" : "");
    if (!err) err = report(job);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) err = add_table(&job->tables, entity);
    return err;
}

pontis_error *pt_add_euler_tables(pt_table_set *set) {
    importer job = {.tables = {.set = set, .lock = PTHREAD_MUTEX_INITIALIZER}};
    pontis_error *err = import(&job);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) pt_names_free(&job.tables.features[entity]);
    for (size_t f = 0; f < job.file_count; f++) pt_names_free(&job.files[f].unknown_keys);
    free(job.files);
    return err;
}
