#include "client/core/options.h"

#include <pthread.h>

#include "common/base/scanner.h"
#include "sampler/row.h"

#define MAX_PARAMETERS 1024
#define MEMBER(name) offsetof(pontis_options, name)

static const pt_option query_table[] = {
    {"node_types", PT_OPTION_TEXT, MEMBER(node_types), "A,B", .help = "Only nodes of these types."},
    {"node_splits", PT_OPTION_TEXT, MEMBER(node_splits), "A,B",
     .help = "Only nodes of these splits: none, train, valid, test."},
    {"edge_types", PT_OPTION_TEXT, MEMBER(edge_types), "A,B", .help = "Only edges of these types."},
    {"edge_splits", PT_OPTION_TEXT, MEMBER(edge_splits), "A,B",
     .help = "The edges of these splits: train, valid, test. Without it, train."},
    {"where", PT_OPTION_TEXT, MEMBER(where), "CONDITION",
     .help = "Only nodes that meet this, such as \"price < 10 and brand in ('a', 'b')\"."},
    {"edge_where", PT_OPTION_TEXT, MEMBER(edge_where), "CONDITION", .help = "Only edges that meet this."},
    {"after", PT_OPTION_TEXT, MEMBER(after), "TIME",
     .help = "Only edges that are later than this, or have no time."},
    {"window", PT_OPTION_TEXT, MEMBER(window), "DURATION",
     .help = "Only edges that are at most so long before a cut-off, such as 30d, or have no time."},
    {"weighted", PT_OPTION_FLAG, MEMBER(weighted), .help = "Draw in proportion to weight."},
    {"by_degree", PT_OPTION_FLAG, MEMBER(by_degree), .help = "Draw nodes in proportion to degree^0.75."},
    {"replace", PT_OPTION_FLAG, MEMBER(replace), .help = "Draw neighbours with replacement."},
    {"order", PT_OPTION_CHOICE, MEMBER(order), "stored|weight|recent|id",
     .help = "Take neighbours as stored, heaviest first, latest first, or by id."},
    {"with_weights", PT_OPTION_FLAG, MEMBER(with_weights), .help = "Give each edge's weight."},
    {"with_types", PT_OPTION_FLAG, MEMBER(with_types), .help = "Give each edge's type."},
    {"with_edges", PT_OPTION_FLAG, MEMBER(with_edges), .help = "Give each edge's handle."},
    {"with_times", PT_OPTION_FLAG, MEMBER(with_times), .help = "Give each edge's time."},
    {"coefficients", PT_OPTION_CHOICE, MEMBER(coefficients), "none|mean|gcn",
     .help = "Give each edge of a block its factor in this aggregate."},
    {"layerwise", PT_OPTION_FLAG, MEMBER(layerwise),
     .help = "A fan-out counts the nodes drawn for a whole hop, by importance."},
    {"expand_once", PT_OPTION_FLAG, MEMBER(expand_once),
     .help = "A hop samples only for the nodes that the one before added."},
    {"seeds_inclusive", PT_OPTION_FLAG, MEMBER(seeds_inclusive),
     .help = "A seed of blocks also sees those of its own edges that are as old as its cut-off."},
    {"metapath", PT_OPTION_TEXT, MEMBER(metapath), "A,B|C",
     .help = "The edge types of a walk's steps, repeated."},
    {"p", PT_OPTION_REAL, MEMBER(p), "X", .initial = "1", .least = 1e-9, .most = 1e9,
     .help = "node2vec: a step back weighs 1/p."},
    {"q", PT_OPTION_REAL, MEMBER(q), "X", .initial = "1", .least = 1e-9, .most = 1e9,
     .help = "node2vec: a step away weighs 1/q."},
    {"restart", PT_OPTION_REAL, MEMBER(restart), "X", .initial = "0", .most = 1,
     .help = "The chance that a step returns to the start."},
    {"strict", PT_OPTION_FLAG, MEMBER(strict), .help = "A negative is never the source or its neighbour."},
    {"first_position", PT_OPTION_COUNT, MEMBER(first_position), "N", .initial = "0", .most = 0x1p62,
     .help = "Draw as if the request began at this position of a longer one."},
    {"shuffle", PT_OPTION_FLAG, MEMBER(shuffle), NULL, .initial = "true",
     .help = "Shuffle a pass, or the seeds of each epoch."},
    {"worker", PT_OPTION_COUNT, MEMBER(worker), "I", .initial = "0",
     .help = "Take this worker's share of a pass."},
    {"workers", PT_OPTION_COUNT, MEMBER(workers), "N", .initial = "1", .least = 1, .most = 1e9,
     .help = "How many share it."},
    {0},
};

