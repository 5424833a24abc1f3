/* From tables to the builder. Those that have types or features are read twice: once to find the schema, and
 * once for their rows. */
#include <stdlib.h>

#include "common/base/log.h"
#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/cell_date.h"
#include "tools/partition/tables/split_types.h"
#include "tools/partition/tables/table_set.h"
#include "tools/partition/tables/time_review.h"

#define MAX_PACKED_BYTES ((size_t)1 << 20)
#define LEAST_EPOCH 100000000 /* seconds: 1973. Below it are years, 20240131 and Excel's days */

typedef struct {
    pt_survey survey;
    pt_buffer scratch, packed;
    bool has_fractions, has_dates, has_small_times;
    size_t edge_count;
    pt_input_edge edges[PT_EDGE_BATCH]; /* their values lie in `packed`, in order */
} table_lane;

typedef struct {
    pt_table_set *set;
    pt_builder *builder;
    const pt_partition_settings *settings;
    pt_split_types split_types;
    pt_survey surveys[PT_ENTITIES];
    pt_time_review *time_review; /* NULL where edges can have no time */
    size_t lane_count;
    table_lane *lanes;
    bool times_are_seconds; /* some have a fraction, so 7 beside 6.5 is seconds too */

    /* Of the table that is being read. */
    const pt_table *table;
    size_t *fields;           /* of each feature, or PT_NO_FIELD */
    pt_string_view type_name; /* unless a column gives it */
    uint32_t type;            /* its number */
    uint32_t spaces[2];       /* of the ids */
} table_import;

/* The cell with a reserved role, or NULL. Any error from here on is about it. */
static pt_string_view *reach(const table_import *job, pt_table_row *row, pt_role role) {
    row->field = job->table->field_of[role];
    return row->field == PT_NO_FIELD || (role > PT_ROLE_DST && !row->cells[row->field].text)
               ? NULL
               : &row->cells[row->field];
}

static pontis_error *turn_to(table_import *job, const pt_table *table) {
    const pt_survey *survey = &job->surveys[table->plan.entity];
    free(job->fields);
    job->table = table;
    job->type_name =
        pt_string_view_of(table->plan.type ? table->plan.type : pt_entity_names[table->plan.entity]);
    job->type = pt_names_find(&survey->types, job->type_name);
    for (size_t end = 0; end < 2; end++) job->spaces[end] = pt_table_set_space(job->set, table, end);
    job->fields = calloc(survey->feature_count + 1, sizeof *job->fields);
    if (!job->fields) return pt_out_of_memory();
    for (size_t i = 0; i < survey->feature_count; i++) job->fields[i] = PT_NO_FIELD;
    for (size_t f = 0; f < table->field_count; f++) {
        const uint32_t feature = pt_table_set_feature(job->set, table, f);
        if (feature != PT_NO_NAME) job->fields[feature] = f;
    }
    return NULL;
}

/* NULL for the table's own. A type may stand for a split instead. */
static const pt_string_view *type_of(const table_import *job, pt_table_row *row, pt_split *split) {
    const pt_string_view *cell = reach(job, row, PT_ROLE_TYPE);
    const pt_split meant = cell && job->table->plan.entity == PT_NODES
                               ? pt_split_types_find(&job->split_types, *cell)
                               : PT_NO_SPLIT;
    if (meant) *split = meant;
    return meant ? NULL : cell;
}

/* Reads the reserved cells but the type. A node's facts fit in an edge's struct. */
static pontis_error *read_facts(const table_import *job, pt_table_row *row, pt_input_edge *facts) {
    const bool is_edge = job->table->plan.entity == PT_EDGES;
    pontis_error *err = pt_table_set_read_id(job->set, reach(job, row, is_edge ? PT_ROLE_SRC : PT_ROLE_ID),
                                             job->spaces[0], &facts->ends[0]);
    if (!err && is_edge)
        err = pt_table_set_read_id(job->set, reach(job, row, PT_ROLE_DST), job->spaces[1], &facts->ends[1]);
    facts->weight = 1;
    facts->split = job->table->plan.split;
    facts->time = PT_NO_TIME;
    const pt_string_view *cell = NULL;
    if (!err && (cell = reach(job, row, PT_ROLE_WEIGHT)))
        err = pt_cell_weight(*cell, pt_decimal_at(job->builder, pt_cell_origin(row, row->field)),
                             &facts->weight);
    if (!err && (cell = reach(job, row, PT_ROLE_SPLIT))) err = pt_cell_split(*cell, &facts->split);
    if (err || !(cell = reach(job, row, PT_ROLE_TIME))) return err;
    if (job->times_are_seconds && pt_parse_seconds(*cell, job->settings->time_unit, &facts->time))
        return NULL;
    return pt_cell_time(*cell, job->settings->time_unit, &facts->time);
}

