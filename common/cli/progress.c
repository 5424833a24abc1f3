#include "common/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define BAR_WIDTH 16
#define SECONDS_BETWEEN_REDRAWS 0.1
#define SECONDS_BETWEEN_LOG_LINES 5.0

void pt_progress_start(pt_progress *progress, const char *task, const char *unit, uint64_t total) {
    progress->task = task;
    progress->unit = unit;
    progress->total = total;
    progress->on_terminal = isatty(STDERR_FILENO) && pt_log_shows(PT_LOG_INFO);
    progress->started = pt_now();
    progress->next_report = progress->started + (progress->on_terminal ? 0 : SECONDS_BETWEEN_LOG_LINES);
    progress->done = 0;
}

static void describe_share(const pt_progress *progress, uint64_t done, char *out, size_t size) {
    if (!progress->total) {
        snprintf(out, size, "%s",
                 (strcmp(progress->unit, "bytes") ? pt_count_text : pt_bytes_text)(done).text);
        return;
    }
    const double share = (double)PT_MIN(done, progress->total) / (double)progress->total;
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    if (progress->on_terminal)
        snprintf(out, size, "[%s] %3.0f%%", bar, 100 * share);
    else
        snprintf(out, size, "%.0f%%", 100 * share);
}

static void report(const pt_progress *progress, uint64_t done, double seconds, const char *note) {
    char share[48], speed[96], left[48] = "", line[400];
    const double rate = (double)done / PT_MAX(seconds, 1e-6);
    describe_share(progress, done, share, sizeof share);
    if (!strcmp(progress->unit, "bytes"))
        snprintf(speed, sizeof speed, "%s/s", pt_bytes_text((uint64_t)rate).text);
    else if (rate < 100)
        snprintf(speed, sizeof speed, "%.1f %s/s", rate, progress->unit);
    else
        snprintf(speed, sizeof speed, "%s %s/s", pt_count_text((uint64_t)rate).text, progress->unit);
    if (done && progress->total > done)
        snprintf(left, sizeof left, ", %s left",
                 pt_seconds_text((double)(progress->total - done) / rate).text);
    snprintf(line, sizeof line, "%s %s, %s%s%s%s", progress->task, share, speed, left, note ? ", " : "",
             note ? note : "");
    if (!progress->on_terminal) {
        pt_log(PT_LOG_INFO, "%s", line);
        return;
    }
    /* A line that wraps cannot be erased. */
    struct winsize window;
    if (!ioctl(STDERR_FILENO, TIOCGWINSZ, &window) && window.ws_col && window.ws_col < sizeof line)
        line[window.ws_col - 1] = '\0';
    pt_log_status(line);
}

void pt_progress_add(pt_progress *progress, uint64_t amount, const char *note) {
    const uint64_t done = atomic_fetch_add(&progress->done, amount) + amount;
    const double now = pt_now();
    const double next = now + (progress->on_terminal ? SECONDS_BETWEEN_REDRAWS : SECONDS_BETWEEN_LOG_LINES);
    double due = progress->next_report;
    if (now >= due && atomic_compare_exchange_strong(&progress->next_report, &due, next))
        report(progress, done, now - progress->started, note);
}

void pt_progress_finish(pt_progress *progress) {
    if (progress->on_terminal) pt_log_status("");
}
