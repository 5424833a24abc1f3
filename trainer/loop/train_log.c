#include "trainer/loop/train_log.h"

#include "common/base/log.h"

pontis_error *pt_train_log_open_files(pt_train_log *log) {
    if (log->scalars || !*log->writer.text) return NULL;
    pontis_error *err = log->replaces_files ? pt_scalars_remove_all(log->model_dir) : NULL;
    log->replaces_files = false;
    return err ? err : pt_scalars_open(log->model_dir, log->writer.text, &log->scalars);
}

static void add_effort(pt_time_spent *sum, const pt_time_spent *part) {
    sum->steps += part->steps;
    sum->batches += part->batches;
    pt_tally_add(&sum->tally, &part->tally);
    sum->seconds += part->seconds;
    sum->waiting += part->waiting;
    sum->arithmetic += part->arithmetic;
    sum->push_pull += part->push_pull;
    sum->sampling += part->sampling;
    sum->fetching += part->fetching;
}

void pt_train_log_add(pt_train_log *log, const pt_time_spent *effort) {
    add_effort(&log->total, effort);
    add_effort(&log->unwritten, effort);
    pt_tally_add(&log->epoch, &effort->tally);
}

static pontis_error *write_scalars(pt_train_log *log, uint64_t step, const pt_scalar *values, size_t count) {
    pontis_error *err = pt_train_log_open_files(log);
    return err || !log->scalars || !count ? err : pt_scalars_add(log->scalars, step, values, count);
}

pontis_error *pt_train_log_write_steps(pt_train_log *log, uint64_t step) {
    const pt_time_spent sum = log->unwritten;
    const double steps = (double)sum.steps;
    const char *tally_name = log->objective->tally_name;
    char score[48];
    snprintf(score, sizeof score, "train/%s", tally_name ? tally_name : "");
    const pt_scalar scalars[] = {
        {"seconds_per_step/sampling", sum.sampling / steps},
        {"seconds_per_step/fetching", sum.fetching / steps},
        {"seconds_per_step/waiting", sum.waiting / steps},
        {"seconds_per_step/arithmetic", sum.arithmetic / steps},
        {"seconds_per_step/push_pull", sum.push_pull / steps},
        {"train/loss", pt_tally_loss(&sum.tally)},
        {score, pt_tally_score(&sum.tally)},
    };
    log->unwritten = (pt_time_spent){0};
    /* The last two need examples, and the last a task that has such a score. */
    return write_scalars(log, step, scalars, PT_COUNT(scalars) - (sum.tally.examples ? !tally_name : 2));
}

pontis_error *pt_train_log_write_validation(pt_train_log *log, uint64_t step, pt_validation valid) {
    const pt_metric *metric = &log->objective->metrics.items[0];
    char name[48];
    snprintf(name, sizeof name, "valid/%s", metric->name.text);
    const pt_scalar scalars[] = {{name, valid.score}, {"valid/loss", valid.loss}};
    return write_scalars(log, step, scalars,
                         valid.examples ? PT_COUNT(scalars) - (metric->kind == PT_LOSS) : 0);
}

void pt_train_log_print_epoch(pt_train_log *log, uint64_t epoch, uint64_t epochs, bool is_last,
                              pt_validation valid) {
    const pt_objective *objective = log->objective;
    /* An asynchronous chief does not see the end of every epoch. */
    const uint64_t tenth = epoch / pt_ceil_div(epochs, 10);
    const bool notable = tenth > log->printed_tenth || is_last;
    log->printed_tenth = tenth;
    char loss[64] = "no loss in this process", trained[64] = "", score[64] = "";
    if (log->epoch.examples) snprintf(loss, sizeof loss, "loss %.4f", pt_tally_loss(&log->epoch));
    if (log->epoch.examples && objective->tally_name)
        snprintf(trained, sizeof trained, ", train %s %.4f", objective->tally_name,
                 pt_tally_score(&log->epoch));
    if (valid.examples)
        snprintf(score, sizeof score, ", valid %s %.4f", objective->metrics.items[0].name.text, valid.score);
    pt_log(notable ? PT_LOG_INFO : PT_LOG_DEBUG, "epoch %" PRIu64 "/%" PRIu64 ": %s%s%s", epoch, epochs, loss,
           trained, score);
}

void pt_train_log_print_time(const pt_train_log *log) {
    const pt_time_spent *total = &log->total;
    pt_log(PT_LOG_INFO,
           "%" PRIu64 " batches took %.2f s in arithmetic, %.2f s in push/pull and %.2f s waiting for the "
           "loader, which spent %.2f s sampling and %.2f s fetching",
           total->batches, total->arithmetic, total->push_pull, total->waiting, total->sampling,
           total->fetching);
}
