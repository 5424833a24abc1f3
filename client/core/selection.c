#include "client/core/selection.h"

#include "client/core/condition_parser.h"
#include "client/core/times.h"
#include "graph_engine/queries/query.h"

/* Cuts at each separator that no backslash protects. The pieces keep their backslashes. */
static pontis_error *cut(const char *text, char separator, pt_arena *memory, pt_text_list *out) {
    const size_t length = strlen(text);
    char *copy = pt_arena_text(memory, text, length);
    *out = (pt_text_list){pt_arena_alloc(memory, length + 1, sizeof(char *)), 0};
    if (!copy || !out->items) return pt_out_of_memory();
    out->items[out->count++] = copy;
    for (size_t at = 0; at < length; at++) {
        if (copy[at] == '\\') {
            at++;
        } else if (copy[at] == separator) {
            copy[at] = '\0';
            out->items[out->count++] = copy + at + 1;
        }
    }
    return NULL;
}

static pontis_error *cut_names(const char *text, char separator, pt_arena *memory, pt_text_list *out) {
    pontis_error *err = cut(text, separator, memory, out);
    for (size_t i = 0; !err && i < out->count; i++) {
        char *to = (char *)out->items[i];
        for (const char *from = to; *from; from++) *to++ = *from == '\\' && from[1] ? *++from : *from;
        *to = '\0';
    }
    return err;
}

pontis_error *pt_select_names(const char *list, pt_arena *memory, pt_text_list *out) {
    *out = (pt_text_list){0};
    return list && *list ? cut_names(list, ',', memory, out) : NULL;
}

static int by_type(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static pontis_error *read_types(const pt_schema *schema, pt_entity entity, const char *list, char separator,
                                pt_arena *memory, pt_edge_group *out) {
    pt_text_list names = {0};
    pontis_error *err = cut_names(list, separator, memory, &names);
    uint32_t *types = pt_arena_alloc(memory, names.count, sizeof *types);
    if (!types) return pt_error_first(err, pt_out_of_memory());
    for (size_t i = 0; !err && i < names.count; i++)
        err = pt_schema_find_type(schema, entity, names.items[i], &types[i]);
    qsort(types, names.count, sizeof *types, by_type);
    out->types = types;
    out->type_count = 0;
    for (size_t i = 0; i < names.count; i++)
        if (!i || types[i] != types[i - 1]) types[out->type_count++] = types[i];
    return err;
}

pontis_error *pt_select_types(const pt_schema *schema, pt_entity entity, const char *list, pt_arena *memory,
                              pt_edge_group *out) {
    *out = (pt_edge_group){0};
    return list ? read_types(schema, entity, list, ',', memory, out) : NULL;
}

pontis_error *pt_select_splits(pt_entity entity, const char *list, pt_arena *memory, unsigned *out) {
    *out = entity == PT_NODES ? PT_BIT(PT_SPLITS) - 1 : PT_BIT(PT_TRAIN);
    if (!list) return NULL;
    pt_text_list names = {0};
    pontis_error *err = cut_names(list, ',', memory, &names);
    *out = 0;
    for (size_t i = 0; !err && i < names.count; i++) {
        unsigned split = entity == PT_NODES ? PT_NO_SPLIT : PT_TRAIN;
        while (split < PT_SPLITS && strcmp(names.items[i], pt_split_names[split]) != 0) split++;
        if (split == PT_SPLITS)
            err = PT_ERROR(PT_EINVAL, "unknown %s split \"%s\" (there are: %strain, valid, test)",
                           pt_entity_names[entity], names.items[i], entity == PT_NODES ? "none, " : "");
        *out |= PT_BIT(split);
    }
    return err;
}

static int by_source_and_target(const void *left, const void *right) {
    const pt_edge_key *a = left, *b = right;
    if (a->source != b->source) return a->source < b->source ? -1 : 1;
    return (a->target > b->target) - (a->target < b->target);
}

static pontis_error *select_excluded(const pt_manifest *manifest, const pt_buffer *given, pt_arena *memory,
                                     pt_request *out) {
    const pt_schema *schema = &manifest->schema;
    const size_t count = given->size / sizeof(pt_edge_key);
    pt_edge_key *both = pt_arena_alloc(memory, 2 * count, sizeof *both);
    if (!both) return pt_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        const pt_edge_key edge = ((const pt_edge_key *)given->data)[i];
        const uint64_t end = PT_MAX(edge.source, edge.target);
        if (end >= manifest->total[PT_NODES])
            return PT_ERROR(PT_ERANGE,
                            "the excluded edge at position %zu has the node handle %" PRIu64
                            ", which is out of range",
                            i, end);
        if (edge.type != PT_ANY_TYPE && edge.type >= schema->type_count[PT_EDGES])
            return PT_ERROR(PT_ENOTFOUND,
                            "the excluded edge at position %zu has the unknown type number %" PRIu64, i,
                            edge.type);
        const uint32_t reverse =
            edge.type == PT_ANY_TYPE ? PT_NO_TYPE : schema->types[PT_EDGES][edge.type].reverse;
        both[2 * i] = edge;
        both[2 * i + 1] = (pt_edge_key){.source = edge.target,
                                        .target = edge.source,
                                        .type = reverse == PT_NO_TYPE ? edge.type : reverse};
    }
    qsort(both, 2 * count, sizeof *both, by_source_and_target);
    out->excluded = both;
    out->excluded_count = 2 * count;
    return NULL;
}

