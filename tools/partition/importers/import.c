#include "tools/partition/importers/import.h"

#include <math.h>

#include "common/base/clock.h"
#include "graph_engine/format/verify.h"
#include "tools/partition/importers/compaction.h"
#include "tools/partition/importers/importers.h"
#include "tools/partition/importers/placement_file.h"
#include "tools/partition/importers/summary.h"
#include "tools/partition/schema/cell.h"
#include "tools/partition/schema/rounding.h"
#include "tools/partition/tables/loader.h"

#define TIME_PREFIX "time:"
#define SUM_TOLERANCE 1e-6

static pontis_error *parse_fractions(pt_split_rule *rule, const pt_string_view parts[PT_SPLIT_CUTS + 1]) {
    double sum = 0;
    for (size_t i = 0; i <= PT_SPLIT_CUTS; i++) {
        pt_short_text text = {0};
        double fraction = 0;
        if (parts[i].length < sizeof text.text) memcpy(text.text, parts[i].text, parts[i].length);
        if (!pt_parse_double(text.text, &fraction) || fraction < 0 || fraction > 1)
            return PT_ERROR(PT_EINVAL, "%s is not a fraction from 0 to 1", pt_show(parts[i]).text);
        sum += fraction;
        if (i < PT_SPLIT_CUTS) rule->fractions[i] = sum;
    }
    if (fabs(sum - 1) > SUM_TOLERANCE)
        return PT_ERROR(PT_EINVAL, "the fractions add up to %g, not to 1", sum);
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++) rule->fractions[i] /= sum;
    rule->by_fraction = true;
    return NULL;
}

static pontis_error *parse_times(pt_split_rule *rule, const pt_string_view parts[PT_SPLIT_CUTS],
                                 pt_time_unit unit) {
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++) {
        pontis_error *err = pt_cell_time(parts[i], unit, &rule->times[i]);
        if (err && err->code != PT_ENOMEM) err->code = PT_EINVAL; /* the fault is in the command line */
        if (err) return err;
        if (rule->times[i] == PT_NO_TIME)
            return PT_ERROR(PT_EINVAL, "%s is not a time", pt_show(parts[i]).text);
    }
    if (rule->times[0] <= rule->times[1]) return NULL;
    return PT_ERROR(PT_EINVAL, "valid cannot start after test");
}

static pt_string_view trimmed(const char *text, size_t length) {
    const size_t spaces = strspn(text, " ");
    while (length > spaces && text[length - 1] == ' ') length--;
    return (pt_string_view){text + spaces, length - spaces};
}

static pontis_error *parse_rule(pt_split_rule *rule, pt_time_unit unit) {
    rule->by_time = !strncmp(rule->text, TIME_PREFIX, strlen(TIME_PREFIX));
    const char *at = rule->by_time ? rule->text + strlen(TIME_PREFIX) : rule->text;
    pt_string_view parts[PT_SPLIT_CUTS + 2];
    size_t count = 0;
    do {
        const size_t length = strcspn(at, ",");
        parts[count++] = trimmed(at, length);
        at += length;
    } while (*at++ && count < PT_COUNT(parts));
    if (count == PT_SPLIT_CUTS + 1) return parse_fractions(rule, parts);
    if (count == PT_SPLIT_CUTS && rule->by_time) return parse_times(rule, parts, unit);
    return PT_ERROR(PT_EINVAL, "write 0.8,0.1,0.1 or time:0.8,0.1,0.1 or time:VALID_FROM,TEST_FROM");
}

/* Checks the options, and fills in the members of `build` that none sets directly. */
static pontis_error *complete_build_options(pt_partition_settings *settings) {
    pt_build_options *build = &settings->build;
    if (!settings->edges.count && !settings->triples.count && !settings->euler.count && !settings->ogb &&
        !settings->tu && !settings->numpy && !settings->tables && !settings->compact)
        return PT_ERROR(
            PT_EINVAL,
            "give the input: --edges FILE, or --tables, --triples, --numpy, --ogb, --tu or --euler");
    if (settings->write_tables && (!build->dry_run || settings->euler.count || settings->ogb ||
                                   settings->numpy || settings->tu || settings->graphs.count))
        return PT_ERROR(PT_EINVAL,
                        "--write_tables needs --dry_run, and describes only --nodes, --edges and --triples");
    if (settings->graph_column && !settings->graphs.count)
        return PT_ERROR(PT_EINVAL, "--graph_column needs --graphs");
    if (!build->output && !build->dry_run)
        return PT_ERROR(PT_EINVAL, "give the folder for the graph: --output FOLDER");
    if (build->undirected && build->reverse)
        return PT_ERROR(PT_EINVAL, "--undirected and --reverse both add the other direction: choose one");
    if (build->split_edge_types && !build->splits[PT_EDGES].text)
        return PT_ERROR(PT_EINVAL, "--split_edge_types needs --split_edges");
    build->compacts = settings->compact != NULL;
    pontis_error *err = pt_float_type_option_check(settings->float_type, NULL);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        pt_split_rule *rule = &build->splits[entity];
        if (rule->text)
            err = pt_error_prefix(parse_rule(rule, settings->time_unit), "--split_%ss %s",
                                  pt_entity_names[entity], rule->text);
    }
    return err;
}

