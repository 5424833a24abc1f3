#include "trainer/inputs/columns.h"

#include "client/core/graph.h"
#include "client/queries/population.h"
#include "client/queries/result.h"
#include "common/base/log.h"
#include "graph_engine/format/column_use.h"

size_t pt_type_column(const pontis_graph *graph, pontis_entity entity, uint32_t type, const char *name) {
    const pt_named_columns named = pt_schema_columns_named(&graph->manifest->schema, (pt_entity)entity, name);
    for (size_t i = 0; i < named.count; i++)
        if (pontis_feature_type(graph, named.numbers[i]) == type) return named.numbers[i];
    return PT_NO_COLUMN;
}

size_t pt_first_column(const pontis_graph *graph, pontis_entity entity, const char *name) {
    const pt_named_columns named = pt_schema_columns_named(&graph->manifest->schema, (pt_entity)entity, name);
    return named.count ? named.numbers[0] : PT_NO_COLUMN;
}

static pt_column_kind kind_of(const pontis_graph *graph, pontis_entity entity, const char *name) {
    return (pt_column_kind)pontis_feature_storage(graph, pt_first_column(graph, entity, name));
}

pontis_error *pt_column_check(const pontis_graph *graph, pontis_entity entity, const char *name) {
    const char *fault = entity == PONTIS_NODES && pt_is_reserved_column(name) ? "that name is reserved"
                        : pt_first_column(graph, entity, name) == PT_NO_COLUMN
                            ? entity == PONTIS_NODES ? "no node has it" : "no edge has it"
                        : kind_of(graph, entity, name) == PT_FLOAT_LIST ? "it holds lists of unequal length"
                                                                        : NULL;
    return fault ? PT_ERROR(PT_EINVAL, "cannot use the column \"%s\": %s", name, fault) : NULL;
}

/* In a build they are the same. */
static pontis_error *turn_ranks_into_handles(pontis_graph *graph, pontis_entity entity, pt_buffer *ranks,
                                             pontis_result *scratch) {
    if (!pt_has_updates(graph->manifest) || !ranks->size) return NULL;
    pontis_error *err = pt_result_begin(scratch, graph, NULL, NULL, NULL);
    if (!err)
        err = pt_describe_ranks(graph, &scratch->router, (pt_entity)entity, ranks->data,
                                ranks->size / sizeof(uint64_t), &scratch->reply);
    err = pt_result_end(scratch, err);
    if (!err) memcpy(ranks->data, pt_result_handles(scratch, entity), ranks->size);
    return err;
}

static pontis_error *fetch_sample(pontis_graph *graph, const char *name, pt_column_sample *sample) {
    const pontis_entity entity = (pontis_entity)sample->entity;
    const pt_column_kind kind = kind_of(graph, entity, name);
    const size_t size = pt_column_value_size(&(pt_column){.kind = kind});
    pt_buffer handles = {0};
    pontis_result *values = NULL;
    pontis_error *err = pt_column_sample_plan(graph->manifest, name, sample);
    const pt_sample_run *runs = sample->runs.data;
    const size_t run_count = sample->runs.size / sizeof *runs;
    for (size_t r = 0; r < run_count; r++)
        for (uint64_t rank = runs[r].first; !err && rank < runs[r].first + runs[r].count; rank++)
            err = pt_buffer_append(&handles, &rank, sizeof rank);
    if (!err) err = pontis_result_new(&values);
    if (!err) err = turn_ranks_into_handles(graph, entity, &handles, values);
    if (!err)
        err = pontis_features(graph, entity, name, handles.data, handles.size / sizeof(uint64_t), values);
    const uint64_t *bounds = err ? NULL : pontis_result_offsets(values);
    for (size_t r = 0; r < run_count; r++)
        for (size_t i = 0; !err && i < runs[r].count; i++, bounds++) {
            pt_string_view row = {.length = (bounds[1] - bounds[0]) * size};
            if (row.length) row.text = (const char *)pontis_result_values(values) + bounds[0] * size;
            err = pt_column_sample_add(sample, kind, row, runs[r].group->split);
        }
    pontis_result_free(values);
    pt_buffer_free(&handles);
    return err;
}