static pontis_error *select_start(const pt_manifest *manifest, const char *after, int64_t *out) {
    pontis_error *err = manifest->schema.timed_edges
                            ? pt_parse_edge_time(manifest, after, out)
                            : PT_ERROR(PT_EINVAL, "this graph's edges have no times");
    if (!err && __builtin_add_overflow(*out, 1, out)) err = PT_ERROR(PT_EINVAL, "no time is later than that");
    return pt_error_prefix(err, "after");
}

static pontis_error *select_times(const pt_manifest *manifest, const pontis_options *options,
                                  pt_request *out) {
    out->has_start = options->after != NULL;
    pontis_error *err = options->after ? select_start(manifest, options->after, &out->start) : NULL;
    return err || !options->window
               ? err
               : pt_error_prefix(pt_parse_duration(manifest, options->window, &out->window), "window");
}

static pontis_error *add_written_clause(const pt_manifest *manifest, pt_entity entity,
                                        const pontis_options *options, pt_buffer *words) {
    const char *text = entity == PT_NODES ? options->where : options->edge_where;
    const char *name = entity == PT_EDGES                ? "edge_where"
                       : text == options->neighbor_where ? "neighbor_where"
                                                         : "where";
    return text ? pt_error_prefix(pt_condition_parse(manifest, entity, text, options, words), "%s", name)
                : NULL;
}

/* Frees `words`. */
static pontis_error *keep_words(pontis_error *err, pt_buffer *words, pt_arena *memory, pt_words *out) {
    void *copy = err ? NULL : pt_arena_alloc(memory, words->size, 1);
    if (copy) *out = (pt_words){memcpy(copy, words->data, words->size), words->size / sizeof(uint64_t)};
    pt_buffer_free(words);
    return err || copy ? err : pt_out_of_memory();
}

pontis_error *pt_select_condition(const pt_manifest *manifest, pt_entity entity,
                                  const pontis_options *options, pt_arena *memory, pt_words *out) {
    *out = (pt_words){0};
    if (!(entity == PT_NODES ? options->where : options->edge_where)) return NULL;
    pt_buffer words = {0};
    pontis_error *err = pt_buffer_append(&words, &(uint64_t){entity}, sizeof(uint64_t));
    if (!err) err = add_written_clause(manifest, entity, options, &words);
    return keep_words(err, &words, memory, out);
}

static pontis_error *add_types_and_splits(const pt_edge_group *types, unsigned splits, pt_arena *memory,
                                          pt_buffer *words) {
    pt_key_range *ranges = pt_arena_alloc(memory, PT_MAX(types->type_count, PT_SPLITS), sizeof *ranges);
    if (!ranges) return pt_out_of_memory();
    pt_clause test = {.kind = PT_ON_SPLIT, .if_missing = splits & PT_BIT(PT_NO_SPLIT)};
    for (uint64_t split = PT_TRAIN; split < PT_SPLITS; split++)
        if (splits & PT_BIT(split)) ranges[test.range_count++] = (pt_key_range){split, split};
    pontis_error *err = pt_add_test_clause(words, test, ranges);
    for (size_t t = 0; t < types->type_count; t++)
        ranges[t] = (pt_key_range){types->types[t], types->types[t]};
    return err || !types->type_count
               ? err
               : pt_add_test_clause(words, (pt_clause){.kind = PT_ON_TYPE, .range_count = types->type_count},
                                    ranges);
}

