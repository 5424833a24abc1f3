/* graph_predictor: its options, and where its predictions go. */
#include "common/cli/program.h"
#include "tools/predictor/new_pairs.h"
#include "trainer/serving/server.h"

#define PARQUET_ENDING ".parquet"

typedef struct {
    pt_session session;
    const char *pair_file, *output;
    bool overwrite;
    pt_partition_settings spelling;
    pt_serving_settings serving;
    pt_http_settings http;
    pt_options model_options, serving_options, http_options, file_options, spelling_options;
} predictor;

#define AT(member) offsetof(predictor, member)

static const char usage[] =
    "Usage: graph_predictor GRAPH --model_dir DIR [--listen HOST:PORT]\n"
    "       graph_predictor GRAPH --model_dir DIR --pair_file FILE [--output FILE]\n\n"
    "Serves a model's embeddings, predictions and recommendations over HTTP until interrupted. Once it is\n"
    "ready it prints \"serving HOST:PORT\". With --pair_file it predicts for a table of pairs instead, with "
    "a\n"
    "model of --task edge, or of --task link with --pair_head.\n"
    "GRAPH is --data_dir, or --zk_addr and --zk_path, or --servers.\n";

static const pt_option model_table[] = {
    {"model_dir", PT_OPTION_TEXT, AT(serving.model_dir), "DIR", .help = "The folder of a trained model."},
    {0},
};

static const pt_option file_table[] = {
    {"pair_file", PT_OPTION_TEXT, AT(pair_file), "[SRC_TYPE:TYPE:DST_TYPE=]FILE",
     .help =
         "A table as graph_partition takes for --edges: src, dst, perhaps time and type, and the columns of "
         "--example_features."},
    {"output", PT_OPTION_TEXT, AT(output), "FILE",
     .help = "Where the predictions go, as Parquet if it ends in .parquet and else with tabs between cells. "
             "Without it they are printed."},
    {"overwrite", PT_OPTION_FLAG, AT(overwrite), .help = "Replace that file if it exists."},
    {0},
};

static const pt_option spelling_table[] = {
    {"columns", PT_OPTION_LIST, AT(spelling.columns), "A,B,...", .help = "Its columns, if it has no header."},
    {"column", PT_OPTION_LIST, AT(spelling.column), "NAME:ROLE",
     .help = "Read a column as src, dst, type, time or weight."},
    {"vector", PT_OPTION_LIST, AT(spelling.vector), "NAME=PATTERN",
     .help = "Read several columns as one vector."},
    {"delimiter", PT_OPTION_CHOICE, AT(spelling.delimiter), "auto|comma|tab|semicolon|bar|spaces|colons|hive",
     .help = "What separates cells."},
    {"header", PT_OPTION_LIST, AT(spelling.header), "auto|yes|no", .help = "Whether it has one."},
    {"skip_rows", PT_OPTION_LIST, AT(spelling.skip_rows), "N", .help = "Lines to pass over at its top."},
    {"comments", PT_OPTION_LIST, AT(spelling.comments), "auto|yes|no", .help = "Whether it has comments."},
    {"ids", PT_OPTION_CHOICE, AT(spelling.ids), "auto|text|integers",
     .help = "How an id such as 2.0 is read."},
    {"no_quotes", PT_OPTION_FLAG, AT(spelling.no_quotes), .help = "Take \" as an ordinary character."},
    {"backslash_escapes", PT_OPTION_FLAG, AT(spelling.backslash_escapes),
     .help = "Inside quotes, read \\\" as \"."},
    {"decimal", PT_OPTION_CHOICE, AT(spelling.decimal), "auto|point|comma", .help = "The decimal mark."},
    {"encoding", PT_OPTION_TEXT, AT(spelling.encoding), "NAME", .help = "Of text that is not UTF-8."},
    {"date_format", PT_OPTION_TEXT, AT(spelling.date_format), "FORMAT",
     .help = "Of dates, such as %d/%m/%Y."},
    {"time_unit", PT_OPTION_CHOICE, AT(spelling.time_unit), "s|ms|us|ns",
     .help = "What the graph counts dates in. Without it, the size of the graph's times tells."},
    {0},
};

static pontis_error *write_bytes(void *file, const void *data, size_t bytes) {
    if (file) return pt_output_write(file, data, bytes);
    return fwrite(data, 1, bytes, stdout) == bytes ? NULL : PT_OS_ERROR(errno, "write to standard output");
}

static pontis_error *write_predictions(predictor *job, const pt_pair_table *table) {
    pt_session *session = &job->session;
    const char *ending = job->output ? strrchr(job->output, '.') : NULL;
    pt_output *file = NULL;
    pontis_error *err = job->output ? pt_output_create(job->output, &file) : NULL;
    pt_prediction_table output = {.objective = &session->model.objective,
                                  .is_parquet = ending && !strcmp(ending, PARQUET_ENDING),
                                  .sink = write_bytes,
                                  .context = file};
    if (!err) err = pt_predict_new_pairs(&session->model, &session->context, table, &output);
    if (!err) err = pt_prediction_table_finish(&output);
    if (!err && file) err = pt_output_publish(file);
    pt_prediction_table_close(&output);
    pt_output_close(file);
    return err;
}

