#include "tools/partition/tables/loader.h"

#include <math.h>

#include "tools/partition/schema/cell.h"
#include "tools/partition/schema/dates.h"
#include "tools/partition/schema/inference.h"
#include "tools/partition/tables/join.h"
#include "tools/partition/tables/number_columns.h"
#include "tools/partition/tables/time_leak.h"

#define MAX_PACKED_BYTES ((size_t)1 << 20)
#define LEAST_ROW_JSON 8 /* bytes */
#define MAX_SHRINKAGE 32 /* from a cell's bytes to its JSON */

typedef struct {
    pt_table_stats stats;
    pt_encoder_scratch scratch;
    pt_buffer packed;
    pt_number_tile tile;
    size_t least_json; /* that the rows of an update will take */
    size_t edge_count;
    pt_input_edge edges[PT_EDGE_BATCH]; /* their values lie in `packed`, in order */
} loader_lane;

typedef struct {
    pt_split split;
    atomic_bool seen;
} split_type;

typedef struct {
    pt_table_set *set;
    pt_builder *builder;
    const pt_partition_settings *settings;
    pt_names split_type_names; /* --split_types: node types that stand for splits, as in Euler */
    split_type *split_types;
    pt_inferred inferred[PT_ENTITIES];
    pt_time_check *time_check; /* NULL where edges can have no time */
    size_t lane_count;
    loader_lane *lanes;
    atomic_bool has_fractions, has_dates, has_early_dates, has_small_times; /* among the times so far */
    atomic_bool has_unit;   /* some time was a date or had a fraction, and so was converted */
    bool times_are_seconds; /* some have a fraction, so 7 beside 6.5 is seconds too */
    pt_update_sink sink;

    /* Of the table that is being read. */
    const pt_table *table;
    size_t *fields; /* of each feature, or PT_NO_FIELD */
    pt_number_columns numbers;
    pt_string_view type_name; /* unless a column gives it */
    uint32_t type;            /* its number */
    uint32_t spaces[2];       /* of the ids */
    pt_loaded_row loaded;     /* in an update: what all its rows have in common */
} loader;

/* Written only once, so that the threads can keep sharing its cache line. */
static void raise_flag(atomic_bool *flag) {
    if (!*flag) *flag = true;
}

/* Reads "train=0,valid=1,test=2". */
static pontis_error *parse_split_types(loader *job, const char *text) {
    char *rest = pt_arena_strdup(&job->set->memory, text);
    job->split_types = pt_arena_alloc(&job->set->memory, strlen(text) + 1, sizeof *job->split_types);
    pontis_error *err = rest && job->split_types ? NULL : pt_out_of_memory();
    for (pt_names *names = &job->split_type_names; !err && rest;) {
        char *name = strsep(&rest, ",");
        pt_split *split = &job->split_types[names->count].split;
        pt_error_free(pt_cell_split(pt_string_view_of(strsep(&name, "=")), split));
        if (!*split || !name || !*name || pt_names_find(names, pt_string_view_of(name)) != PT_NO_NAME)
            return PT_ERROR(PT_EINVAL,
                            "--split_types %s: write train=TYPE,valid=TYPE,test=TYPE, each type once", text);
        err = pt_names_insert(names, pt_string_view_of(name));
    }
    return err;
}

/* The cell with a reserved role, or NULL. Any error from here on is about it. */
static pt_string_view *role_cell(const loader *job, pt_table_row *row, pt_role role) {
    row->field = job->table->fields.of_role[role];
    return row->field == PT_NO_FIELD || (role > PT_ROLE_DST && !row->cells[row->field].text)
               ? NULL
               : &row->cells[row->field];
}

static pontis_error *select_table(loader *job, const pt_table *table) {
    const size_t features = job->set->feature_names[table->plan.entity].count;
    free(job->fields);
    job->table = table;
    /* An update's statistics have one type, since a node's row need not give its own. */
    job->type_name = pt_string_view_of(
        table->plan.type && !job->settings->graph ? table->plan.type : pt_entity_names[table->plan.entity]);
    job->type = pt_names_find(&job->inferred[table->plan.entity].types, job->type_name);
    for (size_t end = 0; end < 2; end++) job->spaces[end] = pt_table_set_space(job->set, table, end);
    job->fields = calloc(features + 1, sizeof *job->fields);
    if (!job->fields) return pt_out_of_memory();
    for (size_t i = 0; i < features; i++) job->fields[i] = PT_NO_FIELD;
    for (size_t f = 0; f < table->fields.count; f++) {
        const uint32_t feature = pt_table_set_feature(job->set, table, f);
        if (feature != PT_NO_NAME) job->fields[feature] = f;
    }
    pt_number_columns_free(&job->numbers);
    return pt_find_number_columns(table, job->set->features[table->plan.entity].data, job->fields, features,
                                  &job->numbers);
}

