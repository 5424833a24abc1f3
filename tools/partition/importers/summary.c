#include "tools/partition/importers/summary.h"

#include "graph_engine/format/column_use.h"

/* What graph_server takes beside the files: the program with its libraries and threads, and the parsed
 * manifest. */
#define SERVER_BYTES ((uint64_t)18 << 20)
#define BYTES_PER_MANIFEST_BYTE 9

#define TYPES_LISTED 20
#define COLUMNS_LISTED 40

static const char *const plurals[PT_ENTITIES] = {"nodes", "edges"};

typedef struct {
    uint64_t all, splits[PT_SPLITS];
} type_count;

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

static uint64_t server_bytes(const pt_manifest *manifest, size_t shards) {
    return SERVER_BYTES + BYTES_PER_MANIFEST_BYTE * manifest->text.size + shard_bytes(manifest, shards);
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

static double byte_imbalance(const pt_manifest *manifest) {
    const size_t partitions = manifest->partition_count;
    return (double)shard_bytes(manifest, partitions) * (double)partitions / (double)shard_bytes(manifest, 1);
}

/* The share of the train edges whose ends are in two shards, for a count from next_shard_count(). */
static double cut_share(const pt_summary *summary, size_t shards) {
    const bool is_each_apart = shards == summary->manifest->partition_count;
    uint64_t cut = 0, all = 0;
    for (size_t bits = 0; bits <= PT_PARTITION_BITS; bits++) {
        all += summary->report->by_shared_bits[bits];
        if (bits < PT_PARTITION_BITS && (is_each_apart || (size_t)1 << bits < shards)) cut = all;
    }
    return all ? (double)cut / (double)all : 0;
}

static size_t empty_partitions(const pt_manifest *manifest) {
    size_t count = 0;
    for (size_t p = 0; p < manifest->partition_count; p++) count += !manifest->partitions[p].count[PT_NODES];
    return count;
}

static void print_types(const pt_summary *summary, pt_entity entity, const type_count *counts) {
    const pt_schema *schema = summary->schema;
    const bool undirected =
        entity == PT_EDGES && schema->type_count[entity] && !schema->types[entity][0].reverse;
    printf("%-10s %s%s%s%s\n", plurals[entity],
           summary->manifest ? pt_count_text(summary->manifest->total[entity]).text : "not counted",
           schema->weighted[entity] ? ", weighted" : "",
           entity == PT_EDGES && schema->timed_edges ? ", with times" : "",
           !undirected         ? ""
           : summary->manifest ? ", counting both directions"
                               : ", undirected");
    for (uint32_t t = 0; t < PT_MIN(schema->type_count[entity], TYPES_LISTED); t++) {
        const type_count count = counts[t];
        const bool has_splits = count.splits[entity == PT_NODES ? PT_NO_SPLIT : PT_TRAIN] != count.all;
        printf("  type     %s", schema->types[entity][t].name);
        if (summary->manifest) printf(": %s", pt_count_text(count.all).text);
        for (pt_split split = PT_TRAIN; has_splits && split < PT_SPLITS; split++)
            printf(", %s %s", pt_split_names[split], pt_count_text(count.splits[split]).text);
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
        if (column->float_type) printf(", %s", pt_float_type_names[column->float_type]);
        if (column->class_count) printf(", %s classes", pt_count_text(column->class_count).text);
        printf("\n");
    }
    if (count > COLUMNS_LISTED) printf("  and %zu more columns\n", count - COLUMNS_LISTED);
}

static void print_report(const pt_summary *summary) {
    const pt_build_report *report = summary->report;
    printf("edge rows  %s: %s merged, %s repeats kept, %s self loops kept\n",
           pt_count_text(report->edge_rows).text, pt_count_text(report->merged_rows).text,
           pt_count_text(report->repeats).text, pt_count_text(report->self_loops).text);
    if (report->dropped_repeats || report->moved_reverses || report->kept_reverses)
        printf("overlap    with held-out edges: %s repeats dropped, %s reverses held out too, %s kept\n",
               pt_count_text(report->dropped_repeats).text, pt_count_text(report->moved_reverses).text,
               pt_count_text(report->kept_reverses).text);
    if (report->skipped_rows)
        printf("skipped    %s bad row%s\n", pt_count_text(report->skipped_rows).text,
               report->skipped_rows > 1 ? "s" : "");

    const uint64_t nodes = summary->manifest->total[PT_NODES];
    printf("neighbours %s of the nodes have no neighbours%s",
           pt_count_text(nodes - report->nodes_with_neighbors).text,
           summary->schema->held_out_edges ? " in train" : "");
    if (report->nodes_with_any_edge == UINT64_MAX ||
        summary->settings->has_many_graphs) /* its own edges go one way */
        printf("\n");
    else if (!report->asymmetry)
        printf("; every edge has its reverse, so --undirected would link no more\n");
    else
        printf("; edges go one way, and --undirected would add their reverses and leave %s without\n",
               pt_count_text(nodes - report->nodes_with_any_edge).text);
}

static void print_cut(const pt_summary *summary) {
    const char *placement = summary->settings->build.placement;
    printf("cut        placed %s %s, %s between shards:", placement ? "by" : "as",
           placement ? placement : "before", summary->schema->held_out_edges ? "train edges" : "edges");
    for (size_t shards = 2; shards; shards = next_shard_count(summary->manifest, shards))
        printf("%s %.1f%% with %zu%s", shards > 2 ? "," : "", 100 * cut_share(summary, shards), shards,
               shards > 2 ? "" : " shards");
    printf("\n");
}

static void print_sizes(const pt_summary *summary) {
    const pt_manifest *manifest = summary->manifest;
    printf("partitions %zu, %s in all", manifest->partition_count,
           pt_bytes_text(shard_bytes(manifest, 1)).text);
    if (empty_partitions(manifest)) printf("; %zu without nodes", empty_partitions(manifest));
    printf("\n");
    if (summary->report && manifest->partition_count > 1) print_cut(summary);
    printf("balance    the largest has %.2f times the mean of nodes, %.2f of edges, and %.2f of bytes\n",
           imbalance(manifest, PT_NODES), imbalance(manifest, PT_EDGES), byte_imbalance(manifest));
    printf("memory     per shard:");
    for (size_t shards = 1; shards; shards = next_shard_count(manifest, shards))
        printf("%s %s with %zu%s", shards > 1 ? "," : "", pt_bytes_text(server_bytes(manifest, shards)).text,
               shards, shards > 1 ? "" : " shard");
    printf("\n");
}

static const char *folder_of(const pt_summary *summary) {
    return summary->report ? summary->settings->build.output : summary->settings->verify;
}

/* A dry run has no values to judge a column by. */
static pontis_error *advise_on(const pt_summary *summary, const pt_schema *schema, const pt_column *column,
                               pt_buffer *advice) {
    pt_column_sample sample = {0};
    pt_column_use use = {0};
    pontis_error *err = NULL;
    if (pt_use_needs_sample(column->kind)) {
        if (!summary->manifest) return NULL;
        err = pt_column_sample_plan(summary->manifest, column->name, &sample);
        if (!err) err = pt_column_sample_read(folder_of(summary), summary->manifest, &sample);
    }
    if (!err) err = pt_column_use_choose(schema, column->name, &sample, &use);
    if (!err && use.advice.size) err = pt_buffer_append(advice, use.advice.data, use.advice.size + 1);
    pt_column_sample_free(&sample);
    pt_buffer_free(&use.advice);
    return err;
}

/* What the trainer will say of the columns, as sentences that each end in a NUL. */
static pontis_error *gather_advice(const pt_summary *summary, pt_buffer *advice) {
    pt_schema schema = *summary->schema;
    pt_arena memory = {0};
    pontis_error *err = pt_schema_sort_by_name(&schema, &memory, &schema.by_name);
    for (size_t c = 0; !err && c < schema.column_count; c++) {
        const pt_column *column = &schema.columns[c];
        if (column->entity == PT_NODES && !pt_is_reserved_column(column->name) &&
            pt_schema_columns_named(&schema, PT_NODES, column->name).numbers[0] == c)
            err = advise_on(summary, &schema, column, advice);
    }
    if (!err && !summary->settings->has_many_graphs) err = pt_edge_columns_advise(&schema, advice);
    pt_arena_free(&memory);
    return err;
}

static void print_text(const pt_summary *summary, type_count *const *counts, const pt_buffer *advice) {
    if (summary->manifest)
        printf("%-10s %s in %s, fingerprint %016" PRIx64 "\n", summary->report ? "wrote" : "verified",
               folder_of(summary), pt_seconds_text(summary->seconds).text, summary->manifest->fingerprint);
    if (summary->settings->compact)
        printf("compacted  %s at version %" PRIu64 "\n", summary->settings->compact,
               summary->settings->graph_version);
    if (summary->settings->new_log) printf("updates    begin again at version 0, in a new log\n");
    if (summary->drops_updates) printf("updates    those of the graph that was here are dropped\n");
    if (summary->manifest && summary->newest_version)
        printf("updates    the build has version %" PRIu64 ", and the log is checked up to %" PRIu64 "\n",
               summary->manifest->version, summary->newest_version);
    for (size_t i = 0; i < summary->notes.count; i++)
        printf("%-10s %s\n", i ? "" : "read", summary->notes.items[i]);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        print_types(summary, entity, counts[entity]);
        print_columns(summary->schema, entity);
    }
    const char *sentences = advice->data;
    for (size_t at = 0; at < advice->size; at += strlen(sentences + at) + 1)
        printf("%-10s %s\n", at ? "" : "training", sentences + at);
    if (!summary->manifest) return;
    if (summary->report) print_report(summary);
    print_sizes(summary);
}

