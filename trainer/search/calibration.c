#include "trainer/search/calibration.h"

#include <math.h>

#define RECALL 0.96
#define STANDARD_ERRORS 2
#define HEADROOM 4

/* 16, 24, 32, 48, ... */
static size_t breadth_at(size_t step) {
    return (size_t)(step % 2 ? 24 : 16) << step / 2;
}

/* A row that ties with the last exact match is as good as that one. */
static float recall_of(const pt_best *found, const pt_best *exact) {
    size_t hits = 0;
    for (size_t i = 0; i < found->count && exact->count; i++)
        hits += found->matches[i].score >= exact->matches[exact->count - 1].score;
    return hits < exact->count ? (float)hits / (float)exact->count : 1;
}

pontis_error *pt_audit_run(const pt_vector_query *query, const pt_best *exact, size_t usual,
                           pt_walk_trial *trial, const void *context, pt_audit *out) {
    pt_best found = {.matches = malloc(exact->capacity * sizeof(pt_match)), .capacity = exact->capacity};
    pontis_error *err = found.matches ? NULL : pt_out_of_memory();
    float recall = 0;
    double cost = 0;
    for (size_t step = 0; !err && step < PT_BREADTHS; step++) {
        if (recall < 1 && (!usual || !step || breadth_at(step) <= HEADROOM * usual)) {
            found.count = 0;
            err = trial(context, query, breadth_at(step), &found, &cost);
            recall = cost >= 1 ? 1 : recall_of(&found, exact); /* one that gave up is followed by a scan */
        } else {
            cost = fmin(2, cost * M_SQRT2);
        }
        out->recalls[step] = recall;
        out->costs[step] = (float)cost;
    }
    free(found.matches);
    return err;
}

void pt_calibration_add(pt_calibration *calibration, const pt_audit *audit) {
    calibration->latest[calibration->count++ % PT_KEPT_AUDITS] = *audit;
}

pt_effort pt_calibration_effort(const pt_calibration *calibration) {
    const size_t count = PT_MIN(calibration->count, PT_KEPT_AUDITS);
    for (size_t step = 0; count >= PT_FIRST_AUDITS && step < PT_BREADTHS; step++) {
        /* One made-up query that finds nothing stands for the rare ones that no audit has met. */
        const double queries = (double)count + 1;
        double missed = 1, squares = 1, cost = 0;
        for (size_t i = 0; i < count; i++) {
            const double miss = 1 - calibration->latest[i].recalls[step];
            missed += miss;
            squares += miss * miss;
            cost += calibration->latest[i].costs[step] / (double)count;
        }
        const double mean = missed / queries,
                     error = sqrt(fmax(0, squares / queries - mean * mean) / (double)count);
        if (cost >= 1) break;
        if (1 - mean - STANDARD_ERRORS * error >= RECALL) return (pt_effort){breadth_at(step), cost};
    }
    return (pt_effort){.cost = 1};
}