/* Types and splits are names, whatever their source calls them. */
static pontis_error *spell_names(const loader *job, pt_table_row *row) {
    const size_t type = job->table->fields.of_role[PT_ROLE_TYPE],
                 split = job->table->fields.of_role[PT_ROLE_SPLIT];
    pontis_error *err = type == PT_NO_FIELD ? NULL : pt_row_spell(row, type);
    return err || split == PT_NO_FIELD ? err : pt_row_spell(row, split);
}

/* NULL for the table's own. A type may stand for a split instead. */
static const pt_string_view *type_of(const loader *job, pt_table_row *row, pt_split *split) {
    const pt_string_view *cell = role_cell(job, row, PT_ROLE_TYPE);
    const uint32_t number = cell && job->table->plan.entity == PT_NODES
                                ? pt_names_find(&job->split_type_names, *cell)
                                : PT_NO_NAME;
    if (number == PT_NO_NAME) return cell;
    raise_flag(&job->split_types[number].seen);
    *split = job->split_types[number].split;
    return NULL;
}

static pontis_error *read_weight(const loader *job, pt_table_row *row, float *weight) {
    const pt_typed_cell cell = pt_row_cell(row, row->field);
    if (cell.type && pt_item_count(cell) == 1 && pt_cell_as_floats(cell, weight) && *weight > 0) return NULL;
    pontis_error *err = pt_row_spell(row, row->field);
    return err ? err
               : pt_cell_weight(row->cells[row->field],
                                pt_decimal_at(job->builder, pt_cell_origin(row, row->field)), weight);
}

static pontis_error *read_time(const loader *job, pt_table_row *row, int64_t *time) {
    const pt_time_unit unit = job->settings->time_unit;
    const pt_typed_cell cell = pt_row_cell(row, row->field);
    if ((pt_is_date(cell) || !job->times_are_seconds) && pt_cell_as_int64(cell, unit, time) &&
        *time != PT_NO_TIME)
        return NULL;
    pontis_error *err = pt_row_spell(row, row->field);
    if (err || (job->times_are_seconds && pt_parse_seconds(row->cells[row->field], unit, time))) return err;
    return pt_cell_time(row->cells[row->field], unit, time);
}

/* Reads the reserved cells but the type. An edge's struct serves for a node too. */
static pontis_error *read_reserved(const loader *job, pt_table_row *row, pt_input_edge *record) {
    pontis_error *err = row->types ? spell_names(job, row) : NULL;
    for (size_t end = 0; !err && end < (job->table->plan.entity == PT_EDGES ? 2 : 1); end++) {
        row->field = pt_table_id_field(job->table, end);
        err = pt_table_set_read_id(job->set, row, job->spaces[end], job->table->is_numbered[end],
                                   &record->ends[end]);
    }
    record->weight = 1;
    record->split = job->table->plan.split;
    record->time = PT_NO_TIME;
    const pt_string_view *cell = NULL;
    if (!err && role_cell(job, row, PT_ROLE_WEIGHT)) err = read_weight(job, row, &record->weight);
    if (!err && (cell = role_cell(job, row, PT_ROLE_SPLIT))) err = pt_cell_split(*cell, &record->split);
    return err || !role_cell(job, row, PT_ROLE_TIME) ? err : read_time(job, row, &record->time);
}

/* A bad split is left for the next pass to place. */
static pontis_error *sample_row(const loader *job, pt_table_row *row, pt_string_view type, pt_split split) {
    const pt_string_view *cell = role_cell(job, row, PT_ROLE_SPLIT);
    if (!split && cell) pt_error_free(pt_cell_split(*cell, &split));
    if (!split) split = cell && job->table->plan.entity == PT_EDGES ? PT_TRAIN : job->table->plan.split;
    row->field = PT_NO_FIELD;
    return pt_time_check_add(job->time_check, job->table, job->fields, row, type, split);
}

/* So that a table that is far too large for one batch is not even surveyed to its end. */
static pontis_error *require_room(const loader *job, loader_lane *local, const pt_table_row *row) {
    local->least_json += LEAST_ROW_JSON;
    for (size_t i = 0; i < local->stats.feature_count; i++)
        if (job->fields[i] != PT_NO_FIELD)
            local->least_json += row->cells[job->fields[i]].length / MAX_SHRINKAGE;
    return local->least_json > job->sink.max_bytes ? pt_refuse_large_batch(job->sink.max_bytes) : NULL;
}

