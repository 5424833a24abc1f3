#include "trainer/inputs/reader.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "trainer/inputs/dense.h"
#include "trainer/inputs/resident.h"
#include "trainer/nn/cuda/backend.h"
#include "trainer/nn/numbering.h"

/* A missing value and an empty list each learn a row of their own. Any number may be an id, so these are
 * arbitrary ones: no likelier to be met than a given hash. */
#define MISSING_KEY UINT64_C(0xc3a5c85c97cb3127)
#define EMPTY_KEY UINT64_C(0xb492b66fbe98f273)

/* Training hides one key in so many behind the unknown row, which so learns to stand for any. */
#define HIDDEN_ONE_IN 32
#define HIDING_STREAM 1 /* of the batch's dropout key; the layers take 0 */

/* One call of pt_inputs_read(). */
typedef struct {
    pt_input_reader *reader;
    const pt_weights *weights;
    pt_lookups *lookups;
    uint64_t key;
} reading;

/* One column's bag for each node of a group. */
typedef struct {
    struct pt_key_counts *counts;
    pt_lookup *lookup;
    uint32_t *members;
    pt_adjacency means;
} column_bags;

/* By name, since a class's number differs between node types and between builds. */
static uint64_t category_key(const pontis_graph *graph, size_t feature, uint64_t number) {
    const char *name = pontis_feature_class_name(graph, feature, number);
    return name ? XXH3_64bits(name, strlen(name)) : number;
}

static bool is_node_id(const pt_input_group *group, size_t column) {
    return column == group->inputs->names.count;
}

static size_t item_count(const pt_input_group *group, size_t column, size_t i) {
    if (is_node_id(group, column)) return 1;
    const pt_cell cell = pt_cell_at(group, column, i);
    const size_t count = cell.part->offsets[cell.row + 1] - cell.part->offsets[cell.row];
    return group->inputs->columns[column].kind == PONTIS_BYTES ? count > 0 : count;
}

static uint64_t key_at(const pt_input_group *group, size_t index, size_t i, size_t item) {
    const size_t node = pt_group_member(group, i);
    if (is_node_id(group, index)) return group->nodes->nodes[node];
    const pt_input_column *column = &group->inputs->columns[index];
    const pt_cell cell = pt_cell_at(group, index, i);
    if (pt_cell_is_missing(cell)) return MISSING_KEY;
    if (!item_count(group, index, i)) return EMPTY_KEY;
    const uint64_t *bounds = cell.part->offsets + cell.row;
    if (column->kind == PONTIS_BYTES)
        return XXH3_64bits((const char *)cell.part->values + bounds[0], bounds[1] - bounds[0]);
    const uint64_t number = column->kind == PONTIS_CATEGORY
                                ? ((const uint32_t *)cell.part->values)[bounds[0]]
                                : ((const uint64_t *)cell.part->values)[bounds[0] + item];
    if (column->kind == PONTIS_INT64 || (column->kind == PONTIS_ID_LIST && !group->types)) return number;
    return category_key(group->inputs->graph, column->features[group->types ? group->types[node] : 0],
                        number);
}

