#include <stdlib.h>
#include <unistd.h>

#include "common/cli/program.h"
#include "tests/unit/check.h"
#include "trainer/job/role.h"

#define CLUSTER(chief)                                                                                       \
    "TF_CONFIG={\"cluster\":{" chief "\"worker\":[\"a:1\",\"b:1\"],\"ps\":[\"c:1\",\"d:1\",\"e:1\"]},"
#define BY_INDEX(a, b)                                                                                       \
    "TF_CONFIG={\"cluster\":{\"worker\":{\"" a "\":\"a:1\",\"" b "\":\"b:1\"},\"ps\":{\"0\":\"c:1\"}},"
#define CHIEF "\"chief\":[\"z:1\"],"
#define TASK(type, index) "\"task\":{\"type\":\"" type "\",\"index\":" #index "}}"
#define MPI(rank, size) "OMPI_COMM_WORLD_RANK=" #rank " OMPI_COMM_WORLD_SIZE=" #size
#define SLURM(rank, size) "SLURM_PROCID=" #rank " SLURM_NTASKS=" #size

enum { TRAINER, SERVER };

typedef struct {
    bool is_server;
    const char *options, *environment; /* words, between spaces */
    const char *wanted;
} example;

static size_t split(char *text, char **words) {
    size_t count = 0;
    for (char *word = NULL; (word = strsep(&text, " "));)
        if (*word) words[count++] = word;
    return count;
}

/* Describes the place that a process finds, as "worker 1, 3+2+0": the workers, servers and evaluators. */
static pontis_error *resolve(const example *given, char description[64]) {
    char options[512], environment[512], *words[16];
    snprintf(options, sizeof options, "%s", given->options);
    snprintf(environment, sizeof environment, "%s", given->environment);
    clearenv();
    for (size_t i = split(environment, words); i--;) putenv(words[i]);
    pt_job_place place;
    pt_job_place_init(&place);
    pt_program program = {.tables = {&place.options}};
    assert_ok(pt_options_set_defaults(&place.options));
    pontis_error *err = pt_program_parse(&program, split(options, words), (const char *const *)words);
    if (!err) err = pt_job_place_resolve(&place, given->is_server);
    snprintf(description, 64, "%s %" PRIu64 ", %" PRIu64 "+%" PRIu64 "+%d", pt_job_role_names[place.role],
             place.task_index, place.worker_num, place.ps_num, place.evaluator);
    clearenv();
    pt_options_free(&place.options);
    pt_arena_free(&program.memory);
    return err;
}

