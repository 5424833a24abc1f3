/* Node classification: softmax where a node has one class, and a sigmoid for each where it may have several.
 */
#include <string.h>

#include "trainer/tasks/task.h"

static pt_tensor *judge_classes(pt_tape *tape, pt_tensor *logits, const pontis_batch *batch,
                                pt_tally *tally) {
    const pontis_result *labels = pontis_batch_labels(batch);
    int32_t *classes = pt_tape_alloc(tape, logits->rows, sizeof *classes);
    for (size_t i = 0; classes && i < logits->rows; i++) {
        classes[i] = -1;
        if (pontis_result_status(labels)[i] != PONTIS_ROW_OK) continue;
        classes[i] = ((const int32_t *)pontis_result_values(labels))[pontis_result_offsets(labels)[i]];
        const float *row = logits->values + i * logits->cols;
        size_t best = 0;
        for (size_t j = 1; j < logits->cols; j++) best = row[j] > row[best] ? j : best;
        pt_tally_add(
            tally,
            &(pt_tally){.examples = 1, .predicted = 1, .actual = 1, .correct = best == (size_t)classes[i]});
    }
    return pt_softmax_loss(tape, logits, classes);
}

/* Writes the labels of a row that has some as `width` zeros and ones. */
typedef pontis_error *target_reader(float *targets, size_t width, const pontis_result *labels, size_t row);

static pontis_error *read_multihot(float *targets, size_t width, const pontis_result *labels, size_t row) {
    const float *values = pontis_result_values(labels);
    memcpy(targets, values + pontis_result_offsets(labels)[row], width * sizeof *targets);
    return NULL;
}

static pontis_error *read_set(float *targets, size_t width, const pontis_result *labels, size_t row) {
    const uint64_t *offsets = pontis_result_offsets(labels), *classes = pontis_result_values(labels);
    memset(targets, 0, width * sizeof *targets);
    for (size_t i = offsets[row]; i < offsets[row + 1]; i++) {
        if (classes[i] >= width)
            return PT_ERROR(PT_EDATA, "a label is class %" PRIu64 " of %zu", classes[i], width);
        targets[classes[i]] = 1;
    }
    return NULL;
}

static pt_tensor *judge_targets(pt_tape *tape, pt_tensor *logits, const pontis_result *labels,
                                target_reader *read, pt_tally *tally) {
    const size_t width = logits->cols;
    float *targets = pt_tape_alloc(tape, logits->rows, width * sizeof *targets);
    for (size_t i = 0; targets && i < logits->rows; i++) {
        float *row = targets + i * width;
        row[0] = -1;
        if (pontis_result_status(labels)[i] != PONTIS_ROW_OK) continue;
        pontis_error *err = read(row, width, labels, i);
        if (err) return pt_tape_fail(tape, err);
        tally->examples++;
        for (size_t j = 0; j < width; j++) {
            const bool predicted = logits->values[i * width + j] > 0, actual = row[j] > 0;
            tally->predicted += predicted;
            tally->actual += actual;
            tally->correct += predicted && actual;
        }
    }
    return pt_sigmoid_loss(tape, logits, targets);
}

static pt_tensor *judge_multihot(pt_tape *tape, pt_tensor *logits, const pontis_batch *batch,
                                 pt_tally *tally) {
    return judge_targets(tape, logits, pontis_batch_labels(batch), read_multihot, tally);
}

static pt_tensor *judge_sets(pt_tape *tape, pt_tensor *logits, const pontis_batch *batch, pt_tally *tally) {
    return judge_targets(tape, logits, pontis_batch_labels(batch), read_set, tally);
}

static bool same_labels(const pontis_graph *graph, size_t a, size_t b) {
    const size_t classes = pontis_feature_class_count(graph, a);
    bool same = pontis_feature_label_kind(graph, a) == pontis_feature_label_kind(graph, b) &&
                pontis_feature_width(graph, a) == pontis_feature_width(graph, b) &&
                classes == pontis_feature_class_count(graph, b);
    for (size_t c = 0; same && c < classes; c++)
        same = !strcmp(pontis_feature_class_name(graph, a, c), pontis_feature_class_name(graph, b, c));
    return same;
}