/* A bad split is left for the next pass to place. */
static pontis_error *sample_row(const table_import *job, pt_table_row *row, pt_string_view type,
                                pt_split split) {
    const pt_string_view *cell = reach(job, row, PT_ROLE_SPLIT);
    if (!split && cell) pt_error_free(pt_cell_split(*cell, &split));
    if (!split) split = cell && job->table->plan.entity == PT_EDGES ? PT_TRAIN : job->table->plan.split;
    row->field = PT_NO_FIELD;
    return pt_time_review_add(job->time_review, job->table, job->fields, row, type, split);
}

static pontis_error *survey_row(void *context, size_t lane, pt_table_row *row) {
    const table_import *job = context;
    pt_survey *survey = &job->lanes[lane].survey;
    pt_input_edge facts = {0};
    /* A row that will be skipped has no say in the schema. */
    pontis_error *err = job->settings->build.skip_bad_rows ? read_facts(job, row, &facts) : NULL;
    if (err) return err;
    const pt_string_view *time =
        job->settings->time_unit == PT_SECONDS ? NULL : reach(job, row, PT_ROLE_TIME);
    if (time && pt_has_fraction_of_second(*time)) job->lanes[lane].has_fractions = true;
    const pt_string_view *name = type_of(job, row, &facts.split);
    uint32_t type = 0;
    err = pt_survey_add_type(survey, name ? *name : job->type_name, &type);
    for (size_t i = 0; !err && i < survey->feature_count; i++) {
        row->field = job->fields[i];
        if (row->field != PT_NO_FIELD)
            err =
                pt_survey_add_cell(survey, type, i, row->cells[row->field], pt_cell_origin(row, row->field));
    }
    return err || !job->time_review ? err : sample_row(job, row, name ? *name : job->type_name, facts.split);
}

static pontis_error *survey_table(table_import *job, pt_table *table) {
    pt_survey *total = &job->surveys[table->plan.entity];
    bool worth_reading = table->field_of[PT_ROLE_TYPE] != PT_NO_FIELD;
    uint32_t type = 0;
    pontis_error *err = turn_to(job, table);
    if (!err && !worth_reading) err = pt_survey_add_type(total, job->type_name, &type);
    const bool is_split = table->plan.split || table->field_of[PT_ROLE_SPLIT] != PT_NO_FIELD;
    worth_reading |= table->field_of[PT_ROLE_TIME] != PT_NO_FIELD &&
                     (job->settings->time_unit != PT_SECONDS || (is_split && total->feature_count));
    for (size_t i = 0; !err && i < total->feature_count; i++) worth_reading |= job->fields[i] != PT_NO_FIELD;
    if (err || !worth_reading) return err;
    for (size_t i = 0; i < job->lane_count; i++)
        job->lanes[i].survey = (pt_survey){job->builder, job->settings, total->entity, total->features,
                                           .feature_count = total->feature_count};
    err = pt_table_read(table, (pt_table_pass){"surveying", true, job, survey_row, NULL});
    for (size_t i = 0; !err && i < job->lane_count; i++) err = pt_survey_merge(total, &job->lanes[i].survey);
    for (size_t i = 0; i < job->lane_count; i++) job->times_are_seconds |= job->lanes[i].has_fractions;
    return err;
}

static pontis_error *find_schema(table_import *job, pt_entity entity, pt_schema *schema) {
    const pt_table_set *set = job->set;
    pt_survey *survey = &job->surveys[entity];
    *survey = (pt_survey){job->builder, job->settings, entity, set->features[entity].data,
                          .feature_count = set->feature_names[entity].count};
    size_t count = 0;
    pt_table **tables = pt_table_set_list(set, entity, &count);
    pontis_error *err = NULL;
    uint32_t type = 0;
    for (uint32_t i = 0; !err && entity == PT_NODES && i < set->id_spaces.count; i++)
        err = pt_survey_add_type(survey, pt_names_at(&set->id_spaces, i), &type);
    for (size_t i = 0; !err && i < count; i++) {
        schema->weighted[entity] |= tables[i]->field_of[PT_ROLE_WEIGHT] != PT_NO_FIELD;
        schema->timed_edges |= entity == PT_EDGES && tables[i]->field_of[PT_ROLE_TIME] != PT_NO_FIELD;
        schema->held_out_edges |= entity == PT_EDGES && (tables[i]->plan.split > PT_TRAIN ||
                                                         tables[i]->field_of[PT_ROLE_SPLIT] != PT_NO_FIELD);
        err = survey_table(job, tables[i]);
    }
    if (!err && !survey->types.count)
        err = pt_survey_add_type(survey, pt_string_view_of(pt_entity_names[entity]), &type);
    return err ? err : pt_survey_decide(survey, schema);
}

