#include "trainer/nn/cuda/comparison.h"

#include "trainer/nn/cuda/backend.h"
#include "trainer/nn/cuda/op_cases.h"
#include "trainer/nn/cuda/ops.h"

/* Of the largest value. Sums run in another order, and the narrow precisions keep 11 and 8 bits. */
static const double tolerances[] = {[PT_FLOAT32] = 1e-4, [PT_TF32] = 3e-3, [PT_BFLOAT16] = 2e-2};

typedef struct {
    const float *values;
    size_t count;
} array;

/* An op's output, and then the gradient of each input. */
typedef struct {
    array arrays[1 + PT_MAX_CASE_INPUTS];
} results;

static array download(pt_tape *tape, const pt_tensor *tensor) {
    return (array){pt_download(tape, tensor), tensor->rows * tensor->cols};
}

static void add_random_gradient(pt_case_run *run, pt_tensor *tensor) {
    pt_add_gradient(run->tape, tensor, pt_case_values(run, tensor->rows * tensor->cols));
}

static results run_op(pt_case_run *run, const void *context) {
    pt_tape *tape = run->tape;
    run->op = context;
    pt_tensor *output = run->op->forward(run);
    results out = {{download(tape, output)}};
    add_random_gradient(run, output);
    for (size_t i = 0; run->shape->way == PT_INPUT_SHARED && i < run->input_count; i++) {
        pt_tensor *input = run->inputs[i];
        add_random_gradient(run, pt_slice(tape, input, input->rows / 2, 0, input->cols, 1));
    }
    pt_tape_backward(tape, output);
    for (size_t i = 0; !tape->error && i < run->input_count; i++) {
        const pt_tensor *input = run->inputs[i];
        out.arrays[1 + i] = (array){pt_download_gradient(tape, input), input->gradient_rows * input->cols};
    }
    return out;
}

/* The third step of an optimizer, from state that is not zero. */
static results run_optimizer(pt_case_run *run, const void *context) {
    pt_tape *tape = run->tape;
    const pt_optimizer *optimizer = context;
    const size_t cols = run->shape->cols, slots = pt_optimizer_slots(optimizer);
    static const uint64_t steps_before = 2;
    float *values = pt_case_values(run, (2 + slots) * cols);
    for (size_t i = 2 * cols; values && i < (2 + slots) * cols; i++) values[i] = fabsf(values[i]);
    /* The gradient, the weights and the state. An upload must not be changed, so this is a copy. */
    pt_tensor *all = pt_slice(tape, pt_constant(tape, values, 2 + slots, cols), 2 + slots, 0, cols, 1);
    if (tape->error) return (results){0};
    float *gradient = all->values, *weights = gradient + cols, *state = weights + cols;
    if (run->is_on_device) {
        PT_QUEUE(tape, optimize, 1, cols,
                 {*optimizer, weights, state, gradient, cols, cols, 0.25F, 1,
                  pt_cuda_upload(tape, &steps_before, 1, sizeof steps_before)});
    } else {
        pt_optimizer_apply(optimizer, &(pt_update){.values = weights,
                                                   .state = state,
                                                   .gradient = gradient,
                                                   .count = cols,
                                                   .gradient_scale = 0.25F,
                                                   .step = steps_before + 1});
        memset(gradient, 0, cols * sizeof *gradient);
    }
    return (results){{download(tape, all)}};
}

/* NaN if either has one. A score that is left out is huge, and sets no scale. */
static double difference(array wanted, array got) {
    if (wanted.count != got.count) return INFINITY;
    double scale = 1, largest = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        const double apart = fabs((double)wanted.values[i] - got.values[i]);
        if (isnan(apart)) return apart;
        if (wanted.values[i] > PT_LEFT_OUT) scale = fmax(scale, fabs((double)wanted.values[i]));
        largest = fmax(largest, apart);
    }
    return largest / scale;
}

typedef struct {
    pt_device *device;
    const pt_comparison *shape;
    double worst;
} comparison;

/* On a new tape, each tensor is an allocation of its own, so a memory checker sees any access past it. */
static pontis_error *compare(comparison *self, const char *name, results (*run)(pt_case_run *, const void *),
                             const void *context, pt_precision precision) {
    pt_tape tapes[2] = {{0}};
    results sides[2] = {0};
    pontis_error *err = pt_tape_use_device(&tapes[1], self->device);
    for (size_t side = 0; !err && side < 2; side++) {
        pt_tape_begin(&tapes[side], true);
        sides[side] = run(&(pt_case_run){&tapes[side], self->shape, .is_on_device = side}, context);
        err = pt_tape_end(&tapes[side]);
    }
    for (size_t i = 0; !err && i < PT_COUNT(sides->arrays); i++) {
        const double apart = difference(sides[0].arrays[i], sides[1].arrays[i]);
        self->worst = fmax(self->worst, apart);
        if (!(apart <= tolerances[precision]))
            err = PT_ERROR(PT_EMISMATCH,
                           "%s computes \"%s\" wrongly: %s differs from the CPU's by %.2g of its size",
                           pt_device_name(self->device), name, i ? "a gradient" : "the output", apart);
    }
    for (size_t side = 0; side < 2; side++) pt_tape_free(&tapes[side]);
    return err;
}

pontis_error *pt_device_compare(pt_device *device, const pt_comparison *shape, double *worst) {
    comparison self = {device, .shape = shape};
    pontis_error *err = NULL;
    for (const pt_op_case *op = pt_op_cases; !err && op->name; op++)
        err =
            compare(&self, op->name, run_op, op, op->has_products ? pt_device_precision(device) : PT_FLOAT32);
    for (pt_optimizer_kind kind = 0; !err && kind < PT_OPTIMIZERS; kind++)
        err = compare(&self, pt_optimizer_names[kind], run_optimizer, &(pt_optimizer){kind, 0.1, 0.01},
                      PT_FLOAT32);
    if (worst) *worst = self.worst;
    return err;
}
