/* graph_trainer: reads the options, takes this process's place in its job, and runs the mode that is asked
 * for. */

#include "common/cli/program.h"
#include "trainer/loop/evaluator.h"
#include "trainer/loop/saved.h"
#include "trainer/loop/worker.h"
#include "trainer/tasks/catalog.h"

static const char usage[] =
    "Usage: graph_trainer GRAPH --model NAME --model_dir DIR [OPTIONS]\n\n"
    "Trains on the train split, keeps the model that does best on the valid one, and prints its\n"
    "scores as JSON. GRAPH is --data_dir, or --zk_addr and --zk_path, or --servers.\n";

/* Or --mode evaluate --id_file would seem to score those nodes, and score all. */
static pontis_error *refuse_other_modes_options(const pt_run_options *run_options) {
    static const char *const names[] = {"output", "format", "export_types", "id_file"};
    for (size_t i = 0; run_options->mode != PT_MODE_EXPORT && i < PT_COUNT(names); i++)
        if (pt_options_given(&run_options->options, names[i]))
            return PT_ERROR(PT_EINVAL, "--%s has no effect without --mode export", names[i]);
    return run_options->follow_updates && run_options->mode != PT_MODE_TRAIN
               ? PT_ERROR(PT_EINVAL, "--follow_updates is for training: any other --mode reads one version")
               : NULL;
}

static pontis_error *take_rank(pt_session *session, pt_mpi_rank *rank) {
    pt_job_place *place = &session->place;
    if (place->evaluator || pt_options_given(&place->options, "worker_num"))
        return PT_ERROR(PT_EINVAL, "with --collective the ranks of mpirun are the workers: it takes no "
                                   "--worker_num or --evaluator");
    pontis_error *err = pt_job_place_check_replicas(place);
    if (!err && place->ps_num) err = pt_options_set(&session->run_options.options, "sync", "true");
    if (!err) err = pt_collective_start(place->step_timeout, &session->collective, rank);
    place->task_index = rank->own;
    place->worker_num = rank->count;
    place->is_collective = true;
    return err;
}

static pontis_error *find_place(pt_session *session, pt_mpi_rank *rank) {
    const pt_run_options *run_options = &session->run_options;
    pt_job_place *place = &session->place;
    if (run_options->mode == PT_MODE_EXPORT) return NULL; /* its workers need no job */
    if (run_options->mode == PT_MODE_EVALUATE)
        return place->ps_num || run_options->collective
                   ? PT_ERROR(PT_EINVAL,
                              "--mode evaluate is one process: it takes no --ps_num or --collective")
                   : NULL;
    if (run_options->collective) return take_rank(session, rank);
    pontis_error *err = pt_job_place_resolve(place, false);
    if (!err && run_options->sync && !place->ps_num)
        err = PT_ERROR(PT_EINVAL, "--sync is for workers with parameter servers: give --ps_num, or use "
                                  "--accumulate_steps or --collective");
    return err;
}

/* The device comes before the job, so that a process without one is never counted on. */
static pontis_error *take_place(pt_session *session) {
    const pt_run_options *run_options = &session->run_options;
    pt_job_place *place = &session->place;
    pt_mpi_rank rank = {.count = 1};
    pontis_error *err = find_place(session, &rank);
    if (!err)
        err = pt_device_options_open(&session->device_options, session->collective ? &rank.local : NULL,
                                     place->step_timeout, &session->device);
    if (err || run_options->mode != PT_MODE_TRAIN || !place->ps_num) return err;
    return pt_job_open(place, session->conf.zk_addr, session->conf.zk_path, &session->conf.security,
                       run_options->model_dir, NULL, &session->job);
}

static pontis_error *run(pt_program *program, void *context) {
    (void)program;
    pt_session *session = context;
    const pt_run_options *run_options = &session->run_options;
    if (!run_options->model_dir || !*run_options->model_dir)
        return PT_ERROR(PT_EINVAL, "--model_dir is required");
    pt_exit_on_stop_signals(); /* until there is something to save or to clear away */
    pontis_error *err = refuse_other_modes_options(run_options);
    pt_model_dir_init(&session->dir, run_options->model_dir);
    pt_index_init(&session->index, run_options->model_dir);
    if (!err) err = take_place(session);
    if (!err && run_options->mode != PT_MODE_TRAIN)
        err = pt_saved_run(session);
    else if (!err)
        err = session->place.role == PT_EVALUATOR ? pt_evaluator_run(session) : pt_worker_run(session);
    err = pt_job_close(session->job, err);
    if (session->collective)
        err = pt_error_first(err, pt_collective_finish(session->collective, err != NULL));
    if (!err && session->result.size) fputs(session->result.data, stdout);
    pt_session_close(session);
    return err;
}

int main(int argc, char **argv) {
    pt_session session = {0};
    pt_conf_init(&session.conf);
    pt_settings_init(&session.settings);
    pt_run_options_init(&session.run_options);
    pt_job_place_init(&session.place);
    pt_device_options_init(&session.device_options);
    pt_buffer help = {0};
    pt_program program = {.name = "graph_trainer",
                          .usage = pt_trainer_usage(&help, usage),
                          .tables = {&session.run_options.options, &session.settings.model_options,
                                     &session.settings.training_options, &session.device_options.options,
                                     &session.conf.options, &session.place.options}};
    const int status = pt_program_main(&program, argc, argv, run, &session);
    pt_buffer_free(&help);
    return status;
}
