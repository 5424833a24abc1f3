/* The innermost loop of a matrix product. matmul.c includes this once for each instruction set, after
 * defining NAME, TARGET, LANES (of a vector), VECTORS (across a tile) and MULTIPLY_ADD. */
#ifdef NAME

#define VECTOR JOIN(NAME, _vector)
#define WORDS JOIN(NAME, _words)
#define STORED JOIN(NAME, _stored)
#define WORDS_PER_PREFETCH (MAX_TILE_COLS / ((LANES) * (VECTORS)))
#define ADD_WORD JOIN(NAME, _add_word)
#define MULTIPLY JOIN(NAME, _multiply)

typedef float VECTOR __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t WORDS __attribute__((vector_size(LANES * sizeof(float))));
typedef VECTOR STORED __attribute__((aligned(sizeof(float))));

TARGET PT_UNSANITIZED PT_INLINE void ADD_WORD(VECTOR sums[TILE_ROWS][VECTORS],
                                              const float *const a[TILE_ROWS], size_t k, const float *b,
                                              size_t vectors) {
    PT_FOR_UNROLLED (i, TILE_ROWS) {
        int32_t word = 0; /* as an integer, since two bfloat16 may look like a subnormal float */
        __builtin_memcpy(&word, &a[i][k], sizeof word);
        const VECTOR factor = (VECTOR)(word + (WORDS){0});
        PT_FOR_UNROLLED (v, vectors) sums[i][v] = MULTIPLY_ADD(sums[i][v], factor, ((const STORED *)b)[v]);
    }
}

/* `vectors` is a constant, so the loops over it unroll and the sums stay in registers. */
TARGET PT_UNSANITIZED PT_INLINE void MULTIPLY(const register_tile *tile, size_t vectors) {
    VECTOR sums[TILE_ROWS][VECTORS];
    const float *a[TILE_ROWS], *b = tile->b;
    const size_t a_step = tile->a_step, b_step = tile->b_step;
    lookahead_cursor ahead = tile->ahead;
    PT_FOR_UNROLLED (i, TILE_ROWS) {
        a[i] = tile->a[i];
        PT_FOR_UNROLLED (v, vectors) {
            sums[i][v] = (VECTOR){0};
            __builtin_prefetch(tile->c + i * tile->c_step + v * LANES, 1);
        }
    }
    size_t k = 0;
    for (size_t left = tile->depth / WORDS_PER_PREFETCH; left; left--, ahead.at += ahead.step) {
        __builtin_prefetch((const void *)ahead.lines[ahead.at >> FRACTION_BITS], 0, 1);
        PT_FOR_UNROLLED (n, WORDS_PER_PREFETCH) {
            ADD_WORD(sums, a, k, b, vectors);
            k += a_step;
            b += b_step;
        }
    }
    for (size_t left = tile->depth % WORDS_PER_PREFETCH; left; left--, k += a_step, b += b_step)
        ADD_WORD(sums, a, k, b, vectors);
    float *c = tile->c;
    const float *start = tile->start;
    const size_t c_step = tile->c_step, start_step = tile->start_step;
    const VECTOR least = tile->least - (VECTOR){0};
    PT_FOR_UNROLLED (i, TILE_ROWS)
        PT_FOR_UNROLLED (v, vectors) {
            const VECTOR sum = sums[i][v] + ((const STORED *)(start + i * start_step))[v];
            ((STORED *)(c + i * c_step))[v] = (VECTOR)((WORDS)sum & ~(sum < least));
        }
}

TARGET PT_UNSANITIZED static void JOIN(NAME, _run)(const register_tile *tile) {
    const size_t vectors = (tile->cols + LANES - 1) / LANES;
    if (vectors == 1) MULTIPLY(tile, 1);
    if (vectors == 2) MULTIPLY(tile, 2);
#if VECTORS == 4
    if (vectors == 3) MULTIPLY(tile, 3);
    if (vectors == 4) MULTIPLY(tile, 4);
#endif
}

static const kernel NAME = {.run = JOIN(NAME, _run),
                            .lanes = LANES,
                            .cols = (LANES) * (VECTORS),
                            .words_per_prefetch = WORDS_PER_PREFETCH};

#undef NAME
#undef TARGET
#undef LANES
#undef VECTORS
#undef MULTIPLY_ADD
#endif
