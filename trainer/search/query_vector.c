#include "trainer/search/query_vector.h"

void pt_make_candidate(const pt_scoring_rule *how, float *row, size_t dim) {
    const double length = how->is_cosine ? pt_length(row, dim) : 0;
    for (size_t j = 0; length > 0 && j < dim; j++) row[j] = (float)(row[j] / length);
}

void pt_make_query(const pt_scoring_rule *how, float *row, size_t dim) {
    pt_make_candidate(how, row, dim);
    for (size_t j = 0; how->relation && j < dim; j++)
        row[j] = !how->is_translation ? row[j] * how->relation[j]
                 : how->wants_heads   ? row[j] - how->relation[j]
                                      : row[j] + how->relation[j];
}
