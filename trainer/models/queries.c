#include "trainer/models/queries.h"

pt_queries pt_ask(pt_tape *tape, const pt_architecture *architecture, pt_tensor *anchors,
                  pt_tensor *relations, const uint32_t *picks, const bool *asks_head) {
    const size_t count = anchors->rows, kinds = relations->rows,
                 width = pt_relation_width(architecture, anchors->cols);
    const bool is_reciprocal = relations->cols == 2 * width;
    uint32_t *rows = pt_tape_alloc(tape, count, sizeof *rows);
    float *signs = pt_tape_alloc(tape, count, sizeof *signs);
    for (size_t i = 0; signs && i < count; i++) {
        rows[i] = picks[i] + (asks_head[i] && is_reciprocal ? (uint32_t)kinds : 0);
        signs[i] = asks_head[i] && !is_reciprocal ? -1 : 1;
    }
    if (is_reciprocal) {
        pt_tensor *halves[] = {pt_slice(tape, relations, kinds, 0, width, 1),
                               pt_slice(tape, relations, kinds, width, width, 1)};
        relations = pt_concatenate(tape, halves, PT_COUNT(halves), PT_DOWN);
    }
    const pt_adjacency picker = pt_row_picker(tape, rows, count, relations->rows),
                       directions = pt_diagonal(tape, signs, count);
    pt_queries out = {.relations = pt_aggregate(tape, relations, &picker)};
    out.queries = architecture->query(tape, anchors, out.relations, &directions);
    if (architecture->normals) out.normals = architecture->normals(tape, out.relations);
    return out;
}
