#include "tools/partition/summary.h"

#include <stdlib.h>

#define TYPES_LISTED 20
#define COLUMNS_LISTED 40

static const char *const plurals[PT_ENTITIES] = {"nodes", "edges"};

typedef struct {
    uint64_t all, splits[PT_SPLITS];
} type_count;

typedef struct {
    const pt_partition_settings *settings;
    const pt_manifest *manifest;
    const pt_build_report *report;
    double seconds;
    type_count *counts[PT_ENTITIES];
} summary;

/* The files of the largest shard, which a server holds in memory. */
static uint64_t shard_bytes(const pt_manifest *manifest, size_t shards) {
    uint64_t most = 0;
    for (size_t shard = 0; shard < shards; shard++) {
        uint64_t bytes = 0;
        for (size_t p = shard; p < manifest->partition_count; p += shards)
            bytes += manifest->partitions[p].bytes;
        most = PT_MAX(most, bytes);
    }
    return most;
}

/* Powers of two, and then one shard for each partition. 0 follows that. */
static size_t next_shard_count(const pt_manifest *manifest, size_t shards) {
    return shards == manifest->partition_count ? 0 : PT_MIN(2 * shards, manifest->partition_count);
}

/* The largest partition over the mean. */
static double imbalance(const pt_manifest *manifest, pt_entity entity) {
    uint64_t most = 0;
    for (size_t p = 0; p < manifest->partition_count; p++)
        most = PT_MAX(most, manifest->partitions[p].count[entity]);
    return most ? (double)most * (double)manifest->partition_count / (double)manifest->total[entity] : 1;
}

static void print_types(const summary *facts, pt_entity entity) {
    const pt_schema *schema = &facts->manifest->schema;
    printf("%-10s %s%s%s%s\n", plurals[entity], pt_count_text(facts->manifest->total[entity]).text,
           schema->weighted[entity] ? ", weighted" : "",
           entity == PT_EDGES && schema->timed_edges ? ", with times" : "",
           entity == PT_EDGES && facts->settings->undirected ? ", counting both directions" : "");
    for (uint32_t t = 0; t < PT_MIN(schema->type_count[entity], TYPES_LISTED); t++) {
        const type_count *count = &facts->counts[entity][t];
        const bool has_splits = count->splits[entity == PT_NODES ? PT_NO_SPLIT : PT_TRAIN] != count->all;
        printf("  type     %s: %s", schema->types[entity][t].name, pt_count_text(count->all).text);
        for (pt_split split = PT_TRAIN; has_splits && split < PT_SPLITS; split++)
            printf(", %s %s", pt_split_names[split], pt_count_text(count->splits[split]).text);
        printf("\n");
    }
    if (schema->type_count[entity] > TYPES_LISTED)
        printf("  and %u more types\n", schema->type_count[entity] - TYPES_LISTED);
}

static void print_columns(const pt_schema *schema, pt_entity entity) {
    size_t count = 0;
    for (size_t c = 0; c < schema->column_count; c++) {
        const pt_column *column = &schema->columns[c];
        if (column->entity != entity || count++ >= COLUMNS_LISTED) continue;
        printf("  column   %s of %s: %s", column->name, schema->types[entity][column->type].name,
               column->label_kind ? pt_label_kind_names[column->label_kind]
                                  : pt_column_kind_names[column->kind]);
        if (column->kind == PT_DENSE) printf(", width %u", column->width);
        if (column->class_count) printf(", %s classes", pt_count_text(column->class_count).text);
        printf("\n");
    }
    if (count > COLUMNS_LISTED) printf("  and %zu more columns\n", count - COLUMNS_LISTED);
}