static pontis_error *import_tables(pt_partition_settings *settings, pt_builder *builder) {
    pt_table_set set;
    struct pt_numpy_import *arrays = NULL;
    pt_placement_file placement = {0};
    pontis_error *err = pt_table_set_open(settings, builder, &set);
    if (!err && settings->euler.count) err = pt_add_euler_tables(&set);
    if (!err && settings->ogb) err = pt_add_ogb_tables(&set);
    if (!err && settings->tu) err = pt_add_tu_tables(&set);
    if (!err && settings->numpy) err = pt_add_numpy_tables(&set, &arrays);
    if (!err && settings->tables) err = pt_add_described_tables(&set);
    if (!err) err = pt_add_table_files(&set);
    if (!err) err = pt_add_graph_set(&set);
    if (!err && pt_placement_of(&settings->build) == PT_BY_FILE)
        err = pt_placement_file_open(&set, &placement);
    const bool describes = !err && settings->write_tables;
    err = pt_error_first(set.refusal, err);
    if (!err) err = pt_load_tables(&set);
    if (!err && !settings->build.dry_run) err = pt_placement_file_read(&placement);
    if (describes)
        err = pt_error_first(pt_write_description(&set, err ? NULL : pt_builder_schema(builder)), err);
    free((void *)placement.parts.at);
    pt_close_numpy(arrays);
    pt_table_set_free(&set);
    return err;
}

pontis_error *pt_partition_graph(pt_partition_settings *settings) {
    const double started = pt_now();
    pt_builder *builder = NULL;
    pt_manifest *manifest = NULL;
    pt_compaction *compaction = NULL;
    pt_log_handover handover = {0};
    pt_build_report report;
    settings->build.before_commit = (pt_commit_hook){pt_log_handover_commit, &handover};
    const pt_path log = pt_update_log_locate(settings->updates.log ? settings->updates.log : "");
    if (settings->updates.log) settings->build.update_log = log.text;
    pontis_error *err = complete_build_options(settings);
    if (!err) err = pt_builder_open(&settings->build, &builder);
    if (!err) err = pt_log_handover_open(settings, &handover);
    if (!err)
        err = settings->compact ? pt_compaction_feed(settings, builder, &handover, &compaction)
                                : import_tables(settings, builder);
    if (!err && !settings->build.dry_run) err = pt_builder_finish(builder, &manifest, &report);
    pt_log_handover_close(&handover, manifest);
    if (!err)
        err = pt_print_summary(
            &(pt_summary){.settings = settings,
                          .schema = manifest ? &manifest->schema : pt_builder_schema(builder),
                          .notes = manifest ? report.notes : pt_builder_notes(builder),
                          .manifest = manifest,
                          .report = manifest ? &report : NULL,
                          .drops_updates = handover.drops_updates,
                          .seconds = pt_now() - started});
    pt_manifest_free(manifest);
    pt_builder_close(builder);
    pt_compaction_free(compaction);
    return err;
}

pontis_error *pt_verify_and_report(const pt_partition_settings *settings) {
    const double started = pt_now();
    pt_pool *pool = NULL;
    uint64_t newest = 0;
    pt_manifest *manifest = NULL;
    pontis_error *err = pt_pool_new(settings->build.threads, &pool);
    if (!err) err = pt_graph_verify(settings->verify, pool, &manifest);
    if (!err) err = pt_verify_updates(settings, manifest, &newest);
    if (!err)
        err = pt_print_summary(&(pt_summary){.settings = settings,
                                             .schema = &manifest->schema,
                                             .manifest = manifest,
                                             .newest_version = newest,
                                             .seconds = pt_now() - started});
    pt_manifest_free(manifest);
    pt_pool_free(pool);
    return err;
}
