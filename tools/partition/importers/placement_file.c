#include "tools/partition/importers/placement_file.h"

#include <math.h>

#include "tools/partition/importers/importers.h"
#include "tools/partition/schema/cell.h"

typedef struct {
    const pt_table_set *set;
    const pt_table *table;
    size_t field; /* of the partitions */
} reading;

/* The column of that name, or else the only one that it can be. */
static pontis_error *find_partitions(const pt_table *table, size_t *out) {
    size_t found[3] = {0}, counts[3] = {0};
    for (size_t f = 0; f < table->fields.count; f++) {
        const pt_field *field = &table->fields.at[f];
        const char *name = field->feature.name;
        const size_t fit = PT_NAME_IS(name, "partition")                                           ? 0
                           : PT_NAME_IS(name, "partitionid", "part", "partid", "shard", "shardid") ? 1
                                                                                                   : 2;
        const bool is_other = field->role == PT_ROLE_TYPE || field->role == PT_ROLE_SKIP;
        if (field->role == PT_ROLE_ID || (fit && is_other)) continue;
        found[fit] = f;
        counts[fit]++;
    }
    const size_t best = counts[0] ? 0 : counts[1] ? 1 : 2;
    *out = found[best];
    if (counts[best] == 1) return NULL;
    return PT_ERROR(PT_EDATA, "%s needs the columns id and partition, and none is named partition",
                    table->file->name);
}

static pontis_error *read_partition(const reading *job, pt_table_row *row, uint32_t *out) {
    const size_t partitions = job->set->settings->build.num_partitions;
    row->field = job->field;
    pontis_error *err = pt_row_spell(row, row->field);
    if (err) return err;
    const pt_string_view cell = row->cells[row->field];
    if (!cell.length || pt_is_na(cell)) return PT_ERROR(PT_EDATA, "the partition is missing");
    int64_t number = 0;
    float real = 0; /* as numpy.savetxt() writes a whole number */
    if ((pt_string_view_has(cell, 'e') || pt_string_view_has(cell, 'E')) && pt_parse_float(cell, &real))
        number = real >= 0 && real < PT_MAX_PARTITIONS && real == floorf(real) ? (int64_t)real : -1;
    else
        err = pt_cell_int64(cell, pt_decimal_at(job->set->builder, row->origin), PT_SECONDS, &number);
    *out = (uint32_t)number;
    if (!err && number >= 0 && (uint64_t)number < partitions) return NULL;
    pt_error_free(err);
    return PT_ERROR(PT_EDATA, "%s is not a partition: with --num_partitions %zu they are 0 to %zu",
                    pt_show(cell).text, partitions, partitions - 1);
}

static pontis_error *check_row(void *context, size_t lane, pt_table_row *row) {
    (void)lane;
    return read_partition(context, row, &(uint32_t){0});
}

/* Where each type has its own ids, an id is TYPE:ID, or a column has the type, or both, as in a dump of
 * nodes. If there is only one type it may be left out. */
static pontis_error *read_space(const reading *job, pt_table_row *row, uint32_t *space) {
    const pt_names *spaces = &job->set->id_spaces;
    const size_t types = job->table->fields.of_role[PT_ROLE_TYPE], ids = pt_table_id_field(job->table, 0);
    *space = spaces->count > 1 ? PT_NO_NAME : 0;
    if (!spaces->count) return NULL;
    pontis_error *err = NULL;
    if (types != PT_NO_FIELD) {
        err = pt_row_spell(row, row->field = types);
        if (!err && (*space = pt_names_find(spaces, row->cells[types])) == PT_NO_NAME)
            err = PT_ERROR(PT_EDATA, "%s is not a node type", pt_show(row->cells[types]).text);
        if (err) return err;
    }
    row->field = ids;
    const pt_typed_cell id = pt_row_cell(row, ids);
    const char *colon = id.type || !id.bytes.length ? NULL : memchr(id.bytes.text, ':', id.bytes.length);
    const uint32_t prefix =
        colon ? pt_names_find(spaces, (pt_string_view){id.bytes.text, (size_t)(colon - id.bytes.text)})
              : PT_NO_NAME;
    if (prefix != PT_NO_NAME && (*space == PT_NO_NAME || *space == prefix))
        *space = PT_NO_NAME; /* so that it is taken off */
    else if (*space == PT_NO_NAME)
        return PT_ERROR(PT_EDATA,
                        "the id does not start with a node type: write TYPE:ID, or add a column type");
    return NULL;
}

static pontis_error *add_row(void *context, size_t lane, pt_table_row *row) {
    const reading *job = context;
    uint32_t partition = 0, space = 0;
    pt_id id;
    pontis_error *err = read_partition(job, row, &partition);
    if (!err) err = read_space(job, row, &space);
    if (err) return err;
    row->field = pt_table_id_field(job->table, 0);
    if ((err = pt_table_set_read_id(job->set, row, space, false, &id))) return err;
    row->field = PT_NO_FIELD;
    return pt_builder_place_node(job->set->builder, lane, id, partition, row->origin);
}

static pontis_error *read_parts(const pt_placement_file *file, pt_table_pass pass) {
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < file->parts.count; i++) {
        reading job = {.set = file->set, .table = file->parts.at[i]};
        pass.context = &job;
        err = find_partitions(job.table, &job.field);
        if (!err) err = pt_table_read(file->parts.at[i], pass);
    }
    return err;
}

/* It is opened as a table of nodes, and then taken from among them. */
pontis_error *pt_placement_file_open(pt_table_set *set, pt_placement_file *out) {
    const pt_partition_settings *all = set->settings;
    *out = (pt_placement_file){.set = set,
                               .settings = {.encoding = all->encoding, .ids = all->ids, .build = all->build}};
    const pt_table_plan plan = {.entity = PT_NODES,
                                .columns = "id,partition",
                                .is_placement = true,
                                .path = all->build.placement,
                                .options = &out->options};
    const pt_table_list nodes = set->tables[PT_NODES];
    set->tables[PT_NODES] = (pt_table_list){0};
    pontis_error *err = pt_table_options_parse(&out->settings, &set->options, &set->memory, &out->options);
    if (!err) err = pt_add_table_at_path(set, plan);
    out->parts = set->tables[PT_NODES];
    set->tables[PT_NODES] = nodes;
    if (err && err->code == PT_ENOTFOUND)
        return pt_error_prefix(err, "--placement is hash, locality or a file");
    if (!err)
        err = read_parts(out, (pt_table_pass){.task = "checking", .is_preliminary = true, .row = check_row});
    return pt_error_prefix(err, "--placement, a table with the columns id and partition");
}

pontis_error *pt_placement_file_read(pt_placement_file *file) {
    return pt_error_prefix(read_parts(file, (pt_table_pass){.task = "reading", .row = add_row}),
                           "--placement");
}