static column_bags look_up_bags(const pt_input_group *group, size_t column, const reading *call) {
    pt_tape *tape = call->lookups->tape;
    const size_t rows = group->count;
    uint64_t *offsets = pt_tape_alloc(tape, rows + 1, sizeof *offsets);
    if (!offsets) return (column_bags){0};
    offsets[0] = 0;
    for (size_t i = 0; i < rows; i++) offsets[i + 1] = offsets[i] + PT_MAX(item_count(group, column, i), 1);
    pt_numbering keys = pt_numbering_new(tape, offsets[rows] + 1);
    uint32_t *members = pt_tape_alloc(tape, offsets[rows], sizeof *members);
    float *shares = pt_tape_alloc(tape, offsets[rows], sizeof *shares);
    if (!shares) return (column_bags){0};
    if (!tape->training) pt_number_of(&keys, PT_UNKNOWN_KEY); /* so it is number 0 */
    const uint64_t hiding = pt_subkey(pt_subkey(call->key, HIDING_STREAM), column);
    for (size_t i = 0; i < rows; i++) {
        const uint64_t of_node = pt_subkey(hiding, group->nodes->nodes[pt_group_member(group, i)]);
        for (size_t e = offsets[i]; e < offsets[i + 1]; e++) {
            const uint64_t key = key_at(group, column, i, e - offsets[i]);
            const bool is_hidden = tape->training && pt_subkey(of_node, key) % HIDDEN_ONE_IN == 0;
            members[e] = pt_number_of(&keys, is_hidden ? PT_UNKNOWN_KEY : key);
            shares[e] = 1 / (float)(offsets[i + 1] - offsets[i]);
        }
    }
    return (column_bags){
        .counts = &call->reader->keys[column],
        .lookup = pt_lookups_add(call->lookups, group->inputs->columns[column].table, keys.keys, keys.count),
        .members = members,
        .means = {.rows = rows,
                  .sources = keys.count,
                  .offsets = offsets,
                  .neighbors = members,
                  .coefficients = shares}};
}

/* Once the lookups have been fetched. */
static pt_tensor *average_bags(column_bags *bags, pt_tape *tape) {
    if (tape->error) return &tape->empty;
    const size_t scored = tape->training ? 0 : pt_edge_count(&bags->means);
    bags->counts->read += scored;
    for (size_t e = 0; e < scored; e++) {
        if (bags->lookup->read.stamps[bags->members[e]]) continue;
        bags->members[e] = 0;
        bags->counts->unseen++;
    }
    return pt_aggregate(tape, bags->lookup->rows, &bags->means);
}

static pt_tensor *numbers_of(const pt_input_group *group, pt_tape *tape) {
    if (group->layout->is_constant) {
        float *ones = pt_tape_alloc(tape, group->count, sizeof *ones);
        for (size_t i = 0; ones && i < group->count; i++) ones[i] = 1;
        return pt_constant(tape, ones, group->count, 1);
    }
    if (!group->absent) return pt_dense_join(group, tape);
    const float *resident =
        pt_resident_rows(group->inputs->resident, (size_t)(group->layout - group->inputs->layouts));
    return pt_picked_rows(tape, resident, group->slots, group->count, pt_dense_join(group->absent, tape));
}

static column_bags *look_up(const pt_input_group *group, const reading *call) {
    const pt_input_layout *layout = group->layout;
    column_bags *bags = pt_tape_alloc(call->lookups->tape, layout->embeddings, sizeof *bags), *next = bags;
    if (!bags) return NULL;
    for (size_t p = 0; p < layout->part_count; p++)
        if (!layout->parts[p].width) *next++ = look_up_bags(group, layout->parts[p].column, call);
    if (layout->embeds_nodes) *next = look_up_bags(group, group->inputs->names.count, call);
    return bags;
}

/* `dense`, unless it is NULL, and then the embeddings. */
static pt_tensor *join(const pt_input_group *group, pt_tensor *dense, column_bags *bags, pt_tape *tape) {
    pt_tensor **parts = (pt_tensor **)pt_tape_alloc(tape, group->layout->embeddings + 1, sizeof(pt_tensor *));
    size_t count = 0;
    if (!parts) return &tape->empty;
    if (dense) parts[count++] = dense;
    for (size_t b = 0; b < group->layout->embeddings; b++) parts[count++] = average_bags(&bags[b], tape);
    return pt_concatenate(tape, parts, count, PT_ACROSS);
}

static pt_tensor *project(const pt_input_group *group, column_bags *bags, const reading *call) {
    pt_tape *tape = call->lookups->tape;
    const pt_input_layout *layout = group->layout;
    pt_term terms[2];
    size_t count = 0;
    if (layout->is_sparse) {
        const pt_adjacency numbers = pt_dense_join_sparse(group, tape);
        terms[count++] = (pt_term){
            pt_aggregate(tape, pt_weights_tensor(call->weights, tape, layout->of_dense), &numbers), NULL};
    } else if (layout->numbers || layout->is_constant) {
        terms[count++] =
            (pt_term){numbers_of(group, tape), pt_weights_tensor(call->weights, tape, layout->of_dense)};
    }
    if (layout->embeddings)
        terms[count++] = (pt_term){join(group, NULL, bags, tape),
                                   pt_weights_tensor(call->weights, tape, layout->of_learned)};
    return pt_linear(tape, group->count, terms, count, pt_weights_tensor(call->weights, tape, layout->bias),
                     PT_IDENTITY);
}

