#include "tools/update/rows.h"

#include "common/base/log.h"
#include "graph_engine/updates/end_types.h"
#include "graph_engine/updates/update_log.h"
#include "tools/partition/importers/importers.h"
#include "tools/update/row_json.h"

#define BYTES_BETWEEN_COUNTS ((size_t)1 << 20)

typedef struct {
    _Alignas(PT_CACHE_LINE) pt_buffer json;
    size_t uncounted_bytes;
    uint64_t asymmetry;      /* a sum of hashes that is 0 if each edge has its reverse among the rows */
    pt_origin first_reverse; /* plus 1; 0 without any */
} reader_lane;

typedef struct {
    const pt_table_update *update;
    const pt_schema *schema;
    pt_sorter *sorter;
    reader_lane *lanes;
    size_t max_bytes;
    atomic_size_t bytes;
} reader;

/* A dump lists the edges that --reverse added too. The graph adds those again by itself, so they are left
 * out.
 */
static bool is_added_reverse(const reader *job, reader_lane *local, const pt_loaded_row *row, size_t cells) {
    const pt_input_edge *edge = &row->record;
    if (row->list != PT_ADD_EDGES || edge->type == PT_NO_TYPE) return false;
    const pt_type *type = &job->schema->types[PT_EDGES][edge->type];
    if (type->reverse == PT_NO_TYPE || type->reverse == edge->type || (!type->added && row->table->plan.type))
        return false;
    const uint64_t ends = pt_mix(pt_id_hash(edge->ends[type->added])) + pt_id_hash(edge->ends[!type->added]);
    const uint64_t hash =
        XXH3_64bits_withSeed((const char *)local->json.data + cells, local->json.size - cells,
                             pt_mix(ends) + (type->added ? type->reverse : edge->type));
    local->asymmetry += type->added ? -hash : hash;
    if (type->added && edge->origin < local->first_reverse - 1) local->first_reverse = edge->origin + 1;
    return type->added;
}

static pontis_error *check_reverses(const reader *job, const pt_builder *builder, size_t lanes) {
    uint64_t asymmetry = 0;
    pt_origin first = UINT64_MAX;
    for (size_t i = 0; i < lanes; i++) {
        asymmetry += job->lanes[i].asymmetry;
        first = PT_MIN(first, job->lanes[i].first_reverse - 1);
    }
    if (first == UINT64_MAX || !asymmetry) return NULL;
    return PT_ERROR(
        PT_EMISMATCH,
        "%s: the graph adds the edges of its rev_ types by itself, and the tables' do not mirror their other "
        "edges: list each edge once, by its forward type, as dump --without_reverses does",
        pt_builder_place(builder, first).text);
}

static pontis_error *require_removal_keys(const pt_table *table) {
    for (pt_role role = PT_ROLE_SPLIT; role <= PT_ROLE_TIME; role++)
        if (table->plan.remove_by >> role & 1 && !pt_table_has(table, role))
            return PT_ERROR(PT_EDATA, "the table has no column %s, which --remove_by names",
                            pt_role_names[role]);
    return NULL;
}

static void warn_of_skipped_keys(pt_table_list tables) {
    for (pt_role role = PT_ROLE_SPLIT; role <= PT_ROLE_TIME; role++) {
        size_t i = 0;
        while (i < tables.count && !(tables.at[i]->fields.skipped_roles >> role & 1)) i++;
        if (i < tables.count)
            pt_log(PT_LOG_WARNING,
                   "%s: its column %s is ignored, so a row removes its pair's edges of every %s; to remove "
                   "only those that match, add --remove_by %s",
                   tables.at[i]->file->name, pt_role_names[role], pt_role_names[role], pt_role_names[role]);
    }
}

static pontis_error *add_row(void *context, size_t lane, const pt_loaded_row *row) {
    reader *job = context;
    reader_lane *local = &job->lanes[lane];
    size_t cells = 0;
    pontis_error *err = require_removal_keys(row->table);
    if (!err && row->table->plan.entity == PT_EDGES)
        err = pt_check_end_types(job->update->tables.graph, row->record.type, row->record.ends);
    if (err)
        return pt_error_prefix(err, "%s", pt_builder_place(row->table->builder, row->record.origin).text);
    err = pt_row_json(job->schema, row, job->update->clear_empty_cells, &local->json, &cells);
    if (err || is_added_reverse(job, local, row, cells)) return err;
    if (job->max_bytes && (local->uncounted_bytes += local->json.size) > BYTES_BETWEEN_COUNTS) {
        if (atomic_fetch_add(&job->bytes, local->uncounted_bytes) > job->max_bytes)
            return pt_refuse_large_batch(job->max_bytes);
        local->uncounted_bytes = 0;
    }
    /* A new node's type may be in a later table than its other cells. */
    const bool waits = row->list == PT_PUT_NODES && !job->schema->id_space_per_type &&
                       job->schema->type_count[PT_NODES] > 1 && !row->table->plan.type &&
                       !pt_table_has(row->table, PT_ROLE_TYPE);
    char *data = NULL;
    err = pt_sorter_add(job->sorter, lane, 0, (pt_sort_key){2 * row->list + waits, row->record.origin},
                        local->json.size, &data);
    if (!err) memcpy(data, local->json.data, local->json.size);
    return err;
}

static pontis_error *read_tables(reader *job, pt_partition_settings *settings, pt_builder *builder) {
    const bool is_undirected = settings->build.undirected;
    pt_table_set set;
    pontis_error *err = pt_table_set_open(settings, builder, &set);
    if (!err && settings->tables) err = pt_add_described_tables(&set);
    if (!err) err = pt_add_table_files(&set);
    if (settings->build.undirected && !is_undirected)
        err = pt_error_first(PT_ERROR(PT_EMISMATCH, "a file of edges is declared symmetric, and the graph is "
                                                    "directed: list its edges both ways, without that line"),
                             err);
    if (!err) err = pt_load_update(&set, (pt_update_sink){add_row, job, job->max_bytes});
    if (!err) warn_of_skipped_keys(set.tables[PT_EDGES]);
    pt_table_set_free(&set);
    return err;
}

pontis_error *pt_read_update_rows(pt_table_update *update, pt_builder *builder, pt_sorter **out) {
    pt_sorter_settings sorting = {.buckets = 1, .lanes = pt_pool_threads(pt_builder_pool(builder))};
    sorting.scratch = pt_builder_scratch(builder, &sorting.lane_bytes);
    pontis_error *err = pt_sorter_new(sorting, out);
    if (err) return err;
    reader job = {.update = update,
                  .schema = &update->tables.graph->schema,
                  .sorter = *out,
                  .lanes = pt_bulk_alloc(sorting.lanes * sizeof(reader_lane)),
                  .max_bytes = update->batch_rows ? 0 : PT_MAX_RECORD};
    if (!job.lanes) return pt_out_of_memory();
    memset(job.lanes, 0, sorting.lanes * sizeof *job.lanes);
    err = read_tables(&job, &update->tables, builder);
    if (!err) err = check_reverses(&job, builder, sorting.lanes);
    for (size_t i = 0; i < sorting.lanes; i++) pt_buffer_free(&job.lanes[i].json);
    free(job.lanes);
    return err ? err : pt_sorter_finish(*out, pt_builder_pool(builder));
}
