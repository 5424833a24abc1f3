#include "trainer/models/query_vector.h"

#include "trainer/models/queries.h"

static pt_queries ask(const pt_scoring_rule *how, pt_tape *tape, const float *row, size_t dim) {
    pt_tape_begin(tape, false);
    return pt_ask(tape, how->architecture, pt_constant(tape, row, 1, dim),
                  pt_constant(tape, how->relation, 1, how->relation_width), &(uint32_t){0},
                  &how->wants_heads);
}

static pontis_error *end_with(pt_tape *tape, const pt_tensor *result, float *row) {
    const float *values = pt_download(tape, result);
    if (values) memcpy(row, values, result->cols * sizeof *row);
    return pt_tape_end(tape);
}

pontis_error *pt_find_normal(pt_scoring_rule *how, pt_tape *tape, float *room, size_t dim) {
    if (!how->architecture->normals) return NULL;
    how->normal = memset(room, 0, dim * sizeof *room); /* which meanwhile stands in for an anchor */
    return end_with(tape, ask(how, tape, room, dim).normals, room);
}

void pt_make_candidate(const pt_scoring_rule *how, float *row, size_t dim) {
    const double length = how->is_cosine ? pt_length(row, dim) : 0;
    for (size_t j = 0; length > 0 && j < dim; j++) row[j] = (float)(row[j] / length);
    const double height = how->normal ? pt_dot(how->normal, row, dim) : 0;
    for (size_t j = 0; how->normal && j < dim; j++) row[j] = (float)(row[j] - height * how->normal[j]);
}

pontis_error *pt_make_query(const pt_scoring_rule *how, pt_tape *tape, float *row, size_t dim) {
    pt_make_candidate(how, row, dim);
    return how->relation ? end_with(tape, ask(how, tape, row, dim).queries, row) : NULL;
}
