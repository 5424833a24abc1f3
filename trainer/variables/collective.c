#include "trainer/variables/collective.h"

#include <limits.h>

#include "common/base/clock.h"
#include "common/base/stop.h"
#include "common/base/text.h"

#ifdef PT_WITH_MPI
#include <mpi.h>
#endif

#define STOP_GRACE 3.0        /* for the others to end their step, and rank 0 to take a checkpoint */
#define FIRST_RANKS_GRACE 0.5 /* it has that checkpoint to take, while a rank that gave up its step waits */
#define SECONDS_TO_BE_HEARD 0.25
#define STOP_TAG 1

struct pt_collective {
    double timeout;
    pt_mpi_rank rank;
    bool broken; /* an operation was abandoned, and any further call into MPI would touch its memory */
    bool has_said_stop, has_joined_devices;
};

/* How an array is combined over the ranks, in place. */
typedef enum { SUM_OF_FLOATS, SUM_OF_WORDS, AND_OF_WORDS } reduction;

#ifdef PT_WITH_MPI

static pontis_error *check(int code) {
    if (code == MPI_SUCCESS) return NULL;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    return PT_ERROR(PT_EUNAVAILABLE, "MPI failed: %s", text);
}

static pontis_error *join_ranks(pt_mpi_rank *out) {
    /* Without mpirun, Open MPI would start a daemon that listens on every interface. */
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    int granted = 0;
    pontis_error *err = check(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &granted));
    if (!err && granted < MPI_THREAD_SERIALIZED)
        err = PT_ERROR(PT_EUNSUPPORTED, "this MPI library does not allow threads");
    if (!err) err = check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    int rank = 0, count = 1, local = 0;
    MPI_Comm machine = MPI_COMM_NULL;
    if (!err) err = check(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    if (!err) err = check(MPI_Comm_size(MPI_COMM_WORLD, &count));
    if (!err)
        err = check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine));
    if (!err) err = check(MPI_Comm_rank(machine, &local));
    *out = (pt_mpi_rank){(uint64_t)rank, (uint64_t)count, (uint64_t)local};
    return err ? err : check(MPI_Comm_free(&machine));
}