static pontis_error *add_row_stats(void *context, size_t lane, pt_table_row *row) {
    loader *job = context;
    pontis_error *no_room = job->sink.max_bytes ? require_room(job, &job->lanes[lane], row) : NULL;
    if (no_room) return no_room;
    pt_table_stats *stats = &job->lanes[lane].stats;
    pt_input_edge record = {0};
    /* A row that will be skipped has no say in the schema. */
    pontis_error *err =
        job->settings->build.skip_bad_rows ? read_reserved(job, row, &record) : spell_names(job, row);
    const pt_string_view *time =
        err || job->settings->time_unit == PT_SECONDS ? NULL : role_cell(job, row, PT_ROLE_TIME);
    if (time && !pt_cell_as_int64(pt_row_cell(row, row->field), PT_SECONDS, &record.time)) {
        err = pt_row_spell(row, row->field);
        if (!err && pt_has_fraction_of_second(*time)) raise_flag(&job->has_fractions);
    }
    if (err) return err;
    const pt_string_view *name = job->settings->graph ? NULL : type_of(job, row, &record.split);
    uint32_t type = 0;
    err = pt_table_stats_add_type(stats, name ? *name : job->type_name, &type);
    if (!err && row->in_batch && !row->index) err = pt_survey_numbers(&job->numbers, stats, type, row);
    for (size_t k = row->in_batch ? job->numbers.count : 0; !err && k < stats->feature_count; k++) {
        const size_t i = job->numbers.features[k];
        row->field = job->fields[i];
        if (row->field == PT_NO_FIELD) continue;
        if (pt_holds_names(&stats->features[i]) || pt_row_cell(row, row->field).type == PT_VALUE_NAMES)
            err = pt_row_spell(row, row->field);
        if (!err)
            err = pt_table_stats_add_cell(stats, type, i, pt_row_cell(row, row->field),
                                          pt_cell_origin(row, row->field), 1);
    }
    return err || !job->time_check ? err : sample_row(job, row, name ? *name : job->type_name, record.split);
}

static pontis_error *add_table_stats(loader *job, pt_table *table, pt_table_stats *total) {
    bool worth_reading = pt_table_has(table, PT_ROLE_TYPE) && !job->settings->graph;
    uint32_t type = 0;
    pontis_error *err = select_table(job, table);
    if (!err && !worth_reading) err = pt_table_stats_add_type(total, job->type_name, &type);
    const bool is_split = table->plan.split || pt_table_has(table, PT_ROLE_SPLIT);
    worth_reading |= pt_table_has(table, PT_ROLE_TIME) &&
                     (job->settings->time_unit != PT_SECONDS || (is_split && total->feature_count));
    for (size_t i = 0; !err && i < total->feature_count; i++) worth_reading |= job->fields[i] != PT_NO_FIELD;
    if (err || !worth_reading) return err;
    const bool rows_count_alike =
        !pt_table_has(table, PT_ROLE_TYPE) && !job->settings->build.skip_bad_rows && !job->settings->graph;
    err = pt_table_read(table, (pt_table_pass){.task = "surveying",
                                               .is_preliminary = true,
                                               .in_batch = rows_count_alike ? job->numbers.in_batch : NULL,
                                               .context = job,
                                               .row = add_row_stats});
    for (size_t i = 0; !err && i < job->lane_count; i++)
        err = pt_table_stats_merge(total, &job->lanes[i].stats);
    job->times_are_seconds |= job->has_fractions;
    return err;
}

static bool any_has(pt_table_list tables, pt_role role) {
    for (size_t i = 0; i < tables.count; i++)
        if (pt_table_has(tables.at[i], role)) return true;
    return false;
}

static pt_table_stats begin_survey(loader *job, pt_entity entity) {
    const pt_table_set *set = job->set;
    const pt_table_stats stats = {.builder = job->builder,
                                  .settings = job->settings,
                                  .entity = entity,
                                  .features = set->features[entity].data,
                                  .feature_count = set->feature_names[entity].count};
    for (size_t i = 0; i < job->lane_count; i++) job->lanes[i].stats = stats;
    return stats;
}

static pontis_error *infer_schema(loader *job, pt_entity entity, pt_schema *schema) {
    const pt_table_set *set = job->set;
    pt_table_stats stats = begin_survey(job, entity);
    const pt_table_list tables = set->tables[entity];
    pontis_error *err = NULL;
    uint32_t type = 0;
    for (uint32_t i = 0; !err && entity == PT_NODES && i < set->id_spaces.count; i++)
        err = pt_table_stats_add_type(&stats, pt_names_at(&set->id_spaces, i), &type);
    for (size_t i = 0; !err && i < tables.count; i++) err = add_table_stats(job, tables.at[i], &stats);
    if (!err && !stats.types.count)
        err = pt_table_stats_add_type(&stats, pt_string_view_of(pt_entity_names[entity]), &type);
    if (!err) err = pt_infer_schema(&stats, schema, &job->inferred[entity]);
    pt_table_stats_free(&stats);
    return err;
}

