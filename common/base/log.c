#include "common/base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <time.h>

#define ERASE_LINE "\r\033[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *program_name = "pontis";
static pt_log_level lowest_shown = PT_LOG_OFF;
static char status[512];

void pt_log_start(const char *program, pt_log_level lowest) {
    program_name = program;
    lowest_shown = lowest;
}

bool pt_log_shows(pt_log_level level) {
    return level >= lowest_shown;
}

void pt_log(pt_log_level level, const char *format, ...) {
    static const char *const labels[] = {"debug: ", "", "warning: ", "error: ", ""};
    if (!pt_log_shows(level)) return;
    char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0) message = NULL;
    va_end(arguments);
    /* Messages quote users' files, whose control characters must not drive the terminal. */
    for (char *c = message; c && *c; c++)
        if ((unsigned char)*c < ' ' && *c != '\n' && *c != '\t') *c = '?';

    char stamp[16];
    struct tm parts;
    const time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%H:%M:%S", localtime_r(&now, &parts));
    pthread_mutex_lock(&lock);
    fprintf(stderr, "%s%s %s: %s%s\n%s", *status ? ERASE_LINE : "", stamp, program_name, labels[level],
            message ? message : format, status);
    pthread_mutex_unlock(&lock);
    free(message);
}

void pt_log_status(const char *text) {
    pthread_mutex_lock(&lock);
    if (*status || *text) fprintf(stderr, ERASE_LINE "%s", text);
    snprintf(status, sizeof status, "%s", text);
    pthread_mutex_unlock(&lock);
}