static bool may_time_edges(const pt_table_set *set) {
    size_t count = 0;
    pt_table **tables = pt_table_set_list(set, PT_EDGES, &count);
    while (count && tables[count - 1]->field_of[PT_ROLE_TIME] == PT_NO_FIELD) count--;
    return count || set->feature_names[PT_EDGES].count;
}

static pontis_error *begin_graph(table_import *job) {
    pt_schema schema = {.id_space_per_type = job->set->id_spaces.count > 0};
    pontis_error *err = may_time_edges(job->set) ? pt_time_review_new(job->set, &job->time_review) : NULL;
    if (!err) err = find_schema(job, PT_NODES, &schema);
    if (!err) err = pt_split_types_check_use(&job->split_types);
    if (!err) err = find_schema(job, PT_EDGES, &schema);
    if (!err && job->time_review) err = pt_time_review_finish(job->time_review, &schema);
    if (err) return err;
    for (uint32_t t = 0; !job->settings->build.undirected && t < schema.type_count[PT_EDGES]; t++)
        if (!strcasecmp(schema.types[PT_EDGES][t].name, "undirected")) /* as Gephi writes it */
            return PT_ERROR(PT_EMISMATCH,
                            "edges of the type %s would go one way: add --undirected, which holds for all "
                            "edges, or if it is only a name, --column type:category",
                            schema.types[PT_EDGES][t].name);
    const bool *declared = job->set->declared;
    for (uint32_t t = 0; !err && schema.id_space_per_type && t < schema.type_count[PT_NODES]; t++)
        if (!declared[t])
            err =
                pt_builder_note(job->builder, "no table has the type %s, so its nodes are the ends of edges",
                                schema.types[PT_NODES][t].name);
    return err ? err : pt_builder_begin(job->builder, &schema, declared);
}

/* Appends the row's values to the lane's, unless it fails. */
static pontis_error *read_record(const table_import *job, table_lane *mine, pt_table_row *row,
                                 pt_input_edge *record) {
    const pt_survey *survey = &job->surveys[job->table->plan.entity];
    pontis_error *err = read_facts(job, row, record);
    if (err) return err;
    if (record->time != PT_NO_TIME) {
        const pt_string_view time = *reach(job, row, PT_ROLE_TIME);
        const bool is_date = time.length > 4 && (time.text[4] == '-' || time.text[4] == '/');
        mine->has_dates |= is_date;
        mine->has_small_times |= !is_date && record->time > 0 && record->time < LEAST_EPOCH;
    }
    const pt_string_view *name = type_of(job, row, &record->split);
    record->type = name ? pt_names_find(&survey->types, *name) : job->type;
    if (record->type == PT_NO_NAME) {
        err = name && name->length ? pt_require_text(*name, "the type") : NULL;
        return err ? err
                   : PT_ERROR(PT_EDATA, name && !name->length
                                            ? "the type is empty"
                                            : "the file has changed since it was first read");
    }
    const size_t packed_before = mine->packed.size;
    size_t count = 0;
    const pt_encoder *encoders = pt_survey_encoders(survey, record->type, &count);
    for (size_t i = 0; !err && i < count; i++) {
        row->field = job->fields[encoders[i].feature];
        const pt_string_view cell = row->field == PT_NO_FIELD ? (pt_string_view){0} : row->cells[row->field];
        const bool is_time =
            cell.length && row->field == job->table->field_of[PT_ROLE_TIME] && record->time != PT_NO_TIME;
        err = is_time ? pt_pack_values(&mine->packed, PT_INT64, &record->time, 1)
                      : pt_encode_cell(survey, &encoders[i], cell, pt_cell_origin(row, row->field),
                                       &mine->scratch, &mine->packed);
    }
    if (err)
        mine->packed.size = packed_before;
    else
        row->field = PT_NO_FIELD;
    record->values = (pt_packed_values){.size = mine->packed.size - packed_before};
    record->origin = row->origin;
    return err;
}

static pontis_error *read_node(void *context, size_t lane, pt_table_row *row) {
    const table_import *job = context;
    table_lane *mine = &job->lanes[lane];
    pt_input_edge facts = {0};
    pontis_error *err = read_record(job, mine, row, &facts);
    const pt_node_record node = {
        facts.ends[0], facts.type, facts.split, facts.weight, {mine->packed.data, mine->packed.size}};
    mine->packed.size = 0;
    return err ? err : pt_builder_add_node(job->builder, lane, &node, row->origin);
}