static pontis_error *begin_graph(loader *job) {
    const pt_table_list edges = job->set->tables[PT_EDGES];
    pt_schema schema = {.id_space_per_type = job->set->id_spaces.count > 0,
                        .weighted[PT_NODES] = any_has(job->set->tables[PT_NODES], PT_ROLE_WEIGHT),
                        .weighted[PT_EDGES] = any_has(edges, PT_ROLE_WEIGHT),
                        .timed_edges = any_has(edges, PT_ROLE_TIME),
                        .held_out_edges = any_has(edges, PT_ROLE_SPLIT)};
    for (size_t i = 0; i < edges.count; i++) schema.held_out_edges |= edges.at[i]->plan.split > PT_TRAIN;
    const bool may_time_edges = schema.timed_edges || job->set->feature_names[PT_EDGES].count;
    pontis_error *err = may_time_edges ? pt_time_check_new(job->set, &job->time_check) : NULL;
    if (!err) err = infer_schema(job, PT_NODES, &schema);
    for (uint32_t i = 0; !err && i < job->split_type_names.count; i++)
        if (!job->split_types[i].seen)
            err = PT_ERROR(PT_EINVAL, "--split_types: no node has %s in a column of types",
                           pt_show(pt_names_at(&job->split_type_names, i)).text);
    if (!err) err = infer_schema(job, PT_EDGES, &schema);
    if (!err) err = pt_float_type_option_check(job->settings->float_type, &schema);
    if (!err && job->time_check) err = pt_time_check_finish(job->time_check, &schema);
    if (err) return err;
    for (uint32_t t = 0; !job->settings->build.undirected && t < schema.type_count[PT_EDGES]; t++)
        if (!strcasecmp(schema.types[PT_EDGES][t].name, "undirected")) /* as Gephi writes it */
            return PT_ERROR(PT_EMISMATCH,
                            "edges of the type %s would go one way: add --undirected, which holds for all "
                            "edges, or if it is only a name, --column type:category",
                            schema.types[PT_EDGES][t].name);
    /* Several relations in a column, among one set of ids, are triples too. */
    job->set->settings->build.triples |=
        schema.type_count[PT_EDGES] > 1 && !schema.id_space_per_type && any_has(edges, PT_ROLE_TYPE);
    const bool *declared = job->set->declared;
    for (uint32_t t = 0; !err && schema.id_space_per_type && t < schema.type_count[PT_NODES]; t++)
        if (!declared[t])
            err =
                pt_builder_note(job->builder, "no table has the type %s, so its nodes are the ends of edges",
                                schema.types[PT_NODES][t].name);
    return err ? err : pt_builder_begin(job->builder, &schema, declared);
}

static pontis_error *encode(const pt_encoder *encoder, loader_lane *local, pt_table_row *row) {
    pt_row_fetch(row, row->field);
    const pt_typed_cell cell = pt_row_cell(row, row->field);
    bool done = false;
    pontis_error *err =
        cell.type ? pt_encode_typed(encoder, cell, &local->scratch, &local->packed, &done) : NULL;
    if (err || done || (cell.type && (err = pt_row_spell(row, row->field)))) return err;
    return pt_encode_cell(encoder, row->cells[row->field], pt_cell_origin(row, row->field), &local->scratch,
                          &local->packed);
}

PT_INLINE void note_time(loader *job, const pt_table_row *row, int64_t value) {
    if (value == PT_NO_TIME) return;
    const pt_typed_cell time = pt_row_cell(row, job->table->fields.of_role[PT_ROLE_TIME]);
    const bool is_date =
        time.type ? pt_is_date(time)
                  : time.bytes.length > 4 && (time.bytes.text[4] == '-' || time.bytes.text[4] == '/');
    if (is_date) raise_flag(&job->has_dates);
    if (!job->has_unit && (is_date || (!time.type && memchr(time.bytes.text, '.', time.bytes.length) &&
                                       pt_has_fraction_of_second(time.bytes))))
        job->has_unit = true;
    if (value > 0 && value < PT_MIN_EPOCH)
        raise_flag(is_date ? &job->has_early_dates : &job->has_small_times);
}

PT_INLINE pontis_error *pack_cell(const loader *job, const pt_encoder *encoder, loader_lane *local,
                                  pt_table_row *row, const int64_t *time) {
    row->field = job->fields[encoder->feature];
    const bool is_absent = row->field == PT_NO_FIELD;
    if (!is_absent && row->field != job->table->fields.of_role[PT_ROLE_TIME])
        return encode(encoder, local, row);
    return pt_pack_values(&local->packed, &encoder->column, is_absent || *time == PT_NO_TIME ? NULL : time,
                          1);
}

