/* Edges are staged by their two handles, lower first, and then by time, so each pair's are seen together.
 * Among those of one time the held-out ones come first, and decide what becomes of their repeats and
 * reverses. Edges without a time come last, since they may repeat an edge of any time. */
#include "graph_engine/build/edge_splitter.h"

#include <endian.h>
#include <stdatomic.h>

#include "graph_engine/build/splits.h"

typedef enum { GIVEN_TEST, GIVEN_VALID, BY_RULE, GIVEN_TRAIN } precedence;

/* The values follow. */
typedef struct __attribute__((packed)) {
    uint64_t big_endian_time; /* less 1, which wraps "no time" round to the end */
    uint8_t precedence, given_split;
    uint64_t random_key;
    float weight;
    uint16_t type;
    bool turned; /* the source is the higher handle */
} staged_edge;

/* The held-out edges of one type and direction that a pair has had so far. */
typedef struct {
    uint16_t type;
    bool turned;
    int64_t last_time;
    pt_split at_last_time, at_any_time; /* the latest split of those */
} held_out_edges;

typedef struct {
    uint64_t dropped_repeats, moved_reverses, kept_reverses;
    char apart[PT_CACHE_LINE];
} overlap_counts;

struct pt_edge_splitter {
    const pt_build_context *build;
    pt_sorter *staged;
    pt_edge_sorter *next;
    bool *by_rule;         /* for each of the importer's edge types: whether --split_edges applies */
    atomic_bool *is_split; /* and whether the input holds out some of its edges */
    overlap_counts lanes[];
};

static pontis_error *choose_type(pt_edge_splitter *splitter, const pt_schema *given, const char *name,
                                 size_t length) {
    const char *text = pt_arena_text(splitter->build->memory, name, length);
    if (!text) return pt_out_of_memory();
    uint32_t type = 0;
    pontis_error *cause = pt_schema_find_type(given, PT_EDGES, text, &type);
    if (cause) return pt_error_first(PT_ERROR(PT_EINVAL, "--split_edge_types: %s", cause->message), cause);
    splitter->by_rule[type] = true;
    return NULL;
}

pontis_error *pt_edge_splitter_open(const pt_build_context *build, const pt_schema *given,
                                    pt_edge_sorter *next, pt_edge_splitter **out) {
    const pt_split_rule *rule = &build->options->splits[PT_EDGES];
    const char *names = build->options->split_edge_types;
    *out = NULL;
    if (!rule->text && !given->held_out_edges) return NULL;
    if (rule->by_time && !given->timed_edges)
        return PT_ERROR(PT_EMISMATCH,
                        "--split_edges by time needs edges with times: --column NAME:time names the column");
    pt_edge_splitter *splitter = *out =
        pt_arena_alloc(build->memory, 1, sizeof *splitter + build->lanes * sizeof(overlap_counts));
    bool *by_rule = pt_arena_alloc(build->memory, given->type_count[PT_EDGES], sizeof *by_rule);
    atomic_bool *is_split = pt_arena_alloc(build->memory, given->type_count[PT_EDGES], sizeof *is_split);
    if (!splitter || !by_rule || !is_split) return pt_out_of_memory();
    *splitter = (pt_edge_splitter){.build = build, .next = next, .by_rule = by_rule, .is_split = is_split};
    for (uint32_t t = 0; !names && t < given->type_count[PT_EDGES]; t++) by_rule[t] = rule->text != NULL;
    pontis_error *err = NULL;
    for (size_t length = 0; !err && names; names = names[length] ? names + length + 1 : NULL) {
        length = strcspn(names, ",");
        err = choose_type(splitter, given, names, length);
    }
    return err ? err : pt_sorter_new(pt_build_sorting(build, false), &splitter->staged);
}

void pt_edge_splitter_close(pt_edge_splitter *splitter) {
    if (splitter) pt_sorter_free(splitter->staged);
}

pontis_error *pt_edge_splitter_add(pt_edge_splitter *splitter, size_t lane, const pt_input_edge *edge) {
    const bool turned = edge->ends[0].number > edge->ends[1].number;
    const pt_sort_key key = {.high = edge->ends[turned].number, .low = edge->ends[!turned].number};
    const precedence given = edge->split == PT_TEST    ? GIVEN_TEST
                             : edge->split == PT_VALID ? GIVEN_VALID
                                                       : GIVEN_TRAIN;
    const staged_edge fields = {.big_endian_time = htobe64(pt_time_order(edge->time) - 1),
                                .precedence = splitter->by_rule[edge->type] ? BY_RULE : given,
                                .given_split = (uint8_t)PT_MAX(edge->split, PT_TRAIN),
                                .random_key = edge->random_key,
                                .weight = edge->weight,
                                .type = (uint16_t)edge->type,
                                .turned = turned};
    if (given != GIVEN_TRAIN && !splitter->is_split[edge->type]) splitter->is_split[edge->type] = true;
    char *data = NULL;
    pontis_error *err = pt_sorter_add(splitter->staged, lane,
                                      pt_scale(edge->random_key, splitter->build->options->num_partitions),
                                      key, sizeof fields + edge->values.size, &data);
    if (err) return err;
    memcpy(data, &fields, sizeof fields);
    if (edge->values.size) memcpy(data + sizeof fields, edge->values.data, edge->values.size);
    return NULL;
}

