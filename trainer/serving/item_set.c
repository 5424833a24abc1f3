#include "trainer/serving/item_set.h"

#include <stdatomic.h>
#include <xxhash.h>

#include "common/base/arena.h"
#include "common/base/row_map.h"
#include "common/base/stop.h"
#include "sampler/index.h"

#define ROWS_TO_A_LINKING 512 /* new items wait for so many */

typedef struct {
    const char *id;
    uint64_t version; /* of its embedding, or the last that was found to lack it */
} entry;

struct pt_item_set {
    pthread_mutex_t writer; /* the index takes one at a time */
    pt_vector_index *index;
    _Atomic uint64_t version;
    atomic_bool is_worn;

    pthread_rwlock_t lock; /* a writer holds it only to add an entry */
    pt_buffer entries;     /* one for each row of the index */
    pt_row_map rows;       /* from an id's hash, or the next free number, to its row as the stamp */
    pt_arena ids;
};

pontis_error *pt_item_set_new(size_t dim, pt_likeness likeness, pt_item_set **out) {
    pt_item_set *set = *out = malloc(sizeof *set);
    if (!set) return pt_out_of_memory();
    *set = (pt_item_set){.writer = PTHREAD_MUTEX_INITIALIZER,
                         .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                         .rows.row_bytes = pt_keyed_row_bytes(0)};
    return pt_vector_index_new(dim, likeness, &set->index);
}

void pt_item_set_free(pt_item_set *set) {
    if (!set) return;
    pt_vector_index_free(set->index);
    pt_buffer_free(&set->entries);
    pt_row_map_free(&set->rows);
    pt_arena_free(&set->ids);
    free(set);
}

static entry *entry_at(const pt_item_set *set, uint64_t row) {
    return (entry *)set->entries.data + row;
}

/* NULL if it has none, and *key is then free for it. */
static const pt_keyed_row *find(const pt_item_set *set, const char *id, uint64_t *key) {
    for (*key = XXH3_64bits(id, strlen(id));; ++*key) {
        const pt_keyed_row *found = pt_row_map_find_next(&set->rows, key, 1);
        if (!found || !strcmp(entry_at(set, found->stamp)->id, id)) return found;
    }
}

/* The entry comes first, since a search may find the row at once. */
static pontis_error *add(pt_item_set *set, entry item, uint64_t key, const float *row) {
    const size_t number = pt_vector_index_count(set->index);
    pthread_rwlock_wrlock(&set->lock);
    set->entries.size = number * sizeof item;
    item.id = pt_arena_strdup(&set->ids, item.id);
    pontis_error *err = item.id ? pt_buffer_append(&set->entries, &item, sizeof item) : pt_out_of_memory();
    pthread_rwlock_unlock(&set->lock);
    if (!err) err = pt_vector_index_add(set->index, row, 1);
    if (err) return err;
    pthread_rwlock_wrlock(&set->lock);
    pt_keyed_row *place = pt_row_map_get(&set->rows, key, &(bool){false});
    if (place) place->stamp = number;
    pthread_rwlock_unlock(&set->lock);
    if (!place) pt_vector_index_remove(set->index, number);
    return place ? NULL : pt_out_of_memory();
}

pontis_error *pt_item_set_put(pt_item_set *set, const char *id, const float *row, uint64_t version) {
    uint64_t key = 0;
    pontis_error *err = NULL;
    pthread_mutex_lock(&set->writer);
    const pt_keyed_row *found = find(set, id, &key);
    entry *item = found ? entry_at(set, found->stamp) : NULL;
    if (!item) {
        err = add(set, (entry){id, version}, key, row);
    } else if (item->version < version) {
        err = pt_vector_index_replace(set->index, found->stamp, row);
        if (!err) item->version = version;
    }
    pthread_mutex_unlock(&set->writer);
    return err;
}

void pt_item_set_complete(pt_item_set *set, uint64_t version) {
    size_t removed = 0;
    pthread_mutex_lock(&set->writer);
    for (size_t row = 0; row < pt_vector_index_count(set->index); row++) {
        if (entry_at(set, row)->version >= version) continue;
        pt_vector_index_remove(set->index, row);
        entry_at(set, row)->version = version;
        removed++;
    }
    set->is_worn = removed > pt_vector_index_count(set->index) / 2;
    set->version = version;
    pthread_mutex_unlock(&set->writer);
}

uint64_t pt_item_set_version(const pt_item_set *set) {
    return set->version;
}

bool pt_item_set_is_worn(const pt_item_set *set) {
    return set->is_worn;
}

pontis_error *pt_item_set_link(pt_item_set *set, pt_pool *pool) {
    pontis_error *err = NULL;
    for (size_t left = 1; !err && left; sched_yield()) {
        pthread_mutex_lock(&set->writer);
        err = pt_vector_index_link(set->index, ROWS_TO_A_LINKING, pool, &left);
        pthread_mutex_unlock(&set->writer);
        if (!err) err = pt_check_stop();
    }
    return err;
}

/* Gives how many of the ids have one. They rise. */
static size_t find_rows(pt_item_set *set, pt_text_list ids, uint64_t *rows) {
    size_t count = 0;
    pthread_rwlock_rdlock(&set->lock);
    for (size_t i = 0; i < ids.count; i++) {
        const pt_keyed_row *found = find(set, ids.items[i], &(uint64_t){0});
        if (found) rows[count++] = found->stamp;
    }
    pthread_rwlock_unlock(&set->lock);
    qsort(rows, count, sizeof *rows, pt_compare_handles);
    return count;
}

pontis_error *pt_item_set_search(pt_item_set *set, const float *query, const float *normal, size_t count,
                                 pt_text_list hidden, const pt_text_list *among, pt_buffer *items) {
    count = PT_MIN(count, pt_vector_index_count(set->index));
    uint64_t *rows = malloc((hidden.count + (among ? among->count : 0) + 1) * sizeof *rows);
    pt_match *matches = malloc((count + 1) * sizeof *matches);
    pt_vector_query search = {.values = query, .count = count, .hidden = rows, .normal = normal};
    pontis_error *err = rows && matches ? NULL : pt_out_of_memory();
    size_t found = 0;
    if (!err) search.hidden_count = find_rows(set, hidden, rows);
    if (!err && among)
        err = pt_vector_index_search_among(set->index, &search, rows + hidden.count,
                                           find_rows(set, *among, rows + hidden.count), matches, &found);
    else if (!err && count)
        err = pt_vector_index_search(set->index, &search, matches, &found);
    pthread_rwlock_rdlock(&set->lock);
    for (size_t i = 0; !err && i < found; i++)
        err = pt_buffer_append(items, &(pt_scored_item){entry_at(set, matches[i].node)->id, matches[i].score},
                               sizeof(pt_scored_item));
    pthread_rwlock_unlock(&set->lock);
    free(rows);
    free(matches);
    return err;
}
