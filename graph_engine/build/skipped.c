/* Rows that --skip_bad_rows leaves out. They come from any thread, so a sorter puts them in order. */
#include "common/base/log.h"
#include "graph_engine/build/parts.h"

#define ROWS_WARNED_OF 100
#define LIST_BYTES ((size_t)1 << 20)

static pontis_error *remember(pt_builder *builder, pt_origin origin, const char *message) {
    const pt_sorter_settings list = {builder->scratch, 1, 1, PT_MIN(builder->lane_bytes, LIST_BYTES), false};
    const size_t size = strlen(message);
    char *data = NULL;
    pontis_error *err = builder->skipped ? NULL : pt_sorter_new(list, &builder->skipped);
    if (!err) err = pt_sorter_add(builder->skipped, 0, 0, (pt_sort_key){origin, 0}, size, &data);
    if (err) return err;
    memcpy(data, message, size); /* NOLINT(bugprone-not-null-terminated-result): a record has its size */
    builder->skipped_rows++;
    return NULL;
}

pontis_error *pt_builder_bad_row(pt_builder *builder, pt_origin origin, pontis_error *err) {
    if (!err || err->code != PT_EDATA || !builder->options->skip_bad_rows) return err;
    pthread_mutex_lock(&builder->skipping);
    pontis_error *outcome = remember(builder, origin, err->message);
    pthread_mutex_unlock(&builder->skipping);
    pt_error_free(err);
    return outcome;
}

static pontis_error *list_row(void *context, const pt_record *record) {
    uint64_t *listed = context;
    pt_log(++*listed <= ROWS_WARNED_OF ? PT_LOG_WARNING : PT_LOG_DEBUG, "skipped %.*s", (int)record->size,
           record->data);
    return NULL;
}

pontis_error *pt_builder_list_skipped(pt_builder *builder) {
    if (!builder->skipped) return NULL;
    uint64_t listed = 0;
    pontis_error *err = pt_sorter_finish(builder->skipped, NULL);
    if (!err) err = pt_sorter_scan(builder->skipped, 0, list_row, &listed);
    if (listed > ROWS_WARNED_OF && !pt_log_shows(PT_LOG_DEBUG))
        pt_log(PT_LOG_WARNING, "skipped %s more: --log_level debug lists them all",
               pt_count_text(listed - ROWS_WARNED_OF).text);
    pt_sorter_free(builder->skipped);
    builder->skipped = NULL;
    return err;
}