/* Fractions by time count rows. Random ones count pairs, whose rows all have one random key. */
static pontis_error *add_position(pt_split_pass *pass, const staged_edge *fields, int64_t time) {
    const pt_edge_splitter *splitter = pass->stage;
    if (fields->precedence != BY_RULE) return NULL;
    pass->had_splits |= fields->given_split > PT_TRAIN;
    if (pass->has_added && !splitter->build->options->splits[PT_EDGES].by_time) return NULL;
    return pt_split_pass_add(pass, time, fields->random_key);
}

static pontis_error *note_held_out(pt_buffer *pair, const staged_edge *fields, const pt_input_edge *edge) {
    held_out_edges *held = pair->data;
    for (size_t i = 0; i < pair->size / sizeof *held; i++) {
        if (held[i].type != fields->type || held[i].turned != fields->turned) continue;
        held[i].at_last_time =
            held[i].last_time == edge->time ? PT_MAX(held[i].at_last_time, edge->split) : edge->split;
        held[i].at_any_time = PT_MAX(held[i].at_any_time, edge->split);
        held[i].last_time = edge->time;
        return NULL;
    }
    const held_out_edges first = {.type = fields->type,
                                  .turned = fields->turned,
                                  .last_time = edge->time,
                                  .at_last_time = edge->split,
                                  .at_any_time = edge->split};
    return pt_buffer_append(pair, &first, sizeof first);
}

/* To infer a triple from its reverse is part of the task that a knowledge graph's own split sets. A relation
 * that is all train had no part in that split: it may well mirror another. */
static bool keeps_reverses(const pt_edge_splitter *splitter, uint32_t type) {
    const pt_build_options *options = splitter->build->options;
    return options->triples && !options->splits[PT_EDGES].text && splitter->is_split[type];
}

/* Drops a repeat of an edge of a later split, and gives a reverse that split. */
static pontis_error *sort_without_overlap(pt_split_pass *pass, const staged_edge *fields,
                                          pt_input_edge *edge) {
    pt_edge_splitter *splitter = pass->stage;
    overlap_counts *lane = &splitter->lanes[pass->lane];
    const held_out_edges *held = pass->kept.data;
    pt_split of_reverse = edge->split;
    for (size_t i = 0; i < pass->kept.size / sizeof *held; i++) {
        if (edge->time != PT_NO_TIME && edge->time != held[i].last_time) continue;
        const pt_split split = edge->time == PT_NO_TIME ? held[i].at_any_time : held[i].at_last_time;
        const bool is_reverse = held[i].turned != fields->turned;
        if (split > edge->split && held[i].type == fields->type &&
            (!is_reverse || splitter->build->options->undirected)) {
            lane->dropped_repeats++;
            return NULL;
        }
        if (is_reverse) of_reverse = PT_MAX(of_reverse, split);
    }
    pontis_error *err = edge->split > PT_TRAIN ? note_held_out(&pass->kept, fields, edge) : NULL;
    if (of_reverse != edge->split && keeps_reverses(splitter, edge->type)) {
        lane->kept_reverses++;
    } else if (of_reverse != edge->split) {
        lane->moved_reverses++;
        edge->split = of_reverse;
    }
    return err ? err : pt_edge_sorter_add(splitter->next, pass->lane, edge);
}

static pontis_error *visit_staged(void *context, const pt_record *record) {
    pt_split_pass *pass = context;
    staged_edge fields;
    memcpy(&fields, record->data, sizeof fields);
    const int64_t time = (int64_t)pt_time_order((int64_t)(be64toh(fields.big_endian_time) + 1));
    pt_split_pass_enter(pass, record->key);
    if (!pass->assigning) return add_position(pass, &fields, time);
    pt_input_edge edge = {
        .type = fields.type,
        .split = fields.precedence == BY_RULE ? pt_split_pass_assign(pass, time, fields.random_key)
                                              : (pt_split)fields.given_split,
        .weight = fields.weight,
        .time = time,
        .values = {.data = record->data + sizeof fields, .size = record->size - sizeof fields}};
    edge.ends[fields.turned].number = record->key.high;
    edge.ends[!fields.turned].number = record->key.low;
    return sort_without_overlap(pass, &fields, &edge);
}

pontis_error *pt_edge_splitter_finish(pt_edge_splitter *splitter, pt_build_report *report) {
    pontis_error *err = pt_split_staged(splitter->build, PT_EDGES, &splitter->staged, visit_staged, splitter);
    for (size_t i = 0; i < splitter->build->lanes; i++) {
        report->dropped_repeats += splitter->lanes[i].dropped_repeats;
        report->moved_reverses += splitter->lanes[i].moved_reverses;
        report->kept_reverses += splitter->lanes[i].kept_reverses;
    }
    report->edge_rows += report->dropped_repeats;
    return err;
}
