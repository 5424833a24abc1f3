#include "tools/partition/tables/row_store.h"

#include <endian.h>

#include "common/sort/sorter.h"

#define ROWS_TO_A_BUCKET 1024 /* before the next bucket has its turn */
#define BYTES_AT_ONCE ((size_t)256 << 10)

/* A record is this, and then a cell_head and the text of each cell. */
typedef struct __attribute__((packed)) {
    uint64_t big_endian_origin; /* so that rows with one key are in the order of the files */
    uint32_t role;
} row_head;

typedef struct {
    uint32_t column : 28, type : 4, length;
} cell_head;

struct pt_row_store {
    pt_pool *pool;
    pt_sorter *sorter;
    struct {
        uint64_t rows;
        char padding[PT_CACHE_LINE];
    } lanes[];
};

pontis_error *pt_row_store_new(pt_builder *builder, pt_row_store **out) {
    pt_pool *pool = pt_builder_pool(builder);
    pt_sorter_settings sorting = {.buckets = PT_ROW_BUCKETS, .lanes = pt_pool_threads(pool)};
    sorting.scratch = pt_builder_scratch(builder, &sorting.lane_bytes);
    *out = calloc(1, sizeof **out + sorting.lanes * sizeof *(*out)->lanes);
    if (!*out) return pt_out_of_memory();
    (*out)->pool = pool;
    return pt_sorter_new(sorting, &(*out)->sorter);
}

void pt_row_store_free(pt_row_store *store) {
    if (store) pt_sorter_free(store->sorter);
    free(store);
}

static pontis_error *add(pt_row_store *store, size_t lane, size_t bucket, pt_sort_key key, row_head head,
                         const pt_stored_cell *cells, size_t count) {
    size_t size = sizeof head + count * sizeof(cell_head);
    for (size_t i = 0; i < count; i++) size += cells[i].text.length;
    char *at = NULL;
    pontis_error *err = pt_sorter_add(store->sorter, lane, bucket, key, size, &at);
    if (err) return err;
    at = mempcpy(at, &head, sizeof head);
    for (size_t i = 0; i < count; i++) {
        const cell_head cell = {cells[i].column, cells[i].type, (uint32_t)cells[i].text.length};
        at = mempcpy(at, &cell, sizeof cell);
        if (cell.length) at = mempcpy(at, cells[i].text.text, cell.length);
    }
    return NULL;
}

pontis_error *pt_row_store_add(pt_row_store *store, size_t lane, pt_origin origin,
                               const pt_stored_cell *cells, size_t count) {
    const uint64_t number = store->lanes[lane].rows++;
    return add(store, lane, number / ROWS_TO_A_BUCKET % PT_ROW_BUCKETS, (pt_sort_key){origin, number},
               (row_head){htobe64(origin), PT_JOIN_NONE}, cells, count);
}

pontis_error *pt_row_store_add_by_id(pt_row_store *store, size_t lane, pt_origin origin, uint32_t role,
                                     const pt_stored_cell *cells, size_t count) {
    const XXH128_hash_t hash = XXH3_128bits(cells[0].text.text, cells[0].text.length);
    return add(store, lane, pt_scale(hash.high64, PT_ROW_BUCKETS), (pt_sort_key){hash.high64, hash.low64},
               (row_head){htobe64(origin), role}, cells, count);
}

pontis_error *pt_row_store_finish(pt_row_store *store) {
    return pt_sorter_finish(store->sorter, store->pool);
}

bool pt_stored_row_next(pt_stored_row *row, pt_stored_cell *cell) {
    if (!row->cells.length) return false;
    cell_head head;
    memcpy(&head, row->cells.text, sizeof head);
    *cell = (pt_stored_cell){head.column, {row->cells.text + sizeof head, head.length}, head.type};
    row->cells =
        (pt_string_view){cell->text.text + head.length, row->cells.length - sizeof head - head.length};
    return true;
}

typedef struct {
    pt_rows_visitor *visit;
    void *context;
    pt_sort_key last_key;
    pt_buffer rows, texts;
} row_batch;

static pontis_error *flush_batch(row_batch *batch) {
    pt_stored_row *rows = batch->rows.data;
    const size_t count = batch->rows.size / sizeof *rows;
    for (size_t i = 0, at = 0; i < count; at += rows[i++].cells.length)
        rows[i].cells.text = (char *)batch->texts.data + at;
    batch->rows.size = batch->texts.size = 0;
    return count ? batch->visit(batch->context, rows, count) : NULL;
}

static pontis_error *add_to_batch(void *context, const pt_record *record) {
    row_batch *batch = context;
    const bool is_new = record->key.high != batch->last_key.high || record->key.low != batch->last_key.low;
    pontis_error *err = is_new && batch->texts.size >= BYTES_AT_ONCE ? flush_batch(batch) : NULL;
    row_head head;
    memcpy(&head, record->data, sizeof head);
    const pt_stored_row row = {.origin = be64toh(head.big_endian_origin),
                               .role = head.role,
                               .cells.length = record->size - sizeof head};
    batch->last_key = record->key;
    if (!err) err = pt_buffer_append(&batch->rows, &row, sizeof row);
    return err ? err : pt_buffer_append(&batch->texts, record->data + sizeof head, row.cells.length);
}

pontis_error *pt_row_store_scan(const pt_row_store *store, size_t bucket, pt_rows_visitor *visit,
                                void *context) {
    row_batch batch = {.visit = visit, .context = context};
    pontis_error *err = pt_sorter_scan(store->sorter, bucket, add_to_batch, &batch);
    if (!err) err = flush_batch(&batch);
    pt_buffer_free(&batch.rows);
    pt_buffer_free(&batch.texts);
    return err;
}
