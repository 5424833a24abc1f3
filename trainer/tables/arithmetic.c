#include "trainer/tables/arithmetic.h"

#include <float.h>
#include <math.h>

#include "sampler/random.h"

PT_INLINE bool are_finite(const pt_loose_float *values, size_t count) {
    int has_fault = 0;
    for (size_t i = 0; i < count; i++) has_fault |= !(fabsf(values[i]) <= FLT_MAX);
    return !has_fault;
}

PT_VECTORIZED static bool all_finite(const pt_loose_float *values, size_t count) {
    return are_finite(values, count);
}

bool pt_all_finite(const pt_loose_float *values, size_t count) {
    return all_finite(values, count);
}

/* Series take the place of libm, which is several times slower here and differs between machines. */

/* Of a number in (0, 1]: its exponent's share, and 2 atanh((m - 1) / (m + 1)) for a mantissa m near 1. */
PT_INLINE float logarithm(float x) {
    const int32_t root_of_half = 0x3f3504f3;
    int32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    const int32_t exponent = (bits - root_of_half) >> 23;
    bits -= exponent * (1 << 23);
    memcpy(&x, &bits, sizeof x);
    const float z = (x - 1) / (x + 1), q = z * z;
    return (float)exponent * (float)M_LN2 + 2 * z * (1 + q * (1.0F / 3 + q * (1.0F / 5 + q * (1.0F / 7))));
}

/* Box and Muller, 1958. The angle covers half a turn, and one more bit picks the half. */
PT_INLINE void normal_pair(uint64_t bits, float scale, float *first, float *second) {
    const float unit = ((float)(int32_t)(bits >> 33) + 0.5F) * 0x1p-31F;
    const float radius = scale * sqrtf(-2 * logarithm(unit));
    const float a = (float)(int32_t)(uint32_t)bits * (float)(M_PI * 0x1p-32), q = a * a;
    const float sine =
        a * (1 + q * (-1.0F / 6 + q * (1.0F / 120 + q * (-1.0F / 5040 + q * (1.0F / 362880)))));
    const float cosine =
        1 +
        q * (-1.0F / 2 + q * (1.0F / 24 + q * (-1.0F / 720 + q * (1.0F / 40320 + q * (-1.0F / 3628800)))));
    *first = radius * sine;
    *second = radius * cosine * (float)(1 - (int32_t)(bits >> 31 & 2));
}

PT_VECTORIZED static void draw_normal(pt_random random, float scale, size_t count, float *restrict values) {
    const size_t half = count / 2;
    for (size_t i = 0; i < half; i++)
        normal_pair(pt_random_bits(&random), scale, &values[i], &values[half + i]);
    if (count % 2) normal_pair(pt_random_bits(&random), scale, &values[count - 1], &(float){0});
}

PT_VECTORIZED static void draw_uniform(pt_random random, float scale, size_t count, float *values) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(int32_t)(uint32_t)pt_random_bits(&random) * 0x1p-31F * scale;
}

/* Saved tables rely on it for the rows that they lack, so it must never change. */
void pt_table_start_values(const pt_table_config *config, uint64_t key, uint64_t stamp, float *values) {
    if (!config->init_scale) {
        memset(values, 0, config->width * sizeof *values);
        return;
    }
    const pt_random random = pt_random_stream(pt_subkey(config->seed, key), stamp);
    (config->init == PT_START_NORMAL ? draw_normal : draw_uniform)(random, (float)config->init_scale,
                                                                   config->width, values);
}

void pt_table_start_state(const pt_table_config *config, float *row) {
    const float accumulator = (float)config->initial_accumulator;
    for (size_t i = config->width, end = pt_table_row_floats(config); i < end; i++) row[i] = accumulator;
}

float pt_table_stride(const pt_table_config *config, double learning_rate, uint64_t step) {
    if (config->optimizer != PT_TABLE_ADAM) return (float)learning_rate;
    return (float)(learning_rate * sqrt(1 - pow(config->beta2, (double)step)) /
                   (1 - pow(config->beta1, (double)step)));
}

PT_VECTORIZED static bool step_row(const pt_table_config *config, float stride, const float *restrict row,
                                   const pt_loose_float *restrict gradient, float *restrict next) {
    const size_t width = config->width;
    const float eps = (float)config->eps;
    if (config->optimizer == PT_TABLE_SGD) {
        for (size_t i = 0; i < width; i++) next[i] = row[i] - stride * gradient[i];
        return are_finite(next, width);
    }
    if (config->optimizer == PT_TABLE_ADAGRAD) {
        for (size_t i = 0; i < width; i++) next[width + i] = row[width + i] + gradient[i] * gradient[i];
        for (size_t i = 0; i < width; i++)
            next[i] = row[i] - stride * (gradient[i] / (sqrtf(next[width + i]) + eps));
        return are_finite(next, 2 * width);
    }
    const float share1 = (float)(1 - config->beta1), share2 = (float)(1 - config->beta2);
    const float *old_mean = row + width, *old_square = row + 2 * width;
    float *mean = next + width, *square = next + 2 * width;
    for (size_t i = 0; i < width; i++) mean[i] = old_mean[i] + share1 * (gradient[i] - old_mean[i]);
    for (size_t i = 0; i < width; i++)
        square[i] = old_square[i] + share2 * (gradient[i] * gradient[i] - old_square[i]);
    for (size_t i = 0; i < width; i++) next[i] = row[i] - stride * (mean[i] / (sqrtf(square[i]) + eps));
    return are_finite(next, 3 * width);
}

bool pt_table_step_row(const pt_table_config *config, float stride, const float *row,
                       const pt_loose_float *gradient, float *next) {
    return step_row(config, stride, row, gradient, next);
}