/* Appends the row's values to the lane's, unless it fails. */
static pontis_error *read_record(loader *job, loader_lane *local, pt_table_row *row, pt_input_edge *record) {
    const pt_inferred *inferred = &job->inferred[job->table->plan.entity];
    pontis_error *err = read_reserved(job, row, record);
    if (err) return err;
    note_time(job, row, record->time);
    const pt_string_view *name = type_of(job, row, &record->split);
    record->type = name ? pt_names_find(&inferred->types, *name) : job->type;
    if (record->type == PT_NO_NAME) {
        if (name && !name->length) return PT_ERROR(PT_EDATA, "the type is empty");
        err = name ? pt_require_text(*name, "the type") : NULL;
        return err ? err : PT_ERROR(PT_EDATA, "the file has changed since it was first read");
    }
    const size_t packed_before = local->packed.size;
    size_t count = 0;
    const pt_encoder *encoders = pt_encoders_of(inferred, record->type, &count);
    const float *numbers = NULL;
    if (row->in_batch) err = pt_row_numbers(&job->numbers, &local->tile, row, &numbers);
    for (size_t i = 0, run = 0; !err && i < count; i += PT_MAX(run, 1)) {
        if (numbers)
            err = pt_pack_numbers(&job->numbers, &encoders[i], numbers, &local->scratch.rounding,
                                  &local->packed, &run);
        if (!err && !run) err = pack_cell(job, &encoders[i], local, row, &record->time);
    }
    if (err)
        local->packed.size = packed_before;
    else
        row->field = PT_NO_FIELD;
    record->values = (pt_packed_values){.size = local->packed.size - packed_before};
    record->origin = row->origin;
    return err;
}

static pontis_error *read_node(void *context, size_t lane, pt_table_row *row) {
    loader *job = context;
    loader_lane *local = &job->lanes[lane];
    pt_input_edge record = {0};
    pontis_error *err = read_record(job, local, row, &record);
    const pt_node_record node = {.id = record.ends[0],
                                 .type = record.type,
                                 .split = record.split,
                                 .weight = record.weight,
                                 .values = {local->packed.data, local->packed.size}};
    local->packed.size = 0;
    return err ? err : pt_builder_add_node(job->builder, lane, &node, row->origin);
}

static pontis_error *send_edges(void *context, size_t lane) {
    loader *job = context;
    loader_lane *local = &job->lanes[lane];
    const size_t count = local->edge_count;
    for (size_t i = 0, at = 0; local->packed.size && i < count; at += local->edges[i++].values.size)
        local->edges[i].values.data = (const char *)local->packed.data + at;
    local->edge_count = local->packed.size = 0;
    return pt_builder_add_edges(job->builder, lane, local->edges, count);
}

static pontis_error *read_edge(void *context, size_t lane, pt_table_row *row) {
    loader *job = context;
    loader_lane *local = &job->lanes[lane];
    pontis_error *err = read_record(job, local, row, &local->edges[local->edge_count]);
    if (err || (++local->edge_count < PT_EDGE_BATCH && local->packed.size < MAX_PACKED_BYTES)) return err;
    return send_edges(context, lane);
}

static pontis_error *check_rounding(loader *job, pt_entity entity) {
    const pt_buffer *list = &job->inferred[entity].encoders;
    const pt_encoder *encoders = list->data;
    pt_rounding all = {0};
    pt_blurred_columns blurred = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < job->lane_count; i++)
        err = pt_rounding_merge(&all, &job->lanes[i].scratch.rounding);
    for (size_t i = 0; !err && i < list->size / sizeof *encoders; i++)
        err = pt_rounding_judge(&all, &encoders[i].column, &encoders[i].rounding, &blurred);
    pt_rounding_free(&all);
    return pt_refuse_blurred(&blurred, err);
}

static pontis_error *read_tables(loader *job, pt_entity entity) {
    pt_table_pass pass = {.task = "reading",
                          .context = job,
                          .row = entity == PT_NODES ? read_node : read_edge,
                          .chunk_ended = entity == PT_NODES ? NULL : send_edges};
    const pt_table_list tables = job->set->tables[entity];
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < tables.count; i++) {
        err = select_table(job, tables.at[i]);
        const pt_buffer *encoders = &job->inferred[entity].encoders;
        if (!err)
            err = pt_find_number_runs(&job->numbers, encoders->data, encoders->size / sizeof(pt_encoder));
        pass.in_batch = job->numbers.in_batch;
        if (!err) err = pt_table_read(tables.at[i], pass);
        if (!err) err = pt_report_join(tables.at[i]);
        pt_row_store_free(tables.at[i]->store); /* its scratch memory is needed */
        tables.at[i]->store = NULL;
    }
    return err ? err : check_rounding(job, entity);
}

