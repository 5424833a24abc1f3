/* Categories, id lists and nodes as keys of a learned table. */
#include <string.h>
#include <xxhash.h>

#include "common/base/log.h"
#include "trainer/inputs/cells.h"
#include "trainer/nn/numbering.h"

/* A missing value and an empty list each learn a row of their own. Any number may be an id, so these are
 * arbitrary ones: no likelier to be met than a given hash. */
#define MISSING_KEY UINT64_C(0xc3a5c85c97cb3127)
#define EMPTY_KEY UINT64_C(0xb492b66fbe98f273)

/* Training hides one key in so many behind the unknown row, which so learns to stand for any. */
#define HIDDEN_ONE_IN 32
#define HIDING_STREAM 1 /* of the batch's dropout key; the layers take 0 */

/* By name, since a class's number differs between node types and between builds. */
static uint64_t category_key(const pontis_graph *graph, size_t feature, pt_cell cell) {
    const int32_t number = ((const int32_t *)cell.part->values)[cell.part->offsets[cell.row]];
    const char *name = pontis_feature_class_name(graph, feature, (size_t)number);
    return name ? XXH3_64bits(name, strlen(name)) : (uint64_t)number;
}

static bool is_own(const pt_input_group *group, size_t column) {
    return column == group->inputs->names.count;
}

static size_t item_count(const pt_input_group *group, size_t column, size_t i) {
    if (is_own(group, column)) return 1;
    const pt_cell cell = pt_cell_at(group, column, i);
    return cell.part->offsets[cell.row + 1] - cell.part->offsets[cell.row];
}

static uint64_t key_at(const pt_input_group *group, size_t index, size_t i, size_t item) {
    const size_t node = pt_group_member(group, i);
    if (is_own(group, index)) return group->nodes->nodes[node];
    const pt_input_column *column = &group->inputs->columns[index];
    const pt_cell cell = pt_cell_at(group, index, i);
    if (pt_cell_is_missing(cell)) return MISSING_KEY;
    if (column->kind == PONTIS_CATEGORY)
        return category_key(group->nodes->graph, column->features[group->types ? group->types[node] : 0],
                            cell);
    if (!item_count(group, index, i)) return EMPTY_KEY;
    return ((const uint64_t *)cell.part->values)[cell.part->offsets[cell.row] + item];
}

pt_bags pt_bags_look_up(const pt_input_group *group, size_t column, const pt_net *net, pt_lookups *lookups) {
    pt_tape *tape = net->tape;
    const size_t rows = group->count;
    uint64_t *offsets = pt_tape_alloc(tape, rows + 1, sizeof *offsets);
    if (!offsets) return (pt_bags){0};
    offsets[0] = 0;
    for (size_t i = 0; i < rows; i++) offsets[i + 1] = offsets[i] + PT_MAX(item_count(group, column, i), 1);
    pt_numbering keys = pt_numbering_new(tape, offsets[rows] + 1);
    uint32_t *members = pt_tape_alloc(tape, offsets[rows], sizeof *members);
    float *shares = pt_tape_alloc(tape, offsets[rows], sizeof *shares);
    if (!shares) return (pt_bags){0};
    if (!tape->training) pt_number_of(&keys, PT_UNKNOWN_KEY); /* so it is number 0 */
    const uint64_t hiding = pt_subkey(pt_subkey(net->dropout_key, HIDING_STREAM), column);
    for (size_t i = 0; i < rows; i++) {
        const uint64_t of_node = pt_subkey(hiding, group->nodes->nodes[pt_group_member(group, i)]);
        for (size_t e = offsets[i]; e < offsets[i + 1]; e++) {
            const uint64_t key = key_at(group, column, i, e - offsets[i]);
            const bool is_hidden = tape->training && pt_subkey(of_node, key) % HIDDEN_ONE_IN == 0;
            members[e] = pt_number_of(&keys, is_hidden ? PT_UNKNOWN_KEY : key);
            shares[e] = 1 / (float)(offsets[i + 1] - offsets[i]);
        }
    }
    pt_input_column *own = &group->inputs->columns[column];
    return (pt_bags){own,
                     pt_lookups_add(lookups, own->table, keys.keys, keys.count),
                     members,
                     {rows, keys.count, offsets, members, .coefficients = shares}};
}

pt_tensor *pt_bags_average(pt_bags *bags, pt_tape *tape) {
    if (tape->error) return &tape->empty;
    const size_t scored = tape->training ? 0 : pt_edge_count(&bags->means);
    bags->column->read += scored;
    for (size_t e = 0; e < scored; e++) {
        if (bags->lookup->read.stamps[bags->members[e]]) continue;
        bags->members[e] = 0;
        bags->column->unseen++;
    }
    return pt_aggregate(tape, bags->lookup->rows, &bags->means);
}

void pt_inputs_forget_unseen(const pt_inputs *inputs) {
    for (size_t c = 0; inputs->columns && c <= inputs->names.count; c++)
        inputs->columns[c].read = inputs->columns[c].unseen = 0;
}

void pt_inputs_warn_of_unseen(const pt_inputs *inputs) {
    for (size_t c = 0; inputs->columns && c <= inputs->names.count; c++) {
        const pt_input_column *column = &inputs->columns[c];
        const bool is_named = c < inputs->names.count;
        if (column->unseen)
            pt_log(PT_LOG_WARNING,
                   "%s of the %s %s%s%s that were read are unseen in training, and got the unknown row",
                   pt_count_text(column->unseen).text, pt_count_text(column->read).text,
                   is_named ? "values of \"" : "node ids", is_named ? inputs->names.items[c] : "",
                   is_named ? "\"" : "");
    }
}