static const pt_option loader_table[] = {
    {"features", PT_OPTION_TEXT, MEMBER(features), "A,B",
     .help = "Fetch these for every node of the blocks."},
    {"neighbor_where", PT_OPTION_TEXT, MEMBER(neighbor_where), "CONDITION",
     .help = "Only neighbours that meet this. A loader's \"where\" chooses its seeds."},
    {"labels", PT_OPTION_FLAG, MEMBER(labels), .help = "Fetch the seeds' labels."},
    {"batch_size", PT_OPTION_COUNT, MEMBER(batch_size), "N", .initial = "1024", .least = 1, .most = 1e9,
     .help = "Seeds to a batch."},
    {"epochs", PT_OPTION_COUNT, MEMBER(epochs), "N", .initial = "1", .least = 1,
     .help = "Passes over the seeds."},
    {"first_batch", PT_OPTION_COUNT, MEMBER(first_batch), "N", .initial = "0", .most = 0x1p62,
     .help = "Skip the batches before this."},
    {"on_request", PT_OPTION_FLAG, MEMBER(on_request), .help = "Make only the batches that are asked for."},
    {"prefetch", PT_OPTION_COUNT, MEMBER(prefetch), "N", .least = 1, .most = 1024,
     .help = "Batches made ahead; without it, one for each of the graph's threads."},
    {0},
};

void pt_query_options_init(pontis_options *options) {
    *options = (pontis_options){.query = {.title = "Queries", .table = query_table, .values = options},
                                .loader = {.table = loader_table, .values = options}};
    /* Numbers only, so neither can fail. */
    pt_error_free(pt_options_set_defaults(&options->query));
    pt_error_free(pt_options_set_defaults(&options->loader));
}

void pt_query_options_release(pontis_options *options) {
    pt_options_free(&options->query);
    pt_options_free(&options->loader);
    pt_buffer_free(&options->excluded);
    pt_buffer_free(&options->cutoffs);
    for (size_t i = 0; i < options->parameters.size / sizeof(pt_bound_parameter); i++)
        pt_arena_free(&((pt_bound_parameter *)options->parameters.data)[i].memory);
    pt_buffer_free(&options->parameters);
}

static pontis_options defaults;

static void make_defaults(void) {
    pt_query_options_init(&defaults);
}