static pontis_error *keep_spellings(const loader *job, pt_entity entity, pt_import_settings *kept) {
    const pt_buffer *list = &job->inferred[entity].encoders;
    const pt_encoder *encoders = list->data;
    const size_t first = kept->spelling_count;
    for (const pt_encoder *each = encoders; each < encoders + list->size / sizeof *each; each++) {
        bool is_needed =
            each->column.label_kind || each->column.kind == PT_CATEGORIES || each->has_only_dates;
        for (size_t i = first; i < kept->spelling_count; i++)
            is_needed &= strcmp(kept->spellings[i].name, each->column.name) != 0;
        if (!is_needed) continue;
        const char *missing = each->missing_class.text;
        pt_column_spelling *spelling = &kept->spellings[kept->spelling_count++];
        *spelling =
            (pt_column_spelling){entity,
                                 pt_arena_strdup(pt_builder_memory(job->builder), each->column.name),
                                 each->separators,
                                 each->kind_is_declared,
                                 each->na_is_missing,
                                 each->has_only_dates,
                                 missing ? pt_arena_strdup(pt_builder_memory(job->builder), missing) : NULL};
        if (!spelling->name || (missing && !spelling->missing_label)) return pt_out_of_memory();
    }
    return NULL;
}

static pt_relation relation_of(const pt_table *table) {
    const pt_table_plan *plan = &table->plan;
    const char *type =
        plan->type || pt_table_has(table, PT_ROLE_TYPE) ? plan->type : pt_entity_names[PT_EDGES];
    return (pt_relation){{plan->end_types[0], type, plan->end_types[1]}};
}

static bool is_same_relation(const pt_relation *a, const pt_relation *b) {
    for (size_t k = 0; k < PT_COUNT(a->types); k++)
        if (strcmp(a->types[k] ? a->types[k] : "", b->types[k] ? b->types[k] : "") != 0) return false;
    return true;
}

static pontis_error *keep_relations(const loader *job, pt_import_settings *kept) {
    if (job->set->id_spaces.count < 2 || job->settings->build.undirected) return NULL;
    const pt_table_list tables = job->set->tables[PT_EDGES];
    pt_arena *memory = pt_builder_memory(job->builder);
    kept->relations = pt_arena_alloc(memory, tables.count, sizeof *kept->relations);
    if (!kept->relations) return pt_out_of_memory();
    for (size_t i = 0; i < tables.count; i++) {
        pt_relation relation = relation_of(tables.at[i]);
        bool is_new = true;
        for (size_t r = kept->relation_count; is_new && r--;)
            is_new = !is_same_relation(&kept->relations[r], &relation);
        for (size_t k = 0; is_new && k < PT_COUNT(relation.types); k++)
            if (relation.types[k] && !(relation.types[k] = pt_arena_strdup(memory, relation.types[k])))
                return pt_out_of_memory();
        if (is_new) kept->relations[kept->relation_count++] = relation;
    }
    return NULL;
}

/* For later updates. */
static pontis_error *keep_settings(const loader *job) {
    const pt_partition_settings *settings = job->settings;
    const pt_schema *schema = pt_builder_schema(job->builder);
    pt_arena *memory = pt_builder_memory(job->builder);
    pt_import_settings *kept = &job->set->settings->build.import;
    *kept = (pt_import_settings){
        .is_known = true,
        .time_unit = settings->time_unit,
        .times_are_seconds = job->times_are_seconds,
        .has_small_times = job->has_small_times,
        .has_dates = job->has_dates && !job->has_early_dates,
        .lacks_time_unit = settings->lacks_time_unit && !job->has_unit && !job->has_small_times,
        .ids = settings->ids,
        .merge_edges = settings->build.merge_edges,
        .open_types = (const char **)pt_arena_alloc(memory, schema->type_count[PT_NODES], sizeof(char *)),
        .spellings = pt_arena_alloc(memory, schema->column_count, sizeof(pt_column_spelling))};
    if (!kept->open_types || !kept->spellings) return pt_out_of_memory();
    for (uint32_t t = 0; t < schema->type_count[PT_NODES]; t++)
        if (settings->add_missing_nodes || !job->set->declared[schema->id_space_per_type ? t : 0])
            kept->open_types[kept->open_type_count++] = schema->types[PT_NODES][t].name;
    pontis_error *err = keep_relations(job, kept);
    if (!err) err = keep_spellings(job, PT_NODES, kept);
    return err ? err : keep_spellings(job, PT_EDGES, kept);
}

