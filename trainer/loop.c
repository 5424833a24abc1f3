#include "trainer/loop.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/progress.h"

/* Unless told otherwise, train for about so many steps, within these limits. */
#define USUAL_STEPS 1000
#define FEWEST_EPOCHS 5
#define MOST_EPOCHS 200

typedef struct {
    pt_trainer *trainer;
    const pt_model_dir *dir;
    pontis_loader *loader;
    pt_training *done;
    uint64_t epochs;
    pt_tally best; /* on the validation nodes */
    pt_progress progress;
} training_loop;

static uint64_t choose_epochs(const pt_trainer *trainer) {
    if (trainer->settings->num_epochs) return trainer->settings->num_epochs;
    const uint64_t batches =
        pt_ceil_div(trainer->objective.seeds[PONTIS_SPLIT_TRAIN], trainer->settings->batch_size);
    const uint64_t epochs = pt_ceil_div(USUAL_STEPS, PT_MAX(batches, 1));
    return PT_MAX(FEWEST_EPOCHS, PT_MIN(epochs, MOST_EPOCHS));
}

static void show_step(training_loop *loop) {
    const pt_tally *recent = &loop->done->recent;
    const bool validated = loop->best.examples > 0;
    char note[120];
    snprintf(note, sizeof note, "loss %.3f, %s %.3f", pt_tally_loss(recent),
             validated ? "best valid" : "train score", pt_tally_score(validated ? &loop->best : recent));
    pt_progress_add(&loop->progress, 1, note);
}

static pontis_error *run_epoch(training_loop *loop) {
    pt_training *done = loop->done;
    const double started = pt_now();
    pontis_error *err = NULL;
    done->recent = (pt_tally){0};
    for (uint64_t i = 0; !err && i < pontis_loader_batches_per_epoch(loop->loader); i++) {
        const pontis_batch *batch = NULL;
        done->steps++;
        err = pontis_loader_next(loop->loader, &batch);
        const uint64_t before = done->recent.examples;
        if (!err) err = pt_variables_pull(loop->trainer->variables);
        if (!err) err = pt_trainer_learn(loop->trainer, batch, &done->recent);
        if (!err) err = pt_variables_push(loop->trainer->variables, done->recent.examples - before);
        if (!err) show_step(loop);
    }
    done->epochs++;
    done->seconds += pt_now() - started;
    if (err) return pt_error_prefix(err, "step %" PRIu64, done->steps);
    return done->recent.examples ? NULL : PT_ERROR(PT_EDATA, "no node of the train split has a label");
}

/* Scores on a few hundred nodes often tie. */
static bool is_better(const pt_tally *valid, const pt_tally *best) {
    const double gain = pt_tally_score(valid) - pt_tally_score(best);
    return !best->examples || gain > 0 || (gain == 0 && pt_tally_loss(valid) < pt_tally_loss(best));
}

static void log_epoch(const training_loop *loop, const pt_tally *valid) {
    const pt_training *done = loop->done;
    const char *metric = loop->trainer->objective.metric;
    const bool notable = done->epochs % pt_ceil_div(loop->epochs, 10) == 0 || done->epochs == loop->epochs;
    char validation[64] = "";
    if (valid->examples)
        snprintf(validation, sizeof validation, ", valid %s %.4f", metric, pt_tally_score(valid));
    pt_log(notable ? PT_LOG_INFO : PT_LOG_DEBUG, "epoch %" PRIu64 "/%" PRIu64 ": loss %.4f, train %s %.4f%s",
           done->epochs, loop->epochs, pt_tally_loss(&done->recent), metric, pt_tally_score(&done->recent),
           validation);
}

static pontis_error *keep_if_best(training_loop *loop) {
    pt_trainer *trainer = loop->trainer;
    pt_tally valid = {0};
    pontis_error *err = pt_trainer_score(trainer, PONTIS_SPLIT_VALID, UINT64_MAX, &valid);
    if (err) return err;
    if (!valid.examples && loop->done->epochs == 1)
        pt_log(PT_LOG_WARNING, "no labelled node is in the valid split, so the last epoch's model is kept");
    log_epoch(loop, &valid);
    if (!is_better(&valid, &loop->best)) return NULL;
    loop->best = valid;
    return pt_model_dir_save(loop->dir, trainer, loop->done->epochs);
}

pontis_error *pt_train(pt_trainer *trainer, pt_model_dir *dir, pt_training *out) {
    *out = (pt_training){0};
    training_loop loop = {.trainer = trainer, .dir = dir, .done = out, .epochs = choose_epochs(trainer)};
    pontis_error *err = pt_trainer_batches(trainer, 0, loop.epochs, &loop.loader);
    if (err) return err;
    err = pt_model_dir_prepare(dir);
    pt_progress_start(&loop.progress, "training", "steps",
                      loop.epochs * pontis_loader_batches_per_epoch(loop.loader));
    while (!err && out->epochs < loop.epochs) {
        err = run_epoch(&loop);
        if (!err) err = keep_if_best(&loop);
    }
    pt_progress_finish(&loop.progress);
    pontis_loader_free(loop.loader);
    return err;
}
