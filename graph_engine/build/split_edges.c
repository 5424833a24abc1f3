/* The splits of edges: those of --split_edges, and the rule that a held-out edge is not also learned from.
 *
 * Edges are staged by their two handles, lower first, and then by time, so each pair's are seen together.
 * Among those of one time the held-out ones come first, and decide what becomes of their repeats and
 * reverses. Edges without a time come last, since they may repeat an edge of any time. */
#include <endian.h>

#include "graph_engine/build/parts.h"

typedef enum { GIVEN_TEST, GIVEN_VALID, DEALT, GIVEN_TRAIN } precedence;

/* The values follow. */
typedef struct __attribute__((packed)) {
    uint64_t big_endian_time; /* less 1, which wraps "no time" round to the end */
    uint8_t precedence, given_split;
    uint64_t random_key;
    float weight;
    uint16_t type;
    bool turned;
} staged_edge;

/* The held-out edges of one type and direction that a pair has had so far. */
typedef struct {
    uint16_t type;
    bool turned;
    int64_t last_time;
    pt_split at_last_time, at_any_time; /* the latest split of those */
} held_out_edges;

static pontis_error *choose_type(pt_builder *builder, const pt_schema *given, pt_string_view name) {
    const char *text = pt_arena_text(&builder->memory, name.text, name.length);
    if (!text) return pt_out_of_memory();
    uint32_t type = 0;
    pontis_error *cause = pt_schema_find_type(given, PT_EDGES, text, &type);
    if (!cause) builder->splits_type[type] = true;
    pontis_error *err = cause ? PT_ERROR(PT_EINVAL, "--split_edge_types: %s", cause->message) : NULL;
    pt_error_free(cause);
    return err;
}

pontis_error *pt_builder_plan_edge_splits(pt_builder *builder, const pt_schema *given) {
    const char *names = builder->options->split_edge_types;
    builder->splits_type = pt_arena_alloc(&builder->memory, given->type_count[PT_EDGES], sizeof(bool));
    if (!builder->splits_type) return pt_out_of_memory();
    if (!builder->options->splits[PT_EDGES].text && !given->held_out_edges) return NULL;
    if (builder->options->splits[PT_EDGES].by_time && !given->timed_edges)
        return PT_ERROR(PT_EMISMATCH,
                        "--split_edges by time needs edges with times: --column NAME:time names the column");
    for (uint32_t t = 0; !names && t < given->type_count[PT_EDGES]; t++)
        builder->splits_type[t] = builder->options->splits[PT_EDGES].text != NULL;
    pontis_error *err = NULL;
    for (size_t length = 0; !err && names; names = names[length] ? names + length + 1 : NULL) {
        length = strcspn(names, ",");
        err = choose_type(builder, given, (pt_string_view){names, length});
    }
    return err ? err : pt_sorter_new(pt_builder_sorting(builder, false), &builder->staged[PT_EDGES]);
}

pontis_error *pt_builder_stage_edge(pt_builder *builder, size_t lane, const pt_input_edge *edge) {
    const bool turned = edge->ends[0].number > edge->ends[1].number;
    const pt_sort_key key = {edge->ends[turned].number, edge->ends[!turned].number};
    const precedence given = edge->split == PT_TEST    ? GIVEN_TEST
                             : edge->split == PT_VALID ? GIVEN_VALID
                                                       : GIVEN_TRAIN;
    const staged_edge fields = {htobe64(pt_time_order(edge->time) - 1),
                                builder->splits_type[edge->type] ? DEALT : given,
                                (uint8_t)PT_MAX(edge->split, PT_TRAIN),
                                edge->random_key,
                                edge->weight,
                                (uint16_t)edge->type,
                                turned};
    char *data = NULL;
    pontis_error *err = pt_sorter_add(builder->staged[PT_EDGES], lane,
                                      pt_scale(edge->random_key, builder->options->num_partitions), key,
                                      sizeof fields + edge->values.size, &data);
    if (err) return err;
    memcpy(data, &fields, sizeof fields);
    if (edge->values.size) memcpy(data + sizeof fields, edge->values.data, edge->values.size);
    return NULL;
}

