/* Inside the node task: its labels, and what it does about rare ones. */
#pragma once

#include "trainer/tasks/model.h"

typedef struct {
    pt_buffer types;                               /* of the seeds: "a,b" */
    pontis_options *passes[PONTIS_SPLIT_TEST + 1]; /* over each split */
    struct pt_class_map {
        size_t count;
        int32_t *outputs; /* of each of the type's classes; -1 if the model lacks it */
    } * classes_of_type;
    bool has_several_types;
    uint32_t only_type;        /* if not */
    float *rarer;              /* of two classes: the one that AUC and precision are about */
    float *means, *deviations; /* of values, which the model predicts standardised */
    float *class_weights;      /* or NULL */
    float *scale; /* with the objective's shifts: what outputs are multiplied by before those come off */
    pt_buffer *members; /* for balanced batches: train nodes of each class that has any */
    size_t member_classes;
} pt_node_state;

/* Finds the seeds' types and the classes: the saved model's, if there is one. */
pontis_error *pt_node_labels_open(pt_model *model);
/* Chooses other defaults if one class or none is nearly every node's label. Call it before the metrics are
 * offered. */
pontis_error *pt_node_notice_rare_labels(pt_model *model);
/* Reads the train labels, if anything depends on them. */
pontis_error *pt_node_labels_measure(pt_model *model);
/* Fits the objective's shifts, if it has any, and their scale to the context's variables. */
pontis_error *pt_node_calibrate(pt_model *model, pt_context *context);

/* Some nodes' labels. Zeroed is empty. */
typedef struct {
    pontis_result *values;
    pontis_result *types; /* if there are several, since each numbers its own classes */
} pt_node_labels;

pontis_error *pt_node_labels_fetch(pt_node_labels *labels, const pt_model *model, const uint64_t *nodes,
                                   size_t count);
void pt_node_labels_free(pt_node_labels *labels);
/* The model's output for a class in a row's label, or -1 if it has none. */
int32_t pt_node_output(const pt_objective *objective, const pt_node_labels *labels, size_t row,
                       uint64_t number);
/* A row's labels as the model's outputs: 0 and 1, or values. False if it has none. Counts in *unknown the
 * classes that the model lacks. */
bool pt_node_targets(const pt_objective *objective, const pt_node_labels *labels, size_t row, float *targets,
                     uint64_t *unknown);