static void write_counts(const pt_schema *schema, pt_entity entity, const type_count *counts,
                         pt_json_writer *json) {
    pt_json_begin_object(json, plurals[entity]);
    for (uint32_t t = 0; t < schema->type_count[entity]; t++) {
        pt_json_begin_object(json, schema->types[entity][t].name);
        for (pt_split split = 0; split < PT_SPLITS; split++)
            pt_json_u64(json, pt_split_names[split], counts[t].splits[split]);
        pt_json_end_object(json);
    }
    pt_json_end_object(json);
}

static void write_sizes(const pt_summary *summary, pt_json_writer *json) {
    const pt_manifest *manifest = summary->manifest;
    pt_json_u64(json, "partitions", manifest->partition_count);
    pt_json_u64(json, "bytes", shard_bytes(manifest, 1));
    const char *placement = summary->settings->build.placement;
    if (summary->report) pt_json_string(json, "placement", placement ? placement : "kept");
    if (summary->report) pt_json_double(json, "cut", cut_share(summary, manifest->partition_count));
    pt_json_begin_object(json, "balance");
    pt_json_double(json, "bytes", byte_imbalance(manifest));
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        pt_json_double(json, plurals[entity], imbalance(manifest, entity));
    pt_json_end_object(json);
    pt_json_begin_array(json, "memory_per_shard");
    for (size_t shards = 1; shards; shards = next_shard_count(manifest, shards)) {
        pt_json_begin_object(json, NULL);
        pt_json_u64(json, "shards", shards);
        pt_json_u64(json, "bytes", shard_bytes(manifest, shards));
        pt_json_u64(json, "server_bytes", server_bytes(manifest, shards));
        if (summary->report) pt_json_double(json, "cut", cut_share(summary, shards));
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static void write_report(const pt_build_report *report, uint64_t nodes, pt_json_writer *json) {
    pt_json_u64(json, "edge_rows", report->edge_rows);
    pt_json_u64(json, "merged_rows", report->merged_rows);
    pt_json_u64(json, "repeats", report->repeats);
    pt_json_u64(json, "self_loops", report->self_loops);
    pt_json_u64(json, "overlap_repeats_dropped", report->dropped_repeats);
    pt_json_u64(json, "overlap_reverses_held_out", report->moved_reverses);
    pt_json_u64(json, "overlap_reverses_kept", report->kept_reverses);
    pt_json_u64(json, "nodes_without_neighbors", nodes - report->nodes_with_neighbors);
    if (report->nodes_with_any_edge != UINT64_MAX)
        pt_json_u64(json, "nodes_without_neighbors_if_undirected", nodes - report->nodes_with_any_edge);
    pt_json_u64(json, "skipped_rows", report->skipped_rows);
    pt_json_u64(json, "spilled_bytes", report->spilled_bytes);
}

static void write_graph(const pt_summary *summary, type_count *const *counts, pt_json_writer *json) {
    pt_json_string(json, summary->report ? "output" : "verified", folder_of(summary));
    pt_json_hex(json, "fingerprint", summary->manifest->fingerprint);
    pt_json_u64(json, "graph_version", summary->manifest->version);
    if (summary->report) pt_json_bool(json, "dropped_updates", summary->drops_updates);
    if (!summary->report) pt_json_u64(json, "newest_version", summary->newest_version);
    pt_json_double(json, "seconds", summary->seconds);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        pt_json_u64(json, plurals[entity], summary->manifest->total[entity]);
    if (summary->report) write_report(summary->report, summary->manifest->total[PT_NODES], json);
    write_sizes(summary, json);
    pt_json_begin_object(json, "counts");
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        write_counts(summary->schema, entity, counts[entity], json);
    pt_json_end_object(json);
}

static pontis_error *print_json(const pt_summary *summary, type_count *const *counts,
                                const pt_buffer *advice) {
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    if (summary->manifest) write_graph(summary, counts, &json);
    pt_schema_write(summary->schema, &json, "schema");
    pt_json_begin_array(&json, "notes");
    for (size_t i = 0; i < summary->notes.count; i++) pt_json_string(&json, NULL, summary->notes.items[i]);
    pt_json_end_array(&json);
    pt_json_begin_array(&json, "training");
    const char *sentences = advice->data;
    for (size_t at = 0; at < advice->size; at += strlen(sentences + at) + 1)
        pt_json_string(&json, NULL, sentences + at);
    pt_json_end_array(&json);
    pt_json_end_object(&json);
    pt_buffer text = {0};
    pontis_error *err = pt_json_finish(&json, &text);
    if (!err) fputs(text.data, stdout);
    pt_buffer_free(&text);
    return err;
}

pontis_error *pt_print_summary(const pt_summary *summary) {
    const pt_manifest *manifest = summary->manifest;
    const uint32_t *types = summary->schema->type_count;
    type_count *all = calloc((size_t)types[PT_NODES] + types[PT_EDGES] + 1, sizeof *all);
    if (!all) return pt_out_of_memory();
    type_count *const counts[PT_ENTITIES] = {all, all + types[PT_NODES]};
    for (pt_entity entity = 0; manifest && entity < PT_ENTITIES; entity++)
        for (size_t g = 0; g < manifest->group_count[entity]; g++) {
            const pt_group *group = &manifest->groups[entity][g];
            counts[entity][group->type].all += group->count;
            counts[entity][group->type].splits[group->split] += group->count;
        }
    pt_buffer advice = {0};
    pontis_error *err = gather_advice(summary, &advice);
    if (!err && summary->settings->json) err = print_json(summary, counts, &advice);
    if (!err && !summary->settings->json) print_text(summary, counts, &advice);
    pt_buffer_free(&advice);
    free(all);
    return err;
}
