#include "trainer/inputs/groups.h"

#include <stdatomic.h>

#include "common/base/log.h"
#include "trainer/inputs/resident.h"

/* Which columns a list of nodes has been fetched for. */
enum { DENSE_COLUMNS = 1, OTHER_COLUMNS = 2, ALL_COLUMNS = 3 };

static bool is_among(const pt_inputs *inputs, size_t column, unsigned which) {
    return which & (inputs->columns[column].is_numeric ? DENSE_COLUMNS : OTHER_COLUMNS);
}

pontis_error *pt_fetched_inputs_init(pt_fetched_inputs *fetched, const pt_inputs *inputs) {
    *fetched = (pt_fetched_inputs){
        .columns = (pontis_result **)calloc(inputs->names.count + 1, sizeof(pontis_result *))};
    pontis_error *err = fetched->columns ? NULL : pt_out_of_memory();
    for (size_t c = 0; !err && c < inputs->names.count; c++) err = pontis_result_new(&fetched->columns[c]);
    return err;
}

void pt_fetched_inputs_free(pt_fetched_inputs *fetched, const pt_inputs *inputs) {
    for (size_t c = 0; fetched->columns && c < inputs->names.count; c++)
        pontis_result_free(fetched->columns[c]);
    free((void *)fetched->columns);
    pt_buffer_free(&fetched->absent);
    pt_buffer_free(&fetched->slots);
}

pontis_error *pt_input_reader_init(pt_input_reader *reader, const pt_inputs *inputs) {
    *reader =
        (pt_input_reader){.inputs = inputs, .keys = calloc(inputs->names.count + 1, sizeof *reader->keys)};
    pontis_error *err = reader->keys ? pt_fetched_inputs_init(&reader->others, inputs) : pt_out_of_memory();
    return err || !inputs->needs_types || inputs->entity == PONTIS_EDGES ? err
                                                                         : pontis_result_new(&reader->types);
}

void pt_input_reader_free(pt_input_reader *reader) {
    pt_fetched_inputs_free(&reader->others, reader->inputs);
    pontis_result_free(reader->types);
    free(reader->keys);
}

/* Its values for these nodes, or if it is located their addresses. */
static pontis_error *fetch_column(const pt_inputs *inputs, size_t column, const uint64_t *nodes, size_t count,
                                  pontis_result *out) {
    if (!inputs->columns[column].is_read) return NULL;
    if (inputs->columns[column].is_located)
        return pontis_locate_stored_features(inputs->graph, inputs->names.items[column], nodes, count, out);
    return pt_inputs_fetch_values(inputs, column, nodes, count, out);
}

pontis_error *pt_inputs_fetch(const pt_inputs *inputs, const uint64_t *nodes, size_t count,
                              pt_fetched_inputs *out) {
    pontis_error *err = NULL;
    size_t absent = 0;
    if (inputs->resident) {
        err = pt_buffer_resize(&out->slots, count, sizeof(uint32_t));
        if (!err) err = pt_buffer_resize(&out->absent, count, sizeof(uint64_t));
        if (!err)
            absent = pt_resident_find(inputs->resident, nodes, count, out->slots.data, out->absent.data, 0);
        out->absent.size = absent * sizeof(uint64_t);
    }
    for (size_t c = 0; !err && c < inputs->names.count; c++)
        err = inputs->resident && is_among(inputs, c, DENSE_COLUMNS)
                  ? fetch_column(inputs, c, out->absent.data, absent, out->columns[c])
                  : fetch_column(inputs, c, nodes, count, out->columns[c]);
    return err;
}

static pt_column_part part_of(const pontis_result *result, bool is_located, bool *has_gaps) {
    const size_t rows = pontis_result_rows(result);
    *has_gaps |= rows && memchr(pontis_result_status(result), PONTIS_ROW_MISSING, rows);
    return (pt_column_part){.status = pontis_result_status(result),
                            .offsets = pontis_result_offsets(result),
                            .values = pontis_result_values(result),
                            .is_located = is_located};
}