pontis_error *pt_select_whole_condition(const pt_manifest *manifest, pt_entity entity,
                                        const pontis_options *options, const pt_edge_group *types,
                                        unsigned splits, pt_arena *memory, pt_words *out) {
    const char *after = entity == PT_EDGES ? options->after : NULL;
    const bool is_every_group = !types->type_count && splits == PT_BIT(PT_SPLITS) - 1;
    if (!after && (is_every_group || !(entity == PT_NODES ? options->where : options->edge_where)))
        return pt_select_condition(manifest, entity, options, memory, out);
    pt_buffer words = {0};
    int64_t start = 0;
    pontis_error *err = pt_buffer_append(&words, &(uint64_t){entity}, sizeof(uint64_t));
    if (!err) err = pt_add_constant_clause(&words, true);
    if (!err) err = add_types_and_splits(types, splits, memory, &words);
    if (!err) err = add_written_clause(manifest, entity, options, &words);
    if (!err && after) err = select_start(manifest, after, &start);
    if (!err && after)
        err =
            pt_add_test_clause(&words, (pt_clause){.kind = PT_ON_TIME, .if_missing = true, .range_count = 1},
                               &(pt_key_range){pt_time_order(start), UINT64_MAX});
    if (!err) ((pt_clause *)((uint64_t *)words.data + 1))->words = words.size / sizeof(uint64_t) - 1;
    return keep_words(err, &words, memory, out);
}

static unsigned details_of(const pontis_options *options) {
    return (options->with_edges ? PT_BIT(PT_ARRAY_EDGES) : 0) |
           (options->with_types ? PT_BIT(PT_ARRAY_TYPES) : 0) |
           (options->with_weights ? PT_BIT(PT_ARRAY_WEIGHTS) : 0) |
           (options->with_times ? PT_BIT(PT_ARRAY_TIMES) : 0);
}

pontis_error *pt_select_neighbors(const pt_manifest *manifest, const pontis_options *options,
                                  const uint64_t *nodes, size_t count, uint64_t fanout, pt_arena *memory,
                                  pt_request *out) {
    static const pt_choice ordered[] = {PT_TAKE_STORED, PT_TAKE_HEAVIEST, PT_TAKE_LATEST, PT_TAKE_STORED};
    const bool is_ordered = pt_options_given(&options->query, "order");
    const size_t cutoff_count = options->cutoffs.size / sizeof(int64_t);
    if (is_ordered && (options->weighted || options->replace))
        return PT_ERROR(
            PT_EINVAL, "an order takes neighbours without drawing, so it cannot go with weighted or replace");
    if (cutoff_count && cutoff_count != count)
        return PT_ERROR(PT_EINVAL, "the options have %zu cut-offs, and the request has %zu nodes",
                        cutoff_count, count);
    pt_edge_group *group = pt_arena_alloc(memory, 1, sizeof *group);
    if (!group) return pt_out_of_memory();
    *out = (pt_request){
        .query = &pt_neighbors_query,
        .rows = count,
        .arguments = {[PT_ARG_KEYS] = nodes, [PT_ARG_CUTOFFS] = cutoff_count ? options->cutoffs.data : NULL},
        .first_position = options->first_position,
        .choice = options->weighted ? PT_DRAW_BY_WEIGHT : PT_DRAW_UNIFORM,
        .replace = options->replace,
        .details = details_of(options),
        .group_count = 1,
        .groups = group};
    if (is_ordered) out->choice = ordered[options->order];
    pontis_error *err = pt_select_types(&manifest->schema, PT_EDGES, options->edge_types, memory, group);
    group->fanout = fanout;
    if (!err) err = pt_select_splits(PT_EDGES, options->edge_splits, memory, &out->edge_splits);
    if (!err) err = select_times(manifest, options, out);
    if (!err) err = pt_select_condition(manifest, PT_EDGES, options, memory, &out->condition);
    return err ? err : select_excluded(manifest, &options->excluded, memory, out);
}

static pontis_error *parse_fanout(char *text, pt_fanout *out) {
    char *colon = strrchr(text, ':');
    const char *number = colon ? colon + 1 : text;
    number += strspn(number, " ");
    if (colon) *colon = '\0';
    *out = (pt_fanout){.types = colon ? text + strspn(text, " ") : NULL, .count = PT_ALL};
    if (!strcmp(number, "all") || pt_parse_u64(number, strlen(number), &out->count)) return NULL;
    return PT_ERROR(PT_EINVAL, "a fan-out is a whole number or \"all\", not \"%s\"", number);
}

