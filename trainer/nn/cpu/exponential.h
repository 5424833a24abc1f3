/* What a softmax or a sigmoid over long rows needs, written so that loops vectorise: calls of libm and single
 * running sums do not. */
#pragma once

#include "common/base/base.h"

#define PT_LANES 16

/* exp(x) for x <= 0, within 3e-7 of itself; 0 below -87. A NaN stays one. It is 2^n * exp(rest). */
PT_INLINE float pt_exp_negative(float x) {
    const float rounder = 0x1.8p23F; /* adding it leaves a whole number in the low bits */
    const float shifted = x * 1.44269504F + rounder, n = shifted - rounder;
    const float r = x - n * 0.693359375F + n * 2.12194440e-4F; /* ln 2, in two parts */
    const float high = 1 / 6.0F + r * (1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F)));
    uint32_t bits = 0;
    float power = 0;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&power, &bits, sizeof power);
    return x < -87 ? 0 : power * (1 + r * (1 + r * (0.5F + r * high)));
}

/* log(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)). */
PT_INLINE float pt_log1p_unit(float x) {
    const float t = x / (2 + x), s = t * t;
    const float high = 1 / 7.0F + s * (1 / 9.0F + s * (1 / 11.0F + s * (1 / 13.0F)));
    return 2 * t * (1 + s * (1 / 3.0F + s * (1 / 5.0F + s * high)));
}

PT_INLINE float pt_sum_of(const float *x, size_t count) {
    float lanes[PT_LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PT_LANES <= count; i += PT_LANES)
        for (size_t lane = 0; lane < PT_LANES; lane++) lanes[lane] += x[i + lane];
    for (size_t lane = 0; lane < PT_LANES; lane++) sum += lanes[lane];
    for (; i < count; i++) sum += x[i];
    return sum;
}

PT_INLINE float pt_dot_of(const float *x, const float *y, size_t count) {
    float lanes[PT_LANES] = {0};
    size_t i = 0;
    for (; i + PT_LANES <= count; i += PT_LANES)
        for (size_t lane = 0; lane < PT_LANES; lane++) lanes[lane] += x[i + lane] * y[i + lane];
    for (; i < count; i++) lanes[0] += x[i] * y[i];
    return pt_sum_of(lanes, PT_LANES);
}

/* Of at least one. Turning the bits into integers of the same order lets the compiler reorder the search. */
PT_INLINE float pt_largest_of(const float *x, size_t count) {
    int32_t best = INT32_MIN;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, &x[i], sizeof bits);
        bits ^= bits < 0 ? INT32_MAX : 0;
        best = PT_MAX(best, bits);
    }
    best ^= best < 0 ? INT32_MAX : 0;
    float largest = 0;
    memcpy(&largest, &best, sizeof largest);
    return largest;
}
