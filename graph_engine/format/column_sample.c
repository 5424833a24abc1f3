#include "graph_engine/format/column_sample.h"

#include <xxhash.h>

#include "common/io/file.h"
#include "graph_engine/format/layout.h"
#include "sampler/index.h"

#define SAMPLE_SIZE 16384
#define RUN_LENGTH 256    /* a run is one read of a file, which may be far away */
#define LONGEST_LIST 1024 /* bytes of a text that are split into items */

static const uint32_t *column_of_type(const pt_schema *schema, pt_named_columns named, uint32_t type) {
    for (size_t i = 0; i < named.count; i++)
        if (schema->columns[named.numbers[i]].type == type) return &named.numbers[i];
    return NULL;
}

/* A partition is a fair share of the nodes, so the first few will do. A group is sorted by id, so its runs
 * are spread over it. */
pontis_error *pt_column_sample_plan(const pt_manifest *manifest, const char *name, pt_column_sample *sample) {
    const pt_schema *schema = &manifest->schema;
    const pt_named_columns named = pt_schema_columns_named(schema, sample->entity, name);
    const pt_group *groups = manifest->groups[sample->entity];
    uint64_t eligible = 0;
    size_t end = 0;
    for (size_t g = 0; g < manifest->group_count[sample->entity]; g++) {
        if (!column_of_type(schema, named, groups[g].type)) continue;
        sample->population += groups[g].count;
        if (eligible >= SAMPLE_SIZE && groups[g].partition != groups[end - 1].partition) continue;
        eligible += groups[g].count;
        end = g + 1;
    }
    pontis_error *err = NULL;
    for (const pt_group *group = groups; !err && group < groups + end; group++) {
        const uint32_t *column = column_of_type(schema, named, group->type);
        if (!column) continue;
        const double share = fmin(SAMPLE_SIZE / (double)eligible, 1);
        const uint64_t rows = PT_MIN((uint64_t)ceil(share * (double)group->count), group->count),
                       runs = pt_ceil_div(rows, RUN_LENGTH), skipped = (group->count - rows) / runs;
        for (uint64_t r = 0; !err && r < runs; r++) {
            const pt_sample_run run = {.group = group,
                                       .column = *column,
                                       .first = group->first + skipped / 2 + r * (RUN_LENGTH + skipped),
                                       .count = PT_MIN(RUN_LENGTH, rows - r * RUN_LENGTH)};
            err = pt_buffer_append(&sample->runs, &run, sizeof run);
        }
    }
    return err;
}

static pontis_error *add_hash(pt_buffer *values, const char *text, size_t length, pt_split split) {
    const pt_sampled_value hash = {(int64_t)XXH3_64bits(text, length), split};
    return pt_buffer_append(values, &hash, sizeof hash);
}

static pontis_error *add_items(pt_column_sample *sample, pt_string_view row) {
    static const char separators[] = "|;,", padding[] = " []\"'";
    const char *end = row.text + PT_MIN(row.length, LONGEST_LIST);
    sample->with_bars += memchr(row.text, '|', row.length) != NULL;
    pontis_error *err = NULL;
    for (const char *at = row.text; !err && at < end; at += at < end) {
        const char *first = at;
        while (at < end && !strchr(separators, *at)) at++;
        const char *last = at;
        while (first < last && strchr(padding, *first)) first++;
        while (first < last && strchr(padding, last[-1])) last--;
        if (first < last) err = add_hash(&sample->items, first, (size_t)(last - first), PT_NO_SPLIT);
    }
    return err;
}

pontis_error *pt_column_sample_add(pt_column_sample *sample, pt_column_kind kind, pt_string_view row,
                                   pt_split split) {
    pt_sampled_value number = {INT64_MIN, split};
    if (kind == PT_INT64 && row.length) memcpy(&number.value, row.text, sizeof number.value);
    if (kind == PT_INT64 ? number.value == INT64_MIN : !row.length) {
        sample->missing++;
        return NULL;
    }
    if (kind == PT_INT64) {
        const size_t count = sample->values.size / sizeof number;
        sample->rises +=
            count && number.value > ((const pt_sampled_value *)sample->values.data)[count - 1].value;
        return pt_buffer_append(&sample->values, &number, sizeof number);
    }
    pontis_error *err = add_hash(&sample->values, row.text, row.length, split);
    return err ? err : add_items(sample, row);
}

