/* What each kind of update log provides. The calls mean what update_log.h says. */
#pragma once

#include <libgen.h>

#include "graph_engine/updates/update_log.h"

typedef struct {
    /* The settings outlive *out, which is closed even after a failure. */
    pontis_error *(*open)(const pt_update_log_settings *settings, void **out);
    void (*close)(void *state);
    pontis_error *(*read)(void *state, double seconds, pt_update_record *out);
    pontis_error *(*end)(void *state, double timeout, uint64_t *version);
    pontis_error *(*append)(void *state, pt_string_view record, double timeout, uint64_t *version);
} pt_log_backend;

extern const pt_log_backend pt_folder_log, pt_kafka_log;

/* By its text alone: neither need be there. */
static inline pt_path pt_log_parent(const char *folder) {
    pt_path scratch = pt_path_of(folder);
    return pt_path_of(dirname(scratch.text));
}

static inline bool pt_is_kafka(const char *location) {
    return !strncmp(location, "kafka:", strlen("kafka:"));
}

static inline bool pt_is_folder_log(const char *location) {
    return !pt_is_kafka(location) && !pt_is_url(location);
}