static pontis_error *send_edges(void *context, size_t lane) {
    const table_import *job = context;
    table_lane *mine = &job->lanes[lane];
    const size_t count = mine->edge_count;
    for (size_t i = 0, at = 0; mine->packed.size && i < count; at += mine->edges[i++].values.size)
        mine->edges[i].values.data = (const char *)mine->packed.data + at;
    mine->edge_count = mine->packed.size = 0;
    return pt_builder_add_edges(job->builder, lane, mine->edges, count);
}

static pontis_error *read_edge(void *context, size_t lane, pt_table_row *row) {
    const table_import *job = context;
    table_lane *mine = &job->lanes[lane];
    pontis_error *err = read_record(job, mine, row, &mine->edges[mine->edge_count]);
    if (err || (++mine->edge_count < PT_EDGE_BATCH && mine->packed.size < MAX_PACKED_BYTES)) return err;
    return send_edges(context, lane);
}

static pontis_error *describe_join(const pt_table *table) {
    const char *type = table->plan.type ? table->plan.type : pt_entity_names[PT_NODES];
    pontis_error *err = NULL;
    /* With a column of types, users and items are expected to have tables of their own. */
    if (table->has_unrelated_parts && !table->joined_rows && table->field_of[PT_ROLE_TYPE] == PT_NO_FIELD)
        return PT_ERROR(PT_EMISMATCH,
                        "the tables of the type %s share no id, so nothing is joined: spell the ids alike (7 "
                        "is not 007), or if these are different nodes, give each table as --nodes TYPE=FILE",
                        type);
    if (table->added_rows && table->lone_rows + table->joined_rows && !table->linked_rows)
        return PT_ERROR(PT_EMISMATCH,
                        "no edge has an end in the tables of the type %s, so --add_missing_nodes would add "
                        "every one: spell the ids alike (7 is not 007)",
                        type);
    if (table->joined_rows)
        err = pt_builder_note(
            table->builder, "joined by id: %s of the type %s are in several tables, and %s in one",
            pt_count_text(table->joined_rows).text, type, pt_count_text(table->lone_rows).text);
    if (!err && table->added_rows)
        err = pt_builder_note(table->builder, "%s of the type %s are in no table of nodes, and were added",
                              pt_count_text(table->added_rows).text, type);
    return err;
}

static pontis_error *read_tables(table_import *job, pt_entity entity) {
    const pt_table_pass passes[PT_ENTITIES] = {{"reading", false, job, read_node, NULL},
                                               {"reading", false, job, read_edge, send_edges}};
    size_t count = 0;
    pt_table **tables = pt_table_set_list(job->set, entity, &count);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        err = turn_to(job, tables[i]);
        if (!err) err = pt_table_read(tables[i], passes[entity]);
        if (!err) err = describe_join(tables[i]);
        pt_row_store_free(tables[i]->store); /* its room in the scratch is needed */
        tables[i]->store = NULL;
    }
    return err;
}

static pontis_error *review_times(const table_import *job) {
    bool has_dates = false, has_small_times = false;
    for (size_t i = 0; i < job->lane_count; i++) {
        has_dates |= job->lanes[i].has_dates;
        has_small_times |= job->lanes[i].has_small_times;
    }
    if (!has_dates || !has_small_times || job->settings->time_unit != PT_SECONDS) return NULL;
    return PT_ERROR(PT_EMISMATCH, "the times have both dates and numbers, such as years, that are too small "
                                  "to be seconds since 1970: write them all as dates, or all as numbers");
}

static pontis_error *import(table_import *job) {
    pontis_error *err = pt_split_types_parse(job->settings->split_types, &job->split_types);
    if (!err) err = pt_table_set_close(job->set);
    if (!err) err = pt_table_set_join(job->set);
    if (!err) err = begin_graph(job);
    if (err || job->settings->build.dry_run) return err;
    err = read_tables(job, PT_NODES);
    if (!err) err = pt_builder_end_nodes(job->builder);
    if (!err) err = read_tables(job, PT_EDGES);
    return err ? err : review_times(job);
}

pontis_error *pt_table_set_import(pt_table_set *set) {
    table_import job = {set, set->builder, set->settings,
                        .lane_count = pt_pool_threads(pt_builder_pool(set->builder))};
    job.lanes = calloc(job.lane_count, sizeof *job.lanes);
    if (!job.lanes) return pt_out_of_memory();
    pontis_error *err = import(&job);
    for (size_t i = 0; i < job.lane_count; i++) {
        pt_survey_free(&job.lanes[i].survey);
        pt_buffer_free(&job.lanes[i].scratch);
        pt_buffer_free(&job.lanes[i].packed);
    }
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) pt_survey_free(&job.surveys[entity]);
    pt_split_types_free(&job.split_types);
    pt_time_review_free(job.time_review);
    free(job.fields);
    free(job.lanes);
    return err;
}
