/* Euler's files, read once and side by side into a table of nodes and one of edges. */
#include "tools/partition/importers/euler.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/base/text.h"
#include "tools/partition/importers/importers.h"
#include "tools/partition/sources/euler_dat.h"
#include "tools/partition/sources/json_records.h"

typedef struct {
    pt_table_set *set;
    pt_buffer files; /* pt_euler_file */
    pt_euler_columns columns[PT_ENTITIES];
    pt_row_store *stores[PT_ENTITIES];
    atomic_bool has_rows[PT_ENTITIES];
    pt_progress progress;
} importer;

typedef struct {
    importer *job;
    size_t lane;
    pt_euler_rows rows;
} reading;

static size_t file_count(const importer *job) {
    return job->files.size / sizeof(pt_euler_file);
}

static pt_euler_file *file_at(const importer *job, size_t index) {
    return (pt_euler_file *)job->files.data + index;
}

static bool is_binary(const pt_feed *feed) {
    const char *dot = strrchr(feed->name, '.');
    const bool packed = dot && (!strcasecmp(dot, ".gz") || !strcasecmp(dot, ".zst"));
    const size_t stem = packed ? (size_t)(dot - feed->name) : strlen(feed->name);
    return stem >= 4 && !strncasecmp(feed->name + stem - 4, ".dat", 4);
}

static pontis_error *add_file(importer *job, const pt_feed *feed) {
    const char *unit = is_binary(feed) ? "block" : "line";
    const pt_source nodes = {feed->name, unit, {{"id"}}, .tag = PT_DECIMAL_POINT};
    const pt_source edges = {feed->name, unit, {{"src"}, {"dst"}}, .tag = PT_DECIMAL_POINT};
    pt_euler_file file = {.feed = *feed};
    pontis_error *err = pt_builder_add_source(job->set->builder, nodes, &file.origins[PT_NODES]);
    if (!err) err = pt_builder_add_source(job->set->builder, edges, &file.origins[PT_EDGES]);
    return err ? err : pt_buffer_append(&job->files, &file, sizeof file);
}

/* Beside .dat files often lies the JSON that they were made from. */
static pontis_error *add_files(importer *job, const char *word) {
    const pt_feed *feeds = NULL;
    size_t count = 0, binary = 0;
    pontis_error *err = pt_feeds_find(&job->set->feeds, word, &feeds, &count);
    for (size_t i = 0; !err && i < count; i++) binary += is_binary(&feeds[i]);
    for (size_t i = 0; !err && i < count; i++)
        if (!binary || is_binary(&feeds[i])) err = add_file(job, &feeds[i]);
    if (err || !binary || binary == count) return err;
    return pt_builder_note(job->set->builder, "%s: only the .dat files are read, %zu of %zu", word, binary,
                           count);
}

static pontis_error *place_fault(const reading *read, const pt_tree_record *record, pontis_error *err) {
    const pt_string_view *ids = read->rows.ids;
    const pt_place place =
        pt_builder_place(read->job->set->builder, read->rows.file->origins[PT_NODES] + record->line);
    if (read->rows.is_node && ids[0].length)
        return pt_error_prefix(err, "%s, node %s", place.text, pt_show(ids[0]).text);
    if (ids[1].length)
        return pt_error_prefix(err, "%s, edge from %s to %s", place.text, pt_show(ids[0]).text,
                               pt_show(ids[1]).text);
    return pt_error_prefix(err, "%s, column %" PRIu64, place.text, record->column);
}

static pontis_error *take_record(void *context, const pt_tree_record *record) {
    reading *read = context;
    pt_euler_rows *rows = &read->rows;
    const pt_origin origin = rows->file->origins[PT_NODES] + record->line;
    pt_euler_convert(rows, record);
    pontis_error *err = rows->err;
    rows->err = NULL;
    if (err) return pt_builder_bad_row(read->job->set->builder, origin, place_fault(read, record, err));
    if (!rows->cells.size) return NULL;
    atomic_bool *has_rows = read->job->has_rows;
    if (rows->is_node && !has_rows[PT_NODES]) has_rows[PT_NODES] = true;
    if (rows->entity == PT_EDGES && !has_rows[PT_EDGES]) has_rows[PT_EDGES] = true;
    return pt_euler_store_rows(rows, read->job->stores, read->lane, record->line);
}