static pontis_error *find_cells(const pt_input_reader *reader, size_t column, const pt_input_nodes *nodes,
                                pt_column_cells *out) {
    const pt_inputs *inputs = reader->inputs;
    pontis_result *others = reader->others.columns[column];
    out->of_batch =
        part_of(nodes->fetched->columns[column], inputs->columns[column].is_located, &out->has_gaps);
    if (nodes->count == nodes->batch_count) return NULL;
    pontis_error *err = fetch_column(inputs, column, nodes->nodes + nodes->batch_count,
                                     nodes->count - nodes->batch_count, others);
    out->of_others = part_of(others, inputs->columns[column].is_located, &out->has_gaps);
    return err;
}

static pontis_error *warn_of_gap(const pt_input_group *group, size_t column, size_t i) {
    if (group->inputs->entity == PONTIS_EDGES) {
        pt_log(PT_LOG_WARNING,
               "an edge has no value in the column \"%s\", where the model expects none to be missing: "
               "missing values get the train mean",
               group->inputs->names.items[column]);
        return NULL;
    }
    pontis_result *id = NULL;
    pontis_error *err = pontis_result_new(&id);
    if (!err)
        err = pontis_node_ids(group->inputs->graph, group->nodes->nodes + pt_group_member(group, i), 1, id);
    if (!err)
        pt_log(PT_LOG_WARNING,
               "node \"%s\" has no value in the column \"%s\", where the model expects none to be missing: "
               "missing values get the train mean",
               (const char *)pontis_result_values(id), group->inputs->names.items[column]);
    pontis_result_free(id);
    return err;
}

/* Those in a column without an indicator. A run has new readers for each version, and warns only once. */
static pontis_error *look_for_new_gaps(const pt_input_group *group) {
    static atomic_bool warned_of[PONTIS_EDGES + 1];
    atomic_bool *warned = &warned_of[group->inputs->entity];
    const pt_input_layout *layout = group->layout;
    for (size_t p = 0; !*warned && p < layout->part_count; p++) {
        const size_t column = layout->parts[p].column;
        if (!layout->parts[p].width || layout->gaps[p] != 0 || !group->cells[column].has_gaps) continue;
        for (size_t i = 0; i < group->count; i++)
            if (pt_cell_is_missing(pt_cell_at(group, column, i)))
                return atomic_exchange(warned, true) ? NULL : warn_of_gap(group, column, i);
    }
    return NULL;
}

static void sort_by_layout(pt_input_group *groups, pt_tape *tape) {
    const pt_inputs *inputs = groups->inputs;
    const uint32_t *types = groups->types;
    const size_t count = groups->nodes->count;
    if (!inputs->is_typed || !types) {
        groups[inputs->layout_of_type[0]].count = count;
        return;
    }
    for (size_t i = 0; !tape->error && i < count; i++) {
        groups[inputs->layout_of_type[types[i]]].count++;
        if (!inputs->reads_type[types[i]])
            pt_tape_fail(tape, PT_ERROR(PT_EDATA, "the model has no input for %ss of type \"%s\"",
                                        pt_entity_word(inputs->entity),
                                        pontis_type_name(inputs->graph, inputs->entity, types[i])));
    }
    for (pt_input_group *group = groups; group < groups + inputs->layout_count; group++) {
        group->members = pt_tape_alloc(tape, group->count, sizeof *group->members);
        group->count = 0;
    }
    for (size_t i = 0; !tape->error && i < count; i++) {
        pt_input_group *group = &groups[inputs->layout_of_type[types[i]]];
        group->members[group->count++] = (uint32_t)i;
    }
}

static pt_input_group *make_groups(pt_input_reader *reader, const pt_input_nodes *nodes,
                                   const uint32_t *types, unsigned columns, pt_tape *tape) {
    const pt_inputs *inputs = reader->inputs;
    pt_column_cells *cells = pt_tape_alloc(tape, inputs->names.count, sizeof *cells);
    pt_input_group *groups = pt_tape_alloc(tape, inputs->layout_count, sizeof *groups);
    for (size_t c = 0; !tape->error && c < inputs->names.count; c++) {
        cells[c] = (pt_column_cells){0};
        if (is_among(inputs, c, columns)) pt_tape_fail(tape, find_cells(reader, c, nodes, &cells[c]));
    }
    if (tape->error) return NULL;
    for (size_t g = 0; g < inputs->layout_count; g++)
        groups[g] = (pt_input_group){
            .inputs = inputs, .layout = &inputs->layouts[g], .nodes = nodes, .cells = cells, .types = types};
    sort_by_layout(groups, tape);
    for (size_t g = 0; !tape->error && g < inputs->layout_count; g++)
        pt_tape_fail(tape, look_for_new_gaps(&groups[g]));
    return tape->error ? NULL : groups;
}

