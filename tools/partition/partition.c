#include "tools/partition/partition.h"

#include "common/base/clock.h"
#include "tools/partition/importers/importers.h"
#include "tools/partition/summary.h"

static pontis_error *(*const table_importers[])(pt_table_set *set) = {pt_add_euler_tables, pt_add_ogb_tables,
                                                                      pt_add_text_tables};

static pontis_error *import_tables(pt_partition_settings *settings, pt_builder *builder) {
    pt_table_set set;
    pontis_error *err = pt_table_set_open(settings, builder, &set);
    for (size_t i = 0; !err && i < PT_COUNT(table_importers); i++) err = table_importers[i](&set);
    if (!err) err = pt_table_set_import(&set);
    pt_table_set_free(&set);
    return err;
}

static pontis_error *check(const pt_partition_settings *settings) {
    if (!settings->edges.count && !settings->triples.count && !settings->euler.count && !settings->ogb &&
        !settings->numpy)
        return PT_ERROR(PT_EINVAL, "give the input: --edges FILE, or --triples, --numpy, --ogb or --euler");
    if (!settings->build.output && !settings->build.dry_run)
        return PT_ERROR(PT_EINVAL, "give the folder for the graph: --output FOLDER");
    if (settings->build.undirected && settings->build.reverse)
        return PT_ERROR(PT_EINVAL, "--undirected and --reverse both add the other direction: choose one");
    return NULL;
}

pontis_error *pt_partition_graph(pt_partition_settings *settings) {
    const double started = pt_now();
    pt_builder *builder = NULL;
    pt_manifest *manifest = NULL;
    pt_build_report report;
    pontis_error *err = check(settings);
    if (!err) err = pt_complete_build_options(settings);
    if (!err) err = pt_builder_open(&settings->build, &builder);
    if (!err) err = settings->numpy ? pt_import_numpy(settings, builder) : import_tables(settings, builder);
    if (!err && settings->build.dry_run) err = pt_print_inferred(settings, builder);
    if (!err && !settings->build.dry_run) err = pt_builder_finish(builder, &manifest, &report);
    if (!err && manifest) err = pt_print_summary(settings, manifest, &report, pt_now() - started);
    pt_manifest_free(manifest);
    pt_builder_close(builder);
    return err;
}
