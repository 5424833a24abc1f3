/* Training under MPI: every rank has the dense weights, and each step
 * all-reduces the dense gradient, over NCCL on a device. In a build without MPI, starting says so. */
#pragma once

#include "trainer/variables/variables.h"

typedef struct pt_collective pt_collective;

typedef struct {
    uint64_t own, count;
    uint64_t local; /* among those on this machine */
} pt_mpi_rank;

/* Call it before any other thread starts. No later wait for the other ranks lasts over `timeout` seconds,
 * or over a few after a stop signal. */
pontis_error *pt_collective_start(double timeout, pt_collective **out, pt_mpi_rank *rank);
/* A barrier that also fails, on every rank and naming `what`, unless all give the same value. */
pontis_error *pt_collective_agree(pt_collective *collective, uint64_t value, const char *what);
/* A barrier after which every rank has rank 0's value. */
pontis_error *pt_collective_share(pt_collective *collective, uint64_t *value, const char *what);
/* A barrier after which each of two flags is set on every rank if it was on any. */
pontis_error *pt_collective_any(pt_collective *collective, bool *first, bool *second);
/* For within a step. Fails if this rank is to stop, which it tells the others, or if one has told it. */
pontis_error *pt_collective_check_stop(pt_collective *collective);
/* After a success, waits for the other ranks. After a failure, sees that the whole job ends. */
pontis_error *pt_collective_finish(pt_collective *collective, bool failed);

/* From now on each push first sums the dense gradient and the examples over the ranks. */
pontis_error *pt_collective_combine_steps(pt_collective *collective, pt_variables *variables);
/* Like pt_local_variables_new(). Weights with row tables are refused: those need parameter servers. */
pontis_error *pt_collective_variables_new(pt_collective *collective, pt_weights *weights,
                                          pt_table_store *store, pt_variables **out);
