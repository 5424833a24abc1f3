#include "graph_engine/build/input_log.h"

#include "common/base/log.h"
#include "common/sort/sorter.h"

#define LINE_BITS 44 /* of an origin; the source's number is above them */
#define ROWS_WARNED_OF 100
#define LIST_BYTES ((size_t)1 << 20)

struct pt_input_log {
    pt_buffer sources, notes;
    pt_arena texts;
    bool skip_bad_rows;
    pthread_mutex_t lock;
    pt_sorter_settings sorting;
    pt_sorter *skipped; /* messages by origin; NULL while there is none */
};

pontis_error *pt_input_log_open(bool skip_bad_rows, pt_scratch *scratch, size_t sort_bytes,
                                pt_input_log **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_input_log){
        .skip_bad_rows = skip_bad_rows,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .sorting = {
            .scratch = scratch, .buckets = 1, .lanes = 1, .lane_bytes = PT_MIN(sort_bytes, LIST_BYTES)}};
    return NULL;
}

void pt_input_log_close(pt_input_log *log) {
    if (!log) return;
    pt_error_free(pt_input_log_list_skipped(log, &(uint64_t){0}));
    pt_buffer_free(&log->sources);
    pt_buffer_free(&log->notes);
    pt_arena_free(&log->texts);
    free(log);
}

pontis_error *pt_input_log_add_source(pt_input_log *log, pt_source source, pt_origin *first) {
    const size_t number = log->sources.size / sizeof source;
    if (number > UINT64_MAX >> LINE_BITS) return PT_ERROR(PT_ELIMIT, "there are too many input files");
    source.path = pt_arena_strdup(&log->texts, source.path);
    *first = (pt_origin)number << LINE_BITS;
    return source.path ? pt_buffer_append(&log->sources, &source, sizeof source) : pt_out_of_memory();
}

const pt_source *pt_input_log_source(const pt_input_log *log, pt_origin origin) {
    return (const pt_source *)log->sources.data + (origin >> LINE_BITS);
}

pt_place pt_input_log_place(const pt_input_log *log, pt_origin origin, size_t end) {
    pt_place place;
    const pt_source *source = pt_input_log_source(log, origin);
    const char *column = end == PT_WHOLE_ROW ? "" : source->id_columns[end].text;
    const size_t length = strlen(source->path), room = sizeof place.text / 2;
    snprintf(place.text, sizeof place.text, "%s, %s %" PRIu64 "%s%s",
             source->path + (length > room ? length - room : 0), source->unit,
             origin % (UINT64_C(1) << LINE_BITS), *column ? ", " : "", column);
    return place;
}

pontis_error *pt_input_log_note(pt_input_log *log, const char *line) {
    const char *note = pt_arena_strdup(&log->texts, line);
    return note ? pt_buffer_append(&log->notes, (const void *)&note, sizeof note) : pt_out_of_memory();
}

pt_text_list pt_input_log_notes(const pt_input_log *log) {
    return (pt_text_list){.items = (const char **)log->notes.data, .count = log->notes.size / sizeof(char *)};
}

pontis_error *pt_input_log_bad_row(pt_input_log *log, pt_origin origin, pontis_error *err) {
    if (!err || err->code != PT_EDATA || !log->skip_bad_rows) return err;
    const size_t size = strlen(err->message) + 1;
    char *data = NULL;
    pthread_mutex_lock(&log->lock);
    pontis_error *outcome = log->skipped ? NULL : pt_sorter_new(log->sorting, &log->skipped);
    if (!outcome) outcome = pt_sorter_add(log->skipped, 0, 0, (pt_sort_key){.high = origin}, size, &data);
    if (!outcome) memcpy(data, err->message, size);
    pthread_mutex_unlock(&log->lock);
    pt_error_free(err);
    return outcome;
}

static pontis_error *list_row(void *context, const pt_record *record) {
    uint64_t *listed = context;
    pt_log(++*listed <= ROWS_WARNED_OF ? PT_LOG_WARNING : PT_LOG_DEBUG, "skipped %s", record->data);
    return NULL;
}

pontis_error *pt_input_log_list_skipped(pt_input_log *log, uint64_t *count) {
    if (!log->skipped) return NULL;
    uint64_t listed = 0;
    pontis_error *err = pt_sorter_finish(log->skipped, NULL);
    if (!err) err = pt_sorter_scan(log->skipped, 0, list_row, &listed);
    if (listed > ROWS_WARNED_OF && !pt_log_shows(PT_LOG_DEBUG))
        pt_log(PT_LOG_WARNING, "skipped %s more: --log_level debug lists them all",
               pt_count_text(listed - ROWS_WARNED_OF).text);
    pt_sorter_free(log->skipped);
    log->skipped = NULL;
    *count += listed;
    return err;
}
