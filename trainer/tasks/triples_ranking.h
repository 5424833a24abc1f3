/* Filtered ranks of a stream of questions. They are ranked a block at a time, while the entities and the
 * edges stream past, so memory does not grow with the graph. */
#pragma once

#include "trainer/tasks/context.h"

typedef struct {
    uint64_t anchor, answer;
    uint32_t relation, anchor_type, answer_type;
    bool asks_head;
    size_t position; /* among those that it is sorted with */
} pt_question;

/* Sets the positions, and then sorts by the type of the answer. */
void pt_questions_sort(pt_question *questions, size_t count);
/* Of sorted questions: where those end whose answers have the type of the one at `first`. */
size_t pt_questions_group_end(const pt_question *questions, size_t first, size_t count);

/* Set the first three, and leave the rest zero. */
typedef struct pt_ranking {
    const pt_context *context;
    pt_scorecard *card;
    pontis_options *const *nodes_of_type; /* each selects the candidates of one type */
    pt_buffer questions;
    pt_buffer rows; /* each one's query, its answer's row, and its normal if the model has those */
} pt_ranking;

/* Copies a question with its query, its normal or NULL, and its answer's row. Its rank is noted when the
 * block is full, */
pontis_error *pt_ranking_add(pt_ranking *ranking, const pt_question *question, const float *query,
                             const float *normal, const float *answer);
/* or here. */
pontis_error *pt_ranking_flush(pt_ranking *ranking);
void pt_ranking_free(pt_ranking *ranking);