pontis_error *pt_fanouts_parse(const char *text, pt_arena *memory, pt_fanouts *out) {
    if (!text) return PT_ERROR(PT_EINVAL, "fanouts is NULL");
    pt_text_list hops = {0}, groups = {0};
    pontis_error *err = *text ? cut(text, ',', memory, &hops) : NULL;
    if (err) return err;
    if (hops.count > PT_MAX_HOPS)
        return PT_ERROR(PT_ELIMIT, "a sample may have at most %d hops", PT_MAX_HOPS);
    *out = (pt_fanouts){
        .text = text, .hop_count = hops.count, .hops = pt_arena_alloc(memory, hops.count, sizeof *out->hops)};
    if (!out->hops) return pt_out_of_memory();
    for (size_t h = 0; !err && h < hops.count; h++) {
        err = cut(hops.items[h], '+', memory, &groups);
        pt_fanout *parsed = pt_arena_alloc(memory, groups.count, sizeof *parsed);
        if (!parsed) return pt_error_first(err, pt_out_of_memory());
        out->hops[h] = (pt_hop_fanouts){.text = hops.items[h], .group_count = groups.count, .groups = parsed};
        for (size_t g = 0; !err && g < groups.count; g++) {
            err = parse_fanout((char *)groups.items[g], &parsed[g]);
            out->has_all |= parsed[g].count == PT_ALL;
        }
    }
    return err;
}

static bool overlap(const pt_edge_group *a, const pt_edge_group *b) {
    bool shared = !a->type_count;
    for (size_t t = 0; !shared && t < a->type_count; t++) shared = pt_group_has_type(b, a->types[t]);
    return shared;
}

static pontis_error *read_hop(const pt_schema *schema, pt_hop_fanouts given, const pt_edge_group *otherwise,
                              pt_arena *memory, pt_hop_plan *hop) {
    *hop = (pt_hop_plan){.group_count = given.group_count,
                         .groups = pt_arena_alloc(memory, given.group_count, sizeof(pt_edge_group))};
    pontis_error *err = hop->groups ? NULL : pt_out_of_memory();
    for (size_t g = 0; !err && g < given.group_count; g++) {
        hop->groups[g] = *otherwise;
        hop->groups[g].fanout = given.groups[g].count;
        if (given.groups[g].types)
            err = read_types(schema, PT_EDGES, given.groups[g].types, '|', memory, &hop->groups[g]);
        for (size_t t = 0; !err && t < hop->groups[g].type_count; t++)
            if (!pt_group_has_type(otherwise, hop->groups[g].types[t]))
                err = PT_ERROR(PT_EINVAL, "the fan-outs name the type %s, which edge_types leaves out",
                               schema->types[PT_EDGES][hop->groups[g].types[t]].name);
        for (size_t earlier = 0; !err && earlier < g; earlier++)
            if (overlap(&hop->groups[earlier], &hop->groups[g]))
                err = PT_ERROR(PT_EINVAL, "the hop \"%s\" gives an edge type two fan-outs", given.text);
    }
    return err;
}

pontis_error *pt_select_hops(const pt_schema *schema, const char *fanouts, const pt_edge_group *otherwise,
                             pt_arena *memory, pt_hop_plan **hops, size_t *count) {
    pt_fanouts parsed = {0};
    pontis_error *err = pt_fanouts_parse(fanouts, memory, &parsed);
    *count = parsed.hop_count;
    *hops = pt_arena_alloc(memory, *count, sizeof **hops);
    if (!*hops) return pt_error_first(err, pt_out_of_memory());
    for (size_t h = 0; !err && h < *count; h++)
        err = read_hop(schema, parsed.hops[h], otherwise, memory, &(*hops)[h]);
    return err;
}

pontis_error *pt_select_metapath(const pt_schema *schema, const pontis_options *options, pt_arena *memory,
                                 pt_request *request) {
    if (options->edge_types) return PT_ERROR(PT_EINVAL, "give a metapath or edge_types, not both");
    pt_text_list steps = {0};
    pontis_error *err = cut(options->metapath, ',', memory, &steps);
    pt_edge_group *groups = pt_arena_alloc(memory, steps.count, sizeof *groups);
    if (!groups) return pt_error_first(err, pt_out_of_memory());
    request->group_count = steps.count;
    request->groups = groups;
    for (size_t s = 0; !err && s < steps.count; s++)
        err = read_types(schema, PT_EDGES, steps.items[s], '|', memory, &groups[s]);
    return err;
}

pontis_error *pt_type_list_add(pt_buffer *list, const char *name) {
    pontis_error *err = pt_buffer_printf(list, "%s", list->size ? "," : "");
    for (; !err && *name; name++)
        err = pt_buffer_printf(list, "%s%c", strchr(",\\", *name) ? "\\" : "", *name);
    return err;
}