/* Shares by time count rows. Random shares count pairs, whose rows all have one lot. */
static pontis_error *line_up(pt_staged_pass *pass, const staged_edge *fields, int64_t time) {
    pt_split_assigner *assigner = &pass->builder->assigners[PT_EDGES];
    if (fields->precedence != DEALT) return NULL;
    pass->had_splits |= fields->given_split > PT_TRAIN;
    if (pass->pair_is_counted && !assigner->rule->by_time) return NULL;
    pass->pair_is_counted = true;
    pass->count++;
    return pt_split_assigner_add(assigner, pass->lane, time, fields->random_key);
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
    const held_out_edges first = {fields->type, fields->turned, edge->time, edge->split, edge->split};
    return pt_buffer_append(pair, &first, sizeof first);
}

/* Triples, or several relations among one set of ids. To infer a triple from its reverse is part of the task
 * that a given split sets. */
static bool is_split_knowledge_graph(const pt_builder *builder) {
    const pt_build_options *options = builder->options;
    const uint32_t relations = builder->schema.type_count[PT_EDGES] / (options->reverse ? 2 : 1);
    return !options->splits[PT_EDGES].text &&
           (options->triples || (relations > 1 && !builder->schema.id_space_per_type));
}

/* Drops a repeat of an edge of a later split, and gives a reverse that split. */
static pontis_error *sort_without_overlap(pt_staged_pass *pass, const staged_edge *fields,
                                          pt_input_edge *edge) {
    const pt_build_options *options = pass->builder->options;
    pt_builder_lane *lane = &pass->builder->lanes[pass->lane];
    const held_out_edges *held = pass->last.data;
    pt_split of_reverse = edge->split;
    for (size_t i = 0; i < pass->last.size / sizeof *held; i++) {
        if (edge->time != PT_NO_TIME && edge->time != held[i].last_time) continue;
        const pt_split split = edge->time == PT_NO_TIME ? held[i].at_any_time : held[i].at_last_time;
        const bool is_reverse = held[i].turned != fields->turned;
        if (split > edge->split && held[i].type == fields->type && (!is_reverse || options->undirected)) {
            lane->dropped_repeats++;
            return NULL;
        }
        if (is_reverse) of_reverse = PT_MAX(of_reverse, split);
    }
    pontis_error *err = edge->split > PT_TRAIN ? note_held_out(&pass->last, fields, edge) : NULL;
    if (of_reverse != edge->split && is_split_knowledge_graph(pass->builder)) {
        lane->kept_reverses++;
    } else if (of_reverse != edge->split) {
        lane->moved_reverses++;
        edge->split = of_reverse;
    }
    return err ? err : pt_builder_sort_edge(pass->builder, pass->lane, edge);
}

static pontis_error *deal_edge(void *context, const pt_record *record) {
    pt_staged_pass *pass = context;
    staged_edge fields;
    memcpy(&fields, record->data, sizeof fields);
    const int64_t time = (int64_t)pt_time_order((int64_t)(be64toh(fields.big_endian_time) + 1));
    if (record->key.high != pass->last_key.high || record->key.low != pass->last_key.low) {
        pass->last_key = record->key;
        pass->last.size = 0;
        pass->pair_is_counted = false;
    }
    if (!pass->dealing) return line_up(pass, &fields, time);
    pt_input_edge edge = {
        .type = fields.type,
        .split = fields.precedence == DEALT
                     ? pt_split_assigner_split(&pass->builder->assigners[PT_EDGES], time, fields.random_key)
                     : (pt_split)fields.given_split,
        .weight = fields.weight,
        .time = time,
        .values = {record->data + sizeof fields, record->size - sizeof fields}};
    edge.ends[fields.turned].number = record->key.high;
    edge.ends[!fields.turned].number = record->key.low;
    return sort_without_overlap(pass, &fields, &edge);
}

pontis_error *pt_builder_deal_edges(pt_builder *builder) {
    return pt_builder_deal(builder, PT_EDGES, deal_edge);
}