static void places_come_from_options_and_then_the_environment(void **state) {
    (void)state;
    static const example examples[] = {
        {TRAINER, "", "", "worker 0, 1+0+0"},
        {TRAINER, "--job_name chief --worker_num 3 --ps_num 2", "", "worker 0, 3+2+0"},
        {TRAINER, "--task_index 2 --worker_num 3 --ps_num 2 --evaluator", "", "worker 2, 3+2+1"},
        {TRAINER, "--job_name evaluator --worker_num 3 --ps_num 2", "", "evaluator 0, 3+2+1"},
        {SERVER, "--ps_num 1", "", "ps 0, 1+1+0"},

        {TRAINER, "", CLUSTER("") TASK("worker", 1), "worker 1, 2+3+0"},
        {TRAINER, "", CLUSTER(CHIEF) TASK("worker", 1), "worker 2, 3+3+0"},
        {TRAINER, "", CLUSTER(CHIEF) TASK("chief", 0), "worker 0, 3+3+0"},
        {TRAINER, "", CLUSTER("\"master\":[\"z:1\"],") TASK("master", 0), "worker 0, 3+3+0"},
        {TRAINER, "", CLUSTER("\"evaluator\":[\"z:1\"],") TASK("worker", 0), "worker 0, 2+3+1"},
        {TRAINER, "", CLUSTER("") TASK("evaluator", 0), "evaluator 0, 2+3+1"},
        {SERVER, "", CLUSTER(CHIEF) TASK("ps", 2), "ps 2, 3+3+0"},
        {TRAINER, "--task_index 0 --ps_num 1", CLUSTER(CHIEF) TASK("worker", 1), "worker 0, 3+1+0"},
        {TRAINER, "--job_name evaluator", CLUSTER(CHIEF) TASK("worker", 1), "evaluator 0, 3+3+1"},
        {TRAINER, "", CLUSTER("") TASK("worker", 1) " " MPI(4, 5), "worker 1, 2+3+0"},
        {TRAINER, "", BY_INDEX("1", "0") TASK("worker", 1), "worker 1, 2+1+0"},
        {TRAINER, "--worker_num 8", BY_INDEX("0", "7") TASK("worker", 7), "worker 7, 8+1+0"},
        {SERVER, "", BY_INDEX("0", "7") TASK("ps", 0), "ps 0, 2+1+0"},
        {TRAINER, "", "TF_CONFIG={}", "worker 0, 1+0+0"},

        {TRAINER, "", SLURM(3, 4), "worker 0, 1+0+0"},
        {TRAINER, "--ps_num 2", SLURM(3, 4), "worker 3, 4+2+0"},
        {TRAINER, "--ps_num 2", SLURM(1, 8) " SLURM_STEP_NUM_TASKS=2", "worker 1, 2+2+0"},
        {TRAINER, "--ps_num 2", SLURM(0, 8) " " MPI(2, 3), "worker 2, 3+2+0"},
        {TRAINER, "--ps_num 2", "PMI_RANK=1 PMI_SIZE=2", "worker 1, 2+2+0"},
        {TRAINER, "--ps_num 2 --evaluator", MPI(1, 3), "worker 1, 2+2+1"},
        {TRAINER, "--ps_num 2 --evaluator", MPI(2, 3), "evaluator 0, 2+2+1"},
        {TRAINER, "--ps_num 2 --evaluator --job_name worker", MPI(2, 3), "worker 2, 3+2+1"},
        {TRAINER, "--ps_num 2 --task_index 1 --worker_num 2", SLURM(0, 8), "worker 1, 2+2+0"},
        {SERVER, "--ps_num 2", MPI(1, 2), "ps 1, 1+2+0"},
    };
    for (size_t e = 0; e < PT_COUNT(examples); e++) {
        char description[64];
        assert_ok(resolve(&examples[e], description));
        assert_string_equal(description, examples[e].wanted);
    }
}

static void impossible_places_are_refused(void **state) {
    (void)state;
    static const example examples[] = {
        {TRAINER, "--worker_num 2 --task_index 0", "", "--collective"},
        {TRAINER, "--evaluator", "", "--collective"},
        {TRAINER, "--ps_num 257", "", "from 0 to 256"},
        {TRAINER, "--job_name boss", "", "not \"boss\""},
        {TRAINER, "--job_name ps --ps_num 1", "", "played by graph_ps"},
        {SERVER, "--job_name chief --ps_num 1", "", "played by graph_trainer"},
        {SERVER, "", SLURM(0, 2), "--ps_num must say"},
        {SERVER, "--ps_num 2", "", "which ps of 2"},
        {TRAINER, "--ps_num 1 --worker_num 2", "", "which worker of 2"},
        {TRAINER, "--ps_num 1 --worker_num 2 --task_index 2", "", "there is no worker 2"},
        {TRAINER, "--ps_num 1 --worker_num 2 --task_index 1 --job_name chief", "", "there is no chief 1"},
        {SERVER, "--ps_num 2", MPI(2, 3), "there is no ps 2"},
        {TRAINER, "--ps_num 1 --evaluator", MPI(0, 1), "leaves no worker"},
        {TRAINER, "--ps_num 1", MPI(x, 2), "OMPI_COMM_WORLD_RANK=x"},
        {TRAINER, "", "TF_CONFIG={", "TF_CONFIG: "},
        {TRAINER, "", BY_INDEX("0", "7") TASK("worker", 0), "give --worker_num"},
        {TRAINER, "", BY_INDEX("0", "x") TASK("worker", 0), "no index"},
        {TRAINER, "", "TF_CONFIG=[]", "must be an object"},
        {TRAINER, "", "TF_CONFIG={\"cluster\":{\"ps\":2}}", "TF_CONFIG: "},
        {TRAINER, "", CLUSTER("\"chief\":[1,2],") TASK("chief", 0), "at most one chief"},
        {TRAINER, "", CLUSTER(CHIEF) TASK("worker", 2), "there is no worker 3"},
    };
    for (size_t e = 0; e < PT_COUNT(examples); e++) {
        char description[64];
        assert_error(resolve(&examples[e], description), PT_EINVAL, examples[e].wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_come_from_options_and_then_the_environment),
        cmocka_unit_test(impossible_places_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
