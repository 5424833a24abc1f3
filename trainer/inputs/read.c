/* A batch's input: each group's numbers and embeddings are joined, and perhaps projected. */
#include "trainer/inputs/cells.h"
#include "trainer/inputs/resident.h"
#include "trainer/nn/cuda/backend.h"

static pt_tensor *numbers_of(const pt_input_group *group, pt_tape *tape) {
    if (!group->absent) return pt_dense_join(group, tape);
    const float *resident =
        pt_resident_rows(group->inputs->resident, (size_t)(group->layout - group->inputs->layouts));
    return pt_picked_rows(tape, resident, group->slots, group->count, pt_dense_join(group->absent, tape));
}

static pt_bags *look_up(const pt_input_group *group, const pt_net *net, pt_lookups *lookups) {
    const pt_input_layout *layout = group->layout;
    pt_bags *bags = pt_tape_alloc(net->tape, layout->embeddings, sizeof *bags), *next = bags;
    if (!bags) return NULL;
    for (size_t p = 0; p < layout->part_count; p++)
        if (!layout->parts[p].width) *next++ = pt_bags_look_up(group, layout->parts[p].column, net, lookups);
    if (layout->embeds_nodes) *next = pt_bags_look_up(group, group->inputs->names.count, net, lookups);
    return bags;
}

/* `dense`, unless it is NULL, and then the embeddings. */
static pt_tensor *join(const pt_input_group *group, pt_tensor *dense, pt_bags *bags, pt_tape *tape) {
    pt_tensor **parts = (pt_tensor **)pt_tape_alloc(tape, group->layout->embeddings + 1, sizeof(pt_tensor *));
    size_t count = 0;
    if (!parts) return &tape->empty;
    if (dense) parts[count++] = dense;
    for (size_t b = 0; b < group->layout->embeddings; b++) parts[count++] = pt_bags_average(&bags[b], tape);
    return pt_concatenate(tape, parts, count, PT_ACROSS);
}

static pt_tensor *project(const pt_input_group *group, pt_bags *bags, pt_net *net) {
    pt_tape *tape = net->tape;
    const pt_input_layout *layout = group->layout;
    pt_term terms[2];
    size_t count = 0;
    if (layout->is_sparse) {
        const pt_adjacency numbers = pt_dense_join_sparse(group, tape);
        terms[count++] =
            (pt_term){pt_aggregate(tape, pt_net_variable(net, layout->of_dense), &numbers), NULL};
    } else if (layout->numbers) {
        terms[count++] = (pt_term){numbers_of(group, tape), pt_net_variable(net, layout->of_dense)};
    }
    if (layout->embeddings)
        terms[count++] = (pt_term){join(group, NULL, bags, tape), pt_net_variable(net, layout->of_learned)};
    return pt_linear(tape, group->count, terms, count, pt_net_variable(net, layout->bias), PT_IDENTITY);
}

/* From the groups' rows, one group below the other, to the nodes' order. */
static pt_tensor *restore_order(const pt_input_group *groups, pt_tensor *rows, pt_tape *tape) {
    const size_t count = groups->nodes->count;
    uint64_t *offsets = pt_tape_alloc(tape, count + 1, sizeof *offsets);
    uint32_t *sources = pt_tape_alloc(tape, count, sizeof *sources);
    float *ones = pt_tape_alloc(tape, count, sizeof *ones);
    if (!ones) return &tape->empty;
    offsets[0] = 0;
    for (size_t g = 0, row = 0; g < groups->inputs->layout_count; g++)
        for (size_t i = 0; i < groups[g].count; i++, row++) {
            sources[pt_group_member(&groups[g], i)] = (uint32_t)row;
            offsets[row + 1] = row + 1;
            ones[row] = 1;
        }
    return pt_aggregate(tape, rows, &(pt_adjacency){count, count, offsets, sources, .coefficients = ones});
}

static pt_tensor *read_groups(const pt_input_group *groups, pt_net *net, pt_lookups *lookups) {
    pt_tape *tape = net->tape;
    const pt_inputs *inputs = groups->inputs;
    pt_bags **bags = (pt_bags **)pt_tape_alloc(tape, inputs->layout_count, sizeof(pt_bags *));
    pt_tensor **rows = (pt_tensor **)pt_tape_alloc(tape, inputs->layout_count, sizeof(pt_tensor *));
    if (!rows) return &tape->empty;
    for (size_t g = 0; g < inputs->layout_count; g++)
        bags[g] = groups[g].count ? look_up(&groups[g], net, lookups) : NULL;
    pt_lookups_fetch(lookups);
    if (tape->error) return &tape->empty;
    if (!groups->nodes->count) return pt_tensor_new(tape, 0, inputs->width);
    if (!inputs->is_typed)
        return join(groups, groups->layout->numbers ? numbers_of(groups, tape) : NULL, bags[0], tape);
    size_t count = 0;
    for (size_t g = 0; g < inputs->layout_count; g++)
        if (groups[g].count) rows[count++] = project(&groups[g], bags[g], net);
    return count == 1 ? rows[0] : restore_order(groups, pt_concatenate(tape, rows, count, PT_DOWN), tape);
}

pt_tensor *pt_inputs_read(const pt_inputs *inputs, const pt_input_nodes *nodes, pt_net *net,
                          pt_lookups *lookups) {
    pt_tape *tape = net->tape;
    if (inputs->layout_count) {
        const pt_input_group *groups = pt_input_groups(inputs, nodes, tape);
        pt_tensor *rows = groups ? read_groups(groups, net, lookups) : &tape->empty;
        if (inputs->skips_dropout) net->whole = rows;
        return rows;
    }
    const pt_lookup *own = pt_lookups_add(lookups, inputs->node_table, nodes->nodes, nodes->count);
    pt_lookups_fetch(lookups);
    return tape->error ? &tape->empty : own->rows;
}
