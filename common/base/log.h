/* Lines for people, on standard error. Silent until a program starts it, so the library never prints. */
#pragma once

#include "common/base/base.h"

typedef enum { PT_LOG_DEBUG, PT_LOG_INFO, PT_LOG_WARNING, PT_LOG_ERROR, PT_LOG_OFF } pt_log_level;

/* Call before any thread starts. `program` must outlive the log. */
void pt_log_start(const char *program, pt_log_level lowest);
bool pt_log_shows(pt_log_level level);
void pt_log(pt_log_level level, const char *format, ...) PT_PRINTF(2, 3);

/* Keeps `text` on a terminal's last line, below the log; "" removes it. */
void pt_log_status(const char *text);
