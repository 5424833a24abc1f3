/* How broad a walk must be. That depends on the rows and on the queries, so it is measured: an audit takes a
 * query with its exact answer, and sees how much of that is found by walks of rising breadth. */
#pragma once

#include "trainer/search/vector_search.h"

#define PT_FIRST_AUDITS 128 /* before which no breadth is chosen */
#define PT_KEPT_AUDITS 512
#define PT_BREADTHS 20

typedef struct {
    float recalls[PT_BREADTHS], costs[PT_BREADTHS]; /* a scan costs 1 */
} pt_audit;

typedef struct {
    uint64_t breadth; /* 0 for a scan */
    double cost;      /* of the mean walk, where a scan costs 1 */
} pt_effort;

/* Zeroed is empty. */
typedef struct {
    size_t count; /* of all audits so far */
    pt_audit latest[PT_KEPT_AUDITS];
} pt_calibration;

/* Gives the matches that a search of this breadth finds, in any order. */
typedef pontis_error *pt_walk_trial(const void *context, const pt_vector_query *query, size_t breadth,
                                    pt_best *best, double *cost);

/* `exact` is sorted. It tries no walks that are much broader than `usual`, unless that is 0. */
pontis_error *pt_audit_run(const pt_vector_query *query, const pt_best *exact, size_t usual,
                           pt_walk_trial *trial, const void *context, pt_audit *out);
void pt_calibration_add(pt_calibration *calibration, const pt_audit *audit);
/* The least that finds 95% of the exact matches, with room for the chance in the audits. It is a scan if no
 * walk does that for less. */
pt_effort pt_calibration_effort(const pt_calibration *calibration);
