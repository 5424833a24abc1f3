/* How common each label is, and all that depends on that: the defaults for rare classes, class weights,
 * balanced batches, and the scale of labels that are values. What scoring needs of these is saved with the
 * model, so that it does not change with the graph that is scored. */
#pragma once

#include "trainer/tasks/model.h"

/* The state of a task with labels. Zeroed is empty. */
typedef struct {
    float *rarer;              /* of two classes: the one that AUC and precision are about */
    float *means, *deviations; /* of values, which the model predicts standardised */
    float *class_weights;      /* or NULL */
    pt_buffer *members;        /* for balanced batches: train nodes of each class that has any */
    size_t member_classes;
} pt_label_stats;

/* Chooses other defaults if one class or none is nearly every node's label. Call it before the metrics are
 * offered. */
pontis_error *pt_label_stats_suggest_defaults(pt_model *model);
/* Reads the train labels, if anything depends on them. It also sets the objective's shifts. */
pontis_error *pt_label_stats_measure(pt_label_stats *stats, pt_model *model);
/* If there are `member_classes`: sets the batch's seeds to nodes or edges from each class in turn. */
pontis_error *pt_label_stats_draw_balanced(const pt_label_stats *stats, pt_batch *batch);
void pt_label_stats_free(void *state);