/* From the groups' rows, one group below the other, to the nodes' order. */
static pt_tensor *restore_order(const pt_input_group *groups, pt_tensor *rows, pt_tape *tape) {
    const size_t count = groups->nodes->count;
    uint32_t *picks = pt_tape_alloc(tape, count, sizeof *picks), row = 0;
    for (size_t g = 0; picks && g < groups->inputs->layout_count; g++)
        for (size_t i = 0; i < groups[g].count; i++) picks[pt_group_member(&groups[g], i)] = row++;
    const pt_adjacency order = pt_row_picker(tape, picks, count, count);
    return pt_aggregate(tape, rows, &order);
}

static pt_tensor *read_groups(const pt_input_group *groups, const reading *call) {
    pt_tape *tape = call->lookups->tape;
    const pt_inputs *inputs = groups->inputs;
    column_bags **bags = (column_bags **)pt_tape_alloc(tape, inputs->layout_count, sizeof(column_bags *));
    pt_tensor **rows = (pt_tensor **)pt_tape_alloc(tape, inputs->layout_count, sizeof(pt_tensor *));
    if (!rows) return &tape->empty;
    for (size_t g = 0; g < inputs->layout_count; g++)
        bags[g] = groups[g].count ? look_up(&groups[g], call) : NULL;
    pt_lookups_fetch(call->lookups);
    if (tape->error) return &tape->empty;
    if (!groups->nodes->count) return pt_tensor_new(tape, 0, inputs->width);
    if (!inputs->is_typed)
        return join(groups,
                    groups->layout->numbers || groups->layout->is_constant ? numbers_of(groups, tape) : NULL,
                    bags[0], tape);
    size_t count = 0;
    for (size_t g = 0; g < inputs->layout_count; g++)
        if (groups[g].count) rows[count++] = project(&groups[g], bags[g], call);
    return count == 1 ? rows[0] : restore_order(groups, pt_concatenate(tape, rows, count, PT_DOWN), tape);
}

pt_tensor *pt_inputs_read(pt_input_reader *reader, const pt_input_nodes *nodes, const pt_weights *weights,
                          pt_lookups *lookups, uint64_t key) {
    const pt_inputs *inputs = reader->inputs;
    pt_tape *tape = lookups->tape;
    if (inputs->layout_count) {
        const pt_input_group *groups = pt_input_groups(reader, nodes, tape);
        const reading call = {.reader = reader, .weights = weights, .lookups = lookups, .key = key};
        return groups ? read_groups(groups, &call) : &tape->empty;
    }
    const pt_lookup *own = pt_lookups_add(lookups, inputs->node_table, nodes->nodes, nodes->count);
    pt_lookups_fetch(lookups);
    return tape->error ? &tape->empty : own->rows;
}

void pt_inputs_forget_unseen(pt_input_reader *reader) {
    memset(reader->keys, 0, (reader->inputs->names.count + 1) * sizeof *reader->keys);
}

void pt_inputs_warn_of_unseen(const pt_input_reader *reader) {
    const pt_inputs *inputs = reader->inputs;
    for (size_t c = 0; c <= inputs->names.count; c++) {
        const struct pt_key_counts *column = &reader->keys[c];
        const bool is_named = c < inputs->names.count;
        if (column->unseen)
            pt_log(PT_LOG_WARNING,
                   "%s of the %s %s%s%s that were read are unseen in training, and got the unknown row",
                   pt_count_text(column->unseen).text, pt_count_text(column->read).text,
                   is_named ? "values of \"" : "node ids", is_named ? inputs->names.items[c] : "",
                   is_named ? "\"" : "");
    }
}
