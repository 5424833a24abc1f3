/* Queries against shared negatives, a group at a time. */
#include "trainer/nn/cuda/ops.h"

typedef struct {
    size_t first, rows, first_negative;
    pt_operand queries, negatives, normals;
    pt_contrast_args args;
} group;

typedef struct {
    pt_tensor *queries, *answers, *candidates, *rivals, *normals, *y;
    group *groups;
    size_t group_count;
} contrast_op;

/* The target's rows from `first` on, which are all zeroed or summed. */
static pt_target rows_from(pt_target target, size_t first) {
    if (target.values) target.values += first * target.stride;
    target.summed_rows = SIZE_MAX;
    return target;
}

static void negatives_backward(pt_tape *tape, const contrast_op *op, const group *own, pt_operand ddots,
                               pt_target dnegatives) {
    const size_t count = own->args.negatives, cols = own->args.cols;
    pt_cuda_multiply(tape, ddots, own->queries, PT_AT_B, dnegatives.values, true);
    if (!own->args.by_distance || !own->rows) return;
    const pt_target sums = {.values = pt_cuda_alloc(tape, count, sizeof(float)), .stride = count};
    pt_cuda_sum_rows(
        tape, (pt_sum_strips_args){.dy = own->args.ddots, .rows = own->rows, .cols = count, .sums = sums});
    pt_cuda_scale_rows(tape, op->candidates->values + own->first_negative * cols, sums.values, count, -1,
                       dnegatives);
}

static void normals_backward(pt_tape *tape, const group *own, pt_target dnegatives) {
    const size_t count = own->args.negatives;
    const pt_operand dheights =
        pt_cuda_operand(tape, pt_rows_at(own->args.heights, count), own->rows, count, PT_FLOAT32);
    pt_cuda_multiply(tape, dheights, own->negatives, PT_A_B, own->args.dnormals.values, true);
    pt_cuda_multiply(tape, dheights, own->normals, PT_AT_B, dnegatives.values, true);
}

static pt_target target_if_any(pt_tape *tape, pt_tensor *input) {
    return input ? pt_cuda_zeroed_target(tape, input, input->rows) : (pt_target){0};
}

static void backward(pt_tape *tape, void *context) {
    const contrast_op *op = context;
    const size_t count = op->groups->args.negatives;
    const pt_target dqueries = pt_cuda_zeroed_target(tape, op->queries, op->y->rows);
    const pt_target danswers = pt_cuda_zeroed_target(tape, op->answers, op->y->rows);
    const pt_target drivals = target_if_any(tape, op->rivals), dnormals = target_if_any(tape, op->normals);
    const pt_target dcandidates = pt_cuda_zeroed_target(tape, op->candidates, op->group_count * count);
    for (group *own = op->groups; !tape->error && own < op->groups + op->group_count; own++) {
        pt_contrast_args *args = &own->args;
        args->dy = op->y->gradient + own->first;
        args->ddots = pt_cuda_alloc(tape, own->rows, count * sizeof(float));
        args->dqueries = rows_from(dqueries, own->first);
        args->danswers = rows_from(danswers, own->first);
        args->drivals = rows_from(drivals, own->first);
        args->dnormals = rows_from(dnormals, own->first);
        PT_QUEUE(tape, contrast_backward, own->rows, PT_MAX(count, args->cols), *args);
        const pt_operand ddots =
            pt_cuda_operand(tape, pt_rows_at(args->ddots, count), own->rows, count, own->queries.precision);
        pt_cuda_multiply(tape, ddots, own->negatives, PT_A_B, args->dqueries.values, true);
        if (dcandidates.values)
            negatives_backward(tape, op, own, ddots, rows_from(dcandidates, own->first_negative));
        if (op->normals) normals_backward(tape, own, rows_from(dcandidates, own->first_negative));
    }
}

static void forward(pt_tape *tape, const contrast_op *op, const pt_contrast_plan *plan, group *own) {
    const size_t count = plan->negatives, cols = op->queries->cols, rows = own->rows;
    const float *negatives = op->candidates->values + own->first_negative * cols;
    pt_contrast_args *args = &own->args;
    *args = (pt_contrast_args){.queries = op->queries->values + own->first * cols,
                               .answers = op->answers->values + own->first * cols,
                               .cols = cols,
                               .negatives = count,
                               .by_distance = plan->likeness == PT_BY_DISTANCE,
                               .by_sigmoids = plan->by_sigmoids,
                               .offset = plan->offset,
                               .y = op->y->values + own->first};
    args->answer_keys = pt_cuda_upload(tape, plan->answer_keys + own->first, rows, sizeof(uint64_t));
    args->candidate_keys =
        pt_cuda_upload(tape, plan->candidate_keys + own->first_negative, count, sizeof(uint64_t));
    if (op->rivals) {
        args->rivals = op->rivals->values + own->first * cols;
        args->rival_keys = pt_cuda_upload(tape, plan->rival_keys + own->first, rows, sizeof(uint64_t));
    }
    args->scores = pt_cuda_alloc(tape, rows, (count + 2) * sizeof(float));
    args->slopes = pt_cuda_alloc(tape, rows, (count + 2) * sizeof(float));
    float *squares = pt_cuda_alloc(tape, count, sizeof *squares),
          *dots = pt_cuda_alloc(tape, rows, count * sizeof *dots);
    args->squares = squares;
    args->dots = dots;
    /* A short distance is a small difference of large products, which fewer bits would lose. */
    const pt_precision precision = args->by_distance ? PT_FLOAT32 : pt_device_precision(pt_device_of(tape));
    own->queries = pt_cuda_operand(tape, pt_rows_at(args->queries, cols), rows, cols, precision);
    own->negatives = pt_cuda_operand(tape, pt_rows_at(negatives, cols), count, cols, precision);
    pt_cuda_multiply(tape, own->queries, own->negatives, PT_A_BT, dots, false);
    if (op->normals) {
        args->normals = op->normals->values + own->first * cols;
        args->heights = pt_cuda_alloc(tape, rows, count * sizeof(float));
        own->normals = pt_cuda_operand(tape, pt_rows_at(args->normals, cols), rows, cols, precision);
        pt_cuda_multiply(tape, own->normals, own->negatives, PT_A_BT, args->heights, false);
    }
    if (args->by_distance)
        PT_QUEUE(tape, squared_norms, count, cols, {.x = negatives, .cols = cols, .y = squares});
    PT_QUEUE(tape, contrast, rows, PT_MAX(count, cols), *args);
}

pt_tensor *pt_cuda_contrast(pt_tape *tape, pt_tensor *queries, pt_tensor *answers, pt_tensor *candidates,
                            const pt_contrast_plan *plan) {
    contrast_op op = {.queries = queries,
                      .answers = answers,
                      .candidates = candidates,
                      .rivals = plan->rivals,
                      .normals = plan->normals,
                      .y = pt_tensor_new(tape, queries->rows, 1),
                      .group_count = plan->groups};
    op.groups = pt_tape_alloc(tape, plan->groups, sizeof *op.groups);
    for (size_t g = 0, first = 0; !tape->error && g < plan->groups; first = plan->group_ends[g++]) {
        op.groups[g] = (group){
            .first = first, .rows = plan->group_ends[g] - first, .first_negative = g * plan->negatives};
        forward(tape, &op, plan, &op.groups[g]);
    }
    const bool learns = pt_contrast_learns(queries, answers, candidates, plan);
    return pt_tape_record(tape, op.y, learns, backward, &op, sizeof op);
}
