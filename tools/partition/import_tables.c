/* --nodes and --edges. Tables that have types or features are read twice: once to find the schema, and once
 * for their rows. */
#include <stdlib.h>

#include "tools/partition/cell.h"
#include "tools/partition/importers.h"
#include "tools/partition/table_set.h"

typedef struct {
    pt_survey survey;
    pt_buffer scratch, packed;
    size_t edge_count;
    pt_input_edge edges[PT_EDGE_BATCH]; /* their values lie in `packed`, in order */
} table_lane;

typedef struct {
    pt_builder *builder;
    pt_table_set set;
    pt_survey surveys[PT_ENTITIES];
    size_t lane_count;
    table_lane *lanes;

    /* Of the table that is being read. */
    const pt_table *table;
    size_t *fields;         /* of each feature, or PT_NO_FIELD */
    uint32_t type;          /* unless a column gives it */
    uint32_t end_spaces[2]; /* PT_NO_NAME where each id starts with its type */
} table_import;

static pt_span type_name(const pt_table *table) {
    return pt_span_of(table->type ? table->type : pt_entity_names[table->entity]);
}

/* The cell with a reserved role, or NULL. Any error from here on is about it. */
static const pt_span *reach(const table_import *job, pt_row *row, pt_role role) {
    row->field = job->table->field_of[role];
    return row->field == PT_NO_FIELD ? NULL : &row->cells[row->field];
}

static pontis_error *turn_to(table_import *job, const pt_table *table) {
    const size_t features = job->surveys[table->entity].feature_count;
    free(job->fields);
    job->table = table;
    job->fields = calloc(features + 1, sizeof *job->fields);
    if (!job->fields) return pt_out_of_memory();
    for (size_t i = 0; i < features; i++) job->fields[i] = PT_NO_FIELD;
    for (size_t f = 0; f < table->field_count; f++) {
        const uint32_t feature = pt_table_set_feature(&job->set, table, f);
        if (feature != PT_NO_NAME) job->fields[feature] = f;
    }
    return NULL;
}

static pontis_error *survey_row(void *context, size_t lane, pt_row *row) {
    const table_import *job = context;
    pt_survey *survey = &job->lanes[lane].survey;
    row->field = job->table->field_of[PT_ROLE_TYPE];
    const pt_span name = row->field == PT_NO_FIELD ? type_name(job->table) : row->cells[row->field];
    uint32_t type = 0;
    pontis_error *err = pt_survey_add_type(survey, name, &type);
    for (size_t i = 0; !err && i < survey->feature_count; i++) {
        row->field = job->fields[i];
        if (row->field != PT_NO_FIELD)
            err = pt_survey_add_cell(survey, type, i, row->cells[row->field], row->origin);
    }
    return err;
}

static pontis_error *survey_table(table_import *job, const pt_table *table) {
    pt_survey *total = &job->surveys[table->entity];
    const bool typed_rows = table->field_of[PT_ROLE_TYPE] != PT_NO_FIELD;
    uint32_t type = 0;
    pontis_error *err = turn_to(job, table);
    if (!err && !typed_rows) err = pt_survey_add_type(total, type_name(table), &type);
    for (size_t end = 0; !err && end < 2 && table->end_types[end]; end++)
        err = pt_survey_add_type(&job->surveys[PT_NODES], pt_span_of(table->end_types[end]), &type);
    bool worth_reading = typed_rows;
    for (size_t i = 0; !err && i < total->feature_count; i++) worth_reading |= job->fields[i] != PT_NO_FIELD;
    if (err || !worth_reading) return err;
    for (size_t i = 0; i < job->lane_count; i++)
        job->lanes[i].survey =
            (pt_survey){job->builder, table->entity, total->features, .feature_count = total->feature_count};
    err = pt_table_read(table, pt_builder_pool(job->builder),
                        (pt_table_pass){"surveying", job, survey_row, NULL});
    for (size_t i = 0; !err && i < job->lane_count; i++) err = pt_survey_merge(total, &job->lanes[i].survey);
    return err;
}

