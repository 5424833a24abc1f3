#include <stdio.h>

#include "client/conf.h"
#include "common/file.h"
#include "common/log.h"
#include "common/program.h"
#include "trainer/model_file.h"
#include "trainer/report.h"

typedef struct {
    pontis_conf conf;
    pt_settings settings;
    enum { MODE_TRAIN, MODE_EVALUATE } mode;
    const char *model_dir;
    bool overwrite;

    pt_model_dir dir;
    pt_model_file saved;
    pontis_graph *graph;
    pt_trainer trainer;
    pt_store *store;
    pt_buffer result;
} trainer_run;

static const pt_option run_table[] = {
    {"model_dir", PT_OPTION_TEXT, offsetof(trainer_run, model_dir), "DIR",
     .help = "Where model.bin and result.json go."},
    {"mode", PT_OPTION_CHOICE, offsetof(trainer_run, mode), "train|evaluate", "train",
     .help = "Train a model, or score the one in model_dir."},
    {"overwrite", PT_OPTION_FLAG, offsetof(trainer_run, overwrite), .help = "Replace an earlier run there."},
    {0},
};

static const char usage[] =
    "Usage: graph_trainer GRAPH --model NAME --model_dir DIR [OPTIONS]\n\n"
    "Trains on the train nodes, keeps the model that does best on the valid ones, and prints its\n"
    "scores as JSON. GRAPH is --data_dir, or --zk_addr and --zk_path, or --servers.\n";

static void log_plan(const pt_trainer *trainer) {
    const uint64_t *seeds = trainer->objective.seeds;
    pt_log(PT_LOG_INFO, "graph: build %016" PRIx64, pontis_graph_fingerprint(trainer->graph));
    pt_log(PT_LOG_INFO, "inputs: %s%s", (const char *)trainer->inputs.summary.data,
           trainer->inputs.normalize ? ", each row scaled to an L1 norm of 1" : "");
    pt_log(PT_LOG_INFO, "labels: %zu classes; %s train, %s valid and %s test nodes",
           trainer->objective.outputs, pt_count_text(seeds[PONTIS_SPLIT_TRAIN]).text,
           pt_count_text(seeds[PONTIS_SPLIT_VALID]).text, pt_count_text(seeds[PONTIS_SPLIT_TEST]).text);
    pt_log(PT_LOG_INFO, "model: %s, fan-outs %s, %s weights", trainer->settings->model,
           trainer->settings->fanouts, pt_count_text(trainer->weights.size).text);
}

static pontis_error *open_trainer(trainer_run *run) {
    pontis_error *err = pt_trainer_init(&run->trainer, &run->settings);
    if (!err) err = pontis_graph_open(&run->conf, &run->graph);
    if (!err) err = pt_trainer_open(&run->trainer, run->graph, run->conf.threads);
    if (!err) err = pt_store_from_weights(&run->trainer.weights, &run->settings.optimizer, &run->store);
    if (!err) err = pt_local_variables_new(&run->trainer.weights, run->store, &run->trainer.variables);
    if (!err) log_plan(&run->trainer);
    return err;
}

/* Scores always come from the file, so they are those of the model that the user is left with. */
static pontis_error *score_saved(trainer_run *run, const pt_training *training) {
    pt_report report = {.training = training, .best_epoch = run->saved.epoch};
    pontis_error *err = pt_model_file_weights(&run->saved, &run->trainer);
    const pt_weights *weights = &run->trainer.weights;
    const pt_row_update saved = {PT_DENSE_TABLE,      PT_ASSIGN,           0,
                                 weights->dense_rows, weights->dense_keys, weights->values};
    if (!err) err = pt_store_update(run->store, &saved, 1);
    if (!err) err = pt_report_score(&report, &run->trainer);
    if (!err && !training && !report.scores[PONTIS_SPLIT_VALID].examples &&
        !report.scores[PONTIS_SPLIT_TEST].examples)
        err = PT_ERROR(PT_EDATA, "there is nothing to score: no labelled node is in the valid or test split");
    return err ? err : pt_report_json(&report, &run->result);
}

static pontis_error *train(trainer_run *run) {
    pt_training training;
    pontis_error *err = pt_model_dir_require_unused(&run->dir);
    if (!err) err = open_trainer(run);
    if (!err) err = pt_train(&run->trainer, &run->dir, &training);
    if (!err) err = pt_model_file_read(&run->saved, run->dir.model_path);
    if (!err) err = score_saved(run, &training);
    return err ? err : pt_file_write(run->dir.result_path, run->result.data, run->result.size);
}

static pontis_error *evaluate(trainer_run *run) {
    pontis_error *err = pt_model_file_read(&run->saved, run->dir.model_path);
    if (!err) err = pt_model_file_settings(&run->saved, &run->settings);
    if (!err) err = open_trainer(run);
    return err ? err : score_saved(run, NULL);
}

static pontis_error *run_mode(pt_program *program, void *context) {
    (void)program;
    trainer_run *run = context;
    if (!run->model_dir || !*run->model_dir) return PT_ERROR(PT_EINVAL, "--model_dir is required");
    pontis_error *err = pt_model_dir_init(&run->dir, run->model_dir, run->overwrite);
    if (!err) err = run->mode == MODE_TRAIN ? train(run) : evaluate(run);
    if (!err) fputs(run->result.data, stdout);
    pt_buffer_free(&run->result);
    pt_variables_free(run->trainer.variables);
    pt_store_free(run->store);
    pt_trainer_close(&run->trainer);
    pontis_graph_close(run->graph);
    pt_model_file_free(&run->saved);
    pt_model_dir_free(&run->dir);
    return err;
}

int main(int argc, char **argv) {
    trainer_run run = {0};
    pt_options run_options = {.title = "The run", .table = run_table, .values = &run};
    pt_conf_init(&run.conf);
    pt_settings_init(&run.settings);
    pt_buffer help = {0};
    pt_program program = {
        .name = "graph_trainer",
        .usage = pt_catalog_usage(&help, usage, (const pt_catalog *[]){&pt_models, &pt_tasks, NULL}),
        .tables = {&run_options, &run.settings.model_options, &run.settings.training_options,
                   &run.conf.options}};
    const int status = pt_program_main(&program, argc, argv, run_mode, &run);
    pt_buffer_free(&help);
    return status;
}
