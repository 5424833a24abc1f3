/* The outcome of a run: a saved model's scores, for people and as JSON. */
#pragma once

#include "trainer/loop.h"

typedef struct {
    const pt_trainer *trainer;
    const pt_training *training; /* NULL if this run did none */
    uint64_t best_epoch;
    pt_tally scores[PONTIS_SPLIT_TEST + 1];
} pt_report;

/* Fills in the validation and test scores of the trainer's weights, and logs them. */
pontis_error *pt_report_score(pt_report *report, pt_trainer *trainer);
/* Appends it as one line of JSON. */
pontis_error *pt_report_json(const pt_report *report, pt_buffer *out);