static pontis_error *predict(pt_session *session, const pt_saved_model *saved, void *own) {
    (void)saved;
    predictor *job = own;
    if (!session->model.task->has_pair_head)
        return PT_ERROR(PT_EINVAL,
                        "the model in %s does not score pairs: train with --task edge, or with --task link "
                        "--pair_head",
                        session->dir.folder);
    pt_catch_stop_signals(); /* there is now a temporary folder to remove */
    const pt_edge_inputs *shown = &session->model.example_inputs;
    const pt_pair_inputs inputs = {session->graph, shown->columns.names, shown->reads_weights};
    pt_pair_table table = {0};
    pontis_error *err = pt_options_given(&job->spelling_options, "time_unit")
                            ? NULL
                            : pt_guess_time_unit(&session->model, &job->spelling.time_unit);
    if (!err)
        err = pt_error_prefix(pt_pair_table_open(job->pair_file, job->spelling, &inputs, &table),
                              "reading --pair_file as graph_partition reads --edges");
    if (!err) err = write_predictions(job, &table);
    pt_pair_table_close(&table);
    return err;
}

static pontis_error *refuse_given(const pt_options *options, const char *reason) {
    for (const pt_option *option = options->table; option->name; option++)
        if (pt_options_given(options, option->name))
            return PT_ERROR(PT_EINVAL, "--%s %s", option->name, reason);
    return NULL;
}

static pontis_error *predict_file(predictor *job) {
    static const char reason[] = "is for serving, so it cannot go with --pair_file";
    pt_session *session = &job->session;
    pontis_error *err =
        pt_error_first(refuse_given(&job->serving_options, reason), refuse_given(&job->http_options, reason));
    if (job->output && !job->overwrite && pt_path_inspect(job->output, &err) != PT_PATH_ABSENT)
        return PT_ERROR(PT_EINVAL, "%s exists: choose another --output, or add --overwrite", job->output);
    if (err) return err;
    pt_exit_on_stop_signals();
    err = pt_saved_session_init(session, job->serving.model_dir);
    if (!err)
        err = pt_device_options_open(&session->device_options, NULL, session->place.step_timeout,
                                     &session->device);
    if (!err) err = pt_saved_use(session, predict, job);
    pt_saved_session_close(session);
    return err;
}

static pontis_error *serve(predictor *job) {
    static const char reason[] = "needs --pair_file";
    pontis_conf *conf = &job->session.conf;
    const pt_device_options *device = &job->session.device_options;
    if (strcmp(device->name, "cpu") != 0) return PT_ERROR(PT_EINVAL, "--device %s", reason);
    pontis_error *err = pt_error_first(refuse_given(&job->file_options, reason),
                                       refuse_given(&job->spelling_options, reason));
    if (!err) err = pt_device_options_open(device, NULL, 0, &job->session.device);
    job->serving.precision = device->precision;
    job->serving.is_pinned =
        pt_options_given(&conf->options, "graph_version") && conf->graph_version != PONTIS_NEWEST;
    if (!pt_options_given(&conf->options, "call_timeout")) conf->call_timeout = job->http.request_timeout;
    return err ? err : pt_serve(conf, &job->serving, &job->http);
}

static pontis_error *run(pt_program *program, void *context) {
    (void)program;
    predictor *job = context;
    if (!job->serving.model_dir || !*job->serving.model_dir)
        return PT_ERROR(PT_EINVAL, "--model_dir is required");
    return job->pair_file ? predict_file(job) : serve(job);
}

int main(int argc, char **argv) {
    predictor job = {
        .model_options = {.title = "The model", .table = model_table, .values = &job},
        .http_options = {.title = "HTTP", .table = pt_http_options, .values = &job.http},
        .serving_options = {.title = "Serving", .table = pt_serving_options, .values = &job.serving},
        .file_options = {.title = "Predicting for a table", .table = file_table, .values = &job},
        .spelling_options = {.title = "How the table is written, as for graph_partition",
                             .table = spelling_table,
                             .values = &job}};
    pt_session *session = &job.session;
    pt_conf_init(&session->conf);
    static const char *const for_hosting[] = {"host_shard", "shard_idx", "shard_num", "listen", "advertise"};
    for (size_t i = 0; i < PT_COUNT(for_hosting); i++)
        pt_options_withhold(&session->conf.options, for_hosting[i]);
    pt_device_options_init(&session->device_options);
    pt_program program = {.name = "graph_predictor",
                          .usage = usage,
                          .tables = {&job.model_options, &job.http_options, &job.serving_options,
                                     &job.file_options, &job.spelling_options,
                                     &session->device_options.options, &session->conf.options}};
    return pt_program_main(&program, argc, argv, run, &job);
}