static pontis_error *read_file(void *context, size_t index, size_t lane) {
    importer *job = context;
    reading read = {job, lane, {job->columns, .file = file_at(job, index)}};
    const pt_feed *feed = &read.rows.file->feed;
    const pt_record_sink sink = {take_record, &read, &job->progress};
    pontis_error *err = is_binary(feed) ? pt_euler_dat_read(feed, sink)
                                        : pt_json_read_records(feed, job->set->settings->encoding, sink);
    pt_euler_rows_free(&read.rows);
    return err;
}

static pontis_error *note_unknown_keys(const importer *job) {
    pt_names keys = {0};
    pt_buffer list = {0};
    pontis_error *err = NULL;
    for (size_t f = 0; f < file_count(job) && keys.count < PT_EULER_KEYS_LISTED; f++) {
        const pt_names *more = &file_at(job, f)->unknown_keys;
        for (uint32_t i = 0, number = 0; !err && i < more->count; i++) {
            const pt_string_view key = pt_names_at(more, i);
            if (pt_names_find(&keys, key) != PT_NO_NAME) continue;
            err = pt_buffer_printf(&list, "%s%s", keys.count ? ", " : "", key.text);
            if (!err) err = pt_names_add(&keys, key, &number);
        }
    }
    if (!err && keys.count)
        err = pt_builder_note(job->set->builder, "keys that Euler does not have are ignored: %s%s",
                              (const char *)list.data,
                              keys.count < PT_EULER_KEYS_LISTED ? "" : " and perhaps more");
    pt_names_free(&keys);
    pt_buffer_free(&list);
    return err;
}

static pontis_error *report(const importer *job) {
    pt_builder *builder = job->set->builder;
    uint64_t unmatched = 0;
    pt_origin first = 0;
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < file_count(job); f++) {
        const pt_euler_file *file = file_at(job, f);
        if (!unmatched) first = file->first_unmatched;
        unmatched += file->unmatched_edges;
        if (file->is_meta)
            err = pt_builder_note(builder, "%s: Euler's meta file is not needed, and is skipped",
                                  file->feed.name);
    }
    if (unmatched)
        pt_log(
            PT_LOG_WARNING,
            "%s \"edge\" record%s no match in \"neighbor\", and so no place in the graph; the first is in %s",
            pt_count_text(unmatched).text, unmatched == 1 ? " has" : "s have",
            pt_builder_place(builder, first).text);
    return err ? err : note_unknown_keys(job);
}

static pontis_error *add_table(importer *job, pt_entity entity) {
    if (!job->has_rows[entity]) return NULL;
    pt_string_view *names = NULL;
    size_t count = 0;
    pontis_error *err = pt_euler_header(job->set, job->columns, entity, &names, &count);
    if (err) return err;
    pt_row_store *store = job->stores[entity];
    job->stores[entity] = NULL;
    return pt_table_set_add_store(job->set, (pt_table_plan){.entity = entity}, store, names, count);
}

static pontis_error *import(importer *job) {
    const pt_text_list words = job->set->settings->euler;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < words.count; i++) err = add_files(job, words.items[i]);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++)
        err = pt_row_store_new(job->set->builder, &job->stores[entity]);
    if (err) return err;
    pt_progress_start(&job->progress, "reading Euler's files", "bytes", 0);
    err = pt_try_each(pt_builder_pool(job->set->builder), file_count(job), read_file, job);
    pt_progress_finish(&job->progress);
    if (!err && !job->has_rows[PT_NODES] && !job->has_rows[PT_EDGES])
        err = PT_ERROR(PT_EDATA, "%s has no nodes or edges%s", words.count == 1 ? words.items[0] : "--euler",
                       file_at(job, 0)->is_meta ? ": it is Euler's meta file, which is not needed" : "");
    if (!err) err = report(job);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) err = add_table(job, entity);
    return err;
}

pontis_error *pt_add_euler_tables(pt_table_set *set) {
    if (!set->settings->euler.count) return NULL;
    importer job = {set,
                    .columns = {{.lock = PTHREAD_MUTEX_INITIALIZER}, {.lock = PTHREAD_MUTEX_INITIALIZER}}};
    pontis_error *err = import(&job);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        if (job.stores[entity]) pt_row_store_free(job.stores[entity]);
        pt_names_free(&job.columns[entity].features);
    }
    for (size_t f = 0; f < file_count(&job); f++) pt_names_free(&file_at(&job, f)->unknown_keys);
    pt_buffer_free(&job.files);
    return err;
}