static pontis_error *build_graph(loader *job) {
    pontis_error *err = pt_join_node_tables(job->set);
    if (!err) err = begin_graph(job);
    if (err || job->settings->build.dry_run) return err;
    err = read_tables(job, PT_NODES);
    if (!err) err = pt_builder_end_nodes(job->builder);
    if (!err) err = read_tables(job, PT_EDGES);
    return err ? err : keep_settings(job);
}

/* Updates. Tables of nodes need no join, since each row replaces only the cells that it has. */

/* A column without values is no fault: the import left it out too. */
static pontis_error *require_known_columns(const loader *job, const pt_table *table,
                                           const pt_table_stats *stats) {
    for (size_t f = 0; f < table->fields.count; f++) {
        const uint32_t number = pt_table_set_feature(job->set, table, f);
        if (number == PT_NO_NAME || stats->features[number].known ||
            !(stats->totals[number].saw & ~(unsigned)PT_SAW_NA))
            continue;
        const char *name = table->fields.at[f].feature.name;
        return PT_ERROR(PT_EDATA,
                        "%s: the graph's %ss have no column %s, and an update cannot add one: leave it out "
                        "with --column %s:skip",
                        table->file->name, pt_entity_names[stats->entity], stats->features[number].name,
                        name);
    }
    return NULL;
}

static pontis_error *adopt_schema(loader *job, pt_entity entity) {
    pt_table_stats stats = begin_survey(job, entity);
    const pt_table_list tables = job->set->tables[entity];
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < tables.count; i++) {
        err = add_table_stats(job, tables.at[i], &stats);
        if (!err) err = require_known_columns(job, tables.at[i], &stats);
    }
    if (!err) err = pt_adopt_schema(&stats, &job->inferred[entity]);
    pt_table_stats_free(&stats);
    return err;
}

/* In a node's row an empty weight or type is one that is not given. */
static pontis_error *drop_if_empty(const loader *job, pt_table_row *row, pt_role role) {
    pt_string_view *cell = role_cell(job, row, role);
    pontis_error *err = cell ? pt_row_spell(row, row->field) : NULL;
    if (cell && !err && (!cell->length || (role == PT_ROLE_WEIGHT && pt_is_na(*cell))))
        *cell = (pt_string_view){0};
    return err;
}

static pontis_error *read_known_type(const loader *job, pt_table_row *row, pt_input_edge *record) {
    const pt_entity entity = job->table->plan.entity;
    const pt_string_view *name = type_of(job, row, &record->split);
    if (!name) return NULL;
    if (!name->length) return PT_ERROR(PT_EDATA, "the type is empty");
    record->type = pt_names_find(&job->inferred[entity].types, *name);
    if (record->type != PT_NO_NAME) return NULL;
    pontis_error *err = pt_require_text(*name, "the type");
    const char *text = err ? NULL : pt_arena_text(row->texts, name->text, name->length);
    if (!text) return err ? err : pt_out_of_memory();
    return pt_schema_find_type(&job->settings->graph->schema, entity, text, &record->type);
}

/* time:int64, as a dump has it, says that the times are counted in the graph's unit already. */
static bool has_counted_times(const pt_table *table) {
    const size_t field = table->fields.of_role[PT_ROLE_TIME];
    return field != PT_NO_FIELD && table->fields.at[field].feature.kind == PT_INT64;
}

static pontis_error *read_change(void *context, size_t lane, pt_table_row *row) {
    loader *job = context;
    loader_lane *local = &job->lanes[lane];
    pt_loaded_row loaded = job->loaded;
    pt_input_edge *record = &loaded.record;
    const bool of_nodes = job->table->plan.entity == PT_NODES;
    pontis_error *err = of_nodes ? drop_if_empty(job, row, PT_ROLE_WEIGHT) : NULL;
    if (!err && of_nodes) err = drop_if_empty(job, row, PT_ROLE_TYPE);
    if (!err) err = read_reserved(job, row, record);
    if (!err && of_nodes && !role_cell(job, row, PT_ROLE_WEIGHT)) record->weight = NAN;
    if (!err) err = read_known_type(job, row, record);
    if (!err && (job->settings->lacks_time_unit || !has_counted_times(job->table)))
        note_time(job, row, record->time);
    local->packed.size = 0;
    for (size_t i = 0; !err && i < loaded.encoder_count; i++)
        err = pack_cell(job, loaded.encoders[i], local, row, &record->time);
    if (err) return err;
    row->field = PT_NO_FIELD;
    record->values = (pt_packed_values){local->packed.data, local->packed.size};
    record->origin = row->origin;
    return job->sink.row(job->sink.context, lane, &loaded);
}

