#include "trainer/options/run_options.h"

#define MEMBER(name) offsetof(pt_run_options, name)

static const pt_option run_options_table[] = {
    {"model_dir", PT_OPTION_TEXT, MEMBER(model_dir), "DIR",
     .help = "Where the model, its checkpoints and result.json go. An unfinished run there is resumed."},
    {"mode", PT_OPTION_CHOICE, MEMBER(mode), "train|evaluate|export", .initial = "train",
     .help = "Train a model, score the one in model_dir, or write its embeddings and predictions."},
    {"output", PT_OPTION_TEXT, MEMBER(output), "DIR",
     .help = "Where an export goes; without it, model_dir/export."},
    {"format", PT_OPTION_CHOICE, MEMBER(format), "npy|tsv|word2vec|parquet", .initial = "npy",
     .help = "The file format of the exported embeddings; parquet is for the predictions too."},
    {"export_types", PT_OPTION_TEXT, MEMBER(export_types), "A,B",
     .help = "Export only nodes of these types."},
    {"id_file", PT_OPTION_TEXT, MEMBER(id_file), "FILE",
     .help = "Export only the nodes in this file, one id a line."},
    {"warm_start", PT_OPTION_TEXT, MEMBER(warm_start), "DIR",
     .help = "Begin with the best model of that run, which may have been on another build of the graph."},
    {"follow_updates", PT_OPTION_FLAG, MEMBER(follow_updates),
     .help = "Move to the newest version of the graph at each epoch, instead of staying on one."},
    {"patience", PT_OPTION_COUNT, MEMBER(patience), "N", .least = 1, .most = 1e9,
     .help = "Stop after this many epochs without a better model."},
    {"overwrite", PT_OPTION_FLAG, MEMBER(overwrite),
     .help = "Replace an earlier run in model_dir, or an earlier export."},
    {"max_steps", PT_OPTION_COUNT, MEMBER(max_steps), "N", .least = 1, .most = 1e12,
     .help = "End after this many steps in all, even within an epoch."},
    {"accumulate_steps", PT_OPTION_COUNT, MEMBER(accumulate_steps), "N", .initial = "1", .least = 1,
     .most = PT_MAX_ACCUMULATED, .help = "Average the gradients of this many batches into one step."},
    {"sync", PT_OPTION_FLAG, MEMBER(sync),
     .help = "With parameter servers, average every worker's gradient each step."},
    {"collective", PT_OPTION_FLAG, MEMBER(collective),
     .help = "Under mpirun, average gradients by all-reduce, without parameter servers."},
    {"checkpoint_steps", PT_OPTION_COUNT, MEMBER(checkpoint_steps), "N", .least = 1, .most = 1e12,
     .help = "Take a checkpoint every N steps."},
    {"checkpoint_secs", PT_OPTION_REAL, MEMBER(checkpoint_secs), "SECONDS", .initial = "600", .least = 0.001,
     .most = 1e9, .help = "Take a checkpoint at least this often."},
    {"keep_checkpoints", PT_OPTION_COUNT, MEMBER(keep_checkpoints), "N", .initial = "2", .least = 1,
     .most = 10000, .help = "Keep the last N checkpoints, besides the best."},
    {"log_steps", PT_OPTION_COUNT, MEMBER(log_steps), "N", .initial = "100", .least = 1, .most = 1e12,
     .help = "Write scalars to model_dir/logs every N steps."},
    {0},
};

void pt_run_options_init(pt_run_options *run_options) {
    *run_options =
        (pt_run_options){.options = {.title = "The run", .table = run_options_table, .values = run_options}};
}
