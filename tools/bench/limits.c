/* What this machine can do at best, to set the other workloads against. Each figure is the best of a few
 * tries. */

#include "common/base/clock.h"
#include "common/base/pool.h"
#include "sampler/random.h"
#include "tools/bench/bench.h"
#include "trainer/nn/cpu/matmul.h"

#define WORDS ((size_t)1 << 25) /* 256 MiB: beyond the caches, and about as much as the benchmark's edges */
#define RANDOM_READS ((size_t)1 << 22)
#define READS_AHEAD 32
#define SIDE ((size_t)512) /* of the matrices */
#define PRODUCTS 16
#define TRIES 5

typedef struct {
    uint64_t *words;
    float *matrices; /* three for each thread */
    size_t threads;
    _Atomic uint64_t sum; /* so that no read is optimised away */
} machine;

typedef void probe(void *context, size_t thread, size_t lane);

static size_t random_word(size_t thread, size_t read) {
    return pt_mix(thread * RANDOM_READS + read) % WORDS;
}

static void read_at_random(void *context, size_t thread, size_t lane) {
    (void)lane;
    machine *self = context;
    uint64_t sum = 0;
    for (size_t i = 0; i < RANDOM_READS; i++) {
        __builtin_prefetch(&self->words[random_word(thread, i + READS_AHEAD)]);
        sum += self->words[random_word(thread, i)];
    }
    self->sum += sum;
}

PT_VECTORIZED static void read_in_order(void *context, size_t thread, size_t lane) {
    (void)lane;
    machine *self = context;
    const size_t count = WORDS / self->threads;
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += self->words[thread * count + i];
    self->sum += sum;
}

static void multiply(void *context, size_t thread, size_t lane) {
    (void)lane;
    const size_t size = SIDE * SIDE;
    float *own = ((machine *)context)->matrices + 3 * size * thread;
    for (size_t i = 0; i < PRODUCTS; i++)
        pt_matmul(&(pt_matmul_args){.c = own,
                                    .a = own + size,
                                    .b = own + 2 * size,
                                    .rows = SIDE,
                                    .cols = SIDE,
                                    .inner = SIDE,
                                    .form = PT_A_B});
}

static uint64_t best_rate(pt_pool *pool, machine *self, probe *run, size_t amount) {
    double rate = 0;
    for (int i = 0; i < TRIES; i++) {
        const double started = pt_now();
        pt_parallel_for(pool, self->threads, run, self);
        const double seconds = pt_now() - started;
        rate = PT_MAX(rate, (double)amount / seconds);
    }
    return (uint64_t)rate;
}

pontis_error *pt_bench_limits(pt_bench *bench) {
    const size_t threads = bench->conf.threads, floats = 3 * SIDE * SIDE * threads;
    machine self = {.words = pt_bulk_alloc(WORDS * sizeof(uint64_t)),
                    .matrices = pt_bulk_alloc(floats * sizeof(float)),
                    .threads = threads,
                    .sum = 0};
    pt_pool *pool = NULL;
    pontis_error *err = self.words && self.matrices ? pt_pool_new(threads, &pool) : pt_out_of_memory();
    if (!err) {
        for (size_t i = 0; i < WORDS; i++) self.words[i] = i;
        for (size_t i = 0; i < floats; i++) self.matrices[i] = (float)pt_unit(pt_mix(i));
        pt_json_u64(&bench->json, "random_reads_per_second",
                    best_rate(pool, &self, read_at_random, threads * RANDOM_READS));
        pt_json_u64(&bench->json, "bytes_per_second",
                    best_rate(pool, &self, read_in_order, WORDS * sizeof(uint64_t)));
        pt_json_u64(&bench->json, "flops",
                    best_rate(pool, &self, multiply, threads * PRODUCTS * 2 * SIDE * SIDE * SIDE));
    }
    pt_pool_free(pool);
    free(self.words);
    free(self.matrices);
    return err;
}