typedef struct {
    pt_input *input;
    pt_buffer table, bytes;
} partition_file;

static pontis_error *read_range(const pt_input *input, uint64_t offset, size_t size, pt_buffer *into) {
    pontis_error *err = pt_buffer_resize(into, size, 1);
    return err || !size ? err : pt_input_read(input, offset, into->data, size);
}

static pontis_error *open_file(const char *folder, const pt_manifest *manifest, uint32_t partition,
                               partition_file *file) {
    const pt_file_name name = pt_partition_file_name(partition, manifest->partitions[partition].checksum);
    pt_file_header header;
    pt_input_close(file->input);
    file->input = NULL;
    pontis_error *err = pt_input_open(pt_path_join(folder, name.text).text, &file->input);
    if (!err) err = pt_input_read(file->input, 0, &header, sizeof header);
    return err ? err
               : read_range(file->input, sizeof header, header.section_count * sizeof(pt_section_entry),
                            &file->table);
}

/* Zero if it is absent. */
static pt_section_entry find_section(const partition_file *file, pt_section_kind kind, size_t column) {
    const pt_section_entry *entries = file->table.data;
    for (size_t i = 0; i < file->table.size / sizeof *entries; i++)
        if (entries[i].kind == kind && entries[i].column == column) return entries[i];
    return (pt_section_entry){0};
}

static pontis_error *read_run(partition_file *file, const pt_manifest *manifest, const pt_sample_run *run,
                              pt_column_sample *sample) {
    const pt_column *column = &manifest->schema.columns[run->column];
    uint64_t begin = 0, end = 0, bounds[RUN_LENGTH + 1] = {0};
    pt_manifest_type_range(manifest, PT_NODES, run->group->partition, column->type, &begin, &end);
    const uint64_t row = run->first - manifest->partitions[run->group->partition].first[PT_NODES] - begin;
    const pt_section_entry values = find_section(file, PT_SECTION_COLUMN_VALUES, run->column),
                           offsets = find_section(file, PT_SECTION_COLUMN_OFFSETS, run->column);
    pontis_error *err = read_range(file->input, offsets.offset + row * offsets.item_size,
                                   (run->count + 1) * offsets.item_size, &file->bytes);
    const pt_index index = {file->bytes.data, offsets.item_size == sizeof(uint64_t)};
    for (size_t i = 0; !err && i <= run->count; i++)
        bounds[i] = offsets.bytes ? pt_index_at(index, i) : (row + i) * column->width * sizeof(int64_t);
    if (!err)
        err =
            read_range(file->input, values.offset + bounds[0], bounds[run->count] - bounds[0], &file->bytes);
    for (size_t i = 0; !err && i < run->count; i++) {
        const pt_string_view cell = {(const char *)file->bytes.data + (bounds[i] - bounds[0]),
                                     bounds[i + 1] - bounds[i]};
        err = pt_column_sample_add(sample, column->kind, cell, run->group->split);
    }
    return err;
}

pontis_error *pt_column_sample_read(const char *folder, const pt_manifest *manifest,
                                    pt_column_sample *sample) {
    const pt_sample_run *runs = sample->runs.data;
    partition_file file = {0};
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < sample->runs.size / sizeof *runs; r++) {
        if (!r || runs[r].group->partition != runs[r - 1].group->partition)
            err = open_file(folder, manifest, runs[r].group->partition, &file);
        if (!err) err = read_run(&file, manifest, &runs[r], sample);
    }
    pt_input_close(file.input);
    pt_buffer_free(&file.table);
    pt_buffer_free(&file.bytes);
    return err;
}

void pt_column_sample_free(pt_column_sample *sample) {
    pt_buffer_free(&sample->runs);
    pt_buffer_free(&sample->values);
    pt_buffer_free(&sample->items);
}