/* Lists the nodes that the device lacks: the batch's, and then the others. Gives each node's slot. */
static const uint32_t *list_absent(const pt_inputs *inputs, const pt_input_nodes *nodes,
                                   pt_input_nodes *absent, pt_tape *tape) {
    const pt_fetched_inputs *fetched = nodes->fetched;
    const size_t of_batch = fetched->absent.size / sizeof(uint64_t),
                 others = nodes->count - nodes->batch_count;
    *absent = (pt_input_nodes){
        .fetched = fetched, .nodes = fetched->absent.data, .count = of_batch, .batch_count = of_batch};
    if (!nodes->origins && !others) return fetched->slots.data;
    uint32_t *slots = pt_tape_alloc(tape, nodes->count, sizeof *slots);
    uint64_t *handles = pt_tape_alloc(tape, of_batch + others, sizeof *handles);
    if (!handles) return NULL;
    for (size_t i = 0; i < nodes->batch_count; i++)
        slots[i] = ((const uint32_t *)fetched->slots.data)[nodes->origins ? nodes->origins[i] : i];
    absent->nodes = memcpy(handles, fetched->absent.data, fetched->absent.size);
    absent->count = pt_resident_find(inputs->resident, nodes->nodes + nodes->batch_count, others,
                                     slots + nodes->batch_count, handles, of_batch);
    return slots;
}

/* From places among all the absent nodes to places in each layout's own group of them. */
static void number_within_groups(pt_input_group *groups, const uint32_t *slots, pt_tape *tape) {
    const pt_input_group *end = groups + groups->inputs->layout_count;
    uint32_t *places = pt_tape_alloc(tape, groups->absent->nodes->count, sizeof *places);
    for (pt_input_group *group = groups; group < end; group++) {
        uint32_t *own = pt_tape_alloc(tape, group->count, sizeof *own);
        if (!own) return;
        for (size_t i = 0; i < group->absent->count; i++)
            places[pt_group_member(group->absent, i)] = (uint32_t)i;
        for (size_t i = 0; i < group->count; i++) {
            const uint32_t slot = slots[pt_group_member(group, i)];
            own[i] = slot & PT_UPLOADED_SLOT ? places[slot & ~PT_UPLOADED_SLOT] | PT_UPLOADED_SLOT : slot;
        }
        group->slots = own;
    }
}

static void find_absent_groups(pt_input_reader *reader, pt_input_group *groups, pt_tape *tape) {
    const pt_inputs *inputs = groups->inputs;
    const pt_input_nodes *nodes = groups->nodes;
    pt_input_nodes *absent = pt_tape_alloc(tape, 1, sizeof *absent);
    const uint32_t *slots = absent ? list_absent(inputs, nodes, absent, tape) : NULL;
    if (!slots) return;
    uint32_t *types = groups->members ? pt_tape_alloc(tape, absent->count, sizeof *types) : NULL;
    for (size_t i = 0; types && i < nodes->count; i++)
        if (slots[i] & PT_UPLOADED_SLOT) types[slots[i] & ~PT_UPLOADED_SLOT] = groups->types[i];
    const pt_input_group *absent_groups = make_groups(reader, absent, types, DENSE_COLUMNS, tape);
    for (size_t g = 0; absent_groups && g < inputs->layout_count; g++) {
        groups[g].absent = &absent_groups[g];
        groups[g].slots = slots;
    }
    if (absent_groups && types) number_within_groups(groups, slots, tape);
}

pt_input_group *pt_input_groups(pt_input_reader *reader, const pt_input_nodes *nodes, pt_tape *tape) {
    const pt_inputs *inputs = reader->inputs;
    if (!tape->error && reader->types)
        pt_tape_fail(tape, pontis_describe_nodes(inputs->graph, nodes->nodes, nodes->count, reader->types));
    const uint32_t *types = reader->types ? pontis_result_types(reader->types) : nodes->types;
    pt_input_group *groups =
        make_groups(reader, nodes, types, inputs->resident ? OTHER_COLUMNS : ALL_COLUMNS, tape);
    if (groups && inputs->resident) find_absent_groups(reader, groups, tape);
    return tape->error ? NULL : groups;
}