/* `names` are separated by commas. NULL has none. */
static bool is_among(const char *names, const char *name) {
    const size_t length = strlen(name);
    for (const char *at = names; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
        if (strcspn(at, ",") == length && !strncmp(at, name, length)) return true;
    return false;
}

static pontis_error *choose_use(pontis_graph *graph, pontis_entity entity, const pt_settings *settings,
                                const char *name, pt_column_use *out) {
    *out = (pt_column_use){.is_default = true, .is_numeric = is_among(settings->numerical, name)};
    if (out->is_numeric || is_among(settings->categorical, name)) return NULL;
    pt_column_sample sample = {.entity = (pt_entity)entity};
    pontis_error *err =
        pt_use_needs_sample(kind_of(graph, entity, name)) ? fetch_sample(graph, name, &sample) : NULL;
    if (!err) err = pt_column_use_choose(&graph->manifest->schema, name, &sample, out);
    pt_column_sample_free(&sample);
    return err;
}

pontis_error *pt_column_is_numeric(pontis_graph *graph, pontis_entity entity, const pt_settings *settings,
                                   const char *name, bool *out) {
    pt_column_use use = {.is_numeric = kind_of(graph, entity, name) == PT_DENSE};
    pontis_error *err =
        kind_of(graph, entity, name) == PT_INT64 ? choose_use(graph, entity, settings, name, &use) : NULL;
    *out = use.is_numeric;
    pt_buffer_free(&use.advice);
    return err;
}

pontis_error *pt_columns_list_usable(pontis_graph *graph, pontis_entity entity, const pt_settings *settings,
                                     pt_buffer *list) {
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < pontis_feature_count(graph); f++) {
        const char *name = pontis_feature_name(graph, f);
        if (pt_is_reserved_column(name) || pt_first_column(graph, entity, name) != f) continue;
        pt_column_use use;
        err = choose_use(graph, entity, settings, name, &use);
        if (!err && use.advice.size) pt_log(PT_LOG_WARNING, "%s", (const char *)use.advice.data);
        if (!err && use.is_default) err = pt_buffer_printf(list, "%s%s", list->size ? "," : "", name);
        pt_buffer_free(&use.advice);
    }
    return err;
}

pontis_error *pt_features_choose(pontis_graph *graph, pt_settings *settings) {
    pt_buffer chosen = {0}, of_edges = {0};
    pontis_error *err = pt_columns_list_usable(graph, PONTIS_NODES, settings, &chosen);
    if (!err && !settings->edge_features) err = pt_edge_columns_advise(&graph->manifest->schema, &of_edges);
    if (!err && of_edges.size) pt_log(PT_LOG_INFO, "%s", (const char *)of_edges.data);
    if (!err && chosen.size) err = pt_options_set(&settings->model_options, "features", chosen.data);
    pt_buffer_free(&chosen);
    pt_buffer_free(&of_edges);
    return err;
}

static pontis_error *check_named(const pontis_graph *graph, const pt_settings *settings, bool as_numbers,
                                 const char *name) {
    const pontis_entity entity =
        pt_first_column(graph, PONTIS_NODES, name) == PT_NO_COLUMN &&
                (is_among(settings->edge_features, name) || is_among(settings->example_features, name))
            ? PONTIS_EDGES
            : PONTIS_NODES;
    pontis_error *err = pt_column_check(graph, entity, name);
    if (err) return err;
    const pt_column_kind kind = kind_of(graph, entity, name);
    if (entity == PONTIS_NODES && settings->features && !is_among(settings->features, name))
        return PT_ERROR(PT_EINVAL, "\"%s\" is not among the --features", name);
    if (as_numbers && is_among(settings->categorical, name))
        return PT_ERROR(PT_EINVAL, "--categorical names \"%s\" too", name);
    if (kind == PT_INT64 || as_numbers == (kind == PT_DENSE)) return NULL;
    return PT_ERROR(PT_EINVAL, "the column \"%s\" is %s: import it with --column %s:%s", name,
                    pt_column_kind_names[kind], name, as_numbers ? "dense" : "category");
}

pontis_error *pt_features_check(const pontis_graph *graph, const pt_settings *settings) {
    const pt_named_value options[] = {{"--categorical", settings->categorical},
                                      {"--numerical", settings->numerical}};
    pt_arena memory = {0};
    pontis_error *err = NULL;
    for (size_t o = 0; !err && o < PT_COUNT(options); o++) {
        pt_text_list names = {0};
        if (options[o].value) err = pt_names_split(&memory, options[o].name, options[o].value, &names);
        for (size_t i = 0; !err && i < names.count; i++)
            err =
                pt_error_prefix(check_named(graph, settings, o == 1, names.items[i]), "%s", options[o].name);
    }
    pt_arena_free(&memory);
    return err;
}

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

pontis_error *pt_names_split(pt_arena *arena, const char *option, const char *text, pt_text_list *out) {
    char *rest = pt_arena_strdup(arena, text);
    const size_t most = strlen(text) / 2 + 1;
    const char **sorted = (const char **)pt_arena_alloc(arena, most, sizeof *sorted);
    *out = (pt_text_list){pt_arena_alloc(arena, most, sizeof *out->items), 0};
    if (!rest || !sorted || !out->items) return pt_out_of_memory();
    for (; rest; out->count++) {
        const char *name = strsep(&rest, ",");
        if (!*name) return PT_ERROR(PT_EINVAL, "%s has an empty name: \"%s\"", option, text);
        sorted[out->count] = out->items[out->count] = name;
    }
    qsort((void *)sorted, out->count, sizeof *sorted, compare_texts);
    for (size_t i = 1; i < out->count; i++)
        if (!strcmp(sorted[i - 1], sorted[i]))
            return PT_ERROR(PT_EINVAL, "%s names \"%s\" twice", option, sorted[i]);
    return NULL;
}