static pontis_error *read_changes(loader *job, pt_table *table) {
    static const pt_update_table lists[PT_ENTITIES][2] = {{PT_PUT_NODES, PT_REMOVE_NODES},
                                                          {PT_ADD_EDGES, PT_REMOVE_EDGES}};
    const pt_table_plan *plan = &table->plan;
    const pt_inferred *inferred = &job->inferred[plan->entity];
    const pt_encoder *all = inferred->encoders.data;
    const size_t count = inferred->encoders.size / sizeof *all;
    const pt_encoder **own = (const pt_encoder **)pt_arena_alloc(&job->set->memory, count, sizeof(void *));
    pontis_error *err = own ? select_table(job, table) : pt_out_of_memory();
    if (err) return err;
    job->loaded = (pt_loaded_row){.list = lists[plan->entity][plan->is_removal],
                                  .table = table,
                                  .record.type = PT_NO_TYPE,
                                  .encoders = own};
    /* Edges without a type had this one in the import. */
    if (plan->type || job->loaded.list == PT_ADD_EDGES)
        job->loaded.record.type =
            plan->type ? pt_names_find(&inferred->types, pt_string_view_of(plan->type)) : job->type;
    for (size_t i = 0; i < count; i++)
        if (job->fields[all[i].feature] != PT_NO_FIELD) own[job->loaded.encoder_count++] = &all[i];
    job->times_are_seconds =
        job->has_fractions || (job->settings->graph->import.times_are_seconds && !has_counted_times(table));
    return pt_table_read(table, (pt_table_pass){.task = "reading", .context = job, .row = read_change});
}

static pontis_error *read_update(loader *job) {
    const pt_manifest *graph = job->settings->graph;
    job->has_small_times = graph->import.has_small_times;
    job->has_dates = graph->import.has_dates;
    pontis_error *err = NULL;
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        for (uint32_t t = 0; !err && t < graph->schema.type_count[entity]; t++)
            err = pt_names_insert(&job->inferred[entity].types,
                                  pt_string_view_of(graph->schema.types[entity][t].name));
        if (!err) err = adopt_schema(job, entity);
    }
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        for (size_t i = 0; !err && i < job->set->tables[entity].count; i++)
            err = read_changes(job, job->set->tables[entity].at[i]);
    if (err || !job->settings->lacks_time_unit || (!job->has_unit && !job->has_fractions)) return err;
    return pt_refuse_unknown_unit();
}

static pontis_error *load(loader *job) {
    pontis_error *err =
        job->settings->split_types ? parse_split_types(job, job->settings->split_types) : NULL;
    if (!err) err = pt_table_set_close(job->set);
    if (!err) err = job->settings->graph ? read_update(job) : build_graph(job);
    if (err || !job->has_dates || !job->has_small_times || job->settings->time_unit != PT_SECONDS) return err;
    return PT_ERROR(PT_EMISMATCH,
                    "the times have both dates and numbers, such as years, that are too small "
                    "to be seconds since 1970: write them all as dates, or all as numbers%s",
                    job->settings->graph
                        ? ", as the graph has them; the heading time:int64 takes numbers as they are"
                        : "");
}

pontis_error *pt_refuse_large_batch(size_t max_bytes) {
    return PT_ERROR(PT_ELIMIT,
                    "the tables make a batch of more than %s, which is the most that one may have: "
                    "--batch_rows N splits them into several, each atomic by itself",
                    pt_bytes_text(max_bytes).text);
}

pontis_error *pt_load_tables(pt_table_set *set) {
    return pt_load_update(set, (pt_update_sink){0});
}

pontis_error *pt_load_update(pt_table_set *set, pt_update_sink sink) {
    loader job = {.set = set,
                  .sink = sink,
                  .builder = set->builder,
                  .settings = set->settings,
                  .lane_count = pt_pool_threads(pt_builder_pool(set->builder))};
    job.lanes = calloc(job.lane_count, sizeof *job.lanes);
    if (!job.lanes) return pt_out_of_memory();
    pontis_error *err = load(&job);
    for (size_t i = 0; i < job.lane_count; i++) {
        pt_table_stats_free(&job.lanes[i].stats);
        pt_buffer_free(&job.lanes[i].scratch.cell);
        pt_rounding_free(&job.lanes[i].scratch.rounding);
        pt_buffer_free(&job.lanes[i].packed);
        pt_buffer_free(&job.lanes[i].tile.numbers);
    }
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) pt_inferred_free(&job.inferred[entity]);
    pt_names_free(&job.split_type_names);
    free(job.fields);
    pt_number_columns_free(&job.numbers);
    free(job.lanes);
    return err;
}