static pontis_error *find_schema(table_import *job, pt_schema *schema) {
    pontis_error *err = NULL;
    schema->id_space_per_type = job->set.id_space_per_type;
    for (const pt_table *table = job->set.tables; !err && table < job->set.tables + job->set.count; table++) {
        schema->weighted[table->entity] |= table->field_of[PT_ROLE_WEIGHT] != PT_NO_FIELD;
        schema->timed_edges |= table->entity == PT_EDGES && table->field_of[PT_ROLE_TIME] != PT_NO_FIELD;
        err = survey_table(job, table);
    }
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        pt_survey *survey = &job->surveys[entity];
        uint32_t type = 0;
        if (!survey->types.count)
            err = pt_survey_add_type(survey, pt_span_of(pt_entity_names[entity]), &type);
        if (!err) err = pt_survey_decide(survey, schema);
    }
    return err;
}

static pontis_error *begin_graph(table_import *job) {
    pt_schema schema = {0};
    pontis_error *err = find_schema(job, &schema);
    if (err) return err;
    bool *declared = pt_arena_alloc(&job->set.memory, schema.type_count[PT_NODES], sizeof *declared);
    if (!declared) return pt_out_of_memory();
    for (const pt_table *table = job->set.tables; table->entity == PT_NODES; table++)
        declared[table->type ? pt_names_find(&job->surveys[PT_NODES].types, type_name(table)) : 0] = true;
    for (uint32_t t = 0; !err && schema.id_space_per_type && t < schema.type_count[PT_NODES]; t++)
        if (!declared[t])
            err =
                pt_builder_note(job->builder, "no table has the type %s, so its nodes are the ends of edges",
                                schema.types[PT_NODES][t].name);
    return err ? err : pt_builder_begin(job->builder, &schema, declared);
}

static pontis_error *read_id(const table_import *job, pt_span cell, uint32_t space, pt_id *id) {
    if (space == PT_NO_NAME) {
        const char *colon = memchr(cell.text, ':', cell.length);
        const pt_span type = {cell.text, colon ? (size_t)(colon - cell.text) : 0};
        space = pt_names_find(&job->surveys[PT_NODES].types, type);
        if (space == PT_NO_NAME)
            return PT_ERROR(PT_EDATA,
                            "%s does not start with a node type: write TYPE:ID, or give the table as "
                            "--edges SRC_TYPE:TYPE:DST_TYPE=FILE",
                            pt_show(cell).text);
        cell = (pt_span){cell.text + type.length + 1, cell.length - type.length - 1};
    }
    if (!cell.length) return PT_ERROR(PT_EDATA, "the id is empty");
    *id = pt_id_from_text(space, cell.text, (uint32_t)cell.length);
    return id->length ? pt_require_text(cell, "the id") : NULL;
}

/* Reads what nodes and edges both have. */
static pontis_error *read_common(const table_import *job, pt_row *row, uint32_t *type, float *weight,
                                 pt_split *split) {
    const pt_span *cell = reach(job, row, PT_ROLE_TYPE);
    *type = cell ? pt_names_find(&job->surveys[job->table->entity].types, *cell) : job->type;
    if (*type == PT_NO_NAME) return PT_ERROR(PT_EDATA, "the file has changed since it was first read");
    *weight = 1;
    cell = reach(job, row, PT_ROLE_WEIGHT);
    pontis_error *err = cell ? pt_cell_weight(*cell, weight) : NULL;
    if (err) return err;
    *split = PT_NO_SPLIT;
    cell = reach(job, row, PT_ROLE_SPLIT);
    return cell ? pt_cell_split(*cell, split) : NULL;
}

static pontis_error *pack_features(const table_import *job, table_lane *mine, pt_row *row, uint32_t type) {
    const pt_survey *survey = &job->surveys[job->table->entity];
    size_t count = 0;
    const pt_encoder *encoders = pt_survey_encoders(survey, type, &count);
    for (size_t i = 0; i < count; i++) {
        row->field = job->fields[encoders[i].feature];
        const pt_span cell = row->field == PT_NO_FIELD ? (pt_span){0} : row->cells[row->field];
        pontis_error *err = pt_encode_cell(survey, &encoders[i], cell, &mine->scratch, &mine->packed);
        if (err) return err;
    }
    row->field = PT_NO_FIELD;
    return NULL;
}

