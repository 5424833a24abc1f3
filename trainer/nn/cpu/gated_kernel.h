/* The innermost loops of gated_product.c, which includes this once for each instruction set, after defining
 * NAME, TARGET and LANES (of a vector). */
#ifdef NAME
#define VECTOR PT_JOIN(NAME, _vector)
#define MASKS PT_JOIN(NAME, _masks)
#define ADD_ROWS PT_JOIN(NAME, _add_rows)

typedef float VECTOR __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t MASKS __attribute__((vector_size(LANES * sizeof(float))));

/* `vectors` is a constant, so the loops over it unroll and a row's sums stay in registers. */
TARGET PT_UNSANITIZED PT_INLINE void ADD_ROWS(const window *at, const float *factors, const uint32_t *masks,
                                              size_t vectors) {
    const window own = *at;
    for (size_t i = 0; i < own.rows; i++) {
        for (size_t n = i * own.lines_a_row; n < PT_MIN((i + 1) * own.lines_a_row, own.line_count); n++)
            __builtin_prefetch((const void *)own.lines[n], 0, 1);
        VECTOR sums[MAX_VECTORS], *c = (VECTOR *)(own.c + i * own.step);
        PT_FOR_UNROLLED (v, vectors) sums[v] = c[v];
        for (uint32_t mask = masks[i]; mask; mask &= mask - 1) {
            const size_t k = (size_t)__builtin_ctz(mask);
            const VECTOR *b = (const VECTOR *)(own.b + k * own.step);
            PT_FOR_UNROLLED (v, vectors) sums[v] += factors[k * LANES + i] * b[v];
        }
        PT_FOR_UNROLLED (v, vectors) c[v] = sums[v];
    }
}

TARGET PT_UNSANITIZED static void NAME(const window *at) {
    /* A copy, since a's own lines may be too evenly spaced to share the first cache. */
    union {
        VECTOR rows[DEPTH];
        float values[DEPTH * LANES];
    } factors;
    union {
        MASKS all;
        uint32_t of_row[LANES];
    } masks = {{0}};
    for (size_t k = 0; k < at->depth; k++) {
        if (at->rows == LANES) {
            memcpy(&factors.rows[k], at->a + k * at->a_step, sizeof(VECTOR));
        } else {
            factors.rows[k] = (VECTOR){0};
            memcpy(&factors.rows[k], at->a + k * at->a_step, at->rows * sizeof(float));
        }
        masks.all |= (MASKS)(factors.rows[k] != 0) & 1U << k;
    }
#define CASE(vectors)                                                                                        \
    case vectors:                                                                                            \
        ADD_ROWS(at, factors.values, masks.of_row, vectors);                                                 \
        break
    switch (at->vectors) {
        CASE(1);
        CASE(2);
        CASE(3);
        CASE(4);
        CASE(5);
        CASE(6);
        CASE(7);
        CASE(8);
        CASE(9);
        CASE(10);
        CASE(11);
        CASE(12);
        CASE(MAX_VECTORS);
    }
}

#undef NAME
#undef TARGET
#undef LANES
#endif