static pontis_error *require_accepted(const char *name, const char *call, const char *accepted) {
    const size_t length = strlen(name);
    for (const char *at = strstr(accepted, name); at; at = strstr(at + 1, name))
        if ((at == accepted || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return NULL;
    return PT_ERROR(PT_EINVAL, "%s does not take the option %s (it takes: %s)", call, name, accepted);
}

pontis_error *pt_query_options_accept(const pontis_options **options, const char *call,
                                      const char *accepted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_defaults);
    if (!*options) *options = &defaults;
    const pt_options *const tables[] = {&(*options)->query, &(*options)->loader};
    pontis_error *err = NULL;
    for (size_t t = 0; t < PT_COUNT(tables); t++)
        for (uint64_t given = tables[t]->given; !err && given; given &= given - 1)
            err = require_accepted(tables[t]->table[__builtin_ctzll(given)].name, call, accepted);
    if (!err && (*options)->excluded.size) err = require_accepted("excluded", call, accepted);
    if (!err && (*options)->cutoffs.size) err = require_accepted("cutoffs", call, accepted);
    if (!err && (*options)->parameters.size && !(*options)->where && !(*options)->edge_where &&
        !(*options)->neighbor_where)
        err = PT_ERROR(PT_EINVAL, "parameters are for a condition, and neither where nor edge_where is set");
    if (!err && (*options)->worker >= (*options)->workers)
        err = PT_ERROR(PT_EINVAL, "worker is %" PRIu64 ", but must be below workers, which is %" PRIu64,
                       (*options)->worker, (*options)->workers);
    return err;
}

pontis_error *pontis_options_new(pontis_options **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    pt_query_options_init(*out);
    return NULL;
}

pontis_error *pontis_options_set(pontis_options *options, const char *name, const char *value) {
    if (!options || !name || !value) return PT_ERROR(PT_EINVAL, "pontis_options_set() was given NULL");
    pt_options *const tables[] = {&options->query, &options->loader};
    for (size_t t = 0; t < PT_COUNT(tables); t++)
        if (pt_options_find(tables[t], name)) return pt_options_set(tables[t], name, value);
    return pt_options_unknown(tables, PT_COUNT(tables), name);
}

pontis_error *pontis_options_exclude_edges(pontis_options *options, const uint64_t *sources,
                                           const uint64_t *targets, const uint32_t *types, size_t count) {
    if (!options || (count && (!sources || !targets)))
        return PT_ERROR(PT_EINVAL, "pontis_options_exclude_edges() was given NULL");
    pontis_error *err = pt_buffer_resize(&options->excluded, count, sizeof(pt_edge_key));
    pt_edge_key *keys = options->excluded.data;
    for (size_t i = 0; !err && i < count; i++)
        keys[i] =
            (pt_edge_key){.source = sources[i], .target = targets[i], .type = types ? types[i] : PT_ANY_TYPE};
    return err;
}

pontis_error *pontis_options_set_cutoffs(pontis_options *options, const int64_t *times, size_t count) {
    if (!options || (count && !times))
        return PT_ERROR(PT_EINVAL, "pontis_options_set_cutoffs() was given NULL");
    pontis_error *err = pt_buffer_resize(&options->cutoffs, count, sizeof *times);
    if (!err && count) memcpy(options->cutoffs.data, times, count * sizeof *times);
    return err;
}

const pt_bound_parameter *pt_parameter_find(const pontis_options *options, pt_string_view name) {
    const pt_bound_parameter *all = options->parameters.data;
    for (size_t i = 0; i < options->parameters.size / sizeof *all; i++)
        if (pt_same_text(pt_string_view_of(all[i].name), name)) return &all[i];
    return NULL;
}

pontis_error *pontis_options_bind(pontis_options *options, const char *name, const char *const *values,
                                  size_t count) {
    if (!options || !name || (count && !values))
        return PT_ERROR(PT_EINVAL, "pontis_options_bind() was given NULL");
    pt_bound_parameter *old = (pt_bound_parameter *)pt_parameter_find(options, pt_string_view_of(name)),
                       fresh = {0};
    if (count > PT_MAX_CONDITION_VALUES ||
        (!old && options->parameters.size / sizeof fresh == MAX_PARAMETERS))
        return PT_ERROR(PT_ELIMIT, "there may be %d parameters, each with at most %s values", MAX_PARAMETERS,
                        pt_count_text(PT_MAX_CONDITION_VALUES).text);
    fresh.name = pt_arena_strdup(&fresh.memory, name);
    fresh.values = (pt_text_list){(const char **)pt_arena_alloc(&fresh.memory, count, sizeof(char *)), count};
    bool fits = fresh.name && fresh.values.items;
    for (size_t i = 0; fits && i < count; i++)
        if (values[i]) fits = (fresh.values.items[i] = pt_arena_strdup(&fresh.memory, values[i])) != NULL;
    pontis_error *err = !fits ? pt_out_of_memory()
                        : old ? NULL
                              : pt_buffer_append(&options->parameters, &fresh, sizeof fresh);
    if (err || old) pt_arena_free(err ? &fresh.memory : &old->memory);
    if (!err && old) *old = fresh;
    return err;
}

pontis_error *pt_parameters_bind_all(pontis_options *options, pt_text_list assignments) {
    pt_arena memory = {0};
    const char **values = (const char **)pt_arena_alloc(&memory, assignments.count, sizeof *values);
    pontis_error *err = values ? NULL : pt_out_of_memory();
    for (size_t i = 0; !err && i < assignments.count; i++) {
        const pt_string_view name = {assignments.items[i], strcspn(assignments.items[i], "=")};
        if (!name.text[name.length])
            err = PT_ERROR(PT_EINVAL, "--parameter takes NAME=VALUE, not %s", pt_show(name).text);
        if (err || pt_parameter_find(options, name)) continue;
        size_t count = 0;
        for (size_t j = i; j < assignments.count; j++)
            if (!strncmp(assignments.items[j], name.text, name.length + 1))
                values[count++] = assignments.items[j] + name.length + 1;
        const char *copy = pt_arena_text(&memory, name.text, name.length);
        err = copy ? pontis_options_bind(options, copy, values, count) : pt_out_of_memory();
    }
    pt_arena_free(&memory);
    return err;
}

void pontis_options_free(pontis_options *options) {
    if (options) pt_query_options_release(options);
    free(options);
}