static pontis_error *leave_ranks(void) {
    return check(MPI_Finalize());
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows only MPI_Wait() as the end of a request
/* A rank in a long step comes to no reduction, so a stop also goes to each as an empty message. That is never
 * received, and so is found at every look. */
static pontis_error *share_stop(pt_collective *collective) {
    pontis_error *stop = pt_check_stop();
    for (int rank = 0; stop && !collective->has_said_stop && rank < (int)collective->rank.count; rank++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (MPI_Isend(NULL, 0, MPI_BYTE, rank, STOP_TAG, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
            MPI_Request_free(&request);
    }
    collective->has_said_stop = stop != NULL;
    int is_told = 0;
    pontis_error *err =
        check(MPI_Iprobe(MPI_ANY_SOURCE, STOP_TAG, MPI_COMM_WORLD, &is_told, MPI_STATUS_IGNORE));
    if (!err && is_told) err = PT_ERROR(PT_ECANCELLED, "another rank was told to stop");
    return pt_error_first(stop, err);
}

/* A blocking call has no deadline, and spins. */
static pontis_error *all_reduce(pt_collective *collective, reduction kind, void *data, size_t count) {
    MPI_Request request = MPI_REQUEST_NULL;
    pontis_error *err =
        check(MPI_Iallreduce(MPI_IN_PLACE, data, (int)count, kind == SUM_OF_FLOATS ? MPI_FLOAT : MPI_UINT64_T,
                             kind == AND_OF_WORDS ? MPI_BAND : MPI_SUM, MPI_COMM_WORLD, &request));
    const double started = pt_now();
    double unsignalled = started;
    for (int done = 0; !err;) {
        err = check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
        if (err || done) break;
        pontis_error *stop = share_stop(collective);
        if (!stop) unsignalled = pt_now();
        if (stop && pt_now() - unsignalled > (collective->rank.own ? STOP_GRACE : FIRST_RANKS_GRACE))
            return stop;
        pt_error_free(stop);
        if (!pt_poll_again(started, collective->timeout))
            err = PT_ERROR(PT_ETIMEOUT, "gave up after %s (--step_timeout): another rank is stuck or gone",
                           pt_seconds_text(pt_now() - started).text);
    }
    return err;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

#else

static pontis_error *without_mpi(void) {
    return PT_ERROR(PT_EUNSUPPORTED,
                    "--collective needs Open MPI, and this build was made without it: install "
                    "libopenmpi-dev and openmpi-bin, and build again");
}

#define join_ranks(out) without_mpi()
#define leave_ranks() without_mpi()
#define share_stop(collective) without_mpi()
#define all_reduce(collective, kind, data, count) ((void)(kind), (void)(data), (void)(count), without_mpi())

#endif

static pontis_error *reduce(pt_collective *collective, reduction kind, void *data, size_t count,
                            const char *purpose) {
    pontis_error *err = collective->broken ? PT_ERROR(PT_EUNAVAILABLE, "an earlier exchange failed")
                                           : all_reduce(collective, kind, data, count);
    collective->broken = err != NULL;
    return pt_error_prefix(err, "waiting for the other ranks over %s", purpose);
}

pontis_error *pt_collective_start(double timeout, pt_collective **out, pt_mpi_rank *rank) {
    *out = NULL;
    pontis_error *err = join_ranks(rank);
    if (err) return err;
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_collective){.timeout = timeout, .rank = *rank};
    return NULL;
}

pontis_error *pt_collective_agree(pt_collective *collective, uint64_t value, const char *what) {
    /* Becomes the bits that are set on every rank, and those that are clear on all. */
    uint64_t common[] = {value, ~value};
    pontis_error *err = reduce(collective, AND_OF_WORDS, common, PT_COUNT(common), what);
    if (err || (common[0] | common[1]) == UINT64_MAX) return err;
    return PT_ERROR(PT_EMISMATCH, "the ranks differ in %s", what);
}

pontis_error *pt_collective_share(pt_collective *collective, uint64_t *value, const char *what) {
    if (collective->rank.own) *value = 0;
    return reduce(collective, SUM_OF_WORDS, value, 1, what);
}

pontis_error *pt_collective_any(pt_collective *collective, bool *first, bool *second) {
    uint64_t counts[] = {*first, *second};
    pontis_error *err = reduce(collective, SUM_OF_WORDS, counts, PT_COUNT(counts), "a step");
    *first = counts[0] > 0;
    *second = counts[1] > 0;
    return err;
}

pontis_error *pt_collective_check_stop(pt_collective *collective) {
    pontis_error *stop = share_stop(collective);
    /* A message moves only during calls into MPI. Rank 0 has a checkpoint to take instead. */
    for (const double started = pt_now();
         stop && collective->rank.own && pt_poll_again(started, SECONDS_TO_BE_HEARD);)
        pt_error_free(share_stop(collective));
    return stop;
}

/* A rank that exits without MPI_Finalize() makes mpirun end the others. MPI_Abort() would do that too, but
 * before this rank has said why. Under a launcher that lets the others live, their deadlines end them. */
pontis_error *pt_collective_finish(pt_collective *collective, bool failed) {
    pontis_error *err = NULL;
    if (collective && !failed) {
        err = pt_collective_agree(collective, 0, "the end of the job");
        if (!err) err = leave_ranks();
    }
    free(collective);
    return err;
}

/* Every rank gets the same sums and takes the same step, so the copies never drift apart. */
static pontis_error *combine(void *collective, pt_weights *weights, uint64_t *examples) {
    pontis_error *err = reduce(collective, SUM_OF_WORDS, examples, 1, "a step");
    if (err) return err;
    return weights->device ? pt_device_all_reduce(weights->device, weights->sums, weights->size)
                           : reduce(collective, SUM_OF_FLOATS, weights->sums, weights->size, "a gradient");
}

/* NCCL's id goes from rank 0 to the others as a sum with their zeros. */
static pontis_error *join_devices(pt_collective *collective, pt_device *device) {
    if (collective->has_joined_devices) return NULL;
    collective->has_joined_devices = true;
    uint64_t id[PT_RANK_ID_WORDS] = {0};
    pontis_error *err = collective->rank.own ? NULL : pt_device_make_id(device, id);
    if (!err) err = reduce(collective, SUM_OF_WORDS, id, PT_COUNT(id), "their GPUs");
    return err ? err : pt_device_join(device, id, collective->rank.own, collective->rank.count);
}

pontis_error *pt_collective_combine_steps(pt_collective *collective, pt_variables *variables) {
    const pt_weights *weights = variables->weights;
    if (weights->size > INT_MAX)
        return PT_ERROR(PT_ELIMIT, "--collective takes at most %d weights, and this model has %zu", INT_MAX,
                        weights->size);
    variables->combine = combine;
    variables->ranks = collective;
    pontis_error *err = pt_collective_agree(collective, weights->device != NULL, "--device");
    return err || !weights->device ? err : join_devices(collective, weights->device);
}

pontis_error *pt_collective_variables_new(pt_collective *collective, pt_weights *weights,
                                          pt_table_store *store, pt_variables **out) {
    *out = NULL;
    const pt_table_store_plan *plan = &store->plan;
    if (plan->table_count > PT_DENSE_TABLE + 1)
        return PT_ERROR(PT_EINVAL,
                        "this model has row tables, such as %s, and --collective shares only dense weights: "
                        "start parameter servers for the rows, and add --ps_num",
                        plan->tables[PT_DENSE_TABLE + 1].name);
    pontis_error *err = pt_local_variables_new(weights, store, out);
    return err ? err : pt_collective_combine_steps(collective, *out);
}