static void print_text(const summary *facts) {
    const pt_manifest *manifest = facts->manifest;
    const pt_build_report *report = facts->report;
    printf("wrote      %s in %s, fingerprint %016" PRIx64 "\n", facts->settings->output,
           pt_seconds_text(facts->seconds).text, manifest->fingerprint);
    for (size_t i = 0; i < report->notes.count; i++)
        printf("%-10s %s\n", i ? "" : "read", report->notes.items[i]);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        print_types(facts, entity);
        print_columns(&manifest->schema, entity);
    }
    printf("edge rows  %s: %s merged, %s repeats kept, %s self loops kept\n",
           pt_count_text(report->edge_rows).text, pt_count_text(report->merged_rows).text,
           pt_count_text(report->repeats).text, pt_count_text(report->self_loops).text);
    printf("partitions %zu, %s in all\n", manifest->partition_count,
           pt_bytes_text(shard_bytes(manifest, 1)).text);
    printf("balance    the largest has %.2f times the mean of nodes, and %.2f of edges\n",
           imbalance(manifest, PT_NODES), imbalance(manifest, PT_EDGES));
    printf("memory     per shard:");
    for (size_t shards = 1; shards; shards = next_shard_count(manifest, shards))
        printf("%s %s with %zu%s", shards > 1 ? "," : "", pt_bytes_text(shard_bytes(manifest, shards)).text,
               shards, shards > 1 ? "" : " shard");
    printf("\n");
}

static void write_counts(const summary *facts, pt_entity entity, pt_json_writer *json) {
    const pt_schema *schema = &facts->manifest->schema;
    pt_json_begin_object(json, plurals[entity]);
    for (uint32_t t = 0; t < schema->type_count[entity]; t++) {
        pt_json_begin_object(json, schema->types[entity][t].name);
        for (pt_split split = 0; split < PT_SPLITS; split++)
            pt_json_u64(json, pt_split_names[split], facts->counts[entity][t].splits[split]);
        pt_json_end_object(json);
    }
    pt_json_end_object(json);
}

static void write_sizes(const summary *facts, pt_json_writer *json) {
    const pt_manifest *manifest = facts->manifest;
    pt_json_u64(json, "partitions", manifest->partition_count);
    pt_json_u64(json, "bytes", shard_bytes(manifest, 1));
    pt_json_u64(json, "spilled_bytes", facts->report->spilled_bytes);
    pt_json_begin_object(json, "balance");
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        pt_json_double(json, plurals[entity], imbalance(manifest, entity));
    pt_json_end_object(json);
    pt_json_begin_array(json, "memory_per_shard");
    for (size_t shards = 1; shards; shards = next_shard_count(manifest, shards)) {
        pt_json_begin_object(json, NULL);
        pt_json_u64(json, "shards", shards);
        pt_json_u64(json, "bytes", shard_bytes(manifest, shards));
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static pontis_error *print_json(const summary *facts) {
    const pt_build_report *report = facts->report;
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_string(&json, "output", facts->settings->output);
    pt_json_hex(&json, "fingerprint", facts->manifest->fingerprint);
    pt_json_double(&json, "seconds", facts->seconds);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        pt_json_u64(&json, plurals[entity], facts->manifest->total[entity]);
    pt_json_u64(&json, "edge_rows", report->edge_rows);
    pt_json_u64(&json, "merged_rows", report->merged_rows);
    pt_json_u64(&json, "repeats", report->repeats);
    pt_json_u64(&json, "self_loops", report->self_loops);
    write_sizes(facts, &json);
    pt_json_begin_object(&json, "counts");
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) write_counts(facts, entity, &json);
    pt_json_end_object(&json);
    pt_schema_write(&facts->manifest->schema, &json, "schema");
    pt_json_begin_array(&json, "notes");
    for (size_t i = 0; i < report->notes.count; i++) pt_json_string(&json, NULL, report->notes.items[i]);
    pt_json_end_array(&json);
    pt_json_end_object(&json);
    pt_buffer text = {0};
    pontis_error *err = pt_json_finish(&json, &text);
    if (!err) fputs(text.data, stdout);
    pt_buffer_free(&text);
    return err;
}

pontis_error *pt_print_summary(const pt_partition_settings *settings, const pt_manifest *manifest,
                               const pt_build_report *report, double seconds) {
    const uint32_t *types = manifest->schema.type_count;
    type_count *counts = calloc((size_t)types[PT_NODES] + types[PT_EDGES], sizeof *counts);
    if (!counts) return pt_out_of_memory();
    const summary facts = {settings, manifest, report, seconds, {counts, counts + types[PT_NODES]}};
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        for (size_t g = 0; g < manifest->group_count[entity]; g++) {
            const pt_group *group = &manifest->groups[entity][g];
            facts.counts[entity][group->type].all += group->count;
            facts.counts[entity][group->type].splits[group->split] += group->count;
        }
    pontis_error *err = settings->json ? print_json(&facts) : NULL;
    if (!settings->json) print_text(&facts);
    free(counts);
    return err;
}