/* `label` is the label column of the types added so far. */
static pontis_error *add_type(pt_objective *objective, const pontis_graph *graph, uint32_t type,
                              size_t *label) {
    const char *name = pontis_type_name(graph, PONTIS_NODES, type);
    const size_t column = pt_node_column(graph, type, "label");
    if (column == PT_NO_COLUMN) return PT_ERROR(PT_EINVAL, "nodes of type \"%s\" have no labels", name);
    if (*label != PT_NO_COLUMN && !same_labels(graph, *label, column))
        return PT_ERROR(PT_EINVAL, "the labels of \"%s\" are not those of \"%s\": choose with --node_types",
                        name, (const char *)objective->node_types.data);
    *label = column;
    for (int split = PONTIS_SPLIT_NONE; split <= PONTIS_SPLIT_TEST; split++)
        objective->seeds[split] += pontis_graph_count(graph, PONTIS_NODES, type, (pontis_split)split);
    return pt_names_add(&objective->node_types, name);
}

static pontis_error *add_named_types(pt_objective *objective, const pontis_graph *graph, const char *text,
                                     size_t *label) {
    pt_text_list names = {0};
    pontis_error *err = pt_names_split(&objective->memory, "--node_types", text, &names);
    for (size_t i = 0; !err && i < names.count; i++) {
        uint32_t type = 0;
        err = pontis_type_find(graph, PONTIS_NODES, names.items[i], &type);
        if (!err) err = add_type(objective, graph, type, label);
    }
    return err;
}

static pontis_error *add_labelled_types(pt_objective *objective, const pontis_graph *graph, size_t *label) {
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_NODES); type++)
        if (pt_node_column(graph, type, "label") != PT_NO_COLUMN)
            err = add_type(objective, graph, type, label);
    if (!err && *label == PT_NO_COLUMN)
        err = PT_ERROR(PT_EDATA, "the graph has no labels: give its node table a \"label\" column");
    return err;
}

static pontis_error *name_classes(pt_objective *objective, const pontis_graph *graph, size_t label) {
    pt_text_list *classes = &objective->classes;
    classes->count = objective->outputs = pontis_feature_class_count(graph, label);
    classes->items = pt_arena_alloc(&objective->memory, classes->count, sizeof *classes->items);
    if (!classes->items) return pt_out_of_memory();
    for (size_t c = 0; c < classes->count; c++)
        classes->items[c] = pontis_feature_class_name(graph, label, c);
    return classes->count < 2 ? PT_ERROR(PT_EDATA, "the labels have fewer than two classes") : NULL;
}

pontis_error *pt_node_task(pt_objective *objective, const pontis_graph *graph, const pt_settings *settings) {
    size_t label = PT_NO_COLUMN;
    pontis_error *err = settings->node_types ? add_named_types(objective, graph, settings->node_types, &label)
                                             : add_labelled_types(objective, graph, &label);
    if (err) return err;
    const pontis_label_kind kind = pontis_feature_label_kind(graph, label);
    objective->metric = kind == PONTIS_LABEL_CLASS ? "accuracy" : "micro_f1";
    switch (kind) {
    case PONTIS_LABEL_CLASS:
        objective->judge = judge_classes;
        return name_classes(objective, graph, label);
    case PONTIS_LABEL_SET:
        objective->judge = judge_sets;
        return name_classes(objective, graph, label);
    case PONTIS_LABEL_MULTIHOT:
        objective->judge = judge_multihot;
        objective->outputs = pontis_feature_width(graph, label);
        return NULL;
    default:
        return PT_ERROR(PT_EDATA, "the labels are values, and only classes can be learned");
    }
}
