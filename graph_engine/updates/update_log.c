#include "graph_engine/updates/update_log.h"

#include "graph_engine/updates/log_backend.h"

struct pt_update_log {
    pt_path location, kafka_config;
    pt_update_log_settings settings;
    const pt_log_backend *backend;
    void *state;
};

pt_path pt_update_log_locate(const char *given) {
    if (!*given || pt_is_kafka(given) || pt_is_url(given)) return pt_path_of(given);
    const pt_path whole = pt_path_resolve(given);
    if (*whole.text) return whole;
    pt_path tail = pt_path_of(given);
    const pt_path parent = pt_path_resolve(pt_log_parent(given).text);
    if (*parent.text) return pt_path_join(parent.text, basename(tail.text));
    return *given == '/' ? tail : pt_path_join(pt_path_resolve(".").text, given);
}

pontis_error *pt_update_log_open(const pt_update_log_settings *settings, pt_update_log **out) {
    *out = NULL;
    if (!*settings->location) return PT_ERROR(PT_EINVAL, "update_log is empty: it is a folder or a topic");
    pt_update_log *log = malloc(sizeof *log);
    if (!log) return pt_out_of_memory();
    *log = (pt_update_log){.location = pt_update_log_locate(settings->location),
                           .kafka_config = pt_path_of(settings->kafka_config ? settings->kafka_config : ""),
                           .settings = *settings,
                           .backend = pt_is_kafka(settings->location) ? &pt_kafka_log : &pt_folder_log};
    log->settings.location = log->location.text;
    log->settings.kafka_config = *log->kafka_config.text ? log->kafka_config.text : NULL;
    pontis_error *err = log->backend->open(&log->settings, &log->state);
    if (err)
        pt_update_log_close(log);
    else
        *out = log;
    return err;
}

void pt_update_log_close(pt_update_log *log) {
    if (log && log->state) log->backend->close(log->state);
    free(log);
}

pontis_error *pt_update_log_read(pt_update_log *log, double seconds, pt_update_record *out) {
    *out = (pt_update_record){0};
    return log->backend->read(log->state, seconds, out);
}

pontis_error *pt_update_log_end(pt_update_log *log, double timeout, uint64_t *version) {
    *version = 0;
    return log->backend->end(log->state, timeout, version);
}

pontis_error *pt_update_log_append(pt_update_log *log, pt_string_view record, double timeout,
                                   uint64_t *version) {
    *version = 0;
    if (record.length > PT_MAX_RECORD)
        return PT_ERROR(PT_ELIMIT, "a record may have %s", pt_bytes_text(PT_MAX_RECORD).text);
    return log->backend->append(log->state, record, timeout, version);
}
