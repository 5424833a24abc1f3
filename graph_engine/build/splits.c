/* What --split_nodes and --split_edges have in common: the options, and two passes over what is staged. */
#include "common/base/try_each.h"
#include "graph_engine/build/parts.h"

static const char *rule_of(const pt_builder *builder, pt_entity entity) {
    return builder->options->splits[entity].text;
}

typedef struct {
    pt_staged_pass start;
    pt_entity entity;
    pontis_error *(*visit)(void *pass, const pt_record *record);
    _Atomic uint64_t count;
    atomic_bool had_splits;
} staged_scan;

static pontis_error *scan_bucket(void *context, size_t bucket, size_t lane) {
    staged_scan *scan = context;
    pt_staged_pass pass = scan->start;
    pass.lane = lane;
    pontis_error *err = pt_sorter_scan(pass.builder->staged[scan->entity], bucket, scan->visit, &pass);
    pt_buffer_free(&pass.last);
    scan->count += pass.count;
    if (pass.had_splits) scan->had_splits = true;
    return err;
}

static pontis_error *count_and_cut(staged_scan *scan) {
    pt_builder *builder = scan->start.builder;
    const char *name = pt_entity_names[scan->entity];
    pt_split_assigner *assigner = &builder->assigners[scan->entity];
    pontis_error *err = pt_split_assigner_start(assigner, &builder->options->splits[scan->entity],
                                                pt_builder_sorting(builder, false));
    if (!err) err = pt_try_each(builder->pool, builder->options->num_partitions, scan_bucket, scan);
    if (!err && !scan->count)
        err = PT_ERROR(PT_EMISMATCH, "--split_%ss finds no %s to split", name,
                       scan->entity == PT_NODES ? "labelled nodes" : "edges");
    if (!err && pt_split_assigner_misses(assigner))
        err = PT_ERROR(PT_EMISMATCH,
                       "--split_%ss %s puts all in one split: write its times as the column has them, since "
                       "2021 is not 2021-01-01",
                       name, rule_of(builder, scan->entity));
    if (!err && scan->had_splits)
        err = pt_builder_note(builder, "--split_%ss replaces the splits that the input gives its %ss", name,
                              name);
    return err ? err : pt_split_assigner_settle(assigner, builder->pool, scan->count);
}

pontis_error *pt_builder_deal(pt_builder *builder, pt_entity entity,
                              pontis_error *(*visit)(void *pass, const pt_record *record)) {
    if (!builder->staged[entity]) return NULL;
    staged_scan scan = {.start.builder = builder, .entity = entity, .visit = visit};
    pontis_error *err = pt_sorter_finish(builder->staged[entity], builder->pool);
    if (!err && rule_of(builder, entity)) err = count_and_cut(&scan);
    scan.start.dealing = true;
    if (!err) err = pt_try_each(builder->pool, builder->options->num_partitions, scan_bucket, &scan);
    pt_sorter_free(builder->staged[entity]);
    builder->staged[entity] = NULL;
    return err;
}