static pontis_error *read_node(void *context, size_t lane, pt_row *row) {
    const table_import *job = context;
    table_lane *mine = &job->lanes[lane];
    pt_node_record node = {0};
    pontis_error *err =
        read_id(job, *reach(job, row, PT_ROLE_ID), job->table->type ? job->type : 0, &node.id);
    if (!err) err = read_common(job, row, &node.type, &node.weight, &node.split);
    if (!err) err = pack_features(job, mine, row, node.type);
    node.values = (pt_packed_values){mine->packed.data, mine->packed.size};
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

static pontis_error *read_edge(void *context, size_t lane, pt_row *row) {
    const table_import *job = context;
    table_lane *mine = &job->lanes[lane];
    pt_input_edge *edge = &mine->edges[mine->edge_count];
    const size_t packed_before = mine->packed.size;
    pontis_error *err = read_id(job, *reach(job, row, PT_ROLE_SRC), job->end_spaces[0], &edge->ends[0]);
    if (!err) err = read_id(job, *reach(job, row, PT_ROLE_DST), job->end_spaces[1], &edge->ends[1]);
    if (!err) err = read_common(job, row, &edge->type, &edge->weight, &edge->split);
    if (err) return err;
    const pt_span *time = reach(job, row, PT_ROLE_TIME);
    edge->time = PT_NO_TIME;
    if (time) err = pt_cell_time(*time, &edge->time);
    if (!err) err = pack_features(job, mine, row, edge->type);
    edge->values = (pt_packed_values){.size = mine->packed.size - packed_before};
    edge->origin = row->origin;
    return err || ++mine->edge_count < PT_EDGE_BATCH ? err : send_edges(context, lane);
}

static pontis_error *read_table(table_import *job, const pt_table *table) {
    const pt_names *node_types = &job->surveys[PT_NODES].types;
    const uint32_t unnamed_space = job->set.id_space_per_type && node_types->count > 1 ? PT_NO_NAME : 0;
    job->type = pt_names_find(&job->surveys[table->entity].types, type_name(table));
    for (size_t end = 0; end < 2; end++)
        job->end_spaces[end] = table->end_types[end]
                                   ? pt_names_find(node_types, pt_span_of(table->end_types[end]))
                                   : unnamed_space;
    const pt_table_pass passes[PT_ENTITIES] = {{"reading", job, read_node, NULL},
                                               {"reading", job, read_edge, send_edges}};
    pontis_error *err = turn_to(job, table);
    return err ? err : pt_table_read(table, pt_builder_pool(job->builder), passes[table->entity]);
}

static pontis_error *import(table_import *job) {
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        job->surveys[entity] = (pt_survey){job->builder, entity, job->set.features[entity].data,
                                           .feature_count = job->set.feature_names[entity].count};
    const pt_table *table = job->set.tables;
    pontis_error *err = begin_graph(job);
    for (; !err && table->entity == PT_NODES; table++) err = read_table(job, table);
    if (!err) err = pt_builder_end_nodes(job->builder);
    for (; !err && table < job->set.tables + job->set.count; table++) err = read_table(job, table);
    return err;
}

pontis_error *pt_import_tables(const pt_partition_settings *settings, pt_builder *builder) {
    table_import job = {.builder = builder, .lane_count = pt_pool_threads(pt_builder_pool(builder))};
    job.lanes = calloc(job.lane_count, sizeof *job.lanes);
    if (!job.lanes) return pt_out_of_memory();
    pontis_error *err = pt_table_set_open(settings, builder, &job.set);
    if (!err) err = import(&job);
    for (size_t i = 0; i < job.lane_count; i++) {
        pt_survey_free(&job.lanes[i].survey);
        pt_buffer_free(&job.lanes[i].scratch);
        pt_buffer_free(&job.lanes[i].packed);
    }
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) pt_survey_free(&job.surveys[entity]);
    pt_table_set_free(&job.set);
    free(job.fields);
    free(job.lanes);
    return err;
}
